"""Reading the reports of previews and updates."""

from kilonode.core.model.machines import machines
from kilonode.core.report import stack_of

SETS = "Microsoft.Compute/virtualMachineScaleSets"


def changed(report):
    assert report.passed, report.findings
    return {(r.op, r.type.split(":")[-1], r.name) for r in report.resources if r.op != "same"}


class Azure:
    """Fails the first write that matches, and keeps the order of those that succeed."""

    def __init__(self, matches=lambda resource: False):
        self.matches, self.failed, self.written = matches, None, []

    def __call__(self, resource):
        if not self.failed and self.matches(resource):
            self.failed = resource["id"]
            return "InternalServerError"
        self.written.append(resource["id"])


def changes(report):
    assert report.passed, report.findings
    return [resource.name for resource in report.resources if resource.op != "same"]


def of(report, *kinds):
    return {resource.name: resource for resource in report.resources if resource.type.split(":")[-1] in kinds}


def by_name(report):
    return {machine.name: machine for machine in machines(stack_of(report.resources))}
