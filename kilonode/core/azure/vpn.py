"""What Azure's VPN gateway is known to admit."""

TENANT_WIDE_CLIENTS = ("c632b3df-fb67-4d84-bdcf-b95ad541b5c8", "41b23e61-6c1e-4545-b367-cd054e0ed4b4")
"""Microsoft's own applications for the Azure VPN Client. With either as its audience, a gateway admits the tenant."""
