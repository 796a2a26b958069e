"""Bin-packing. The pods have a controller, since the default profile spreads such pods whatever else it is told."""

import pytest

from kilonode.rehearsal import nodes
from tests.support.cluster.simulation import simulated

NODES, PODS, PER_NODE = 20, 16, 4
CONTROLLERS = {"Deployment": {}, "StatefulSet": {"podManagementPolicy": "Parallel"}}


def nodes_used(cluster, kind, **shape):
    with simulated(cluster, "cpu-0", NODES) as simulation:
        labels = {"app": "work"}
        template = simulation.template(labels, nodes.requests(simulation.spec, PER_NODE) | shape)
        spec = {"replicas": PODS, "selector": {"matchLabels": labels}, "template": template}
        simulation.apply("apps/v1", kind, "work", spec=spec | CONTROLLERS[kind])
        return len(simulation.placed(PODS))


def test_the_default_profile_takes_a_node_for_each_pod(unwise):
    assert nodes_used(unwise, "Deployment") == PODS


@pytest.mark.parametrize("kind", CONTROLLERS)
def test_ours_takes_the_fewest_nodes_that_hold_the_pods(ours, kind):
    assert nodes_used(ours, kind) == PODS / PER_NODE


def test_ours_packs_pods_that_leave_memory_idle(ours):
    """Balanced allocation would steer these away from a node whose CPU is filling."""
    assert nodes_used(ours, "Deployment", memory="256Mi") == PODS / PER_NODE
