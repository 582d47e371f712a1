"""Network namespaces as hosts on switched networks, with links shaped to a rate unless it is 0.

On network n, host h has the interface ethN with the address 10.(n+1).0.(h+1). A network is a
bridge, or the switch of delay.c if it has a delay.
"""

import contextlib
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from processes import Failure, execute

SETUP_SECONDS = 30
SHAPER = "tbf rate {megabits}mbit burst 256kb limit 16mb"

# Like ssh, it takes an address and a command line.
AGENT = """#!/bin/sh
host=${0%/*}/$1; shift
exec nsenter --net="$host/net" --uts="$host/uts" sh -c "$*"
"""


def address_of(host: int, network: int = 0) -> str:
    return f"10.{network + 1}.0.{host + 1}"


@dataclass(frozen=True)
class Links:
    megabits: int
    mtu: int
    round_trip_ms: int = 0
    delayer: Path = Path()  # the program of delay.c, which a round trip needs
    congestion: str = ""  # TCP's congestion control, in place of the machine's


@dataclass(frozen=True)
class Cluster:
    ranks: Sequence[int]  # how many each host has
    agent: Path


def keep_running(command: Sequence[str], what: str, stack: contextlib.ExitStack) -> int:
    """Starts a process that says "up", and runs until its input ends, as it does with us."""
    pipe = subprocess.PIPE
    process = stack.enter_context(
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True)
    )
    if process.stdout and (said := process.stdout.readline().strip()) != "up":
        raise Failure(f"{what} cannot be made here ({said})")
    return process.pid


def new_host(name: str, stack: contextlib.ExitStack) -> int:
    command = ["unshare", "--net", "--uts", "sh", "-c", f"hostname {name} && echo up && exec cat"]
    return keep_running(command, "namespaces", stack)


def configure(host: int, commands: Sequence[str]) -> None:
    execute(["nsenter", "-t", str(host), "-n", "sh", "-ec", "\n".join(commands)], SETUP_SECONDS)


def lay_network(
    hosts: Sequence[int], network: int, links: Links, stack: contextlib.ExitStack
) -> None:
    interface = f"eth{network}"
    if links.round_trip_ms:
        delay = [str(links.delayer), str(500 * links.round_trip_ms), interface]
        keep_running(
            [*delay, *(f"/proc/{host}/ns/net" for host in hosts)], "a switch with a delay", stack
        )
    else:
        commands = ["ip link add switch up type bridge"]
        for number, host in enumerate(hosts):
            peer = f"peer name {interface} netns {host}"
            commands.append(
                f"ip link add h{number} mtu {links.mtu} master switch up type veth {peer}"
            )
        configure(new_host("switch", stack), commands)
    for number, host in enumerate(hosts):
        commands = [
            f"ip address add {address_of(number, network)}/24 dev {interface}",
            f"ip link set {interface} address 02:00:00:00:{network:02x}:{number:02x}",
            f"ip link set {interface} mtu {links.mtu} up",
            "ip link set lo up",
        ]
        if links.congestion:
            route = f"10.{network + 1}.0.0/24 dev {interface}"
            commands.append(f"ip route replace {route} congctl {shlex.quote(links.congestion)}")
        if links.megabits:
            shaper = SHAPER.format(megabits=links.megabits)
            commands.append(f"tc qdisc add dev {interface} root {shaper}")
        configure(host, commands)


@contextlib.contextmanager
def open_cluster(ranks: Sequence[int], networks: int, links: Links) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tutti-hosts-")))
        hosts = [new_host(f"node{number}", stack) for number in range(len(ranks))]
        for number, host in enumerate(hosts):
            (folder / address_of(number)).symlink_to(f"/proc/{host}/ns")
        for network in range(networks):
            lay_network(hosts, network, links, stack)
        agent = folder / "agent"
        agent.write_text(AGENT)
        agent.chmod(0o755)
        yield Cluster(ranks, agent)
