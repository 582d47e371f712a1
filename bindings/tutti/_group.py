"""A group: its operations, and the calls that make other groups."""

from collections.abc import Iterable
from typing import Any, Unpack, cast

from tutti._arrays import ArrayOperations
from tutti._calls import AGREE, BARRIER, CREATE, SHRINK, SPLIT, operation
from tutti._future import Future
from tutti._native import NO_COLOR
from tutti._options import INT_MAX, Options, whole


class Group(ArrayOperations):
    """Ranks that communicate. They all call its collectives in the same order.

    Every operation returns a future at once.
    """

    def __repr__(self) -> str:
        return f"<tutti group {self.name!r}: rank {self.rank} of {self.size}>"

    @operation(BARRIER, plain=True)
    def barrier(self, **options: Unpack[Options]) -> Future[None]:
        """Done when every rank has called it, and all earlier collectives are done everywhere."""
        return self._post_computed(lambda _: self._dispatcher.release_done(), BARRIER, options)

    @operation(CREATE)
    def subgroup(self, ranks: Iterable[int], **options: Unpack[Options]) -> Future["Group | None"]:
        """Every rank calls it with one list, whose order is the new one. Others get None."""
        members = [self._member("a rank", rank) for rank in ranks]
        return self._post_computed(self._made, CREATE, options, ranks=members)

    @operation(SPLIT)
    def split(
        self, color: int | None, key: int = 0, **options: Unpack[Options]
    ) -> Future["Group | None"]:
        """Ranks of one color form a group, ordered by key and then by rank. None joins none."""
        color = NO_COLOR if color is None else whole("color", color, 0, INT_MAX)
        key = whole("key", key, -INT_MAX - 1, INT_MAX)
        return self._post_computed(self._made, SPLIT, options, rank=color, tag=key)

    @operation(SHRINK)
    def shrink(self, **options: Unpack[Options]) -> Future["Group"]:
        """The survivors of a loss, in their old order. They all call it."""
        return cast("Future[Group]", self._post_computed(self._made, SHRINK, options))

    @operation(AGREE)
    def agree(self, flag: bool, **options: Unpack[Options]) -> Future[bool]:
        """Whether every survivor's flag is true: the same answer on all of them."""
        return self._post_computed(Future._agreed, AGREE, options, tag=bool(flag))

    def _made(self, future: Future[Any]) -> "Group | None":
        native = future._take_group()
        return Group(native, self._dispatcher) if native else None
