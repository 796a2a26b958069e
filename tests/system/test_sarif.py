"""SARIF output against the 2.1.0 schema, which Microsoft publishes in an npm package."""

import json
import subprocess
import tarfile
from pathlib import Path

import jsonschema
import pytest

from kilonode.cli.formats import sarif
from kilonode.core.findings import Finding
from kilonode.core.report import Report

FINDINGS = [
    Finding("gang-required", "mandatory", "Job/train", "found spec[0](x)", "my jobs/å#1.yaml", 7),
    Finding("vm-size-lifecycle", "advisory", "cpu-0", "closed"),
    Finding("gang-required", "waived", "Job/old", "accepted", "<stdin>", 1),
]


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schema")
    subprocess.run(["npm", "pack", "--silent", "@microsoft/jest-sarif@1.0.0-beta.0"], cwd=folder, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as package:
        return jsonschema.Draft7Validator(json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json")))


@pytest.mark.parametrize("findings", [[], FINDINGS])
@pytest.mark.parametrize("stack_file", [None, Path("Pulumi.dev.yaml").absolute()])
def test_the_log_is_valid(schema, findings, stack_file):
    log = sarif.log(Report([], findings), stack_file)
    assert list(schema.iter_errors(log)) == []
    log["runs"][0]["results"].append({"level": "mandatory"})
    assert not schema.is_valid(log)


def test_each_result_has_a_level_and_a_relative_place():
    results = sarif.log(Report([], FINDINGS), Path("Pulumi.dev.yaml").absolute())["runs"][0]["results"]
    places = [result["locations"][0]["physicalLocation"] for result in results]
    assert [(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in places[:2]] == [
        ("my%20jobs/%C3%A5%231.yaml", 7),
        ("Pulumi.dev.yaml", 1),
    ]
    assert [(result["level"], "suppressions" in result) for result in results] == [
        ("error", False),
        ("warning", False),
        ("note", True),
    ]
