#!/usr/bin/env python3
"""Kills the ranks of a training job in turn, and measures how much of its step rate is left.

Each system trains with three ranks, first without faults. A step counts once, however often it is
repeated. A kill is put off until the previous victim is back. torchft must be installed for its
rows, and it listens on all of this host's addresses.
"""

import argparse
import contextlib
import os
import select
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from compare import whole_number
from processes import Failure, Process
from report import table_markdown

RANKS, TARGET = 3, 0.95
SYSTEMS = ("tutti", "torchrun", "torchft-gloo", "torchft-tutti")
VARIABLES = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
START_SECONDS, WARM_UP_SECONDS, POLL_SECONDS = 180, 2, 0.01
# With torchft's defaults, the survivors would wait 5 s for the dead rank's heartbeat.
LIGHTHOUSE = """
import signal, sys, torchft.coordination
server = torchft.coordination.LighthouseServer(
    sys.argv[1], min_replicas=2, join_timeout_ms=100, quorum_tick_ms=10, heartbeat_timeout_ms=500)
signal.pause()"""


class Watch:
    """Follows the log in which the ranks write their finished steps."""

    def __init__(self, job: Process, log: Path) -> None:
        self.job, self.log, self.offset = job, log, 0
        self.furthest = 0
        self.pids: dict[int, int] = {}
        self.seen: set[int] = set()

    def until(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not done():
            if select.select([self.job], [], [], POLL_SECONDS)[0] or time.monotonic() > deadline:
                self.job.child.terminate()
                raise Failure(f"the job has ended or is stuck\n{self.job.output(START_SECONDS)}")
            with self.log.open("rb") as log:
                log.seek(self.offset)
                lines = log.read().rpartition(b"\n")[0]
            self.offset += len(lines)
            for step, rank, pid in (map(int, line.split()) for line in lines.splitlines() if line):
                self.furthest, self.pids[rank] = max(self.furthest, step), pid
                self.seen.add(pid)

    def wait(self, seconds: float) -> None:
        """For at least so long, and until every rank is there."""
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() >= end and self.running() == RANKS)

    def running(self) -> int:
        return sum(Path(f"/proc/{pid}").exists() for pid in self.pids.values())

    def rate(self, periods: int, seconds: float, kills: bool) -> tuple[float, float]:
        """Steps a second, and the mean length of a period."""
        start, first = time.monotonic(), self.furthest
        for period in range(periods):
            if kills:
                os.kill(self.pids.pop(period % RANKS), signal.SIGKILL)
            self.wait(seconds)
        elapsed = time.monotonic() - start
        return (self.furthest - first) / elapsed, elapsed / periods


def measure(system: str, plan: argparse.Namespace) -> tuple[float, float, float, int]:
    python, variables = plan.python, dict(VARIABLES)
    launcher = [python, "-m", "tutti", "run", "--restart", "--no-bind", "-n", str(RANKS), python]
    if system == "torchrun":
        launcher = [python, "-m", "torch.distributed.run", "--standalone", "--max-restarts=1000"]
        launcher += [f"--nproc-per-node={RANKS}", "--local-addr=localhost"]
    with contextlib.ExitStack() as stack:
        if system.startswith("torchft"):
            with socket.create_server(("127.0.0.1", 0)) as free:
                address = f"127.0.0.1:{free.getsockname()[1]}"
            stack.enter_context(Process([python, "-c", LIGHTHOUSE, address]))
            variables["TORCHFT_LIGHTHOUSE"] = f"http://{address}"
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "steps").touch()
        rank = [str(Path(__file__).with_name("elastic_rank.py")), system, str(folder)]
        job = stack.enter_context(Process([*launcher, *rank, str(plan.wait / 1000)], variables))
        watch = Watch(job, folder / "steps")
        watch.wait(0)
        watch.wait(WARM_UP_SECONDS)
        calm, _ = watch.rate(1, plan.period, kills=False)
        return calm, *watch.rate(plan.kills, plan.period, kills=True), len(watch.seen) - RANKS


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench elastic", description=__doc__)
    add = parser.add_argument
    add("systems", nargs="*", type=str.lower, help=f"of {', '.join(SYSTEMS)}; default: all")
    add("--python", required=True, metavar="FILE", help="one that has PyTorch and Tutti")
    add("--kills", type=whole_number(1000), default=6, metavar="N", help="default 6")
    add("--period", type=whole_number(120), default=10, metavar="SECONDS", help="default 10")
    add(
        "--wait",
        type=whole_number(10000),
        default=50,
        metavar="MS",
        help="that each step sleeps, as for a GPU, so that a restart finds a free core; default 50",
    )
    add("--check", action="store_true", help=f"exit with 1 unless Tutti keeps {TARGET:.0%}%")
    plan = parser.parse_args()
    if unknown := set(plan.systems) - set(SYSTEMS):
        parser.error(f"there is no system {min(unknown)!r}")

    met = False
    table = [["System", "Steps/s", "With kills", "Kept", "Seconds between kills", "Restarts"]]
    print(*table_markdown(table), sep="\n", flush=True)
    for system in plan.systems or SYSTEMS:
        try:
            calm, faulty, period, restarts = measure(system, plan)
        except Failure as failure:
            print(f"./dev bench elastic: {system}: {failure}", file=sys.stderr)
            continue
        met |= system == "tutti" and faulty >= TARGET * calm
        rates = [f"{calm:.1f}", f"{faulty:.1f}", f"{faulty / calm:.1%}"]
        table.append([system, *rates, f"{period:.1f}", str(restarts)])
        print(table_markdown(table)[-1], flush=True)
    return int(len(table) == 1 or (plan.check and not met))


if __name__ == "__main__":
    sys.exit(main())
