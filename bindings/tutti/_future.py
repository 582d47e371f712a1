"""Futures, and the two ways to wait for one."""

import asyncio
import contextlib
import functools
import math
import os
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, Generic, TypeVar

from tutti import _native
from tutti._errors import BY_STATUS, OK, PENDING, Error, InvalidError
from tutti._exit import is_abandoned_thread, stop_abandoned_thread

T = TypeVar("T")

SLICE_MS = 100  # of a wait; Python handles signals in between


class Dispatcher:
    """Runs one world's callbacks, for any number of event loops."""

    def __init__(self, world: _native.Group) -> None:
        self.world = world
        self.abandoned: set[_native.Future] = set()  # pending, with buffers, and otherwise unheld
        self._waiters: dict[asyncio.AbstractEventLoop, tuple[int, int]] = {}  # count, descriptor
        self._awaited: dict[asyncio.Future[None], _native.Future] = {}

    def dispatch(self) -> None:
        for callback in reversed(self.world.dispatch()):
            callback()

    def adopt(self, future: _native.Future) -> None:
        self.abandoned.add(future)
        future.notify(functools.partial(self.abandoned.discard, future))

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

    def until_done(self, future: _native.Future) -> Generator[Any, None, None]:
        """Returns early only if finalize is ending the future at this moment."""
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        if future.notify(functools.partial(wake, done)):
            self._awaited[done] = future
            try:
                with self._watching(loop):
                    yield from done
            finally:
                del self._awaited[done]


def wake(done: asyncio.Future[None]) -> None:
    loop = done.get_loop()
    if loop is not asyncio._get_running_loop():
        with contextlib.suppress(RuntimeError):  # the loop is closed
            loop.call_soon_threadsafe(wake, done)
    elif not done.done():
        done.set_result(None)


class Future(Generic[T]):
    """An operation that goes on by itself. Dropping the future does not end it."""

    __slots__ = ("_dispatcher", "_native", "_result", "_status")

    def __init__(
        self, dispatcher: Dispatcher, native: _native.Future, result: Callable[[], T]
    ) -> None:
        self._dispatcher = dispatcher
        self._native = native
        self._result = result
        self._status = PENDING

    def __del__(self) -> None:
        if getattr(self, "_status", OK) == PENDING:
            with contextlib.suppress(InvalidError):  # in a forked child
                if not self.done():
                    self._dispatcher.adopt(self._native)

    def done(self, timeout: float = 0) -> bool:
        """Whether it has ended, well or not, waiting up to `timeout` seconds for that."""
        if not timeout >= 0:
            raise InvalidError(f"timeout is {timeout}; it must be seconds from 0 up, or math.inf")
        self._status = self._native.wait(0)
        if self._status == PENDING and timeout > 0:
            deadline = time.monotonic() + timeout
            while self._status == PENDING and (left := deadline - time.monotonic()) > 0:
                self._status = self._native.wait(math.ceil(min(left * 1000, SLICE_MS)))
        return self._status != PENDING

    def wait(self) -> T:
        """Blocks, without the GIL, for the result or the failure. Ctrl-C aborts the operation."""
        try:
            while (status := self._native.wait(SLICE_MS)) == PENDING:
                if is_abandoned_thread():
                    self.abort()
        except BaseException:
            self.abort()
            raise
        self._status = status
        if status != OK:
            stop_abandoned_thread()
            raise BY_STATUS.get(status, Error)(self._native.error())
        return self._result()

    def abort(self) -> None:
        """Ends a pending operation without waiting for any peer. The group stays usable."""
        self._native.abort()

    def __await__(self) -> Generator[Any, None, T]:
        """Like wait, in an asyncio task. Cancelling the task aborts the operation."""
        if not self.done():
            try:
                yield from self._dispatcher.until_done(self._native)
            except BaseException:
                self.abort()
                raise
        return self.wait()
