"""Settings that put the stack `dev` into a company's network."""

_GROUP = "/subscriptions/11111111-1111-4111-8111-111111111111/resourceGroups/shared"
HUB = f"{_GROUP}/providers/Microsoft.Network/virtualNetworks/company"
COMPANY = (
    "hub=null",
    "network={hub: 10.100.0.0/22, spokes: {dev: 10.101.0.0/20, nodes-2500: 10.2.0.0/15, nodes-7500: 10.4.0.0/15}}",
    f"cluster.existingHub.vnetId={HUB}",
    "cluster.trustedRanges=[10.200.0.0/16, 10.100.0.0/20]",
    "cluster.egress.firewall=10.100.1.4",
    "cluster.dnsServers=[10.100.1.10]",
    "cluster.image.preload=[images.example.com:5000/train:1]",
    "cluster.login={clientId: kubernetes, issuer: 'https://login.example.com/people'}",
    "tags={cost-center: 0100, createdBy: research}",
)
