"""Where the API servers find a cluster's state, what reads it, and which version may follow."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from kilonode.core.refusals import ALLOW, REBUILD, Refusal, fixed
from kilonode.core.refusals.keys import DISTRUSTS, UNREADABLE

Flags = dict[str, list[str]]
"""Every value of each flag."""

_API, _CONTROLLERS = "kube-apiserver", "kube-controller-manager"
_ENCRYPTION, SERVICES, PODS = "encryption-provider-config", "service-cluster-ip-range", "cluster-cidr"
# Each flag's program, its default, and what another value does.
_FIXED = {
    "etcd-prefix": (_API, "/registry", "the API servers would find the cluster empty"),
    "storage-backend": (_API, "etcd3", "the API servers would not read what is stored"),
    "storage-media-type": (_API, "application/vnd.kubernetes.protobuf", "etcd would hold objects in two encodings"),
    _ENCRYPTION: (_API, "", UNREADABLE),
    "client-ca-file": (_API, "", DISTRUSTS),
    "etcd-cafile": (_API, "", DISTRUSTS),
    "service-account-signing-key-file": (_API, "", DISTRUSTS),
    "root-ca-file": (_CONTROLLERS, "", DISTRUSTS),
    "cluster-signing-cert-file": (_CONTROLLERS, "", DISTRUSTS),
    "cluster-signing-key-file": (_CONTROLLERS, "", DISTRUSTS),
    "service-account-private-key-file": (_CONTROLLERS, "", DISTRUSTS),
}
# A token stays valid while what it was made with is still listed.
_MAY_GROW = ("service-account-issuer", "api-audiences", "service-account-key-file")
_MAIN, _OVERRIDES = "etcd-servers", "etcd-servers-overrides"
_BOTH_AUTHORITIES = "/etc/kilonode/secrets/client-ca.crt"
_OTHERS = "all other objects"
# These are written again within minutes.
_MOVABLE = ("events", "leases")
_ASSUMED = (
    "The release that deployed this stack kept no record of the API servers' flags, so its default is assumed. If the "
    f"cluster runs with this value already, set {ALLOW}=destroys-state for one update"
)


@dataclass(frozen=True)
class ApiServers:
    resource: str
    flags: Flags
    """Those of the tables above. One that is not given has no values, and one that is not known has no entry."""
    zones: list[str]
    is_assumed: bool = False

    @classmethod
    def of(cls, resource: str, given: Mapping[str, Flags], scripts: Iterable[str], zones: list[str]) -> Self:
        """`given` is by program. The encryption config is among `scripts`, or one of them writes it."""
        api = given.get(_API, {})
        flags = {
            name: _items([default, *given[program].get(name, [])][-1:])
            for name, (program, default, _) in _FIXED.items()
            if program in given
        }
        # What must last is the CA of the machines. People have one beside it, which an update may replace.
        for part in ("cert", "key"):
            if signer := given.get(_CONTROLLERS, {}).get(f"cluster-signing-kubelet-client-{part}-file"):
                flags[f"cluster-signing-{part}-file"] = signer[-1:]
        if flags.get("client-ca-file") == [_BOTH_AUTHORITIES]:
            flags["client-ca-file"] = [_BOTH_AUTHORITIES.replace("client-ca", "ca")]
        flags |= {name: _items(api.get(name, [])) for name in (*_MAY_GROW, _MAIN, _OVERRIDES, SERVICES)}
        flags[PODS] = _items(given.get(_CONTROLLERS, {}).get(PODS, []))
        flags["api-audiences"] = flags["api-audiences"] or flags["service-account-issuer"]
        flags["etcd-prefix"] = [posixpath.normpath(f"/{','.join(flags['etcd-prefix']).lstrip('/')}")]
        flags[_ENCRYPTION] = (flags[_ENCRYPTION] or ["none"]) + _encryption(scripts)
        return cls(resource, flags, zones)

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if not new:
            return
        was = new.flags | self.flags
        yield from fixed(
            "cluster.serviceCidr", "serviceCidr", *_shown(was[SERVICES], new.flags[SERVICES]), new.resource
        )
        pods = (f"an overlay on {side[PODS][0]}" if side[PODS] else "native addresses" for side in (was, new.flags))
        yield from fixed("cluster.podNetwork", "the pod network", next(pods), next(pods), new.resource)
        if not set(self.zones) <= set(new.zones):
            yield from fixed("cluster.zones", "the API servers' zones", *_shown(self.zones, new.zones), new.resource)
        for flag, reason in _reasons(was, new.flags):
            reason = f"{reason}. {_ASSUMED if self.is_assumed else REBUILD}"
            yield Refusal("destroys-state", f"cluster.apiServers.flags.{flag}", reason, new.resource)


@dataclass(frozen=True)
class Version:
    """Of Kubernetes. Within a minor version it can go either way."""

    version: str

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if not new:
            return
        before, after = (int(side.version.split(".")[1]) for side in (self, new))
        if after < before:
            wanted, why = f"1.{before} or later", "an older API server cannot read all that a newer one has stored"
        elif after > before + 1:
            wanted, why = f"1.{before + 1} first", "cannot skip a minor version"
        else:
            return
        reason = f"found {new.version}, wanted {wanted}: the cluster runs {self.version}, and {why}"
        yield Refusal("version-skew", "cluster.kubernetesVersion", reason)


def moved(old: Flags, new: Flags) -> list[str]:
    """The kinds whose etcd cluster is another one. A cluster that gains or loses members is the same."""
    before, after = _routes(old), _routes(new)
    known = set().union(*before.values())

    def stays(was: set[str], now: set[str]) -> bool:
        return bool(now) and (now <= was or (was <= now and not (now - was) & known))

    return [
        kind
        for kind in sorted(before | after)
        if not stays(before.get(kind, before[_OTHERS]), after.get(kind, after[_OTHERS])) and before[_OTHERS]
    ]


def _reasons(old: Flags, new: Flags) -> Iterator[tuple[str, str]]:
    for name, (program, _, effect) in _FIXED.items():
        if name not in new or old[name] == new[name]:
            continue
        if name == _ENCRYPTION and old[name][0] == new[name][0]:
            yield name, "changes the encryption config: only the provider and key that wrote a Secret can read it"
        else:
            was, now = _shown(old[name][:1], new[name][:1])
            yield name, f"changes {program}'s --{name} from {was} to {now}: {effect}"
    for name in _MAY_GROW:
        if lost := sorted(set(old[name]) - set(new[name])):
            yield name, f"takes {', '.join(lost)} from {_API}'s --{name}: {DISTRUSTS}"
    for kind in moved(old, new):
        if kind.rpartition("/")[2] not in _MOVABLE:
            flag = _MAIN if kind == _OTHERS else _OVERRIDES
            yield flag, f"sends {kind} to another etcd, which lacks the ones stored now"


def _routes(flags: Flags) -> dict[str, set[str]]:
    """The members of each kind's etcd."""
    overrides = (route.partition("#") for route in _items(flags.get(_OVERRIDES, [])))
    routes = {kind.removeprefix("/"): set(urls.split(";")) for kind, _, urls in overrides}
    return {_OTHERS: set(_items(flags.get(_MAIN, [])))} | routes


def _items(values: list[str]) -> list[str]:
    return [item for value in values for item in value.split(",") if item]


def _shown(old: list[str], new: list[str]) -> tuple[str, str]:
    return ", ".join(old) or "none", ", ".join(new) or "none"


def _encryption(texts: Iterable[str]) -> list[str]:
    """The words of the config, or of the part of a script that writes it. The texts have no comments."""
    words = []
    for text in texts:
        if "EncryptionConfiguration" in text:
            part = re.search(r"(?im)^.*encryption(?s:.*)encryption.*", text)
            is_config = re.search(r"(?m)^kind\W+EncryptionConfiguration|\A\s*\{", text)
            words += re.findall(r"[\w$*./-]+", part[0] if part and not is_config else text)
    return words
