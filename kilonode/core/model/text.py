"""The encodings and small formats that user data comes in."""

import gzip
import re
import shlex
import zlib
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml


def load_yaml(text: str) -> list[Any]:
    """The documents of a YAML text. Raises ValueError without quoting it, since it may hold a secret."""
    try:
        return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document is not None]
    except yaml.YAMLError:
        raise ValueError("not valid YAML") from None


def decode(content: str | bytes, encoding: str) -> str:
    try:
        data = b64decode(content) if "64" in encoding else content.encode() if isinstance(content, str) else content
        return (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode("utf-8-sig", "replace")
    except (ValueError, OSError, EOFError, zlib.error):
        raise ValueError(f"not valid {encoding}") from None


def unpacked(text: str) -> str:
    """The text, followed by whatever it holds in base64."""
    for packed in re.findall(r"[A-Za-z0-9+/]{40,}={0,2}", text):
        with suppress(ValueError):  # A checksum or a long path.
            text += "\n" + decode(packed, "base64")
    return text


def without_comments(text: str) -> str:
    return re.sub(r"(?m)^\s*[#;].*\n?", "", text)


def assignments(text: str) -> Iterator[tuple[str, str]]:
    """The KEY=VALUE lines of a unit, an environment file or a sysctl file."""
    for line in joined(text).splitlines():
        key, equals, value = line.partition("=")
        if equals:
            yield key.strip(), value.strip()


def script_settings(script: str) -> dict[str, list[str]]:
    """The words of each variable that is set ahead of a script's first blank line."""
    return {name: split(value.strip("()")) for name, value in assignments(script.partition("\n\n")[0])}


def joined(text: str) -> str:
    return without_comments(text).replace("\\\n", " ")


def split(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:  # One line of a quotation that spans several.
        return line.split()
