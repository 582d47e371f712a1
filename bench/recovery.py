#!/usr/bin/env python3
"""Times how soon 4 ranks on this host work again after one is killed, and after a new one starts.

Tutti recovers in place, and Gloo destroys its process group and initialises another. Each rank is
killed in turn. A time ends when the slowest rank has finished an allreduce in the new group.
"""

import argparse
import os
import shutil
import socket
import statistics
import sys
from pathlib import Path

from compare import whole_number
from processes import Failure, execute
from report import number_text, table_markdown
from torch_compare import VARIABLES

HERE = Path(__file__).resolve().parent
TARGET_MS, START_SECONDS = 10, 120


def measure(command: list[str], rounds: int) -> list[tuple[float, ...]]:
    """The times after a kill, and those after a start."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        variables = {**VARIABLES, "MASTER_PORT": str(holder.getsockname()[1])}
        output = execute(command, START_SECONDS + rounds, variables)
    rows = [map(float, line.split()[1:]) for line in output.splitlines() if line.startswith("ms ")]
    return list(zip(*rows, strict=True))


def figure(times: tuple[float, ...]) -> str:
    return f"{number_text(statistics.median(times))} ({number_text(max(times))})"


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench recovery", description=__doc__)
    add = parser.add_argument
    add("--build", required=True, type=Path, metavar="FOLDER", help="one with recovery_times")
    add("--rounds", type=whole_number(100000), default=100, metavar="N", help="default 100")
    add("--check", action="store_true", help="exit with 1 if a target is missed")
    arguments = parser.parse_args()

    rounds, program = str(arguments.rounds), str(arguments.build / "bench/recovery_times")
    commands = {f"Tutti, {state}": [program, rounds, state] for state in ("idle", "busy")}
    if python := shutil.which(os.environ.get("TORCH_PYTHON", "")):
        commands["Gloo, busy"] = [python, str(HERE / "recovery_gloo.py"), rounds]
    else:
        print("Gloo is left out: it comes with PyTorch, and TORCH_PYTHON names no Python")
    results = {name: measure(command, arguments.rounds) for name, command in commands.items()}
    medians = {name: list(map(statistics.median, times)) for name, times in results.items()}

    table = [["Median (worst) in ms", "From a kill", "From a new process's init"]]
    table += [[name, *map(figure, times)] for name, times in results.items()]
    if python:
        pairs = zip(medians["Gloo, busy"], medians["Tutti, busy"], strict=True)
        table.append(["Gloo / Tutti, busy", *(f"{gloo / tutti:.1f}" for gloo, tutti in pairs)])
    met = max(*medians["Tutti, idle"], *medians["Tutti, busy"]) < TARGET_MS
    print(*table_markdown(table), sep="\n")
    print(f"\nThe target of medians under {TARGET_MS} ms is {'met' if met else 'missed'}.")
    return int(arguments.check and not met)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"./dev bench recovery: {failure}")
