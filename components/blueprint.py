"""All that is known of a cluster before it has any resource."""

from dataclasses import dataclass

from . import config
from .addresses import AddressPlan
from .site import Site


@dataclass(frozen=True)
class Blueprint:
    site: Site
    ranges: config.Network
    cluster: config.Cluster
    plan: AddressPlan
