"""A rehearsed cluster that is updated."""

from kilonode.rehearsal.adjustments import adjustments
from kilonode.rehearsal.state import State
from tests.support.day_two.update import Update
from tests.support.program.updates import SETS


class Life:
    def __init__(self, workspace, cluster, sets):
        self.workspace, self.cluster, self.sets = workspace, cluster, sets
        self.done = {resource.urn: resource for resource in cluster.state.resources}

    def up(self, *sets, programs=None, refresh=False, after_step=lambda _: None, surge_quota=True):
        """Updates the stack with these settings over the earlier ones, and returns what that changed, in order."""
        self.sets += sets
        programs = programs or self.cluster.programs
        sets = adjustments(self.workspace.project, "dev", self.sets, programs).sets
        # The update asks the offline cloud how many VMs each set has, and Azure deletes any that it then leaves out.
        for found in self.workspace.cloud.of_type(SETS):
            if spec := self.cluster.scale_sets.created.get(found["name"]):
                found["sku"]["capacity"] = len(self.cluster.scale_sets.kept(spec))
        report = self.workspace.up("dev", sets, refresh=refresh)
        assert report.passed, str(report.findings)
        update = Update(self.cluster, self.done, after_step, surge_quota)
        try:
            update.apply(State(self.workspace.export("dev")), programs)
        finally:
            # No script runs offline, so the state learns of a failure from the next refresh.
            for resource in update.failed:
                self.workspace.cloud.get(resource.outputs["id"])["provisioningState"] = "Failed"
        return update.steps
