"""The cluster's keys and certificates, and the files that each role gets of them."""

import hashlib
from collections.abc import Sequence

import pulumi
import pulumi_random as random
import pulumi_tls as tls

from ..addresses import AddressPlan
from ..blueprint import Blueprint
from ..boot.contract import etcd_name
from ..certificates import authority, issue
from ..config.cluster import MAX_ETCD_MEMBERS
from ..engine.component import Component, named

_API_NAMES = ["kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"]
# File name, issuer and user of each client certificate on an API server VM.
_API_SERVER_CLIENTS = [
    ("etcd-client", "etcd-ca", "kube-apiserver-etcd-client"),
    ("front-proxy-client", "front-proxy-ca", "front-proxy-client"),
    ("kubelet-client", "ca", "kube-apiserver-kubelet-client"),
    ("controller-manager", "ca", "system:kube-controller-manager"),
    ("scheduler", "ca", "system:kube-scheduler"),
    ("autoscaler", "ca", "cluster-autoscaler"),
    ("cloud-controller", "ca", "cloud-controller-manager"),
    ("repair", "ca", "kilonode-repair"),
]

Files = dict[str, pulumi.Output[str]]


def certificate_digest(files: Files) -> pulumi.Output[str]:
    """Changes when a certificate is renewed, and reveals no key."""
    certificates = pulumi.Output.all(*(content for name, content in files.items() if name.endswith(".crt")))
    return pulumi.Output.unsecret(
        certificates.apply(lambda pems: hashlib.sha256("".join(pems).encode()).hexdigest()[:32])
    )


class Pki(Component):
    """etcd has a CA of its own, so that no certificate that Kubernetes signs can open it.

    So have people. Kubernetes revokes no certificate, so `adminCertificate` withdraws theirs by replacing that CA.
    """

    def __init__(
        self, name: str, blueprint: Blueprint, api_addresses: Sequence[pulumi.Input[str]], opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__(name, opts)
        cluster, plan = blueprint.cluster, blueprint.plan
        self._keep = cluster.protect
        self._authorities = {
            stem: authority(self, stem, protect=self._keep) for stem in ("ca", "etcd-ca", "front-proxy-ca")
        }
        people = self._authorities["people-ca"] = authority(self, f"people-ca-{cluster.admin_certificate}")
        self.ca = self._authorities["ca"].certificate
        self.admin = issue(self, f"admin-{cluster.admin_certificate}", people, "admin", group="system:masters")
        # A VM that has fetched the token before a rotation has yet to join with it.
        numbers = range(max(cluster.join_token - 1, 1), cluster.join_token + 1)
        self.tokens = {number: self._token(f"join-token-{number}") for number in numbers}

        self.etcd = {name: self._etcd_files(name, plan) for name in cluster.etcd.clusters}
        self.api_server = self._api_server_files([str(plan.api_service), *api_addresses])
        self.worker = {
            "ca.crt": self.ca,
            "bootstrap-token": pulumi.Output.format("{0}.{1}", *self.tokens[cluster.join_token]),
        }
        self.register_outputs({})

    def _token(self, name: str) -> tuple[pulumi.Output[str], pulumi.Output[str]]:
        """A join token's public id, and its secret."""
        return (
            random.RandomString(named(self, name), length=6, upper=False, special=False, opts=self.child()).result,
            random.RandomPassword(named(self, name), length=16, upper=False, special=False, opts=self.child()).result,
        )

    def _etcd_files(self, name: str, plan: AddressPlan) -> Files:
        # The certificate names every address that a member could have, so adding members leaves the running ones alone.
        addresses = [str(address) for address in plan.etcd_members(name, MAX_ETCD_MEMBERS)]
        member = issue(self, etcd_name(name), self._authorities["etcd-ca"], etcd_name(name), addresses=addresses)
        return {"ca.crt": self.ca, "etcd-ca.crt": self._authorities["etcd-ca"].certificate} | member.files("etcd")

    def _api_server_files(self, addresses: Sequence[pulumi.Input[str]]) -> Files:
        files = {f"{stem}.crt": pair.certificate for stem, pair in self._authorities.items()}
        ca = self._authorities["ca"]
        files |= issue(self, "apiserver", ca, "kube-apiserver", addresses=addresses, names=_API_NAMES).files(
            "apiserver"
        )
        for stem, issuer, user in _API_SERVER_CLIENTS:
            files |= issue(self, stem, self._authorities[issuer], user).files(stem)
        kept = self.child(protect=self._keep)
        return files | {
            "ca.key": ca.key,
            "people-ca.key": self._authorities["people-ca"].key,
            "client-ca.crt": pulumi.Output.concat(self.ca, self._authorities["people-ca"].certificate),
            # RSA, because Entra ID's workload identity accepts no other kind of token.
            "service-account.key": tls.PrivateKey(
                named(self, "service-account"), algorithm="RSA", opts=kept
            ).private_key_pem,
            "encryption.key": random.RandomBytes(named(self, "encryption-key"), length=32, opts=kept).base64,
        }
