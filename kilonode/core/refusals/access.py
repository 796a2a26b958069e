"""How people reach a cluster, sign in to it and get their rights there."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from kilonode.core.azure.vpn import TENANT_WIDE_CLIENTS
from kilonode.core.model.values import at, items
from kilonode.core.refusals import Refusal
from kilonode.core.refusals.networks import uncovered
from kilonode.core.refusals.objects import kind_of

# By security group: what it guards, the settings that fill it, and its rules that admit people.
GUARDED = {
    "api-servers": ("the API", "cluster.apiServers.allowFrom, cluster.trustedRanges or network", ("api", "public-api")),
    "workers": ("pods and SSH", "cluster.trustedRanges or network", ("people",)),
}
OWN_ROOT = "kilonode"
"""The gateway's name for the root certificate that the stack makes."""
_CERTIFICATES_FIRST = (
    ". First update with hub.vpn.clientId: {} and a waiver of vpn-assigned-only, which adds the stack's own "
    "certificate. Give people their way in, and only then take that id away: see CHANGELOG.md"
)
_UNSIGNED_WORKERS = (
    "this cluster may have workers that sign their own certificates, and `kubectl logs`, `exec` and `top` would fail "
    "there. Set it to false, with a waiver of kubelets-verified, until they are updated. They are once this lists "
    "none: kubectl get nodes --selector '!kilonode/signed-kubelet'"
)
_NAMING_FLAGS = ("oidc-username-claim", "oidc-username-prefix", "oidc-groups-claim", "oidc-groups-prefix")
_BINDINGS = ("rbac.authorization.k8s.io:RoleBinding", "rbac.authorization.k8s.io:ClusterRoleBinding")
_TEAMS_BINDING = "kilonode:members"
_CLUSTER, _ADMIN = "the cluster", "the cluster, as an admin"


@dataclass(frozen=True)
class Sources:
    """The ranges that people connect from."""

    what: str
    setting: str
    ranges: list[str]

    @classmethod
    def of_group(cls, name: str, group: Any) -> Self:
        what, setting, names = GUARDED[name]
        rules = [rule for rule in items(group, "securityRules") if at(rule, "name") in names]
        return cls(what, setting, [cidr for rule in rules for cidr in items(rule, "sourceAddressPrefixes")])

    @classmethod
    def of_vpn(cls, clients: list[str]) -> Self:
        """Each cluster admits the old addresses until its own update."""
        return cls("the hub", "network.vpnClients", clients)

    @classmethod
    def of_gateway(cls, gateway: Any) -> Self:
        return cls.of_vpn(items(gateway, "vpnClientConfiguration.vpnClientAddressPool.addressPrefixes"))

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if new and (lost := uncovered(self.ranges, new.ranges)):
            yield Refusal("locks-out", self.setting, f"people at {', '.join(lost)} could no longer reach {self.what}")


@dataclass(frozen=True)
class WaysIn:
    setting: str
    ways: list[str]
    advice: str = ""

    @classmethod
    def of_login(cls, authentication: Any, flags: Mapping[str, list[str]]) -> Self:
        """From kube-apiserver's authentication config, and from its flags."""
        issuers = [at(entry, "issuer") for entry in items(authentication, "jwt")]
        if urls := flags.get("oidc-issuer-url"):
            issuers.append({"url": urls[-1], "audiences": flags.get("oidc-client-id", [])})
        ways = []
        for issuer in issuers:
            ways += [f"the client {client} of {at(issuer, 'url')}" for client in items(issuer, "audiences")]
            authorities = re.findall(r"(?s)BEGIN CERTIFICATE-+(.*?)-+END", at(issuer, "certificateAuthority") or "")
            ways += [f"an issuer under the CA {_digest(pem)}" for pem in authorities]
        ways += [f"the names that --{name}={flags[name][-1]} gives them" for name in _NAMING_FLAGS if name in flags]
        return cls("cluster.login", ways)

    @classmethod
    def of_vpn(cls, client_id: str | None, roots: Iterable[str], has_own_root: bool = True) -> Self:
        ways = [f"the VPN with a certificate under the root {_digest(root)}" for root in roots]
        if has_own_root:
            ways.append("the VPN with the stack's own certificate")
        if client_id in TENANT_WIDE_CLIENTS:
            ways.append("the VPN with any account of the tenant")
        elif client_id:
            ways.append(f"the VPN with the Entra ID application {client_id}")
        return cls("hub.vpn", ways, "" if has_own_root else _CERTIFICATES_FIRST.format(client_id))

    @classmethod
    def of_gateway(cls, gateway: Any) -> Self:
        client = at(gateway, "vpnClientConfiguration")
        roots = {at(one, "name"): at(one, "publicCertData") for one in items(client, "vpnClientRootCertificates")}
        client_id = at(client, "aadAudience") if "AAD" in items(client, "vpnAuthenticationTypes") else None
        return cls.of_vpn(client_id, [str(data) for name, data in roots.items() if name != OWN_ROOT], OWN_ROOT in roots)

    @classmethod
    def of_peering(cls, uses_gateway: bool) -> Self:
        return cls("cluster.existingHub.useGateway", ["the hub's gateway"] if uses_gateway else [])

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if lost := [way for way in self.ways if not new or way not in new.ways]:
            yield Refusal("locks-out", self.setting, f"people could no longer use {', or '.join(lost)}{self.advice}")


@dataclass(frozen=True)
class Rights:
    """Where each user and group has any."""

    grants: dict[tuple[str, str], str]
    """By the subject and the place, the setting that gives it."""
    namespaces: set[str]

    @classmethod
    def of(cls, objects: Iterable[Any]) -> Self:
        grants, namespaces = {}, set()
        for body in objects:
            name = at(body, "metadata.name")
            if kind_of(body) == "core:Namespace":
                namespaces.add(f"the namespace {name}")
            if kind_of(body) not in _BINDINGS:
                continue
            setting = "cluster.login.admins" if name == "kilonode:admins" else "cluster.manifests"
            if body["kind"] == "RoleBinding":
                namespace = at(body, "metadata.namespace") or "default"
                place = f"the namespace {namespace}"
                setting = f"cluster.teams.{namespace}.groups" if name == _TEAMS_BINDING else setting
            elif name == _TEAMS_BINDING:
                continue  # It follows the teams' own.
            else:
                place = _ADMIN if at(body, "roleRef.name") == "cluster-admin" else _CLUSTER
            for subject in items(body, "subjects"):
                kind, who = str(at(subject, "kind")).lower(), str(at(subject, "name"))
                if kind in ("user", "group") and not who.startswith("system:"):
                    grants[f"the {kind} {who}", place] = setting
        return cls(grants, namespaces)

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if not new:
            return
        # To delete a namespace is refused under its own name.
        deleted = self.namespaces - new.namespaces
        for (who, place), setting in self.grants.items():
            if place not in deleted and (who, place) not in new.grants and (who, _ADMIN) not in new.grants:
                yield Refusal("locks-out", setting, f"{who} would lose its rights in {place}")


@dataclass(frozen=True)
class Kubelets:
    """An API server that verifies kubelets reaches none that signs its own certificate."""

    verified: bool
    some_unsigned: bool

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        if new and new.verified and self.some_unsigned:
            yield Refusal("locks-out", "cluster.apiServers.verifyKubelets", _UNSIGNED_WORKERS)


def _digest(base64: str) -> str:
    return f"(digest {hashlib.sha256(''.join(base64.split()).encode()).hexdigest()[:8]})"
