"""A group: its operations, and the calls that make other groups and recover from a failure."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Unpack, cast, get_args

from tutti._arrays import ArrayOperations
from tutti._calls import AGREE, BARRIER, CHANGED, CREATE, GROW, RECOVER, SHRINK, SPLIT, operation
from tutti._future import Future
from tutti._native import NO_COLOR
from tutti._options import INT_MAX, Options, whole

MemberState = Literal["alive", "lost", "evicted", "finalized"]  # in the order of the C API's enum


class Member(NamedTuple):
    """What this rank knows about a member of a group."""

    state: MemberState
    pid: int
    host: str
    reason: str  # why it is lost or evicted, or ""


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

    @operation(GROW)
    def grow(self, **options: Unpack[Options]) -> Future["Group"]:
        """The members, and then the processes that are waiting to join. Every member calls it."""
        return cast("Future[Group]", self._post_computed(self._made, GROW, options))

    @operation(RECOVER)
    def recover(self, **options: Unpack[Options]) -> Future["Group"]:
        """Revokes this group, and gives the survivors, followed by the processes that are waiting.

        Every survivor calls it. Ranks that have not when the timeout ends are evicted.
        """
        return cast("Future[Group]", self._post_computed(self._made, RECOVER, options))

    def changed(self) -> Future[None]:
        """Done once a member is gone, a process is waiting to join, or the group is revoked."""
        return self._post(Future, CHANGED, {})

    def revoke(self, reason: str | BaseException | None = None) -> None:
        """Makes every pending and later collective and message of the group fail on all ranks."""
        self._native.revoke(encode_reason(reason))

    def evict(self, rank: int, reason: str | BaseException | None = None) -> None:
        """Makes `rank` count as lost on all ranks, whether or not it is running."""
        self._native.evict(self._member("rank", rank), encode_reason(reason))

    def member(self, rank: int) -> Member:
        state, pid, host, reason = self._native.member(self._member("rank", rank))
        host_text, reason_text = (text.decode(errors="replace") for text in (host, reason))
        return Member(get_args(MemberState)[state], pid, host_text, reason_text)

    def metrics_text(self) -> str:
        """The metrics of the world's groups and of this group's peers, in Prometheus's format."""
        return self._native.metrics_text()

    def _made(self, future: Future[Any]) -> "Group | None":
        native = future._take_group()
        return Group(native, self._dispatcher) if native else None


def encode_reason(reason: str | BaseException | None) -> bytes:
    """Any text will do, since this is called when something has already gone wrong."""
    text = "" if reason is None else reason if isinstance(reason, str) else repr(reason)
    return text.replace("\0", " ").encode(errors="backslashreplace")
