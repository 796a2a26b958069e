"""Every rule, by pack. A rule is declared above its function, in one of these modules."""

from dataclasses import replace
from types import ModuleType

from .cluster import alerts, api_servers, backups, capacity, etcd, kubelet, nodes, removal, scheduling
from .cluster.readers.roles import by_role
from .cluster.security import access, credentials, exposure, identity, isolation, unsafe
from .rule import Rule
from .workloads import admission, agents, dns, fabrics, gangs, jobs, starting
from .workloads.readers.templates import rendered


def _declared(*modules: ModuleType) -> list[Rule]:
    return [value for module in modules for value in vars(module).values() if isinstance(value, Rule)]


_CLUSTER = _declared(etcd, backups, api_servers, alerts, scheduling, removal, nodes, kubelet, capacity)
_CLUSTER += _declared(isolation, exposure, access, identity, credentials, unsafe)
_WORKLOADS = _declared(agents, dns, jobs, gangs, fabrics, admission, starting)
PACKS = {
    "cluster": [replace(rule, check=by_role(rule.check)) if rule.needs_roles else rule for rule in _CLUSTER],
    "workloads": [replace(rule, check=rendered(rule.check), judges_files=True) for rule in _WORKLOADS],
}
RULES = {rule.name: rule for rules in PACKS.values() for rule in rules}
