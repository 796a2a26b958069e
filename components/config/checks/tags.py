"""The user's tags: what Azure takes on every kind of resource, beside our own."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from kilonode.core.azure import limits, sizes
from kilonode.core.azure.tags import READ_BY_MACHINES

from ..cluster import Cluster
from ..errors import parse
from ..values import Line, Section

# The identity, the vault, the secure settings, repair's two, the autoscaler's two and its bounds, and four resources.
_ON_EVERY_SET = 13


def _name(name: str) -> str:
    if not 0 < len(name) <= limits.STORAGE_TAG_NAME_LENGTH or name != name.strip():
        raise ValueError(f"wanted a name of 1 to {limits.STORAGE_TAG_NAME_LENGTH} characters, with no space at an end")
    if found := re.search(limits.NOT_IN_TAG_NAMES, name):
        raise ValueError(f"Azure takes no {found[0]} in a tag's name")
    if READ_BY_MACHINES.fullmatch(name):
        raise ValueError("is a name that Kilonode or the autoscaler reads on a machine; choose another")
    return name


def _value(value: str) -> str:
    if len(value) > limits.TAG_VALUE_LENGTH:
        raise ValueError(f"has {len(value)} characters, and Azure takes {limits.TAG_VALUE_LENGTH}")
    return value


def _distinct(tags: dict[str, str]) -> dict[str, str]:
    if len(tags) > limits.TAGS_PER_RESOURCE:
        raise ValueError(f"found {len(tags)}, and Azure takes {limits.TAGS_PER_RESOURCE} on a resource")
    for name, count in Counter(map(str.lower, tags)).most_common(1):
        if count > 1:
            raise ValueError(f"has {name} {count} times, since Azure ignores the letter case of a name")
    return tags


_Value = Annotated[Line, BeforeValidator(lambda value: "" if value is None else value), AfterValidator(_value)]
Tags = Annotated[dict[Annotated[Line, AfterValidator(_name)], _Value], AfterValidator(_distinct)]


class _Tagged(Section):
    tags: Tags = Field(default={})


def read(given: object, errors: list[str]) -> dict[str, str]:
    """Adds each error to `errors`, and returns the tags that are sound."""
    tagged = parse(_Tagged, "", {"tags": given}, errors)
    return tagged.tags if tagged else {}


def errors(tags: Mapping[str, str], cluster: Cluster) -> Iterator[str]:
    """No other resource has as many of our own tags as a pool's scale sets."""
    for name, pool in cluster.pools.items():
        node = len(cluster.node_labels(name)) + len(cluster.node_taints(name))
        ours = _ON_EVERY_SET + len(sizes.tags(pool.size)) + bool(pool.size.gpus) + (2 if pool.infiniband else 0)
        if (total := ours + node + len(tags)) > limits.TAGS_PER_RESOURCE:
            yield (
                f"cluster.pools.{name}: its scale sets would have {total} tags, and Azure takes "
                f"{limits.TAGS_PER_RESOURCE}: {len(tags)} from tags, {node} for its nodes' labels and taints, and "
                f"{ours} of ours"
            )
