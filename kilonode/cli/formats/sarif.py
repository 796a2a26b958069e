"""A report as SARIF 2.1.0, for code scanning."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kilonode.core.findings import Finding
from kilonode.core.report import Report

_LEVELS = {"mandatory": "error", "advisory": "warning", "waived": "note"}


def log(report: Report, stack_file: Path | None) -> dict[str, Any]:
    """A finding on a resource of a stack has no line of its own, so it points at the stack's file."""
    rules = sorted({finding.rule for finding in report.findings})
    driver = {"name": "kilonode", "version": version("kilonode"), "rules": [{"id": rule} for rule in rules]}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {
                "tool": {"driver": driver},
                "results": [_result(finding, finding.file or stack_file) for finding in report.findings],
            }
        ],
    }


def _result(finding: Finding, file: str | Path | None) -> dict[str, Any]:
    location: dict[str, Any] = {"logicalLocations": [{"name": finding.resource, "kind": "resource"}]}
    if file:
        location["physicalLocation"] = {
            "artifactLocation": {"uri": quote(os.fsencode(os.path.relpath(file)))},
            "region": {"startLine": finding.line or 1},
        }
    # In a SARIF message, square brackets can make a link.
    text = f"{finding.resource}: {finding.message}".translate({ord(mark): f"\\{mark}" for mark in "\\[]"})
    result = {
        "ruleId": finding.rule,
        "level": _LEVELS[finding.level],
        "message": {"text": text},
        "locations": [location],
    }
    return result | ({"suppressions": [{"kind": "external"}]} if finding.level == "waived" else {})
