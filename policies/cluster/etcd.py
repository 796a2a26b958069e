"""etcd: where it runs, how many members it has, and what keeps its data."""

import re
from collections import Counter, defaultdict

from kilonode.core.azure import regions
from kilonode.core.model import stateful
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Resource, Stack, whole

from ..rule import Mismatch, Mismatches, as_rule, for_each
from .readers import disks
from .readers.roles import Roles, api_servers, etcd_members

_GIB = 2**30
_DEFAULT_QUOTA = 2 * _GIB
_COPIES = 3  # The database, a snapshot of it, and the copy that a defragmentation writes.
_UPLOAD = re.compile(r"\b(curl|azcopy|az storage|rclone|scp|rsync)\b")
# cron skips a file with a dot in its name.
_CRON = re.compile(r"/etc/cron(tab|\.(d|hourly|daily|weekly)/[\w-]+)")
_PROTECTED = ("an etcd member", "the snapshot store", "the vault", "a CA key", "the encryption key")


def _hosts(urls: str | None) -> set[str]:
    return set(re.findall(r"(?:^|[,;])\s*(?:\w+://)?(?:[^/,;]*@)?(\[[^]]*\]|[^:/,;]+)", urls or ""))


def _main_hosts(server: Machine) -> set[str]:
    return _hosts(",".join(server.user_data.programs["kube-apiserver"].listed("etcd-servers")))


def _clusters(stack: Stack) -> list[list[Machine]]:
    """The members of each etcd cluster, with the main one first."""
    groups = defaultdict(list)
    for member in etcd_members(stack):
        peers = frozenset((member.etcd_setting("initial-cluster") or "").split(","))
        groups[member.etcd_setting("initial-cluster-token"), peers].append(member)
    used = {h for api in api_servers(stack) for h in _main_hosts(api)}

    def rank(members: list[Machine]) -> tuple[bool, int]:
        return any(used & _hosts(member.etcd_setting("advertise-client-urls")) for member in members), len(members)

    return sorted(groups.values(), key=rank, reverse=True)


@as_rule(
    "etcd-dedicated",
    what="etcd runs on VMs that run no API server and no kubelet.",
    reason="etcd competed with other work for disk and CPU.",
    remedy="Give each member a VM of its own.",
    cannot_see="Programs that only the image or a container runtime starts, and an etcd outside the stack.",
)
@for_each(etcd_members)
def dedicated(member: Machine, _: Stack) -> Mismatches:
    if others := [name for name in ("kube-apiserver", "kubelet") if member.may_run(name)]:
        yield Mismatch(member.resource, f"etcd beside {' and '.join(others)}", "a VM that runs etcd alone")


@as_rule(
    "etcd-quorum",
    what="Each etcd cluster has an odd count, spread over zones. The main one has 3 members, or 5 past 500 nodes.",
    reason="An even count survives no more failures than one fewer, and a zone fails as a whole.",
    remedy="Change the members' count or zones (cluster.etcd.NAME.count, cluster.zones).",
    cannot_see="Members in another stack, and whether a member has joined or is healthy.",
)
@for_each(_clusters)
def quorum(members: list[Machine], stack: Stack) -> Mismatches:
    first, count, cluster = members[0].resource, sum(member.count for member in members), stack.view(Roles)
    for member in members:
        if lapse := member.lapse("etcd"):
            yield Mismatch(member.resource, lapse, "a member that runs on every boot")
    if members is stack.view(_clusters)[0] and count < cluster.replicas_wanted:
        wanted = f"an odd number, at least {cluster.replicas_wanted} for {cluster.size:,} nodes"
        yield Mismatch(first, f"{count} in the main etcd cluster", wanted)
    elif count % 2 == 0:
        yield Mismatch(first, f"{count} members", "an odd number")
    if count >= 3 and regions.canonical(str(first.get("location"))) not in regions.WITHOUT_ZONES:
        zones: Counter[str] = Counter()
        for member in members:
            spread = [f"zone {zone}" for zone in member.zones] or ["no zone"]
            zones.update(spread[index % len(spread)] for index in range(member.count))
        zone, crowd = zones.most_common(1)[0]
        if crowd > count / 2:
            yield Mismatch(first, f"{crowd} of {count} members in {zone}", "a quorum that outlives any one zone")


def _data_dir(member: Machine) -> str:
    return member.etcd_setting("data-dir") or "/default.etcd"


@as_rule(
    "etcd-local-disk",
    what="etcd's data directory is on the VM's local SSD.",
    reason="Past 500 nodes, 2 ms writes on a network disk timed out kubectl. The local SSD took 200 µs.",
    remedy="Mount the local disk under --data-dir, on a size that has one (cluster.etcd.NAME.disk: local).",
    cannot_see="How fast the disk is, and whether a mount succeeds. It takes a command with `mount` in its name "
    "at its word.",
)
@for_each(etcd_members)
def local_disk(member: Machine, _: Stack) -> Mismatches:
    if where := disks.off_local_disk(member, _data_dir(member)):
        yield Mismatch(member.resource, where, "the data directory on the VM's local SSD")
    # Each write waits for the log's disk.
    elif (log := member.etcd_setting("wal-dir")) and (where := disks.off_local_disk(member, log)):
        yield Mismatch(member.resource, where, "--wal-dir on the VM's local SSD")


@as_rule(
    "etcd-quota",
    what="etcd's quota is above 2 GiB, and its disk holds three times the quota.",
    reason="At the default of 2 GiB etcd refused writes, and the autoscaler then removed every worker. "
    "A snapshot and a defragmentation each write a copy of the database.",
    remedy="Set --quota-backend-bytes=8589934592 (cluster.etcd.NAME.quotaGiB: 8).",
    cannot_see="How full the database is, what else fills its disk, and a disk whose size the VM's inputs do not give.",
)
@for_each(etcd_members)
def quota(member: Machine, _: Stack) -> Mismatches:
    given = whole(member.etcd_setting("quota-backend-bytes") or 0, member.resource, "--quota-backend-bytes")
    if given <= _DEFAULT_QUOTA:
        found = f"--quota-backend-bytes={given} ({given / _GIB:.3g} GiB)" if given else "the default quota of 2 GiB"
        yield Mismatch(member.resource, found, "more than 2 GiB")
    elif (room := disks.gib(member, _data_dir(member))) and _COPIES * given > room * _GIB:
        wanted = f"at most {room // _COPIES} GiB, which leaves room for a snapshot and a defragmentation"
        yield Mismatch(member.resource, f"a quota of {given / _GIB:.4g} GiB on a disk of {room} GiB", wanted)


@as_rule(
    "etcd-events-separate",
    what="Events are kept in an etcd cluster on other machines.",
    reason="Spikes of Events slowed the writes of cluster state.",
    remedy="Add that cluster, and name it in --etcd-servers-overrides (cluster.etcd.events: {count: 3}).",
    cannot_see="Whether an etcd outside the stack answers, or two names lead to one machine.",
)
@for_each(api_servers)
def events_separate(server: Machine, stack: Stack) -> Mismatches:
    api = server.user_data.programs["kube-apiserver"]
    overrides = dict(entry.partition("#")[::2] for entry in api.listed("etcd-servers-overrides"))
    events, main = _hosts(overrides.get("/events")), _main_hosts(server)
    members = {host for member in etcd_members(stack) for host in _hosts(member.etcd_setting("advertise-client-urls"))}
    wanted = "Events on an etcd cluster with machines of its own"
    if not events:
        yield Mismatch(server.resource, "no /events in --etcd-servers-overrides", wanted)
    elif shared := events & main:
        yield Mismatch(server.resource, f"Events on {', '.join(sorted(shared))}, which main etcd uses too", wanted)
    elif main & members:  # The members are in this stack, under the names that the API servers use.
        if not events & members:
            yield Mismatch(server.resource, f"Events on {', '.join(sorted(events))}, where no etcd runs", wanted)
        elif any(events & _hosts(member.etcd_setting("advertise-client-urls")) for member in stack.view(_clusters)[0]):
            yield Mismatch(server.resource, "Events on members of the main etcd cluster", wanted)


@as_rule(
    "etcd-no-self-healing",
    what="etcd runs on single VMs, never in a group that replaces them by itself.",
    reason="A replaced VM loses its data, and a group can replace a quorum of them unattended.",
    remedy="Make each member a VirtualMachine outside any scale set.",
    cannot_see="Automation outside the stack that deletes or reimages VMs.",
)
@for_each(etcd_members)
def no_self_healing(member: Machine, _: Stack) -> Mismatches:
    if member.is_set or member.resource.get("virtualMachineScaleSet"):
        yield Mismatch(member.resource, "etcd in a scale set", "single VMs")


def _snapshot_jobs(member: Machine) -> list[str | None]:
    """For each timer or cron job that would save a snapshot and upload it, why it does not run, or None if it does."""
    user_data, boot = member.user_data, member.boot
    jobs: list[tuple[str, str | None]] = [
        (text, None) for path, text in user_data.files.items() if _CRON.fullmatch(path)
    ]
    for timer in (name for name in user_data.units if name.endswith(".timer")):
        if service := boot.activated(timer):
            unit = user_data.units.get(service, {})
            lines = "\n".join(line for key in unit if key.startswith("Exec") for line in unit[key])
            jobs.append((lines, boot.lapse(timer) or boot.lapse(service)))
    followed = [(user_data.followed(job), lapse) for job, lapse in jobs]
    return [lapse for code, lapse in followed if re.search(r"snapshot\s+save", code) and _UPLOAD.search(code)]


def _public(store: Resource) -> Mismatches:
    if store.get("allowBlobPublicAccess"):
        yield Mismatch(store, "a snapshot account that allows public access", "allowBlobPublicAccess: false")
    if (access := str(store.get("publicAccess"))).lower() != "none":
        yield Mismatch(store, f"snapshots that anyone can read (publicAccess: {access})", "publicAccess: None")


@as_rule(
    "etcd-protected",
    what="Snapshots leave the machine for a private store, and Pulumi protects the members, that store, the vault "
    "and lasting keys.",
    reason="Azure may wipe a local disk, and a snapshot is useless without the keys.",
    remedy="Upload snapshots on an enabled timer, keep their store private, and set the protect option "
    "(cluster.protect: true).",
    cannot_see="Whether an upload succeeds or a snapshot restores, and who holds a role or a signature for the store.",
)
def protected(stack: Stack) -> Mismatches:
    if not etcd_members(stack):
        return
    wanted, main = "snapshots that leave the machine", stack.view(_clusters)[0]
    jobs = {member: _snapshot_jobs(member) for member in main}
    if not any(jobs.values()):
        yield Mismatch(main[0].resource, "no timer that saves a snapshot and uploads it", wanted)
    for member, lapses in jobs.items():
        if lapses and all(lapses):  # One is enough to miss snapshots, where only the leader takes them.
            yield Mismatch(member.resource, str(lapses[0]), wanted)
    holders = stateful.by_role(stack)
    for what in _PROTECTED:
        for resource in holders[what]:
            if not resource.protect:
                yield Mismatch(resource, f"{what} without Pulumi's protect", "protect: true")
    for store in holders["the snapshot store"]:
        yield from _public(store)
