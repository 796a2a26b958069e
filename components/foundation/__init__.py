"""What must exist before a cluster's machines: its keys, its vault and its images."""

from dataclasses import dataclass

from pulumi_azure_native import resources

from ..blueprint import Blueprint
from ..machines import Access
from ..network.spoke import Spoke
from .images import Images
from .issuer import Issuer
from .pki import Pki
from .vault import Vault


@dataclass(frozen=True)
class Foundation(Blueprint):
    spoke: Spoke
    group: resources.ResourceGroup
    """The control plane's resource group."""
    workers_group: resources.ResourceGroup
    """The only group that the autoscaler has rights over."""
    pki: Pki
    vault: Vault
    images: Images
    access: Access
    issuer: Issuer | None
