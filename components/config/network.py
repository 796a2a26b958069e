"""The `network` and `hub` settings, and those by which a cluster joins a company's network."""

import base64
import binascii
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from .people import Guid
from .values import Cidr, Section, resource_id

PRIVATE = [IPv4Network(cidr) for cidr in ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")]


class Network(Section):
    """One address plan for the hub and all of its spokes."""

    hub: Cidr = Field(description="The hub's VNet, ours or an existing one.")
    vpn_clients: Cidr | None = Field(
        default=None, description="The addresses that VPN clients get. Required, except with `existingHub`."
    )
    spokes: dict[str, Cidr] = Field(
        default={}, description="Each cluster's VNet, by the name of its stack. Once deployed it cannot move or grow."
    )


def certificate_body(pem: str) -> str:
    """Azure wants the base64 between a certificate's first and last lines."""
    if "PRIVATE KEY" in pem:
        raise ValueError("holds a private key; give the root certificate alone")
    body = "".join(line.strip() for line in pem.splitlines() if "-----" not in line)
    try:
        base64.b64decode(body, validate=True)
    except binascii.Error:
        raise ValueError("is not a certificate in PEM form") from None
    return body


class Vpn(Section):
    sku: Literal["VpnGw1AZ", "VpnGw2AZ", "VpnGw3AZ", "VpnGw4AZ", "VpnGw5AZ"] = Field(
        default="VpnGw1AZ", description="The gateway's size."
    )
    root_certificate: Annotated[str, AfterValidator(certificate_body)] | None = Field(
        default=None, description="A root certificate of yours in PEM form, beside the stack's own."
    )
    client_id: Guid | None = Field(
        default=None, description="An Entra ID application. The people who are assigned to it can connect too."
    )


class ExistingHub(Section):
    vnet_id: Annotated[str, resource_id("Microsoft.Network/virtualNetworks")] = Field(description="The hub's VNet.")
    use_gateway: bool = Field(default=False, description="Whether the cluster uses the hub's gateway.")
    create_hub_side: bool = Field(
        default=True, description="False where the hub's owner makes its side of the peering."
    )

    @property
    def subscription(self) -> str:
        return self.vnet_id.split("/")[2].lower()

    @property
    def group(self) -> str:
        return self.vnet_id.split("/")[4]

    @property
    def name(self) -> str:
        return self.vnet_id.split("/")[-1]


def _address(value: object) -> IPv4Address:
    try:
        return IPv4Address(str(value).strip())
    except ValueError:
        raise ValueError(f"{value!r} is not one IPv4 address such as 10.0.1.4") from None


Address = Annotated[IPv4Address, BeforeValidator(_address)]


class Egress(Section):
    firewall: Address | None = Field(
        default=None, description="Its address in the hub. A default route to it takes the NAT gateway's place."
    )


class Hub(Section):
    vpn: Vpn = Vpn()
