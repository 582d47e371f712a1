"""The operations on Python objects. Each is one dynamic operation of the library on pickles.

Every pickle is followed by a signature, a line that describes the call. The library sees only
bytes, so the receiver compares the signature with its own, before it loads any pickle.
"""

import functools
import operator
import pickle
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar, Unpack

from tutti import _native
from tutti._buffers import BYTE
from tutti._calls import DYNAMIC, RECV, RECV_DYNAMIC, SEND, TAG_MAX, GroupBase, operation
from tutti._errors import MismatchError
from tutti._future import ComputedFuture, Future
from tutti._options import OPS, Combine, Op, Options, choose, whole

T = TypeVar("T")
Operand: TypeAlias = Any  # whatever the ranks have pickled
Blocks: TypeAlias = list[memoryview]  # from each rank; they last only as long as their future

PROTOCOL = 5  # of pickle; fixed, so that ranks may run different versions of Python
MESSAGE = b"\nsend_object"
SIGNATURE_MAX = 1000  # bytes of one that an error shows


def minimum(left: Operand, right: Operand) -> Operand:
    """As with arrays, NaN wins."""
    return left if left != left or left <= right else right


def maximum(left: Operand, right: Operand) -> Operand:
    return left if left != left or left >= right else right


def pick_pair(left: Operand, right: Operand, *, greatest: bool) -> Operand:
    """Picks one of two (value, index) pairs. NaN wins, and among equal values the lower index."""
    (a, left_index), (b, right_index) = left, right
    if a == b or (a != a and b != b):
        return left if left_index <= right_index else right
    return left if a != a or (a > b if greatest else a < b) else right


COMBINES: dict[str, Combine] = {
    "sum": operator.add,
    "product": operator.mul,
    "min": minimum,
    "max": maximum,
    "avg": operator.add,
    "band": operator.and_,
    "bor": operator.or_,
    "bxor": operator.xor,
    "minloc": functools.partial(pick_pair, greatest=False),
    "maxloc": functools.partial(pick_pair, greatest=True),
}


def find_reduction(op: Op | Combine) -> tuple[str, Combine]:
    """The reduction's name in a signature, and its function."""
    if callable(op):
        return f"{getattr(op, '__name__', type(op).__name__)}()", op
    name = op if type(op) is str and op in COMBINES else OPS[choose("op", op, OPS)]
    return name, COMBINES[name]


def load_all(blocks: Blocks) -> list[Operand]:
    return list(map(pickle.loads, blocks))  # which stops at the end of the pickle


class ObjectOperations(GroupBase):
    """Objects are pickled during the call, so they may be changed as soon as it returns."""

    @operation(DYNAMIC)
    def broadcast_object(
        self, value: object = None, *, root: int = 0, **options: Unpack[Options]
    ) -> Future[Any]:
        """A copy of the root's `value`."""
        return self._broadcast_object("broadcast_object", value, root, options)

    @operation(DYNAMIC)
    def allgather_object(self, value: T, **options: Unpack[Options]) -> Future[list[T]]:
        """A list of every rank's `value`."""
        return self._allgather_object("allgather_object", value, options)

    @operation(DYNAMIC)
    def gather_object(
        self, value: T, *, root: int = 0, **options: Unpack[Options]
    ) -> Future[list[T] | None]:
        """A list of every rank's `value` on the root, and None on the others."""
        return self._gather_object("gather_object", value, root, options)

    @operation(DYNAMIC)
    def scatter_object(
        self, values: Iterable[T] | None = None, *, root: int = 0, **options: Unpack[Options]
    ) -> Future[T]:
        """This rank's entry of the root's `values`."""
        root = self._member("root", root)
        pickles = self._dump_each(values) if root == self.rank else [b""] * self.size
        return self._exchange(
            "scatter_object", f"root {root}", pickles, lambda got: pickle.loads(got[root]), options
        )

    @operation(DYNAMIC)
    def alltoall_object(self, values: Iterable[T], **options: Unpack[Options]) -> Future[list[T]]:
        """Sends entry r of `values` to rank r. The result lists what each rank has sent here."""
        pickles = self._dump_each(values)
        return self._exchange("alltoall_object", "", pickles, load_all, options)

    @operation(DYNAMIC)
    def allreduce_object(
        self, value: object, *, op: Op | Combine = "sum", **options: Unpack[Options]
    ) -> Future[Any]:
        """Every rank's `value`, combined from left to right."""
        return self._fold("allreduce_object", value, op, self.size, options)

    @operation(DYNAMIC)
    def reduce_object(
        self, value: object, *, root: int = 0, op: Op | Combine = "sum", **options: Unpack[Options]
    ) -> Future[Any]:
        """Like `allreduce_object` on the root, and None on the others."""
        return self._fold("reduce_object", value, op, self.size, options, root=root)

    @operation(DYNAMIC)
    def scan_object(
        self, value: object, *, op: Op | Combine = "sum", **options: Unpack[Options]
    ) -> Future[Any]:
        """The `value` of this rank and of those before it, combined from left to right."""
        return self._fold("scan_object", value, op, self.rank + 1, options)

    @operation(DYNAMIC)
    def exscan_object(
        self, value: object, *, op: Op | Combine = "sum", **options: Unpack[Options]
    ) -> Future[Any]:
        """Like `scan_object`, without this rank's own `value`. It is None on rank 0."""
        return self._fold("exscan_object", value, op, self.rank, options)

    @operation(SEND)
    def send_object(
        self, value: object, peer: int, *, tag: int = 0, **options: Unpack[Options]
    ) -> Future[None]:
        """Sends a message that `recv_object` can receive."""
        peer, tag = self._peer(peer), whole("tag", tag, 0, TAG_MAX)
        data = pickle.dumps(value, PROTOCOL) + MESSAGE
        address = _native.address(data)
        return self._post(Future, SEND, options, data, address, 0, len(data), BYTE, 0, peer, tag)

    @operation(RECV)
    def recv_object(
        self, peer: int | None = None, *, tag: int = 0, **options: Unpack[Options]
    ) -> Future[Any]:
        """The object that `peer`, or anyone, has sent. The future's `source` is then the sender."""
        peer, tag = self._source(peer), whole("tag", tag, 0, TAG_MAX)
        future: ComputedFuture[Any] = self._post(
            ComputedFuture, RECV_DYNAMIC, options, None, 0, 0, 0, BYTE, 0, peer, tag
        )
        return future.computing(load_message)

    def _broadcast_object(
        self, method: str, value: object, root: int, options: Options
    ) -> Future[Any]:
        root = whole("root", root, 0, self.size - 1)
        data = pickle.dumps(value, PROTOCOL) if root == self.rank else b""
        return self._exchange(
            method, f"root {root}", data, lambda got: pickle.loads(got[root]), options
        )

    def _allgather_object(self, method: str, value: object, options: Options) -> Future[list[Any]]:
        return self._exchange(method, "", pickle.dumps(value, PROTOCOL), load_all, options)

    def _gather_object(
        self,
        method: str,
        value: object,
        root: int,
        options: Options,
        store: Callable[[Any], None] | None = None,
    ) -> Future[Any]:
        def compute(blocks: Blocks) -> list[Any] | None:
            values = load_all(blocks) if root == self.rank else None
            return store(values) if store else values

        root = self._member("root", root)
        return self._exchange(method, f"root {root}", self._dump_for(root, value), compute, options)

    def _fold(
        self,
        method: str,
        value: object,
        op: Op | Combine,
        ranks: int,
        options: Options,
        root: int | None = None,
        operands: str = "",
        store: Callable[[Any], None] | None = None,
    ) -> Future[Any]:
        """Combines the values of the first `ranks` ranks, and returns or stores the result."""
        name, combine = find_reduction(op)
        arguments = f"{operands}op {name}"
        data: bytes | list[bytes]
        if root is None:
            data = pickle.dumps(value, PROTOCOL)
        else:
            root = self._member("root", root)
            data, arguments = self._dump_for(root, value), f"{arguments}, root {root}"
            ranks = ranks if root == self.rank else 0

        def compute(blocks: Blocks) -> Operand:
            if not ranks:
                return None
            total = functools.reduce(combine, map(pickle.loads, blocks[:ranks]))
            total = total / ranks if name == "avg" else total
            return store(total) if store else total

        return self._exchange(method, arguments, data, compute, options)

    def _dump_for(self, root: int, value: object) -> list[bytes]:
        pickles = [b""] * self.size
        pickles[root] = pickle.dumps(value, PROTOCOL)
        return pickles

    def _dump_each(self, values: Iterable[Any] | None) -> list[bytes]:
        listed = self._for_each_rank("values", () if values is None else values)
        return [pickle.dumps(value, PROTOCOL) for value in listed]

    def _exchange(
        self,
        method: str,
        arguments: str,
        pickles: bytes | list[bytes],
        compute: Callable[[Blocks], T],
        options: Options,
    ) -> Future[T]:
        """Sends one pickle to all ranks, or one of a list to each."""
        signature = (f"\n{method} with {arguments}" if arguments else f"\n{method}").encode()
        counts = None
        if isinstance(pickles, bytes):
            data = pickles + signature
        else:
            data = signature.join([*pickles, b""])
            counts = [len(each) + len(signature) for each in pickles]

        def check_and_compute(done: Future[Any]) -> T:
            blocks = done._blocks(signature, self.size)
            if isinstance(blocks, tuple):
                raise self._mismatch(blocks[0], bytes(blocks[1][-SIGNATURE_MAX:]), signature)
            return compute(blocks)

        if options.get("name") is None:
            options["name"] = method
        address = _native.address(data)
        future: ComputedFuture[T] = self._post(
            ComputedFuture, DYNAMIC, options, data, address, 0, len(data), BYTE, 0, 0, 0, counts
        )
        return future.computing(check_and_compute)

    def _mismatch(self, rank: int, theirs: bytes, ours: bytes) -> MismatchError:
        their_call, our_call = (
            block[-SIGNATURE_MAX:].rpartition(b"\n")[2].decode(errors="replace")
            for block in (theirs, ours)
        )
        return MismatchError(
            f"a collective on group {self.name!r} does not match: rank {self.rank} called "
            f"{our_call}, but rank {rank} called {their_call}",
            culprits=tuple(sorted((self.rank, rank))),
        )


def load_message(future: Future[Any]) -> Operand:
    if (source := future.source) is None:  # it was NULL_PEER
        return None
    if isinstance(blocks := future._blocks(MESSAGE, 1), tuple):
        raise MismatchError(
            f"recv_object has got a message from rank {source} that send_object did not send",
            culprits=(source,),
        )
    return pickle.loads(blocks[0])
