"""VM sizes as settings: those of our table, and those that a stack describes under `cluster.sizes`."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError, ValidatorFunctionWrapHandler, WithJsonSchema, WrapValidator

from kilonode.core.azure import sizes
from kilonode.core.errors import suggest
from kilonode.core.model.values import with_strings

from .values import Count, Section, matching

_NAME = r"(?ai)Standard_[A-Z]+\d[-\w]{0,40}"
SizeName = Annotated[str, AfterValidator(matching(_NAME, "a VM size such as Standard_D8ds_v5"))]


class Shape(Section):
    family: Annotated[str, AfterValidator(matching(r"(?a)\w[ \w]{0,63}", "a name such as standardDDSv5Family"))] = (
        Field(description="The name of its vCPU quota.")
    )
    vcpus: Count = Field(ge=1, description="vCPUs.")
    memory_gib: Count = Field(ge=1, alias="memoryGiB", description="Memory.")
    local_disk_gib: Count = Field(default=0, ge=0, alias="localDiskGiB", description="All of its local disks together.")
    gpus: Count = Field(default=0, ge=0, description="NVIDIA GPUs.")
    infiniband_ports: Count = Field(default=0, ge=0, description="InfiniBand ports.")


class _Described(str):
    """The name of a size, with the shape that the stack gives it."""

    size: sizes.Size

    @classmethod
    def of(cls, name: str, shape: Any) -> Self:
        try:
            fields = Shape.model_validate(shape).model_dump()
        except ValidationError:  # That is reported under `sizes`, and not again wherever the size is used.
            fields = {"family": "", "vcpus": 1, "memory_gib": 1024, "local_disk_gib": 1, "infiniband_ports": 1}
        described = cls(name)
        described.size = sizes.Size(name, **fields)
        return described


def with_shapes(cluster: Any) -> Any:
    """Each section is checked alone, so a `vmSize` must bring its shape along."""
    if not isinstance(cluster, dict) or not isinstance(shapes := cluster.get("sizes"), dict):
        return cluster
    described = {str(name).lower(): _Described.of(str(name), shape) for name, shape in shapes.items()}

    def with_shape(value: str, path: str) -> str:
        return described.get(value.lower(), value) if path.endswith((".vmSize", ".vm_size")) else value

    return with_strings(cluster, with_shape)


def size_of(name: str) -> sizes.Size:
    return name.size if isinstance(name, _Described) else sizes.SIZES[name]


def _known(value: object, as_text: ValidatorFunctionWrapHandler) -> str:
    if isinstance(value, _Described):
        return value
    if size := sizes.find(name := as_text(value)):
        return size.name
    full_name = name if name.lower().startswith("standard") else f"Standard_{name}"
    hint = suggest(full_name, sizes.SIZES)
    raise ValueError(f"unknown VM size {name!r}{f'{hint} If not,' if hint else ';'} describe it under cluster.sizes")


VmSize = Annotated[
    str,
    WrapValidator(_known),
    WithJsonSchema({"anyOf": [{"enum": list(sizes.SIZES)}, {"type": "string", "pattern": "^Standard_"}]}),
]
