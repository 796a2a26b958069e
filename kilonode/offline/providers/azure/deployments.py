"""The resources of an ARM template: literal ones, whose values may be whole parameters."""

import re
from collections.abc import Iterator
from typing import Any

from kilonode.core.model.values import UNKNOWN, at, items, with_strings
from kilonode.offline.cloud import Properties

TYPE = "Microsoft.Resources/deployments"
_PARAMETER = re.compile(r"\[parameters\('(\w+)'\)\]")


def resources(deployment: Properties) -> Iterator[Properties]:
    """Those whose names are known. No other expression is worked out offline."""

    def filled(value: str, _: str) -> Any:
        found = _PARAMETER.fullmatch(value)
        return at(deployment, f"properties.parameters.{found[1]}.value") if found else value

    group = deployment["id"].rpartition("/providers/")[0]
    for resource in with_strings(items(deployment, "properties.template.resources"), filled):
        namespace, *types = resource["type"].split("/")
        names = (at(resource, "name") or UNKNOWN).split("/")
        if len(names) == len(types) and UNKNOWN not in names and not names[0].startswith("["):
            path = "/".join(f"{kind}/{name}" for kind, name in zip(types, names, strict=True))
            yield resource | {"id": f"{group}/providers/{namespace}/{path}", "name": names[-1]}


def answered(deployment: Properties) -> Properties:
    """Azure gives back neither the template nor a secure parameter, and has the state among the properties."""
    answer = dict(deployment)
    parameters = {}
    for name, declared in (at(deployment, "properties.template.parameters") or {}).items():
        given = {} if declared["type"].lower().startswith("secure") else at(deployment, f"properties.parameters.{name}")
        parameters[name] = {"type": declared["type"]} | (given or {})
    state = {"provisioningState": answer.pop("provisioningState"), "parameters": parameters}
    return answer | {"properties": {"mode": at(deployment, "properties.mode")} | state}
