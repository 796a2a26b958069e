"""Stands in for pulumi-random, with real random values."""

import base64
import secrets
import string
import uuid
from collections.abc import Callable

from kilonode.core.model.values import changed
from kilonode.offline.cloud import Properties
from kilonode.offline.providers.base import BaseProvider, Difference, Refused, Urn


def _string(inputs: Properties) -> Properties:
    alphabets = {
        "lower": string.ascii_lowercase,
        "upper": string.ascii_uppercase,
        "numeric": string.digits,
        "special": inputs.get("overrideSpecial") or "!@#$%&*()-_=+[]{}<>:?",
    }
    allowed = "".join(alphabet for kind, alphabet in alphabets.items() if inputs.get(kind, True))
    required = [
        alphabet for kind, alphabet in alphabets.items() for _ in range(int(inputs.get(f"min{kind.title()}", 0)))
    ]
    length = int(inputs["length"])
    if length < max(1, len(required)) or not allowed:
        raise Refused("the length must cover each minimum, and at least one kind of character must be allowed")
    characters = [secrets.choice(alphabet) for alphabet in [*required, *[allowed] * (length - len(required))]]
    secrets.SystemRandom().shuffle(characters)
    result = "".join(characters)
    return {"id": result, "result": result}


def _bytes(inputs: Properties) -> Properties:
    value = secrets.token_bytes(int(inputs["length"]))
    return {"id": "none", "base64": base64.b64encode(value).decode(), "hex": value.hex()}


def _id(inputs: Properties) -> Properties:
    value = secrets.token_bytes(int(inputs["byteLength"]))
    url = base64.urlsafe_b64encode(value).decode().rstrip("=")
    forms = {
        "b64Url": url,
        "b64Std": base64.b64encode(value).decode(),
        "hex": value.hex(),
        "dec": int.from_bytes(value),
    }
    return {"id": url} | {name: f"{inputs.get('prefix', '')}{form}" for name, form in forms.items()}


def _integer(inputs: Properties) -> Properties:
    result = secrets.SystemRandom().randint(int(inputs["min"]), int(inputs["max"]))
    return {"id": str(result), "result": result}


_KINDS: dict[str, Callable[[Properties], Properties]] = {
    "RandomBytes": _bytes,
    "RandomId": _id,
    "RandomInteger": _integer,
    "RandomPassword": lambda inputs: _string(inputs) | {"id": "none"},
    "RandomString": _string,
    "RandomUuid": lambda _: dict.fromkeys(("id", "result"), str(uuid.uuid4())),
}


class Provider(BaseProvider):
    def diff(self, urn: Urn, old: Properties, new: Properties, state: Properties) -> Difference:
        return Difference(changed(old, new), changed(old, new))

    def write(self, urn: Urn, inputs: Properties, state: Properties | None, preview: bool) -> Properties:
        if preview:
            return inputs
        kind = urn.type.rpartition(":")[2]
        if kind not in _KINDS:
            raise NotImplementedError(f"{urn.type} cannot be deployed offline")
        return inputs | _KINDS[kind](inputs)
