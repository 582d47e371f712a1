"""Asynchronous collective operations on NumPy arrays, buffers and DLPack tensors.

    with tutti.init() as world:
        world.allreduce(gradient).wait()    # or, under asyncio: await world.allreduce(gradient)

Nothing is copied: an operation's buffers belong to Tutti until its future is done.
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
from tutti._future import Future
from tutti._group import Group, Received
from tutti._native import VERSION
from tutti._options import Op, Options, Settings
from tutti._world import World, init, init_async

__version__ = VERSION
__all__ = [
    "AbortedError",
    "Array",
    "DeadlineError",
    "Error",
    "Future",
    "Group",
    "InvalidError",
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
