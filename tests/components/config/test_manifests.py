import pytest

from kilonode.components.config.manifests import load

CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"


@pytest.fixture
def load_texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*texts):
        for index, text in enumerate(texts):
            if text is not None:
                (tmp_path / f"{index}.yaml").write_text(text)
        return load([f"{index}.yaml" for index in range(len(texts))])

    return run


def test_objects_come_in_the_order_of_their_files(load_texts):
    objects, errors = load_texts(CONFIG_MAP, CONFIG_MAP.replace("a}", "a, namespace: other}"))
    assert ([body["metadata"] for body in objects], errors) == (
        [{"name": "a"}, {"name": "a", "namespace": "other"}],
        [],
    )


def test_what_a_server_added_to_an_exported_object_is_dropped(load_texts):
    exported = CONFIG_MAP.replace("a}", "a, uid: u, resourceVersion: '7', creationTimestamp: null}") + "status: {}\n"
    assert load_texts(exported) == load_texts(CONFIG_MAP)


def test_kubectls_copy_of_a_secret_is_dropped(load_texts):
    annotations = "annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2, team: a}"
    (secret,), _ = load_texts(f"apiVersion: v1\nkind: Secret\nmetadata: {{name: a, {annotations}}}\n")
    assert secret["metadata"]["annotations"] == {"team": "a"}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (None, "1.yaml: cannot be read"),
        ("# Nothing\n---\n", "1.yaml: holds no Kubernetes objects"),
        ("a: [\n", "1.yaml:2: is not valid YAML"),
        (CONFIG_MAP.replace("apiVersion: v1\n", ""), "1.yaml:1: has no apiVersion"),
        (CONFIG_MAP.replace("kind: ConfigMap\n", ""), "1.yaml:1: has no kind"),
        (CONFIG_MAP.replace("ConfigMap", "configmap"), "1.yaml:1: kind is 'configmap'"),
        (CONFIG_MAP.replace("name", "generateName"), "1.yaml:1: has no metadata.name"),
        (CONFIG_MAP.replace("{name: a}", "a"), "1.yaml:1: has no metadata.name"),
        (CONFIG_MAP.replace("a}", "7}"), "1.yaml:1: metadata.name is 7"),
        (CONFIG_MAP.replace("a}", "b, labels: {version: 1}}"), "1.yaml:1: metadata.labels must map names to text"),
        (CONFIG_MAP.replace("a}", "a, namespace: default}"), "1.yaml:1: ConfigMap a is already given at 0.yaml:1"),
    ],
)
def test_an_error_names_its_key_file_and_cause(load_texts, text, error):
    _, (found,) = load_texts(CONFIG_MAP, text)
    assert found.startswith(f"cluster.manifests[1]: {error}")


def test_all_errors_come_at_once(load_texts):
    _, errors = load_texts(None, CONFIG_MAP, "kind: Pod\n")
    assert [error.partition(":")[0] for error in errors] == ["cluster.manifests[0]"] + ["cluster.manifests[2]"] * 2


@pytest.fixture
def load_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files):
        (tmp_path / "addons").mkdir(exist_ok=True)
        for name, text in files.items():
            (tmp_path / "addons" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "addons" / name).write_text(text)
        objects, errors = load(["addons"])
        return [body["metadata"]["name"] for body in objects], errors

    return run


def named(name, rest=""):
    return CONFIG_MAP.replace("a}", f"{name}{rest}}}")


def test_a_folder_gives_its_yaml_and_json_by_name_and_nothing_hidden(load_folder):
    files = {
        "z.YML": named("z"),
        "chart/templates/b.yaml": named("b"),
        "chart/templates/off.yaml": "---\n# Source: chart/templates/off.yaml\n",
        "chart/crds/a.json": '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}',
    }
    passed_over = dict.fromkeys(["README.md", "z.yaml~", "._z.yaml", ".git/config.yaml"], "[")
    assert load_folder(files | passed_over) == (["a", "b", "z"], [])


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({}, "addons: holds no Kubernetes objects"),
        ({"a.yaml": "", "notes.txt": "a"}, "addons: holds no Kubernetes objects"),
        ({"a.yaml": CONFIG_MAP, "web/Chart.yaml": "name: web"}, "addons/web: is a chart"),
        ({"a.yaml": CONFIG_MAP, "kustomization.yaml": ""}, "addons: is a kustomization"),
        ({"a.yaml": CONFIG_MAP, "b/a.yaml": CONFIG_MAP}, "addons/b/a.yaml:1: ConfigMap a is already given"),
        ({"a.yaml": CONFIG_MAP, "b.yaml": "a: ["}, "addons/b.yaml:2: is not valid YAML"),
    ],
)
def test_an_error_in_a_folder_names_its_place(load_folder, files, error):
    _, (found,) = load_folder(files)
    assert found.startswith(f"cluster.manifests[0]: {error}")


def test_a_link_is_followed_once_and_a_broken_one_is_an_error(load_folder, tmp_path):
    load_folder({"a.yaml": CONFIG_MAP})
    (tmp_path / "addons/loop").symlink_to(".")
    assert load_folder({}) == (["a"], [])
    (tmp_path / "addons/shared").symlink_to("../gone")
    assert load_folder({})[1] == ["cluster.manifests[0]: addons/shared: cannot be read: No such file or directory"]


def test_an_empty_path_is_not_the_whole_project():
    assert load([""]) == ([], ["cluster.manifests[0]: is empty; wanted a file or a folder"])


def test_of_a_charts_hooks_only_those_of_an_install_or_an_upgrade_are_deployed(load_folder):
    hooks = {"a": "pre-delete", "b": "test", "c": "post-delete, post-install", "d": "pre-upgrade", "e": "post-rollback"}
    files = {f"{name}.yaml": named(name, f", annotations: {{helm.sh/hook: '{hook}'}}") for name, hook in hooks.items()}
    assert load_folder(files) == (["c", "d"], [])
