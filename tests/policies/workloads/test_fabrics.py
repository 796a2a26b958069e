"""Jobs that ask for RDMA: on files alone, and beside a cluster's fabrics."""

import pytest

from kilonode.core import manifests
from kilonode.core.model.resources import Resource, Stack
from kilonode.core.report import stack_of
from tests.support.policies.objects import annotated, sweep
from tests.support.policies.verdicts import assert_verdict
from tests.support.policies.workload_cases import GANG, GPU, RDMA, group, job, template, thing
from tests.support.project import ROOT

FABRIC = "kilonode/fabric"


def pinned(pods, fabric="h100-3", container=RDMA):
    return job(pods, container=container, nodeSelector={FABRIC: fabric})


def among(*terms):
    expressions = [{"matchExpressions": [{"key": FABRIC, "operator": "In", "values": values}]} for values in terms]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": expressions}}
    return job(container=RDMA, affinity={"nodeAffinity": required})


def queued(pods, topology="required", queue="main"):
    body = job(pods, container=RDMA)
    body["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": queue}
    body["spec"]["template"] = annotated(body["spec"]["template"], f"kueue.x-k8s.io/podset-{topology}-topology", FABRIC)
    return body


def bare(*fabrics):
    specs = (template(None, RDMA, nodeSelector={FABRIC: fabric})["spec"] for fabric in fabrics)
    return [group(2), *(thing("Pod", f"pod-{n}", labels=GANG, spec=spec) for n, spec in enumerate(specs))]


ONE_GPU = {"resources": {"limits": {"nvidia.com/gpu": 1, "rdma/ib": 1}}}
# Each has its verdict on files alone, and beside 20 fabrics of 100 nodes.
CASES = {
    "no selector": ([job(container=RDMA)], "could span fabrics", "could span 20 fabrics"),
    "only the pool": ([job(container=RDMA, nodeSelector={"kilonode/pool": "h100"})], "could span", "could span"),
    "a whole fabric": ([pinned(100)], None, None),
    "a node more": ([pinned(101)], None, "do not fit the 100 nodes of h100-3"),
    "eight pods a node": ([pinned(800, container=ONE_GPU)], None, None),
    "a fabric that is not there": ([pinned(2, "h100-20")], None, "select no fabric"),
    "one by affinity": ([among(["h100-1"])], None, None),
    "two by affinity": ([among(["h100-1", "h100-2"])], "could span", "could span 2"),
    "two terms": ([among(["h100-1"], ["h100-2"])], "could span", "could span 2"),
    "Kueue": ([queued(100)], None, None),
    "too large for Kueue": ([queued(101)], None, "do not fit"),
    "only preferred": ([queued(4, "preferred")], "could span", "could span"),
    "no queue": ([queued(4, queue=None)], "could span", "could span"),
    "a gang of bare pods": (bare("h100-1", "h100-1"), None, None),
    "a gang on two": (bare("h100-1", "h100-2"), "could span", "could span 2"),
    "one pod": ([job(1, container=RDMA)], None, None),
    "a sweep": ([sweep(container=RDMA)], None, None),
    "no RDMA": ([job(container=GPU)], None, None),
    "the example": ([each.body for each in manifests.read(ROOT / "examples/nccl-test.yaml")], None, None),
}


@pytest.mark.parametrize(("objects", "alone", "in_cluster"), CASES.values(), ids=CASES)
def test_a_job_stays_in_one_fabric(preview, objects, alone, in_cluster):
    resources = [Resource(f"kubernetes:{body['apiVersion']}:{body['kind']}", "it", body) for body in objects]
    assert_verdict("rdma-one-fabric", Stack(resources), alone)
    assert_verdict(
        "rdma-one-fabric", Stack([*stack_of(preview("h100-2000").resources).resources, *resources]), in_cluster
    )
