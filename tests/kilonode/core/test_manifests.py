import json
import random

import pytest
import yaml

from kilonode.core import manifests
from kilonode.core.manifests import ManifestError, parse, read

TWO = "kind: A\ndata:\n  text: |\n    é\n    b\n---\nkind: B\n"
BODIES = [{"kind": "A", "data": {"text": "é\nb\n"}}, {"kind": "B"}]


def bodies(text):
    return [document.body for document in parse(text if isinstance(text, bytes) else text.encode(), "in.yaml")]


def test_each_object_knows_its_file_and_line(tmp_path):
    path = tmp_path / "two.yaml"
    path.write_text("# A comment\n" + TWO, encoding="utf-8")
    assert [(d.body, d.file, d.line) for d in read(path)] == [(BODIES[0], str(path), 2), (BODIES[1], str(path), 8)]


@pytest.mark.parametrize(
    "saved",
    [
        TWO.replace("\n", "\r\n"),
        TWO.encode("utf-8-sig"),
        TWO.replace("\n", "\r\n").encode("utf-16"),
        "---\n# Nothing\n---\n" + TWO + "---\n\n---\nnull\n...\n",
        json.dumps({"kind": "List", "items": BODIES}, indent="\t"),
        json.dumps({"kind": "List", "items": [{"kind": "List", "items": BODIES}]}, separators=(",", ":")),
    ],
)
def test_however_a_file_was_saved_it_reads_the_same(saved):
    assert bodies(saved) == BODIES


def test_the_items_of_a_list_have_their_own_lines_and_its_type():
    documents = parse(b"apiVersion: v1\nkind: PodList\nitems:\n- spec: {}\n- spec: {}\n", "in.yaml")
    assert [(d.body["apiVersion"], d.body["kind"], d.line) for d in documents] == [("v1", "Pod", 4), ("v1", "Pod", 5)]


def test_an_empty_list_holds_nothing_and_a_kind_that_only_ends_in_list_is_kept():
    assert bodies("kind: List\nitems:\n---\nkind: AllowList\nspec: {}\n") == [{"kind": "AllowList", "spec": {}}]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("2026-01-02T03:04:05Z", "2026-01-02T03:04:05Z"),
        ("2026-01-02", "2026-01-02"),
        ("12:30", "12:30"),
        ("=", "="),
        ("500m", "500m"),
        ("1.2.3", "1.2.3"),
        ("0644", 420),
        ("0o644", 420),
        ("1e3", 1000.0),
        ("-5", -5),
        ("yes", True),
        ("'yes'", "yes"),
        ("", None),
        ("{80: web}", {"80": "web"}),
    ],
)
def test_values_are_read_as_kubernetes_reads_them(written, value):
    found = bodies(f"value: {written}")[0]["value"]
    assert (found, type(found)) == (value, type(value))


def test_a_manifest_has_texts_booleans_numbers_and_merges_and_a_rule_file_keeps_its_text():
    text = b"value: [y, N, 1_000, 0b11, 0X1F, 0_10, 1_0.5, 1e400, 1-2, 'y', {x: 1, <<: [{x: 2}, {x: 3}]}]"
    expected = [True, False, 1000, 3, 31, 8, 10.5, "1e400", "1-2", "y", {"x": 2}]
    assert repr(parse(text, "in.yaml")[0].body["value"]) == repr(expected)
    as_typed = ["y", "N", "1_000", "0b11", "0X1F", "0_10", "1_0.5", "1e400", "1-2", "y", {"x": "1"}]
    assert parse(text, "in.yaml", as_text=True)[0].body["value"] == as_typed


def test_anchors_and_merges_are_followed():
    assert bodies("a: &a {x: 1, y: 1}\nb: &b {<<: *a, y: 2}\nc: {<<: *b, z: 3}")[0] == {
        "a": {"x": 1, "y": 1},
        "b": {"x": 1, "y": 2},
        "c": {"x": 1, "y": 2, "z": 3},
    }


def test_a_key_repeated_with_the_same_value_is_harmless():
    assert bodies("app: a\napp: a\nlabels: {x: [1]}\nlabels: {x: [1]}") == [{"app": "a", "labels": {"x": [1]}}]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: A\n  name: b\n", "in.yaml:2: is not valid YAML"),
        ("kind: A\n---\n- kind: B\n", "in.yaml:3: found a list"),
        ("kind: A\n---\nhello\n", "in.yaml:3: found a single value"),
        ("kind: List\nitems:\n- 3\n", "in.yaml:3: found a single value"),
        ("kind: List\nitems: 3\n", "in.yaml:1: the items of a List must be a list"),
        ("kind: A\nkind: B\n", "in.yaml:2: the key 'kind' is given twice; is a --- missing"),
        ("kind: A\nname: {{ .Values.name }}\n", "in.yaml:2: .*is this a template"),
        ("kind: A\nname: !!python/name:os.getcwd\n", "in.yaml:2: is not valid YAML"),
        ("kind: A\nname: !!set {a}\n", "in.yaml:2: is not valid YAML"),
        ("name: !!int x\n", "in.yaml:1: holds a value that does not fit"),
        ("name: !!map x\n", "in.yaml:1: "),
        ("kind: A\nname: café\n".encode("latin-1"), "in.yaml:2: is not UTF-8 text"),
        ("a: &a [*a]\n", "in.yaml:1: an alias names no finished anchor"),
        pytest.param(LAUGHS, "aliases expand past the limit", id="aliases"),
        pytest.param(CHAIN, "nested past the limit", id="nested-by-aliases"),
        pytest.param("a: " + "[" * 101 + "]" * 101, "in.yaml:1: is nested past the limit", id="nested"),
        pytest.param("- " * 100_000, "in.yaml:1: .*nest", id="deep-enough-to-crash"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_cause(text, message):
    with pytest.raises(ManifestError, match=message):
        bodies(text)


def test_an_error_quotes_no_value():
    with pytest.raises(ManifestError) as refused:
        bodies('password: "hunter2\n')
    assert "hunter2" not in str(refused.value)


def test_a_missing_file_a_folder_and_a_huge_file_are_refused(tmp_path):
    with (tmp_path / "huge.yaml").open("wb") as huge:
        huge.truncate(manifests.MAX_BYTES + 1)
    for name, cause in (("none.yaml", "No such file"), ("", "Is a directory"), ("huge.yaml", "limit of 64 MiB")):
        with pytest.raises(ManifestError, match=f"{tmp_path / name}: .*{cause}"):
            read(tmp_path / name)


@pytest.mark.parametrize("as_text", [False, True])
def test_a_damaged_file_gives_plain_data_or_our_error(as_text):
    chance = random.Random(1)
    whole = yaml.safe_dump({"kind": "List", "items": [BODIES[0], {"a": BODIES[0], "n": [1, 0.5, None]}]})
    pieces = [*"[]{}:-,&*!|>'\"#%\n\t\0 ", "<<: ", "!!map ", "!!seq ", "!!float ", "? ", "---\n", "*id001 ", "items: "]
    outcomes = set()
    for _ in range(2000):
        text = whole
        for at in chance.sample(range(len(whole)), 2):
            text = text[:at] + chance.choice(pieces) + text[at + chance.randrange(3) :]
        try:
            found = [document.body for document in parse(text.encode(), "in.yaml", as_text=as_text)]
        except ManifestError:
            outcomes.add("refused")
        else:
            assert json.loads(json.dumps(found)) == found
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


def test_json_s_escapes_give_the_text_that_was_written():
    body = {"emoji": "\N{MICROSCOPE}", "text": r"\ud83d\udd2c"}
    assert parse(json.dumps(body).encode(), "a.json")[0].body == body
