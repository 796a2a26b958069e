"""A TrainJob's runtime, which has the template of its pods."""

from dataclasses import replace

from kilonode.core.model.resources import Resource, Stack, each, get, peek

from .objects import Index, mapping, namespace, of_kind, possible_namespace
from .pods import Pod, Workload


def _runtimes(stack: Stack) -> Index[Resource]:
    runtimes: Index[Resource] = Index()
    for runtime in of_kind(stack, "TrainingRuntime", "ClusterTrainingRuntime"):
        name = peek(runtime.inputs, "metadata", "name")
        runtimes.add((runtime.get("kind"), str(name)), possible_namespace(runtime), runtime)
    return runtimes


def reference(job: Workload) -> tuple[str, str]:
    """The kind and the name of a TrainJob's runtime."""
    named = job.resource.get("spec", "runtimeRef")
    return str(get(named, "kind", default="ClusterTrainingRuntime")), str(get(named, "name"))


def runtime_of(job: Workload, stack: Stack) -> Resource | None:
    return stack.view(_runtimes).last(reference(job), namespace(job.resource))


def pods_of(job: Workload, stack: Stack) -> list[Pod]:
    """Of any workload. A TrainJob's are completed from its runtime, and are none if that is not in the input."""
    if job.kind != "TrainJob":
        return job.readable_pods
    if not (runtime := runtime_of(job, stack)):
        return []
    (own,), templates = job.pods, Workload(runtime).pods
    named_node = (pod for pod in templates if any(get(holder, "name") == "node" for holder in pod.holders))
    spec = dict(template.spec) if (template := next(named_node, templates[-1] if templates else None)) else {}
    if get(own.holders[0], "resourcesPerNode") or not template:
        first: object = next(iter(each(spec, "containers")), {})
        spec["containers"] = [mapping(first) | own.spec["containers"][0]]
    for selector in _selectors(job.resource.get("spec")):
        spec["nodeSelector"] = mapping(spec, "nodeSelector") | selector
    nodes = {"numNodes": get(own.holders[0], "numNodes", default=runtime.get("spec", "mlPolicy", "numNodes"))}
    return [replace(own, holders=(nodes, spec))]


def _selectors(overrides: object) -> list[dict[str, object]]:
    """At any depth, since each release of the Trainer has another field for them."""
    if isinstance(overrides, list):
        return [found for item in overrides for found in _selectors(item)]
    if not isinstance(overrides, dict):
        return []
    return [mapping(overrides, "nodeSelector"), *_selectors(list(overrides.values()))]
