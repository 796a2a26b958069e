import pytest

from kilonode.core.model.boot.flags import Program


@pytest.mark.parametrize(
    ("name", "line", "value"),
    [
        ("kubelet", "--a-b false", True),
        ("kubelet", "--a-b=true --a_b=F", False),
        ("kubelet", "--a-b=no --a-b=false", None),
        ("kubelet", "--a-b=fAlse", None),
        ("kubelet", "-a-b=false", True),
        ("kubelet", "-- --a-b=false", True),
        ("etcd", "-a-b=false", False),
        ("etcd", "--a_b=false", True),
    ],
)
def test_a_boolean_flag_is_read_as_go_reads_it(name, line, value):
    assert Program(name, line.split()).switch("a-b", default=True) is value


def test_a_repeated_flag_adds_to_a_list_or_a_map_and_replaces_any_other_value():
    program = Program("kube-apiserver", ["--a=x=1,y=2", "--a", "x=3"])
    assert program.flag("a") == "x=3"
    assert program.listed("a") == ["x=1", "y=2", "x=3"]
    assert program.mapped("a") == {"x": "3", "y": "2"}
