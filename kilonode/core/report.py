"""What a run found: the resources, and the rules that they break."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from kilonode.core.findings import Finding
from kilonode.core.model import resources
from kilonode.core.model.resources import Stack, recorded
from kilonode.core.model.secrets import boot_data
from kilonode.core.refusals import Refusal


@dataclass
class Resource:
    urn: str
    type: str
    name: str
    op: str
    protect: bool
    inputs: dict[str, Any]
    parent: str | None = None
    dependencies: list[str] = field(default_factory=list)
    property_dependencies: dict[str, list[str]] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    """Under Pulumi's names: `ignoreChanges`, `deleteBeforeReplace`, `retainOnDelete`, `provider`."""


def stack_of(resources: Iterable[Resource]) -> Stack:
    """The same resources in the model, in the same order."""
    return recorded(vars(r) | r.options | {"propertyDependencies": r.property_dependencies} for r in resources)


@dataclass(frozen=True)
class Change:
    """What an update would do to one resource of a deployed stack."""

    op: str
    type: str
    name: str
    meaning: str
    """In an operator's words, such as "reaches new workers only". Empty where it disturbs nothing."""
    diff: str
    """A unified diff of the inputs, with user data decoded into its files."""
    harm: int = 0
    """Orders a report's meanings, the highest first. It is not part of the JSON."""


@dataclass
class Report:
    resources: list[Resource] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    changes: list[Change] | None = None
    """Null unless the stack was previewed over an earlier revision."""
    notes: list[str] = field(default_factory=list)
    """The program's warnings, and where this run differs from a real one."""
    allowed: list[Refusal] = field(default_factory=list)
    """What the program would have refused, but for KILONODE_ALLOW."""
    nodes: dict[str, Any] | None = None
    """With `changes`: the nodes and GPUs that go or start, from `kilonode.changes.nodes`."""
    cost: dict[str, Any] | None = None
    """With `changes`: dollars a month `before` and `after`, from `kilonode.plan.cost`."""

    @property
    def passed(self) -> bool:
        return all(finding.level != "mandatory" for finding in self.findings)

    def redact(self, *others: list[Resource]) -> None:
        """Masks the credentials of boot data wherever they are, here and in other lists such as an earlier revision's.

        The lists get new resources, so whoever still has the old ones has their values.
        """
        lists = [*others, self.resources]
        bare = [[resources.Resource(r.type, r.name, r.inputs) for r in listed] for listed in lists]
        found = boot_data.redacted(Stack([resource for listed in bare for resource in listed]))
        for listed, models in zip(lists, bare, strict=True):
            listed[:] = [replace(r, inputs=found.inputs[model]) for r, model in zip(listed, models, strict=True)]
        message = found.redactor.message
        self.findings = [replace(finding, message=message(finding.message)) for finding in self.findings]
        self.notes = [message(note) for note in self.notes]

    def json(self) -> dict[str, Any]:
        public = ("urn", "type", "name", "op", "protect", "inputs")
        found = {
            "resources": [{key: getattr(resource, key) for key in public} for resource in self.resources],
            "violations": [finding.json() for finding in self.findings],
        }
        if self.changes is None:
            return found
        changes = [{key: value for key, value in asdict(change).items() if key != "harm"} for change in self.changes]
        return found | {"changes": changes, "nodes": self.nodes, "cost": self.cost}
