"""Joining and leaving a job."""

import contextlib
import importlib.util
import os
import sys
from typing import Self, Unpack

from tutti import _native
from tutti._calls import PENDING_WORK
from tutti._dispatcher import Dispatcher
from tutti._errors import Error, InvalidError
from tutti._exit import SHORT_WAIT_SECONDS, Ending, at_exit, may_be_failing, warn_of_pending_work
from tutti._future import ComputedFuture, Future
from tutti._group import Group
from tutti._options import INT_MAX, Settings, choose, milliseconds, refuse_unknown, truth, whole

PORT_MAX = 65535
# In the order of the C API's enums, which start at 1.
TRANSPORTS = ("auto", "shm", "tcp", "mpi", "ofi", "ofi-only")
LOOPS = ("auto", "uring", "epoll")
PROGRESS_MODES = ("thread", "caller")
ELASTIC_ON, ELASTIC_OFF = 1, 2
BACKENDS = {"auto": 0, "staging": 2, "nccl": 3, "ipc": 4}  # as in tutti_backend


class World(Group):
    """All ranks of the job. As a context manager, plain or asynchronous, it finalizes on exit."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher.world, dispatcher)
        self._forget_exit = at_exit(self._leave_at_exit)

    def finalize(self, *, abort: bool = False) -> None:
        """Waits for pending collectives and sends, or aborts them, and leaves the job.

        Pending receives are aborted. A second call does nothing. While an exception is being
        handled it waits for a second at most, and then the work goes on in the background.
        """
        if truth("abort", abort) or not may_be_failing() or self._leaves_soon():
            self._finalize(abort)
        else:
            warn_of_pending_work()

    async def finalize_async(self, *, abort: bool = False) -> None:
        """Like finalize, without blocking the event loop. It waits even after an exception."""
        abort = truth("abort", abort)
        try:
            if leaving := self._start_leaving(abort, dispatched=True):
                await leaving
        except Error:
            if not abort:
                raise
        finally:
            self._free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._finalize(is_failure(error))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await self.finalize_async(abort=is_failure(error))

    def _finalize(self, abort: bool) -> None:
        try:
            if leaving := self._start_leaving(abort, dispatched=False):
                leaving.wait()
        except Error:
            if not abort:  # with it, the caller has a failure of its own to report
                raise
        finally:
            self._free()

    def _start_leaving(self, abort: bool, *, dispatched: bool) -> Future[None] | None:
        leaving: Future[None] | None = self._native.finalize_start(
            Future, self._dispatcher, dispatched
        )
        if leaving and abort:
            self._post(Future, PENDING_WORK, {}).abort()
        return leaving

    def _leaves_soon(self) -> bool:
        leaving = self._start_leaving(False, dispatched=False)
        return not leaving or leaving.done(SHORT_WAIT_SECONDS)

    def _leave_at_exit(self, ending: Ending) -> None:
        self._dispatcher.abort_awaited()
        if ending is not Ending.UNKNOWN or self._leaves_soon():
            self._finalize(ending in (Ending.FAILURE, Ending.IMMEDIATE))
        else:
            _native.finalize_at_exit(self._native.abandon())

    def _free(self) -> None:
        self._forget_exit()
        self._native.finalize()
        self._dispatcher.dispatch()
        self._dispatcher.release_done()
        self._dispatcher.kept.clear()


def is_failure(error: BaseException | None) -> bool:
    return error is not None and not (isinstance(error, SystemExit) and error.code in (None, 0))


def choose_url(settings: Settings) -> str | None:
    """In the C API any URL wins over the master's address, even one from TUTTI_URL."""
    url = settings.get("url")
    if settings.get("master_addr") is None and settings.get("master_port") is None:
        return url
    if url and url.strip().lower() != "env://":
        raise InvalidError(f"url is {url!r}, so master_addr and master_port would have no effect")
    return "env://" if os.environ.get("TUTTI_URL", "").strip() else url


def choose_backend(settings: Settings) -> int:
    """In the C API, auto is the value that lets TUTTI_BACKEND apply."""
    if (word := settings.get("backend")) is None:
        return BACKENDS["auto"]
    name = tuple(BACKENDS)[choose("backend", word, tuple(BACKENDS))]
    variable = os.environ.get("TUTTI_BACKEND", "")
    if name == "auto" and variable.strip().lower() not in ("", "auto"):
        raise InvalidError(f"backend is 'auto', which cannot override TUTTI_BACKEND={variable}")
    return BACKENDS[name]


def load_mpi_of_mpi4py() -> None:
    """An MPI launcher serves each process one session, which the library leaves open for an MPI
    that is loaded. This loads mpi4py's without starting it, since the program may use it later."""
    if "mpi4py.MPI" in sys.modules or not {"PMI_FD", "PMIX_RANK"} & os.environ.keys():
        return
    with contextlib.suppress(ImportError, OSError, RuntimeError):  # then mpi4py cannot be used
        import ctypes

        if module := importlib.util.find_spec("mpi4py.MPI"):
            ctypes.CDLL(module.origin)


def start(settings: Settings) -> tuple[_native.Group, Future[World]]:
    def number(name: str, least: int, most: int, unset: int) -> int:
        value = settings.get(name)
        return unset if value is None else whole(name, value, least, most)  # type: ignore[arg-type]

    def word(name: str, words: tuple[str, ...]) -> int:
        value = settings.get(name)
        return 0 if value is None else 1 + choose(name, value, words)

    def make_world(_: object) -> World:
        made, rank = World(dispatcher), settings.get("rank")
        if rank not in (None, made.rank) and not made.joined_late:
            made.finalize()
            raise InvalidError(f"rank is {rank}, but the launcher has made this rank {made.rank}")
        return made

    refuse_unknown(settings, Settings)
    size, elastic = number("world_size", 1, INT_MAX, 0), settings.get("elastic")
    # The C API takes a rank of 0 for unset, unless the size comes with it.
    if not size and settings.get("rank") == 0:
        variable = os.environ.get("WORLD_SIZE", "").strip()
        size = whole("WORLD_SIZE", int(variable), 1, INT_MAX) if variable.isdecimal() else 0
    load_mpi_of_mpi4py()
    dispatcher = Dispatcher()
    joined: ComputedFuture[World]
    dispatcher.world, joined = _native.init(
        ComputedFuture,
        dispatcher,
        number("rank", 0, INT_MAX, _native.NO_RANK),
        size,
        settings.get("master_addr"),
        number("master_port", 1, PORT_MAX, 0),
        choose_url(settings),
        settings.get("job"),
        settings.get("token"),
        settings.get("ifname"),
        milliseconds(settings.get("timeout")),
        word("transport", TRANSPORTS),
        word("loop", LOOPS),
        word("progress", PROGRESS_MODES),
        0 if elastic is None else ELASTIC_ON if truth("elastic", elastic) else ELASTIC_OFF,
        choose_backend(settings),
    )
    return dispatcher.world, joined.computing(make_world)


def init(**settings: Unpack[Settings]) -> World:
    """Joins the job, and blocks until every rank has.

    What is not given comes from the environment or the launcher, and with neither the program is a
    world of one.
    """
    world, joined = start(settings)
    try:
        return joined.wait()
    except BaseException:
        world.finalize()
        raise


async def init_async(**settings: Unpack[Settings]) -> World:
    """Like init, without blocking the event loop."""
    world, joined = start(settings)
    try:
        return await joined
    except BaseException:
        world.finalize()
        world.dispatch()
        raise
