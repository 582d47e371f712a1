"""Commands that run in a process group of their own, and leave nothing behind."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

GRACE_SECONDS = 5


class Failure(Exception):
    """A library is missing, or a build or a run of it went wrong."""


def stop(child: "subprocess.Popen[Any]") -> None:
    """Asks a launcher to end its ranks, and then kills whatever is left of its group."""
    if child.poll() is not None:
        return
    child.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


class Process:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str] | None = None) -> None:
        self.name = Path(command[0]).name
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        try:
            self.child = subprocess.Popen(
                command,
                env={**os.environ, **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=self.log,
                stderr=subprocess.STDOUT,
                process_group=0,
            )
        except OSError as error:
            self.log.close()
            raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
        self.ending = os.pidfd_open(self.child.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        stop(self.child)
        os.close(self.ending)
        self.log.close()

    def fileno(self) -> int:
        """Readable once it has ended."""
        return self.ending

    def output(self, seconds: float) -> str:
        """Waits for it to succeed."""
        if not select.select([self], [], [], seconds)[0]:
            raise too_slow(seconds)
        self.log.seek(0)
        output = self.log.read()
        if status := self.child.wait():
            ending = "".join(f"\n    {line}" for line in output.splitlines()[-8:])
            raise Failure(f"{self.name} exited with status {status}{ending}")
        return output


def too_slow(seconds: float) -> Failure:
    return Failure(f"stopped at the time limit of {seconds:g} s")


def execute(
    command: Sequence[str], seconds: float, variables: Mapping[str, str] | None = None
) -> str:
    """The output of a command that succeeds in time."""
    with Process(command, variables) as process:
        return process.output(seconds)
