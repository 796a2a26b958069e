import fcntl
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kilonode.core import cache


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_concurrent_runs_fill_a_folder_once():
    filled = []

    def fill(folder):
        filled.append(folder)
        (folder / "file").write_text("x" * 1_000_000)

    with ThreadPoolExecutor(8) as threads:
        sizes = set(threads.map(lambda _: (cache.folder("a", fill) / "file").stat().st_size, range(8)))
    assert (len(filled), sizes) == (1, {1_000_000})


def test_a_failed_fill_leaves_nothing_for_the_next_run():
    def fail(folder):
        (folder / "half").touch()
        raise KeyError

    with pytest.raises(KeyError):
        cache.folder("a", fail)
    assert not (cache.folder("a", lambda _: None) / "half").exists()


def age(name, days):
    os.utime(cache.root() / f"{name}.lock", (time.time() - days * 24 * 3600,) * 2)


def left_by_another_run(name, days):
    fill = f"from kilonode.core import cache; cache.folder({name!r}, lambda folder: (folder / 'bin').mkdir())"
    subprocess.run([sys.executable, "-c", fill], check=True)
    age(name, days)
    return cache.root() / name


def outlives_a_new_folder(path):
    cache.folder(f"hubs/new-{time.monotonic_ns()}", lambda _: None)
    return (path / "bin").exists()


@pytest.mark.parametrize(
    ("name", "days", "stays"),
    [
        *((f"{kind}/a", 15, False) for kind in ("go", "hubs", "pyc", "rehearsal", "revisions")),
        ("rehearsal/a", 13, True),
        ("conda/a", 400, True),
    ],
)
def test_a_folder_is_pruned_after_two_weeks_without_use(name, days, stays):
    assert outlives_a_new_folder(left_by_another_run(name, days)) == stays


def test_a_use_starts_the_two_weeks_again():
    path = left_by_another_run("go/a", 15)
    subprocess.run([sys.executable, "-c", "from kilonode.core import cache; cache.folder('go/a', None)"], check=True)
    assert outlives_a_new_folder(path)


def test_a_folder_stays_for_as_long_as_another_run_holds_it():
    path = left_by_another_run("rehearsal/a", 0)
    use = "from kilonode.core import cache; cache.folder('rehearsal/a', None); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", use], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        age("rehearsal/a", 15)
        assert outlives_a_new_folder(path)
        run.communicate(b"\n")
    assert not outlives_a_new_folder(path)


def test_a_half_filled_folder_stays_only_while_it_is_being_filled():
    path = left_by_another_run("go/a", 15)
    (path / ".complete").unlink()
    with path.with_name("a.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert outlives_a_new_folder(path)
    assert not outlives_a_new_folder(path)


def test_programs_stay_that_are_on_the_path_or_given_by_their_folder(monkeypatch):
    installed = left_by_another_run("go/cli", 0)
    given = left_by_another_run("go/binaries", 15)
    age("go/cli", 15)
    monkeypatch.setenv("PATH", str(installed / "bin"), prepend=os.pathsep)
    cache.hold(given / "bin")
    assert outlives_a_new_folder(installed) and outlives_a_new_folder(given)


def test_a_folder_that_has_lost_its_marker_is_filled_again_once():
    filled = []
    (cache.folder("a", filled.append) / ".complete").unlink()
    for _ in range(2):
        cache.folder("a", filled.append)
    assert len(filled) == 2
