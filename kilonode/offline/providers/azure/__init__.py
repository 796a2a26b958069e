"""Stands in for pulumi-azure-native, and for Azure Resource Manager behind it."""

import uuid
from typing import Any

from kilonode.core.azure import regions
from kilonode.core.model.values import UNKNOWN, changed
from kilonode.offline.cloud import SUBSCRIPTION, TENANT, Cloud, Properties
from kilonode.offline.providers.azure import deployments, inferred, manager, outputs
from kilonode.offline.providers.azure.kinds import arm_type, kind
from kilonode.offline.providers.base import BaseProvider, Difference, Refused, Unfinished, Urn

_CALLER = "00000000-0000-4000-8000-000000000003"
_AUTONAMED = "__createBeforeDelete"


class Provider(BaseProvider):
    rule = "azure-refuses"

    @property
    def _subscription(self) -> str:
        return str(self.config.get("subscriptionId") or SUBSCRIPTION)

    def invoke(self, token: str, arguments: Properties) -> Properties:
        if token == "azure-native:authorization:getClientConfig":
            return {"clientId": _CALLER, "objectId": _CALLER, "subscriptionId": SUBSCRIPTION, "tenantId": TENANT}
        if token in ("azure-native:compute:getVirtualMachineScaleSet", "azure-native:network:getVirtualNetworkPeering"):
            if live := self.cloud.get(kind(token.replace(":get", ":")).id(arguments, self._subscription)):
                return outputs.answered(self.cloud, live)
            raise LookupError('Status=404 Code="ResourceNotFound"')
        return super().invoke(token, arguments)

    def check(self, urn: Urn, old: Properties, new: Properties, seed: bytes) -> Properties:
        found, defaults = kind(urn.type), {}
        name = found.parameters[-1]
        if name not in new and name in old:
            defaults = {key: old[key] for key in (name, _AUTONAMED) if key in old}
        elif name == "roleAssignmentName" and name not in new:
            defaults = {name: str(uuid.UUID(bytes=seed[:16])), _AUTONAMED: True}
        elif name not in new and len(found.parameters) > 3:  # a child is unique within its parent
            defaults = {name: urn.name}
        elif name not in new:
            defaults = {name: f"{urn.name}{seed.hex()[:8]}", _AUTONAMED: True}
        if found.located and "location" not in new:
            group = self.planned.get(self._group(new)) or self.cloud.get(self._group(new)) or {}
            if location := old.get("location") or self.config.get("location") or group.get("location"):
                defaults["location"] = location
        return new | defaults

    def diff(self, urn: Urn, old: Properties, new: Properties, state: Properties) -> Difference:
        found = kind(urn.type)
        changes = changed(_located(old), _located(new))
        replaces = [key for key in changes if key in (*found.parameters, *found.replace)]
        return Difference(changes, replaces, delete_first=not old.get(_AUTONAMED))

    def write(self, urn: Urn, inputs: Properties, state: Properties | None, preview: bool) -> Properties:
        found = kind(urn.type)
        body = _body(urn, inputs)
        resource_id = state["id"] if state else found.id(inputs, self._subscription)
        resource = body | {"id": resource_id, "name": inputs[found.parameters[-1]], "type": arm_type(resource_id)}
        if urn.type == "azure-native:resources:ResourceGroup" and "location" not in body:
            raise Refused("it has no location. Set azure-native:location in the stack's config")
        cloud = self.planned if preview else self.cloud
        doubts = [] if self.cloud.lenient else _doubts(cloud, urn, inputs, resource, creating=state is None)
        if preview:
            self.warn(urn, doubts)
            manager.plan(self.planned, resource, creating=state is None)
            return self.foreseen(urn, inputs, state)
        if doubts:
            raise Refused(*doubts)
        try:
            return outputs.answered(self.cloud, manager.put(self.cloud, resource, creating=state is None))
        except Unfinished as failure:
            if urn.type == "azure-native:resources:Resource":  # The provider reads it back at the wrong version too.
                failure.outputs = {}
            raise

    def foreseen(self, urn: Urn, inputs: Properties, state: Properties | None) -> Properties:
        # As with the real provider, a first preview knows nothing but its inputs: not even the name.
        body = _body(urn, inputs)
        if "identity" in body:
            body["identity"] = UNKNOWN
        vault = arm_type(state["id"] if state else kind(urn.type).id(inputs)) == "Microsoft.KeyVault/vaults"
        if vault and isinstance(body.get("properties"), dict):
            body["properties"] = body["properties"] | {"vaultUri": UNKNOWN}
        return body | {key: state[key] for key in ("name", "location") if state and key in state}

    def read(self, resource_id: str, inputs: Properties, state: Properties) -> tuple[Properties, Properties] | None:
        live = self.cloud.get(resource_id)
        if live is None:
            return None
        answer, fixed = outputs.answered(self.cloud, live), outputs.read_only(live["type"])
        before, after = (
            {key: value for key, value in side.items() if key not in (*fixed, "id", "name", "type")}
            for side in (state or answer, answer)
        )
        return _drifted(inputs, before, after), answer

    def delete(self, resource_id: str) -> None:
        manager.delete(self.cloud, resource_id)

    def _group(self, inputs: Properties) -> str:
        return kind("azure-native:resources:ResourceGroup").id({"resourceGroupName": ""} | inputs, self._subscription)


def _doubts(cloud: Cloud, urn: Urn, inputs: Properties, resource: Properties, *, creating: bool) -> list[str]:
    versions = [(inner["type"], inner.get("apiVersion")) for inner in deployments.resources(resource)]
    return [
        *(inferred.before_create(urn.type, resource) if creating else inferred.before_update(cloud, resource)),
        *(
            why
            for each in [(resource["type"], inputs.get("apiVersion")), *versions]
            for why in inferred.api_version(*each)
        ),
    ]


def _body(urn: Urn, inputs: Properties) -> Properties:
    """The provider leaves out an input that Azure's schema lacks, though a change to it still counts as an update."""
    left_out = {*kind(urn.type).parameters, _AUTONAMED, "apiVersion", "id", "kilonodeAttempt"} - {"scope"}
    return {key: value for key, value in _located(inputs).items() if key not in left_out}


def _located(inputs: Properties) -> Properties:
    return inputs | {"location": regions.canonical(inputs["location"])} if "location" in inputs else inputs


def _drifted(inputs: Any, before: Any, after: Any) -> Any:
    """A refresh carries into the inputs whatever has changed between two of Azure's answers."""
    if all(isinstance(value, list) for value in (inputs, before, after)):
        common = [
            _drifted(*each) if each[1] != each[2] else each[0] for each in zip(inputs, before, after, strict=False)
        ]
        return common + after[len(common) :]
    if not all(isinstance(value, dict) for value in (inputs, before, after)):
        return after
    result = dict(inputs)
    for key in changed(before, after):
        result[key] = _drifted(inputs.get(key), before.get(key), after.get(key))
    return {key: value for key, value in result.items() if value is not None}
