"""Runs on every machine until it is up, and copies the errors of the units that are not to the serial console.

Azure keeps that console, and shows it without SSH. journald could write there itself, but would wait for the slow line.
"""

import re
import ssl
import subprocess
import sys
import time
from collections.abc import Iterable
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

_ROUND_SECONDS = 5
# For each unit. The line carries about 11 kB a second.
_LINES_A_ROUND, _LINES_AT_FIRST, _LINES_A_MINUTE = 12, 36, 2
_WIDTH = 500
# An indented line is usage text, a stack trace or an object's content.
_ROUTINE = re.compile(
    r'^(\s|$|I\d{4} |Flag --|(Start|Stopp|Finish)(ing|ed) )|level"?[:=]"?(info|debug)|"v":\d'
    r"|\.service: (Scheduled restart|Consumed|Deactivated|Failed with result|Referenced but unset)"
    r"|Skipping API |createTransport failed.* canceled"
)
_HEADER = re.compile(r'^[WEF]\d{4} [^]]*\] |^time="[^"]*" |"ts":"[^"]*",')
# A join token, a JSON web token, and a key in base64.
_SECRET = re.compile(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b|eyJ[\w.-]{20,}|[A-Za-z0-9+/]{43,}=*")
# Times, ports, ids and counts make no new error. An HTTP status does.
_VARYING = re.compile(r"(?<=error: )([45]\d\d)\b|[\da-f]*\d[\da-f]*")


class Errors:
    """Of one unit: each once, and of too many the first and the last, since a program's cause is at either end."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def pick(self, lines: Iterable[str], minutes: float) -> list[str]:
        new: dict[str, str] = {}
        for line in (_shown(line) for line in lines if not _ROUTINE.search(line)):
            if (key := _VARYING.sub(r"\1", line)) not in self._said:
                new.setdefault(key, line)
        room = min(_LINES_A_ROUND, _LINES_AT_FIRST + int(minutes) * _LINES_A_MINUTE - len(self._said))
        keys = [*new]
        del keys[room // 2 : max(len(keys) - (room + 1) // 2, 0)]
        self._said.update(keys)
        return [new[key] for key in keys]


def _shown(line: str) -> str:
    line = re.sub("[^ -~]", "?", _SECRET.sub("[secret]", _HEADER.sub("", line)))
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH // 2]} ... {line[-_WIDTH // 2 :]}"


def _output(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, errors="replace", check=False).stdout


def _is_ready(port: int) -> bool:
    try:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations("/etc/kilonode/secrets/ca.crt")
        connection = HTTPSConnection("127.0.0.1", port, timeout=_ROUND_SECONDS, context=tls)
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False


def _say(text: str) -> None:
    with Path("/dev/console").open("w", encoding="ascii") as console:
        print(f"kilonode: {time.strftime('%T')} {text}", file=console)


class Unit:
    def __init__(self, name: str, api_port: int) -> None:
        self.name, self._api_port = name, api_port
        self._errors, self._invocation, self._is_up = Errors(), "", False

    def look(self, minutes: float) -> bool:
        """Reports its new errors, and returns whether the boot waits for it."""
        # For good, since the errors of a running kubelet or API server quote people's pods.
        if self._is_up:
            return False
        shown = _output("systemctl", "show", "--property=ActiveState,SubState,InvocationID,Job,NRestarts", self.name)
        state = dict(line.split("=", 1) for line in shown.splitlines())
        if state["ActiveState"] == "inactive" and not state["Job"]:
            # Nothing has asked for it, or what it needs has failed, and that is reported.
            return False
        lines = self._judge(state)
        for line in [] if self._is_up else self._errors.pick(lines, minutes):
            _say(f"{self.name}: {line}")
        return not self._is_up

    def _judge(self, state: dict[str, str]) -> list[str]:
        """Notes whether it is up, and returns the lines that may say why not. None of them is from after it was."""
        is_active = state["ActiveState"] == "active"
        if self.name == "kubelet":
            lines = self._log()
            self._is_up = any("Successfully registered node" in line for line in lines)
            # Without a certificate it fails at a dozen other things.
            crashes = not is_active or state["NRestarts"] != "0"
            return [line for line in lines if crashes or re.search("certificate|register node", line)]
        if self.name == "kube-apiserver":
            lines = self._log()
            self._is_up = _is_ready(self._api_port)
            return lines
        # One that keeps crashing is active for moments.
        self._is_up = is_active and (state["SubState"] == "exited" or state["InvocationID"] == self._invocation)
        self._invocation = state["InvocationID"] if is_active else ""
        return [] if is_active else self._log()

    def _log(self) -> list[str]:
        """Since the last call."""
        cursor = f"--cursor-file=/run/kilonode-console/{self.name}"
        return _output("journalctl", "--boot", "--quiet", "--output=cat", f"--unit={self.name}", cursor).splitlines()


def main() -> None:
    # Packages keep their units elsewhere, and have only links here.
    files = sorted(path for path in Path("/etc/systemd/system").glob("*[!@].service") if not path.is_symlink())
    units = [Unit(path.stem, int(sys.argv[1])) for path in files if path.stem != "kilonode-console"]
    began, before = time.monotonic(), None
    while before != []:
        time.sleep(_ROUND_SECONDS)
        awaited = [unit.name for unit in units if unit.look((time.monotonic() - began) / 60)]
        if awaited != before:
            _say(f"waiting for {', '.join(awaited)}" if awaited else "up")
        before = awaited


if __name__ == "__main__":
    main()
