"""Keyword arguments, and their translation into the C API's numbers, which never change."""

import math
import operator
from collections.abc import Callable
from typing import Any, Literal, SupportsIndex, TypeAlias, TypedDict, get_args

from tutti._errors import InvalidError

Op = Literal["sum", "product", "min", "max", "avg", "band", "bor", "bxor", "minloc", "maxloc"]
Compression = Literal["none", "bf16", "int8"]
Combine: TypeAlias = Callable[[Any, Any], Any]  # a reduction of the program's own

OPS: tuple[str, ...] = get_args(Op)
COMPRESSIONS: tuple[str, ...] = get_args(Compression)
FOREVER = -1
LONGEST_SECONDS = 1e9  # and from there on, for ever
INT_MAX = 2**31 - 1


class Options(TypedDict, total=False):
    """What every operation takes."""

    timeout: float | None  # seconds, or math.inf; the default is the world's, and none for recv
    name: str | None  # shown in errors; names the group that a call creates
    algorithm: str | None
    precise: bool  # float16 and bfloat16 are summed in float32, and rounded once
    compression: Compression | None  # of a float32 sum or average between hosts


class Settings(TypedDict, total=False):
    """What init takes. Each wins over its environment variable."""

    rank: int | None
    world_size: int | None
    master_addr: str | None
    master_port: int | None
    url: str | None
    job: str | None
    token: str | None
    ifname: str | None
    timeout: float | None
    transport: Literal["auto", "shm", "tcp", "mpi", "ofi", "ofi-only"] | None
    loop: Literal["auto", "uring", "epoll"] | None
    progress: Literal["thread", "caller"] | None
    elastic: bool | None
    backend: Literal["auto", "staging", "nccl", "ipc"] | None  # for device memory


def choose(what: str, word: object, words: tuple[str, ...]) -> int:
    try:
        return words.index(str(word).strip().lower())
    except ValueError:
        raise InvalidError(f"{what} is {word!r}; it must be one of {', '.join(words)}") from None


def whole(what: str, number: SupportsIndex, least: int, most: int) -> int:
    value = operator.index(number)
    if not least <= value <= most:
        raise InvalidError(f"{what} is {value}; it must be from {least} to {most}")
    return value


def truth(what: str, value: object) -> bool:
    """Refuses a word such as "false", which Python would take for true."""
    if value not in (True, False, None):
        raise InvalidError(f"{what} is {value!r}; it must be True or False")
    return bool(value)


def milliseconds(timeout: float | None) -> int:
    if timeout is None:
        return 0
    if not timeout > 0:
        raise InvalidError(f"timeout is {timeout}; it must be seconds above 0, math.inf or None")
    return FOREVER if timeout >= LONGEST_SECONDS else math.ceil(timeout * 1000)


def compression_number(word: object) -> int:
    return 0 if word is None else 1 + choose("compression", word, COMPRESSIONS)


def pack_options(options: Options) -> tuple[int, str | None, str | None, bool, int]:
    if not options:
        return 0, None, None, False, 0
    if len(options) == 1 and "name" in options:
        return 0, options["name"], None, False, 0
    refuse_unknown(options, Options)
    timeout = milliseconds(options.get("timeout"))
    precise = truth("precise", options.get("precise", False))
    compression = compression_number(options.get("compression"))
    return timeout, options.get("name"), options.get("algorithm"), precise, compression


def refuse_unknown(given: Options | Settings, kind: type[Options] | type[Settings]) -> None:
    if unknown := given.keys() - kind.__annotations__.keys():
        known = ", ".join(kind.__annotations__)
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; there are {known}")
