"""One thing that a change does, and the words for counts and lists in it."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

_MAX_NAMES = 10


class Harm(IntEnum):
    """Reports list the highest first."""

    NONE = 0
    ADDS = 1
    CHANGES = 2
    """Nothing that runs stops."""
    UNKNOWN = 3
    RESTARTS = 4
    ERASES = 5
    """History is lost, such as metrics or Events."""
    CUTS_OFF = 6
    """People, pods or machines lose something that they rely on."""
    DESTROYS = 7
    """Machines, running pods or data are gone for good."""


class Effect(NamedTuple):
    harm: Harm
    text: str


def together(effects: Iterable[Effect]) -> Effect:
    found = list(effects)
    harm = max((effect.harm for effect in found), default=Harm.NONE)
    return Effect(harm, "; ".join(effect.text for effect in found if effect.text))


def unknown(what: str) -> Effect:
    return Effect(Harm.UNKNOWN, f"changes {what}, whose effect is not known")


def counted(count: float | None, noun: str) -> str:
    return f"{int(count or 0):,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    """As in "a, b and c"."""
    found = list(dict.fromkeys(names))
    if len(found) > _MAX_NAMES:
        found[_MAX_NAMES:] = [f"{len(found) - _MAX_NAMES:,} more"]
    return f"{', '.join(found[:-1])} and {found[-1]}" if len(found) > 1 else "".join(found)
