"""A program's flags: the user's over ours."""

import re
from collections.abc import Collection, Iterator, Mapping
from urllib.parse import urlsplit

from ..config.values import as_text
from . import constraints, required, tables
from .tables import UNCHECKED

# Flags that hold a list, each with the mark that ends an item's key. An item of the user's takes the place of ours
# with the same key, and the rest of ours stay.
_LISTS = {
    "api-audiences": ",",
    "authorization-mode": ",",
    "enable-admission-plugins": ",",
    "etcd-servers-overrides": "#",
    "feature-gates": "=",
    "kubelet-preferred-address-types": ",",
    "requestheader-allowed-names": ",",
    "requestheader-extra-headers-prefix": ",",
    "requestheader-group-headers": ",",
    "requestheader-username-headers": ",",
    "runtime-config": "=",
}
_READS_A_FILE = re.compile(r"(?!log-|runtime-).*(file|-config|-cert|-certificate|-authority|-key|-manifest)")
_IN_EVERY_IMAGE = ("/dev/null", "/etc/ssl/certs/", "/usr/share/ca-certificates/")


def merged(
    program: str,
    minor: str,
    ours: Mapping[str, object],
    theirs: Mapping[str, str | None],
    files: Collection[str],
    errors: list[tuple[str, str]],
) -> dict[str, object]:
    """`files` are those that the machine has. Adds to `errors` a key of `theirs` and what is wrong with it."""
    result, keys, before = dict(ours), dict[str, str](), len(errors)
    for key, value in theirs.items():
        name = key.removesuffix(UNCHECKED)
        # Kubernetes' programs read an underscore as a hyphen, and etcd does not.
        name = name if program == "etcd" else name.replace("_", "-")
        if keys.setdefault(name, key) != key:
            errors.append((key, f"is given twice, also as {keys[name]}"))
        elif not key.endswith(UNCHECKED) and (value is not None or name not in ours):
            kind = tables.table(program, minor).get(name)
            value = _spelled(kind, value)
            errors += [(key, error) for error in _errors(program, minor, name, kind, value, files)]
        if value is None:
            result.pop(name, None)
        else:
            result[name] = _with_ours(name, value, ours, theirs)
    texts = [{name: str(as_text(value)) for name, value in side.items()} for side in (ours, result)]
    # The constraints take each value to be of its type.
    unsound = {key for key, _ in errors[before:]}
    texts[1] = {name: text for name, text in texts[1].items() if keys.get(name) not in unsound} | {
        name: text for name, text in texts[0].items() if keys.get(name) in unsound
    }
    checked = {name: key for name, key in keys.items() if key not in unsound}
    errors += [(checked[name], error) for name, error in required.errors(program, *texts) if name in checked]
    for names, error in constraints.BETWEEN_FLAGS[program](texts[1], minor) if theirs else ():
        given = [keys[name] for name in names.split() if name in keys]
        if given and not any(key.endswith(UNCHECKED) or key in unsound for key in given):
            errors.append((given[0], error))
    return result


def _spelled(kind: str | None, value: str | None) -> str | None:
    """YAML has spellings of a whole number that Go lacks."""
    if kind in tables.WHOLE and value and re.fullmatch(r"\d+(\.\d*|(\.\d*)?[eE]\+?\d\d?)", value):
        return str(int(float(value))) if float(value).is_integer() else value
    return value


def _errors(
    program: str, minor: str, name: str, kind: str | None, value: str | None, files: Collection[str]
) -> Iterator[str]:
    if kind is None:
        yield tables.lacking(f"the {program} of Kubernetes {minor} has no flag", name, tables.table(program, minor))
    elif value is not None and (error := tables.type_error(kind, value)):
        yield error
    elif value and kind == "string" and _READS_A_FILE.fullmatch(name):
        yield from file_errors(value, files)


def file_errors(path: str, files: Collection[str]) -> Iterator[str]:
    if path not in files and not path.startswith(_IN_EVERY_IMAGE):
        yield f"names a file that no machine has. If your image has it, put {UNCHECKED} after the key"


def _with_ours(name: str, value: str, ours: Mapping[str, object], theirs: Mapping[str, str | None]) -> str:
    own = str(ours.get(name, "")).split(",")
    if name == "api-audiences":  # Once it is set, kube-apiserver drops its default, for which pods' tokens are made.
        own = [theirs.get("service-account-issuer") or str(ours.get("service-account-issuer", ""))]
    if name == "enable-admission-plugins":
        own = [plugin for plugin in own if plugin not in (theirs.get("disable-admission-plugins") or "").split(",")]
    if re.fullmatch(r"listen-\w+-urls", name):
        own = [url for url in own if url.replace(str(urlsplit(url).hostname), "0.0.0.0") not in value.split(",")]
    elif name not in _LISTS:
        return value
    mark = _LISTS.get(name, ",")
    given = {item.partition(mark)[0].strip() for item in value.split(",")}
    return ",".join(filter(None, [*(item for item in own if item.partition(mark)[0] not in given), value]))
