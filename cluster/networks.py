"""The network interfaces of hosts, and which of their networks is the fastest."""

import math
import socket
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_interface
from pathlib import Path

import psutil

_DEVICES = Path("/sys/class/net")
_FABRICS = {"ib": "InfiniBand", "hsn": "Slingshot"}  # by the start of an interface's name
# These end inside their host, in its containers, virtual machines or management controller.
_INTERNAL = ("docker", "br-", "podman", "cni", "virbr", "lxcbr", "usb", "idrac", "tmfifo")
# In Mb/s, for drivers that tell no speed. Only a clearly faster network should displace theirs.
_ASSUMED_FOR_FABRIC = 40_000
_ASSUMED_FOR_OTHERS = 10_000
# More TLS handshakes at once would use up a trial's time, and a sound network would fail it.
_MOST_PARTNERS = 32


@dataclass(frozen=True)
class Interface:
    """An address of a host, and the interface that has it."""

    name: str
    address: str
    subnet: str
    #: In Mb/s, as its driver tells it.
    speed: int | None
    #: Whether it has a carrier, and is no loopback, tunnel or bridge inside the host.
    is_external: bool = True

    @property
    def fabric(self) -> str | None:
        return next((kind for start, kind in _FABRICS.items() if self.name.startswith(start)), None)

    @property
    def kind(self) -> str:
        """What decides its effect on a time, such as "100 Gb/s InfiniBand"."""
        speed = f"{self.speed / 1000:g} Gb/s" if self.speed else "unknown speed"
        return f"{speed} {self.fabric}" if self.fabric else speed

    @property
    def rank(self) -> tuple[int, bool]:
        """Greater for a faster one. At equal speeds, a fabric beats the management network."""
        assumed = _ASSUMED_FOR_FABRIC if self.fabric else _ASSUMED_FOR_OTHERS
        return self.speed or assumed, bool(self.fabric)

    def beats(self, other: "Interface") -> bool:
        """Say whether it leads to other hosts, and is known to be the faster."""
        return self.is_external and bool(self.speed or self.fabric) and self.rank > other.rank

    def __str__(self) -> str:
        return f"{self.name} ({self.kind})"


#: Each host's interface to one network, by the host's name.
Network = dict[str, Interface]


def interfaces() -> list[Interface]:
    """Return this host's IPv4 addresses, in the order of their interfaces' names."""
    found = []
    links = psutil.net_if_stats()
    for name, addresses in sorted(psutil.net_if_addrs().items()):
        device = name.partition(":")[0]  # ib0:1 is a further address of ib0
        if (link := links.get(device)) is None:
            continue
        is_virtual = "loopback" in link.flags or "pointopoint" in link.flags
        is_external = link.isup and not is_virtual and not name.startswith(_INTERNAL)
        speed = link.speed or _infiniband_speed(device)
        for each in addresses:
            if each.family == socket.AF_INET:
                subnet = str(ip_interface(f"{each.address}/{each.netmask or 32}").network)
                found.append(Interface(name, each.address, subnet, speed, is_external))
    return found


def _infiniband_speed(device: str) -> int | None:
    """Return the rate of the port under an IPoIB interface, which older kernels do not pass on."""
    with suppress(OSError, ValueError):
        port = int((_DEVICES / device / "dev_port").read_text()) + 1
        for rate in (_DEVICES / device).glob(f"device/infiniband/*/ports/{port}/rate"):
            return round(1000 * float(rate.read_text().partition(" ")[0]))  # 100 Gb/sec (4X EDR)
    return None


def with_address(address: str, among: Iterable[Interface]) -> Interface | None:
    """Return the interface that has this address, if any has."""
    return next((each for each in among if each.address == address), None)


def slowest(network: Network) -> Interface:
    """Return the interface that holds a shuffle back."""
    return min(network.values(), key=lambda each: each.rank)


def faster_than(present: Network, hosts: Mapping[str, list[Interface]]) -> list[Network]:
    """Return the faster networks that all these hosts seem to share, the fastest first.

    Interfaces belong together if their subnets are equal, or else their names, as on a routed
    fabric. Only a trial tells whether they do reach each other.
    """
    by_subnet: defaultdict[str, Network] = defaultdict(dict)
    by_name: defaultdict[str, Network] = defaultdict(dict)
    for host, own in hosts.items():
        for each in sorted(own, key=lambda each: each.rank, reverse=True):
            if each.beats(slowest(present)):
                by_subnet[each.subnet].setdefault(host, each)
                by_name[each.name].setdefault(host, each)
    shared: list[Network] = []
    for network in [*by_subnet.values(), *by_name.values()]:
        # An address that several hosts have leads each of them back to itself.
        addresses = {each.address for each in network.values()}
        if len(addresses) == len(hosts) and network not in shared:
            shared.append(network)
    return sorted(shared, key=lambda network: slowest(network).rank, reverse=True)


def partners(host: str, hosts: Iterable[str]) -> list[str]:
    """Return those that a host calls in a trial: all the others, or an even sample of many.

    The next in order is always one, so no group of hosts can be cut off unnoticed.
    """
    ring = sorted(hosts)
    own = ring.index(host)
    others = ring[own + 1 :] + ring[:own]
    return others[:: math.ceil(len(ring) / _MOST_PARTNERS)]


def describe(network: Network) -> str:
    """Name a network's interfaces and their speeds, each once."""
    return " and ".join(sorted({str(each) for each in network.values()}))
