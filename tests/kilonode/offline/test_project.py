import pytest
import yaml

from kilonode.core.errors import BadInput
from kilonode.offline.project import Project

CLEAN = "config:\n  sample:cluster:\n    zones: [1, 2]\n    version: '1.40'\n"
CLUSTER = {"zones": [1, 2], "version": "1.40"}


@pytest.fixture
def copied(tmp_path):
    """The config that the engine would be given."""

    def copy(text, *sets):
        (tmp_path / "Pulumi.yaml").write_text("name: sample\nconfig: {network: {value: {hub: a, spokes: {one: b}}}}\n")
        (tmp_path / "Pulumi.test.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        (tmp_path / "copy").mkdir()
        project = Project(tmp_path)
        project.copy(tmp_path / "copy", "test", project.settings("test", sets), tmp_path)
        document = yaml.safe_load((tmp_path / "copy/Pulumi.test.yaml").read_bytes())
        assert list(document) == ["encryptionsalt", "config"]
        return document["config"]

    return copy


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        f"---\n---\n{CLEAN}---\n",
        CLEAN.replace("sample:", ""),
        "secretsprovider: azurekeyvault://vault.invalid/keys/k\nencryptedkey: AAAA\n" + CLEAN,
        "encryptionsalt: v1:AAAA:v1:BBBB:CCCC\n" + CLEAN,
    ],
)
def test_a_file_as_users_save_it_reads_as_a_clean_one(copied, text):
    assert copied(text) == {"sample:cluster": CLUSTER}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("config:\n  a: 1\n b: 2\n", "Pulumi.test.yaml:3: "),
        ("config:\n\ta: 1\n", "Pulumi.test.yaml:2: "),
        ("config:\n  a:\u00a01\n  b: 2\n", "no-break space"),
        ("config:\n  a: 1\n  a: 2\n", "Pulumi.test.yaml:3: the key a is given twice"),
        (f"{CLEAN}---\n{CLEAN}", "Pulumi.test.yaml:6: a second YAML document"),
        ("- a\n", "Pulumi.test.yaml:1: expected a mapping"),
        ("config: [a]\n", "Pulumi.test.yaml:1: config must be a mapping"),
        (b"config: {a: caf\xe9}\n", "not UTF-8"),
        ("config: &a {b: *a}\n", "past the limit"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "past the limit"),
        ("a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)), "the limit"),
        ("a: " + "[" * 2000, "limit"),
        ("#" * 1_000_001, "larger than the limit"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_broken_file_is_refused_with_its_cause(copied, text, message):
    with pytest.raises(BadInput, match=message):
        copied(text)


@pytest.mark.parametrize(
    ("argument", "change"),
    [
        ("cluster.version=1.40", {"version": 1.4}),
        ('cluster.version="1.36"', {"version": "1.36"}),
        ("sample:cluster.version=null", {"version": None}),
        ("cluster.zones[0]=3", {"zones": [3, 2]}),
        ("cluster.zones[2]=3", {"zones": [1, 2, 3]}),
        ('cluster.sysctl["a.b=c"]=1', {"sysctl": {"a.b=c": 1}}),
        ("cluster.taints[0]=a=b:NoSchedule", {"taints": ["a=b:NoSchedule"]}),
        ("cluster.pool={max: 3, on: [é]}", {"pool": {"max": 3, "on": ["é"]}}),
    ],
)
def test_set_changes_one_value(copied, argument, change):
    assert copied(CLEAN, argument) == {"sample:cluster": CLUSTER | change}


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("=1", "expected PATH=VALUE"),
        ("cluster..zones=1", "expected PATH=VALUE"),
        ("cluster.sysctl[a.b]=1", "expected PATH=VALUE"),
        ("cluster.zones[5]=1", "past the end"),
        ("cluster.version.minor=1", "version is not a mapping"),
        ("cluster[0]=1", "cluster is not a list"),
        ("cluster.zones=[1", "not YAML"),
    ],
)
def test_a_malformed_set_is_refused(copied, argument, message):
    with pytest.raises(BadInput, match=message):
        copied(CLEAN, argument)


def test_set_starts_from_the_projects_value(copied):
    assert copied("", "network.spokes.two=c") == {"sample:network": {"hub": "a", "spokes": {"one": "b", "two": "c"}}}


def test_set_does_not_reach_through_an_alias(copied):
    config = copied("config: {pools: {a: &a {max: 1}, b: *a, c: {<<: *a, min: 0}}}", "pools.a.max=2")
    assert config["sample:pools"] == {"a": {"max": 2}, "b": {"max": 1}, "c": {"max": 1, "min": 0}}
