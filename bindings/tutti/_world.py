"""Joining and leaving a job."""

import functools
from typing import Self, Unpack

from tutti import _native
from tutti._exit import at_exit
from tutti._future import Dispatcher, Future
from tutti._group import PENDING_WORK, Group
from tutti._options import INT_MAX, Settings, choose, milliseconds, refuse_unknown, whole

ANY_RANK = -1
PORT_MAX = 65535
# In the order of the C API's enums, which start at 1.
TRANSPORTS = ("auto", "shm", "tcp", "mpi")
LOOPS = ("auto", "uring", "epoll")
PROGRESS_MODES = ("thread", "caller")


class World(Group):
    """All ranks of the job. As a context manager, plain or asynchronous, it finalizes on exit."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher.world, dispatcher)
        self._forget_exit = at_exit(lambda failed: self.finalize(abort=failed))

    def finalize(self, *, abort: bool = False) -> None:
        """Waits for pending collectives and sends, or aborts them, and leaves the job.

        Pending receives are aborted. A second call does nothing.
        """
        try:
            if leaving := self._start_leaving(abort, dispatched=False):
                leaving.wait()
        finally:
            self._free()

    async def finalize_async(self, *, abort: bool = False) -> None:
        """Like finalize, without blocking the event loop."""
        try:
            if leaving := self._start_leaving(abort, dispatched=True):
                await leaving
        finally:
            self._free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.finalize(abort=error is not None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await self.finalize_async(abort=error is not None)

    def _start_leaving(self, abort: bool, *, dispatched: bool) -> Future[None] | None:
        native = self._native.finalize_start(dispatched)
        if native and abort:
            self._post(PENDING_WORK, {}).abort()
        return self._future(native) if native else None

    def _free(self) -> None:
        self._forget_exit()
        self._native.finalize()
        self._dispatcher.dispatch()
        self._dispatcher.abandoned.clear()


def start(settings: Settings) -> tuple[_native.Group, Future[World]]:
    def number(name: str, least: int, most: int, unset: int) -> int:
        value = settings.get(name)
        return unset if value is None else whole(name, value, least, most)  # type: ignore[arg-type]

    def word(name: str, words: tuple[str, ...]) -> int:
        value = settings.get(name)
        return 0 if value is None else 1 + choose(name, value, words)

    refuse_unknown(settings, Settings)
    world, joined = _native.init(
        number("rank", 0, INT_MAX, ANY_RANK),
        number("world_size", 1, INT_MAX, 0),
        settings.get("master_addr"),
        number("master_port", 1, PORT_MAX, 0),
        settings.get("url"),
        settings.get("job"),
        settings.get("token"),
        settings.get("ifname"),
        milliseconds(settings.get("timeout")),
        word("transport", TRANSPORTS),
        word("loop", LOOPS),
        word("progress", PROGRESS_MODES),
    )
    dispatcher = Dispatcher(world)
    return world, Future(dispatcher, joined, functools.partial(World, dispatcher))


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
