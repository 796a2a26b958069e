"""What each stack deploys, as text in snapshots/. After a change that is meant, `make snapshots` writes it again."""

import base64
import hashlib
import os
import re
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

FOLDER = Path(__file__).with_name("snapshots")
STACKS = ("dev", "h100-2000", "hub", "lab", "nodes-2500", "nodes-7500")
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"


def compare(name, text):
    if os.environ.get("WRITE_SNAPSHOTS"):
        (FOLDER / name).write_text(text, encoding="utf-8")
    assert text.splitlines() == (FOLDER / name).read_text(encoding="utf-8").splitlines()


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def texts(inputs):
    """All that a resource has a machine run, whole and by name."""
    if encoded := inputs.get("virtualMachineProfile", inputs).get("userData"):
        yield "user data", base64.b64decode(encoded).decode()
    for step in inputs.get("customize", []):
        yield "bake script", base64.b64decode(step["inline"][0].split()[1]).decode()
    if script := inputs.get("scriptContent") or inputs.get("source", {}).get("script"):
        yield "script", script


def files(name, text):
    if name != "user data":
        # A gate goes on with its member's files, which the member shows.
        yield name, re.sub(r"(?s)\nput /.*\napply ", "\nput ...\napply ", text)
        return
    document = yaml.safe_load(text)
    for file in document.pop("write_files"):
        yield f"{file['path']} {file['permissions']}", file["content"]
    yield "cloud-config", yaml.safe_dump(document, default_flow_style=None, width=120)


@pytest.mark.parametrize("stack", STACKS)
def test_a_stack_has_the_resources_of_its_snapshot(preview, stack):
    """Each line is a URN, the names that Azure gets, and a digest of what a machine runs."""
    lines = []
    for resource in preview(stack).resources:
        names = {key: value for key, value in resource.inputs.items() if key.endswith("Name") and value != UNKNOWN}
        names.pop("roleAssignmentName", None)  # Drawn at random.
        words = [resource.urn.split("::", 2)[2].replace("kilonode:index:", ""), *["protected"] * resource.protect]
        words += [f"{key}={value}" for key, value in sorted(names.items())]
        lines.append(" ".join([*words, *(digest(text) for _, text in texts(resource.inputs))]))
    compare(f"{stack}.txt", "\n".join(lines) + "\n")


def test_machines_get_the_files_of_the_snapshot(preview):
    """Each content stands once, under the names of the resources that carry it."""
    owners = defaultdict(lambda: defaultdict(list))
    for stack in STACKS:
        for resource in preview(stack).resources:
            for found in texts(resource.inputs):
                for file in files(*found):
                    owners[file][stack].append(resource.name)
    sections = (
        f"==== {name}\n" + "".join(f"==== {stack}: {' '.join(names)}\n" for stack, names in stacks.items()) + content
        for (name, content), stacks in sorted(owners.items(), key=lambda item: item[0][0])
    )
    compare("files.txt", "\n".join(sections))
