import pytest

from kilonode.core.errors import BadInput
from kilonode.offline.project import Project
from kilonode.rehearsal.adjustments import adjustments
from kilonode.rehearsal.images.programs import Programs
from kilonode.rehearsal.sandbox import cap, host
from tests.support.project import ROOT

PROJECT = Project(ROOT)


def programs(version="1.34.3", coscheduling=False):
    found = Programs.__new__(Programs)
    found.version, found.has_coscheduling = lambda _: version, lambda: coscheduling
    return found


def test_each_setting_that_it_changes_is_told_with_its_reason():
    found = adjustments(PROJECT, "nodes-2500", ["cluster.pools.cpu.max=5"], programs())
    assert found.sets[0] == "cluster.pools.cpu.max=5"
    assert [difference.rpartition(": ")[0] for difference in found.differences] == found.sets[1:]
    wanted = {'cluster.kubernetesVersion="1.34.3"', "cluster.scheduler.gang=false", 'cluster.podNetwork="native"'}
    assert wanted <= set(found.sets)


@pytest.mark.parametrize(("version", "coscheduling"), [("1.36.5", True), ("1.37.2", False)])
def test_with_the_exact_programs_only_the_mirror_differs(monkeypatch, version, coscheduling):
    monkeypatch.setattr(cap, "has_cgroup_v2", lambda: True)
    monkeypatch.setattr(host, "has_roomy_disk", lambda: True)
    found = adjustments(PROJECT, "dev", [f'cluster.kubernetesVersion="{version}"'], programs(version, coscheduling))
    assert [difference.partition("=")[0] for difference in found.differences] == ["cluster.image.mirror"]


def test_a_current_kubelet_is_let_run_on_old_cgroups(monkeypatch):
    monkeypatch.setattr(cap, "has_cgroup_v2", lambda: False)
    found = adjustments(PROJECT, "dev", ["cluster.pools.gpu=null"], programs("1.36.5"))
    allowed = [setting.split(".")[2] for setting in found.sets if setting.endswith("failCgroupV1=false")]
    assert allowed == ["system", "cpu"]


def test_kubelets_evict_nothing_for_this_machines_disk(monkeypatch):
    monkeypatch.setattr(host, "has_roomy_disk", lambda: False)
    found = adjustments(PROJECT, "dev", [], programs())
    assert (
        'cluster.pools.system.kubelet.evictionHard={"nodefs.available": null, "imagefs.available": null}' in found.sets
    )
    assert "cluster.pools.cpu.kubelet.imageGCHighThresholdPercent=100" in found.sets


def test_a_hub_has_nothing_to_rehearse():
    with pytest.raises(BadInput, match="no cluster"):
        adjustments(PROJECT, "hub", [], programs())
