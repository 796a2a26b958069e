"""What a check finds."""

from typing import NamedTuple

from kilonode.core import names


class Problem(NamedTuple):
    condition: str
    reason: str
    message: str


def broken(check: str, message: str) -> Problem:
    """The check could not run, or could not read its answer."""
    return Problem(names.CHECK_BROKEN, check, " ".join(message.split()))
