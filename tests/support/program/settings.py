"""Settings for the program, and what it says of them."""

import copy
import json

import pytest

from kilonode.components.boot import check
from kilonode.components.config.errors import ConfigError
from kilonode.components.config.stack import load

NETWORK = {"hub": "10.0.0.0/22", "vpnClients": "172.20.0.0/22", "spokes": {"a": "10.2.0.0/15", "b": "10.4.0.0/15"}}
CLUSTER = {"hubStack": "hub", "pools": {"cpu": {"vmSize": "Standard_D15_v2", "max": 10}}}


def stack(changes=(), name="a", location="westus3"):
    values = copy.deepcopy({"network": NETWORK, "cluster": CLUSTER})
    for path, value in dict(changes).items():
        *parents, last = path.split(".")
        holder = values
        for key in parents:
            holder = holder.setdefault(key, {})
        holder[last] = value
    return load(name, location, values, check.errors)


def errors(changes=(), **where):
    with pytest.raises(ConfigError) as raised:
        stack(changes, **where)
    return raised.value.errors


A100 = {"vmSize": "Standard_NC24ads_A100_v4", "max": 10}
PROVIDERS = "/subscriptions/11111111-2222-3333-4444-555555555555/resourceGroups/shared/providers"
HELD = {"capacityReservationGroup": f"{PROVIDERS}/Microsoft.Compute/capacityReservationGroups/held"}
REGISTRY = f"{PROVIDERS}/Microsoft.ContainerRegistry/registries/MyLab"
SHAPE = {"family": "standardXFamily", "vcpus": 64, "memoryGiB": 256, "localDiskGiB": 880, "gpus": 2}
GUID = "6f1c2a9e-0b7d-4c35-9a41-d2e8b5c7f310"
CONTAINER = f"{PROVIDERS}/Microsoft.Storage/storageAccounts/lab/blobServices/default/containers/images"
TEAMS = {"vision": {"groups": ["eyes"], "pools": ["gpu"], "storage": [CONTAINER, CONTAINER.upper()]}, "guests": {}}
LAB = (f"cluster.login={{clientId: {GUID}, admins: [ops]}}", f"cluster.teams={json.dumps(TEAMS)}")
