"""Edits of one pool, by the thousand. `test_sequences.py` takes a few under the engine."""

import random
from dataclasses import replace

import pytest

from kilonode.components import config
from kilonode.components.guards.wanted import of_pool
from kilonode.core.refusals import compare
from tests.support.program.guards import CPU, H100, edited, way


def fact(pool):
    return of_pool(config.Cluster.model_validate({"pools": {"p": pool}}), "p", ["1", "2", "3"])


def refusals(before, after, vms=lambda one: one.max):
    running = replace(fact(before), sets={name: replace(one, vms=vms(one)) for name, one in fact(before).sets.items()})
    return compare({0: running}, {0: fact(after)} if after else {})


def fixed(count, **more):
    return H100 | {"min": count, "max": count} | more


def sets(*pairs):
    return [{"zone": zone, "max": most} for zone, most in pairs]


@pytest.mark.parametrize(
    ("before", "after", "printed"),
    [
        (fixed(2000), fixed(2000, nodesPerFabric=300), {"sets": sets(*[(1, 100)] * 20)}),
        (fixed(160), fixed(96), {"sets": sets((1, 96), (1, 0))}),
        (fixed(160), None, {"min": 0, "max": 0, "sets": sets((1, 0), (1, 0))}),
        (fixed(200), fixed(400, zones=[1, 2]), {"sets": sets((1, 100), (1, 100), (2, 100), (2, 100))}),
        (fixed(200), fixed(200, nodesPerFabric=50), {"sets": sets((1, 100), (1, 100))}),
        (fixed(250), fixed(250, nodesPerFabric=110), {"sets": sets((1, 100), (1, 100), (1, 50))}),
        (fixed(100), fixed(0), {"sets": sets((1, 0))}),
        (fixed(400, sets=sets((1, 100), (2, 300))), fixed(400), {"sets": sets((1, 100), (2, 300))}),
        (fixed(5, sets=[None, *sets((1, 5))]), fixed(5), {"sets": [None, *sets((1, 5))]}),
        (CPU | {"max": 1200}, CPU | {"max": 900}, {"sets": [{"max": 900}, {"max": 0}]}),
        (CPU | {"max": 9}, CPU | {"max": 9, "zones": [1]}, {"zones": [1, 2, 3], "sets": [{"max": 9}]}),
        # The larger first set would take the second's share of `min`.
        (
            H100 | {"min": 150, "max": 200},
            H100 | {"min": 150, "max": 250, "sets": sets((1, 150), (1, 100))},
            {"sets": sets((1, 100), (1, 100), (1, 50))},
        ),
    ],
)
def test_an_edit_that_loses_vms_is_refused_with_the_sets_that_keep_them(before, after, printed):
    first = refusals(before, after)[0]
    assert (first.rule, first.setting, way(first.reason)) == ("kills-jobs", "cluster.pools.p", printed)
    assert refusals(before, (after or before) | printed) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (fixed(160), fixed(120)),
        (fixed(160), fixed(400)),
        (fixed(100), fixed(300, nodesPerFabric=300)),
        (fixed(200), fixed(200, sets=sets((1, 0), (1, 200)))),
        (fixed(200), H100 | {"max": 300}),
        (CPU | {"max": 9, "zones": [1]}, CPU | {"max": 9, "zones": [1, 2]}),
    ],
)
def test_growth_and_asking_for_a_smaller_set_pass(before, after):
    assert refusals(before, after) == []


def test_an_empty_set_can_go_from_any_place_but_not_move():
    before = H100 | {"max": 300}
    for after in (None, before | {"nodesPerFabric": 300}, H100 | {"max": 100, "sets": [None, *sets((1, 100))]}):
        assert refusals(before, after, lambda _: 0) == []
    (refusal,) = refusals(before, before | {"zones": [1, 2]}, lambda _: 0)
    assert (refusal.rule, way(refusal.reason)) == ("azure-refuses", {"sets": sets(*[(1, 100)] * 3)})


@pytest.mark.parametrize("seed", range(4))
def test_no_edit_that_passes_loses_a_vm_and_the_printed_sets_always_pass(seed):
    draw, pool, vms, outcomes = random.Random(seed), (H100, CPU)[seed % 2] | {"max": 200}, {}, []
    for _ in range(500):
        running = fact(pool)
        for name, one in running.sets.items():
            # A set that has shrunk may still have its VMs.
            vms[name] = draw.choice([one.min, one.max, max(vms.get(name, 0), one.min), draw.randint(one.min, one.max)])
        running = replace(running, sets={name: replace(one, vms=vms[name]) for name, one in running.sets.items()})
        asked = edited(draw, pool)
        if found := compare({0: running}, {0: fact(asked)}):
            asked |= way(found[0].reason)
            assert compare({0: running}, {0: fact(asked)}) == []
            assert set(fact(asked).sets) >= set(running.sets)
        after = fact(asked).sets
        for name, was in running.sets.items():
            if was.vms:
                assert set(was.zones) <= set(after[name].zones)
                # Unasked, a set sheds only what the pool as a whole gives up.
                shed = min(was.vms, was.max) - after[name].max
                assert asked.get("sets") or shed <= max(pool["max"] - asked["max"], 0)
        outcomes.append(bool(found))
        pool, vms = asked, {name: count for name, count in vms.items() if name in after}
    assert 50 < sum(outcomes) < 450
