"""Leaving in good order when the program has not, so that no peer takes this rank for lost."""

import multiprocessing.util
import sys
from collections.abc import Callable


def at_exit(leave: Callable[[bool], object]) -> Callable[[], None]:
    """Calls `leave(failed)` when this process exits, and returns what takes that back.

    Unlike atexit, it also runs in a forked child of multiprocessing, and never for a parent.
    """

    def run() -> None:
        error = sys.exception()
        leave(hasattr(sys, "last_value") or not isinstance(error, SystemExit | None))

    return multiprocessing.util.Finalize(None, run, exitpriority=0).cancel
