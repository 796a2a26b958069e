"""The facts of `kilonode.core.refusals`, read from the resources before and after an update."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress

from kilonode.changes import flags, nodes
from kilonode.changes.surroundings import cluster_of
from kilonode.changes.update import MACHINE, Step, Update
from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Unreadable
from kilonode.core.model.text import assignments, without_comments
from kilonode.core.refusals import Fact, Facts, etcd
from kilonode.core.refusals.access import GUARDED, Rights, Sources, WaysIn
from kilonode.core.refusals.api_servers import ApiServers
from kilonode.core.refusals.keys import Keys
from kilonode.core.refusals.networks import Network, Subnet
from kilonode.core.refusals.objects import Holder
from kilonode.core.refusals.pools import Pool, ScaleSet
from kilonode.core.refusals.shares import Placement
from kilonode.core.report import Resource
from kilonode.core.shares import Shares

Secrets = Mapping[str, str]
"""The value of each secret of a vault, by its id."""
Pairs = Iterator[tuple[Fact, Fact | None]]

_API = "kube-apiserver"
_MEMBER_FILE = "/etc/kilonode/etcd.env"


def of(update: Update, secrets: tuple[Secrets, Secrets]) -> tuple[Facts, Facts]:
    pairs = [pair for step in update.steps for pair in _of_step(step)]
    pairs += [*_etcd(update), *_api_servers(update), *_keys(*secrets), *_pools(update), *_of_clusters(update)]
    before: dict[Hashable, Fact] = {index: old for index, (old, _) in enumerate(pairs)}
    return before, {index: new for index, (_, new) in enumerate(pairs) if new}


def _of_step(step: Step) -> Pairs:
    if not (old := step.old):
        return
    new = step.new
    if step.resource.type.startswith("kubernetes:"):
        if holder := Holder.of(old.inputs):
            # A replacement deletes it, also for a cause that our table lacks.
            after = Holder.of(new.inputs) if new else None
            yield holder, None if step.destroys and after and after.digests == holder.digests else after
    elif step.kind == "VirtualNetworkGateway":
        yield WaysIn.of_gateway(old.inputs), WaysIn.of_gateway(new.inputs) if new and not step.destroys else None
        yield Sources.of_gateway(old.inputs), Sources.of_gateway(new.inputs) if new else None
    elif step.kind == "VirtualNetworkPeering":
        had, has = (WaysIn.of_peering(bool(uses)) for uses in step.values("useRemoteGateways"))
        yield had, has
    elif new and step.kind == "VirtualNetwork":
        yield Network.of(old.name, _range_key(old), old.inputs), Network.of(new.name, "", new.inputs)
    elif new and step.kind == "Subnet":
        was, now = (Subnet(old.name, _range_key(old), prefix) for prefix in step.values("addressPrefix"))
        yield was, now
    elif (
        new and step.kind == "NetworkSecurityGroup" and (role := old.inputs.get("networkSecurityGroupName")) in GUARDED
    ):
        yield Sources.of_group(role, old.inputs), Sources.of_group(role, new.inputs)


def _range_key(resource: Resource) -> str:
    if ":Hub$" in resource.urn:
        return "network.hub"
    return f"network.spokes.{resource.inputs.get('virtualNetworkName')}"


def _etcd(update: Update) -> Pairs:
    seen: set[str] = set()
    for first in update.all:
        if not first.was_member or first.resource.urn in seen:
            continue
        steps = update.members(first)
        seen.update(step.resource.urn for step in steps)
        token = first.sides(lambda machine: machine.etcd_setting("initial-cluster-token"))[0]
        which = str(token).removeprefix("etcd-")
        members = [(step, *step.sides(_member)) for step in steps]
        before = {step.resource.name: old for step, old, _ in members}
        after = {step.resource.name: new for step, _, new in members if not step.destroys}
        yield etcd.Etcd(which, before), etcd.Etcd(which, after, update.in_turn(first))


def _member(machine: Machine) -> etcd.Member | None:
    if not machine.runs("etcd"):
        return None
    variables = dict(assignments(machine.user_data.files.get(_MEMBER_FILE, "")))
    # Its address is another resource's input.
    address = next((str(each or "any") for each in machine.addresses), None)
    return etcd.Member.of(machine.resource.inputs, etcd.settings(machine.etcd_setting, variables), address)


def _api_servers(update: Update) -> Pairs:
    for step in update.all:
        if (new := step.machines[1]) and not new.unreadable:
            for old in update.api_servers(step):
                with suppress(Unreadable):  # The guards report it.
                    yield _servers(old), _servers(new)
                    yield _logins(old), _logins(new)


def _servers(machine: Machine) -> ApiServers:
    given = {name: found for name, found in flags.given(machine).items() if machine.runs(name)}
    texts = map(without_comments, (*machine.user_data.files.values(), *machine.user_data.scripts))
    return ApiServers.of(machine.name, given, texts, machine.zones)


def _logins(machine: Machine) -> WaysIn:
    path = machine.flag(_API, "authentication-config")
    config = machine.document(path) if path in machine.user_data.files and path else {}
    return WaysIn.of_login(config, flags.given(machine).get(_API, {}))


def _keys(before: Secrets, after: Secrets) -> Pairs:
    """A secret that gains a file is held to the one of that name that its vault has."""
    vaults: dict[str, dict[str, object]] = defaultdict(dict)
    for key, value in before.items():
        vaults[key.rpartition("/")[0]] |= _files(value)
    for key, value in after.items():
        vault, _, secret = key.rpartition("/")
        new = _files(value)
        held = {name: file for name, file in vaults[vault].items() if name in new}
        yield Keys(secret, held | _files(before.get(key, ""))), Keys(secret, new)


def _files(secret: str) -> dict[str, object]:
    with suppress(ValueError):
        if isinstance(files := json.loads(secret), dict):
            return files
    return {}


def _pools(update: Update) -> Pairs:
    """Offline a set has as many VMs as its `min`. Only the program knows whether a pool's sets are written out."""
    sides: dict[nodes.Pool, tuple[dict[str, ScaleSet], dict[str, ScaleSet]]] = defaultdict(lambda: ({}, {}))
    for step in update.all:
        old, new = step.sides(_scale_set)
        if pool := next(filter(None, step.sides(nodes.pool)), None):
            before, after = sides[pool]
            if old:
                before[step.resource.name] = old
            if new and not step.destroys:
                after[step.resource.name] = new
    for (_, name), (before, after) in sides.items():
        yield Pool(name, before), Pool(name, after) if after else None


def _scale_set(machine: Machine) -> ScaleSet:
    bounds = machine.bounds or (machine.count, machine.count)
    return ScaleSet.of(machine.resource.inputs, bounds, vms=bounds[0])


def _of_clusters(update: Update) -> Pairs:
    by_provider: dict[str, list[Step]] = defaultdict(list)
    for step in update.all:
        if step.resource.type.startswith("kubernetes:"):
            by_provider[cluster_of(step.resource)].append(step)
    for steps in by_provider.values():
        before, after = [step.old for step in steps], [step.new for step in steps]
        yield Rights.of(each.inputs for each in before if each), Rights.of(each.inputs for each in after if each)
        old, new = (Shares.among(each.inputs for each in side if each) for side in (before, after))
        if old and new:
            yield Placement(old), Placement(new)


def unread(step: Step, update: Update) -> Iterator[str]:
    """Why a machine that holds or serves the cluster's state cannot be shown to keep it."""
    old, new = step.machines
    is_member = bool(old and step.kind == MACHINE and step.was_member and not step.destroys)
    if not new or not (is_member or update.api_servers(step)):
        return
    try:
        if new.unreadable:
            raise new.unreadable
        if not is_member:
            _servers(new), _logins(new)
        elif not _member(new):
            yield "no longer runs etcd, as far as its user data can be read"
    except Unreadable as error:
        yield f"cannot be shown to keep the cluster's state: {str(error).rstrip('.')}"
