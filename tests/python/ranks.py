"""Runs a test on several ranks, each forked from the test's process, which has done the imports."""

import faulthandler
import functools
import inspect
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path

import pytest

FORK = multiprocessing.get_context("fork")
PATIENCE = 240  # seconds, for what should take a moment; only a failing test meets it


@dataclass
class Rank:
    rank: int
    size: int
    folder: Path
    barrier: object

    @property
    def url(self):
        return f"file://{self.folder}/store"

    def meet(self):
        """A barrier that owes nothing to the library."""
        self.barrier.wait(PATIENCE)


def be_rank(body, rank, pipe):
    faulthandler.dump_traceback_later(PATIENCE - 5, file=sys.__stderr__)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        pipe.send((None, body(rank)))
    except BaseException:
        pipe.send((traceback.format_exc(), None))


def run_ranks(size, body):
    """The results of body(Rank), with None for a rank that has called die() or os._exit(0)."""
    with tempfile.TemporaryDirectory(prefix="tutti-python-") as folder:
        barrier, processes, pipes, results = FORK.Barrier(size), [], {}, [None] * size
        for rank in range(size):
            ours, theirs = FORK.Pipe(duplex=False)
            arguments = body, Rank(rank, size, Path(folder), barrier), theirs
            processes.append(FORK.Process(target=be_rank, args=arguments))
            processes[-1].start()
            theirs.close()
            pipes[ours] = rank
        try:
            while pipes:
                ready = wait(list(pipes), PATIENCE)
                assert ready, f"ranks {list(pipes.values())} hang"
                rank = pipes.pop(ready[0])
                try:
                    failure, results[rank] = ready[0].recv()
                except EOFError:
                    processes[rank].join()
                    code = processes[rank].exitcode
                    failure = code not in (0, -signal.SIGKILL) and f"it exited with {code}"
                if failure:
                    pytest.fail(f"rank {rank} of {size}: {failure}", pytrace=False)
            for process in processes:
                process.join(PATIENCE)
                assert process.exitcode in (0, -signal.SIGKILL)
        finally:
            for process in processes:
                process.kill()
                process.join()
        return results


def on_ranks(size, enter):
    """Makes a test of a function whose first argument is what enter(Rank) gives as a context."""

    def decorate(function):
        @functools.wraps(function)
        def test(**fixtures):
            def body(rank):
                with enter(rank) as first:
                    function(first, **fixtures)

            run_ranks(size, body)

        signature = inspect.signature(function)
        test.__signature__ = signature.replace(parameters=[*signature.parameters.values()][1:])
        return test

    return decorate


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE / 2
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def interrupt_within(function_name):
    """Sends SIGINT once the main thread is asleep in that function. The thread that looks for this
    needs the GIL, so it also shows that the wait has let go of it."""
    main = threading.main_thread()

    def asleep():
        state = Path(f"/proc/self/task/{main.native_id}/stat").read_text().rpartition(") ")[2][0]
        return sys._current_frames()[main.ident].f_code.co_name == function_name and state == "S"

    def interrupt():
        looks = 0
        while looks < 10:  # in a row; one could find it waiting for the GIL
            time.sleep(0.01)
            looks = looks + 1 if asleep() else 0
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
