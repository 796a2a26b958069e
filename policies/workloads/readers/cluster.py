"""What the cluster of a stack serves and runs, as far as the stack shows it."""

import re
from contextlib import suppress
from typing import Any

from kilonode.core.model.machines import machines
from kilonode.core.model.resources import Resource, Stack, Unreadable, get, peek
from kilonode.core.objects import HELM_RELEASE

from .objects import api_group, namespace, of_kind
from .pods import workloads

_BUILT_IN = (
    "apps autoscaling batch policy admissionregistration.k8s.io apiextensions.k8s.io apiregistration.k8s.io "
    "authentication.k8s.io authorization.k8s.io certificates.k8s.io coordination.k8s.io discovery.k8s.io events.k8s.io "
    "flowcontrol.apiserver.k8s.io networking.k8s.io node.k8s.io rbac.authorization.k8s.io resource.k8s.io "
    "scheduling.k8s.io storage.k8s.io"
)
_STABLE = {"v1", "autoscaling/v2", *(f"{group}/v1" for group in _BUILT_IN.split())}
_CHARTS = {
    "kueue": {"kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1beta2"},
    "jobset": {"jobset.x-k8s.io/v1alpha2"},
}


class Cluster:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._servers = [machine for machine in stack.view(machines) if machine.runs("kube-apiserver")]
        helm = [each for each in stack.resources if each.type == HELM_RELEASE]
        charts = {str(peek(release.inputs, "chart")).rpartition("/")[2] for release in helm}
        self.is_known = bool(self._servers)
        self.is_whole = self.is_known and charts <= _CHARTS.keys()
        """False where a Helm release may hold anything."""
        self._versions = _STABLE.union(*(_CHARTS.get(chart, ()) for chart in charts))
        for server in self._servers:
            asked = server.user_data.programs["kube-apiserver"].mapped("runtime-config")
            self._versions |= {version for version, value in asked.items() if value != "false"}
        for service in of_kind(stack, "APIService"):
            self._versions.add(f"{service.get('spec', 'group')}/{service.get('spec', 'version')}")
        self._custom = {
            (f"{definition.get('spec', 'group')}/{get(version, 'name')}", str(definition.get("spec", "names", "kind")))
            for definition in of_kind(stack, "CustomResourceDefinition")
            for version in definition.each("spec", "versions")
            if get(version, "served") is not False
        }
        self._named: dict[str, dict[str, list[Resource]]] = {}
        self._programs: set[str] = set()
        for workload in stack.view(workloads):
            with suppress(Unreadable):
                self._programs.update(*(pod.programs for pod in workload.readable_pods))

    def serves(self, resource: Resource) -> bool:
        version, kind = str(resource.get("apiVersion")), str(resource.get("kind"))
        # A config file is for a program, and not for the API.
        if not self.is_whole or api_group(resource).endswith("config.k8s.io"):
            return True
        every = {"api/all", "api/beta" if "beta" in version else "api/alpha"} & self._versions
        is_built_in = api_group(resource) in _BUILT_IN.split()
        return version in self._versions or (version, kind) in self._custom or bool(every and is_built_in)

    def versions_of(self, resource: Resource) -> list[str]:
        """Those of its API group in which its kind may be served."""
        custom = {version for version, kind in self._custom if kind == resource.get("kind")}
        return sorted(each for each in self._versions | custom if each.rpartition("/")[0] == api_group(resource))

    def find(self, kind: str, name: object, home: str | None = None) -> Resource | None:
        """With no `home`, in any namespace."""
        if kind not in self._named:
            self._named[kind] = {}
            for resource in of_kind(self._stack, kind):
                self._named[kind].setdefault(str(peek(resource.inputs, "metadata", "name")), []).append(resource)
        found = self._named[kind].get(str(name), [])
        return next((each for each in reversed(found) if home is None or namespace(each) in (home, None)), None)

    def runs(self, pattern: str) -> bool:
        """Whether the name of any image has it, or may."""
        return not self.is_whole or self._stack.once(
            (Cluster, pattern), lambda: any(re.search(pattern, program) for program in self._programs)
        )

    def admits_with(self, plugin: str) -> bool:
        return any(plugin in str(server.flag("kube-apiserver", "enable-admission-plugins")) for server in self._servers)

    def has_load_balancers(self) -> bool:
        commands = (command for server in self._servers for command in server.user_data.commands)
        controllers = [each.flag("controllers") for each in commands if each.name == "cloud-controller-manager"]
        is_on = any(own != "cloud-node-lifecycle" for own in controllers)
        return is_on or self.runs("cloud-controller|speaker|kube-vip")


def home_of(resource: Resource) -> str | None:
    """A stack puts an object with no namespace in `default`. kubectl puts it in the caller's, which may be any."""
    return namespace(resource) or (None if resource.file else "default")


def known(value: Any) -> Any:
    """A copy in which each unknown is null. Only for what can add a finding."""
    if isinstance(value, dict):
        return {key: known(peek(value, key)) for key in value}
    return [known(peek(item)) for item in value] if isinstance(value, list) else value
