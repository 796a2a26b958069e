"""Limits that Azure documents and no quota request raises."""

VMS_PER_SCALE_SET = 1_000
SCALE_SETS_PER_REGION = 2_500
VMS_PER_PLACEMENT_GROUP = 100
VMS_PER_FABRIC = 300
"""A single placement group with InfiniBand holds this many after a support request."""
LISTS_PER_MINUTE = 360
"""Of scale sets and their VMs, in a subscription and region."""
ADDRESSES_PER_VNET = 65_536
ADDRESSES_PER_VNET_WRITE = 15_000
"""The provider sends the id of each address in use with a VNet, in up to 270 bytes, and a request holds 4 MB."""
ADDRESSES_PER_PEERED_GROUP = 128_000
ADDRESSES_PER_NIC = 256
RESERVED_PER_SUBNET = 5
NAT_PORTS_PER_ADDRESS = 64_512
USER_DATA_BYTES = 65_535
SECRET_BYTES = 25_000
TAGS_PER_RESOURCE = 50
TAG_NAME_LENGTH = 512
STORAGE_TAG_NAME_LENGTH = 128
TAG_VALUE_LENGTH = 256
NOT_IN_TAG_NAMES = r"[<>%&\\?/]"
ROUTES_PER_TABLE = 400
DNS_SERVERS_PER_VNET = 20
VMS_PER_IMAGE_REPLICA = 20
IMAGE_REPLICAS_PER_REGION = 50

NEW_SETS = (
    "That takes new scale sets. To kill no job, add a new pool, taint the old one and cordon its nodes, and remove it "
    "once it is empty: docs/operators/pools.md has the steps"
)
