import pytest

from kilonode.core.model.boot.systemd import Boot, read

FOLDER = "/etc/systemd/system"
INSTALL = "[Install]\nWantedBy=multi-user.target\n"
UNITS = {
    "a.service": f"[Unit]\nWants=wanted.service\nRequires=needed.service\nAfter=after.service\n{INSTALL}",
    "wanted.service": "[Unit]\nRequiresMountsFor=/srv/disk/a\n",
    "needed.service": "[Service]\nWants=misplaced.service\n",
    "after.service": INSTALL,
    "misplaced.service": "[Service]\nWantedBy=multi-user.target\n",
    "srv-disk.mount": "[Mount]\nWhere=/srv/disk\n",
    "job.timer": "[Timer]\nOnCalendar=hourly\n[Install]\nWantedBy=timers.target\n",
    "job.service": "[Service]\nExecStart=/bin/true\n",
    "rescue.service": "[Install]\nWantedBy=rescue.target\n",
}
FILES = {f"{FOLDER}/{name}": text for name, text in UNITS.items()}
A = {"a.service", "wanted.service", "needed.service", "srv-disk.mount"}
JOB = {"job.timer", "job.service"}
SCRIPTS = [
    ("systemctl enable --now a", A, A),
    ("systemctl enable a", set(), A),
    ("systemctl start a", A, set()),
    ("# systemctl enable --now a", set(), set()),
    ("systemctl enable a && reboot", A, A),
    ("systemctl enable --now a; systemctl disable --now a", set(), set()),
    ("systemctl mask wanted; systemctl --now enable a", *[{"a.service", "needed.service"}] * 2),
    ("systemctl mask needed; systemctl enable --now a", set(), {"a.service"}),
    ("systemctl enable misplaced rescue", set(), set()),
    ("systemctl enable --now job.timer", JOB, JOB),
    ("for unit in job.timer; do systemctl enable --now $unit; done", JOB, JOB),
    (f"ln -s {FOLDER}/job.timer {FOLDER}/timers.target.wants/", set(), JOB),
    (f"ln -s /dev/null {FOLDER}/job.service; systemctl start job.timer", {"job.timer"}, set()),
]


@pytest.mark.parametrize(("script", "first", "later"), SCRIPTS)
def test_a_unit_runs_if_something_starts_it(script, first, later):
    boot = Boot(FILES, [], [script], [])
    assert (boot.first & UNITS.keys(), boot.later & UNITS.keys()) == (first, later)


def test_a_bake_or_a_run_command_can_start_a_unit_too():
    assert Boot(FILES, ["systemctl enable a"], [], []).lapse("needed.service") is None
    assert Boot(FILES, [], [], ["sudo systemctl enable --now a"]).lapse("a.service") is None
    assert Boot({f"{FOLDER}/kubelet.service.d/a.conf": "[Service]\n"}, [], [], []).lapse("kubelet.service") is None


def test_etc_hides_the_packages_unit_and_drop_ins_come_last():
    files = {
        f"{FOLDER}/a.service": "[Service]\nExecStart=etc\nUser=a\n",
        "/usr/lib/systemd/system/a.service": "[Service]\nExecStart=package\nGroup=a\n",
        "/usr/lib/systemd/system/a.service.d/2.conf": "[Service]\nExecStart=\nExecStart=second\n",
        f"{FOLDER}/a.service.d/1.conf": "[Service]\nExecStart=\nExecStart=first\n",
    }
    assert read(files) == {"a.service": {"ExecStart": ["second"], "User": ["a"]}}
