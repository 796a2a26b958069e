import difflib

from kilonode.changes.preview import compare
from kilonode.core.report import Report, Resource


def config_map(name, op):
    inputs = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"file": f"a\nb\nc\nd\n{name}"}}
    return Resource(f"urn:pulumi:a::b::ConfigMap::{name}", "kubernetes:core/v1:ConfigMap", name, op, False, inputs)


def test_each_new_resource_is_compared_with_a_bounded_number_of_others(monkeypatch):
    compared, ratio = [], difflib.SequenceMatcher.ratio
    monkeypatch.setattr(difflib.SequenceMatcher, "ratio", lambda self: compared.append(1) or ratio(self))
    old = config_map("map-000", "same")
    changes = compare([old], Report([old, *(config_map(f"map-{n:03}", "create") for n in range(1, 300))])).changes
    assert all(change.diff.startswith("# Compared with map-") for change in changes)
    assert len(compared) < 60 * len(changes)
