"""`--set PATH=VALUE`, applied to YAML nodes so that Pulumi reads each scalar as it was typed."""

import re
from dataclasses import dataclass

import yaml

from kilonode.core.errors import BadInput
from kilonode.core.stack_files import NULL, entries, expanded, mapping

_STEP = re.compile(r'(?:^|\.)(?P<name>[^.\[\]="]+)|\.?\[(?:(?P<index>\d{1,9})|"(?P<quoted>(?:[^"\\]|\\.)*)")\]')


@dataclass(frozen=True)
class Override:
    text: str
    """The path as typed. Errors show it without the value, which may be a secret."""
    key: str
    path: tuple[str | int, ...]
    value: yaml.Node

    @classmethod
    def parse(cls, argument: str) -> "Override":
        steps: list[str | int] = []
        end = 0
        while step := _STEP.match(argument, end):
            end = step.end()
            steps.append(int(step["index"]) if step["index"] else step["name"] or step["quoted"].replace('\\"', '"'))
        if not steps or not isinstance(steps[0], str) or argument[end : end + 1] != "=":
            raise BadInput(
                f"--set {argument.partition('=')[0]}: expected PATH=VALUE, as in cluster.etcd.main.count=3 "
                """or 'cluster.pools.cpu.sysctl["vm.swappiness"]=0'"""
            )
        try:
            value = yaml.compose(argument[end + 1 :], yaml.SafeLoader)
            value = expanded(value, f"--set {argument[:end]}") if value else yaml.ScalarNode(NULL, "null")
        except (yaml.YAMLError, RecursionError) as error:
            problem = getattr(error, "problem", error)
            raise BadInput(f"--set {argument[:end]}: the value is not YAML: {problem}") from None
        return cls(argument[:end], steps[0], tuple(steps[1:]), value)

    def apply(self, node: yaml.Node | None, depth: int = 0) -> yaml.Node:
        """Returns a changed copy of the value of `key`."""
        if depth == len(self.path):
            return self.value
        step = self.path[depth]
        if node is None or node.tag == NULL:
            node = mapping({}) if isinstance(step, str) else yaml.SequenceNode("tag:yaml.org,2002:seq", [])
        if isinstance(step, str) and isinstance(node, yaml.MappingNode):
            children = entries(node)
            return mapping(children | {step: self.apply(children.get(step), depth + 1)})
        if isinstance(step, int) and isinstance(node, yaml.SequenceNode):
            items = list(node.value)
            if step > len(items):
                raise BadInput(f"--set {self.text}: index {step} is past the end of a list of {len(items)}")
            items[step : step + 1] = [self.apply(items[step] if step < len(items) else None, depth + 1)]
            return yaml.SequenceNode(node.tag, items)
        holder = (self.key, *self.path)[depth]
        raise BadInput(f"--set {self.text}: {holder} is not a {'list' if isinstance(step, int) else 'mapping'}")
