"""Self-managed Kubernetes clusters on Azure: the program, its rules and the `kilonode` command."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class _Checkout:
    """Finds the two packages that the wheel has inside this one, and that a checkout has beside it."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
        beside = name in ("kilonode.components", "kilonode.policies")
        return PathFinder.find_spec(name, [str(Path(__file__).parents[1])]) if beside else None


sys.meta_path.append(_Checkout)
