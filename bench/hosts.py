#!/usr/bin/env python3
"""Times allreduce between hosts with shaped links: Tutti, Open MPI and Gloo by turns.

The hosts are network namespaces, n of them. The bound is the time that 2(n-1)/n of the buffer takes
at the link's rate, with no headers. Only Tutti's first row is encrypted. The parts are:

  one      a large allreduce over one link
  two      the same over two links
  small    an allreduce of 8 bytes that is posted during the large one
  sums     Tutti's compressed sums
  stream   a broadcast between two hosts with unshaped links, beside a bare OpenSSL stream

A figure is the median over the rounds. The exit status is 1 if a library is missing, fails or gives
a wrong result.
"""

import argparse
import json
import os
import platform
import shlex
import signal
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cluster import Cluster, Links, address_of, open_cluster
from compare import whole_number, words
from libraries import SOURCE, find_gloo, find_mpi, find_tutti
from processes import Failure, execute

ETHERNET_BYTES, TCP_IP_BYTES = 14, 52  # of headers in a packet, with TCP's timestamps
LEAST_SHARE_OF_BOUND, LEAST_GAIN, MOST_SMALL_SHARE = 0.95, 1.8, 0.1
LEAST_SHARE_WITH_DELAY, LEAST_SHARE_OF_OPENSSL = 0.9, 0.85
LEAST_SPEED_UPS, MOST_ERROR = {"plain": 1, "bf16": 1.9, "int8": 3.5}, 0.02
PARTS = ("one", "two", "small", "sums", "stream")
TUTTI, PEERS = "Tutti", ("openmpi", "gloo")
DEFAULT_CONGESTION = Path("/proc/sys/net/ipv4/tcp_congestion_control")

# The command that runs a program as every rank, over a list of interfaces.
Launch = Callable[[Cluster, str, Sequence[str]], list[str]]


@dataclass
class Contender:
    title: str
    launch: Launch
    timer: Sequence[str]  # takes the options of `tutti bench`
    overtaker: Sequence[str]  # takes the arguments of overtake.c
    # Milliseconds, one for each round.
    one: list[float] = field(default_factory=list)
    two: list[float] = field(default_factory=list)
    small: list[float] = field(default_factory=list)
    # For each round, the milliseconds and the error of each mode of compressed.c in turn.
    sums: list[list[float]] = field(default_factory=list)


def addresses_of(cluster: Cluster) -> list[str]:
    """The host of each rank."""
    return [address_of(host) for host, ranks in enumerate(cluster.ranks) for _ in range(ranks)]


def launch_by_variables(tutti: Path, variable: str, *settings: str) -> Launch:
    def launch(cluster: Cluster, interfaces: str, program: Sequence[str]) -> list[str]:
        line = shlex.join(
            ["env", f"MASTER_ADDR={address_of(0)}", f"{variable}={interfaces}", *settings, *program]
        )
        enter = 'line=$1; shift $((RANK + 1)); exec "$0" "$1" "$line"'
        start = [str(tutti), "run", "--no-bind", "-n", str(sum(cluster.ranks))]
        return [*start, "sh", "-c", enter, str(cluster.agent), line, *addresses_of(cluster)]

    return launch


def launch_by_mpirun(cluster: Cluster, interfaces: str, program: Sequence[str]) -> list[str]:
    parameters = {
        "plm_rsh_agent": str(cluster.agent),
        "plm_rsh_no_tree_spawn": "1",
        "oob_tcp_if_include": "eth0",
        "pml": "ob1",
        "btl": "self,vader,tcp",
        "btl_tcp_if_include": interfaces,
        "mpi_yield_when_idle": "1",
    }
    line = ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none"]
    line += [word for pair in parameters.items() for word in ("--mca", *pair)]
    line += ["--host", ",".join(addresses_of(cluster)), *program]
    return [str(cluster.agent), address_of(0), shlex.join(line)]


def find_contender(name: str, build: Path) -> Contender:
    if name in ("tutti", "unencrypted"):
        setting = f"TUTTI_ENCRYPT={'on' if name == 'tutti' else 'off'}"
        launch = launch_by_variables(build / "tutti", "TUTTI_IFNAME", setting)
        title = TUTTI if name == "tutti" else f"{TUTTI}, {setting}"
        return Contender(title, launch, find_tutti(build).program, [f"{build}/bench/overtake"])
    if name == "openmpi":
        mpi = find_mpi(name, build)
        overtaker = find_mpi(name, build, "overtake", [SOURCE / "bench/overtake.c"], ["-DWITH_MPI"])
        return Contender(mpi.version, launch_by_mpirun, mpi.program, overtaker.program)
    gloo, launch = find_gloo(build), launch_by_variables(build / "tutti", "GLOO_SOCKET_IFNAME")
    overtake = [gloo.program[0], str(SOURCE / "bench/overtake.py")]
    return Contender(gloo.version, launch, gloo.program, overtake)


def results_of(
    launch: Launch, cluster: Cluster, interfaces: str, program: Sequence[str], limit: int
) -> str:
    """Runs a program that takes the name of a file last, and returns what it has written there."""
    with tempfile.NamedTemporaryFile("r", prefix="tutti-bench-") as results:
        execute(launch(cluster, interfaces, [*program, results.name]), limit)
        return results.read()


def run_round(contender: Contender, cluster: Cluster, arguments: argparse.Namespace) -> None:
    size, iterations = str(arguments.mebibytes << 20), str(arguments.iterations)

    def run(interfaces: str, program: Sequence[str]) -> str:
        return results_of(contender.launch, cluster, interfaces, program, arguments.limit)

    timer = [*contender.timer, "--sizes", size, "--iterations", iterations, "--json"]
    for part, interfaces in (("one", "eth0"), ("two", "eth0,eth1")):
        if part in arguments.parts:
            microseconds = json.loads(run(interfaces, timer))["results"][0]["time_us"]
            (contender.one if part == "one" else contender.two).append(microseconds / 1000)
    if "small" in arguments.parts:
        delay_ms = str(round(contender.one[-1] / 4))
        times = run("eth0", [*contender.overtaker, size, delay_ms, iterations]).split()
        contender.small.append(statistics.median(map(float, times)))
    if "sums" in arguments.parts and contender.title.startswith(TUTTI):
        program = [f"{arguments.build.resolve()}/bench/compressed", size, iterations]
        contender.sums.append(list(map(float, run("eth0", program).split())))


def print_table(rows: Sequence[dict[str, str]]) -> None:
    for cells in (*rows[:1], *(["---"] * len(row) for row in rows[:1]), *map(dict.values, rows)):
        print(f"| {' | '.join(cells)} |")


def verdict(targets: str, met: bool) -> bool:
    print(f"\nTutti's targets ({targets}) are {'met' if met else 'MISSED'}.\n")
    return met


def report(contenders: Sequence[Contender], arguments: argparse.Namespace) -> bool:
    """Prints the table, and returns whether Tutti has met its targets."""
    bits = 8 * (arguments.mebibytes << 20) * 2 * (arguments.hosts - 1) / arguments.hosts
    bound_ms = bits / arguments.megabits / 1000
    payload = (arguments.mtu - TCP_IP_BYTES) / (arguments.mtu + ETHERNET_BYTES)
    least_share = LEAST_SHARE_WITH_DELAY if arguments.round_trip else LEAST_SHARE_OF_BOUND
    print(f"The bound is {bound_ms:.1f} ms, and headers let TCP reach {payload:.1%} of it.\n")
    rows, met = [], False
    for each in contenders:
        one = statistics.median(each.one)
        row = {"": each.title, "One link": f"{one:.1f} ms", "Of the bound": f"{bound_ms / one:.1%}"}
        reached = bound_ms / one >= least_share
        if each.two:
            two = statistics.median(each.two)
            row |= {"Two links": f"{two:.1f} ms", "Gain": f"{one / two:.2f}"}
            reached &= one / two >= LEAST_GAIN
        if each.small:
            small = statistics.median(each.small)
            row |= {"Small, meanwhile": f"{small:.1f} ms", "Of the large": f"{small / one:.1%}"}
            reached &= small / one < MOST_SMALL_SHARE
        rows.append(row)
        met |= each.title == TUTTI and reached
    print_table(rows)
    return verdict(f"{least_share:.0%}, {LEAST_GAIN} and under {MOST_SMALL_SHARE:.0%}", met)


def report_sums(modes: Sequence[Contender]) -> bool:
    """The same for compressed sums."""
    rows, met = [], bool(modes) and modes[0].title == TUTTI
    for each in modes:
        figures = [statistics.median(rounds) for rounds in zip(*each.sums, strict=True)]
        for name, ms, error in zip(LEAST_SPEED_UPS, figures[::2], figures[1::2], strict=True):
            gain = figures[0] / ms
            row = {"": each.title, "Sent as": name, "Time": f"{ms:.1f} ms"}
            rows.append(row | {"Speed-up": f"{gain:.2f}", "RMS error": f"{error:.2%}"})
            met &= each.title != TUTTI or (gain >= LEAST_SPEED_UPS[name] and error < MOST_ERROR)
    print_table(rows)
    return verdict("{bf16}, {int8} and under {:.0%}".format(MOST_ERROR, **LEAST_SPEED_UPS), met)


def compare_streams(modes: Sequence[Contender], arguments: argparse.Namespace) -> bool:
    """Prints the rates on an unshaped link, and returns whether Tutti has met its target."""
    size, iterations = str(arguments.mebibytes << 20), str(arguments.iterations)
    bare = [f"{arguments.build.resolve()}/bench/tls_stream", size, iterations]
    options = ["--collective", "broadcast", "--sizes", size, "--iterations", iterations, "--json"]
    times: dict[str, list[float]] = {title: [] for title in ("OpenSSL", *(m.title for m in modes))}
    with open_cluster([1, 1], 1, Links(0, arguments.mtu)) as cluster:
        for _ in range(arguments.rounds):
            text = results_of(modes[0].launch, cluster, "eth0", bare, arguments.limit)
            times["OpenSSL"].append(statistics.median(map(float, text.split())))
            for mode in modes:
                program = [*mode.timer, *options]
                text = results_of(mode.launch, cluster, "eth0", program, arguments.limit)
                times[mode.title].append(json.loads(text)["results"][0]["time_us"])
    rates = {title: 8 * int(size) / statistics.median(us) / 1000 for title, us in times.items()}
    print("| One stream, unshaped | Gbit/s | Of OpenSSL |\n|---|---|---|")
    for title, rate in rates.items():
        print(f"| {title} | {rate:.1f} | {rate / rates['OpenSSL']:.0%} |")
    met = rates[TUTTI] / rates["OpenSSL"] >= LEAST_SHARE_OF_OPENSSL
    print(f"\nTutti's target ({LEAST_SHARE_OF_OPENSSL:.0%}) is {'met' if met else 'MISSED'}.")
    return met


def ranks_list(text: str) -> list[int]:
    return [whole_number(64)(word) for word in text.split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench hosts",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--build", type=Path, required=True, metavar="DIR", help="the folder that holds `tutti`")
    add("--peers", type=words, default=list(PEERS), metavar="LIST", help="openmpi,gloo or none")
    add("--parts", type=words, default=list(PARTS), metavar="LIST", help="(default all)")
    add(
        "--ranks",
        type=ranks_list,
        default=[1],
        metavar="LIST",
        help="on each host, as in 3,2; a short list is repeated (default 1)",
    )
    add(
        "--round-trip",
        type=whole_number(1000),
        default=0,
        metavar="N",
        help="milliseconds between two hosts, which needs /dev/net/tun (default none)",
    )
    add(
        "--congestion",
        type=str.lower,
        default="",
        metavar="NAME",
        help="TCP's congestion control, such as cubic or bbr (default: this machine's)",
    )
    for name, most, default, meaning in (
        ("--hosts", 16, 4, "how many"),
        ("--megabits", 100_000, 1000, "a second, on each link"),
        ("--mtu", 65535, 1500, "of the links"),
        ("--mebibytes", 1024, 64, "in the large allreduce; the small one has 8 bytes"),
        ("--rounds", 1000, 3, "of each library"),
        ("--iterations", 1000, 5, "in each round"),
        ("--limit", 86400, 120, "seconds for one run"),
    ):
        text = f"{meaning} (default {default})"
        add(name, type=whole_number(most), default=default, metavar="N", help=text)
    add("--check", action="store_true", help="also exit with 1 if a target is missed")
    arguments = parser.parse_args()
    if unknown := set(arguments.peers) - {*PEERS, "none"}:
        parser.error(f"no peer is called {min(unknown)!r}; there are {', '.join(PEERS)} and none")
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)!r}; there are {', '.join(PARTS)}")
    if {"two", "small"} & set(arguments.parts):  # both are compared with it
        arguments.parts.append("one")
    if len(arguments.ranks) > arguments.hosts:
        parser.error("--ranks has more numbers than there are hosts")
    if arguments.hosts < 2:
        parser.error("--hosts must be 2 or more")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    os.environ["PATH"] += ":/usr/sbin"
    if os.geteuid():
        os.execvp("unshare", ["unshare", "--map-root-user", sys.executable, *sys.argv])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    congestion = arguments.congestion or DEFAULT_CONGESTION.read_text().strip()
    ranks = (arguments.ranks * arguments.hosts)[: arguments.hosts]
    delayer = arguments.build.resolve() / "bench/delay"
    links = Links(
        arguments.megabits, arguments.mtu, arguments.round_trip, delayer, arguments.congestion
    )
    print(
        f"Hosts with {ranks} ranks on {len(os.sched_getaffinity(0))} cores, "
        f"{links.megabits} Mbit/s, round trip {links.round_trip_ms} ms, MTU {links.mtu}, "
        f"{congestion}, Linux {platform.release()}; allreduce of {arguments.mebibytes} MiB",
        flush=True,
    )
    contenders, problems = [], {}
    for name in ("tutti", "unencrypted", *(peer for peer in PEERS if peer in arguments.peers)):
        try:
            contenders.append(find_contender(name, arguments.build.resolve()))
        except Failure as failure:
            problems[name] = failure
    with open_cluster(ranks, 1 + ("two" in arguments.parts), links) as cluster:
        for contender in contenders * arguments.rounds:
            try:
                if contender.title not in problems:
                    run_round(contender, cluster, arguments)
            except Failure as failure:
                problems[contender.title] = failure
    working = [each for each in contenders if each.title not in problems]
    modes = [each for each in working if each.title.startswith(TUTTI)]
    met = "one" not in arguments.parts or report(working, arguments)
    if "sums" in arguments.parts:
        met &= report_sums(modes)
    if "stream" in arguments.parts and modes:
        met &= modes[0].title == TUTTI and compare_streams(modes, arguments)
    for name, problem in problems.items():
        print(f"{name}: {problem}")
    return int(bool(problems or (arguments.check and not met)))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"hosts.py: {failure}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
