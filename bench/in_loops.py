#!/usr/bin/env python3
"""Measures Tutti inside libuv, by turns with MPI, and measures the examples.

A figure is the median over the rounds, and ± is half their range.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from compare import describe_setup, whole_number, words
from libraries import MPIS, PEERS, SOURCE, Library, Setting, find_mpi, find_tutti
from processes import Failure, execute, stop
from report import aligned, number_text

RUN_SECONDS = 120
LOAD_SECONDS = 4
HERE = SOURCE / "bench" / "loops"
TRANSPORTS: Sequence[Setting] = ("shm", "tcp")
MPI_WAYS = {
    "timer": "MPI_Test on a 1 ms timer",
    "thread": "MPI_Wait on a worker thread",
    "spin": "MPI_Test in a busy loop",
}

Figures = Mapping[str, float]
Contenders = dict[str, Callable[[], Figures]]


def figures_in(output: str) -> Figures:
    found = re.search(r"^\{.*\}$", output, re.MULTILINE)
    if not found:
        raise Failure(f"it printed no figures:\n{output}")
    return {name: float(value) for name, value in json.loads(found[0]).items()}


def measure(command: Sequence[str], variables: Mapping[str, str]) -> Figures:
    return figures_in(execute(command, RUN_SECONDS, variables))


def tutti_run(build: Path, ranks: int, program: str, *arguments: str) -> list[str]:
    return [str(build / "tutti"), "run", "-k", "-n", str(ranks), str(build / program), *arguments]


def tutti_in_libuv(build: Path, what: str, transport: Setting) -> Contenders:
    command = tutti_run(build, 2, "bench/loops_tutti", what, "adapter")
    return {
        f"{transport}: Tutti, {title}": partial(
            measure, command, {"TUTTI_TRANSPORT": transport, "TUTTI_PROGRESS": progress}
        )
        for progress, title in (("thread", "progress thread"), ("caller", "no thread"))
    }


def latency(build: Path, peers: Sequence[str]) -> Contenders:
    sources = [HERE / "measure.c", HERE / "with_mpi.c"]
    mpis = {PEERS[name][0]: find_mpi(name, build, "loops", sources, ["-luv"]) for name in peers}
    contenders: Contenders = {}
    for transport in TRANSPORTS:
        contenders |= tutti_in_libuv(build, "latency", transport)
        for way, title in MPI_WAYS.items():
            for name, mpi in mpis.items():
                command = [*mpi.command(2, transport), "latency", way]
                contenders[f"{transport}: {name}, {title}"] = partial(measure, command, {})
    return contenders


def timer(build: Path, _peers: Sequence[str]) -> Contenders:
    return tutti_in_libuv(build, "timer", "shm") | tutti_in_libuv(build, "timer", "tcp")


@contextlib.contextmanager
def search_server(build: Path) -> Iterator[tuple[int, int]]:
    """The port of a server with four shards, and the process of one behind the front."""
    command = tutti_run(build, 4, "examples/search", "--port", "0")
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as server:
        try:
            output = ""
            for line in server.stdout or ():
                output += line
                port = re.search(r"listening on .*, port (\d+)", output)
                shard = re.search(r"rank 2 is process (\d+)", output)
                if port and shard:
                    yield int(port[1]), int(shard[1])
                    return
            raise Failure(f"the server did not start:\n{output}")
        finally:
            stop(server)


def load(build: Path, connections: int, kill: bool) -> Figures:
    with search_server(build) as (port, shard):
        killer = threading.Timer(LOAD_SECONDS / 2, os.kill, (shard, signal.SIGKILL))
        if kill:
            killer.start()
        try:
            options = ["-t1", f"-c{connections}", f"-d{LOAD_SECONDS}s", f"-s{HERE / 'search.lua'}"]
            return measure(["wrk", *options, f"http://127.0.0.1:{port}"], {})
        finally:
            killer.cancel()


def search(build: Path, _peers: Sequence[str]) -> Contenders:
    return {
        "1 connection": partial(load, build, 1, False),
        "32 connections": partial(load, build, 32, False),
        "32 connections, a shard killed": partial(load, build, 32, True),
    }


def train_once(build: Path, ranks: int) -> Figures:
    start = time.monotonic()
    output = execute(tutti_run(build, ranks, "examples/train"), RUN_SECONDS)
    epochs = [
        (float(accuracy), float(seconds))
        for accuracy, seconds in re.findall(r"accuracy ([\d.]+)% after ([\d.]+) s", output)
    ]
    if not epochs or epochs[-1][0] < 85:
        raise Failure(f"it did not reach 85%:\n{output}")
    good = next(seconds for accuracy, seconds in epochs if accuracy >= 85)
    return {"good": good, "accuracy": epochs[-1][0], "all": time.monotonic() - start}


def train(build: Path, _peers: Sequence[str]) -> Contenders:
    return {"1 rank": partial(train_once, build, 1), "2 ranks": partial(train_once, build, 2)}


@dataclass(frozen=True)
class Suite:
    title: str
    line_up: Callable[[Path, Sequence[str]], Contenders]
    columns: Mapping[str, str]


SUITES = {
    "latency": Suite(
        "A 4-byte allreduce in libuv, from the post to its callback",
        latency,
        {"chained": "chained (µs)", "spaced": "spaced (µs)", "cpu": "CPU, peer 1 s late (%)"},
    ),
    "timer": Suite(
        "The 99th percentile of a 1 ms timer's delay, beside a 256 MiB allreduce",
        timer,
        {"beside": "beside it (µs)", "idle": "idle loop (µs)", "allreduce": "allreduce (ms)"},
    ),
    "search": Suite(
        "The search server with 4 shards, under wrk",
        search,
        {
            "rate": "answers/s",
            "median": "median (ms)",
            "p99": "99% (ms)",
            "gap": "longest gap (ms)",
            "partial": "partial",
            "failed": "failed",
        },
    ),
    "train": Suite(
        "Training",
        train,
        {"good": "to 85% (s)", "all": "whole run (s)", "accuracy": "accuracy (%)"},
    ),
}


def cell(values: Sequence[float]) -> str:
    spread = (max(values) - min(values)) / 2
    return number_text(statistics.median(values)) + (f" ± {number_text(spread)}" if spread else "")


def run_suite(suite: Suite, arguments: argparse.Namespace) -> None:
    contenders = suite.line_up(arguments.build.resolve(), arguments.peers)
    titles = [title for title in contenders if arguments.only.lower() in title.lower()]
    rounds = [{title: contenders[title]() for title in titles} for _ in range(arguments.rounds)]
    rows = [["", *suite.columns.values()]]
    for title in titles:
        rows.append([title, *(cell([r[title][name] for r in rounds]) for name in suite.columns)])
    print("\n  ".join([f"\n{suite.title}", *aligned(rows)]), flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench loops",
        description=__doc__,
        epilog="suites:\n" + "".join(f"  {name:<9}{s.title}\n" for name, s in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="what to run (default: all)")
    add("--build", type=Path, required=True, metavar="DIR", help="the folder that holds `tutti`")
    add("--rounds", type=whole_number(1000), default=3, metavar="N", help="default 3")
    add("--peers", type=words, default="openmpi,mpich", metavar="LIST", help="MPIs, or none")
    add("--only", default="", metavar="TEXT", help="the rows whose titles have this, such as shm")
    arguments = parser.parse_intermixed_args()
    arguments.suites = words(",".join(arguments.suites)) or list(SUITES)
    arguments.peers = [peer for peer in arguments.peers if peer != "none"]
    for given, known in ((arguments.suites, SUITES.keys()), (arguments.peers, MPIS.keys())):
        if unknown := set(given) - known:
            parser.error(f"nothing is called {min(unknown)!r}; there are {', '.join(known)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    # As an exception, so that the run in progress is stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        libraries: dict[str, Library | Failure] = {"tutti": find_tutti(arguments.build)}
        print(describe_setup(libraries, arguments.rounds), flush=True)
        for name in arguments.suites:
            run_suite(SUITES[name], arguments)
    except Failure as failure:
        print(f"bench: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
