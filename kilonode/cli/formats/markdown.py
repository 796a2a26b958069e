"""A report as one pull-request comment."""

import re
from collections.abc import Iterator

from kilonode.cli.formats import groups
from kilonode.core.report import Report

# GitHub refuses a comment of more than 65,536 characters. The rest is for whoever posts it.
MAX_CHARACTERS = 60_000
# Room for the `sets` of a pool's 250 fabrics, which a refusal prints to be copied.
_MAX_TEXT = 6_000
_MAX_DIFF = 12_000
_MAX_NAMES = 20


def render(report: Report, title: str) -> str:
    """The verdict, then what matters most, for as long as there is room."""
    text = f"### {_code(f'kilonode {title}')} {'passed' if report.passed else 'failed'}"
    lines = groups.headline(report)
    text += "".join(f"\n\n**{line}**" for line in lines[:1]) + f"\n\n{groups.totals(report)}"
    blocks = [f"- {_text(line)}" for line in lines[1 : _MAX_NAMES + 1]] + list(_blocks(report))
    for index, block in enumerate(blocks):
        if len(text) + len(block) > MAX_CHARACTERS - 200:
            return f"{text}\n\n{len(blocks) - index:,} more entries do not fit here. `--format text` shows them."
        text += f"\n\n{block}"
    return text


def _blocks(report: Report) -> Iterator[str]:
    findings = groups.findings(report)
    yield from (_finding(found) for found in findings if found.level == "mandatory")
    for (op, meaning), names in groups.effects(report.changes or []).items():
        yield f"- **{op}** {_code(groups.some(names, _MAX_NAMES))}" + (f": {_text(meaning)}" if meaning else "")
    yield from (_finding(found) for found in findings if found.level != "mandatory")
    yield from (f"Note: {_text(note)}" for note in report.notes)
    for diff, names in groups.diffs(report.changes or []).items():
        shown = diff if len(diff) <= _MAX_DIFF else f"{diff[:_MAX_DIFF]}\n… `--format text` shows the rest"
        fence = _fence(shown, 3)
        yield (
            f"<details><summary>\n\nDiff of {_code(groups.some(names))}\n\n</summary>\n\n"
            f"{fence}diff\n{shown.rstrip()}\n{fence}\n\n</details>"
        )


def _finding(found: groups.Group) -> str:
    places = _code(groups.some(found.places, _MAX_NAMES))
    return f"- **{found.level}** {_code(found.rule)} {places}: {_text(found.message)}"


def _line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MAX_TEXT else f"{line[:_MAX_TEXT]}…"


def _text(text: str) -> str:
    """Messages quote users' values, which must not become markup, a link or a mention."""
    escaped = re.sub(r"([\\`*_\[\]<>&~|!$])", r"\\\1", _line(text))
    return re.sub(r"[@#]|://|www\.", "\\g<0>\N{WORD JOINER}", escaped)


def _code(text: str) -> str:
    fence = _fence(text := _line(text), 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
