"""Which flags and settings of a machine's programs change, and what is known of each. No value is ever named."""

import tomllib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kilonode.changes.effects import Effect, Harm, unknown
from kilonode.core.model.machines import Machine
from kilonode.core.model.text import assignments, load_yaml

# By program, or for any: each effect, and the names that have it.
_UNDERSTOOD = {
    "": {
        "how much it logs": "--v --vmodule --log-level",
        "how fast it may call the API": "--kube-api-qps --kube-api-burst --kube-client-qps --kube-client-burst",
    },
    "kube-apiserver": {
        "how many requests it serves at once": "--max-requests-inflight --max-mutating-requests-inflight",
        "how long Events are kept": "--event-ttl",
        "how often clients are moved to another server": "--goaway-chance",
        "which etcd members it calls": "--etcd-servers --etcd-servers-overrides",
        "where in etcd it looks for the cluster's objects": "--etcd-prefix",
        "who can log in": "--authentication-config --oidc-issuer-url --oidc-client-id --anonymous-auth",
        "which tokens of pods it signs and accepts": "--service-account-issuer --api-audiences",
        "what it checks in new and changed objects": "--enable-admission-plugins --disable-admission-plugins",
        "whose certificates it takes": "--client-ca-file",
        "which kubelets it trusts": "--kubelet-certificate-authority",
    },
    "kube-scheduler": {
        "where new pods are placed": "profiles percentageOfNodesToScore",
        "how fast it may call the API": "clientConnection",
        "how soon a waiting pod is tried again": "--pod-max-in-unschedulable-pods-duration",
    },
    "etcd": {"the size of database at which it refuses writes": "--quota-backend-bytes"},
    "cluster-autoscaler": {
        "how soon idle nodes go": "--scale-down-unneeded-time --scale-down-delay-after-add",
        "how many nodes start or go at once": "--max-nodes-per-scaleup --max-scale-down-parallelism",
        "whether it deletes nodes that still run pods": (
            "--scale-down-utilization-threshold --scale-down-gpu-utilization-threshold --max-drain-parallelism "
            "--scale-down-unready-enabled"
        ),
    },
    "kilonode-repair": {"whether and how fast failed workers are repaired": "--enabled --max-per-hour"},
    "kubelet": {
        "which pods a node takes": "--node-labels --register-with-taints registerWithTaints maxPods",
        "how many images it pulls at once": "serializeImagePulls maxParallelImagePulls",
        "whether it signs in to registries": "--image-credential-provider-config --image-credential-provider-bin-dir",
    },
}


def given(machine: Machine) -> dict[str, dict[str, list[str]]]:
    """For each program, every value of each flag. A flag without one is true."""
    data = machine.user_data
    found: dict[str, dict[str, list[str]]] = {}
    for name, program in ({each.name: each for each in data.commands} | data.programs).items():
        words, own = program.arguments, found.setdefault(name, {})
        for word, following in zip(words, [*words[1:], "-"], strict=False):
            key, equals, text = word.partition("=")
            if key.startswith("-"):
                value = text if equals else "true" if following.startswith("-") else following
                own.setdefault(key.lstrip("-").replace("_", "-"), []).append(value)
    return found


def meanings(old: Machine | None, new: Machine | None) -> Iterator[Effect]:
    if not old or not new or old.unreadable or new.unreadable:
        return
    before, after = _settings(old), _settings(new)
    for program in before | after:
        was, now = before.get(program), after.get(program)
        if was is None or now is None:
            yield Effect(Harm.UNKNOWN, f"{'now runs' if was is None else 'no longer runs'} {program}")
            continue
        table = _UNDERSTOOD[""] | _UNDERSTOOD.get(program, {})
        by_effect: dict[str | None, list[str]] = defaultdict(list)
        for name in sorted(name for name in was | now if was.get(name) != now.get(name)):
            by_effect[next((effect for effect, names in table.items() if name in names.split()), None)].append(name)
        for effect, names in by_effect.items():
            what = f"{program}'s {', '.join(names)}"
            yield Effect(Harm.CHANGES, f"changes {what}, which sets {effect}") if effect else unknown(what)


def _settings(machine: Machine) -> dict[str, dict[str, Any]]:
    """The flags of each service, and the keys of the config files that flags have moved to."""
    data = machine.user_data
    started = " ".join(line for unit in data.units.values() for line in unit.get("ExecStart", [])).split()
    services = {word.rpartition("/")[2] for word in started} | set(data.programs)
    found: dict[str, dict[str, Any]] = {"the kernel": {}}
    for program, flags in given(machine).items():
        if program in services and (flags or program in data.programs):
            found[program] = {f"--{name}": values for name, values in flags.items()}
            for path in (*flags.get("config", []), *flags.get("config-file", [])):
                found[program] |= _config(path, data.files.get(path, ""))
    for path, text in data.files.items():
        if "/sysctl.d/" in path:
            found["the kernel"] |= dict(assignments(text))
    return found


def _config(path: str, text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if path.endswith(".toml"):
            return dict(_flat(tomllib.loads(text)))
        return next((dict(document) for document in load_yaml(text) if isinstance(document, dict)), {})
    return {path: text}


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(f"{prefix}{key}", value)]
