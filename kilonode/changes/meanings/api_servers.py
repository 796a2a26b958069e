"""What new API servers, and the controllers beside them, do differently for people, jobs and history."""

from collections.abc import Iterator
from typing import Any

from kilonode.changes import flags
from kilonode.changes.effects import Effect, Harm
from kilonode.changes.meanings.workers import IMAGE, SSH_KEYS
from kilonode.changes.surroundings import Surroundings, repair_switch
from kilonode.changes.update import Step
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import each, get
from kilonode.core.model.scheduler import enabled, profiles
from kilonode.core.refusals import api_servers

_API = "kube-apiserver"
_LEFT_IN_ETCD = {
    "events": "the history of Events is lost to `kubectl describe` and `kubectl get events`",
    "leases": "every leader is elected again, and during the roll a controller may have two",
}


def effects(step: Step, around: Surroundings) -> Iterator[Effect]:
    yield from _login(step)
    yield from _moved(step)
    yield from _gangs(step)
    yield from _switches(step)
    old, new = (around.recipes.get(image, {}).get("KUBERNETES") for image in step.values(IMAGE))
    if old and new and old != new:
        yield Effect(Harm.RESTARTS, f"takes the control plane from Kubernetes {old[0]} to {new[0]}")
    if step.changes(SSH_KEYS):
        yield Effect(Harm.CUTS_OFF, "new API servers accept only the new SSH key, and so do etcd members")
    if step.changes("virtualMachineProfile") or step.resized:
        yield Effect(Harm.RESTARTS, "running jobs go on, and open `kubectl exec` and `logs` sessions drop")


def _authenticators(machine: Machine) -> list[Any]:
    path = machine.flag(_API, "authentication-config")
    return each(machine.document(path), "jwt") if path else []


def _login(step: Step) -> Iterator[Effect]:
    old, new = step.sides(_authenticators)
    if old is None or new is None or old == new:
        return
    before, after = (
        {(str(get(one, "issuer", "url")), str(name)) for one in side for name in each(one, "issuer", "audiences")}
        for side in (old, new)
    )
    if not new:
        yield Effect(Harm.CUTS_OFF, "removes the login, which signs people out for good. Only certificates still work")
    elif before - after:
        text = "changes the login, which signs people out: their tokens are refused, and they need a new kubeconfig"
        yield Effect(Harm.CUTS_OFF, text)
    elif after - before:
        yield Effect(Harm.CHANGES, "adds a login, by which people can sign in")
    else:
        text = "changes how the login's tokens are checked, which signs people out unless their issuer and claims fit"
        yield Effect(Harm.CUTS_OFF, text)


def _moved(step: Step) -> Iterator[Effect]:
    old, new = step.machines
    assert old and new
    routes = (flags.given(side).get(_API, {}) for side in (old, new))
    if moved := sorted(kind.rpartition("/")[2] for kind in api_servers.moved(*routes)):
        yield Effect(Harm.ERASES, f"moves {' and '.join(moved)} to another etcd, without the ones stored now")
        yield from (Effect(Harm.ERASES, _LEFT_IN_ETCD[kind]) for kind in moved if kind in _LEFT_IN_ETCD)


def _gang_scheduler(machine: Machine) -> str:
    if any(enabled(profile, "Coscheduling", "permit", by_default=False) for profile in profiles(machine)):
        return "Coscheduling"
    native = "GenericWorkload=true" in (machine.flag("kube-scheduler", "feature-gates") or "")
    return "Kubernetes' own gangs" if native else ""


def _gangs(step: Step) -> Iterator[Effect]:
    old, new = step.sides(_gang_scheduler)
    if old is None or new is None or old == new:
        return
    if old and new:
        yield Effect(Harm.CUTS_OFF, f"takes {new} in place of {old}, so job manifests must change")
    elif old:
        text = "ends gang scheduling: running jobs go on, but two new ones can each get half their pods and deadlock"
        yield Effect(Harm.CUTS_OFF, text)
    else:
        yield Effect(Harm.CHANGES, "starts gang scheduling: a new gang's pods wait until all of them fit")


def _switches(step: Step) -> Iterator[Effect]:
    old, new = step.flags(_API, "kubelet-certificate-authority")
    if new and not old:
        text = "verifies kubelets: `kubectl logs`, `exec` and `top` fail on any node that signed its own certificate"
        yield Effect(Harm.CHANGES, text)
    had, has = ("PodTolerationRestriction" in (flag or "") for flag in step.flags(_API, "enable-admission-plugins"))
    if has and not had:
        text = "a running pod with one toleration covered by another can no longer change, so its Job never sees it end"
        yield Effect(Harm.CUTS_OFF, text)
    old, new = step.sides(repair_switch)
    if (old, new) == ("true", "false"):
        yield Effect(Harm.CUTS_OFF, "turns repair off: a failed worker stays until you remove it, and none is updated")
    elif (old, new) == ("false", "true"):
        text = "turns repair on: workers that have failed already are restarted or deleted too, with their pods"
        yield Effect(Harm.DESTROYS, text)
