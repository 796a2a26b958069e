"""Certificate authorities, and the certificates that they issue."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_tls as tls

from .engine.component import Component, named

_DAY = 24
_CA_HOURS = 30 * 365 * _DAY
_LEAF_HOURS = 365 * _DAY
# Any `pulumi up` in a certificate's last four months renews it.
_RENEWAL_HOURS = 120 * _DAY


@dataclass(frozen=True)
class Pair:
    certificate: pulumi.Output[str]
    key: pulumi.Output[str]

    def files(self, stem: str) -> dict[str, pulumi.Output[str]]:
        return {f"{stem}.crt": self.certificate, f"{stem}.key": self.key}


def authority(owner: Component, name: str, *, protect: bool = False, rsa: bool = False) -> Pair:
    key = _key(owner, name, rsa, protect)
    certificate = tls.SelfSignedCert(
        named(owner, name),
        private_key_pem=key,
        subject={"common_name": f"kilonode-{name}"},
        is_ca_certificate=True,
        set_subject_key_id=True,
        allowed_uses=["cert_signing", "crl_signing", "digital_signature"],
        validity_period_hours=_CA_HOURS,
        opts=owner.child(protect=protect),
    )
    return Pair(certificate.cert_pem, key)


def issue(
    owner: Component,
    name: str,
    issuer: Pair,
    user: str,
    *,
    group: str | None = None,
    addresses: Sequence[pulumi.Input[str]] = (),
    names: Sequence[str] = (),
    rsa: bool = False,
) -> Pair:
    """A client certificate. One with addresses serves too, on those and on loopback."""
    key = _key(owner, name, rsa)
    request = tls.CertRequest(
        named(owner, name),
        private_key_pem=key,
        subject={"common_name": user, "organization": group},
        ip_addresses=["127.0.0.1", *addresses] if addresses else None,
        dns_names=["localhost", *names] if addresses else None,
        opts=owner.child(),
    )
    certificate = tls.LocallySignedCert(
        named(owner, name),
        cert_request_pem=request.cert_request_pem,
        ca_cert_pem=issuer.certificate,
        ca_private_key_pem=issuer.key,
        allowed_uses=["digital_signature", "client_auth", *(["server_auth"] if addresses else [])],
        validity_period_hours=_LEAF_HOURS,
        early_renewal_hours=_RENEWAL_HOURS,
        opts=owner.child(),
    )
    return Pair(certificate.cert_pem, key)


def _key(owner: Component, name: str, rsa: bool, protect: bool = False) -> pulumi.Output[str]:
    algorithm, curve = ("RSA", None) if rsa else ("ECDSA", "P256")
    opts = owner.child(protect=protect)
    return tls.PrivateKey(named(owner, name), algorithm=algorithm, ecdsa_curve=curve, opts=opts).private_key_pem
