"""The settings of a stack. A user's own program builds them from these names."""

from .alerts import Alerts
from .cluster import ApiServers, Autoscaler, Cluster, Etcd, EtcdCluster, Image, MainEtcdCluster, Repair, Scheduler
from .file_systems import FileSystem
from .network import Egress, ExistingHub, Hub, Network, Vpn
from .people import Login, Team
from .pool import Pool, ScaleSet, Taint
from .shapes import Shape

__all__ = [
    "Alerts", "ApiServers", "Autoscaler", "Cluster", "Egress", "Etcd", "EtcdCluster", "ExistingHub", "FileSystem",
    "Hub", "Image", "Login", "MainEtcdCluster", "Network", "Pool", "Repair", "ScaleSet", "Scheduler", "Shape", "Taint",
    "Team", "Vpn",
]  # fmt: skip
