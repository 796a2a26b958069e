from itertools import product

import pytest

from kilonode.agents.console import Errors

WORDS = ["".join(letters) for letters in product("ghijklmnop", repeat=3)]
REFUSED = "https://a.vault.azure.net/secrets/worker?api-version=7.4: The requested URL returned error: {}"


def test_an_error_comes_once_whatever_its_time_or_port_and_again_for_another_status():
    errors = Errors()
    dial = 'E0101 10:00:0{0}.12{0} 7{0} a.go:1] "Unable to register" err="read tcp 10.0.0.4:4{0}0{0}1: reset"'
    assert errors.pick([dial.format(1), dial.format(2), REFUSED.format(403)], 0) == [
        '"Unable to register" err="read tcp 10.0.0.4:41011: reset"',
        REFUSED.format(403),
    ]
    assert errors.pick([dial.format(3), REFUSED.format(403), REFUSED.format(404)], 0) == [REFUSED.format(404)]


@pytest.mark.parametrize(
    "line",
    [
        'I0101 10:00:00.1 7 a.go:1] "Attempting to register node"',
        '{"ts":1.5,"msg":"Attempting to register node","v":0}',
        '{"level":"info","ts":"2027-01-01T10:00:00Z","msg":"ready to serve"}',
        'time="2027-01-01T10:00:00Z" level=info msg="loading plugin"',
        'W0101 10:00:00.1 7 a.go:1] grpc: addrConn.createTransport failed to connect to {}: operation was canceled"',
        "kubelet.service: Scheduled restart job, restart counter is at 3.",
        "\tcontainer &Container{Name:train,Env:[]EnvVar{Name:KEY,Value:hunter2}}",
    ],
)
def test_routine_lines_and_quoted_objects_stay_off_the_console(line):
    assert Errors().pick([line], 0) == []


def test_a_flood_keeps_both_of_its_ends_is_bounded_and_leaves_room_for_a_later_cause():
    errors = Errors()
    assert errors.pick(WORDS, 0) == WORDS[:6] + WORDS[-6:]
    assert sum(len(errors.pick(WORDS, 0.9)) for _ in range(100)) == 24
    assert errors.pick([*WORDS, "the cause"], 1)[-1] == "the cause"


@pytest.mark.parametrize(
    "secret", ["abcdef.0123456789abcdef", "eyJhbGciOiJSUzI1NiJ9.eyJhdWQiOiJ4In0.c2ln-_", "Ab1+/" * 8 + "xyz="]
)
def test_what_looks_like_a_secret_is_masked(secret):
    assert Errors().pick([f"bad value '{secret}' here"], 0) == ["bad value '[secret]' here"]


def test_a_long_line_keeps_its_end_and_sends_the_terminal_no_command():
    (shown,) = Errors().pick([f"failed \x1b[2J é {'x ' * 5000}the cause"], 0)
    assert shown.startswith("failed ?[2J ? x") and shown.endswith("the cause") and len(shown) < 520
