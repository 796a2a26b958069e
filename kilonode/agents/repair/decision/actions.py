"""What the decision asks for."""

from enum import IntEnum
from typing import NamedTuple

from .fleet import Node, Pod


class Step(IntEnum):
    """The first three are the rungs of the ladder."""

    RESTART = 1
    REIMAGE = 2
    DELETE = 3
    UPDATE = 4


class Change(NamedTuple):
    """Of a Node's cordon, labels or taints."""

    node: Node
    wanted: Node
    events: list[tuple[str, str]]


class Evict(NamedTuple):
    node: Node
    pod: Pod
    why: str


class Operate(NamedTuple):
    """On a VM. It may start only once the ledger that notes it is saved."""

    node: Node
    step: Step
    why: str
    needs_idle: bool


class Forget(NamedTuple):
    """Deletes the Node of a VM that is gone."""

    node: Node


Action = Change | Evict | Operate | Forget
