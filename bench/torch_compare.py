#!/usr/bin/env python3
"""Runs Tutti and Gloo by turns in one PyTorch, with two ranks on this host.

It times dist.all_reduce, and a whole DDP training step. A figure is the median over the rounds, ±
half their range, and a ratio is Gloo's time over Tutti's.
"""

import argparse
import collections
import statistics
import sys
from pathlib import Path
from typing import Any

from compare import whole_number
from processes import Failure
from report import number_text, size_text, table_markdown
from turns import Job, by_turns

HERE = Path(__file__).resolve().parent
RANKS, TURN_SECONDS = 2, 120
VARIABLES = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
SIZES = "4,1K,64K,256K,1M,4M,16M,64M"

Times = dict[Any, dict[str, list[float]]]  # by case and backend, one for each round


def target(size: int) -> int | None:
    return 10 if size == 4 else 4 if size >= 64 << 10 else None


def measure(
    arguments: argparse.Namespace, script: list[str], case: str, backends: list[str]
) -> Times:
    """Ranks are not bound to cores, as under torchrun."""
    python = arguments.python
    command = [python, "-m", "tutti", "run", "--no-bind", "-n", str(RANKS), python, *script]
    times: Times = collections.defaultdict(lambda: collections.defaultdict(list))
    for number in range(arguments.rounds):
        shift = number % len(backends)
        order = backends[shift:] + backends[:shift]
        jobs = [Job(RANKS, [*command, "--backend", backend], VARIABLES) for backend in order]
        for backend, rows in zip(order, by_turns(jobs, TURN_SECONDS), strict=True):
            if isinstance(rows, Failure):
                raise Failure(f"{backend}: {rows}")
            for row in rows:
                times[row[case]][backend].append(row["time_us"])
    return times


def figures(times: dict[str, list[float]], backends: list[str], unit: float) -> list[str]:
    def figure(rounds: list[float]) -> str:
        median, spread = statistics.median(rounds), (max(rounds) - min(rounds)) / 2
        return f"{number_text(median / unit)} ± {spread / median:.0%}"

    return [figure(times[backend]) for backend in backends]


def ratio(times: dict[str, list[float]]) -> float:
    return statistics.median(times["gloo"]) / statistics.median(times["tutti"])


def compare_allreduce(arguments: argparse.Namespace) -> bool:
    script = [str(HERE / "gloo_peer.py"), "--sizes", arguments.sizes, "--time", "200ms"]
    backends, met = ["tutti", "gloo"], True
    table = [["Size", "Tutti (µs)", "Gloo (µs)", "Ratio", "Target"]]
    for size, times in measure(arguments, script, "bytes", backends).items():
        wanted = target(size)
        missed = wanted is not None and ratio(times) < wanted
        met &= not missed
        verdict = f"{wanted or ''}{', missed' * missed}"
        table.append(
            [size_text(size), *figures(times, backends, 1), f"{ratio(times):.1f}", verdict]
        )
    print(*table_markdown(table), "", sep="\n", flush=True)
    return met


def compare_steps(arguments: argparse.Namespace) -> None:
    backends = ["tutti", "gloo", "none"]
    table = [["Model", "Tutti (ms)", "Gloo (ms)", "Without DDP (ms)", "Ratio"]]
    for model, times in measure(arguments, [str(HERE / "ddp_step.py")], "model", backends).items():
        table.append([model, *figures(times, backends, 1000), f"{ratio(times):.2f}"])
    print(*table_markdown(table), sep="\n")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench torch", description=__doc__)
    add = parser.add_argument
    add("part", nargs="?", type=str.lower, choices=["allreduce", "ddp"], help="default: both")
    add("--python", required=True, metavar="FILE", help="one that has PyTorch and Tutti")
    add("--rounds", type=whole_number(1000), default=3, metavar="N", help="default 3")
    add("--sizes", default=SIZES, metavar="LIST", help=f"of allreduce (default {SIZES})")
    add("--check", action="store_true", help="exit with 1 if a target is missed")
    arguments = parser.parse_args()

    met = arguments.part == "ddp" or compare_allreduce(arguments)
    if arguments.part != "allreduce":
        compare_steps(arguments)
    return int(arguments.check and not met)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"./dev bench torch: {failure}")
