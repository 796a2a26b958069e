"""`kilonode check`: gathers manifests, and has the installed rules judge them."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from kilonode.cli.exclusions import Exclusions
from kilonode.core import manifests
from kilonode.core.errors import BadInput
from kilonode.core.findings import Finding
from kilonode.core.manifests import Document, ManifestError
from kilonode.core.report import Report, Resource
from kilonode.policies.check import Deployed, judge

STDIN = "<stdin>"
UNREADABLE = "unreadable-file"
_KEYS = {
    key.lower(): key for key in ("apiVersion", "kind", "metadata", "spec", "items", "rules", "subjects", "roleRef")
}
# Spelled another way, these would be taken for some other kind, and pass.
_KINDS = {
    kind.lower(): kind
    for kinds in (
        ("DaemonSet", "Deployment", "StatefulSet", "Service", "Endpoints", "ConfigMap", "PodGroup", "List"),
        ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"),
        ("KubeletConfiguration", "KubeSchedulerConfiguration"),
    )
    for kind in kinds
}


def run(
    paths: Sequence[str], excluded: Sequence[str] = (), stack: str | None = None, sets: Sequence[str] = ()
) -> Report:
    """`-` is standard input. Everything is judged together, so a binding in one file reaches an agent in another.

    What cannot be read is a finding of the rule `UNREADABLE`, so that no format shows a pass.
    """
    if "" in paths:
        raise BadInput("a path is empty: name a file, a folder, or - for standard input")
    if sets and stack is None:
        raise BadInput("--set changes a setting of a stack, so it needs --stack")
    reader = _Reader(Exclusions(excluded))
    for path in dict.fromkeys(paths):
        reader.add(path)
    documents = [document for found in reader.files.values() for document in found]
    problems = [str(error) for error in reader.errors]
    if not documents:
        raise BadInput("\nerror: ".join(problems) or "no manifests: --exclude leaves none")
    try:
        findings = judge(documents, _waiver_file(), None if stack is None else _previewed(stack, sets))
    except BadInput as error:
        raise BadInput("\nerror: ".join([*problems, str(error)])) from None
    unread = [Finding(UNREADABLE, "mandatory", "", e.problem, e.file, e.line) for e in reader.errors]
    notes = [*reader.notes, *reader.exclusions.notes()]
    return Report([_resource(document) for document in documents], [*unread, *findings], notes=notes)


def _previewed(stack: str, sets: Sequence[str]) -> Deployed:
    from kilonode.cli import previewed

    return previewed.load(stack, sets)


def refusal(report: Report) -> BadInput | None:
    """The error that a report ends in, if some of its input could not be read."""
    unread = (each for each in report.findings if each.rule == UNREADABLE)
    problems = [str(ManifestError(str(each.file), each.line, each.message)) for each in unread]
    advice = "The rest was judged. To skip a file, use --exclude GLOB"
    return BadInput("\nerror: ".join(problems) + f"\n{advice}") if problems else None


class _Reader:
    def __init__(self, exclusions: Exclusions) -> None:
        self.exclusions = exclusions
        self.files: dict[str, list[Document]] = {}
        """By real path, so that a file that is reached twice counts once."""
        self.notes: list[str] = []
        self.errors: list[ManifestError] = []
        self._unread: set[str] = set()

    def add(self, argument: str) -> None:
        path, name = Path(argument), STDIN if argument == "-" else argument
        notes, errors, excluded = len(self.notes), len(self.errors), self.exclusions.count
        with self._trying(name):
            if argument == "-":
                data = sys.stdin.buffer.read(manifests.MAX_BYTES + 1) if sys.stdin else b""
                found = self.files[STDIN] = _objects(manifests.parse(data, STDIN))
            elif any(self.exclusions.skip(part) for part in (path, *path.parents)):
                return
            elif path.is_dir():
                found = [document for file in self._walk(path, set()) for document in self._read(file)]
            else:
                found = self._read(path)
            explained = len(self.errors) > errors or self.exclusions.count > excluded
            if not (found or explained or os.path.realpath(path) in self._unread):
                problem = "no manifests: found no object with apiVersion and kind"
                raise ManifestError(name, None, "\n  ".join([problem, *self.notes[notes : notes + 10]]))

    @contextmanager
    def _trying(self, name: str | Path) -> Iterator[None]:
        try:
            yield
        except (ManifestError, OSError) as error:
            if isinstance(error, OSError):
                error = ManifestError(str(name), None, f"cannot be read: {error.strerror}")
            if (real := os.path.realpath(name)) not in self._unread:
                self._unread.add(real)
                self.errors.append(error)

    def _read(self, path: Path) -> list[Document]:
        if (real := os.path.realpath(path)) not in self.files:
            self.files[real] = []
            with self._trying(path):
                try:
                    documents = manifests.read(path)
                except manifests.NotAnObject as error:
                    # Other YAML, unless objects are in the list or beside it.
                    sign = rb"(?m)^\W{0,2}apiVersion\b" if isinstance(error, manifests.Patches) else rb"apiVersion\b"
                    if not path.is_file() or re.search(sign, path.read_bytes()):
                        raise
                    documents = []
                self.files[real] = _objects(documents)
                if any(map(_is_kustomization, documents)):
                    self.notes.append(f"{path} is not applied. For its result: kustomize build DIR | kilonode check -")
                elif not self.files[real]:
                    self.notes.append(f"{path} is skipped: it holds no Kubernetes object")
        return self.files[real]

    def _walk(self, folder: Path, seen: set[Path]) -> Iterator[Path]:
        if folder.resolve() in seen:
            return
        seen.add(folder.resolve())
        if (folder / "Chart.yaml").is_file():  # Any of its files may be a template, or the input of one.
            self.notes.append(f"{folder} is a chart, and is skipped. Use: helm template {folder} | kilonode check -")
            return
        for entry in sorted(folder.iterdir()):
            if self.exclusions.skip(entry):
                continue
            with self._trying(entry):
                if not entry.is_dir():
                    # macOS writes a binary ._NAME beside each file that it archives.
                    if entry.suffix.lower() in manifests.SUFFIXES and not entry.name.startswith("._"):
                        if entry.exists() and not entry.is_file():
                            raise ManifestError(str(entry), None, "is not a regular file")
                        yield entry
                elif not entry.name.startswith(".") and entry.name != "node_modules":
                    yield from self._walk(entry, seen)
                elif entry.name != ".git":
                    self.notes.append(f"{entry} is skipped. To check it, name it")


def _is_kustomization(document: Document) -> bool:
    body = document.body
    named = Path(document.file).stem.lower() == "kustomization" and "apiVersion" not in body
    return named or str(body.get("apiVersion")).startswith("kustomize.config.k8s.io/")


def _objects(documents: list[Document]) -> list[Document]:
    """A file's objects, or none if it is other YAML. One that is nearly an object is an error, as it is to kubectl."""
    documents = [document for document in documents if not _is_kustomization(document)]
    if not any(map(_resembles_an_object, documents)):
        return []
    for document in documents:
        for key in document.body:
            if _KEYS.get(key.strip().lower(), key) != key:
                raise ManifestError(document.file, document.line, f"write {key!r} as {_KEYS[key.strip().lower()]}")
        for key in ("apiVersion", "kind"):
            if not (isinstance(value := document.body.get(key), str) and value):
                raise ManifestError(document.file, document.line, f"this object has no {key}")
        if (kind := document.body["kind"]) != (right := _KINDS.get(kind.strip().lower(), kind)):
            raise ManifestError(document.file, document.line, f"write the kind {kind!r} as {right}")
        if not re.fullmatch("[A-Za-z][A-Za-z0-9-]*", kind):
            raise ManifestError(document.file, document.line, f"the kind {kind!r} must be ASCII letters and digits")
    return documents


def _resembles_an_object(document: Document) -> bool:
    """One such key is not enough: a Chart.yaml has an apiVersion, and a chart's values may have a kind."""
    keys = {key.strip().lower() for key in document.body}
    return {"apiversion", "kind"} <= keys or bool(keys & {"apiversion", "kind"} and keys & {"metadata", "spec"})


def _resource(document: Document) -> Resource:
    """With no inputs, since an object may be a Secret."""
    body = document.body
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    name = metadata.get("name") or metadata.get("generateName") or ""
    version = body["apiVersion"] if "/" in body["apiVersion"] else f"core/{body['apiVersion']}"
    return Resource("", f"kubernetes:{version}:{body['kind']}", str(name), "same", False, {})


def _waiver_file() -> Path | None:
    """Of the project at hand. That may be anyone's, so nothing else in it is read, run or imported."""
    around = [Path.cwd(), *Path.cwd().parents]
    return next((path for folder in around if (path := folder / "policies/waivers.yaml").exists()), None)
