"""systemd's units, and which of them a machine's commands get started."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatch
from pathlib import PurePosixPath

from kilonode.core.model.text import assignments, joined, split

Unit = dict[str, list[str]]

_TYPES = "service|mount|timer|socket|path|target"
_FOLDERS = ("/lib", "/usr/lib", "/usr/local/lib", "/run", "/etc")  # A later one hides an earlier one's file.
_FILE = re.compile(rf"({'|'.join(_FOLDERS)})/systemd/system/([^/]+?\.(?:{_TYPES}))(?:\.d/([^/]+\.conf))?")
_NEEDS = ("Requires", "BindsTo")
_PULLS = ("Wants", "Upholds", *_NEEDS)
_INSTALLS = ("WantedBy", "RequiredBy", "UpheldBy")
_SECTIONS = dict.fromkeys((*_PULLS, "RequiresMountsFor"), "Unit") | dict.fromkeys((*_INSTALLS, "Also"), "Install")
_AT_BOOT = (
    "default graphical multi-user basic sysinit timers sockets paths local-fs remote-fs network-online cloud-init"
)
_BOOT_TARGETS = {f"{name}.target" for name in _AT_BOOT.split()}
_STARTS = ("start", "restart", "reload-or-restart")
_SENT = re.compile(r"(?m)(?:^|&& |; )(?:sudo )?(systemctl (?:--\S+ )*(?:enable|start|restart) [^\n;&|$]*)")
_ORDER = re.compile(r"(?m)(?:^|[\s;&|({/'\"])(systemctl|service|ln|reboot|shutdown)\b([^\n;&|)]*)")


def read(files: Mapping[str, str]) -> dict[str, Unit]:
    """Each unit's settings, with its drop-ins applied. A setting in the wrong section is ignored."""
    named = sorted(filter(None, map(_FILE.fullmatch, files)), key=lambda match: _FOLDERS.index(match[1]))
    texts = {(match[2], match[3] or ""): files[match[0]] for match in named}
    units: dict[str, Unit] = {}
    for (name, _), text in sorted(texts.items()):
        unit, own = units.setdefault(name, {}), name.rpartition(".")[2].capitalize()
        parts = re.split(r"(?m)^\s*\[(\w+)\]\s*$", text)
        for section, body in zip(parts[1::2], parts[2::2], strict=True):
            for key, value in assignments(body):
                # An empty value clears a list, but takes no dependency away.
                if section == _SECTIONS.get(key, own) and (value or key not in _PULLS):
                    unit[key] = [*unit.get(key, []), value] if value else []
    return units


class Boot:
    """What runs on a machine, given the scripts that built its image, those of its first boot, and any sent later.

    Those sent later are mostly procedures, with stops and variables that cannot be followed. They only start units.
    """

    def __init__(self, files: Mapping[str, str], baked: list[str], scripts: list[str], sent: list[str]) -> None:
        self._units = read(files)
        written = {match[2]: files[match[0]] for match in map(_FILE.fullmatch, files) if match and not match[3]}
        self.masked = {name for name, text in written.items() if not text}
        self._links: dict[str, set[str]] = defaultdict(set)
        """For each enabled unit, those that want it."""
        self._started: set[str] = set()
        self._stopped: set[str] = set()
        self.reboots = False
        # With only a drop-in here, the unit is the image's, and so is its enabling.
        for name in self._units.keys() - written.keys():
            self._links[name].add("multi-user.target")
        self._disabled: set[str] = set()
        for script in baked:
            self._run(script)
        self._started, self._stopped, self.reboots = self._closure(_BOOT_TARGETS) - _BOOT_TARGETS, set(), False
        for script in scripts:
            self._run(script)
        for script in sent:
            self._run("\n".join(_SENT.findall(joined(script))))
        self.later = self._closure(_BOOT_TARGETS)
        """The units that a reboot starts."""
        self.first = self.later if self.reboots else self._closure(self._started, self._stopped)
        """Those that run once the first boot is over. Enabling a unit does not start it."""

    def starts(self, unit: str) -> bool:
        return unit in self.first or unit in self.later

    def is_turned_off(self, unit: str) -> bool:
        """Unlike a unit that nothing here starts, which the image may have enabled."""
        return not self.starts(unit) and (unit in self.masked or unit in self._disabled)

    def lapse(self, unit: str) -> str | None:
        """Why a unit does not run on every boot, if it does not."""
        if unit in self.masked:
            return f"{unit} masked"
        if unit not in self.later:
            return f"{unit} {'started, but not enabled for later boots' if unit in self.first else 'never started'}"
        return None if unit in self.first else f"{unit} enabled, but not started until a reboot"

    def activated(self, name: str) -> str | None:
        """The service of a timer, socket or path. systemd refuses a timer that names no time."""
        stem, _, kind = name.rpartition(".")
        unit = self._units.get(name, {})
        timed = kind == "timer" and any(key.startswith("On") and values for key, values in unit.items())
        if not (timed or kind in ("socket", "path")):
            return None
        return (unit.get("Unit") or unit.get("Service") or [f"{stem}.service"])[-1]

    def _run(self, script: str) -> None:
        for command, rest in _ORDER.findall(joined(script)):
            options = [word for word in split(rest) if word.startswith("-")]
            words = [word.strip("'\"") for word in split(rest) if not word.startswith("-")]
            if command == "systemctl" and words:
                for name in self._named(words[1:], script):
                    self._order(words[0], name, now="--now" in options)
            elif command == "service" and len(words) > 1:
                self._order(words[1], f"{words[0]}.service", now=False)
            elif command == "ln" and len(words) == 2:
                self._link(*map(PurePosixPath, words))
            restarts = command == "reboot" or (command == "shutdown" and "-r" in options)
            self.reboots |= restarts or (command == "systemctl" and words == ["reboot"])

    def _named(self, words: list[str], script: str) -> Iterator[str]:
        for word in words:
            if "$" in word:  # As in a loop over units, which the script names somewhere.
                said = set(re.findall(r"[\w@.-]+", script))
                yield from (name for name in self._units if said & {name, name.removesuffix(".service")})
            elif "*" in word:
                yield from (name for name in self._units if fnmatch(name, word))
            else:
                yield _template(PurePosixPath(word).name + ("" if re.search(rf"\.({_TYPES})$", word) else ".service"))

    def _order(self, verb: str, name: str, now: bool) -> None:
        if verb in ("enable", "reenable"):
            for each in (name, *self._listed(name, "Also")):
                # A unit that is not here is the image's, and is taken to have an [Install] section.
                self._links[each].update(self._listed(each, *_INSTALLS) if each in self._units else _BOOT_TARGETS)
        elif verb == "disable":
            self._links.pop(name, None)
            self._disabled.add(name)
        elif verb in ("mask", "unmask"):
            self.masked = self.masked | {name} if verb == "mask" else self.masked - {name}
        if verb in _STARTS or (now and verb in ("enable", "reenable")):
            self._started.add(name)
            self._stopped -= self._closure([name])
        elif verb == "stop" or (now and verb == "disable"):
            self._stopped.add(name)

    def _link(self, target: PurePosixPath, link: PurePosixPath) -> None:
        folder = link if link.suffix in (".wants", ".requires") else link.parent
        if str(target) == "/dev/null":
            self.masked.add(link.name)
        elif folder.suffix in (".wants", ".requires"):
            self._links[target.name].add(folder.stem)

    def _listed(self, name: str, *keys: str) -> list[str]:
        unit = self._units.get(name, {})
        return [_template(word) for key in keys for line in unit.get(key, []) for word in line.split()]

    def _closure(self, roots: Iterable[str], stopped: Iterable[str] = ()) -> set[str]:
        """A unit that needs a masked one cannot be started. If it is only wanted, it starts, but pulls in no other."""
        found, barred = set(), {*stopped, *self.masked}
        waiting = [name for name in roots if not self._fails(name, set())]
        while waiting:
            if (name := waiting.pop()) in found or name in barred:
                continue
            found.add(name)
            if not self._fails(name, set()):
                waiting += [*self._listed(name, *_PULLS), *filter(None, [self.activated(name)]), *self._mounts(name)]
                waiting += [unit for unit, wanters in self._links.items() if name in wanters]
        return found

    def _fails(self, name: str, seen: set[str]) -> bool:
        seen.add(name)
        needed = self._listed(name, *_NEEDS)
        return name in self.masked or any(self._fails(other, seen) for other in needed if other not in seen)

    def _mounts(self, name: str) -> Iterator[str]:
        for path in self._listed(name, "RequiresMountsFor"):
            for mount, unit in self._units.items():
                if any(PurePosixPath(path).is_relative_to(point) for point in unit.get("Where", [])):
                    yield mount


def _template(name: str) -> str:
    """The file that an instance such as etcd@main.service comes from."""
    return re.sub(r"@[^/]*(\.\w+)$", r"@\1", name)
