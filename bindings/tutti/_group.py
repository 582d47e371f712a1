"""A group's operations: each checks its buffers, and then makes one call to the library."""

import functools
from collections.abc import Callable, Iterable
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar, Unpack, cast

from tutti import _native
from tutti._buffers import Array, Buffer
from tutti._errors import InvalidError
from tutti._exit import stop_abandoned_thread
from tutti._future import Dispatcher, Future
from tutti._native import ANY_SOURCE, NO_COLOR
from tutti._options import INT_MAX, OPS, Op, Options, choose, pack_options, whole

P = ParamSpec("P")
T = TypeVar("T")

# As in tutti_kind. The first stands for all pending operations.
PENDING_WORK, BARRIER, ALLREDUCE, REDUCE, BROADCAST, ALLGATHER, GATHER, SCATTER = range(8)
REDUCE_SCATTER, ALLTOALL, CREATE, SPLIT, SEND, RECV, AGREE, SHRINK = 8, 9, 12, 13, 14, 15, 17, 18
SCAN, EXSCAN = 19, 20
REDUCTIONS = (ALLREDUCE, REDUCE, REDUCE_SCATTER, SCAN, EXSCAN)
TAG_MAX, COUNT_MAX = 2**64 - 1, 2**47


class Received(NamedTuple):
    source: int
    length: int  # in elements


def collective(
    method: Callable[Concatenate["Group", P], T],
) -> Callable[Concatenate["Group", P], T]:
    """A refused call keeps its place in the call order, so that it pairs no two different calls."""
    is_vote = method.__name__ in ("agree", "shrink")

    @functools.wraps(method)
    def call(self: "Group", /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(self, *args, **kwargs)
        except Exception:
            self._native.forfeit(is_vote)
            raise

    return call


def nothing() -> None:
    pass


class Group:
    """Ranks that communicate. They all call its collectives in the same order.

    Every operation returns a future at once. Buffers are contiguous and of any shape, and counts
    are in elements. `counts` makes the blocks of the larger buffer uneven, and is the same list on
    every rank.
    """

    rank: int
    size: int
    name: str

    def __init__(self, native: _native.Group, dispatcher: Dispatcher) -> None:
        self._native = native
        self._dispatcher = dispatcher
        self.rank, self.size, name = native.describe()
        self.name = name.decode(errors="replace")

    def __repr__(self) -> str:
        return f"<tutti group {self.name!r}: rank {self.rank} of {self.size}>"

    @collective
    def barrier(self, **options: Unpack[Options]) -> Future[None]:
        """Done when every rank has called it, and all earlier collectives are done everywhere."""
        return self._future(self._post(BARRIER, options))

    @collective
    def allreduce(
        self, data: Array, out: Array | None = None, *, op: Op = "sum", **options: Unpack[Options]
    ) -> Future[None]:
        """Combines every rank's `data` into `out`, or in place."""
        source, target = open_reduction(data, out)
        return self._future(self._post(ALLREDUCE, options, source, target, source.count, op))

    @collective
    def reduce(
        self,
        data: Array,
        out: Array | None = None,
        *,
        root: int = 0,
        op: Op = "sum",
        **options: Unpack[Options],
    ) -> Future[None]:
        """Combines every rank's `data` into the root's `out`, or in place on the root."""
        source, target = open_reduction(data, out) if self._is(root) else (open_data(data), None)
        return self._future(self._post(REDUCE, options, source, target, source.count, op, root))

    @collective
    def scan(
        self, data: Array, out: Array | None = None, *, op: Op = "sum", **options: Unpack[Options]
    ) -> Future[None]:
        """Combines the `data` of this rank and of those before it into `out`, or in place."""
        source, target = open_reduction(data, out)
        return self._future(self._post(SCAN, options, source, target, source.count, op))

    @collective
    def exscan(
        self, data: Array, out: Array | None = None, *, op: Op = "sum", **options: Unpack[Options]
    ) -> Future[None]:
        """Like `scan`, without this rank's own `data`. Rank 0's result is left as it was."""
        source, target = open_reduction(data, out)
        return self._future(self._post(EXSCAN, options, source, target, source.count, op))

    @collective
    def broadcast(self, data: Array, *, root: int = 0, **options: Unpack[Options]) -> Future[None]:
        """Fills every rank's `data` from the root's."""
        buffer = Buffer(data, "data", written=not self._is(root))
        return self._future(self._post(BROADCAST, options, None, buffer, buffer.count, rank=root))

    @collective
    def allgather(
        self,
        data: Array,
        out: Array,
        *,
        counts: Iterable[int] | None = None,
        **options: Unpack[Options],
    ) -> Future[None]:
        """Fills `out` with every rank's `data`, in rank order."""
        source, target = open_data(data), open_out(out)
        blocks = self._blocks(source, "data", target, "out", counts)
        native = self._post(ALLGATHER, options, source, target, source.count, counts=blocks)
        return self._future(native)

    @collective
    def gather(
        self,
        data: Array,
        out: Array | None = None,
        *,
        root: int = 0,
        counts: Iterable[int] | None = None,
        **options: Unpack[Options],
    ) -> Future[None]:
        """Fills the root's `out` with every rank's `data`. Other ranks need no `out`."""
        source, target = open_data(data), open_out(out) if self._is(root) else None
        blocks = self._blocks(source, "data", target, "out", counts)
        native = self._post(GATHER, options, source, target, source.count, None, root, blocks)
        return self._future(native)

    @collective
    def scatter(
        self,
        data: Array | None,
        out: Array,
        *,
        root: int = 0,
        counts: Iterable[int] | None = None,
        **options: Unpack[Options],
    ) -> Future[None]:
        """Fills each rank's `out` with its block of the root's `data`. Others need no `data`."""
        source, target = open_data(data) if self._is(root) else None, open_out(out)
        blocks = self._blocks(target, "out", source, "data", counts)
        native = self._post(SCATTER, options, source, target, target.count, None, root, blocks)
        return self._future(native)

    @collective
    def reduce_scatter(
        self,
        data: Array,
        out: Array,
        *,
        op: Op = "sum",
        counts: Iterable[int] | None = None,
        **options: Unpack[Options],
    ) -> Future[None]:
        """Combines every rank's `data`, and fills each rank's `out` with its block of that."""
        source, target = open_data(data), open_out(out)
        blocks = self._blocks(target, "out", source, "data", counts)
        native = self._post(REDUCE_SCATTER, options, source, target, target.count, op, 0, blocks)
        return self._future(native)

    @collective
    def alltoall(
        self,
        data: Array,
        out: Array,
        *,
        data_counts: Iterable[int] | None = None,
        out_counts: Iterable[int] | None = None,
        **options: Unpack[Options],
    ) -> Future[None]:
        """Sends block r of `data` to rank r, and gets block r of `out` from it."""
        source, target = open_data(data), open_out(out)
        sent = self._cut(source, "data", data_counts)
        got = self._cut(target, "out", out_counts)
        if data_counts is None and out_counts is None:
            target.check_count("out", source.count)
            return self._future(self._post(ALLTOALL, options, source, target, sent[0]))
        native = self._post(ALLTOALL, options, source, target, counts=got, in_counts=sent)
        return self._future(native)

    def send(
        self, data: Array, peer: int, *, tag: int = 0, **options: Unpack[Options]
    ) -> Future[None]:
        """Done when `data` is free again. Messages match by peer and tag, first in, first out."""
        source, tag = open_data(data), whole("tag", tag, 0, TAG_MAX)
        peer = self._member("peer", peer)
        native = self._post(SEND, options, source, None, source.count, rank=peer, tag=tag)
        return self._future(native)

    def recv(
        self, out: Array, peer: int | None = None, *, tag: int = 0, **options: Unpack[Options]
    ) -> Future[Received]:
        """Receives into the start of `out`, from `peer` or from anyone."""
        target, tag = open_out(out), whole("tag", tag, 0, TAG_MAX)
        peer, width = ANY_SOURCE if peer is None else self._member("peer", peer), target.width
        native = self._post(RECV, options, None, target, target.count, rank=peer, tag=tag)

        def received() -> Received:
            source, count = native.received()
            return Received(source, count // max(width, 1))

        return Future(self._dispatcher, native, received)

    @collective
    def subgroup(self, ranks: Iterable[int], **options: Unpack[Options]) -> Future["Group | None"]:
        """Every rank calls it with one list, whose order is the new one. Others get None."""
        members = [self._member("a rank", rank) for rank in ranks]
        return self._making(self._post(CREATE, options, count=len(members), counts=members))

    @collective
    def split(
        self, color: int | None, key: int = 0, **options: Unpack[Options]
    ) -> Future["Group | None"]:
        """Ranks of one color form a group, ordered by key and then by rank. None joins none."""
        color = NO_COLOR if color is None else whole("color", color, 0, INT_MAX)
        key = whole("key", key, -INT_MAX - 1, INT_MAX)
        return self._making(self._post(SPLIT, options, rank=color, tag=key))

    @collective
    def shrink(self, **options: Unpack[Options]) -> Future["Group"]:
        """The survivors of a loss, in their old order. They all call it."""
        return cast("Future[Group]", self._making(self._post(SHRINK, options)))

    @collective
    def agree(self, flag: bool, **options: Unpack[Options]) -> Future[bool]:
        """Whether every survivor's flag is true: the same answer on all of them."""
        native = self._post(AGREE, options, tag=bool(flag))
        return Future(self._dispatcher, native, native.agreed)

    def _member(self, what: str, rank: int) -> int:
        return whole(what, rank, 0, self.size - 1)

    def _is(self, root: int) -> bool:
        return self._member("root", root) == self.rank

    def _counts(self, what: str, counts: Iterable[int]) -> list[int]:
        listed = [whole(f"one of {what}", count, 0, COUNT_MAX) for count in counts]
        if len(listed) != self.size:
            raise InvalidError(f"{what} has {len(listed)} entries for {self.size} ranks")
        return listed

    def _blocks(
        self,
        own: Buffer,
        own_name: str,
        every: Buffer | None,
        every_name: str,
        counts: Iterable[int] | None,
    ) -> list[int] | None:
        """Checks this rank's block, and the buffer with every rank's, against the counts."""
        listed = None if counts is None else self._counts("counts", counts)
        if listed:
            own.check_count(own_name, listed[self.rank])
        if every:
            every.check_count(every_name, sum(listed) if listed else own.count * self.size)
        return listed

    def _cut(self, buffer: Buffer, what: str, counts: Iterable[int] | None) -> list[int]:
        if counts is not None:
            listed = self._counts(f"{what}_counts", counts)
            buffer.check_count(what, sum(listed))
            return listed
        if buffer.count % self.size:
            raise InvalidError(f"{what} has {buffer.count} elements for {self.size} equal blocks")
        return [buffer.count // self.size] * self.size

    def _post(
        self,
        kind: int,
        options: Options,
        source: Buffer | None = None,
        target: Buffer | None = None,
        count: int = 0,
        op: Op | None = None,
        rank: int = 0,
        counts: list[int] | None = None,
        in_counts: list[int] | None = None,
        tag: int = 0,
    ) -> _native.Future:
        if self._dispatcher.abandoned:
            self._dispatcher.dispatch()
        if source and target and source.element != target.element:
            raise InvalidError(f"data holds {source.element}, but out holds {target.element}")

        element, reduction = 0, 0
        if buffer := source or target:
            element, count = buffer.type, count * buffer.width
            counts = counts and [each * buffer.width for each in counts]
            in_counts = in_counts and [each * buffer.width for each in in_counts]
            if kind in REDUCTIONS:
                reduction = choose("op", op, OPS)
                buffer.check_reducible(OPS[reduction])
        try:
            return self._native.post(
                kind,
                (source, target),
                source.address if source else 0,
                target.address if target else 0,
                count,
                element,
                reduction,
                rank,
                tag,
                counts,
                in_counts,
                pack_options(options),
            )
        except InvalidError:
            stop_abandoned_thread()
            raise

    def _future(self, native: _native.Future) -> Future[None]:
        return Future(self._dispatcher, native, nothing)

    def _making(self, native: _native.Future) -> Future["Group | None"]:
        @functools.cache
        def made() -> Group | None:
            group = native.take_group()
            return Group(group, self._dispatcher) if group else None

        return Future(self._dispatcher, native, made)


def open_data(data: Array | None) -> Buffer:
    return Buffer(data, "data", written=False)


def open_out(out: Array | None) -> Buffer:
    return Buffer(out, "out", written=True)


def open_reduction(data: Array, out: Array | None) -> tuple[Buffer, Buffer]:
    if out is None:
        both = Buffer(data, "data", written=True)
        return both, both
    source, target = open_data(data), open_out(out)
    target.check_count("out", source.count)
    return source, target
