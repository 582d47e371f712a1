"""What is compared, and the ratios that Tutti must reach (floors) and aims for (goals)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from libraries import Setting

KIB, MIB = 1 << 10, 1 << 20


@dataclass(frozen=True)
class Target:
    """Least ratios: the geometric mean over the sizes, and at the worst size."""

    mean: float | None = None
    worst: float | None = None


@dataclass(frozen=True)
class Share:
    """A figure that is judged by itself and not against a peer."""

    key: Literal["wait_share", "cpu_share"]
    most: float


@dataclass(frozen=True)
class Suite:
    name: str
    title: str
    sizes: tuple[int, ...]
    ranks: int = 2
    setting: Setting = "shm"
    options: str = ""  # of `tutti bench`, for every contender
    tutti_options: str = ""  # more of them, for Tutti alone
    baseline: str = ""  # if set, the one peer is Tutti without tutti_options, under this title
    floor: Target = Target()
    goal: Target = Target()
    goals: Mapping[str, Target] = field(default_factory=dict)  # by collective, in place of `goal`
    share: Share | None = None


def ladder(first: int, last: int, factor: int) -> tuple[int, ...]:
    return (first, *ladder(first * factor, last, factor)) if first <= last else ()


FULL = ladder(8, 128 * MIB, 4)
COARSE = ladder(8, 16 * MIB, 8)
ODD = (12, 100, 1004, 5004, 70_004, 300_004, 3_000_004, 20_000_004)
TRANSPORTS: dict[Setting, str] = {"shm": "shared memory", "tcp": "TCP"}
COMMON = ("broadcast", "allgather", "reduce_scatter", "alltoall", "barrier", "ping_pong")
ROOTED = ("reduce", "gather", "scatter")
UNEVEN = ("allgatherv", "gatherv", "scatterv", "reduce_scatterv", "alltoallv")
COALESCED = ("allreduce_coalesced", "allgather_coalesced", "reduce_scatter_coalesced")

SUITES = (
    Suite(
        "shm",
        "Allreduce, 2 ranks, shared memory",
        FULL,
        floor=Target(1.3, 0.8),
        goal=Target(2.0, 1.2),
    ),
    Suite(
        "tcp",
        "Allreduce, 2 ranks, TCP",
        FULL,
        setting="tcp",
        floor=Target(1.0, 0.8),
        goal=Target(1.3, 0.95),
    ),
    Suite("odd", "Allreduce at odd sizes, 2 ranks, shared memory", ODD, goal=Target(2.0, 1.2)),
    *(
        Suite(
            f"crowded-{ranks}",
            f"Allreduce, {ranks} ranks on 2 cores, against Open MPI with yielding",
            COARSE,
            ranks=ranks,
            setting="crowded",
            floor=floor,
            goal=Target(1.6, 1.1),
        )
        for ranks, floor in ((4, Target()), (8, Target(1.0, 1.0)))
    ),
    *(
        Suite(
            f"overlap-{setting}",
            f"Share of an allreduce left for the wait after a sleep, 2 ranks, {transport}",
            (16 * MIB,),
            setting=setting,
            options="--measure overlap",
            share=Share("wait_share", 0.05),
        )
        for setting, transport in TRANSPORTS.items()
    ),
    *(
        Suite(
            f"idle-{setting}",
            f"Share of a core used while a peer is a second late, 2 ranks, {transport}",
            (8,),
            setting=setting,
            options="--measure idle --time 1s",
            share=Share("cpu_share", 0.01),
        )
        for setting, transport in TRANSPORTS.items()
    ),
    Suite(
        "collectives",
        "Other collectives, 2 ranks, shared memory",
        COARSE,
        options="--collective " + ",".join(COMMON + ROOTED),
        goals=dict.fromkeys(COMMON, Target(1.2, 0.9)),
    ),
    Suite(
        "forms",
        "Uneven forms, and coalesced forms of 16 parts, 2 ranks, shared memory",
        (256, 16 * KIB, MIB, 16 * MIB),
        options="--parts 16 --collective " + ",".join(UNEVEN + COALESCED),
    ),
    Suite(
        "coalesced",
        "Allreduce of 1,000 coalesced buffers against one buffer, 2 ranks, shared memory",
        (1000 * KIB,),
        tutti_options="--collective allreduce_coalesced --parts 1000",
        baseline="One buffer",
        floor=Target(worst=0.5),
    ),
    Suite(
        "alloc",
        "Allreduce on tutti_alloc memory against MPI on malloc memory, 2 ranks",
        (16 * MIB, 128 * MIB),
        tutti_options="--alloc",
        goal=Target(3.0, 2.5),
    ),
    Suite(
        "in-flight",
        "Each of 64 allreduces in flight, 2 ranks, shared memory",
        (8, 64, KIB),
        options="--in-flight 64",
        goal=Target(mean=2.0),
    ),
)
