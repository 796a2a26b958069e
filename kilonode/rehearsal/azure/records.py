"""Writes what the stand-ins for metadata, the vault and blob storage serve."""

import json
from collections import defaultdict
from collections.abc import Sequence
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from kilonode.core.model.machines import Machine
from kilonode.core.model.resources import Resource
from kilonode.core.model.stateful import SECRETS
from kilonode.offline.providers.azure import deployments
from kilonode.rehearsal.azure import blobs
from kilonode.rehearsal.state import State

_BASE_36 = "0123456789abcdefghijklmnopqrstuvwxyz"


def publish_stack(folder: Path, state: State) -> None:
    grants = defaultdict(list)
    for assignment in (resource.inputs for resource in state.of("authorization:RoleAssignment")):
        grants[assignment["principalId"]].append(
            [assignment["roleDefinitionId"].rpartition("/")[2], assignment["scope"]]
        )
    secrets = {name: secret for resource in state.of(*SECRETS) for name, secret in secrets_of(resource).items()}
    roles = {
        role.get("roleDefinitionId"): [
            action for given in role.each("permissions") for action in (*given["actions"], *given["dataActions"])
        ]
        for role in state.of("authorization:RoleDefinition")
    }
    versioned = [
        each.get("accountName") for each in state.of("storage:BlobServiceProperties") if each.get("isVersioningEnabled")
    ]
    containers = {
        "{accountName}/{containerName}".format_map(each.inputs): {
            "id": each.outputs["id"],
            "public": each.get("publicAccess") == "Blob",
            "versioned": each.get("accountName") in versioned,
        }
        for each in state.of("storage:BlobContainer")
    }
    for name, content in {"grants": grants, "secrets": secrets, "containers": containers, "roles": roles}.items():
        _write(folder, name, content)


def secrets_of(resource: Resource) -> dict[str, dict[str, str]]:
    """It is a deployment of secrets, or in state format 1 a secret itself."""
    body = resource.inputs | {"id": resource.outputs["id"]}
    return {
        "{}/{}".format(*found["id"].split("/")[-3::2]): {"id": found["id"], "value": found["properties"]["value"]}
        for found in (deployments.resources(body) if "template" in body["properties"] else [body])
    }


def computer_name(spec: Machine, index: int) -> str:
    if not spec.is_set:
        return spec.name
    number = "".join(_BASE_36[index // 36**place % 36] for place in reversed(range(6)))
    return f"{spec.profile('osProfile', 'computerNamePrefix')}{number}"


def instance_id(spec: Machine, index: int) -> str:
    return f"{spec.resource.outputs['id']}/virtualMachines/{index}"


def publish_machine(
    folder: Path, state: State, spec: Machine, name: str, index: int, addresses: Sequence[IPv4Address]
) -> None:
    resource_id, inputs = spec.resource.outputs["id"], spec.resource.inputs
    zones = spec.zones or [""]
    compute = {
        "azEnvironment": "AzurePublicCloud",
        "location": inputs["location"],
        "name": f"{spec.name}_{index}" if spec.is_set else name,
        "osProfile": {"computerName": name},
        "platformFaultDomain": "0",
        "resourceGroupName": inputs["resourceGroupName"],
        "resourceId": instance_id(spec, index) if spec.is_set else resource_id,
        "subscriptionId": resource_id.split("/")[2],
        "tagsList": [{"name": key, "value": value} for key, value in spec.tags.items()],
        "vmScaleSetName": spec.name if spec.is_set else "",
        "vmSize": spec.size.name,
        "zone": zones[index % len(zones)],
    }
    network = {
        "ipAddress": [{"privateIpAddress": str(address)} for address in addresses],
        "subnet": [{"address": str(spec.network[0]), "prefix": str(spec.network.prefixlen)}],
    }
    identities = [state.find(identity).outputs for identity in inputs["identity"]["userAssignedIdentities"]]
    record = {
        "instance": {"compute": compute, "network": {"interface": [{"ipv4": network}]}},
        "identities": {each[key]: each["principalId"] for each in identities for key in ("clientId", "id")},
    }
    _write(folder, f"machines/{addresses[0]}", record)


def _write(folder: Path, name: str, content: Any) -> None:
    blobs.write(folder / f"{name}.json", json.dumps(content).encode())
