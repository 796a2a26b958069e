"""What a change means to a single VM, above all to an etcd member, and what the commands on one do."""

from collections.abc import Iterator

from kilonode.changes.effects import Effect, Harm, listed
from kilonode.changes.surroundings import Surroundings, is_patch
from kilonode.changes.update import Step, Update
from kilonode.core.model.text import script_settings
from kilonode.core.model.values import at

_DEFAULT_QUOTA = 2 * 2**30


def effects(step: Step, update: Update) -> Iterator[Effect]:
    if any(step.runs("etcd")):
        yield from _member(step, update)
    elif step.destroys:
        yield Effect(Harm.DESTROYS, "deletes a VM and its local disk")
    elif step.op == "create":
        yield Effect(Harm.ADDS, "starts a VM")
    elif step.resized:
        yield Effect(Harm.DESTROYS, "resizes and restarts a VM, which wipes its local disk")


def _member(step: Step, update: Update) -> Iterator[Effect]:
    count = len(update.members(step))
    if step.op == "create" and count:
        yield Effect(Harm.CHANGES, "adds a member to a running etcd cluster")
    elif step.op == "create":
        yield Effect(Harm.ADDS, "starts a new etcd cluster")
    elif step.destroys:
        yield Effect(Harm.DESTROYS, "destroys an etcd member and its data")
    else:
        pace = "one member at a time" if update.in_turn(step) else "with no wait between members"
        if count < 3:
            pace += f". A cluster of {count} is down meanwhile"
        yield from _updated(step, pace)
        if all(step.runs("etcd")) and _lowers_quota(step):
            yield Effect(Harm.CUTS_OFF, "lowers etcd's quota: if the database is larger already, it refuses all writes")


def _lowers_quota(step: Step) -> bool:
    flags = step.sides(lambda machine: machine.etcd_setting("quota-backend-bytes"))
    old, new = ((int(flag) if flag and flag.isdecimal() else 0) or _DEFAULT_QUOTA for flag in flags)
    return new < old


def _updated(step: Step, pace: str) -> Iterator[Effect]:
    old, new = step.sides(lambda machine: machine.size.disk_controller)
    files = step.before.files | step.after.files
    differing = {path for path in files if step.before.files.get(path) != step.after.files.get(path)}
    if old and new and old != new:
        text = f"asks for a resize from {old} to {new} disks, which Azure refuses: the update stops at this member"
        yield Effect(Harm.RESTARTS, text)
    elif step.wipes_data:
        how = "resizes etcd, which wipes its local disk" if step.resized else "moves etcd to an empty disk"
        yield Effect(Harm.RESTARTS, f"{how}: it copies the data back from the others, {pace}")
    elif step.resized:
        yield Effect(Harm.RESTARTS, f"resizes and restarts etcd, {pace}")
    elif any(path.endswith(("/etcd.service", "/kilonode-disk.service")) for path in differing):
        yield Effect(Harm.RESTARTS, f"restarts etcd, {pace}")
    elif differing:
        yield Effect(Harm.CHANGES, "changes files on an etcd member, with no restart")


def of_command(step: Step, around: Surroundings) -> Iterator[Effect]:
    if step.op == "delete":
        return
    old, new = (
        [parameter for parameter in side or [] if at(parameter, "name") == "certificates"]
        for side in step.values("parameters")
    )
    if step.op == "update" and old != new:
        text = "restarts etcd with new certificates, and the update waits until the member is healthy"
        yield Effect(Harm.RESTARTS, text)
    elif is_patch(step.new):
        yield _patch(step, around)
    elif "systemctl reboot" in str(step.values("source.script")[1]):
        yield Effect(Harm.RESTARTS, "runs a script that may reboot its VM")
    else:
        yield Effect(Harm.ADDS, "runs a script on its VM, and the update goes on only if it passes")


def _patch(step: Step, around: Surroundings) -> Effect:
    """As etcd-patch.sh decides. A member that had no such command is at revision 1, with no further packages."""
    old, new = (script_settings(str(script)) for script in step.values("source.script"))
    added = listed(package for package in new.get("PACKAGES", ()) if package not in old.get("PACKAGES", ()))
    revised = old.get("REVISION", ["1"]) != new["REVISION"]
    vm = around.running_vm(step.resource)
    # A new VM has both from its image.
    if not vm or step.resource.urn not in around.first_patches or not (added or revised):
        text = "only waits until every etcd member is healthy: it installs and removes nothing, with no reboot"
        return Effect(Harm.ADDS, text)
    if not revised:
        return Effect(Harm.CHANGES, f"installs {added} on an etcd member, with no reboot and no restart of etcd")
    patches = f"installs {added}, patches an etcd member" if added else "patches an etcd member"
    if (count := around.vm_counts[vm.parent]) < 3:
        return Effect(Harm.CHANGES, f"{patches} and leaves its reboot to you, since a cluster of {count} would be down")
    return Effect(Harm.RESTARTS, f"{patches} and then reboots it, one at a time, once every etcd member is healthy")
