"""Stands in for pulumi-tls, with real keys and X.509 certificates in its encodings and with its extensions."""

import base64
import hashlib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kilonode.core.model.values import changed, items
from kilonode.offline.cloud import Properties
from kilonode.offline.providers.base import BaseProvider, Difference, Refused, Urn

_CURVES = {"P224": ec.SECP224R1(), "P256": ec.SECP256R1(), "P384": ec.SECP384R1(), "P521": ec.SECP521R1()}
# In the order of x509.KeyUsage's arguments.
_KEY_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement"),
    *("cert_signing", "crl_signing", "encipher_only", "decipher_only"),
)
_EXTENDED_USES = {
    "any_extended": ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE,
    "client_auth": ExtendedKeyUsageOID.CLIENT_AUTH,
    "code_signing": ExtendedKeyUsageOID.CODE_SIGNING,
    "email_protection": ExtendedKeyUsageOID.EMAIL_PROTECTION,
    "ocsp_signing": ExtendedKeyUsageOID.OCSP_SIGNING,
    "server_auth": ExtendedKeyUsageOID.SERVER_AUTH,
    "timestamping": ExtendedKeyUsageOID.TIME_STAMPING,
}
_USES = (*_KEY_USES, *_EXTENDED_USES)
_SUBJECT = {
    "country": NameOID.COUNTRY_NAME,
    "province": NameOID.STATE_OR_PROVINCE_NAME,
    "locality": NameOID.LOCALITY_NAME,
    "postalCode": NameOID.POSTAL_CODE,
    "organization": NameOID.ORGANIZATION_NAME,
    "organizationalUnit": NameOID.ORGANIZATIONAL_UNIT_NAME,
    "commonName": NameOID.COMMON_NAME,
    "serialNumber": NameOID.SERIAL_NUMBER,
}


def private_key(inputs: Properties) -> Properties:
    settings: Properties = {"rsaBits": 2048, "ecdsaCurve": "P224"} | inputs
    key: Any
    match settings["algorithm"]:
        case "RSA":
            key = rsa.generate_private_key(65537, int(settings["rsaBits"]))
        case "ECDSA" if settings["ecdsaCurve"] in _CURVES:
            key = ec.generate_private_key(_CURVES[settings["ecdsaCurve"]])
        case "ED25519":
            key = ed25519.Ed25519PrivateKey.generate()
        case _:
            raise Refused(f"the algorithm must be RSA, ED25519, or ECDSA on one of {', '.join(_CURVES)}")

    def private(form: PrivateFormat) -> str:
        return str(key.private_bytes(Encoding.PEM, form, serialization.NoEncryption()).decode())

    native = PrivateFormat.PKCS8 if settings["algorithm"] == "ED25519" else PrivateFormat.TraditionalOpenSSL
    outputs = settings | {
        "privateKeyPem": private(native),
        "privateKeyPemPkcs8": private(PrivateFormat.PKCS8),
        "publicKeyPem": key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode(),
    }
    ssh = ("privateKeyOpenssh", "publicKeyOpenssh", "publicKeyFingerprintMd5", "publicKeyFingerprintSha256")
    if settings["algorithm"] == "ECDSA" and settings["ecdsaCurve"] == "P224":  # SSH has no such curve
        return outputs | dict.fromkeys(ssh, "")
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    blob = base64.b64decode(public.split()[1])
    sha256 = base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")
    forms = (private(PrivateFormat.OpenSSH), f"{public}\n", hashlib.md5(blob).digest().hex(":"), f"SHA256:{sha256}")
    return outputs | dict(zip(ssh, forms, strict=True))


def request(inputs: Properties) -> Properties:
    key = _key(inputs["privateKeyPem"])
    return {
        "certRequestPem": _request(inputs, key).public_bytes(Encoding.PEM).decode(),
        "keyAlgorithm": _algorithm(key),
    }


def self_signed(inputs: Properties) -> Properties:
    key = _key(inputs["privateKeyPem"])
    return _sign(inputs, _request(inputs, key), None, key) | {"keyAlgorithm": _algorithm(key)}


def locally_signed(inputs: Properties) -> Properties:
    key = _key(inputs["caPrivateKeyPem"])
    authority = x509.load_pem_x509_certificate(inputs["caCertPem"].encode())
    if authority.public_key() != key.public_key():
        raise Refused("caPrivateKeyPem is not the key of caCertPem")
    asked = x509.load_pem_x509_csr(inputs["certRequestPem"].encode())
    return _sign(inputs, asked, authority, key) | {"caKeyAlgorithm": _algorithm(key)}


def _request(inputs: Properties, key: Any) -> x509.CertificateSigningRequest:
    subject = inputs.get("subject", {})
    name = x509.Name([x509.NameAttribute(oid, subject[part]) for part, oid in _SUBJECT.items() if subject.get(part)])
    builder = x509.CertificateSigningRequestBuilder().subject_name(name)
    names: list[x509.GeneralName] = [
        *map(x509.DNSName, inputs.get("dnsNames", [])),
        *(x509.IPAddress(ip_address(address)) for address in inputs.get("ipAddresses", [])),
        *map(x509.UniformResourceIdentifier, inputs.get("uris", [])),
    ]
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=not len(name))
    return builder.sign(key, _hash(key))


def _sign(
    inputs: Properties, asked: x509.CertificateSigningRequest, authority: x509.Certificate | None, key: Any
) -> Properties:
    start = datetime.now(UTC)
    end = start + timedelta(hours=inputs["validityPeriodHours"])
    uses, is_ca = inputs["allowedUses"], inputs.get("isCaCertificate", False)
    if is_ca and not len(asked.subject):
        raise Refused("a certificate authority needs a subject")
    depth = int(inputs.get("maxPathLength", 0))
    constraints = x509.BasicConstraints(is_ca, depth if is_ca and depth > 0 else None)
    extensions: list[tuple[x509.ExtensionType, bool]] = [(constraints, True)]
    extensions += [(extension.value, extension.critical) for extension in asked.extensions]
    if any(use in uses for use in _KEY_USES):
        extensions.append((x509.KeyUsage(*(use in uses for use in _KEY_USES)), True))
    if extended := [oid for use, oid in _EXTENDED_USES.items() if use in uses]:
        extensions.append((x509.ExtendedKeyUsage(extended), False))
    if is_ca or inputs.get("setSubjectKeyId"):
        extensions.append((x509.SubjectKeyIdentifier.from_public_key(asked.public_key()), False))
    if authority or inputs.get("setAuthorityKeyId"):
        extensions.append((x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), False))
    serial = x509.random_serial_number()
    builder = x509.CertificateBuilder(
        (authority or asked).subject, asked.subject, asked.public_key(), serial, start, end
    )
    for extension, critical in extensions:
        builder = builder.add_extension(extension, critical)
    return {
        "id": str(serial),
        "certPem": builder.sign(key, _hash(key)).public_bytes(Encoding.PEM).decode(),
        "readyForRenewal": False,
        "validityStartTime": start.isoformat(),
        "validityEndTime": end.isoformat(),
    }


def _key(pem: str) -> Any:
    # Checking an RSA key takes longer than making it.
    return serialization.load_pem_private_key(pem.encode(), None, unsafe_skip_rsa_key_validation=True)


def _algorithm(key: Any) -> str:
    return "RSA" if isinstance(key, rsa.RSAPrivateKey) else "ECDSA" if _hash(key) else "ED25519"


def _hash(key: Any) -> hashes.SHA256 | None:
    return None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256()


_KINDS: dict[str, Callable[[Properties], Properties]] = {
    "PrivateKey": private_key,
    "CertRequest": request,
    "SelfSignedCert": self_signed,
    "LocallySignedCert": locally_signed,
}


class Provider(BaseProvider):
    def diff(self, urn: Urn, old: Properties, new: Properties, state: Properties) -> Difference:
        changes = changed(old, new) + (["readyForRenewal"] if _due(state | new) else [])
        return Difference(changes, [key for key in changes if key != "earlyRenewalHours"])

    def write(self, urn: Urn, inputs: Properties, state: Properties | None, preview: bool) -> Properties:
        if unknown := [use for use in items(inputs, "allowedUses") if use not in _USES]:
            raise Refused(f"allowedUses has {', '.join(unknown)}. Use any of {', '.join(_USES)}")
        if state is not None:
            return state | inputs
        if preview:
            return inputs
        outputs = _KINDS[urn.type.rpartition(":")[2]](inputs)
        return inputs | {"id": hashlib.sha1(repr(outputs).encode()).hexdigest()} | outputs


def _due(certificate: Properties) -> bool:
    """A certificate is replaced by the first update within `earlyRenewalHours` of its end."""
    early = certificate.get("earlyRenewalHours", 0)
    if "validityEndTime" not in certificate or isinstance(early, str):
        return False
    return datetime.fromisoformat(certificate["validityEndTime"]) - timedelta(hours=early) <= datetime.now(UTC)
