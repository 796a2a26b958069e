"""Brings the record of a stack of format 1 or 2 up to today's, from what else those left in the state."""

import base64
import json
import re
import shlex
from collections.abc import Collection, Iterable

import yaml

from kilonode.core.model.values import at
from kilonode.core.objects import Object
from kilonode.core.refusals import etcd
from kilonode.core.refusals.api_servers import PODS, SERVICES, Flags

from .. import config
from ..engine import state
from .wanted import OlderWorkers, Wanted, logins


def completed(record: state.Outputs, prefix: str, objects: dict[str, Object], wanted: Wanted) -> state.Outputs:
    """Format 1 has an empty record."""
    gates = state.children("Etcd", "VirtualMachineRunCommandByVirtualMachine")
    scripts = {name: at(gate, "source.script") for name, gate in gates.items() if name.endswith("-gate")}
    return {
        "prefix": record.get("prefix", prefix),
        "existingHub": record.get("existingHub", False),
        "flags": _flags(record, prefix, objects, wanted),
        "isAssumed": "layout" not in record,
        "logins": logins(_login(), {}).ways,
        "members": {name.removesuffix("-gate"): _member(script) for name, script in scripts.items() if script},
        "digests": {},
    }


def older_workers(record: state.Outputs, members: Iterable[state.Outputs], agents: Collection[str]) -> OlderWorkers:
    """Workers of format 1 sign their own certificates, and may outlast an update to format 2.

    An etcd member keeps the image that it was made from, whose definition had another name in format 1.
    """
    images = (str(at(member, "storageProfile.imageReference.id")) for member in members)
    began_in_format_1 = not record or any("/control-plane-gen2/" in image for image in images)
    plugins = [name for name in agents if name.startswith("node-agents/nvidia-device-plugin")]
    return OlderWorkers(began_in_format_1 and not record.get("verifies"), bool(record) and len(plugins) == 1)


def _flags(record: state.Outputs, prefix: str, objects: dict[str, Object], wanted: Wanted) -> Flags:
    # With no record, the two flags that can empty a cluster are taken to have had their defaults.
    layout = record.get("layout") or {"etcd-prefix": ["/registry"], "etcd-servers-overrides": []}
    flags = {name: [*map(_unquoted, values)] for name, values in layout.items()}
    if record:
        overlay = record["podNetwork"].partition("flannel on ")[2]
        return flags | {SERVICES: [record["serviceCidr"]], PODS: [overlay] if overlay else []}
    # The API's certificate names the first Service, and Flannel has its range.
    request = state.children("Pki", "CertRequest").get(f"{prefix}apiserver")
    if request and (first := request["ipAddresses"][1]) != str(wanted.plan.api_service):
        flags[SERVICES] = [f"a range from {first}"]
    files = [body.get("data") or {} for body in objects.values() if body["kind"] == "ConfigMap"]
    return flags | {PODS: [json.loads(data["net-conf.json"])["Network"] for data in files if "net-conf.json" in data]}


def _member(gate: str) -> dict[str, str]:
    """A gate's script carries its member's unit, with each argument on a line of its own."""
    words = shlex.split(gate.rpartition("\nwait_for_first_boot\n")[2])
    unit = words[words.index("/etc/systemd/system/etcd.service") + 2]
    flags = {name: _unquoted(value) for name, value in re.findall(r'(?m)^ +"?--([\w-]+)=(.*?)"?(?: \\)?$', unit)}
    return etcd.settings(flags.get, {})


def _unquoted(argument: str) -> str:
    """From systemd's spelling."""
    return re.sub(r"\\(.)|([%$])\2", lambda found: found[1] or found[2], argument)


def _login() -> config.Login | None:
    """A stack of ours exports it in a kubeconfig."""
    exported = next(iter(state.children("", "Stack").values()), {}).get("loginKubeconfig")
    if not exported or len(state.children("Cluster", "ApiServers")) > 1:
        return None
    (user,) = yaml.safe_load(exported)["users"]
    given = dict(word[2:].split("=", 1) for word in user["user"]["exec"]["args"] if "=" in word)
    authority = base64.b64decode(given.get("certificate-authority-data", "")).decode()
    client = given.get("oidc-client-id") or given["client-id"]
    return config.Login(client_id=client, issuer=given.get("oidc-issuer-url"), certificate_authority=authority or None)
