"""The rehearsed API, with the stack's own kubeconfig. Plain requests serve where kubectl would be too slow."""

import base64
import json
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import urllib3
import yaml

from kilonode.core.errors import ClusterFailed

_FILES = {
    "ca.crt": "certificate-authority-data",
    "admin.crt": "client-certificate-data",
    "admin.key": "client-key-data",
}


class ApiError(ClusterFailed):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code
        """The HTTP status, or 0 where no answer came."""


def save(folder: Path, kubeconfig: str, server: str) -> None:
    """Writes a kubeconfig that goes to `server`, and its certificates as files."""
    config = yaml.safe_load(kubeconfig)
    cluster = config["clusters"][0]["cluster"]
    cluster["server"] = server
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
    for name, key in _FILES.items():
        (folder / name).write_bytes(base64.b64decode((cluster | config["users"][0]["user"])[key]))


class Api:
    def __init__(self, folder: Path, network: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
        self.server: str = yaml.safe_load((folder / "kubeconfig").read_bytes())["clusters"][0]["cluster"]["server"]
        self._network = network
        self._pool = urllib3.PoolManager(
            maxsize=32,
            retries=False,
            ca_certs=str(folder / "ca.crt"),
            cert_file=str(folder / "admin.crt"),
            key_file=str(folder / "admin.key"),
        )

    def request(self, method: str, path: str, body: Any = None, timeout: float = 60) -> Any:
        """`path` may be a whole URL, for one API server or for a pod. A PATCH merges. JSON comes back parsed."""
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        url = path if "://" in path.partition("?")[0] else self.server + path
        try:
            with self._network():
                data = None if body is None else json.dumps(body)
                answer = self._pool.request(method, url, body=data, headers=headers, timeout=timeout)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"{method} {path}: {error}") from None
        text = answer.data.decode(errors="replace")
        if answer.status >= 300:
            raise ApiError(answer.status, f"{method} {path}: {answer.status} {text[:500]}")
        return json.loads(text) if "json" in answer.headers.get("Content-Type", "") else text

    def get(self, path: str) -> Any:
        return self.request("GET", path)

    def items(self, path: str) -> list[dict[str, Any]]:
        return list(self.get(path)["items"])


def is_ready(thing: dict[str, Any]) -> bool:
    """Of a node or a pod."""
    conditions = thing.get("status", {}).get("conditions", [])
    return any((condition["type"], condition["status"]) == ("Ready", "True") for condition in conditions)
