"""Connects a world's futures to asyncio, and keeps those that the program has dropped."""

import asyncio
import contextlib
import contextvars
import functools
import os
import types
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from tutti import _native
from tutti._errors import InvalidError

if TYPE_CHECKING:
    from tutti._future import Future

Callback: TypeAlias = Callable[["Future[Any]"], object]


class Dispatcher:
    """Runs one world's callbacks, for any number of event loops."""

    world: _native.Group

    def __init__(self) -> None:
        # Pending futures that hold buffers and have been dropped, or that have a result to write.
        self.kept: dict[Future[Any], None] = {}
        self._waiters: dict[asyncio.AbstractEventLoop, tuple[int, int]] = {}  # count, descriptor
        self._awaited: dict[asyncio.Future[None], Future[Any]] = {}
        self._callbacks: dict[tuple[Future[Any], Callback], list[asyncio.Task[None]]] = {}

    def dispatch(self) -> None:
        for callback in reversed(self.world.dispatch()):
            callback()

    def keep(self, future: "Future[Any]") -> None:
        self.kept[future] = None
        future._notify(functools.partial(self._release, future))

    def _release(self, future: "Future[Any]") -> None:
        with contextlib.suppress(InvalidError):  # in a forked child
            if future.done():
                self.kept.pop(future, None)

    def release_done(self) -> None:
        """Has every operation that is done write its result, even if nobody waits for it."""
        for future in list(self.kept):
            self._release(future)

    def abort_awaited(self) -> None:
        """For the exit, when only the event loops of daemon threads are still running."""
        for done, future in list(self._awaited.items()):
            if done.get_loop().is_running():
                future.abort()

    @contextlib.contextmanager
    def _watching(self, loop: asyncio.AbstractEventLoop) -> Iterator[None]:
        count, descriptor = self._waiters.get(loop, (0, -1))
        if not count:
            # A copy, since another thread may finalize the world, which closes the original.
            descriptor = os.dup(self.world.descriptor())
            loop.add_reader(descriptor, self.dispatch)
        self._waiters[loop] = count + 1, descriptor
        try:
            yield
        finally:
            count, _ = self._waiters.pop(loop)
            if count > 1:
                self._waiters[loop] = count - 1, descriptor
            else:
                loop.remove_reader(descriptor)
                os.close(descriptor)

    def until_done(self, future: "Future[Any]") -> Generator[Any, None, None]:
        """Returns early only if finalize is ending the future at this moment."""
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        if future._notify(functools.partial(wake, done)):
            self._awaited[done] = future
            try:
                with self._watching(loop):
                    yield from done
            finally:
                del self._awaited[done]

    def add_callback(
        self, future: "Future[Any]", callback: Callback, context: contextvars.Context | None
    ) -> None:
        """A task does the waiting, so that asyncio.run cleans up if the callback never runs."""
        loop, key = asyncio.get_running_loop(), (future, callback)

        @types.coroutine
        def until_done() -> Generator[Any, None, None]:
            while not future.done():
                yield from self.until_done(future)
                yield

        async def call_when_done() -> None:
            await until_done()
            loop.call_soon(callback, future, context=context)

        def forget(task: asyncio.Task[None]) -> None:
            if task in (tasks := self._callbacks.get(key, [])):
                tasks.remove(task)
                if not tasks:
                    del self._callbacks[key]

        task = loop.create_task(call_when_done())
        task.add_done_callback(forget)
        self._callbacks.setdefault(key, []).append(task)

    def remove_callback(self, future: "Future[Any]", callback: Callback) -> int:
        return sum(task.cancel() for task in self._callbacks.pop((future, callback), []))


def wake(done: asyncio.Future[None]) -> None:
    loop = done.get_loop()
    if loop is not asyncio._get_running_loop():
        with contextlib.suppress(RuntimeError):  # the loop is closed
            loop.call_soon_threadsafe(wake, done)
    elif not done.done():
        done.set_result(None)
