"""Previews over a revision, and edits to the resources that one recorded."""

import base64

import pytest

from kilonode.changes.preview import preview_over
from kilonode.offline.project import Project


def run(root, stack, scratch, *sets, ref="HEAD"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Project, "packs", lambda _: [])
        return preview_over(ref, Project(root), stack, sets, scratch, lambda _: None)


def one(things, kind, name):
    (found,) = (thing for thing in things if thing.type.endswith(f":{kind}") and thing.name == name)
    return found


def boot(old, new):
    def edit(inputs):
        profile = inputs.get("virtualMachineProfile", inputs)
        text = base64.b64decode(profile["userData"]).decode()
        assert old in text
        profile["userData"] = base64.b64encode(text.replace(old, new).encode()).decode()

    return edit


def resize(inputs):
    inputs["hardwareProfile"]["vmSize"] = "Standard_D4ds_v5"
