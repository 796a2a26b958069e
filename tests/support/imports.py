"""Who imports whom, read from the source."""

import ast
from functools import cache

from tests.support.project import ROOT


def _name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(("kilonode", *parts) if parts[0] in ("components", "policies") else parts).removesuffix(".__init__")


MODULES = {
    _name(path): path
    for folder in ("benchmarks", "components", "generators", "kilonode", "policies", "tests")
    for path in (ROOT / folder).rglob("*.py")
}


def within(module, *packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


@cache
def imports(module):
    """With those inside functions."""
    path, found = MODULES[module], set()
    package = (module if path.name == "__init__.py" else module.rpartition(".")[0]).split(".")
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) - node.level + 1] if node.level else []
            source = ".".join(filter(None, [*above, node.module]))
            found |= {whole if (whole := f"{source}.{alias.name}") in MODULES else source for alias in node.names}
    return found


def reached(*packages):
    """All that these import, directly or through our other modules and the packages above those."""
    waiting, found = [module for module in MODULES if within(module, *packages)], set()
    assert waiting
    while waiting:
        new = {
            name.rsplit(".", cut)[0] for name in imports(waiting.pop()) for cut in range(name.count(".") + 1)
        } - found
        found |= new
        waiting += new & MODULES.keys()
    return found
