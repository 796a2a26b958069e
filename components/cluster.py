"""A whole cluster: its parts, in the order in which they come up."""

from dataclasses import replace
from typing import Any, Self

import pulumi
import pulumi_kubernetes as kubernetes
import pulumi_tls as tls

from kilonode.core.objects import Identity

from . import config, guards
from .addons import catalog
from .addons.addons import Addons, Join
from .blueprint import Blueprint
from .boot import check
from .boot.contract import etcd_name
from .config.errors import ConfigError
from .config.stack import Stack, load, name_errors
from .control_plane import kubeconfigs
from .control_plane.api_servers import ApiServers
from .control_plane.etcd import Etcd
from .control_plane.load_balancer import LoadBalancers
from .engine import state, tags
from .engine.component import Component, named
from .engine.stacks import reported
from .foundation import Foundation
from .foundation.images import Images
from .foundation.issuer import Issuer
from .foundation.pki import Pki
from .foundation.vault import Vault
from .guards.deployed import Deployed
from .guards.wanted import Wanted
from .machines import Access
from .network import peering
from .network.hub import HubLink
from .network.spoke import Spoke
from .site import Site
from .workers.pools import Workers
from .workers.team_storage import TeamStorage


class Cluster(Component):
    """`create` takes settings written in Python. The constructor is for `program.py`."""

    @classmethod
    def create(
        cls,
        name: str,
        *,
        site: Site,
        network: config.Network,
        hub: HubLink | None = None,
        settings: config.Cluster | None = None,
        prefix: str = "",
        opts: pulumi.ResourceOptions | None = None,
    ) -> Self:
        """The cluster's range is `network.spokes[name]`. Each cluster of a stack but one needs a `prefix`.

        It needs a `hub`, or an `existing_hub` in its settings.
        """
        cluster = settings or config.Cluster()
        if prefix:  # Azure's names follow from the stack's.
            site = replace(site, stack=f"{site.stack}-{prefix}")
        with reported():
            if errors := list(name_errors(site.stack)):
                raise ConfigError(errors)
            values = {"network": network, "cluster": cluster, "tags": dict(site.tags)} | ({"hub": {}} if hub else {})
            stack = load(name, site.location, values, check.errors)
        site = site if cluster.zones is None else replace(site, zones=stack.zones)
        return cls(name, site, stack, hub, prefix, opts)

    @reported()
    def __init__(
        self, name: str, site: Site, stack: Stack, hub: HubLink | None, prefix: str, opts: pulumi.ResourceOptions | None
    ) -> None:
        cluster = stack.cluster
        assert cluster
        plan = stack.address_plan(cluster)
        site = replace(site, tags={**site.tags, **stack.tags})
        if not (hub := peering.link_to(cluster.existing_hub) if cluster.existing_hub else hub):
            raise pulumi.RunError(f"the cluster {name} needs a hub, or an existing_hub in its settings")
        state.saved()  # Before this update writes to it.
        super().__init__(name, tags.applied(site.tags, opts))
        self.prefix = f"{prefix}-" if prefix else ""
        deployed = Deployed(name, site.group_name("workers"), self.prefix, self)
        older = deployed.older_workers(cluster)
        objects = catalog.addon_objects(cluster, plan, stack.manifests, site.stack, any(older))
        wanted = Wanted(name, self.prefix, site.location, site.zones, stack.network, cluster, plan, objects)
        guards.enforce(guards.of_cluster(deployed, wanted))
        guards.warn(deployed, cluster)
        self.outputs: dict[str, pulumi.Input[Any]] = {}
        """What a stack of ours exports."""

        blueprint = Blueprint(site, stack.network, cluster, plan)
        spoke = Spoke("network", blueprint, hub, self.child())
        balancers = LoadBalancers("load-balancers", blueprint, spoke, self.child())
        pki = Pki("pki", blueprint, balancers.addresses, self.child())
        group = site.group("control-plane", self)
        same_keys = guards.same_keys(deployed, pki.api_server, pki.worker, *pki.etcd.values())
        vault = Vault("vault", blueprint, group, pulumi.ResourceOptions(parent=self, depends_on=same_keys))
        images = Images("images", blueprint, spoke, self.child())
        access = Access(cluster.ssh_public_key or self._ssh_key(), vault.name)
        issuer = None
        if cluster.workload_identity:
            issuer = Issuer("issuer", vault, self.child())
            self.outputs["issuer"] = issuer.url
        workers_group = site.group("workers", self)
        base = Foundation(
            site, stack.network, cluster, plan, spoke, group, workers_group, pki, vault, images, access, issuer
        )

        etcd = {etcd_name(which): Etcd(which, base, self.child()) for which in cluster.etcd.clusters}
        api_servers = ApiServers("api-servers", base, [*etcd.values()], balancers, self.child())

        # The provider decides only once whether it can reach the cluster, so its kubeconfig waits for the way there.
        reachable = pulumi.Output.all(api_servers.ready.urn, spoke.peering.urn)
        credentials = pulumi.Output.all(balancers.url, pki.ca, pki.admin.certificate, pki.admin.key)
        self.kubeconfig: pulumi.Output[str] = pulumi.Output.secret(
            pulumi.Output.all(credentials, reachable).apply(lambda values: kubeconfigs.admin(site.stack, *values[0]))
        )
        self.provider = kubernetes.Provider(
            named(self, "kubernetes"),
            kubeconfig=self.kubeconfig,
            # Without an identifier, a renewed certificate or a new front end would replace every object.
            cluster_identifier=f"{site.subscription}/{site.stack}",
            opts=self.child(),
        )
        in_cluster = pulumi.ResourceOptions(parent=self, providers=[self.provider])
        join = Join("join", cluster, pki.tokens, in_cluster)

        workers = Workers("workers", base, [join], self.child())
        on_system_pool = in_cluster.merge(pulumi.ResourceOptions(depends_on=[*workers.scale_sets]))
        addons = Addons("addons", cluster, objects, stack.manifests, deployed.earlier(wanted), on_system_pool)
        workers.add_pools(addons.ours)
        made = addons.add_workloads(workers.scale_sets)
        for team_name, team in cluster.teams.items():
            if team.storage or team.read_only_storage:
                TeamStorage(team_name, base, [made[Identity("", "Namespace", "default", team_name)]], in_cluster)
        guards.before_deletions(deployed, wanted, [api_servers.ready, *workers.scale_sets, *made.values()])

        self.vnet, self.subnets = spoke.vnet, spoke.subnets
        roles: dict[str, Etcd | ApiServers | Workers] = {**etcd, "api-server": api_servers, "worker": workers}
        self.identities = {role: part.identity.resource for role, part in roles.items()}
        self.outputs |= {
            "kubeconfig": self.kubeconfig,
            "kubernetesVersion": api_servers.version,
            "apiServer": balancers.url,
            "egressAddresses": spoke.egress_addresses,
            "vault": vault.name,
            "snapshotAccount": vault.snapshots.name,
        }
        if login := cluster.login:
            self.outputs["loginKubeconfig"] = pulumi.Output.unsecret(pulumi.Output.all(balancers.url, pki.ca)).apply(
                lambda values: kubeconfigs.for_login(site.stack, values[0], values[1], login, site.tenant)
            )
        self.register_outputs(wanted.record(older))

    def _ssh_key(self) -> pulumi.Output[str]:
        key = tls.PrivateKey(named(self, "ssh"), algorithm="RSA", rsa_bits=3072, opts=self.child())
        self.outputs["sshPrivateKey"] = pulumi.Output.secret(key.private_key_openssh)
        return key.public_key_openssh.apply(str.strip)
