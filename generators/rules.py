"""Prints docs/reference/rules.md. `make docs` writes it."""

from collections.abc import Iterator

from kilonode.policies import registry

_INTRODUCTION = """\
<!-- Generated from policies/ by `make docs`. -->
# Rules

These are the rules of the two CrossGuard policy packs. A mandatory rule fails a preview, a deployment or a check. An
advisory rule only warns. A rule that cannot read what it must judge fails, and says so.

A cluster's size is the sum of the `max` of its pools. Where a fix names a setting in brackets, that is its key in a
stack file. To accept a finding, write [a waiver](check.md#waivers).

A report can also hold `unused-waiver`, and the names of [refused changes](../operators/changes.md#refused-changes)."""


def page() -> str:
    return "\n\n".join(_blocks()) + "\n"


def _blocks() -> Iterator[str]:
    yield _INTRODUCTION
    for pack, rules in registry.PACKS.items():
        yield f"## `policies/{pack}`"
        for rule in rules:
            yield f"### {rule.name}"
            yield f"{rule.level.capitalize()}. {rule.what}"
            parts = {
                "Why": rule.reason,
                "Fix": rule.remedy,
                "Cannot see": rule.cannot_see,
                "Other linters": rule.disagreement,
            }
            yield "\n".join(f"- **{label}:** {text}" for label, text in parts.items() if text)


if __name__ == "__main__":
    print(page(), end="")
