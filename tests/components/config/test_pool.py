import random

import pytest

from kilonode.components.config.pool import Pool
from tests.support.program.settings import errors, stack

H100 = {"vmSize": "Standard_ND96isr_H100_v5", "infiniband": True}


def sets(minimum, maximum):
    pool = Pool.model_validate({"vmSize": "Standard_D15_v2", "min": minimum, "max": maximum})
    return [(each.min, each.max) for each in pool.scale_sets().values()]


def test_a_pool_is_split_into_sets_of_at_most_a_thousand():
    assert sets(1200, 2500) == [(1000, 1000), (200, 1000), (0, 500)]


def test_sets_add_up_to_the_pool_and_raising_its_maximum_shrinks_none():
    draw = random.Random(0)
    for _ in range(200):
        minimum, maximum, raised = sorted(draw.randrange(1, 8000) for _ in range(3))
        before, after = sets(minimum, maximum), sets(minimum, raised)
        assert [sum(column) for column in zip(*before, strict=True)] == [minimum, maximum]
        assert after[: len(before) - 1] == before[:-1]
        assert after[len(before) - 1] >= before[-1]


def test_written_sets_keep_their_places_take_the_minimum_in_order_and_need_no_zone():
    written = [{"zone": 1, "max": 100}, "", {"zone": "2", "max": 300}, {"max": 0}]
    cluster = stack({"cluster.pools.p": H100 | {"min": 150, "max": 400, "sets": written}}).cluster
    assert cluster.scale_sets("p", ["2", "3"]) == {
        "p-0": (100, 100, ["1"]),
        "p-2": (50, 300, ["2"]),
        "p-3": (0, 0, ["3"]),
    }


@pytest.mark.parametrize(
    ("pool", "location", "says"),
    [
        ({"max": 400, "sets": [{"max": 100}]}, "westus3", "sets: add up to 100 nodes, and the pool's max is 400"),
        ({"max": 301, "sets": [{"max": 301}]}, "westus3", "sets: has a set with a max of 301; Azure allows 300"),
        ({"max": 1, "sets": [{"max": 1, "zones": [1]}]}, "westus3", "sets[0].zones: unknown key; did you mean zone?"),
        ({"max": 1, "sets": [{"zone": 1}]}, "westus3", "sets[0].max: is required"),
        ({"max": 1, "sets": [{"max": 1, "zone": 4}]}, "westus3", "sets[0].zone: found '4'"),
        ({"max": 1, "sets": [1]}, "westus3", "sets[0]: wanted keys and values"),
        ({"max": 0, "sets": [{"max": 0}] * 251}, "westus3", "sets: has 251"),
        ({"max": 1, "sets": [{"max": 1, "zone": 1}]}, "westus", "sets[0].zone: westus has no availability zones"),
    ],
)
def test_sets_that_cannot_be_are_refused(pool, location, says):
    (error,) = errors({"cluster.pools.p": H100 | pool}, location=location)
    assert error.startswith(f"cluster.pools.p.{says}")


@pytest.mark.parametrize(("given", "read"), [(0, "0"), ("3", "3"), (3.0, "3"), ("10 %", "10%"), ("100%", "100%")])
def test_max_unavailable_is_a_number_or_a_share(given, read):
    assert Pool(vmSize="Standard_E20ds_v5", max=1, maxUnavailable=given).max_unavailable == read


@pytest.mark.parametrize(
    ("given", "says"),
    [
        *(({"maxUnavailable": each}, "a whole number of nodes") for each in (-1, 0.05, True, "010", "all", [1])),
        ({"maxUnavailable": "101%"}, "at most 100%"),
        ({"gpuDriver": "610"}, "has no GPU"),
        ({"labels": {"kilonode/revision": "mine"}}, "is the node's revision"),
    ],
)
def test_a_setting_of_updates_that_cannot_work_is_refused(given, says):
    with pytest.raises(ValueError, match=says):
        Pool(vmSize="Standard_E20ds_v5", max=1, **given)
