"""What a service account may read, through bindings, groups, wildcards, aggregation and Kubernetes' own roles."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from kilonode.core.model.resources import Resource, Stack, Unreadable, each, get, peek

from .labels import Labelled
from .objects import Index, of_kind, possible_namespace

T = TypeVar("T")

SHOWN = 5
"""A finding names so many rights, and so many resources of each. Keeping no more is what keeps the work linear."""
_READS = ("get", "list", "watch")
_ACCOUNT = "system:serviceaccount:"
_ACCOUNTS = "system:serviceaccounts"


def _may(verbs: str, resources: str) -> list[dict[str, list[str]]]:
    return [{"verbs": verbs.split(), "resources": resources.split()}]


# The reads of the roles that every cluster has, in brief. A role that is neither here nor in the input is unreadable.
BUILT_IN = {
    "cluster-admin": _may("*", "*"),
    **dict.fromkeys(("admin", "edit", "view", "system:aggregate-to-view"), _may("get list watch", "pods services")),
    "system:aggregate-to-edit": _may("get list watch", "secrets"),
    "system:aggregate-to-admin": _may("get list watch", "roles rolebindings"),
    "system:node": _may("get list watch", "nodes pods services"),
    "system:node-proxier": _may("list watch", "endpointslices nodes services") + _may("get", "nodes"),
    "system:node-problem-detector": _may("get", "nodes"),
    "system:node-bootstrapper": _may("get list watch", "certificatesigningrequests"),
    "system:kubelet-api-admin": _may("get list watch", "nodes"),
    "system:kube-dns": _may("list watch", "endpoints services"),
    "system:kube-aggregator": _may("get list watch", "endpoints services"),
    "system:kube-scheduler": _may("get list watch", "nodes pods"),
    "system:kube-controller-manager": _may("list watch", "*") + _may("get", "secrets"),
    "system:heapster": _may("get list watch", "events namespaces nodes pods"),
    "system:volume-scheduler": _may("get list watch", "persistentvolumes"),
    "system:persistent-volume-provisioner": _may("get list watch", "persistentvolumes"),
    "extension-apiserver-authentication-reader": _may("get list watch", "configmaps"),
    "system:monitoring": _may("get", "nodes/metrics"),
    "system:certificates.k8s.io:certificatesigningrequests:nodeclient": [],
    "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient": [],
    "system:certificates.k8s.io:kube-apiserver-client-approver": [],
    "system:certificates.k8s.io:kube-apiserver-client-kubelet-approver": [],
    "system:certificates.k8s.io:kubelet-serving-approver": [],
    "system:certificates.k8s.io:legacy-unknown-approver": [],
    "system:auth-delegator": [],
    "system:basic-user": [],
    "system:discovery": [],
    "system:public-info-viewer": [],
    "system:service-account-issuer-discovery": [],
}


class Right(NamedTuple):
    verbs: str
    resources: str


class Grant(NamedTuple):
    right: Right
    role: str
    binding: Resource

    def __str__(self) -> str:
        return f"{self.right.verbs} {self.right.resources} (role {self.role}, by {self.binding.label})"


class _Bound(NamedTuple):
    binding: Resource
    doubt: Unreadable | None
    """Set if its subject cannot be read, and so may be any."""


class Rbac:
    """The rights of one sort. Each role and binding is read once, however many accounts share it."""

    def __init__(self, stack: Stack, of_the_sort: Callable[[list[str]], bool]) -> None:
        self._stack, self._of_the_sort = stack, of_the_sort
        self.errors: dict[tuple[Resource, str], Unreadable] = {}
        """What could not be read on the way to the accounts asked about so far."""
        self._rights: dict[Resource, list[Right | Unreadable]] = {}
        self._roles: Index[Resource] = Index()
        for role in of_kind(stack, "ClusterRole", "Role"):
            home = possible_namespace(role) if role.get("kind") == "Role" else None
            self._roles.add((role.get("kind"), str(peek(role.inputs, "metadata", "name"))), home, role)
            self._rights[role] = self._read(role.inputs)
        self._aggregate(of_kind(stack, "ClusterRole"))
        # By account name, where None stands for any.
        self._bindings: Index[_Bound] = Index()
        for binding in of_kind(stack, "ClusterRoleBinding", "RoleBinding"):
            for account, home, doubt in _subjects(binding):
                self._bindings.add(account, home, _Bound(binding, doubt))

    def grants(self, account: str, home: str | None, but_role: str | None = None) -> list[Grant]:
        """The first few."""

        def of(bindings: list[_Bound]) -> Iterator[Grant]:
            return (grant for bound in bindings for grant in self._granted(bound) if grant.role != but_role)

        lists = self._bindings.lists(account, home) + self._bindings.lists(None, home)
        return _few(chain.from_iterable(self._once((id(bindings), but_role), of(bindings)) for bindings in lists))

    def _once(self, key: Hashable, found: Iterator[T]) -> list[T]:
        return self._stack.once((self, key), lambda: _few(found))

    def _granted(self, bound: _Bound) -> list[Grant]:
        binding = bound.binding
        try:
            kind, name = str(binding.get("roleRef", "kind")), str(binding.get("roleRef", "name"))
            rights = self._of_role(kind, name, binding)
        except Unreadable as error:
            name, rights = "", [error]
        errors = [right for right in rights if isinstance(right, Unreadable)]
        if rights and bound.doubt:
            errors, rights = [bound.doubt], []
        self.errors.update({(error.resource, str(error)): error for error in errors})
        return [Grant(right, name, binding) for right in rights if isinstance(right, Right)]

    def _of_role(self, kind: str, name: str, binding: Resource) -> list[Right | Unreadable]:
        if lists := [roles for roles in self._roles.lists((kind, name), possible_namespace(binding)) if roles]:
            kept = (self._once(id(roles), (right for role in roles for right in self._rights[role])) for roles in lists)
            return _few(chain.from_iterable(kept))
        if name in BUILT_IN:
            return self._read({"rules": BUILT_IN[name]})
        raise Unreadable(
            binding,
            f"found a DaemonSet's account bound to {kind} {name}, which is not in the input, "
            "wanted a role whose rights can be read. Add the role to the input.",
        )

    def _read(self, role: dict[str, Any]) -> list[Right | Unreadable]:
        rights: list[Right | Unreadable] = []
        try:
            for rule in each(role, "rules"):
                given = {str(verb) for verb in each(rule, "verbs")}
                verbs = [verb for verb in _READS if {verb, "*"} & given]
                if self._of_the_sort(verbs) and (resources := [str(one) for one in each(rule, "resources")]):
                    rights.append(Right("/".join(verbs), some(resources, ", ")))
        except Unreadable as error:
            rights.append(error)
        return _few(rights)

    def _aggregate(self, roles: list[Resource]) -> None:
        """Hands each right up, through the selectors that match its role, to the roles that have those."""
        rights: dict[Hashable, list[Right | Unreadable]] = defaultdict(list, {r: self._rights[r] for r in roles})
        labelled: Labelled[Hashable] = Labelled()
        for role in roles:
            if rights[role] or "aggregationRule" in role.inputs:
                metadata = peek(role.inputs, "metadata")
                labelled.add(role, metadata.get("labels") if isinstance(metadata, dict) else None)
        for level in ("view", "edit", "admin"):
            rights[level] = self._read({"rules": BUILT_IN[f"system:aggregate-to-{level}"]})
            labelled.add(level, {f"rbac.authorization.k8s.io/aggregate-to-{level}": "true"})
        above: dict[Hashable, list[Hashable]] = defaultdict(list)
        for role in roles:
            try:
                for selector in role.each("aggregationRule", "clusterRoleSelectors"):
                    if selector is not None:
                        if (key := (repr(selector),)) not in above:
                            for member in labelled.select(selector):
                                above[member].append(key)
                        above[key].append(role)
            except Unreadable as error:
                rights[role].append(error)
        waiting = [(holder, right) for holder, own in reversed(rights.items()) for right in reversed(own)]
        while waiting:
            holder, right = waiting.pop()
            for parent in above[holder]:
                if len(rights[parent]) <= SHOWN and right not in rights[parent]:
                    rights[parent].append(right)
                    waiting.append((parent, right))


def watches(stack: Stack) -> Rbac:
    return Rbac(stack, lambda verbs: verbs not in ([], ["get"]))


def gets(stack: Stack) -> Rbac:
    return Rbac(stack, lambda verbs: verbs == ["get"])


def _few(things: Iterable[T]) -> list[T]:
    """One more than is shown, to tell that there are more."""
    return list(dict.fromkeys(things))[: SHOWN + 1]


def some(texts: list[str], between: str) -> str:
    return between.join([*texts[:SHOWN], "and more"] if len(texts) > SHOWN else texts)


def _subjects(binding: Resource) -> Iterator[tuple[str | None, str | None, Unreadable | None]]:
    """The service accounts that each subject may stand for, as a name and a namespace, and any doubt of that."""
    try:
        subjects = binding.each("subjects")
    except Unreadable as doubt:
        yield None, None, doubt
        return
    for subject in subjects:
        try:
            yield from ((account, home, None) for account, home in _accounts(subject, binding))
        except Unreadable as doubt:
            is_account = str(peek(subject, "kind")).lower() == "serviceaccount"
            account, home = (peek(subject, key) if is_account else None for key in ("name", "namespace"))
            yield str(account) if account else None, str(home) if home else None, doubt


def _accounts(subject: Any, binding: Resource) -> Iterator[tuple[str | None, str | None]]:
    kind, who = str(get(subject, "kind")).lower(), str(get(subject, "name"))
    if kind == "serviceaccount":
        yield who, str(get(subject, "namespace", default="")) or possible_namespace(binding)
    elif kind == "user" and who.startswith(_ACCOUNT):
        home, _, account = who.removeprefix(_ACCOUNT).partition(":")
        yield account, home
    elif kind == "group" and who in (_ACCOUNTS, "system:authenticated"):
        yield None, None
    elif kind == "group" and who.startswith(f"{_ACCOUNTS}:"):
        yield None, who.removeprefix(f"{_ACCOUNTS}:")
