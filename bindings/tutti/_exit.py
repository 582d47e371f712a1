"""What becomes of a world that is still open when its process ends.

Its pending work is finished if the program has succeeded, and aborted if it has failed. Either way
the data of finished operations is delivered, and the peers hear goodbye. This happens as late as
possible, since threads and atexit handlers may still use the world.
"""

import atexit
import dis
import enum
import functools
import multiprocessing.process
import multiprocessing.util
import os
import sys
import threading
import warnings
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

from tutti._errors import Error

# How long a program that may be failing waits for pending work. What is left then goes on in the
# background, and the process waits for it in the end only if its exit status is 0.
SHORT_WAIT_SECONDS = 1.0


class Ending(enum.Enum):
    SUCCESS = enum.auto()
    FAILURE = enum.auto()
    UNKNOWN = enum.auto()  # sys.exit, whose status Python does not tell to atexit handlers
    IMMEDIATE = enum.auto()  # os._exit, which waits for no work and no callback


class Process:
    """The exit handlers of one process. A forked child does not run its parent's."""

    def __init__(self) -> None:
        self.handlers: list[Callable[[Ending], object]] = []
        self.exiting_thread: int | None = None
        self.program = program_frame()
        atexit.register(AfterAtexit(self))
        wrap_os_exit()

    def ending(self) -> Ending:
        """How the program has ended, once its main thread has left it."""
        frame = self.program
        if not frame or dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN_"):
            return Ending.SUCCESS
        return Ending.FAILURE if hasattr(sys, "last_value") else Ending.UNKNOWN

    def leave(self, ending: Ending) -> None:
        self.exiting_thread = threading.get_ident()
        while self.handlers:
            try:
                self.handlers.pop()(ending)
            except KeyboardInterrupt:
                ending = Ending.IMMEDIATE
            except Error as error:
                print(f"tutti: {error}", file=sys.stderr, flush=True)


processes: dict[int, Process] = {}  # by process ID


def program_frame() -> FrameType | None:
    """The frame that runs the script, or the target of a multiprocessing child.

    Its last instruction shows later whether the program has returned or has raised.
    """
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and frame.f_back and not starts_a_child(frame.f_back):
        frame = frame.f_back
    return frame


def starts_a_child(frame: FrameType) -> bool:
    return frame.f_globals is vars(multiprocessing.process) and frame.f_code.co_name == "_bootstrap"


class AfterAtexit:
    """Runs the exit handlers when atexit drops this object, which is after its last handler."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.called = False

    def __call__(self) -> None:
        # A forked child of multiprocessing may run the atexit handlers just before os._exit.
        self.called = sys._getframe().f_back is None

    def __del__(self) -> None:
        if not self.called:
            return
        try:
            if self.process is processes.get(os.getpid()):
                self.process.leave(self.process.ending())
        finally:
            # The frame holds the program's globals, whose files must still be closed at teardown.
            self.process.program = None


@functools.cache
def wrap_os_exit() -> None:
    """os._exit skips atexit. It also ends every forked child of multiprocessing."""
    original = os._exit

    @functools.wraps(original)
    def leave_and_exit(status: int) -> NoReturn:
        try:
            worker_has_ended = multiprocessing.util.is_exiting()
            if (process := processes.get(os.getpid())) and (status == 0 or worker_has_ended):
                succeeded = status == 0 and worker_has_ended
                process.leave(Ending.SUCCESS if succeeded else Ending.IMMEDIATE)
        finally:
            original(status)

    os._exit = leave_and_exit


def at_exit(handler: Callable[[Ending], object]) -> Callable[[], None]:
    """Calls `handler` when this process exits, and returns a function that cancels the call."""
    process = processes.get(os.getpid()) or processes.setdefault(os.getpid(), Process())
    process.handlers.append(handler)

    def cancel() -> None:
        if handler in process.handlers:
            process.handlers.remove(handler)

    return cancel


def may_be_failing() -> bool:
    """Whether an exception is being handled, as in a finally block, or has ended the program."""
    if sys.exception() is not None:
        return True
    process = processes.get(os.getpid())
    in_atexit = threading.current_thread() is threading.main_thread() and (
        not threading.main_thread().is_alive()
    )
    return bool(process and in_atexit and process.ending() is not Ending.SUCCESS)


def warn_of_pending_work() -> None:
    warnings.warn(
        "Tutti was shut down after an exception, and some operations are still pending. They go "
        "on in the background, so wait for each one before you use its buffers.",
        RuntimeWarning,
        stacklevel=2,
    )


def is_abandoned_thread() -> bool:
    """Whether another thread is ending the process, as happens to a daemon thread."""
    process = processes.get(os.getpid())
    return bool(process and process.exiting_thread not in (None, threading.get_ident()))


def stop_abandoned_thread() -> None:
    """Blocks such a thread for good, so that it reports no error that only the exit has caused."""
    if is_abandoned_thread():
        threading.Event().wait()
