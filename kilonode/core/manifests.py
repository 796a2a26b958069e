"""Reads Kubernetes YAML and JSON into plain data, as kubectl would."""

import json
import math
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import yaml
from yaml.constructor import ConstructorError, SafeConstructor

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 100
MAX_ALIASED = 10_000_000
"""What a file's aliases may add to it, counting each value as its characters plus ten."""

SUFFIXES = (".yaml", ".yml", ".json")

_RENDERERS = {
    "chart.yaml": "is a chart; name the output of `helm template`",
    **dict.fromkeys(
        ("kustomization.yaml", "kustomization.yml"), "is a kustomization; name the output of `kubectl kustomize`"
    ),
}
_TAG = "tag:yaml.org,2002:"
_PAIR = re.compile(rb"\\\\|(\\u[dD][89abAB]..\\u[dD][c-fC-F]..)")
_KEY_IS_NO_TEXT = "a key is not text; is this a template? Render it first"
_HINTS = {
    "\N{NO-BREAK SPACE}".encode(): "replace the no-break space here or on the line before",
    b"```": "remove the Markdown fence",
    b"\t": "indent with spaces, not tabs",
    b"{{": "if this is a template, render it first",
}


class ManifestError(Exception):
    """Names the file and, where there is one, the line. It quotes no value, since a file may hold Secrets."""

    def __init__(self, file: str, line: int | None, problem: str) -> None:
        super().__init__(f"{file}:{line}: {problem}" if line else f"{file}: {problem}")
        self.file, self.line, self.problem = file, line, problem


class NotAnObject(ManifestError):
    """Valid YAML of another shape, such as a list, or with another program's !tags."""


class Patches(NotAnObject):
    """A JSON patch, whose values may be parts of objects."""


@dataclass(frozen=True)
class Document:
    body: dict[str, Any]
    file: str
    line: int


class _Loader(yaml.CSafeLoader):
    """Makes only what JSON can hold, and takes every bare word but null for text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    yaml_constructors: ClassVar[dict[Any, Any]] = {
        tag: construct
        for tag, construct in SafeConstructor.yaml_constructors.items()
        if tag not in {_TAG + name for name in ("binary", "omap", "pairs", "set", "timestamp")}
    }

    def construct_mapping(self, node: yaml.Node, deep: bool = False) -> dict[Any, Any]:
        if not isinstance(node, yaml.MappingNode):
            raise ValueError(node.tag)
        self.flatten_mapping(node)
        return {_key(key): self.construct_object(value, deep) for key, value in node.value}


_Loader.add_implicit_resolver(_TAG + "null", re.compile("(~|null|Null|NULL|)$"), [*"~nN", ""])
_Loader.add_implicit_resolver(_TAG + "merge", re.compile("<<$"), "<")


class _KubectlLoader(_Loader):
    """With kubectl's spellings of booleans and numbers, and its late merges. Dates, `12:30` and `=` stay text."""

    def construct_mapping(self, node: yaml.Node, deep: bool = False) -> dict[Any, Any]:
        if not isinstance(node, yaml.MappingNode):
            raise ValueError(node.tag)
        found = {}
        for key, value in node.value:
            if key.tag != _TAG + "merge":
                found[_key(key)] = self.construct_object(value, deep)
                continue
            # A merge overwrites the keys before it.
            for merged in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(merged, yaml.MappingNode):
                    raise ConstructorError(problem="<< takes only mappings", problem_mark=merged.start_mark)
                found.update(self.construct_mapping(merged, deep))
        return found

    def construct_spelling(self, node: yaml.Node) -> bool | float | str:
        text = str(node.value)
        if text in ("y", "Y", "n", "N"):
            return text in "yY"
        digits = text.replace("_", "")
        with suppress(ValueError):
            return int(digits, 8 if re.fullmatch("[-+]?0[0-7]+", digits) else 0)
        with suppress(ValueError):
            # After a leading dot, an underscore must stand between digits.
            if math.isfinite(number := float(text if text.startswith(".") else digits)):
                return number
        return text


for _name, _pattern, _first in (
    ("bool", "true|True|TRUE|false|False|FALSE|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF", "tTfFyYnNoO"),
    ("int", "[-+]?(0[0-7]{0,30}|[1-9][0-9]{0,30}|0x[0-9a-fA-F]{1,30}|0o[0-7]{1,30})", "-+0123456789"),
    ("float", r"[-+]?(\.[0-9]+|[0-9]{1,30}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?", "-+.0123456789"),
    ("spelling", "[yYnN]|[-+.0-9][-+._0-9a-fA-FoOxX]{0,99}", "yYnN-+.0123456789"),
):
    _KubectlLoader.add_implicit_resolver(_TAG + _name, re.compile(f"({_pattern})$"), _first)
_KubectlLoader.add_constructor(_TAG + "spelling", _KubectlLoader.construct_spelling)


def files(path: Path) -> list[Path]:
    """What a stack deploys of a path: the file, or the YAML and JSON in and below the folder, by name."""
    seen: set[Path] = set()

    def walk(folder: Path) -> Iterator[Path]:
        seen.add(folder.resolve())
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
        for entry in entries:
            if problem := _RENDERERS.get(entry.name.lower()):
                raise ManifestError(str(folder), None, problem)
        for entry in entries:
            # To pass over a broken link would delete what it led to.
            if stat.S_ISDIR(mode := entry.stat().st_mode):
                yield from () if entry.resolve() in seen else walk(entry)
            elif stat.S_ISREG(mode) and entry.suffix.lower() in SUFFIXES:
                yield entry

    try:
        return [*walk(path)] if path.is_dir() else [path]
    except OSError as error:
        raise ManifestError(str(error.filename), None, f"cannot be read: {error.strerror}") from None


def read(path: Path, *, as_text: bool = False) -> list[Document]:
    """Every object of a file, with the items of a List in its place.

    `as_text` is for Prometheus's rule files, in which `1.10` and `no` stay text, and a key outranks a merge.
    """
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ManifestError(str(path), None, f"cannot be read: {error.strerror}") from None
    return parse(data, str(path), as_text=as_text)


def parse(data: bytes, file: str, *, as_text: bool = False) -> list[Document]:
    if len(data) > MAX_BYTES:
        raise ManifestError(file, None, f"is over the limit of {MAX_BYTES // 2**20} MiB; split it")
    data = _without_surrogates(data)
    loader = _Loader(data) if as_text else _KubectlLoader(data)
    documents: list[Document] = []
    try:
        _check_limits(data, file)
        while loader.check_node() and (node := loader.get_node()):
            _check_keys(node, file)
            try:
                body = loader.construct_document(node)
            except (ValueError, KeyError, IndexError):
                raise ManifestError(file, _line(node), "holds a value that does not fit its !!tag") from None
            if body is not None:
                documents += _objects(body, node, file)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        problem = " ".join(filter(None, (error.problem, error.context)))
        advice = "" if problem == _KEY_IS_NO_TEXT else hint(data, line)
        raise ManifestError(file, line, f"is not valid YAML: {problem}{advice}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise ManifestError(file, line, f"is not UTF-8 text: {error.reason}") from None
    return documents


def _without_surrogates(data: bytes) -> bytes:
    """JSON escapes an emoji as a pair of surrogates, which YAML's parser refuses. YAML has one escape for it."""
    if not re.search(rb"(?i)\\ud[89ab]", data):
        return data
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return data
    return _PAIR.sub(lambda found: b"\\U%08x" % ord(json.loads(b'"%s"' % found[1])) if found[1] else found[0], data)


def hint(data: bytes, line: int | None) -> str:
    """What most likely broke the YAML, where the parser's words do not say. It may notice a line late."""
    near = b"\n".join(data.split(b"\n", line)[max(line - 2, 0) : line]) if line else b""
    return next((f"; {advice}" for mark, advice in _HINTS.items() if mark in near), "")


def _line(item: Any) -> int:
    return int(item.start_mark.line) + 1


def _key(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise ConstructorError(problem=_KEY_IS_NO_TEXT, problem_mark=node.start_mark)
    return str(node.value)


def _check_limits(data: bytes, file: str) -> None:
    """Measures the file before anything is built: deep nesting would crash libyaml, and aliases can multiply."""
    size = aliased = 0
    anchors: dict[str | None, tuple[int, int]] = {}  # Each one's size and height.
    parents: list[tuple[str | None, int]] = []  # Each open collection's anchor, and the size before it.
    deepest = [0]  # The greatest depth reached inside each of them.
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            size += len(event.value) + 10
            anchors[event.anchor] = (len(event.value) + 10, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            parents.append((event.anchor, size))
            deepest.append(len(parents))
            size += 10
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), reached = parents.pop(), deepest.pop()
            anchors[anchor] = (size - before, reached - len(parents))
            deepest[-1] = max(deepest[-1], reached)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ManifestError(file, _line(event), "an alias names no finished anchor; quote text that starts *")
            added, height = anchors[event.anchor]
            size, aliased = size + added, aliased + added
            deepest[-1] = max(deepest[-1], len(parents) + height)
            if aliased > MAX_ALIASED:
                raise ManifestError(file, _line(event), f"aliases expand past the limit of {MAX_ALIASED:,} characters")
        if deepest[-1] > MAX_DEPTH:
            raise ManifestError(file, _line(event), f"is nested past the limit of {MAX_DEPTH} levels")


def _check_keys(node: yaml.Node, file: str) -> None:
    """A key with two values hides one of them, and most often a whole object. Charts repeat equal ones harmlessly."""
    if node.tag.startswith("!") and node.tag != "!":
        raise NotAnObject(file, _line(node), "holds a !tag of another program; render it first")
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item, file)
    elif isinstance(node, yaml.MappingNode):
        seen: dict[str, yaml.Node] = {}
        for key, value in node.value:
            if _differ(seen.setdefault(_key(key), value), value) and key.tag != _TAG + "merge":
                raise ManifestError(file, _line(key), f"the key {key.value!r} is given twice; is a --- missing?")
            _check_keys(value, file)


def _differ(one: yaml.Node, other: yaml.Node) -> bool:
    return one is not other and yaml.serialize(one, canonical=True) != yaml.serialize(other, canonical=True)


def _objects(body: object, node: yaml.Node, file: str) -> Iterator[Document]:
    if not isinstance(body, dict):
        found = "a list" if isinstance(body, list) else "a single value"
        patches = isinstance(body, list) and all(isinstance(item, dict) and "op" in item for item in body)
        raise (Patches if patches else NotAnObject)(
            file, _line(node), f"found {found}, wanted an object with apiVersion and kind"
        )
    kind = body.get("kind")
    if not (isinstance(kind, str) and kind.endswith("List") and "items" in body):
        yield Document(body, file, _line(node))
    elif isinstance(body["items"], list):
        # The API leaves the type out of the items of a PodList and its like.
        implied = {} if kind == "List" else {"apiVersion": body.get("apiVersion"), "kind": kind.removesuffix("List")}
        # Items that a merge brought in take the line of the List.
        own = [value.value for key, value in node.value if key.value == "items" and isinstance(value.value, list)]
        item_nodes = own[-1] if own and len(own[-1]) == len(body["items"]) else [node] * len(body["items"])
        for item, item_node in zip(body["items"], item_nodes, strict=True):
            yield from _objects(implied | item if isinstance(item, dict) else item, item_node, file)
    elif body["items"] is not None:
        raise ManifestError(file, _line(node), f"the items of a {kind} must be a list")
