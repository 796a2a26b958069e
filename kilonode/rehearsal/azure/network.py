"""The virtual network. As in Azure, it answers every ARP request, routes by address, and applies the security rules."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from ipaddress import IPv4Address, IPv4Network
from itertools import count, islice
from typing import Any

from kilonode.rehearsal.azure.services import MANAGEMENT, METADATA, RESOLVER, STORAGE
from kilonode.rehearsal.sandbox.namespaces import Sandbox


class VirtualNetwork:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._links = count()
        self._taken: set[IPv4Address] = set()
        self._lock = threading.Lock()
        sandbox.run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward; ip link set lo up")
        for address in (METADATA, STORAGE, RESOLVER, MANAGEMENT):
            self.own(IPv4Address(address))

    def own(self, address: IPv4Address) -> None:
        """Makes an address the network's own: a gateway, a load balancer or a service."""
        self._taken.add(address)
        self._sandbox.run("ip", "address", "replace", f"{address}/32", "dev", "lo")

    def allocate(self, subnet: IPv4Network, number: int) -> list[IPv4Address]:
        """The first free addresses after the four that Azure reserves."""
        with self._lock:
            found = list(islice((ip for ip in islice(subnet, 4, None) if ip not in self._taken), number))
            self._taken.update(found)
        return found

    def plug(self, pid: str, subnet: IPv4Network, addresses: Sequence[IPv4Address]) -> None:
        """Gives a process's network an eth0 with the first address, as DHCP would. The others are its pods'."""
        link = f"vm{next(self._links)}"
        self._sandbox.run("ip", "link", "add", link, "type", "veth", "peer", "name", "eth0", "netns", pid)
        self.route(link, subnet, addresses)
        inside = [
            "link set lo up",
            "link set eth0 up",
            f"address add {addresses[0]}/{subnet.prefixlen} dev eth0",
            f"route add default via {subnet[1]}",
        ]
        self._sandbox.run("nsenter", f"--target={pid}", "--net", "ip", "-batch", "-", stdin="\n".join(inside))

    def route(self, link: str, subnet: IPv4Network, addresses: Sequence[IPv4Address]) -> None:
        primary, *secondary = addresses
        commands = [
            f"address replace {subnet[1]}/32 dev lo",
            f"link set {link} up",
            f"route replace {primary}/32 dev {link} src {subnet[1]}",
            *(f"route replace {address}/32 via {primary} dev {link} src {subnet[1]}" for address in secondary),
        ]
        self._sandbox.run("ip", "-batch", "-", stdin="\n".join(commands))
        settings = f"cd /proc/sys/net/ipv4; echo 1 > conf/{link}/proxy_arp; echo 0 > neigh/{link}/proxy_delay"
        self._sandbox.run("sh", "-c", settings)

    def secure(self, subnet: IPv4Network, rules: Iterable[Mapping[str, Any]]) -> None:
        """Applies a security group's inbound rules to what machines send each other. No machine is a service tag."""
        table = f"ip subnet_{int(subnet[0])}"
        lines = ["type filter hook forward priority 0", "ct state established,related accept"]
        for rule in sorted(rules, key=lambda rule: rule["priority"]):
            sources = rule.get("sourceAddressPrefixes") or [rule["sourceAddressPrefix"].replace("*", "0.0.0.0/0")]
            if rule["direction"] == "Inbound" and sources[0][0].isdigit():
                ports = rule["destinationPortRange"]
                service = "" if rule["protocol"] == "*" else f"{rule['protocol'].lower()} dport {ports}"
                verdict = "accept" if rule["access"] == "Allow" else "drop"
                lines.append(f"ip daddr {subnet} ip saddr {{ {', '.join(sources)} }} {service} {verdict}")
        script = f"table {table}\ndelete table {table}\ntable {table} {{ chain inbound {{ {'; '.join(lines)}; }}; }}\n"
        self._sandbox.run("nft", "--file", "-", stdin=script)
