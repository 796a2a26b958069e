name: kilonode
description: Self-managed Kubernetes clusters of up to 7,500 nodes on Azure
runtime:
  name: python
  options:
    virtualenv: .venv
config:
  network:
    value:
      hub: 10.0.0.0/22
      vpnClients: 172.20.0.0/22
      spokes:
        nodes-2500: 10.2.0.0/15
        nodes-7500: 10.4.0.0/15
        h100-2000: 10.6.0.0/16
        lab: 10.7.0.0/18
