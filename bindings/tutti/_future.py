"""Futures, and the ways to wait for one."""

import asyncio
import contextvars
import math
import time
from _thread import RLock
from collections.abc import Callable, Generator
from typing import Any, Generic, NamedTuple, Self, TypeVar

from tutti import _native
from tutti._errors import ABORTED, BY_STATUS, OK, PENDING, Error, InvalidError
from tutti._exit import is_abandoned_thread, stop_abandoned_thread

T = TypeVar("T")

SLICE_MS = 100  # of a wait; Python handles signals in between


class Future(_native.Future, Generic[T]):
    """An operation that goes on by itself. Dropping the future does not end it.

    It also has the methods of asyncio's futures, so asyncio.wait and asyncio.gather accept it.
    """

    __slots__ = ("_cancelled",)

    def done(self, timeout: float = 0) -> bool:
        """Whether it has ended, well or not, waiting up to `timeout` seconds for that."""
        if not timeout >= 0:
            raise InvalidError(f"timeout is {timeout}; it must be seconds from 0 up, or math.inf")
        status = self._wait(0)
        if status == PENDING and timeout > 0:
            deadline = time.monotonic() + timeout
            while status == PENDING and (left := deadline - time.monotonic()) > 0:
                status = self._wait(math.ceil(min(left * 1000, SLICE_MS)))
        if status == OK:
            self._complete()
        return status != PENDING

    def wait(self) -> T:
        """Blocks, without the GIL, for the result or the failure. Ctrl-C aborts the operation."""
        try:
            while (status := self._wait(SLICE_MS)) == PENDING:
                if is_abandoned_thread():
                    self._abort()
        except BaseException:
            self._abort()
            raise
        if status != OK:
            stop_abandoned_thread()
            raise BY_STATUS.get(status, Error)(self._error(), culprits=tuple(self._culprits()))
        return self._result()

    def abort(self) -> None:
        """Ends a pending operation without waiting for any peer. The group stays usable."""
        self._abort()

    @property
    def source(self) -> int | None:
        """The rank that sent the message, once a receive has succeeded."""
        rank, _ = self._received()
        return rank if rank >= 0 else None

    def __await__(self) -> Generator[Any, None, T]:
        """Like wait, in an asyncio task. Cancelling the task aborts the operation."""
        if self._wait(0) == PENDING:
            try:
                yield from self._dispatcher.until_done(self)
            except BaseException:
                self._abort()
                raise
        if self.cancelled():
            raise asyncio.CancelledError
        return self.wait()

    def result(self) -> T:
        """The result or the failure of an operation that is done. It never blocks."""
        self._check_done()
        return self.wait()

    def exception(self) -> BaseException | None:
        """The failure of an operation that is done, or None."""
        self._check_done()
        try:
            self.wait()
        except Exception as error:
            return error
        return None

    def cancel(self, msg: object = None) -> bool:
        """Aborts a pending operation, after which awaiting it raises CancelledError."""
        if self._wait(0) != PENDING:
            return False
        self._cancelled = True
        self._abort()
        return self._wait(0) in (ABORTED, PENDING)

    def cancelled(self) -> bool:
        return hasattr(self, "_cancelled") and self._wait(0) == ABORTED

    def add_done_callback(
        self, callback: Callable[[Self], object], *, context: contextvars.Context | None = None
    ) -> None:
        """Has the running event loop call `callback` with this future once it is done."""
        self._dispatcher.add_callback(self, callback, context)  # type: ignore[arg-type]

    def remove_done_callback(self, callback: Callable[[Self], object]) -> int:
        return self._dispatcher.remove_callback(self, callback)  # type: ignore[arg-type]

    def _check_done(self) -> None:
        if self._wait(0) == PENDING:
            raise asyncio.InvalidStateError("the operation is pending; await it, or call wait()")
        if self.cancelled():
            raise asyncio.CancelledError

    def _complete(self) -> None:
        """Does what is left to do in Python once the library has succeeded."""

    def _result(self) -> T:
        return None  # type: ignore[return-value]


class Received(NamedTuple):
    source: int
    length: int  # in elements


class ReceiveFuture(Future[Received]):
    __slots__ = ()

    def _result(self) -> Received:
        return tuple.__new__(Received, self._received())


class ComputedFuture(Future[T]):
    """A future whose result a Python function computes, once, after the library has succeeded. That
    happens on the first thread that finds it done."""

    __slots__ = ("_compute", "_failure", "_lock", "_value")

    def computing(self, compute: Callable[[Future[Any]], T]) -> Self:
        self._compute: Callable[[Future[Any]], T] | None = compute
        self._failure: BaseException | None = None
        self._lock = RLock()  # the function may call Tutti, which may find this done
        return self

    def _complete(self) -> None:
        with self._lock:
            compute, self._compute = self._compute, None
            if compute:
                try:
                    self._value = compute(self)
                except BaseException as error:
                    self._failure = error
                    if not isinstance(error, Exception):
                        raise

    def _result(self) -> T:
        self._complete()
        if self._failure is not None:
            raise self._failure
        return self._value
