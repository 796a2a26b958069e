"""haproxy in place of Azure's load balancer, with the stack's own address, port and probe."""

import socket
from collections.abc import Mapping
from ipaddress import IPv4Address
from typing import Any

from kilonode.rehearsal.azure.network import VirtualNetwork
from kilonode.rehearsal.sandbox.namespaces import Sandbox


class Balancer:
    def __init__(self, sandbox: Sandbox, vnet: VirtualNetwork, inputs: Mapping[str, Any]) -> None:
        (frontend,), (rule,), (probe,) = (
            inputs[key] for key in ("frontendIPConfigurations", "loadBalancingRules", "probes")
        )
        self._sandbox, self._port = sandbox, int(rule["backendPort"])
        self._socket = sandbox.folder / "haproxy.sock"
        self._health = f"check check-ssl verify none inter {int(probe['intervalInSeconds'])}s downinter 1s rise 1"
        self._health += f" fall {int(probe['probeThreshold'])}"
        vnet.own(IPv4Address(frontend["privateIPAddress"]))
        self.address = f"{frontend['privateIPAddress']}:{int(rule['frontendPort'])}"
        idle = f"{int(rule['idleTimeoutInMinutes'])}m"
        config = sandbox.folder / "haproxy.cfg"
        # No retries: Azure's balancer only forwards packets, so a client sees every failure.
        config.write_text(
            f"global\n maxconn 1500\n stats socket {self._socket} level admin\n"
            f"listen api\n bind {self.address}\n balance roundrobin\n"
            f" retries 0\n timeout connect 5s\n timeout check 5s\n timeout client {idle}\n timeout server {idle}\n"
            f" option httpchk GET {probe['requestPath']}\n"
        )
        sandbox.start("haproxy", "haproxy", "-db", "-f", config)
        sandbox.wait("haproxy to start", self._socket.exists, 30)

    def add(self, name: str, address: IPv4Address) -> None:
        server = f"api/{name}"
        self._order(f"add server {server} {address}:{self._port} {self._health}")
        self._order(f"set server {server} state ready; set server {server} health down; enable health {server}")

    def remove(self, name: str) -> None:
        self._order(f"disable server api/{name}")

    def healthy(self) -> set[str]:
        rows = [line.split(",") for line in self._order("show stat -1 4 -1").splitlines()[1:] if line]
        return {row[1] for row in rows if row[17].startswith("UP")}

    def _order(self, line: str) -> str:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self._socket))
            connection.sendall(f"{line}\n".encode())
            return connection.makefile().read()
