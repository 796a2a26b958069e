"""The small types that the settings are made of. Each refuses what no cluster could be built from."""

import re
from collections.abc import Callable
from ipaddress import IPv4Network, ip_network
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel

from kilonode.core.azure import regions
from kilonode.core.errors import suggest

from .. import releases

_REGIONS = regions.ZONAL | regions.WITHOUT_ZONES


class Section(BaseModel):
    """A group of settings: camelCase in a stack file, snake_case in Python, and closed to unknown keys."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, validate_default=True, validate_by_name=True
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, values: Any) -> Any:
        """A key left blank is null where null has a meaning, and absent elsewhere. Pulumi may send it as "".

        A choice may be in any letter case.
        """
        if not isinstance(values, dict):
            return values
        values = dict(values)
        for name, field in cls.model_fields.items():
            if values.get(field.alias, ...) in (None, ""):
                del values[field.alias]
                if type(None) in get_args(field.annotation):
                    values[field.alias] = None
            if get_origin(field.annotation) is Literal:
                choices = {str(choice).lower(): choice for choice in get_args(field.annotation)}
                for key in {name, field.alias} & values.keys():
                    values[key] = choices.get(str(values[key]).lower(), values[key])
        return values


def matching(pattern: str, wanted: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"wanted {wanted}")  # What was found may hold a login.
        return value

    return check


def resource_id(kind: str, name: str = r"[-\w.]+") -> AfterValidator:
    group = r"/subscriptions/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/resourceGroups/[-\w.()]+"
    wanted = f"a whole id, as in /subscriptions/ID/resourceGroups/GROUP/providers/{kind}/NAME"
    check = matching(rf"(?ai){group}/providers/{re.escape(kind)}/{name}", wanted)
    return AfterValidator(lambda value: check(value.strip().rstrip("/")))


def _count(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"found {str(value).lower()}, wanted a whole number")
    if isinstance(value, str) and re.match(r"[-+]?0\d", value):
        raise ValueError(f"found {value}, which YAML reads as octal; write it with no leading zero")
    if isinstance(value, str) and re.fullmatch(r"0[xob]\w+|[\d.]+[eE]\+?\d\d?", value):
        return int(value, 0) if value[1].isalpha() and value[0] == "0" else float(value)
    return value


def _cidr(value: object) -> IPv4Network:
    try:
        network = ip_network(str(value).strip(), strict=False)
    except ValueError:
        raise ValueError(f"{value!r} is not an address range such as 10.0.0.0/16") from None
    if not isinstance(network, IPv4Network):
        raise ValueError(f"{value} is IPv6; only IPv4 ranges are supported")
    if str(network.network_address) != str(value).strip().split("/")[0]:
        raise ValueError(f"{value} has host bits set; the range that holds it is {network}")
    return network


def _region(location: str) -> str:
    if regions.canonical(location) not in _REGIONS:
        hint = suggest(location, _REGIONS) or "; `az account list-locations` gives the names"
        raise ValueError(f"unknown region {location!r}{hint}")
    return regions.canonical(location)


def _kubernetes_version(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f'YAML reads this as a number, and so drops a final 0: quote it, as in "{releases.DEFAULT}"')
    version = value.removeprefix("v")
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", version) or releases.minor(version) not in releases.RELEASES:
        raise ValueError(f"found {value!r}, wanted one of {', '.join(releases.RELEASES)}, or a patch release of one")
    return version


def as_text(value: object) -> object:
    """Spells a YAML scalar as a flag, label or sysctl would."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _flatten(value: Any) -> Any:
    """`--set sysctl.vm.swappiness=0` nests at every dot, and can only mean the dotted key."""
    if not isinstance(value, dict):
        return value
    flat: dict[str, Any] = {}
    for key, inner in value.items():
        found = {f"{key}.{k}": v for k, v in _flatten(inner).items()} if isinstance(inner, dict) else {key: inner}
        for name in found.keys() & flat.keys():
            raise ValueError(f"{name} is given twice")
        flat |= found
    return flat


def _one_line(value: str) -> str:
    if not value.isprintable():
        raise ValueError("holds a line break or another control character")
    return value


_NAME = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_HOST = r"(localhost|[-a-zA-Z0-9]+(\.[-a-zA-Z0-9]+)+|[-a-zA-Z0-9]+(?=:))(:\d+)?"
_FOLDER = r"[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*"
_IMAGE = rf"(?a)({_HOST}/)?{_FOLDER}(/{_FOLDER})*(:\w[-\w.]{{0,127}})?(@sha256:[0-9a-f]{{64}})?"

Count = Annotated[int, BeforeValidator(_count)]
Cidr = Annotated[IPv4Network, BeforeValidator(_cidr)]
Region = Annotated[str, AfterValidator(_region), WithJsonSchema({"enum": sorted(_REGIONS)})]
Zone = Annotated[Literal["1", "2", "3"], BeforeValidator(str, json_schema_input_type=Literal[1, 2, 3, "1", "2", "3"])]
KubernetesVersion = Annotated[str, BeforeValidator(_kubernetes_version)]
Line = Annotated[str, BeforeValidator(as_text, json_schema_input_type=str | float | bool), AfterValidator(_one_line)]
ImageName = Annotated[str, AfterValidator(matching(_IMAGE, "an image name such as docker.io/library/python:3.13"))]

LabelKey = Annotated[
    str, AfterValidator(matching(rf"(?a)([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}", "a Kubernetes label key"))
]
LabelValue = Annotated[Line, AfterValidator(matching(f"(?a)({_NAME})?", "a Kubernetes label value"))]

_FlagName = Annotated[
    str,
    AfterValidator(matching(r"(--)?[a-z][-a-z0-9_]*!?", "a flag name such as max-requests-inflight")),
]


def _without_dashes(flags: dict[str, str | None]) -> dict[str, str | None]:
    for name in (name for name in flags if f"--{name}" in flags):
        raise ValueError(f"{name} is given twice, also as --{name}")
    return {name.removeprefix("--"): value for name, value in flags.items()}


Flags = Annotated[dict[_FlagName, Line | None], AfterValidator(_without_dashes)]
"""Command-line flags without their dashes. Null takes one of ours away."""

_SysctlKey = Annotated[str, AfterValidator(matching(r"(?a)[a-z]\w*([./][-\w*]+)+", "a sysctl such as vm.swappiness"))]
Sysctl = Annotated[dict[_SysctlKey, Line | None], BeforeValidator(_flatten)]
GpuDriver = Annotated[Line, AfterValidator(matching(r"\d{3}(\.\d+\.\d+)?", "a branch such as 595, or a whole version"))]
