"""What a machine's user data would write, run and mount."""

import re
import shlex
from dataclasses import dataclass, field, replace
from email import message_from_string
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any

from kilonode.core.model.boot import systemd
from kilonode.core.model.boot.flags import Program
from kilonode.core.model.resources import each, get, peek
from kilonode.core.model.text import assignments, decode, joined, load_yaml, split, without_comments

_PROGRAMS = {"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "cluster-autoscaler"}
_PROGRAMS |= {"kubelet", "containerd", "kubeadm", "kilonode-repair"}
_HEREDOC = re.compile(r"(?ms)^([^\n]*?)<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n(.*?)^\s*\2$")
_HEREDOC_TARGET = re.compile(r"(?:>|\btee(?: -a)?)\s*['\"]?(/[^\s'\"]+)")
_SHELLS = ("sh", "bash", "dash", "ash")


@dataclass
class UserData:
    files: dict[str, str] = field(default_factory=dict)
    scripts: list[str] = field(default_factory=list)
    fstab: list[list[Any]] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    parts: list[Any] = field(default_factory=list)
    """Each cloud-config as data, and each script as text."""

    def add(self, text: str) -> None:
        """Takes a cloud-config, a shell script, or a MIME archive of them."""
        self.texts.append(text := text.replace("\r\n", "\n").lstrip())
        if text.lower().startswith(("content-type:", "mime-version:")):
            for part in message_from_string(text).walk():
                if isinstance(payload := part.get_payload(decode=True), bytes):
                    self.add(decode(payload, "text"))
        elif text.startswith(("#cloud-config", "## template")):
            for config in load_yaml(text):
                self.parts.append(config)
                self._add_cloud_config(config)
        else:
            self.parts.append(text)
            self._add_script(text)

    def _add_cloud_config(self, config: Any) -> None:
        for entry in each(config, "write_files"):
            path, content = str(get(entry, "path")), get(entry, "content", default="")
            text = decode(content if isinstance(content, bytes) else str(content), str(get(entry, "encoding")))
            self.files[path] = (self.files.get(path, "") if get(entry, "append") else "") + text
        for command in each(config, "bootcmd") + each(config, "runcmd"):
            self._add_script(shlex.join(map(str, command)) if isinstance(command, list) else str(command))
        if get(config, "power_state", "mode") == "reboot":
            self.scripts.append("reboot")
        # A row without a mount point turns that device's default mount off.
        self.fstab += [[*row, None] for row in each(config, "mounts") if isinstance(row, list) and row]

    def _add_script(self, text: str) -> None:
        for before, _, after, body in _HEREDOC.findall(text):
            if target := _HEREDOC_TARGET.search(f"{before} {after}"):
                self.files[target[1]] = body
        self.scripts.append(_HEREDOC.sub("", text))

    @property
    def text(self) -> str:
        """As cloud-init gets it."""
        return self.texts[0]

    @cached_property
    def units(self) -> dict[str, systemd.Unit]:
        """Each systemd unit's settings, whether or not anything starts it."""
        return systemd.read(self.files)

    def followed(self, script: str) -> str:
        """A script without comments, and then the files that it names, and those that they name."""
        unread, script = dict(self.files), without_comments(script)
        while named := [path for path in unread if re.search(rf"{re.escape(path)}(?![\w./-])", script)]:
            script += "".join(f"\n{without_comments(unread.pop(path))}" for path in named)
        return script

    @cached_property
    def boot_scripts(self) -> list[str]:
        """What cloud-init runs, with the scripts that those call."""
        dropped = [text for path, text in self.files.items() if path.startswith("/var/lib/cloud/scripts/")]
        return [self.followed(script) for script in [*dropped, *self.scripts]]

    @cached_property
    def commands(self) -> list[Program]:
        """Everything in a unit or a boot script. `Machine.commands` has those that run."""
        found = [
            replace(program, unit=name)
            for name, unit in self.units.items()
            for line in unit.get("ExecStart", [])
            for program in _programs(line, self._environment(unit))
        ]
        return found + [program for script in self.scripts for program in _in_script(script, {})]

    @cached_property
    def programs(self) -> dict[str, Program]:
        """The parts of a cluster that the machine is set up for. `Machine.runs` says whether one is started."""
        found = {p.name: p for p in self.commands if p.name in _PROGRAMS and not p.flag("version")}
        for name, unit in self.units.items():
            # A drop-in for a unit that the image holds, or a unit that starts it through a script.
            if (stem := name.removesuffix(".service")) in _PROGRAMS:
                found.setdefault(stem, Program(stem, [], self._environment(unit), unit=name, partial=True))
        for path, text in self.files.items():
            if re.search(r"\bkind\W+KubeletConfiguration", text):
                found.setdefault("kubelet", Program("kubelet", [f"--config={path}"], partial=True))
            if "/kubernetes/manifests/" in path:
                for container in (c for pod in load_yaml(text) for c in each(pod, "spec", "containers")):
                    if program := in_container(container):
                        found.setdefault(program.name, program)
        if kubeadm := found.pop("kubeadm", None):
            control_plane = "init" in kubeadm.arguments or kubeadm.flag("control-plane")
            for name in ("etcd", "kube-apiserver") if control_plane else ():
                found.setdefault(name, Program(name, [], as_pod=True, partial=True))
            found.setdefault("kubelet", Program("kubelet", [], partial=True))
        return found

    def _environment(self, unit: systemd.Unit) -> dict[str, str]:
        pairs = [word.partition("=")[::2] for line in unit.get("Environment", []) for word in split(line)]
        for path in unit.get("EnvironmentFile", []):
            pairs += [(key, value.strip("\"'")) for key, value in assignments(self.files.get(path.lstrip("-"), ""))]
        return dict(pairs)


@lru_cache(maxsize=64)
def read(*encoded: str) -> UserData:
    """From texts in base64, or else a ValueError. Cached, because the sets of a pool share their user data."""
    user_data = UserData()
    for text in encoded:
        user_data.add(decode(text, "base64"))
    return user_data


def in_container(container: Any) -> Program | None:
    variables = {str(peek(entry, "name")): peek(entry, "value") for entry in peek(container, "env") or []}
    environment = {name: str(value) for name, value in variables.items() if value is not None}
    words = [
        re.sub(r"\$\((\w+)\)", lambda variable: environment.get(variable[1], variable[0]), str(word))
        for word in each(container, "command") + each(container, "args")
    ]
    if script := _shell_script(words):
        inside = (program for program in _in_script(script, environment) if program.name in _PROGRAMS)
        if program := next(inside, None):
            return replace(program, as_pod=True)
    image = str(get(container, "image", default="")).partition("@")[0].rpartition("/")[2].partition(":")[0]
    names = (*(PurePosixPath(word).name for word in words[:1]), re.sub("-(amd|arm)64$", "", image))
    name = next((name for name in names if name in _PROGRAMS), None)
    return Program(name, words, environment, as_pod=True) if name else None


def _shell_script(words: list[str]) -> str | None:
    """What `sh -c` runs. The words after it are the shell's own."""
    if words and PurePosixPath(words[0]).name in _SHELLS:
        return next((script for option, script in pairwise(words) if re.fullmatch(r"-[a-z]*c[a-z]*", option)), None)
    return None


def _in_script(script: str, environment: dict[str, str]) -> list[Program]:
    lines = re.findall(r"""(?:"[^"\n]*"|'[^'\n]*'|[^;\n])+""", joined(script).replace("&&", ";"))
    return [program for line in lines for program in _programs(re.sub(r"\s#[^'\"]*$", "", line), environment)]


def _programs(line: str, environment: dict[str, str]) -> list[Program]:
    words = split(re.sub(r"\$\{?(\w+)\}?", lambda variable: environment.get(variable[1], variable[0]), line))
    while words and (PurePosixPath(words[0]).name in ("sudo", "exec", "nohup", "env") or "=" in words[0]):
        words.pop(0)
    if not words:
        return []
    words[0] = words[0].lstrip("-@+!:")
    if script := _shell_script(words):
        return _in_script(script, environment)
    partial = any(word.startswith("$") for word in words)
    return [Program(PurePosixPath(words[0]).name, words, environment, partial=partial)]
