"""Stack files through the real engine, which respells numbers and ignores what is out of place."""

import pytest

from kilonode.components.config.errors import ConfigError
from kilonode.components.config.stack import from_engine
from kilonode.components.config.typed import restored
from kilonode.core import stack_files
from kilonode.core.errors import BadInput
from kilonode.core.model.machines import machines
from kilonode.core.report import stack_of
from tests.support.project import copy_program

SECURE = "{secure: 'v1:AAAA:BBBB'}"
LABELS = {"cuda": "12.10", "rack": "0100", "day": "2026-01-05", "size": "1e3", "spot": "True", "1.10": "on"}


@pytest.fixture
def project(tmp_path):
    def edited(file, old, new):
        copy_program(tmp_path)
        text = (tmp_path / file).read_text()
        assert old in text
        (tmp_path / file).write_text(text.replace(old, new))
        return tmp_path

    return edited


def test_what_was_typed_is_what_a_machine_gets_and_an_encrypted_setting_is_named(preview, project):
    labels = ", ".join(f"{key}: {value}" for key, value in LABELS.items())
    root = project("Pulumi.dev.yaml", "gpu: {", f"gpu: {{labels: {{{labels}}}, kubelet: {{maxPods: {SECURE}}}, ")
    sets = ("cluster.apiServers.flags.goaway-chance=0.0020", "cluster.apiServers.allowFrom=[10.200.0.0/16]")
    report = preview("dev", *sets, f"cluster.sshPublicKey={SECURE}", f"hub.vpn.rootCertificate={SECURE}", root=root)
    found = {machine.name: machine for machine in machines(stack_of(report.resources))}
    assert found["gpu-0"].node_template("label").items() >= LABELS.items()
    assert found["api-servers"].flag("kube-apiserver", "goaway-chance") == "0.0020"
    assert found["gpu-0"].tags["kilonode-secure-settings"] == "cluster.pools.gpu.kubelet.maxPods"
    assert [v.resource for v in report.findings if v.rule == "no-secrets-in-boot-data"] == ["gpu-0"]
    assert [r.name for r in report.resources if r.type.endswith(":PublicIPAddress")] == ["vpn"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("    pools:", "pools:", r"Pulumi.dev.yaml:\d+: Pulumi would ignore the key pools"),
        ("config:", "Config:", "lower case"),
        ("kilonode:cluster:", "kilnode:cluster:", "kilnode:cluster: unknown key; check its prefix"),
        ("  kilonode:hub:", "  cluster: {}\n  kilonode:hub:", "kilonode:cluster is given twice"),
        ("max: 10}", "max: 0100}", "cluster.pools.cpu.max: found 0100, which YAML reads as octal"),
        ("cpu: {", "cpu: {sysctl: {kernel.shmmax: 18446744073692774399}, ", "quote it"),
    ],
)
def test_a_setting_that_would_be_lost_or_misread_is_bad_input(preview, project, old, new, words):
    with pytest.raises(BadInput, match=words):
        preview("dev", root=project("Pulumi.dev.yaml", old, new))


def test_the_program_refuses_a_misplaced_key_without_the_command(project, monkeypatch):
    monkeypatch.chdir(project("Pulumi.dev.yaml", "    pools:", "pools:"))
    with pytest.raises(ConfigError, match="would ignore the key pools"):
        from_engine("kilonode", "dev", {})


def test_a_key_at_the_top_may_hold_anchors(tmp_path):
    (path := tmp_path / "Pulumi.a.yaml").write_text("shared: &shared {max: 1}\nconfig: {pool: {<<: *shared}}\n")
    assert list(stack_files.stack_config(stack_files.read(path), path.name, "p")) == ["p:pool"]


def test_a_value_from_another_config_file_is_left_alone(tmp_path):
    (path := tmp_path / "Pulumi.a.yaml").write_text("config: {a: 0100, b: 1.10, c: True}\n")
    value = {"a": 7, "b": "x", "c": False}
    assert restored(value, stack_files.read(path)["config"], []) == value


def test_a_spoke_whose_own_network_disagrees_with_its_hub_is_refused(preview):
    sets = ("network.hub=10.0.4.0/22", "network.spokes={nodes-7500: 10.2.0.0/15}")
    with pytest.raises(BadInput, match=r"(?s)network.hub: .* wanted 10.0.0.0/22 .* keeps for nodes-2500"):
        preview("nodes-7500", *sets)
