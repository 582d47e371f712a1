"""Times small operations of the `tutti` module and of mpi4py, in turns in the same processes.

mpiexec -n 2 python bench/python_compare.py
"""

import argparse
import importlib
import time
from collections.abc import Callable, Iterator
from types import ModuleType

import numpy as np

import tutti

Call = Callable[[], object]
SMALL_OBJECT = {"step": 12, "loss": 0.25, "name": "rank"}


def array_cases(
    world: tutti.Group, mpi: ModuleType, count: int
) -> Iterator[tuple[str, Call, Call]]:
    """mpi4py gets its blocking calls, which are faster than its nonblocking ones."""
    comm, other = mpi.COMM_WORLD, world.rank ^ 1
    data, out, every = np.zeros(count), np.zeros(count), np.zeros(count * world.size)
    size = f"{data.nbytes} B"

    def tutti_round_trip() -> None:
        if world.rank % 2:
            world.recv(out, other).wait()
        world.send(data, other).wait()
        if not world.rank % 2:
            world.recv(out, other).wait()

    def mpi_round_trip() -> None:
        if world.rank % 2:
            comm.Recv(out, other)
        comm.Send(data, other)
        if not world.rank % 2:
            comm.Recv(out, other)

    yield (
        f"allreduce, {size}",
        lambda: world.allreduce(data, out).wait(),
        lambda: comm.Allreduce(data, out),
    )
    yield f"broadcast, {size}", lambda: world.broadcast(data).wait(), lambda: comm.Bcast(data)
    yield (
        f"allgather, {size}",
        lambda: world.allgather(data, every).wait(),
        lambda: comm.Allgather(data, every),
    )
    yield f"round trip, {size}", tutti_round_trip, mpi_round_trip


def cases(world: tutti.Group, mpi: ModuleType) -> Iterator[tuple[str, Call, Call]]:
    comm, value = mpi.COMM_WORLD, SMALL_OBJECT
    yield "barrier", lambda: world.barrier().wait(), lambda: comm.Barrier()
    for count in (1, 512):
        yield from array_cases(world, mpi, count)
    yield "allreduce, float", lambda: world.allreduce(0.5).wait(), lambda: comm.allreduce(0.5)
    yield "broadcast, dict", lambda: world.broadcast_object(value).wait(), lambda: comm.bcast(value)
    yield (
        "allgather, dict",
        lambda: world.allgather_object(value).wait(),
        lambda: comm.allgather(value),
    )


def microseconds(world: tutti.Group, call: Call, repeats: int) -> float:
    """The time of one call on the slowest rank."""
    world.barrier().wait()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return float(world.allreduce(time.perf_counter() - start, op="max").wait()) / repeats * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=300, help="of which the fastest is shown")
    parser.add_argument("--repeats", type=int, default=100, help="calls in each turn")
    arguments = parser.parse_args()
    if min(arguments.turns, arguments.repeats) < 1:
        parser.error("--turns and --repeats must be 1 or more")
    mpi = importlib.import_module("mpi4py.MPI")

    with tutti.init() as world:
        if world.size % 2 or world.size != mpi.COMM_WORLD.size:
            parser.error("start an even number of ranks with the launcher of mpi4py's MPI")
        lines = [
            "{} {}.{}.{}".format(mpi.get_vendor()[0], *mpi.get_vendor()[1]),
            f"{'µs':20}{'Tutti':>8}{'mpi4py':>8}{'mpi4py/Tutti':>14}",
        ]
        for name, *calls in cases(world, mpi):
            turns = [
                [microseconds(world, call, arguments.repeats) for call in calls]
                for _ in range(arguments.turns)
            ]
            ours, theirs = map(min, zip(*turns, strict=True))
            lines.append(f"{name:20}{ours:8.2f}{theirs:8.2f}{theirs / ours:14.2f}")
        if world.rank == 0:
            print(*lines, sep="\n")


if __name__ == "__main__":
    main()
