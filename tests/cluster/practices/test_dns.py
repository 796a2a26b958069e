"""Packing puts DNS replicas on one VM, past Azure's limit on its queries, unless they keep each other away."""

from copy import deepcopy

from tests.support.cluster.simulation import simulated

REPLICAS = 10


def replicas_by_host(cluster, *, anti_affinity):
    """Of a copy of the stack's own Deployment, with a system node for each replica."""
    objects = cluster.state.objects
    (coredns,) = (found for found in objects if (found["kind"], found["metadata"]["name"]) == ("Deployment", "coredns"))
    spec = deepcopy(coredns["spec"]) | {"replicas": REPLICAS}
    pod = spec["template"]["spec"]
    if not anti_affinity:
        del pod["affinity"]
    with simulated(cluster, "system-0", REPLICAS) as simulation:
        pod["nodeSelector"] |= simulation.selector
        pod["tolerations"] += simulation.tolerations
        simulation.apply("v1", "ServiceAccount", pod["serviceAccountName"])
        simulation.apply("apps/v1", "Deployment", "coredns", spec=spec)
        return sorted(simulation.placed(REPLICAS).values())


def test_without_anti_affinity_the_replicas_pile_up(ours):
    # All ten would be on one node, but it has only seven pod addresses.
    assert max(replicas_by_host(ours, anti_affinity=False)) >= 7


def test_with_it_each_has_a_host_of_its_own(ours):
    assert replicas_by_host(ours, anti_affinity=True) == [1] * REPLICAS
