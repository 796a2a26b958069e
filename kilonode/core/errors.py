"""Failures that the command reports without a traceback, each with its exit status."""

from collections.abc import Iterable
from difflib import get_close_matches


class KilonodeError(Exception):
    status: int


class BadInput(KilonodeError):
    status = 2


class ToolFailed(KilonodeError):
    status = 3


class ClusterFailed(KilonodeError):
    """A rehearsed cluster did not come up, or does not work."""

    status = 1


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns "; did you mean X?" for the nearest choice, or nothing where none is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    near = get_close_matches(word.lower(), by_lower, n=1)
    return f"; did you mean {by_lower[near[0]]}?" if near else ""
