from ipaddress import IPv4Network
from itertools import combinations

import pytest

from kilonode.components.addresses import SMALLEST_SPOKE, AddressPlan
from kilonode.components.config.cluster import MAX_ETCD_MEMBERS


@pytest.mark.parametrize("prefix", [14, 15, 20, SMALLEST_SPOKE])
def test_subnets_are_apart_and_no_planned_address_is_shared_or_reserved(prefix):
    plan = AddressPlan(IPv4Network(("10.4.0.0", prefix)), IPv4Network("172.16.0.0/16"))
    subnets = [plan.etcd_subnet, plan.api_subnet, plan.worker_subnet]
    assert all(subnet.subnet_of(plan.vnet) for subnet in subnets)
    assert not any(first.overlaps(second) for first, second in combinations(subnets, 2))

    members = [ip for name in ("main", "events", "leases") for ip in plan.etcd_members(name, MAX_ETCD_MEMBERS)]
    assert len(set(members)) == len(members)
    assert set(members) <= set(list(plan.etcd_subnet)[4:-1])
    assert plan.load_balancer in list(plan.api_subnet)[4:-1]
