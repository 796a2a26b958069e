"""Turns the engine's events into a report, or into the error that stopped it."""

import re
from collections import defaultdict
from typing import Any

from kilonode.core.errors import BadInput, ToolFailed
from kilonode.core.findings import Finding
from kilonode.core.model.resources import name_in
from kilonode.core.refusals import Refusal
from kilonode.core.report import Report, Resource

_OPS = {"create", "update", "replace", "delete", "same"}
_COLOUR = re.compile(r"<\{%.*?%\}>")
_PROTECTED = re.compile(r'(?:resource|replace) "(urn:[^"]+)".*protect', re.DOTALL)


class Events:
    def __init__(self) -> None:
        self.resources: dict[str, Resource] = {}
        self._findings: list[dict[str, Any]] = []
        self._said: dict[str, dict[str, None]] = defaultdict(dict)
        """By severity, each message once: the engine repeats some for every resource."""
        self._finished = False

    def add(self, event: dict[str, Any]) -> None:
        self._finished |= "summaryEvent" in event
        if step := event.get("resourcePreEvent"):
            self._step(step["metadata"])
        elif finding := event.get("policyEvent"):
            self._findings.append(finding)
        elif diagnostic := event.get("diagnosticEvent"):
            self._said[diagnostic["severity"]][_COLOUR.sub("", diagnostic["message"]).strip()] = None

    def report(self, failure: str | None, refusals: list[Finding], recorded: dict[str, Any]) -> Report:
        """`failure` is what the CLI printed, if it failed. `recorded` is from `kilonode.core.findings`."""
        found = {*refusals, *(_finding(finding, recorded) for finding in self._findings)}
        explained = ["preview failed", "update failed", *(refusal.message for refusal in refusals)]
        for error in self._said["error"]:
            facts = recorded.get(error, {})
            if facts.get("bad_input"):
                raise BadInput(error)
            if facts:
                found |= {Finding(rule, "mandatory", setting, why) for rule, setting, why in facts["refusals"]}
                # The program refuses by ending itself.
                explained += [error, "program exited with non-zero exit code: 1"]
            elif protected := _PROTECTED.search(error):
                text = "is protected, and this change would delete or replace it. Undo the change, or lift `protect`"
                found.add(Finding("protected", "mandatory", name_in(protected[1]), text))
                explained.append(error)
        findings = sorted(found, key=lambda v: (v.rule, v.resource, v.message, v.level))
        report = Report(sorted(self.resources.values(), key=lambda r: r.urn), findings)
        report.notes = [warning for warning in self._said["warning"] if warning not in recorded]
        report.allowed = [Refusal(*facts["allowed"]) for facts in recorded.values() if "allowed" in facts]
        # A finding must not hide a crash: the rules would have judged only part of the program.
        crashes = [error for error in self._said["error"] if not error.endswith(tuple(explained))]
        if failure is not None and (crashes or report.passed):
            raise ToolFailed("\n".join(["the Pulumi engine failed:", *(crashes or [failure.strip()[-4000:]])]))
        if failure is None and not self._finished:
            raise ToolFailed("the Pulumi engine ended without reporting a result")
        return report

    def _step(self, step: dict[str, Any]) -> None:
        if step["op"] not in _OPS or step["type"] == "pulumi:pulumi:Stack":
            return
        state = step.get("new") or step["old"]
        self.resources[step["urn"]] = Resource(
            step["urn"],
            step["type"],
            name_in(step["urn"]),
            step["op"],
            bool(state.get("protect")),
            state.get("inputs") or {},
            state.get("parent") or None,
            options={"retainOnDelete": bool(state.get("retainOnDelete")), "provider": state.get("provider") or None},
        )
        # The only sign that a secret has changed.
        if diffs := step.get("diffs"):
            self.resources[step["urn"]].options["diffs"] = diffs


def _finding(finding: dict[str, Any], recorded: dict[str, Any]) -> Finding:
    message = _COLOUR.sub("", finding["message"]).strip()
    rule, level, resource = finding["policyName"], finding["enforcementLevel"], name_in(finding.get("resourceUrn", ""))
    if (start := message.find("can't run policy")) >= 0:
        # CrossGuard lowers a rule to advisory when it reads an unknown value.
        return Finding(rule, "mandatory", resource, message[start:])
    # The engine puts the policy's description on the line before the finding.
    text = message.partition("\n")[2] or message
    parts = recorded.get(text) or {"waived": None, "resource": None, "message": text}
    if parts.get("bad_input"):
        raise BadInput(text.removeprefix("waivers.yaml: "))
    if parts["waived"] and level != "mandatory":
        rule, level = parts["waived"], "waived"
    level = "advisory" if level == "warning" else level
    return Finding(rule, level, parts["resource"] or resource, parts["message"])
