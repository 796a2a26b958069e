"""What a change to a Kubernetes object means. Every one has a meaning."""

from collections.abc import Iterator

from kilonode.changes import pods
from kilonode.changes.effects import Effect, Harm, counted, listed, unknown
from kilonode.changes.meanings import monitoring, teams
from kilonode.changes.surroundings import Surroundings
from kilonode.changes.update import Step
from kilonode.core.model.values import at, changed, items
from kilonode.offline.providers import immutable

_SCALED = "Deployment StatefulSet ReplicaSet ReplicationController"
_BINDINGS = "RoleBinding ClusterRoleBinding"
_RIGHTS = f"Role ClusterRole {_BINDINGS}"
_ADMISSION = (
    "MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicy "
    "ValidatingAdmissionPolicyBinding MutatingAdmissionPolicy MutatingAdmissionPolicyBinding LimitRange ResourceQuota"
)
_DESTROYED = {
    "Namespace": "deletes a namespace and every object in it, running pods included",
    "CustomResourceDefinition": "deletes a CRD and every object of its kind, in all namespaces",
    "PersistentVolumeClaim PersistentVolume": "deletes a volume, and its data unless that is retained",
    f"{_SCALED} DaemonSet Pod": "stops its running pods",
    "Job": "deletes a job, which stops its running pods",
    "CronJob": "deletes a schedule and its jobs, which stops their running pods",
}
_WITHDRAWN = {
    "ConfigMap Secret": "deletes what pods read: one that needs it cannot start",
    "Service": "deletes a Service, and its clients lose that address",
    "ServiceAccount": "deletes an account, and its pods' tokens stop working",
    _RIGHTS: "takes away the rights that it gave",
}
_CHANGED = {
    _RIGHTS: "changes who may do what, at once",
    _ADMISSION: "changes which objects the API accepts, at once",
    "NetworkPolicy": "changes which connections are allowed, where the network enforces that",
}
_UPDATED = {
    "ConfigMap Secret": "changes what pods read. Those that read it only at start keep the old content",
    "Service Ingress": "changes how clients reach its pods, at once",
    "CronJob": "reaches its next jobs only",
    "PersistentVolume": "reaches each pod that mounts it next, and keeps its data",
    "PersistentVolumeClaim": "changes a claim, and keeps its data",
}


def effects(step: Step, around: Surroundings) -> Iterator[Effect]:
    if step.resource.name.endswith("kilonode-system/alerting-check"):
        text = "checks the alert rules and the receiver first. A mistake there fails the update, and alerts go on"
        yield Effect(
            Harm.ADDS, text if step.new else "ends the check of alert rules, since the stack has none of its own"
        )
    elif step.op == "create":
        changes = None if around.is_first(step) else _row(_CHANGED, step)
        yield Effect(Harm.CHANGES, changes) if changes else Effect(Harm.ADDS, _created(step))
    elif step.op == "update":
        yield from _updated(step)
    else:
        yield _replaced(step) if step.new else _deleted(step)
        yield from monitoring.lost_with_pods(step.old)
    if _kind(step) in _BINDINGS.split() and step.old:
        yield from _subjects(step)
    elif _kind(step) == "ConfigMap":
        yield from monitoring.of_config(step)
    elif _kind(step) == "Namespace" and step.new:
        yield from teams.of_namespace(step, around)
    elif step.new:
        yield from teams.of_workload(step.new, around)


def _kind(step: Step) -> str:
    return pods.own_kind(step.resource)


def _row(table: dict[str, str], step: Step) -> str:
    return next((text for kinds, text in table.items() if _kind(step) in kinds.split()), "")


def _runs_pods(step: Step) -> bool:
    return str(step.resource.inputs["kind"]).endswith(("Job", "JobSet")) or bool(pods.specs(step.resource))


def _is_join_token(step: Step) -> bool:
    return _kind(step) == "Secret" and step.resource.inputs.get("type") == "bootstrap.kubernetes.io/token"


def _created(step: Step) -> str:
    if _kind(step) in _SCALED.split():
        return f"starts {counted(_replicas(step)[1], 'pod')}"
    if _kind(step) == "DaemonSet":
        return "starts a pod on every node that it fits"
    if _is_join_token(step):
        return "adds a token with which new workers join"
    return f"adds the {step.resource.inputs['kind']}" + (", which starts pods" if _runs_pods(step) else "")


def _deleted(step: Step) -> Effect:
    if _is_join_token(step):
        text = "withdraws a join token: running nodes do not use it, but a VM that is still booting with it cannot join"
        return Effect(Harm.CHANGES, text)
    for harm, table in ((Harm.DESTROYS, _DESTROYED), (Harm.CUTS_OFF, _WITHDRAWN), (Harm.CHANGES, _CHANGED)):
        if text := _row(table, step):
            return Effect(harm, text)
    if _runs_pods(step):
        return Effect(Harm.DESTROYS, f"deletes the {step.resource.inputs['kind']}, which stops its running pods")
    return Effect(Harm.CUTS_OFF, f"deletes the {step.resource.inputs['kind']}, and whatever uses it loses it")


def _replaced(step: Step) -> Effect:
    fields = immutable.replacing(step.resource.type, step.old.inputs if step.old else {}, step.resource.inputs)
    cause = f", since {', '.join(fields)} cannot change in place" if fields else ""
    if _kind(step) in ("ConfigMap", "Secret"):
        return Effect(Harm.CHANGES, f"is replaced{cause}. Pods that read it only at start keep the old content")
    harm, text = _deleted(step)
    return Effect(harm, f"is replaced{cause}. That {text}, and then makes a new one")


def _subjects(binding: Step) -> Iterator[Effect]:
    old, new = (
        dict.fromkeys(map(_subject, items(side and side.inputs, "subjects"))) for side in (binding.old, binding.new)
    )
    was, now = binding.values("roleRef.name")
    where = pods.namespace(binding.resource) if _kind(binding) == "RoleBinding" else "the whole cluster"
    if lost := listed(name for name in old if name not in new or was != now):
        yield Effect(Harm.CUTS_OFF, f"takes the role {was} in {where} from {lost}. Pods that run go on")
    if gained := listed(name for name in new if name not in old or was != now):
        yield Effect(Harm.CHANGES, f"gives the role {now} in {where} to {gained}")


def _subject(subject: object) -> str:
    name = "/".join(str(part) for part in (at(subject, "namespace"), at(subject, "name")) if part)
    return f"the {at(subject, 'kind')} {name}"


def _replicas(step: Step) -> list[int | float]:
    return [count if isinstance(count, int | float) else 1 for count in step.values("spec.replicas")]


def _updated(step: Step) -> Iterator[Effect]:
    specs = [side if isinstance(side, dict) else {} for side in step.values("spec")]
    paths = [key for key in step.differing if key not in ("spec", "metadata", "apiVersion")]
    if "spec" in step.differing:
        paths += [f"spec.{key}" for key in changed(*specs)] or ["spec"]
    if not paths:
        text = "changes its labels, annotations or API version, and so what selects it or reads those"
        yield Effect(Harm.CHANGES, text)
        return
    old, new = _replicas(step)
    if "spec.replicas" in paths and (_kind(step) in _SCALED.split() or _runs_pods(step)):
        paths.remove("spec.replicas")
        text = f"goes from {int(old):,} to {counted(new, 'pod')}"
        if new:
            yield Effect(Harm.RESTARTS if new < old else Harm.ADDS, text)
        else:
            yield Effect(Harm.DESTROYS, f"{text}, which stops them all")
            yield from monitoring.lost_with_pods(step.old)
    for path in ("spec.suspend", "spec.runPolicy.suspend"):
        was, now = map(bool, step.values(path))
        if was != now and _runs_pods(step):
            paths = [other for other in paths if other != path]
            yield _suspended(step) if now else Effect(Harm.ADDS, "is resumed, and starts pods")
    if "spec.template" in paths and _kind(step) in ("DaemonSet", *_SCALED.split()):
        paths.remove("spec.template")
        yield from _rollout(step)
    if paths:
        text = _row(_CHANGED, step) or _row(_UPDATED, step)
        yield Effect(Harm.CHANGES, text) if text else unknown(f"its {', '.join(paths)}")


def _suspended(step: Step) -> Effect:
    if _kind(step) == "CronJob":
        return Effect(Harm.CHANGES, "is suspended, and starts no more jobs")
    return Effect(Harm.DESTROYS, "is suspended, and stops its running pods")


def _rollout(step: Step) -> Iterator[Effect]:
    if at(step.resource.inputs, "spec.updateStrategy.type") == "OnDelete" or _kind(step).startswith("Replica"):
        yield Effect(Harm.CHANGES, "reaches new pods only")
        return
    text = "restarts its pod on every node that has one" if _kind(step) == "DaemonSet" else "restarts its pods"
    yield Effect(Harm.RESTARTS, text)
    if all(_replicas(step)):
        yield from monitoring.lost_with_pods(step.old, step.new)
