"""The operations on buffers: each checks its buffers, and then makes one call to the library.

A number in place of a buffer is treated as an object. So are the buffers of a reduction that is a
Python function, since the library's threads must not wait for the GIL.
"""

import functools
import itertools
import math
import numbers
import pickle
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, Unpack

from tutti._buffers import Array, Buffer
from tutti._calls import (
    ALLGATHER,
    ALLREDUCE,
    ALLTOALL,
    BROADCAST,
    COUNT_MAX,
    EXSCAN,
    GATHER,
    RECV,
    REDUCE,
    REDUCE_SCATTER,
    SCAN,
    SCATTER,
    SEND,
    TAG_MAX,
    operation,
)
from tutti._errors import InvalidError
from tutti._future import ComputedFuture, Future, Received
from tutti._objects import Blocks, ObjectOperations, find_reduction
from tutti._options import OPS, Combine, Op, Options, choose, whole

Scalar: TypeAlias = complex | numbers.Number

REDUCTIONS = {
    ALLREDUCE: "allreduce",
    REDUCE: "reduce",
    SCAN: "scan",
    EXSCAN: "exscan",
    REDUCE_SCATTER: "reduce_scatter",
}


class ArrayOperations(ObjectOperations):
    """Buffers have any shape, and counts are in elements. `counts` makes the blocks of the larger
    buffer uneven, and is the same list on every rank.

    If `data` is a number and there is no `out`, the future's result is a number or a list of them.
    """

    @operation(ALLREDUCE, plain=True)
    def allreduce(
        self,
        data: Array | Scalar,
        out: Array | None = None,
        *,
        op: Op | Combine = "sum",
        **options: Unpack[Options],
    ) -> Future[Any]:
        """Combines every rank's `data` into `out`, or in place."""
        if out is None and type(data) in (float, int):  # the common number takes the short way
            return self._fold("allreduce", data, op, self.size, options)
        return self._reduce(ALLREDUCE, data, out, op, self.size, options)

    @operation(REDUCE, plain=True)
    def reduce(
        self,
        data: Array | Scalar,
        out: Array | None = None,
        *,
        root: int = 0,
        op: Op | Combine = "sum",
        **options: Unpack[Options],
    ) -> Future[Any]:
        """Combines every rank's `data` into the root's `out`, or in place on the root."""
        return self._reduce(REDUCE, data, out, op, self.size, options, self._member("root", root))

    @operation(SCAN, plain=True)
    def scan(
        self,
        data: Array | Scalar,
        out: Array | None = None,
        *,
        op: Op | Combine = "sum",
        **options: Unpack[Options],
    ) -> Future[Any]:
        """Combines the `data` of this rank and of those before it into `out`, or in place."""
        return self._reduce(SCAN, data, out, op, self.rank + 1, options)

    @operation(EXSCAN, plain=True)
    def exscan(
        self,
        data: Array | Scalar,
        out: Array | None = None,
        *,
        op: Op | Combine = "sum",
        **options: Unpack[Options],
    ) -> Future[Any]:
        """Like `scan`, without this rank's own `data`. Rank 0's result is left as it was."""
        return self._reduce(EXSCAN, data, out, op, self.rank, options)

    @operation(BROADCAST, plain=True)
    def broadcast(
        self, data: Array | Scalar | None, *, root: int = 0, **options: Unpack[Options]
    ) -> Future[Any]:
        """Fills every rank's `data` from the root's. To get a number, they may pass None."""
        if data is None or is_scalar(data):
            return self._broadcast_object("broadcast", data, root, options)
        buffer = Buffer(data, "data", written=not self._is(root))
        return self._start(BROADCAST, options, None, buffer, buffer.count, rank=root)

    @operation(ALLGATHER, plain=True)
    def allgather(
        self,
        data: Array | Scalar,
        out: Array | None = None,
        *,
        counts: Iterable[int] | None = None,
        **options: Unpack[Options],
    ) -> Future[Any]:
        """Fills `out` with every rank's `data`, in rank order."""
        if out is None and counts is None and is_scalar(data):
            return self._allgather_object("allgather", data, options)
        source, target = open_data(data), open_out(out)
        blocks = self._blocks(source, "data", target, "out", counts)
        return self._start(ALLGATHER, options, source, target, source.count, counts=blocks)

    @operation(GATHER, plain=True)
    def gather(
        self,
        data: Array | Scalar,
        out: Array | None = None,
        *,
        root: int = 0,
        counts: Iterable[int] | None = None,
        **options: Unpack[Options],
    ) -> Future[Any]:
        """Fills the root's `out` with every rank's `data`. Other ranks need no `out`."""
        if counts is None and is_scalar(data):  # whatever `out` is, since ranks differ in that
            if out is None or not self._is(root):
                return self._gather_object("gather", data, root, options)
            store = store_numbers(out, (self.size,))
            return self._kept(self._gather_object("gather", data, root, options, store))
        source, target = open_data(data), open_out(out) if self._is(root) else None
        blocks = self._blocks(source, "data", target, "out", counts)
        return self._start(GATHER, options, source, target, source.count, None, root, blocks)

    @operation(SCATTER, plain=True)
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
        return self._start(SCATTER, options, source, target, target.count, None, root, blocks)

    @operation(REDUCE_SCATTER, plain=True)
    def reduce_scatter(
        self,
        data: Array,
        out: Array,
        *,
        op: Op | Combine = "sum",
        counts: Iterable[int] | None = None,
        **options: Unpack[Options],
    ) -> Future[None]:
        """Combines every rank's `data`, and fills each rank's `out` with its block of that."""
        source, target = open_data(data), open_out(out)
        blocks = self._blocks(target, "out", source, "data", counts)
        if callable(op):
            return self._fold_blocks(source, target, op, blocks, options)
        return self._start(REDUCE_SCATTER, options, source, target, target.count, op, 0, blocks)

    @operation(ALLTOALL, plain=True)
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
            return self._start(ALLTOALL, options, source, target, sent[0])
        return self._start(ALLTOALL, options, source, target, counts=got, in_counts=sent)

    @operation(SEND, plain=True)
    def send(
        self, data: Array, peer: int, *, tag: int = 0, **options: Unpack[Options]
    ) -> Future[None]:
        """Done when `data` is free again. Messages match by peer and tag, first in, first out."""
        source, tag = open_data(data), whole("tag", tag, 0, TAG_MAX)
        peer = self._peer(peer)
        return self._start(SEND, options, source, None, source.count, rank=peer, tag=tag)

    @operation(RECV, plain=True)
    def recv(
        self, out: Array, peer: int | None = None, *, tag: int = 0, **options: Unpack[Options]
    ) -> Future[Received]:
        """Receives into the start of `out`, from `peer` or from anyone."""
        target, tag = open_out(out), whole("tag", tag, 0, TAG_MAX)
        peer, width = self._source(peer), max(target.width, 1)

        def received(done: Future[Any]) -> Received:
            source, count = done._received()
            return Received(source, count // width)

        return self._start(
            RECV, options, None, target, target.count, rank=peer, tag=tag, result=received
        )

    def _reduce(
        self,
        kind: int,
        data: Array | Scalar,
        out: Array | None,
        op: Op | Combine,
        ranks: int,
        options: Options,
        root: int | None = None,
    ) -> Future[Any]:
        """`ranks` is the number of ranks that go into this rank's result."""
        if is_scalar(data) and (out is None or root is not None):  # only a root has to pass `out`
            if out is None or root != self.rank:
                return self._fold(REDUCTIONS[kind], data, op, ranks, options, root)
            keep = store_numbers(out, ())
            return self._kept(self._fold("reduce", data, op, ranks, options, root, "", keep))
        source, target = (
            open_reduction(data, out) if root in (None, self.rank) else (open_data(data), None)
        )
        if not callable(op):
            return self._start(kind, options, source, target, source.count, op, root or 0)

        check_elements(source, target)
        operand = source.to_numpy()
        operands = f"shape {operand.shape}, type {operand.dtype}, "
        store = target.storing(operand.shape) if target else None
        return self._kept(
            self._fold(REDUCTIONS[kind], operand, op, ranks, options, root, operands, store)
        )

    def _kept(self, future: Future[Any]) -> Future[Any]:
        """Its buffer is written even if the program drops the future."""
        self._dispatcher.keep(future)
        return future

    def _fold_blocks(
        self,
        source: Buffer,
        target: Buffer,
        op: Combine,
        counts: list[int] | None,
        options: Options,
    ) -> Future[None]:
        """A reduce-scatter with a Python function, whose operands have the shape of `target`."""
        check_elements(source, target)
        counts = counts or [target.count] * self.size
        flat, starts = source.to_numpy().reshape(-1), itertools.accumulate(counts, initial=0)
        pickles = self._dump_each(flat[start:end] for start, end in itertools.pairwise(starts))
        arguments = f"counts {counts}, type {flat.dtype}, op {find_reduction(op)[0]}"
        shape = target.to_numpy().shape
        store = target.storing(shape)

        def compute(blocks: Blocks) -> None:
            store(functools.reduce(op, (pickle.loads(each).reshape(shape) for each in blocks)))

        return self._kept(self._exchange("reduce_scatter", arguments, pickles, compute, options))

    def _counts(self, what: str, counts: Iterable[int]) -> list[int]:
        checked = (whole(f"one of {what}", count, 0, COUNT_MAX) for count in counts)
        return self._for_each_rank(what, checked)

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

    def _start(
        self,
        kind: int,
        options: Options,
        source: Buffer | None,
        target: Buffer | None,
        count: int = 0,
        op: Op | None = None,
        rank: int = 0,
        counts: list[int] | None = None,
        in_counts: list[int] | None = None,
        tag: int = 0,
        result: Callable[[Future[Any]], Any] | None = None,
    ) -> Future[Any]:
        check_elements(source, target)
        buffer, reduction = source or target, 0
        assert buffer
        element, width = buffer.type, buffer.width
        if kind in REDUCTIONS:
            reduction = choose("op", op, OPS)
            element, width = buffer.layout_for(OPS[reduction])
        copied = target if target and target.written and target.strides else None
        future: Future[Any] = self._post(
            ComputedFuture if copied or result else Future,
            kind,
            options,
            (source, target),
            source.packed_address() if source else 0,
            target.packed_address() if target else 0,
            count * width,
            element,
            reduction,
            rank,
            tag,
            counts and [each * width for each in counts],
            in_counts and [each * width for each in in_counts],
        )

        def compute(done: Future[Any]) -> object:
            if copied:
                copied.unpack()
            return result(done) if result else None

        if isinstance(future, ComputedFuture):
            future.computing(compute)
        return self._kept(future) if copied else future


def is_scalar(data: object) -> bool:
    numpy = sys.modules.get("numpy")
    return (
        type(data) in (float, int)
        or (numpy is not None and isinstance(data, numpy.bool_))
        or isinstance(data, numbers.Number)
    )


def check_elements(source: Buffer | None, target: Buffer | None) -> None:
    if source and target and source.element != target.element:
        raise InvalidError(f"data holds {source.element}, but out holds {target.element}")


def open_data(data: object) -> Buffer:
    return Buffer(data, "data", written=False)


def open_out(out: Array | None) -> Buffer:
    return Buffer(out, "out", written=True)


def store_numbers(out: Array, shape: tuple[int, ...]) -> Callable[[Any], None]:
    target = open_out(out)
    target.check_count("out", math.prod(shape))
    return target.storing(shape)


def open_reduction(data: object, out: Array | None) -> tuple[Buffer, Buffer]:
    if out is None:
        both = Buffer(data, "data", written=True)
        return both, both
    source, target = open_data(data), open_out(out)
    target.check_count("out", source.count)
    return source, target
