"""The keys and CAs that a cluster keeps for life. No value is ever named."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from kilonode.core.refusals import REBUILD, Refusal

DISTRUSTS = "the certificates or tokens in use would no longer be accepted"
UNREADABLE = "the stored Secrets could not be read"
LIFELONG = re.compile(r"(?!people-|client-)(.+-)?ca\.(crt|key)|service-account\.key|encryption\.key")
"""Not the CA of people, which `adminCertificate` replaces, nor the bundle that has it."""


@dataclass(frozen=True)
class Keys:
    """One secret of a vault."""

    resource: str
    files: Mapping[str, object]

    def refusals(self, new: Self | None) -> Iterator[Refusal]:
        for name, value in self.files.items():
            if new and LIFELONG.fullmatch(name) and new.files.get(name) != value:
                effect = UNREADABLE if name == "encryption.key" else DISTRUSTS
                reason = f"stores {'another' if name in new.files else 'no'} {name}: {effect}. {REBUILD}"
                yield Refusal("destroys-state", name, reason, self.resource)
