"""Who gets in by the VPN, and whether an admin's certificate or an SSH key can be taken back."""

import re

from kilonode.core.azure.vpn import TENANT_WIDE_CLIENTS
from kilonode.core.model import stateful
from kilonode.core.model.azure import among, upstream
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Resource, Stack, each, get

from ...rule import Mismatch, Mismatches, as_rule, for_each
from ..readers.roles import api_servers, workers


def _gateways(stack: Stack) -> list[Resource]:
    return among(stack.resources, "network:VirtualNetworkGateway")


@as_rule(
    "vpn-assigned-only",
    what="The VPN admits only those who were given access.",
    reason="Microsoft's own client id admits every account of the tenant, and the VPN reaches every pod.",
    remedy="Use certificates alone, or an application of yours that requires assignment (hub.vpn.clientId).",
    across_clusters=True,
    cannot_see="Whether your application requires assignment, who holds a certificate, and a gateway elsewhere.",
    needs_roles=False,
)
@for_each(_gateways)
def vpn_assigned_only(gateway: Resource, _: Stack) -> Mismatches:
    clients = gateway.get("vpnClientConfiguration")
    takes_entra = "aad" in [str(kind).lower() for kind in each(clients, "vpnAuthenticationTypes") or ["aad"]]
    if takes_entra and str(get(clients, "aadAudience")).lower() in TENANT_WIDE_CLIENTS:
        yield Mismatch(gateway, "a VPN that admits every account of the tenant", "only those who were given access")


def _admin_certificates(stack: Stack) -> Mismatches:
    for certificate in among(stack.resources, "tls:LocallySignedCert"):
        requests = among(certificate.sources.get("certRequestPem", []), "tls:CertRequest")
        if any(request.get("subject", "organization") == "system:masters" for request in requests):
            issuers = among(upstream(certificate.sources.get("caCertPem", [])), "tls:SelfSignedCert")
            if not all(stateful.is_for_people(issuer, stack) for issuer in issuers):
                yield Mismatch(certificate, "an admin's certificate from the machines' CA", "a CA for people alone")


@for_each(api_servers)
def _signers(server: Machine, _: Stack) -> Mismatches:
    if (manager := server.holds("kube-controller-manager")) and not manager.partial:
        shared = manager.flag("cluster-signing-cert-file")
        people, nodes = (
            manager.flag(f"cluster-signing-{name}-client-cert-file") for name in ("kube-apiserver", "kubelet")
        )
        if shared or (people and people == nodes):
            yield Mismatch(server.resource, "that the kubelets' CA signs for people too", "a CA for people alone")


@for_each(workers)
def _ssh_keys(worker: Machine, _: Stack) -> Mismatches:
    if worker.profile("osProfile", "linuxConfiguration", "ssh"):
        config = "\n".join(text for path, text in worker.user_data.files.items() if path.startswith("/etc/ssh/"))
        if not re.search(r"(?im)^\s*AuthorizedKeysFile\s+none\b", config):
            yield Mismatch(worker.resource, "an SSH key that a running worker keeps for good", "one that sshd looks up")


@as_rule(
    "access-withdrawable",
    what="An update can withdraw the admin's certificate, those signed for people, and the SSH key.",
    reason="Kubernetes revokes no certificate, and Azure gives a VM its SSH key only once.",
    remedy="Give people a CA of their own, and have sshd on workers look its keys up with AuthorizedKeysCommand.",
    cannot_see="Certificates that were made outside the stack, and the bindings or tokens that an admin has made.",
)
def withdrawable(stack: Stack) -> Mismatches:
    if api_servers(stack):
        yield from _admin_certificates(stack)
    yield from _signers(stack)
    yield from _ssh_keys(stack)
