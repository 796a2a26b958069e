"""Stand-ins for Azure's scale sets and their VMs, behind Resource Manager's API."""
