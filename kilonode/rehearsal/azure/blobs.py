"""A blob container in a folder, with Azure's versions, and the action that a role needs for each request."""

import re
import shutil
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from email.message import Message
from pathlib import Path
from typing import Any, NamedTuple

_CONTAINERS = "Microsoft.Storage/storageAccounts/blobServices/containers"
BUILT_IN_ROLES = {
    # Storage Blob Data Contributor.
    "ba92f5b4-2d11-453d-a403-e96b0029c9fe": [
        f"{_CONTAINERS}/{part}{verb}" for part in ("", "blobs/") for verb in ("read", "write", "delete")
    ]
}
_APPEND_BYTES = 4 * 2**20


class Request(NamedTuple):
    method: str
    name: str
    query: Mapping[str, str]
    headers: Message
    body: bytes

    @property
    def action(self) -> str:
        verb = {"GET": "read", "PUT": "write", "DELETE": "delete"}[self.method]
        if verb == "delete" and "versionid" in self.query:
            return f"{_CONTAINERS}/blobs/deleteBlobVersion/action"
        is_of_blobs = self.name or (verb == "read" and self.query.get("comp") == "list")
        return f"{_CONTAINERS}/blobs/{verb}" if is_of_blobs else f"{_CONTAINERS}/{verb}"


class Container:
    def __init__(self, folder: Path, name: str, is_versioned: bool) -> None:
        self._blobs, self._blocks, self._versions = (folder / part / name for part in ("blobs", "blocks", "versions"))
        self._is_versioned = is_versioned

    def answer(self, request: Request) -> tuple[int, Any]:
        blob, query = self._blobs / request.name, request.query
        if version := query.get("versionid"):
            blob = self._versions / request.name / version
        if request.method == "GET" and query.get("comp") == "list":
            listed = "".join(sorted(self._listed(query.get("prefix", ""), query.get("include") == "versions")))
            return 200, f"<EnumerationResults><Blobs>{listed}</Blobs></EnumerationResults>".encode()
        if request.method == "PUT":
            return self._put(request, blob)
        if request.method == "DELETE" and not request.name:
            for folder in (self._blobs, self._versions):
                shutil.rmtree(folder, ignore_errors=True)
            return 202, b""
        if not blob.is_file():
            return 404, "BlobNotFound"
        if request.method == "GET":
            return 200, blob.read_bytes()
        blob.unlink()
        return 202, b""

    def _listed(self, prefix: str, with_versions: bool) -> Iterator[str]:
        for folder in [self._blobs, self._versions] if with_versions else [self._blobs]:
            for path in (path for path in folder.rglob("[!.]*") if path.is_file()):
                name, version = path.relative_to(folder), ""
                if folder is self._versions:
                    name, version = name.parent, f"<VersionId>{name.name}</VersionId>"
                if str(name).startswith(prefix):
                    yield f"<Blob><Name>{name}</Name>{version}</Blob>"

    def _put(self, request: Request, blob: Path) -> tuple[int, Any]:
        part, staged, body = request.query.get("comp"), self._blocks / request.name, request.body
        if part == "appendblock":
            return self._append(request, blob)
        if request.headers.get("If-None-Match") == "*" and blob.is_file():
            return 409, "BlobAlreadyExists"
        if part == "block":
            write(staged / request.query["blockid"].encode().hex(), body)
            return 201, b""
        if part == "blocklist":
            body = b"".join(
                (staged / block.hex()).read_bytes() for block in re.findall(rb"<Latest>(.*?)</Latest>", body)
            )
        elif request.headers.get("x-ms-blob-type") not in ("BlockBlob", "AppendBlob"):
            return 400, "MissingRequiredHeader"
        write(blob, body)
        if self._is_versioned:
            write(self._versions / request.name / f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z", body)
        return 201, b""

    def _append(self, request: Request, blob: Path) -> tuple[int, Any]:
        """It makes no version, but adds to the current one."""
        if not blob.is_file():
            return 404, "BlobNotFound"
        if not 0 < len(request.body) <= _APPEND_BYTES:
            return 400, "InvalidHeaderValue"
        for path in [blob, *sorted((self._versions / request.name).glob("[!.]*"))[-1:]]:
            write(path, path.read_bytes() + request.body)
        return 201, b""


def write(path: Path, data: bytes) -> None:
    """Whole or not at all, as the server may be reading it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}")
    partial.write_bytes(data)
    partial.replace(path)
