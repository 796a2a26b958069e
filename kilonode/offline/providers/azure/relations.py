"""What Azure adds to a resource once others use it. A refresh takes all but the read-only parts for drift."""

from kilonode.offline.cloud import Cloud, Properties
from kilonode.offline.providers.azure import network
from kilonode.offline.providers.values import at, items, strings

_NETWORK = "Microsoft.Network/"


def read_only(arm_type: str) -> set[str]:
    return {"provisioningState", "ipConfigurations"} if arm_type.endswith("/subnets") else {"provisioningState"}


def added(cloud: Cloud, resource: Properties) -> Properties:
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
