"""Prints docs/reference/configuration.md, or with the argument `schema` stack.schema.json. `make docs` writes both."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from kilonode.components.config import Cluster, Hub, Network
from kilonode.components.config.checks.tags import Tags
from kilonode.components.config.values import Region

Schema = dict[str, Any]

_INTRODUCTION = """\
<!-- Generated from components/config/ by `make docs`. -->
# Configuration

A stack's settings are under `config` in `Pulumi.STACK.yaml`. A stack has `kilonode:cluster`, `kilonode:hub` or both,
beside `azure-native:location` and `kilonode:tags`. The address plan, `network`, is in `Pulumi.yaml`, where all stacks
share it. A stack's own `kilonode:network` replaces the whole plan. The first line of each stack file points editors at
[its JSON Schema](../../stack.schema.json).

Kilonode rejects an invalid setting before it makes any resource, and names its key path. A setting that is valid but
unwise fails one of [the rules](rules.md). [Flags and config keys](settings.md) keep their upstream names, and are
merged over Kilonode's defaults.

| Key | Type | Default | Meaning |
|---|---|---|---|"""


class Config(BaseModel):
    location: Region = Field(alias="azure-native:location", description="The Azure region.")
    network: Network | None = Field(default=None, alias="kilonode:network")
    hub: Hub | None = Field(default=None, alias="kilonode:hub")
    cluster: Cluster | None = Field(default=None, alias="kilonode:cluster")
    tags: Tags = Field(default={}, alias="kilonode:tags", description="For every Azure resource that takes tags.")


class StackFile(BaseModel):
    config: Config


def schema() -> Schema:
    """The models' own, widened by the spellings that their validators take."""
    found = StackFile.model_json_schema()
    models = found["$defs"]
    models["Taint"] = {"anyOf": [{"type": "string"}, models["Taint"]]}
    for url in ("webhook", "remoteWrite"):
        models["Alerts"]["properties"][url]["anyOf"].append({"type": "object", "required": ["secure"]})
    pools = models["Cluster"]["properties"]["pools"]
    pools["properties"] = {"system": models["Pool"] | {"required": []}}
    pools["additionalProperties"] = {"anyOf": [pools["additionalProperties"], {"type": "null"}]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | found


def page() -> str:
    models = StackFile.model_json_schema()["$defs"]
    rows = [row for model in ("Network", "Hub", "Cluster") for row in _rows(model.lower(), models[model], models)]
    tags = f"| `tags` | mapping | `{{}}` | {Config.model_fields['tags'].description} |"
    return "\n".join([_INTRODUCTION, tags, *rows])


def _rows(path: str, model: Schema, models: Schema) -> Iterator[str]:
    listed: dict[str, str] = {}
    for key, field in model["properties"].items():
        here, meaning = f"{path}.{key}", field.get("description", "")
        kind = _without_null(field)
        inner = kind.get("additionalProperties")
        if isinstance(inner, dict) and "$ref" in inner and "properties" in models[_name(inner)]:
            here, kind = f"{here}.NAME", inner
        if "$ref" not in kind:
            default = f"`{json.dumps(field['default'])}`" if "default" in field else "Required"
            yield f"| `{here}` | {_type(kind)} | {default} | {meaning} |"
            if key == "sets":
                yield from _rows(f"{here}[N]", models["ScaleSet"], models)
            continue
        name = _name(kind)
        if meaning:
            same = f" It has the keys of `{listed[name]}`." if name in listed else ""
            default = "`null`" if field.get("default", ...) is None else ""
            yield f"| `{here}` | section | {default} | {meaning}{same} |"
        if listed.setdefault(name, key) == key:
            yield from _rows(here, models[name], models)


def _name(reference: Schema) -> str:
    return str(reference["$ref"]).rpartition("/")[2]


def _without_null(field: Schema) -> Schema:
    return next((each for each in field.get("anyOf", []) if each.get("type") != "null"), field)


def _type(kind: Schema) -> str:
    if "enum" in kind:
        choices = [*dict.fromkeys(map(str, kind["enum"]))]
        return "VM size" if choices[0].startswith("Standard_") else ", ".join(f"`{each}`" for each in choices)
    if kind.get("format") == "ipv4network":
        return "range"
    if "maximum" in kind:
        return f"{kind['minimum']} to {kind['maximum']}"
    if kind.get("format") == "ipv4":
        return "address"
    return {"array": "list", "object": "mapping"}.get(kind["type"], str(kind["type"]))


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2) if sys.argv[1:] == ["schema"] else page())
