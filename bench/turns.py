"""Runs several programs at once, of which only one measures at any time, for a few milliseconds.

Each rank connects to a socket, sends a byte when it pauses, and goes on when it gets one: see
tools/bench/fairness.c. A program that has finished a size waits until all have.
"""

import contextlib
import json
import select
import socket
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from processes import Failure, Process, too_slow

Row = dict[str, Any]
WITHIN_CASE = b"t"


@dataclass(frozen=True)
class Job:
    ranks: int
    command: Sequence[str]  # it takes the options of `tutti bench`
    variables: Mapping[str, str]


class Run(contextlib.ExitStack):
    """One job, from its start to its results."""

    def __init__(self, job: Job, seconds: float) -> None:
        super().__init__()
        self.job, self.seconds = job, seconds
        self.ranks: list[socket.socket] = []
        self.within_case = False
        self.outcome: list[Row] | Failure | None = None
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tutti-bench-")))
        self.door = self.enter_context(socket.socket(socket.AF_UNIX))
        self.door.bind(str(self.folder / "turns"))
        self.door.listen(job.ranks)
        self.process: Process | None = None

    def __enter__(self) -> Self:
        return self

    def take_turn(self) -> None:
        """Starts the job or lets it go on, and returns once it pauses or has an outcome."""
        try:
            if not self.process:
                files = ["--turns", self.door.getsockname(), "--json", str(self.folder / "json")]
                command = [*self.job.command, *files]
                self.process = self.enter_context(Process(command, self.job.variables))
            if not self.pauses(self.process):
                self.process.output(self.seconds)
                self.outcome = self.results()
        except Failure as failure:
            self.outcome = failure
            self.close()

    def pauses(self, process: Process) -> bool:
        for rank in self.ranks:
            with contextlib.suppress(OSError):
                rank.send(b"g")
        # One rank after another, so that this process wakes as seldom as can be.
        for number in range(self.job.ranks):
            if number == len(self.ranks):
                if not self.hears(self.door, process):
                    return False
                self.ranks.append(self.enter_context(self.door.accept()[0]))
            word = b""
            if self.hears(self.ranks[number], process):
                with contextlib.suppress(OSError):
                    word = self.ranks[number].recv(1)
            if not word:
                return False
            self.within_case = word == WITHIN_CASE
        return True

    def hears(self, line: socket.socket, process: Process) -> bool:
        ready = select.select([line.fileno(), process.fileno()], [], [], self.seconds)[0]
        if not ready:
            raise too_slow(self.seconds)
        return line.fileno() in ready

    def results(self) -> list[Row]:
        try:
            report = json.loads((self.folder / "json").read_text())
        except (OSError, ValueError) as error:
            raise Failure(f"it left no readable results: {error}") from error
        # Under another MPI's launcher, a program runs as so many worlds of one.
        if report["ranks"] != self.job.ranks:
            raise Failure(f"its world had {report['ranks']} ranks, not {self.job.ranks}")
        return list(report["results"])


def by_turns(jobs: Sequence[Job], seconds: float) -> list[list[Row] | Failure]:
    """Each job's rows, or why it has none. `seconds` is the limit on one turn."""
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(Run(job, seconds)) for job in jobs]
        while going := [run for run in runs if run.outcome is None]:
            for run in [run for run in going if run.within_case] or going:
                run.take_turn()
        return [run.outcome or [] for run in runs]


def from_launch_to_exit(job: Job, seconds: float) -> list[Row] | Failure:
    """For a job that never pauses: its whole time, as one row."""
    with Run(job, seconds) as run:
        began = time.perf_counter()
        run.take_turn()
        row = {"collective": "launch", "bytes": 0, "time_us": (time.perf_counter() - began) * 1e6}
        return run.outcome if isinstance(run.outcome, Failure) else [row]
