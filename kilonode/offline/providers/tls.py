"""Stands in for pulumi-tls, with real keys and certificates."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from kilonode.core.model.values import changed, items
from kilonode.offline.cloud import Properties
from kilonode.offline.providers import certificates
from kilonode.offline.providers.base import BaseProvider, Difference, Refused, Urn

_KINDS: dict[str, Callable[[Properties], Properties]] = {
    "PrivateKey": certificates.private_key,
    "CertRequest": certificates.request,
    "SelfSignedCert": certificates.self_signed,
    "LocallySignedCert": certificates.locally_signed,
}


class Provider(BaseProvider):
    def diff(self, urn: Urn, old: Properties, new: Properties, state: Properties) -> Difference:
        changes = changed(old, new) + (["readyForRenewal"] if _due(state | new) else [])
        return Difference(changes, [key for key in changes if key != "earlyRenewalHours"])

    def write(self, urn: Urn, inputs: Properties, state: Properties | None, preview: bool) -> Properties:
        if unknown := [use for use in items(inputs, "allowedUses") if use not in certificates.USES]:
            raise Refused(f"allowedUses has {', '.join(unknown)}. Use any of {', '.join(certificates.USES)}")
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
