"""Judges the objects of files, for `kilonode check`."""

import os
from datetime import date
from pathlib import Path

from kilonode.core.findings import Finding
from kilonode.core.manifests import Document
from kilonode.core.model.resources import Resource, Stack

from . import waivers
from .registry import RULES


def judge(documents: list[Document], waiver_file: Path | None) -> list[Finding]:
    accepted = waivers.load(waiver_file, RULES) if waiver_file else []
    stack = Stack([Resource("kubernetes", "", each.body, file=each.file, line=each.line) for each in documents])
    found = [finding for rule in RULES.values() for finding in rule.judge(stack)]
    on_files = [rule.name for rule in RULES.values() if rule.judges_files]
    unused = waivers.unused(accepted, found, on_files, None, os.path.relpath(waiver_file) if waiver_file else None)
    return [waivers.apply(finding, accepted, None, date.today()) for finding in found] + unused
