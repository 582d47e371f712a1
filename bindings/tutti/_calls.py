"""What all operations of a group share: the call order, the checks of ranks, and the post."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, ParamSpec, TypeVar

from tutti import _native
from tutti._dispatcher import Dispatcher
from tutti._errors import InvalidError
from tutti._exit import stop_abandoned_thread
from tutti._future import ComputedFuture, Future, ReceiveFuture
from tutti._options import Options, pack_options, whole

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Future[Any])
G = TypeVar("G", bound="GroupBase")

# As in tutti_kind. The first stands for all pending operations.
PENDING_WORK, BARRIER, ALLREDUCE, REDUCE, BROADCAST, ALLGATHER, GATHER, SCATTER = range(8)
REDUCE_SCATTER, ALLTOALL, DYNAMIC, CREATE, SPLIT, SEND, RECV = 8, 9, 10, 12, 13, 14, 15
AGREE, SHRINK, SCAN, EXSCAN, GROW, RECOVER = range(17, 23)
RECV_DYNAMIC, CHANGED = 64, 65  # as in native/call.h

VOTES = (AGREE, SHRINK, GROW, RECOVER)  # these have a call order of their own
MESSAGES = (SEND, RECV)  # and these have none
TAG_MAX, COUNT_MAX = 2**64 - 1, 2**47


def operation(
    kind: int, *, plain: bool = False
) -> Callable[[Callable[Concatenate[G, P], T]], Callable[Concatenate[G, P], T]]:
    """A refused call keeps its place in the call order, so that it pairs no two different calls.

    With `plain`, the method runs only for the calls that native/plain_call.c leaves to it.
    """
    future_class = ReceiveFuture if kind == RECV else Future

    def decorate(method: Callable[Concatenate[G, P], T]) -> Callable[Concatenate[G, P], T]:
        @functools.wraps(method)
        def call(self: G, /, *args: P.args, **kwargs: P.kwargs) -> T:
            dispatcher = self._dispatcher
            if dispatcher.kept:
                dispatcher.dispatch()
            # A barrier has more to do while results are still to be written.
            if plain and not (kind == BARRIER and dispatcher.kept):
                future = self._native.post_plain(future_class, dispatcher, kind, args, kwargs)
                if future is not None:
                    return future  # type: ignore[return-value]
            try:
                return method(self, *args, **kwargs)
            except Exception:
                if kind not in MESSAGES:
                    self._native.forfeit(kind in VOTES)
                raise

        return call

    return decorate


class GroupBase:
    """This process's place in a group. The classes with the operations derive from it."""

    rank: int
    size: int
    name: str
    joined_late: bool  # this process was admitted to a running job, and did not start it

    def __init__(self, native: _native.Group, dispatcher: Dispatcher) -> None:
        self._native = native
        self._dispatcher = dispatcher
        self.rank, self.size, name, self.joined_late = native.describe()
        self.name = name.decode(errors="replace")

    def _member(self, what: str, rank: int) -> int:
        return whole(what, rank, 0, self.size - 1)

    def _is(self, root: int) -> bool:
        return self._member("root", root) == self.rank

    def _peer(self, peer: int) -> int:
        return _native.NULL_PEER if peer == _native.NULL_PEER else self._member("peer", peer)

    def _source(self, peer: int | None) -> int:
        return _native.ANY_SOURCE if peer is None else self._peer(peer)

    def _for_each_rank(self, what: str, entries: Iterable[T]) -> list[T]:
        listed = list(entries)
        if len(listed) != self.size:
            raise InvalidError(f"{what} has {len(listed)} entries for {self.size} ranks")
        return listed

    def _post(
        self,
        future_class: type[F],
        kind: int,
        options: Options,
        buffers: object = None,
        source: int = 0,
        target: int = 0,
        count: int = 0,
        element: int = 0,
        op: int = 0,
        rank: int = 0,
        tag: int = 0,
        counts: list[int] | None = None,
        in_counts: list[int] | None = None,
    ) -> F:
        """The future keeps `buffers` alive. `source` and `target` are addresses in them."""
        packed = pack_options(options)
        try:
            return self._native.post(
                future_class,
                self._dispatcher,
                kind,
                buffers,
                source,
                target,
                count,
                element,
                op,
                rank,
                tag,
                counts,
                in_counts,
                packed,
            )
        except InvalidError:
            stop_abandoned_thread()
            raise

    def _post_computed(
        self,
        compute: Callable[[Future[Any]], T],
        kind: int,
        options: Options,
        rank: int = 0,
        tag: int = 0,
        ranks: list[int] | None = None,
    ) -> Future[T]:
        """Starts an operation that has no buffers."""
        future: ComputedFuture[T] = self._post(
            ComputedFuture, kind, options, count=len(ranks or ()), rank=rank, tag=tag, counts=ranks
        )
        return future.computing(compute)
