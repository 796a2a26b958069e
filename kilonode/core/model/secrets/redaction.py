"""Takes credentials out of resources' inputs, however they are packed, and notes where each was."""

import re
import shlex
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email import message_from_string
from typing import Any, NamedTuple

import yaml

from kilonode.core.azure.tags import SECURE_TAG
from kilonode.core.model.resources import peek
from kilonode.core.model.secrets import credentials
from kilonode.core.model.secrets.credentials import MASK, NAMED, Syntax
from kilonode.core.model.text import decode, load_yaml
from kilonode.core.model.values import with_strings

USER_DATA = "the user data"

_PACKED = re.compile(
    r"(?<![\w+/])(?:[A-Za-z0-9+/]{60,}\r?\n *(?=[A-Za-z0-9+/=]+$))*[A-Za-z0-9+/]{10,}={0,2}", re.MULTILINE
)
_TAG_LENGTH = 256
_MAX_DEPTH = 4
_SHORTEST_ELSEWHERE = 4


class Sighting(NamedTuple):
    what: str
    place: str


def secure_settings(inputs: Mapping[str, Any]) -> list[str]:
    return re.findall(r"[^\s,;]+", str(peek(inputs, "tags", SECURE_TAG) or ""))


def hides_secure_settings(inputs: Mapping[str, Any], text: str) -> bool:
    """Whether user data may hold one under no key that we know: a taint has none, and a full tag may omit some."""
    keys = map(_last_key, secure_settings(inputs))
    is_full = len(str(peek(inputs, "tags", SECURE_TAG))) >= _TAG_LENGTH
    return is_full or not all(credentials.has_key(text, key) for key in keys)


def _last_key(path: str) -> str:
    return next((key for key in reversed(re.findall(r"[\w-]+", path)) if not key.isdigit()), path)


class Redactor:
    """Equal credentials get equal masks, so a diff still shows a change. A mask says nothing of the value."""

    def __init__(self, secure: Iterable[str] = ()) -> None:
        self.sightings: list[Sighting] = []
        self._secure = frozenset(map(_last_key, secure))
        self._masks: dict[str, str] = {}
        self._carried: dict[str, str] = {}
        """The files of user data as a script would quote them, with what to show instead."""
        self._done: dict[str, tuple[str, list[Sighting]]] = {}

    def whole(self, encoded: str) -> str:
        """User data of which nothing may be shown."""
        return b64encode(self._mask(encoded, "", USER_DATA).encode()).decode()

    def user_data(self, encoded: str) -> str:
        """The same text if it holds no credential."""
        if encoded not in self._done:
            known = len(self.sightings)
            try:
                text = decode(encoded, "base64")
                clean = self._part(text)
                shown = encoded if clean == text else b64encode(clean.encode()).decode()
            except ValueError:
                shown = self.text(encoded, USER_DATA, "shell")
            self._done[encoded] = shown, self.sightings[known:]
        else:
            self.sightings += self._done[encoded][1]
        return self._done[encoded][0]

    def data(self, value: Any, place: str, key: str = "") -> Any:
        """Settings, whose texts may be scripts."""
        if isinstance(value, dict):
            name = value.get("name")
            keys = {"value": name} if isinstance(name, str) else {}
            return {each: self.data(item, place, keys.get(each, str(each))) for each, item in value.items()}
        if isinstance(value, list):
            if key in ("runcmd", "bootcmd"):
                return [self._command(command, place) for command in value]
            return [self.data(item, place, key) for item in value]
        if not isinstance(value, str | int) or isinstance(value, bool):
            return value
        if credentials.is_credential("password" if key == "chpasswd" else key, str(value)):
            return self._mask(str(value), f"{NAMED} ({key})", place)
        return self._script(value, place) if isinstance(value, str) else value

    def text(self, text: str, place: str, syntax: Syntax, depth: int = 0) -> str:
        def unpack(packed: re.Match[str]) -> str:
            if (inner := _unpacked(packed[0])) is None:
                return packed[0]
            if re.fullmatch(r"[\w.@$<>-]+:(?!//|\d+$)\S+\n?", inner):
                return self._mask(packed[0], "a user and password in base64", place)
            clean = self.text(inner, place, credentials.syntax_of("", inner), depth + 1)
            return packed[0] if clean == inner else b64encode(clean.encode()).decode()

        pieces, end = [], 0
        for found in credentials.find(text, syntax, self._secure):
            pieces += [text[end : found.start], self._mask(text[found.start : found.end], found.what, place)]
            end = found.end
        text = "".join([*pieces, text[end:]])
        return _PACKED.sub(unpack, text) if depth < _MAX_DEPTH else text

    def tags(self, tags: dict[str, Any]) -> dict[str, Any]:
        """The autoscaler's tags repeat a pool's labels and taints."""
        marks = tuple(f"_{key}" for key in self._secure)
        return {
            key: self._masks.setdefault(value, self._next_mask())
            if isinstance(value, str) and (key.endswith(marks) or ("_taints" in marks and "_taint_" in key))
            else value
            for key, value in tags.items()
        }

    def message(self, text: str) -> str:
        """Prose that may quote the credentials seen so far."""
        return self._without(text, [value for value in self._masks if len(value) >= _SHORTEST_ELSEWHERE])

    def elsewhere(self, value: Any) -> Any:
        """Other inputs, without the credentials seen so far. A mere word or number may be there by chance."""
        odd = [each for each in self._masks if len(each) > _SHORTEST_ELSEWHERE and re.search(r"[^a-z/_.-]", each)]
        odd = [each for each in odd if re.search(r"[^\d.]", each)]
        return with_strings(value, lambda text, _: self._without(text, odd)) if odd else value

    def _without(self, text: str, values: list[str]) -> str:
        for value in sorted((value for value in values if value in text), key=len, reverse=True):
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", self._masks[value], text)
        return text

    def _mask(self, value: str, what: str, place: str) -> str:
        self.sightings.append(Sighting(what, place))
        return self._masks.setdefault(value, self._next_mask())

    def _next_mask(self) -> str:
        return f"{MASK}{len(self._masks) + 1}"

    def _part(self, text: str) -> str:
        """A cloud-config, a script, or a MIME archive of them."""
        start = text.lstrip().lower()
        if start.startswith(("content-type:", "mime-version:")):
            return self._archive(text)
        if start.startswith(("#cloud-config", "## template")):
            with suppress(ValueError):
                return self._cloud_config(text)
        return self.text(text, USER_DATA, "shell")

    def _archive(self, text: str) -> str:
        archive, changed = message_from_string(text.lstrip()), False
        for part in archive.walk():
            payload = part.get_payload(decode=True)
            if isinstance(payload, bytes) and (clean := self._part(inner := decode(payload, "text"))) != inner:
                changed = True
                del part["Content-Transfer-Encoding"]
                part.set_payload(clean)
        return archive.as_string() if changed else text

    def _cloud_config(self, text: str) -> str:
        known, configs = len(self.sightings), load_yaml(text)
        for index, config in enumerate(configs):
            if isinstance(config, dict) and isinstance(files := config.get("write_files"), list):
                rest = self.data(config | {"write_files": None}, USER_DATA)
                configs[index] = rest | {"write_files": [self._file(entry) for entry in files]}
            else:
                configs[index] = self.data(config, USER_DATA)
            if isinstance(listed := peek(configs[index], "chpasswd", "list"), str | list) and MASK not in listed:
                configs[index]["chpasswd"]["list"] = self._mask(str(listed), f"{NAMED} (chpasswd)", USER_DATA)
        if len(self.sightings) == known:
            # Comments are in no document.
            self.text("\n".join(re.findall(r"(?m)^ {0,2}#.*", text)), USER_DATA, "shell")
        if len(self.sightings) == known:
            return text
        return "#cloud-config\n" + yaml.dump_all(configs, Dumper=yaml.CSafeDumper, sort_keys=False)

    def _file(self, entry: Any) -> Any:
        if not isinstance(entry, dict) or not isinstance(content := entry.get("content"), str | bytes):
            return self.data(entry, USER_DATA)
        path, text = str(entry.get("path")), decode(content, str(entry.get("encoding")))
        clean = self.text(text, path, credentials.syntax_of(path, text))
        if clean == text and credentials.is_lone(path, text):
            clean = self._mask(text.strip(), NAMED, path) + "\n"
        if "\n" in text:
            self._carried[shlex.quote(text)] = shlex.quote(clean)
        return entry if clean == text else {key: entry[key] for key in entry if key != "encoding"} | {"content": clean}

    def _command(self, command: Any, place: str) -> Any:
        if not isinstance(command, list):
            return self.data(command, place)
        words = [self.data(word, place) for word in command]
        line = shlex.join(map(str, words))
        return words if (clean := self.text(line, place, "shell")) == line else clean

    def _script(self, text: str, place: str) -> str:
        """A run command may carry the files of its machine's user data. Those have been noted there."""
        for quoted in self._carried if "\n" in text else ():
            if quoted in text:
                return self._carried[quoted].join(self._script(piece, place) for piece in text.split(quoted))
        return self.text(text, place, "code" if credentials.syntax_of("", text) == "code" else "shell")


def _unpacked(packed: str) -> str | None:
    """The text that some base64 holds. A checksum, a path or a long word gives none."""
    try:
        b64decode("".join(packed.split()), validate=True)
        text = decode(packed, "base64")
    except ValueError:
        return None
    return None if re.search(r"[\0-\x08\x0e-\x1f\ufffd]", text) else text
