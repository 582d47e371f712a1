from collections.abc import Callable
from typing import Any, TypeVar

from tutti._dispatcher import Dispatcher

_F = TypeVar("_F", bound=Future)

VERSION: str
ANY_SOURCE: int
NO_COLOR: int
NO_RANK: int
NULL_PEER: int

class Future:
    @property
    def _dispatcher(self) -> Dispatcher: ...
    def _wait(self, ms: int, /) -> int: ...
    def _abort(self) -> None: ...
    def _notify(self, callback: Callable[[], object], /) -> bool: ...
    def _error(self) -> str: ...
    def _culprits(self) -> list[int]: ...
    def _received(self) -> tuple[int, int]: ...
    def _agreed(self) -> bool: ...
    def _take_group(self) -> Group | None: ...
    def _blocks(self, suffix: bytes, ranks: int, /) -> list[memoryview] | tuple[int, memoryview]:
        """What each rank has sent, or else the first rank whose block lacks the suffix."""

class Group:
    def post(
        self,
        future_class: type[_F],
        dispatcher: Dispatcher,
        kind: int,
        buffers: object,
        source: int,
        target: int,
        count: int,
        type: int,
        op: int,
        rank: int,
        tag: int,
        counts: list[int] | None,
        in_counts: list[int] | None,
        options: tuple[int, str | None, str | None, bool, int],
        /,
    ) -> _F: ...
    def post_plain(
        self,
        future_class: type[Future],
        dispatcher: Dispatcher,
        kind: int,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        /,
    ) -> Future | None: ...
    def forfeit(self, is_vote: bool, /) -> None: ...
    def describe(self) -> tuple[int, int, bytes, bool]: ...
    def revoke(self, reason: bytes, /) -> None: ...
    def evict(self, rank: int, reason: bytes, /) -> None: ...
    def member(self, rank: int, /) -> tuple[int, int, bytes, bytes]: ...
    def metrics_text(self) -> str: ...
    def descriptor(self) -> int: ...
    def dispatch(self) -> list[Callable[[], object]]: ...
    def finalize_start(
        self, future_class: type[_F], dispatcher: Dispatcher, confined: bool, /
    ) -> _F | None: ...
    def finalize(self) -> None: ...
    def abandon(self) -> int: ...

def init(
    future_class: type[_F],
    dispatcher: Dispatcher,
    rank: int,
    world_size: int,
    master_addr: str | None,
    master_port: int,
    url: str | None,
    job: str | None,
    token: str | None,
    ifname: str | None,
    timeout_ms: int,
    transport: int,
    loop: int,
    progress: int,
    elastic: int,
    backend: int,
    /,
) -> tuple[Group, _F]: ...
def finalize_at_exit(world: int, /) -> None: ...
def address(buffer: memoryview | bytes | bytearray, /) -> int: ...
def dlpack(
    capsule: object, /
) -> tuple[int, int, int, int, int, int, tuple[int, ...], tuple[int, ...], bool]: ...
def copy_strided(
    array: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    item_size: int,
    packed: int,
    packs: bool,
    /,
) -> None: ...
