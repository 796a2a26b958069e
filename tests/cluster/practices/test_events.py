"""Events have an etcd of their own, and the cluster works without it."""

from tests.support.cluster.control_plane import (
    ask,
    await_recovery,
    eventually,
    keys,
    members,
    run_pod,
    scratch_namespace,
)


def test_events_are_in_their_own_etcd_and_nothing_else_is(ours):
    main, events = members(ours, "main")[0], members(ours, "events")[0]
    with scratch_namespace(ours) as namespace:
        run_pod(ours, namespace, "noisy")
        eventually(ours, "the pod's Events", lambda: keys(events, f"/registry/events/{namespace}/"))
        eventually(ours, "the pod", lambda: keys(main, f"/registry/pods/{namespace}/"))

    assert keys(main, "/registry/events/") == set()
    assert {key.split("/")[2] for key in keys(events, "/registry/")} == {"events"}


def test_without_their_own_etcd_events_are_among_the_clusters_state(unwise):
    (main,) = unwise.running("etcd")
    with scratch_namespace(unwise) as namespace:
        run_pod(unwise, namespace, "noisy")
        assert eventually(unwise, "the pod's Events", lambda: keys(main, f"/registry/events/{namespace}/"))


def test_pods_schedule_through_the_load_balancer_while_the_events_etcd_is_stopped(ours):
    servers = ours.running("kube-apiserver")
    try:
        for member in members(ours, "events"):
            member.run("systemctl stop etcd")
        # A balancer that probed plain /readyz would now have no server left.
        for server in servers:
            eventually(ours, "plain /readyz to fail", lambda s=server: ask(ours, s, "/readyz").status == 500)

        with scratch_namespace(ours) as namespace:
            assert run_pod(ours, namespace, "unrecorded")["spec"]["nodeName"] == ours.sets["cpu-0"][0].name
        for path in _probes(ours):
            for server in servers:
                eventually(ours, f"{path} to pass", lambda s=server, p=path: ask(ours, s, p).status == 200)
        ours.sandbox.wait("all servers in the balancer", lambda: ours.balancer.healthy() == {s.name for s in servers})
    finally:
        for member in members(ours, "events"):
            member.run("systemctl start --no-block etcd")
        await_recovery(ours)


def _probes(cluster):
    """The paths that Azure would probe: the load balancer's, and the one that decides on repairs."""
    (balancer,) = cluster.state.of("network:LoadBalancer")
    (servers,) = (
        cluster.state.machines[name].resource.inputs
        for name, machines in cluster.sets.items()
        if cluster.running("kube-apiserver")[0] in machines
    )
    (repair,) = servers["virtualMachineProfile"]["extensionProfile"]["extensions"]
    return balancer.inputs["probes"][0]["requestPath"], repair["settings"]["requestPath"]
