"""A program's command line, as Go reads it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kilonode.core.quantities import boolean

# These use Go's own flag package, which takes one dash or two and no underscore for a dash. Kubernetes uses pflag.
_STANDARD_FLAGS = ("etcd", "containerd")


@dataclass(frozen=True)
class Program:
    name: str
    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    as_pod: bool = False
    unit: str | None = None
    """The systemd unit that starts it, unless a script or a kubelet does."""
    partial: bool = False
    """Whether it has more arguments than these, which the image or kubeadm gives it."""

    def flag(self, name: str) -> str | None:
        """The last value given. A flag without one is true. For a boolean flag, use `switch`."""
        return next(reversed(self._values(name)), None)

    def switch(self, name: str, default: bool) -> bool | None:
        """A boolean flag never takes the next word, so `--name false` is true. None if the program would exit."""
        given = [True if value is None else boolean(value) for value, _ in self._uses(name)]
        return None if None in given else [default, *given][-1]

    def is_off(self, name: str) -> bool:
        return self.switch(name, default=True) is False

    def listed(self, name: str) -> list[str]:
        """The items of a list flag, to which each use adds."""
        return [item.strip() for value in self._values(name) for item in value.split(",") if item.strip()]

    def mapped(self, name: str) -> dict[str, str]:
        """The pairs of a flag such as --feature-gates, where a key's last value holds."""
        pairs = (item.partition("=") for item in self.listed(name))
        return {key.strip(): value.strip() for key, _, value in pairs}

    def _values(self, name: str) -> list[str]:
        return [
            value if value is not None else "true" if following.startswith("-") else following
            for value, following in self._uses(name)
        ]

    def _uses(self, name: str) -> Iterator[tuple[str | None, str]]:
        """For each use of a flag, what follows its equals sign, and the next word."""
        standard = self.name in _STANDARD_FLAGS
        spellings = {f"--{name}", f"-{name}"} if standard or len(name) == 1 else {f"--{name}"}
        for argument, following in zip(self.arguments, [*self.arguments[1:], "-"], strict=False):
            if argument == "--":
                return
            key, equals, value = argument.partition("=")
            if (key if standard else key.replace("_", "-")) in spellings:
                yield value if equals else None, following
