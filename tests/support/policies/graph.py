"""The resources of a real preview, as the pack holds them, with tools to break them."""

import base64
import json
import re

import yaml

from kilonode.core.model.azure import kind
from kilonode.core.model.resources import Resource, Stack, Unknown, name_in
from kilonode.core.model.text import decode
from kilonode.core.report import Report, stack_of
from kilonode.core.report import Resource as Recorded

SPOKES = {"nodes-2500": "10.2.0.0/15", "nodes-7500": "10.4.0.0/15"}
VM, SET = "compute:VirtualMachine", "compute:VirtualMachineScaleSet"
UNKNOWN = object()


def encode(text):
    return base64.b64encode(text.encode()).decode()


def prefixed(report, prefix, addresses="10.4."):
    """The report as one of several clusters would give it: names and ids have a prefix, and the range is its own."""
    stack = report.resources[0].urn.split(":")[2]
    text = json.dumps([vars(resource) for resource in report.resources])
    text = re.sub(r'("urn:pulumi:(?:[^"]+?::){3})', rf"\1{prefix}-", text)
    text = text.replace(f'::{prefix}-{stack}"', f'::{prefix}"').replace(f"kilonode-{stack}", f"kilonode-{prefix}")
    text = text.replace('"10.4.', f'"{addresses}').replace('"10.5.', f'"10.{int(addresses.split(".")[1]) + 1}.')
    return Report([Recorded(**each | {"name": name_in(each["urn"])}) for each in json.loads(text)])


class Graph:
    def __init__(self, *reports):
        assert all(report.passed for report in reports), [report.findings for report in reports]
        self.resources = list(stack_of(r for report in reports for r in report.resources).resources)

    def stack(self):
        return Stack(self.resources, SPOKES)

    def find(self, name, *kinds):
        (found,) = (r for r in self.resources if r.name == name and kind(r) in (kinds or (VM, SET)))
        return found

    def add(self, token, name, sources=None, **inputs):
        """An input that has sources and no value is an unknown id, as on a first preview."""
        resource = Resource(f"azure-native:{token}", name, inputs, sources=sources or {})
        for key in resource.sources:
            inputs.setdefault(key, Unknown(resource, key))
        self.resources.append(resource)
        return resource

    def remove(self, *names):
        gone = [self.find(name) for name in names]
        self.resources = [resource for resource in self.resources if resource not in gone]

    def set(self, name, path, value, *kinds):
        resource = self.find(name, *kinds)
        *way, last = (int(key) if key.isdigit() else key for key in path.split("."))
        holder = resource.inputs
        for key in way:
            holder = holder[key]
        holder[last] = Unknown(resource, path) if value is UNKNOWN else value

    def edit(self, name, old, new, files=""):
        """Replaces a pattern in those of a machine's files whose path holds `files`."""

        def change(entries):
            hits = [entry for entry in entries if files in entry["path"] and re.search(old, entry["content"])]
            assert hits, f"{old} is not in {name}'s user data"
            for entry in hits:
                entry["content"] = re.sub(old, new, entry["content"])

        self._rewrite(name, lambda config: change(config["write_files"]))

    def run(self, name, *commands):
        self._rewrite(name, lambda config: config["runcmd"].extend(commands))

    def drop(self, name, word):
        """Takes a word, such as a unit's name, out of a machine's boot commands."""

        def change(config):
            assert any(word in command for command in config["runcmd"]), f"{word} is in no command of {name}"
            config["runcmd"] = [[each for each in command if each != word] for command in config["runcmd"]]

        self._rewrite(name, change)

    def object(self, label):
        (found,) = (resource.inputs for resource in self.resources if resource.label == label)
        return found

    def write(self, name, path, content):
        self._rewrite(name, lambda config: config["write_files"].append({"path": path, "content": content}))

    def _rewrite(self, name, change):
        inputs = self.find(name).inputs
        profile = inputs.get("virtualMachineProfile", inputs)
        config = yaml.load(base64.b64decode(profile["userData"]), yaml.CSafeLoader)
        for entry in config["write_files"]:
            entry["content"] = decode(entry["content"], entry.pop("encoding", "text"))
        change(config)
        profile["userData"] = encode("#cloud-config\n" + yaml.dump(config, Dumper=yaml.CSafeDumper))
