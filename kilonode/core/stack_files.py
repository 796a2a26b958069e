"""Pulumi's YAML files, read as nodes: PyYAML and Pulumi give `yes`, `1e3` and `1:30` different meanings."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from kilonode.core import manifests
from kilonode.core.errors import BadInput

NULL = "tag:yaml.org,2002:null"
MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 50
VARIABLE = "KILONODE_STACK_FILE"
"""Where the program finds the stack's file, if not as Pulumi.STACK.yaml in its own folder."""

_TOP_KEYS = ("config", "encryptedkey", "encryptionsalt", "environment", "secretsprovider")


def read(path: Path) -> dict[str, yaml.Node]:
    """The top-level keys of the file's one document."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path.name}: larger than the limit of {MAX_BYTES:,} bytes")
        documents = [node for node in yaml.compose_all(path.read_bytes(), yaml.SafeLoader) if node.tag != NULL]
        if len(documents) > 1:
            raise _at(path.name, documents[1], "a second YAML document, where Pulumi reads only one")
        if documents and not isinstance(documents[0], yaml.MappingNode):
            raise _at(path.name, documents[0], "expected a mapping of keys to values")
        return entries(expanded(documents[0], path.name)) if documents else {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise BadInput(f"{path.name}:{line}: {error.problem}{start}{manifests.hint(path.read_bytes(), line)}") from None
    except yaml.reader.ReaderError as error:
        raise BadInput(f"{path.name}: not UTF-8 text: {error.reason} at position {error.position}") from None
    except RecursionError:
        raise BadInput(f"{path.name}: nested deeper than the limit of {MAX_DEPTH}") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def stack_config(document: dict[str, yaml.Node], source: str, project: str) -> dict[str, yaml.Node]:
    """The values of a stack's file by their full keys. Refuses what Pulumi would ignore."""
    own = document.get("config")
    if own and own.tag != NULL and not isinstance(own, yaml.MappingNode):
        raise _at(source, own, "config must be a mapping")
    used = {scalar.start_mark for scalar in _scalars(own)}
    for key, value in document.items():
        # A key of another name may hold anchors for the config.
        if key not in _TOP_KEYS and not any(scalar.start_mark in used for scalar in _scalars(value)):
            advice = "write it in lower case" if key.lower() in _TOP_KEYS else "indent it to its place under config"
            raise _at(source, value, f"Pulumi would ignore the key {key} at the top of the file; {advice}")
    config: dict[str, yaml.Node] = {}
    for key, value in entries(own).items():
        if config.setdefault(qualified(key, project), value) is not value:
            raise _at(source, value, f"{qualified(key, project)} is given twice, with and without {project}:")
    return config


def project_config(document: dict[str, yaml.Node], project: str) -> dict[str, yaml.Node]:
    """The values that Pulumi.yaml gives every stack."""
    declared = {qualified(key, project): entries(value) for key, value in entries(document.get("config")).items()}
    return {key: value for key, parts in declared.items() if (value := parts.get("value") or parts.get("default"))}


def qualified(key: str, project: str) -> str:
    return key if ":" in key else f"{project}:{key}"


def _scalars(node: yaml.Node | None) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.ScalarNode):
        yield node
    for child in node.value if isinstance(node, yaml.SequenceNode) else entries(node).values():
        yield from _scalars(child)


def _crashes_pulumi(plain: str) -> bool:
    """A whole number that fits 64 bits only without a sign, or a number that JSON cannot hold."""
    digits = plain.replace("_", "")
    if re.fullmatch(r"\+?([1-9][0-9]{18,19}|0[xX][0-9a-fA-F]{16})", digits):
        return 2**63 <= int(digits, 0) < 2**64
    return bool(re.fullmatch(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)", plain))


def expanded(root: yaml.Node, source: str) -> yaml.Node:
    """A copy with no aliases or merge keys, within the limits, and with no key given twice."""
    count = 0

    def expand(node: yaml.Node, depth: int) -> yaml.Node:
        nonlocal count
        count += 1
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise _at(source, node, f"past the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels, aliases included")
        if isinstance(node, yaml.SequenceNode):
            return yaml.SequenceNode(node.tag, [expand(item, depth + 1) for item in node.value], node.start_mark)
        if isinstance(node, yaml.ScalarNode):
            if not node.style and _crashes_pulumi(node.value):
                raise _at(source, node, "Pulumi cannot read this number; quote it")
            return yaml.ScalarNode(node.tag, node.value, node.start_mark, style=node.style)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _at(source, key, "a key must be plain text")
            if key.value in seen:
                raise _at(source, key, f"the key {key.value} is given twice")
            seen.add(key.value)
        # Children first, so that what `<<` brings in has been counted.
        merged = yaml.MappingNode(
            node.tag, [(key, expand(child, depth + 1)) for key, child in node.value], node.start_mark
        )
        yaml.constructor.SafeConstructor().flatten_mapping(merged)
        return yaml.MappingNode(node.tag, mapping(entries(merged)).value, node.start_mark)

    return expand(root, 0)


def write(path: Path, document: dict[str, yaml.Node]) -> None:
    path.write_bytes(yaml.serialize(mapping(document), encoding="utf-8", allow_unicode=True))


def entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
    """A mapping's children by key. Any other node has none."""
    return {key.value: value for key, value in node.value} if isinstance(node, yaml.MappingNode) else {}


def mapping(children: dict[str, yaml.Node]) -> yaml.MappingNode:
    return yaml.MappingNode("tag:yaml.org,2002:map", [(text(key), value) for key, value in children.items()])


def text(value: str) -> yaml.ScalarNode:
    return yaml.ScalarNode("tag:yaml.org,2002:str", value, style='"')


def _at(source: str, node: yaml.Node, problem: str) -> BadInput:
    return BadInput(f"{source}:{node.start_mark.line + 1}: {problem}")
