"""Resources as plain data, whether they came from the Pulumi engine or from a file."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn, TypeVar, cast

from kilonode.core.model.values import UNKNOWN, with_strings

T = TypeVar("T")


class Unreadable(Exception):
    """A value that is needed cannot be read. A rule then fails: it never passes on a guess."""

    def __init__(self, resource: "Resource", problem: str) -> None:
        super().__init__(problem)
        self.resource = resource


class Unknown:
    """A value that only a deployment gives. Any use of it raises, so no rule can mistake it for an absent one."""

    def __init__(self, resource: "Resource", path: str) -> None:
        self.resource = resource
        self.path = path

    def refuse(self, *_: object) -> NoReturn:
        raise Unreadable(
            self.resource,
            f"found {self.path} unknown until deployment, wanted a value that a preview can read. "
            "Build it from settings and planned names, not from another resource's outputs.",
        )

    __bool__ = __eq__ = __hash__ = __str__ = __iter__ = __contains__ = __getitem__ = __int__ = refuse


@dataclass(eq=False)
class Resource:
    type: str
    """A Pulumi type token, or `kubernetes` for an object that came from a file."""
    name: str
    inputs: dict[str, Any] = field(default_factory=dict, repr=False)
    urn: str | None = None
    file: str | None = None
    line: int | None = None
    protect: bool = False
    outputs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The text outputs that the engine already knows, such as the names that it chose."""
    dependencies: list["Resource"] = field(default_factory=list, repr=False)
    sources: dict[str, list["Resource"]] = field(default_factory=dict, repr=False)
    """For each input, the resources whose outputs went into it."""
    parent: "Resource | None" = field(default=None, repr=False)
    provider: "Resource | None" = field(default=None, repr=False)
    cluster: str | None = None
    """Set only in a stack of several clusters."""

    @property
    def is_kubernetes(self) -> bool:
        return self.type.partition(":")[0] == "kubernetes" and "kind" in self.inputs

    @property
    def label(self) -> str:
        """The name in messages and waivers: [cluster/]Kind/namespace/name for an object, else the Pulumi name."""
        parts: list[str | None] = [self.name]
        if self.is_kubernetes:
            name = peek(self.inputs, "metadata", "name") or peek(self.inputs, "metadata", "generateName") or self.name
            parts = [self.cluster, peek(self.inputs, "kind"), peek(self.inputs, "metadata", "namespace"), name]
        return "/".join(str(part) for part in parts if part).replace(": ", ":")

    def get(self, *path: str, default: Any = None) -> Any:
        return get(self.inputs, *path, default=default)

    def each(self, *path: str) -> list[Any]:
        return each(self.inputs, *path)


@dataclass(eq=False)
class Stack:
    """Everything that is judged together."""

    resources: Sequence[Resource]
    spokes: Mapping[str, str] = field(default_factory=dict)
    """The address plan's range for each cluster, where the project has a plan."""
    _views: dict[object, Any] = field(default_factory=dict, repr=False)

    def view(self, build: Callable[["Stack"], T]) -> T:
        """Builds a reading of the stack once, for all the rules that share it."""
        return self.once(build, lambda: build(self))

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Keeps what the work returns, or that it met something unreadable."""
        if key not in self._views:
            try:
                self._views[key] = work()
            except Unreadable as error:
                self._views[key] = error
        if isinstance(known := self._views[key], Unreadable):
            raise Unreadable(known.resource, str(known))
        return cast(T, known)


def recorded(records: Iterable[Mapping[str, Any]]) -> Stack:
    """From resources in the form of the engine's state."""
    pairs = [(each, Resource(each["type"], name_in(each["urn"]), urn=each["urn"])) for each in records]
    by_urn = {resource.urn: resource for _, resource in pairs}

    def among(urns: list[str] | None) -> list[Resource]:
        return [by_urn[urn] for urn in urns or [] if urn in by_urn]

    for record, resource in pairs:
        resource.protect = bool(record.get("protect"))
        resource.inputs = with_strings(record.get("inputs", {}), partial(_marked, resource))
        outputs = record.get("outputs", {}) | {"id": record.get("id")}
        resource.outputs = {key: value for key, value in outputs.items() if isinstance(value, str) and value != UNKNOWN}
        resource.dependencies = among(record.get("dependencies"))
        resource.sources = {key: among(urns) for key, urns in record.get("propertyDependencies", {}).items()}
        resource.parent = by_urn.get(record.get("parent", ""))
        # A reference to a provider is its URN and then its id.
        resource.provider = by_urn.get((record.get("provider") or "").rpartition("::")[0])
    return Stack(list(by_urn.values()))


def name_in(urn: str) -> str:
    return urn.split("::", 3)[-1]


def _marked(owner: Resource, value: str, path: str) -> Unknown | str:
    return Unknown(owner, path) if value == UNKNOWN else value


def get(data: Any, *path: str, default: Any = None) -> Any:
    """The value at a path, or the default where it is absent or null. An unknown on the way raises."""
    for key in path:
        if isinstance(data, Unknown):
            data.refuse()
        data = data.get(key) if isinstance(data, dict) else None
    if isinstance(data, Unknown):
        data.refuse()
    return default if data is None else data


def each(data: Any, *path: str) -> list[Any]:
    """The list at a path. A lone value counts as a list of one."""
    found = get(data, *path, default=[])
    return [get(item) for item in found] if isinstance(found, list) else [found]


def peek(data: Any, *path: str) -> Any:
    """As `get`, but None for an unknown. For names and ids, never for a value that decides a pass."""
    try:
        return get(data, *path)
    except Unreadable:
        return None


def whole(value: Any, resource: Resource, what: str) -> int:
    """A count, which YAML, tags and flags may each give as text."""
    try:
        return int(value)
    except (TypeError, ValueError, OverflowError):
        raise Unreadable(resource, f"found {what} set to {value!r}, wanted a whole number. Correct it.") from None
