"""The files that a Prometheus or an Alertmanager of the stack would load."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from kilonode.core.model.azure import among
from kilonode.core.model.boot.flags import Program
from kilonode.core.model.resources import Resource, Stack, Unknown, each, get, peek
from kilonode.core.model.text import decode, load_yaml
from kilonode.core.model.values import items

from ...workloads.readers.objects import mapping, namespace, of_kind, selects
from .roles import running_pods

_KINDS = {"configMap": "ConfigMap", "secret": "Secret"}


def rule_files(stack: Stack) -> Iterator[Any]:
    yield from (rules.get("spec") for rules in of_kind(stack, "PrometheusRule") if _is_selected(rules, stack))
    for group in among(stack.resources, "alertsmanagement:PrometheusRuleGroup"):
        if group.get("enabled") is not False:
            yield {"groups": [group.inputs]}
    for server in servers(stack, "prometheus"):
        yield from _loaded(server)


class Server(NamedTuple):
    owner: Resource
    program: Program
    files: dict[str, Any]
    """Those of its ConfigMaps and Secrets, by path."""

    @property
    def config_path(self) -> str:
        return self.program.flag("config.file") or f"/etc/{self.program.name}/{self.program.name}.yml"

    @property
    def config(self) -> Any:
        """None for a file that is absent, or that the program could not load either."""
        with suppress(ValueError):
            return next(iter(load_yaml(str(self.files.get(self.config_path, "")))), None)
        return None


def servers(stack: Stack, name: str) -> Iterator[Server]:
    for owner, spec in running_pods(stack):
        for container in items(spec, "containers"):
            if name in str(peek(container, "image")).rpartition("/")[2]:
                words = [str(word) for word in each(container, "command") + each(container, "args")]
                yield Server(owner, Program(name, words), dict(_mounted(container, spec, owner, stack)))


def _is_selected(rules: Resource, stack: Stack) -> bool:
    """Where the stack has none of the operator's servers, a chart or another stack is taken to have one."""
    operated = of_kind(stack, "Prometheus", "ThanosRuler")
    return not operated or any(
        server.get("spec", "replicas") != 0
        and selects(server.get("spec", "ruleSelector"), mapping(rules.inputs, "metadata", "labels"))
        and (server.get("spec", "ruleNamespaceSelector") is not None or _together(server, rules))
        for server in operated
    )


def _together(one: Resource, other: Resource) -> bool:
    return None in (homes := (namespace(one), namespace(other))) or homes[0] == homes[1]


def _sources(kind: str, wanted: Any, owner: Resource, stack: Stack) -> list[Resource]:
    """An unknown name is that of a ConfigMap or a Secret from which the owner was built."""
    built_from = owner.sources.get("spec", [])
    if isinstance(wanted, Unknown):
        return [found for found in of_kind(stack, kind) if found in built_from]
    return [
        found
        for found in of_kind(stack, kind)
        if _together(found, owner)
        # With no name among its inputs, Pulumi chose one.
        and (name == wanted if (name := peek(found.inputs, "metadata", "name")) else found in built_from)
    ]


def texts(source: Resource) -> dict[str, Any]:
    """Of a ConfigMap or a Secret."""
    data = mapping(source.inputs, "data")
    if source.get("kind") != "Secret":
        return data
    found = {}
    for key, value in data.items():
        with suppress(ValueError):
            found[key] = value if isinstance(value, Unknown) else decode(str(value), "base64")
    return found | mapping(source.inputs, "stringData")


def _mounted(container: Any, spec: Any, owner: Resource, stack: Stack) -> Iterator[tuple[str, Any]]:
    """The path and text of each file that a container gets. Of two at one path, the later holds."""
    volumes = {get(volume, "name"): volume for volume in each(spec, "volumes")}
    for mount in each(container, "volumeMounts"):
        volume, part = volumes.get(get(mount, "name")), get(mount, "subPath")
        for holder, (key, kind) in product([volume, *each(volume, "projected", "sources")], _KINDS.items()):
            source = get(holder, key)
            for found in _sources(kind, source.get("secretName", source.get("name")), owner, stack) if source else ():
                data = texts(found)
                items = {str(get(item, "path")): get(item, "key") for item in each(source, "items")}
                for path, name in (items or {name: name for name in data}).items():
                    if name in data and PurePosixPath(path).is_relative_to(part or ""):
                        inside = PurePosixPath(path).relative_to(part or "")
                        yield str(str(get(mount, "mountPath")) / inside), data[name]


def _loaded(server: Server) -> Iterator[Any]:
    if "--agent" in server.program.arguments:  # An agent evaluates no rule.
        return
    folder = posixpath.dirname(server.config_path)
    patterns = [posixpath.normpath(posixpath.join(folder, str(name))) for name in each(server.config, "rule_files")]
    # Prometheus could not load a file that is not YAML either, so it holds no alert.
    with suppress(ValueError):
        for name, text in server.files.items():
            if any(map(PurePosixPath(name).match, patterns)):
                yield from load_yaml(str(text))
