"""Network namespaces as hosts on switched networks, with links shaped to a rate unless it is 0.

On network n, host h has the interface ethN with the address 10.(n+1).0.(h+1).
"""

import contextlib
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
class Cluster:
    hosts: int
    agent: Path


def new_host(name: str, stack: contextlib.ExitStack) -> int:
    """The id of a process that keeps the host alive until its input ends, as it does with us."""
    command = ["unshare", "--net", "--uts", "sh", "-c", f"hostname {name} && echo up && exec cat"]
    pipe = subprocess.PIPE
    process = stack.enter_context(
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True)
    )
    if process.stdout and (said := process.stdout.readline().strip()) != "up":
        raise Failure(f"namespaces cannot be made here ({said})")
    return process.pid


def configure(host: int, commands: Sequence[str]) -> None:
    execute(["nsenter", "-t", str(host), "-n", "sh", "-ec", "\n".join(commands)], SETUP_SECONDS)


def lay_network(switch: int, hosts: Sequence[int], network: int, megabits: int, mtu: int) -> None:
    bridge, interface = f"net{network}", f"eth{network}"
    configure(switch, [f"ip link add {bridge} up type bridge"])
    for number, host in enumerate(hosts):
        port, peer = f"h{number}n{network}", f"peer name {interface} mtu {mtu} netns {host}"
        configure(switch, [f"ip link add {port} mtu {mtu} master {bridge} up type veth {peer}"])
        commands = [
            f"ip address add {address_of(number, network)}/24 dev {interface}",
            f"ip link set {interface} up",
            "ip link set lo up",
        ]
        if megabits:
            commands.append(f"tc qdisc add dev {interface} root {SHAPER.format(megabits=megabits)}")
        configure(host, commands)


@contextlib.contextmanager
def open_cluster(count: int, networks: int, megabits: int, mtu: int) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tutti-hosts-")))
        switch = new_host("switch", stack)
        hosts = [new_host(f"node{number}", stack) for number in range(count)]
        for number, host in enumerate(hosts):
            (folder / address_of(number)).symlink_to(f"/proc/{host}/ns")
        for network in range(networks):
            lay_network(switch, hosts, network, megabits, mtu)
        agent = folder / "agent"
        agent.write_text(AGENT)
        agent.chmod(0o755)
        yield Cluster(count, agent)
