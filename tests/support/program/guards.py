"""Deployed stacks to update, and the refusals that an update meets."""

import json
import re

import yaml

OPEN = ("cluster.protect=false", "cluster.etcd.events.count=1")
# As a program that imports the components would have it: it reads no config through us, and exports nothing.
IMPORTER = """
import sys
sys.path.insert(0, {root!r})
import pulumi
from kilonode.components import config
from kilonode.components.cluster import Cluster
from kilonode.components.network.hub import Hub
from kilonode.components.site import Site

network = config.Network(hub="10.0.0.0/22", vpn_clients="10.1.0.0/22", spokes={{"test": "10.2.0.0/16"}})
site, settings = Site.current("westus3"), config.Cluster.model_validate(pulumi.Config().get_object("ours"))
Cluster.create("test", site=site, network=network, hub=Hub("hub", site, network).link, settings=settings)
"""


def refusals(workspace, *sets, stack="dev"):
    before = json.dumps(workspace.cloud.resources)
    report = workspace.up(stack, sets)
    assert json.dumps(workspace.cloud.resources) == before
    assert [r.name for r in report.resources if r.op != "same" and not r.type.startswith("kilonode:")] == []
    return {(finding.rule, finding.resource) for finding in report.findings}


H100 = {"vmSize": "Standard_ND96isr_H100_v5", "infiniband": True, "zones": [1]}
CPU = {"vmSize": "Standard_D15_v2"}


def way(reason):
    """The settings that a refusal prints."""
    return {key: yaml.safe_load(value) for key, value in re.findall(r"`(min|max|zones|sets): (.*?)`", reason)}


def edited(draw, pool):
    """As people edit a pool. Each result is a valid one."""
    pool, unit = dict(pool), 100 if pool.get("infiniband") else 1000
    for key in draw.sample(["max", "min", "nodesPerFabric", "zones", "sets"], draw.randint(1, 2)):
        if key == "max":
            pool |= {"max": draw.randrange(0, 4 * unit, unit // 5), "sets": None}
        elif key == "min":
            pool["min"] = draw.choice([0, pool["max"], draw.randint(0, pool["max"])])
        elif key == "nodesPerFabric" and pool.get("infiniband"):
            pool["nodesPerFabric"] = draw.choice([40, 100, 110, 300])
        elif key == "zones":
            pool["zones"] = draw.sample([1, 2, 3], draw.randint(1, 3))
        elif key == "sets":
            entries = [{"zone": draw.choice([1, 1, 2, None]), "max": draw.randrange(0, unit + 1, 20)} for _ in range(3)]
            pool["sets"] = [None if draw.random() < 0.1 else entry for entry in entries[: draw.randint(1, 3)]]
            pool["max"] = sum(entry["max"] for entry in pool["sets"] if entry)
    return pool | {"min": min(pool.get("min", 0), pool["max"])}


def body(kind, name="one", version="v1", namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def claim(**spec):
    return body("PersistentVolumeClaim", spec=spec)
