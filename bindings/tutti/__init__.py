"""Asynchronous collective operations on NumPy arrays, buffers, DLPack tensors and Python objects.

    with tutti.init() as world:
        world.allreduce(gradient).wait()    # or, under asyncio: await world.allreduce(gradient)

An operation's buffers belong to Tutti until its future is done. Contiguous ones are not copied.
"""

from tutti._buffers import Array
from tutti._errors import (
    AbortedError,
    DeadlineError,
    Error,
    InvalidError,
    MismatchError,
    PeerLostError,
)
from tutti._future import Future, Received
from tutti._group import Group, Member
from tutti._native import NULL_PEER, VERSION
from tutti._options import Op, Options, Settings
from tutti._world import World, init, init_async

__version__ = VERSION
__all__ = [
    "NULL_PEER",
    "AbortedError",
    "Array",
    "DeadlineError",
    "Error",
    "Future",
    "Group",
    "InvalidError",
    "Member",
    "MismatchError",
    "Op",
    "Options",
    "PeerLostError",
    "Received",
    "Settings",
    "World",
    "init",
    "init_async",
]
