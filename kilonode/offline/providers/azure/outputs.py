"""What Azure adds to a resource that it stores, and what it adds and leaves out when it answers."""

import copy
import json
import uuid

from kilonode.core.model.values import at, items, strings
from kilonode.offline.cloud import TENANT, Cloud, Properties
from kilonode.offline.providers.azure import deployments, network

_NETWORK = "Microsoft.Network/"
# Azure gives userData only to a request with `$expand`, which the provider leaves out of every read.
_WRITE_ONLY = {"adminPassword", "customData", "protectedParameters", "protectedSettings", "secureValue", "userData"}


def stored(resource: Properties, before: Properties, cloud: Cloud) -> Properties:
    """`before` is the resource that this write updates, or empty."""
    resource = copy.deepcopy(resource) | {"provisioningState": "Succeeded"}
    name = resource["name"]
    computed: Properties = {}
    match resource["type"].partition("/")[2]:
        case "userAssignedIdentities":
            computed = {"clientId": _guid(), "principalId": _guid(), "tenantId": TENANT}
        case "virtualMachines":
            computed = {"vmId": _guid()}
        case "virtualMachineScaleSets":
            computed = {"uniqueId": _guid()}
        case "publicIPAddresses":  # from the ranges that are set aside for documents and benchmarks
            computed = {"ipAddress": f"203.0.113.{len(cloud.of_type(resource['type'])) % 254 + 1}"}
        case "publicIPPrefixes":
            computed = {"ipPrefix": f"198.18.{len(cloud.of_type(resource['type']))}.0/{int(resource['prefixLength'])}"}
        case "storageAccounts":
            services = ("blob", "dfs", "file", "queue", "table")
            computed = {"primaryEndpoints": {kind: f"https://{name}.{kind}.core.windows.net/" for kind in services}}
        case "deploymentScripts":
            computed = {"outputs": {}}
        case "vaults":
            resource.setdefault("properties", {})["vaultUri"] = f"https://{name}.vault.azure.net/"
        case "vaults/secrets":
            uri = f"https://{resource['id'].split('/')[-3]}.vault.azure.net/secrets/{name}"
            resource["properties"] |= {"secretUri": uri, "secretUriWithVersion": f"{uri}/{uuid.uuid4().hex}"}
    resource |= {key: before.get(key, value) for key, value in computed.items()}

    identity = resource.get("identity", {})
    if "SystemAssigned" in identity.get("type", ""):
        identity |= {"principalId": before.get("identity", {}).get("principalId", _guid()), "tenantId": TENANT}
    if isinstance(identity.get("userAssignedIdentities"), list):  # sent as a list of ids, and answered as a map
        identity["userAssignedIdentities"] = {
            member: {key: (cloud.get(member) or {}).get(key, "") for key in ("clientId", "principalId")}
            for member in identity["userAssignedIdentities"]
        }
    if resource["type"].startswith(_NETWORK):
        for key, value in resource.items():
            for child in items(resource, key) if isinstance(value, list) else []:
                if isinstance(child, dict) and "name" in child:
                    child.setdefault("id", f"{resource['id']}/{key}/{child['name']}")
    return resource


def answered(cloud: Cloud, resource: Properties) -> Properties:
    def readable(value: Properties) -> Properties:
        return {key: item for key, item in value.items() if key not in _WRITE_ONLY}

    if resource["type"] == deployments.TYPE:
        return deployments.answered(resource)
    with cloud.lock:
        answer: Properties = json.loads(json.dumps(resource | _added(cloud, resource)), object_hook=readable)
    if resource["type"] == "Microsoft.KeyVault/vaults/secrets":
        answer["properties"].pop("value", None)
    return answer


def read_only(arm_type: str) -> set[str]:
    return {"provisioningState", "ipConfigurations"} if arm_type.endswith("/subnets") else {"provisioningState"}


def _added(cloud: Cloud, resource: Properties) -> Properties:
    """What Azure adds once others use a resource. A refresh takes all but the read-only parts for drift."""
    match resource["type"].removeprefix(_NETWORK):
        case "virtualNetworks/virtualNetworkPeerings":
            return _peering(cloud, resource)
        case "virtualNetworks/subnets" if users := network.users(cloud, resource["id"]):
            return {"ipConfigurations": [{"id": user} for user in users]}
        case "publicIPPrefixes" if gateways := _using(cloud, f"{_NETWORK}natGateways", resource["id"]):
            return {"natGateway": {"id": gateways[0]["id"]}}
        case "loadBalancers" if pools := items(resource, "backendAddressPools"):
            return {"backendAddressPools": [pool | _backends(cloud, pool["id"]) for pool in pools]}
    return {}


def _using(cloud: Cloud, arm_type: str, resource_id: str) -> list[Properties]:
    return [user for user in cloud.of_type(arm_type) if resource_id in strings(user)]


def _peering(cloud: Cloud, peering: Properties) -> Properties:
    """A network that is not in the offline cloud is someone else's, who is taken to have made their side."""
    remote = cloud.get(at(peering, "remoteVirtualNetwork.id")) or {}
    answered = not remote or network.other_sides(cloud, peering)
    return {
        "peeringState": "Connected" if answered else peering.get("peeringState", "Initiated"),
        "peeringSyncLevel": "FullyInSync" if answered else "RemoteNotInSync",
        "remoteAddressSpace": remote.get("addressSpace", {}),
        "remoteVirtualNetworkAddressSpace": remote.get("addressSpace", {}),
    }


def _backends(cloud: Cloud, pool_id: str) -> Properties:
    addresses = [
        {"name": f"{found['name']}_{index}"}
        for found in _using(cloud, "Microsoft.Compute/virtualMachineScaleSets", pool_id)
        for index in range(int(at(found, "sku.capacity") or 0))
    ]
    return {"loadBalancerBackendAddresses": addresses} if addresses else {}


def _guid() -> str:
    return str(uuid.uuid4())
