import base64
from datetime import date
from ipaddress import IPv4Address
from unittest import mock

import pytest

from kilonode.core.model.values import UNKNOWN
from kilonode.offline.cloud import Cloud
from kilonode.offline.providers.azure import Provider, inferred
from kilonode.offline.providers.base import Refused, Unfinished, Urn

VM, SET = "compute:VirtualMachine", "compute:VirtualMachineScaleSet"
VAULT = {"resourceProviderNamespace": "Microsoft.KeyVault", "parentResourcePath": "", "resourceType": "vaults"}
VAULT["apiVersion"] = "2026-02-01"


class Azure:
    """Calls the provider as the engine does, in a subscription with one group and one network."""

    def __init__(self):
        self.findings = []
        self.provider = Provider("3.0.0", Cloud(), Cloud(), self.findings)
        self.create("resources:ResourceGroup", location="West US 3")
        self.vnet = self.network("vnet", "10.0.0.0/16")
        self.subnet = self.create("network:Subnet", virtualNetworkName="vnet", addressPrefix="10.0.0.0/24")

    def create(self, kind, name="one", *, state=None, preview=False, **inputs):
        urn = Urn(f"azure-native:{kind}", name)
        checked = self.provider.check(urn, {}, {"resourceGroupName": "group"} | inputs, bytes(32))
        return self.provider.write(urn, checked, state, preview)

    def network(self, name, prefix):
        return self.create(
            "network:VirtualNetwork", virtualNetworkName=name, addressSpace={"addressPrefixes": [prefix]}
        )

    def interface(self, name, address):
        configuration = {"name": "a", "subnet": {"id": self.subnet["id"]}, "privateIPAddress": address}
        return self.create("network:NetworkInterface", name, ipConfigurations=[configuration])


@pytest.fixture
def azure():
    return Azure()


def user_data(length):
    return base64.b64encode(bytes(length)).decode()


def sized(size, **storage):
    return {"hardwareProfile": {"vmSize": f"Standard_{size}"}, "storageProfile": storage}


def rules(*priorities):
    return {
        "securityRules": [{"name": f"r{n}", "direction": "Inbound", "priority": p} for n, p in enumerate(priorities)]
    }


def subnet(prefix, name="two"):
    return {"virtualNetworkName": "vnet", "subnetName": name, "addressPrefix": prefix}


def profile(**parts):
    return {"virtualMachineProfile": parts}


def routes(*hops):
    return {
        "routes": [
            {"name": f"r{n}", "addressPrefix": f"{IPv4Address('10.0.0.0') + n}/32"} | hop for n, hop in enumerate(hops)
        ]
    }


def servers(count):
    return {"dhcpOptions": {"dnsServers": [f"10.0.0.{n}" for n in range(count)]}}


def sources(second):
    return {"securityRules": [{"name": "a", "sourceAddressPrefixes": ["10.0.0.0/16", second]}]}


def endpoints(*names):
    return subnet("10.0.1.0/24") | {"serviceEndpoints": [{"service": f"Microsoft.{name}"} for name in names]}


TABLE, DROP = "network:RouteTable", {"nextHopType": "None"}
FIREWALL = {"nextHopType": "VirtualAppliance", "nextHopIpAddress": "10.0.0.4"}
REPAIRED = {"automaticRepairsPolicy": {"enabled": True}}
PREMIUM = {"managedDisk": {"storageAccountType": "Premium_LRS"}}


@pytest.mark.parametrize(
    ("kind", "accepted", "refused", "reason"),
    [
        ("compute:Gallery", {"galleryName": "a.b"}, {"galleryName": "a-b"}, "no hyphen"),
        ("storage:StorageAccount", {"accountName": "a" * 24}, {"accountName": "a" * 25}, "3 to 24"),
        ("storage:StorageAccount", {"accountName": "abc"}, {"accountName": "Abc"}, "lower-case"),
        ("resources:Resource", VAULT | {"resourceName": "a-b"}, VAULT | {"resourceName": "a--b"}, "single inner"),
        (VM, {"location": "eastus"}, {"location": "eastus9"}, "not an Azure region"),
        (VM, {"zones": ["1"]}, {"zones": ["1"], "location": "westus"}, "no availability zones"),
        (VM, {"tags": {"a_b": "c"}}, {"tags": {"a/b": "c"}}, "tag name"),
        (VM, {"tags": {str(n): "" for n in range(50)}}, {"tags": {str(n): "" for n in range(51)}}, "51 tags"),
        (VM, {"userData": user_data(65_535)}, {"userData": user_data(65_536)}, "65,536 bytes"),
        (VM, {"userData": "aGk="}, {"userData": "#cloud-config"}, "not base64"),
        (VM, {"osProfile": {"adminUsername": "me"}}, {"osProfile": {"adminUsername": "admin"}}, "reserved"),
        (VM, sized("B2s"), sized("large"), "not a VM size"),
        (VM, sized("DS15_v2", osDisk=PREMIUM), sized("D15_v2", osDisk=PREMIUM), "no premium disks"),
        (
            VM,
            sized("D2ds_v5", imageReference={"sku": "13-gen2"}),
            sized("D15_v2", imageReference={"sku": "13-gen2"}),
            "generation 2",
        ),
        (SET, {"sku": {"capacity": 100}}, {"sku": {"capacity": 101}}, "placement group"),
        (SET, {"sku": {"capacity": 1000}, "singlePlacementGroup": False}, {"sku": {"capacity": 1001}}, "1,000"),
        (SET, REPAIRED | profile(networkProfile={"healthProbe": {"id": "a"}}), REPAIRED, "exactly one"),
        (
            SET,
            profile(osProfile={"computerNamePrefix": "a" * 58}),
            profile(osProfile={"computerNamePrefix": "a" * 59}),
            "at most 58",
        ),
        ("network:Subnet", subnet("10.0.1.0/24"), subnet("10.1.0.0/24"), "outside its virtual network"),
        ("network:Subnet", subnet("10.0.1.0/24"), subnet("10.0.0.0/23"), "overlaps the subnet"),
        ("network:Subnet", subnet("10.0.1.0/24"), subnet("10.0.1.1/24"), "host bits"),
        ("network:Subnet", subnet("10.0.1.0/27", "GatewaySubnet"), subnet("10.0.1.0/28", "GatewaySubnet"), "/27"),
        ("network:NetworkSecurityGroup", rules(100, 4096), rules(100, 100), "belong to one rule"),
        ("network:VirtualNetworkGateway", {"sku": {"name": "VpnGw1AZ"}}, {"sku": {"name": "VpnGw1"}}, "no longer"),
        (VM, {}, {"resourceGroupName": "other"}, "ResourceNotFound"),
        (VM, {"tags": {"a": "", "b": ""}}, {"tags": {"a": "", "A": ""}}, "letter case"),
        ("storage:StorageAccount", {"tags": {"a" * 128: ""}}, {"tags": {"a" * 129: ""}}, "at most 128"),
        (TABLE, routes(*[DROP] * 400), routes(*[DROP] * 401), "401 routes"),
        (TABLE, routes(FIREWALL), routes({"nextHopType": "VirtualAppliance"}), "next hop's address"),
        (TABLE, routes(DROP), routes(DROP | {"nextHopIpAddress": "10.0.0.4"}), "next hop's address"),
        (TABLE, routes(DROP, DROP), routes(DROP, DROP | {"addressPrefix": "10.0.0.0/32"}), "2 routes have"),
        ("network:VirtualNetwork", servers(20), servers(21), "at most 20 DNS"),
        ("network:NetworkSecurityGroup", sources("10.1.0.0/16"), sources("10.0.1.0/24"), "Overlapping"),
        ("network:Subnet", endpoints("Storage.Global"), endpoints("Storage", "Storage.Global"), "either"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_azure_refuses_is_refused(azure, kind, accepted, refused, reason):
    with pytest.raises(Refused, match=reason):
        azure.create(kind, **refused)
    assert azure.create(kind, **accepted)["provisioningState"] == "Succeeded"


def test_a_preview_knows_only_its_inputs_and_stores_nothing(azure):
    before = dict(azure.provider.cloud.resources)
    outputs = azure.create(VM, preview=True, userData=UNKNOWN, zones=UNKNOWN, identity={"type": "SystemAssigned"})
    assert outputs == {"location": "westus3", "userData": UNKNOWN, "zones": UNKNOWN, "identity": UNKNOWN}
    assert azure.provider.cloud.resources == before


def test_a_generation_2_size_cannot_boot_a_generation_1_definition(azure):
    azure.create("compute:Gallery", galleryName="g")
    image = azure.create("compute:GalleryImage", galleryName="g", hyperVGeneration="V1")
    reference = {"id": f"{image['id']}/versions/1.0.0"}
    assert azure.create(VM, **sized("D15_v2", imageReference=reference))["vmId"]
    with pytest.raises(Refused, match="generation 1"):
        azure.create(VM, "two", **sized("NC24ads_A100_v4", imageReference=reference))


def test_a_new_image_is_an_update_that_azure_then_refuses(azure):
    old, new = (sized("D2ds_v5", imageReference={"sku": sku}) for sku in ("12", "13"))
    state = azure.create(VM, **old)
    difference = azure.provider.diff(Urn(f"azure-native:{VM}", "one"), old, new, state)
    assert (difference.changes, difference.replaces) == (["storageProfile"], [])
    with pytest.raises(Refused, match="PropertyChangeNotAllowed: storageProfile"):
        azure.create(VM, state=state, **new)
    assert azure.create(VM, state=state, userData="aGk=", **old)["vmId"] == state["vmId"]


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        (VM, "vmName"),
        (VM, "location"),
        (SET, "location"),
        ("compute:Disk", "location"),
        ("network:VirtualNetwork", "location"),
        ("authorization:RoleAssignment", "principalId"),
    ],
)
def test_a_change_of_identity_replaces(azure, kind, key):
    difference = azure.provider.diff(Urn(f"azure-native:{kind}", "one"), {key: "a"}, {key: "b"}, {})
    assert (difference.replaces, difference.delete_first) == ([key], True)


def test_static_addresses_are_checked_and_hold_their_subnet(azure):
    azure.interface("a", "10.0.0.4")
    for address, reason in (("10.0.0.3", "reserves"), ("10.0.1.4", "outside"), ("10.0.0.4", "InUse")):
        with pytest.raises(Refused, match=reason):
            azure.interface("b", address)
    with pytest.raises(Refused, match="InUseSubnetCannotBeDeleted"):
        azure.provider.delete(azure.subnet["id"])


@pytest.mark.parametrize(("prefix", "reason"), [("10.0.0.0/20", "overlaps"), ("10.1.0.0/16", "HasNoGateways")])
def test_a_peering_needs_a_separate_range_and_a_gateway(azure, prefix, reason):
    azure.network("spoke", prefix)
    remote = {"remoteVirtualNetwork": {"id": azure.vnet["id"]}, "useRemoteGateways": True}
    with pytest.raises(Refused, match=reason):
        azure.create("network:VirtualNetworkPeering", virtualNetworkName="spoke", **remote)


def test_a_peering_has_no_twin_and_is_made_again_only_once_both_sides_are_gone(azure):
    spoke = azure.network("spoke", "10.1.0.0/16")

    def side(name, home, remote):
        inputs = {"virtualNetworkName": home["name"], "remoteVirtualNetwork": {"id": remote["id"]}}
        return azure.create("network:VirtualNetworkPeering", name, **inputs)

    offer = side("offer", azure.vnet, spoke)
    assert (offer["peeringState"], side("own", spoke, azure.vnet)["peeringState"]) == ("Initiated", "Connected")
    with pytest.raises(Refused, match="AnotherPeering"):
        side("twin", azure.vnet, spoke)
    azure.provider.delete(offer["id"])
    with pytest.raises(Refused, match="IsDisconnected"):
        side("offer", azure.vnet, spoke)


def test_a_route_table_in_use_stays_and_a_bakes_container_needs_a_delegated_subnet(azure):
    table = azure.create(TABLE)
    second = azure.create("network:Subnet", **subnet("10.0.1.0/24"), routeTable={"id": table["id"]})
    with pytest.raises(Refused, match="the subnet two uses it"):
        azure.provider.delete(table["id"])
    both = {"subnetId": azure.subnet["id"], "containerInstanceSubnetId": second["id"]}
    with pytest.raises(Refused, match="not delegated"):
        azure.create("virtualmachineimages:VirtualMachineImageTemplate", vmProfile={"vnetConfig": both})


def test_a_secret_is_never_answered_or_deleted_and_a_deleted_vault_keeps_its_name(azure):
    azure.provider.cloud.lenient = True
    vault = azure.create("resources:Resource", resourceName="vault", **VAULT)
    inside = VAULT | {"parentResourcePath": "vaults/vault", "resourceType": "secrets"}
    secret = azure.create("resources:Resource", resourceName="key", properties={"value": "hidden"}, **inside)
    assert secret["id"] == f"{vault['id']}/secrets/key"
    assert "hidden" not in str(secret)
    assert azure.provider.cloud.get(secret["id"])["properties"]["value"] == "hidden"
    with pytest.raises(Refused, match="cannot delete a secret"):
        azure.provider.delete(secret["id"])
    azure.provider.delete(vault["id"])
    assert azure.provider.read(secret["id"], {}, secret) is None
    with pytest.raises(Refused, match="soft-deleted"):
        azure.create("resources:Resource", resourceName="vault", **VAULT)


def secret_deployment(version):
    secret = {"type": "Microsoft.KeyVault/vaults/secrets", "apiVersion": version, "name": "vault/key"}
    template = {
        "parameters": {"text": {"type": "securestring"}},
        "resources": [secret | {"properties": {"value": "[parameters('text')]"}}],
    }
    return {"properties": {"template": template, "parameters": {"text": {"value": "hidden"}}}}


def test_a_generic_secret_fails_at_the_read_before_its_create_and_a_preview_warns(azure):
    azure.create("resources:Resource", resourceName="vault", **VAULT)
    inside = VAULT | {"parentResourcePath": "vaults/vault", "resourceType": "secrets", "resourceName": "key"}
    with pytest.raises(Refused, match="reads it at 2024-03-01"):
        azure.create("resources:Resource", **inside)
    azure.create("resources:Resource", preview=True, **inside)
    assert [(v.rule, v.level) for v in azure.findings] == [("azure-refuses", "advisory")]


def test_a_deployment_writes_a_secret_and_never_answers_it_also_once_the_older_versions_have_ended(azure):
    with mock.patch.object(inferred, "date", wraps=date) as clock:
        clock.today.return_value = date(2027, 2, 27)
        with pytest.raises(Unfinished, match="ResourceNotFound"):
            azure.create("resources:Deployment", "early", **secret_deployment("2026-02-01"))
        vault = azure.create("resources:Resource", resourceName="vault", **VAULT)
        for kind, inputs in {
            "resources:Deployment": secret_deployment("2024-11-01"),
            "keyvault:Secret": {"vaultName": "vault", "properties": {}},
        }.items():
            with pytest.raises(Refused, match="has ended every version"):
                azure.create(kind, **inputs)
        assert "hidden" not in str(azure.create("resources:Deployment", **secret_deployment("2026-02-01")))
    assert azure.provider.cloud.get(f"{vault['id']}/secrets/key")["properties"]["value"] == "hidden"


@pytest.mark.parametrize(
    ("features", "waits", "reason"),
    [([], True, "Trusted Launch"), ([{"name": "SecurityType", "value": "TrustedLaunchSupported"}], False, "role")],
)
def test_a_template_that_fails_stays_and_cannot_be_updated(azure, features, waits, reason):
    azure.create("compute:Gallery", galleryName="g")
    image = azure.create("compute:GalleryImage", galleryName="g", features=features)
    identity = {"userAssignedIdentities": [azure.create("managedidentity:UserAssignedIdentity")["id"]]}
    if waits:
        azure.create("resources:AzureCliScript", identity=identity)
    kind = "virtualmachineimages:VirtualMachineImageTemplate"
    template = {
        "identity": identity,
        "source": {"publisher": "Debian", "sku": "13-gen2"},
        "distribute": [{"galleryImageId": f"{image['id']}/versions/1.0.0"}],
    }
    with pytest.raises(Unfinished, match=reason) as failure:
        azure.create(kind, **template)
    assert len(failure.value.args) == 1 and failure.value.outputs["provisioningState"] == "Failed"
    with pytest.raises(Refused, match="Conflict"):
        azure.create(kind, state=failure.value.outputs, **template)


def test_a_failed_script_does_not_run_again_for_the_same_request(azure):
    azure.provider.cloud.fault = lambda _: "exit 1"
    with pytest.raises(Unfinished) as failure:
        azure.create("resources:AzureCliScript")
    azure.provider.cloud.fault, state = lambda _: None, failure.value.outputs
    assert azure.create("resources:AzureCliScript", state=state, kilonodeAttempt=1)["provisioningState"] == "Failed"
    assert azure.create("resources:AzureCliScript", state=state, forceUpdateTag="a")["provisioningState"] == "Succeeded"


def test_a_refresh_takes_what_azure_adds_for_drift_unless_it_is_read_only(azure):
    prefix = azure.create("network:PublicIPPrefix", prefixLength=28)
    gateway = azure.create("network:NatGateway", publicIpPrefixes=[{"id": prefix["id"]}])
    assert azure.provider.read(prefix["id"], {}, prefix)[0] == {"natGateway": {"id": gateway["id"]}}
    azure.interface("a", "10.0.0.4")
    inputs, outputs = azure.provider.read(azure.subnet["id"], {}, azure.subnet)
    assert (inputs, len(outputs["ipConfigurations"])) == ({}, 1)


@pytest.mark.parametrize(("old", "new"), [("D2ds_v5", "D4ds_v6"), ("D4ds_v6", "D2ds_v5")])
def test_a_machine_keeps_its_disk_controller(azure, old, new):
    state = azure.create(VM, vmName="vm", **sized(old))
    with pytest.raises(Refused, match="cannot be resized"):
        azure.create(VM, vmName="vm", state=state, **sized(new))


def test_a_linux_machine_may_lose_its_local_disk_and_gives_back_no_user_data(azure):
    state = azure.create(VM, vmName="vm", **sized("D2ds_v5"))
    resized = azure.create(VM, vmName="vm", state=state, userData="aGk=", **sized("D2s_v5"))
    assert resized["hardwareProfile"]["vmSize"] == "Standard_D2s_v5" and "userData" not in resized


@pytest.mark.parametrize(("size", "sku", "words"), [("D4ds_v6", "13-gen2", "NVMe"), ("D2ds_v5", "13-gen1", "2 to 1")])
def test_a_preview_warns_of_a_scale_set_that_changes_its_controller_or_generation(azure, size, sku, words):
    def inputs(size, sku):
        image = profile(storageProfile={"imageReference": {"sku": sku}})
        return {"vmScaleSetName": "set", "sku": {"name": f"Standard_{size}"}, **image}

    state = azure.create(SET, **inputs("D2ds_v5", "13-gen2"))
    azure.provider.planned.resources |= azure.provider.cloud.resources
    azure.create(SET, state=state, preview=True, **inputs(size, sku))
    assert [(finding.level, words in finding.message) for finding in azure.findings] == [("advisory", True)]
