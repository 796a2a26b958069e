"""Where shares are placed, and which changes to them are refused."""

import random
import re
from collections import Counter

import pytest
import yaml

from kilonode.core.refusals.shares import Placement
from kilonode.core.shares import Shares

ROOM = {"h100": {"h100-0": 98, "h100-1": 98, "h100-2": 54}, "cpu": {"cpu": 10}}


def placed(room=ROOM, **asked):
    return Shares.place(room, {team: {"h100": own} if isinstance(own, int) else own for team, own in asked.items()})


def advice(before, after):
    """The `nodes` that each refusal prints, by team."""
    found = Placement(before).refusals(Placement(after))
    return {each.setting.split(".")[2]: yaml.safe_load(re.search("`nodes: (.*)`", each.reason)[1]) for each in found}


@pytest.mark.parametrize(
    ("asked", "where"),
    [
        ({"a": 64, "b": 64}, {"a": {"h100-0": 64}, "b": {"h100-1": 64}}),
        ({"b": 30, "a": 64}, {"a": {"h100-0": 64}, "b": {"h100-0": 30}}),
        ({"a": 40, "b": 64, "c": 96}, {"a": {"h100-2": 40}, "b": {"h100-1": 64}, "c": {"h100-0": 96}}),
        ({"a": 120}, {"a": {"h100-0": 98, "h100-1": 22}}),
        ({"a": 64, "b": {"h100-0": 50}}, {"a": {"h100-1": 64}, "b": {"h100-0": 50}}),
        ({"a": {"h100-2": 10, "h100": 5, "cpu": 2}}, {"a": {"h100-2": 15, "cpu": 2}}),
        ({"a": 0, "b": {}}, {"a": {}, "b": {}}),
    ],
)
def test_a_share_lies_in_as_few_fabrics_as_may_be(asked, where):
    assert placed(**asked).placed == where


def test_nodes_move_between_two_teams_with_no_refusal_where_nobody_is_shifted():
    assert advice(placed(a=64, b=64, c=54), placed(a=48, b=80, c=54)) == {}


def test_a_change_that_would_shift_a_third_team_prints_the_nodes_that_hold_it_still():
    assert advice(placed(a=96, b=48, c=48), placed(a=80, b=64, c=48)) == {
        "c": {"h100-1": 48},
        "b": {"h100-1": 48, "h100-0": 16},
    }


def test_a_team_that_names_another_fabric_moves_there():
    assert advice(placed(a=20), placed(a={"h100-2": 20})) == {}
    assert advice(placed(a={"h100-2": 20}), placed(a=20)) == {"a": {"h100-2": 20}}


def test_over_any_changes_no_share_is_shifted_unasked_and_the_advice_passes_at_once():
    def drawn(teams, room):
        cuts = sorted(chance.randrange(sum(room["h100"].values()) + 1) for _ in teams)
        return {team: end - start for team, start, end in zip(teams, [0, *cuts], cuts, strict=False)}

    chance, refused = random.Random(1), 0
    for _ in range(1000):
        room = {"h100": {f"h100-{index}": chance.randint(1, 12) for index in range(chance.randint(1, 5))}}
        was = drawn(chance.sample("abcde", 4), room)
        now = dict(was)
        giver, taker = chance.choice([*was]), chance.choice("abcde")
        moved = chance.randint(0, was[giver])
        now[giver] -= moved
        now[taker] = now.get(taker, 0) + moved
        before, after = placed(room, **was), placed(room, **now)
        if held := advice(before, after):
            refused, after = refused + 1, placed(room, **now | held)
            assert advice(before, after) == {}
        for team, nodes in now.items():
            old, new = Counter(before.placed.get(team)), Counter(after.placed[team])
            assert new.total() == nodes and (old <= new if nodes >= old.total() else new <= old)
        assert sum(map(Counter, after.placed.values()), Counter(after.unowned)) == after.flavors
    assert 100 < refused < 900
