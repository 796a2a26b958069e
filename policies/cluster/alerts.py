"""Which alerts Prometheus has, whether they reach someone, and what could stop them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import promql_parser

from kilonode.core.model import history
from kilonode.core.model.azure import among
from kilonode.core.model.resources import Stack, each, get, peek
from kilonode.core.model.text import load_yaml
from kilonode.core.model.values import items

from ..rule import Mismatch, Mismatches, as_rule
from ..workloads.readers.objects import of_kind
from .readers.prometheus import rule_files, servers, texts
from .readers.roles import api_servers

_METRIC = "apiserver_request_total"
# The parser recurses.
_MAX_EXPRESSION = 5000
_HEARTBEAT = re.compile("Watchdog|DeadMansSwitch")
_LOOPBACK = re.compile(r"(127\.[\d.]+|localhost|\[::1\]):\d+")


def _selectors(rules: list[Any], kind: str, names: set[str] | None = None) -> list[Any]:
    """The series that the rules of a kind select. Prometheus would not load one that does not parse."""
    nodes: list[Any] = []
    for rule in rules:
        if get(rule, kind) and (names is None or get(rule, kind) in names) and get(rule, "enabled") is not False:
            expression = str(get(rule, "expr") or get(rule, "expression"))
            if len(expression) <= _MAX_EXPRESSION:
                with suppress(ValueError):
                    promql_parser.walk(promql_parser.parse(expression), nodes.append)
    return [node for node in nodes if isinstance(node, promql_parser.VectorSelector)]


def _picks(selector: Any, code: str) -> bool:
    for matcher in (one for one in selector.matchers.matchers if one.name == "code"):
        is_pattern = matcher.op in (promql_parser.MatchOp.Re, promql_parser.MatchOp.NotRe)
        try:
            matches = bool(re.fullmatch(matcher.value, code)) if is_pattern else matcher.value == code
        except re.error:  # One of Go's patterns that Python lacks.
            return False
        if matches != (matcher.op in (promql_parser.MatchOp.Equal, promql_parser.MatchOp.Re)):
            return False
    return True


@as_rule(
    "apiserver-alerts",
    what="Prometheus alerts on the API servers' 429 and 5xx rates.",
    reason="Those two rates were the best top-level signal of trouble.",
    remedy='Add alerts for code="429" and code=~"5.." to a PrometheusRule, or to a file in rule_files.',
    cannot_see="Whether the API servers are scraped, a threshold can be reached, or anyone is told. It reads no "
    "config in a chart, and takes a PrometheusRule as loaded if the stack has no "
    "Prometheus object.",
)
def error_rates(stack: Stack) -> Mismatches:
    if not (machines := api_servers(stack)):
        return
    rules = [rule for file in rule_files(stack) for group in each(file, "groups") for rule in each(group, "rules")]
    used = _selectors(rules, "alert")
    used += _selectors(rules, "record", {selector.name for selector in used})
    # A selector that takes successes too is a ratio's denominator.
    errors = [selector for selector in used if _METRIC in str(selector.name) and not _picks(selector, "200")]
    for label, codes in {"429": ["429"], "5xx": ["500", "503", "504"]}.items():
        if not all(any(_picks(selector, code) for selector in errors) for code in codes):
            wanted = f"one on {_METRIC}, in a file that Prometheus loads"
            yield Mismatch(machines[0].resource, f"no Prometheus alert on {label} answers", wanted)


def _routed(route: Any) -> Iterator[Any]:
    """The name of each receiver that gets more than a heartbeat."""
    if not _HEARTBEAT.search(str([get(route, key) for key in ("matchers", "match", "match_re")])):
        yield get(route, "receiver")
        for child in each(route, "routes"):
            yield from _routed(child)


def _delivers(config: Any) -> bool:
    routed = list(_routed(get(config, "route")))
    used = (receiver for receiver in each(config, "receivers") if get(receiver, "name") in routed)
    return any(get(one, key) for one in used if isinstance(one, dict) for key in one if key.lower().endswith("configs"))


def _operators_configs(stack: Stack) -> Iterator[Any]:
    yield from (config.get("spec") for config in of_kind(stack, "AlertmanagerConfig"))
    for secret in of_kind(stack, "Secret") if of_kind(stack, "Alertmanager") else ():
        with suppress(ValueError):
            yield from load_yaml(str(texts(secret).get("alertmanager.yaml", "")))


@as_rule(
    "alerts-delivered",
    what="Alerts have a receiver.",
    reason="An alert that reaches nobody stops no outage.",
    remedy="Name Slack, Teams, PagerDuty, mail or a webhook (cluster.alerts.receiver or cluster.alerts.webhook).",
    cannot_see="Whether the receiver answers or anyone reads it, and an Alertmanager in a chart or another stack.",
)
def delivered(stack: Stack) -> Mismatches:
    if not (machines := api_servers(stack)):
        return
    managed = (
        rule for group in among(stack.resources, "alertsmanagement:PrometheusRuleGroup") for rule in group.each("rules")
    )
    if any(get(rule, "actions") for rule in managed) or any(map(_delivers, _operators_configs(stack))):
        return
    if not any(_delivers(server.config) for server in servers(stack, "alertmanager")):
        yield Mismatch(machines[0].resource, "no receiver for the cluster's alerts", "one that a person reads")
    elif not any(get(server.config, "alerting", "alertmanagers") for server in servers(stack, "prometheus")):
        yield Mismatch(machines[0].resource, "no Prometheus that sends its alerts", "one with alerting.alertmanagers")


def _checks_rules(stack: Stack) -> bool:
    awaited = (
        job for job in of_kind(stack, "Job") if job.get("metadata", "annotations", "pulumi.com/skipAwait") != "true"
    )
    found = (one for job in awaited for one in items(peek(job.inputs, "spec", "template", "spec"), "containers"))
    return any(each(container, "command")[:2] == ["promtool", "check"] for container in found)


@as_rule(
    "alerting-protected",
    what="No pod can silence alerts, a restart keeps Prometheus's history, and alert rules are checked first.",
    reason="Alerting is needed most when something else has gone wrong, or has just been changed.",
    remedy="Keep the setting in your own Deployment, or take that out of the stack (cluster.manifests).",
    cannot_see="A Prometheus or an Alertmanager that a chart or an operator runs, and what a login's file holds.",
)
def protected(stack: Stack) -> Mismatches:
    if not api_servers(stack):
        return
    for server in servers(stack, "alertmanager"):
        addresses = server.program.listed("web.listen-address")
        if not server.program.flag("web.config.file") and not (addresses and all(map(_LOOPBACK.fullmatch, addresses))):
            yield Mismatch(server.owner, "an Alertmanager that any pod can silence", "one on loopback, or with a login")
    for server in (server for server in servers(stack, "prometheus") if server.program.flag("config.file")):
        spec = server.owner.get("spec")
        if not (history.is_on_a_volume(spec) or history.is_handed_over(spec) or "--agent" in server.program.arguments):
            yield Mismatch(server.owner, "a Prometheus whose history goes with its pod", "a volume, or a hand-over")
        for flag in ("web.enable-admin-api", "web.enable-lifecycle"):
            if server.program.flag(flag) and not server.program.flag("web.config.file"):
                yield Mismatch(server.owner, f"--{flag} with no login", "no way for a pod to erase or stop Prometheus")
        if any(re.search(r"/rules-\d+\.yaml$", path) for path in server.files) and not _checks_rules(stack):
            yield Mismatch(
                server.owner, "alert rules that nothing checks", "a Job with promtool that the update awaits"
            )
