"""What is compared, and the ratios that Tutti must reach (floors) and aims for (goals)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from libraries import MPIS, Setting

KIB, MIB = 1 << 10, 1 << 20


@dataclass(frozen=True)
class Target:
    """Least ratios: the geometric mean over the sizes, and at the worst size."""

    mean: float | None = None
    worst: float | None = None


@dataclass(frozen=True)
class Gauge:
    """A figure that is judged by itself and not against a peer."""

    key: Literal["wait_share", "cpu_share", "extra_mib"]
    form: str  # for str.format
    most: float
    growth: bool = False  # the bound is on how far it rises above that of the first size


@dataclass(frozen=True)
class Variant:
    """A way to run Tutti."""

    title: str = "Tutti"
    options: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Suite:
    name: str
    title: str
    sizes: tuple[int, ...]  # none: the job is timed from launch to exit
    ranks: int = 2
    setting: Setting = "shm"
    options: str = ""  # of `tutti bench`, for every contender
    tutti: Variant = Variant()
    peers: tuple[str, ...] = (*MPIS, "intel")
    baseline: Variant | None = None  # the one peer, in place of `peers`
    least_rounds: int = 1
    floor: Target = Target()
    goal: Target = Target()
    gauge: Gauge | None = None


def ladder(first: int, last: int, factor: int) -> tuple[int, ...]:
    return (first, *ladder(first * factor, last, factor)) if first <= last else ()


def merged(*sizes: int) -> tuple[int, ...]:
    return tuple(sorted(sizes))


ODD = (12, 100, 1004, 5004, 70_004, 300_004, 3_000_004, 20_000_004)
FEW_ODD = (1000, 70_008, 3_000_008)
FULL = merged(*ladder(8, 128 * MIB, 4), *ODD)
COARSE = merged(*ladder(8, 128 * MIB, 8), *FEW_ODD)
TO_16_MIB = COARSE[:-1]
TO_3_MB = merged(24, *TO_16_MIB[:-1])
FEW = (256, 16 * KIB, MIB)
TRANSPORTS: dict[Setting, str] = {"shm": "shared memory", "tcp": "TCP"}

COMMON = ("broadcast", "allgather", "reduce_scatter", "alltoall", "barrier")
ROOTED = ("reduce", "gather", "scatter")
UNEVEN = ("allgatherv", "gatherv", "scatterv", "reduce_scatterv", "alltoallv")
COALESCED = ("allreduce_coalesced", "allgather_coalesced", "reduce_scatter_coalesced")


AHEAD = Target(1.5, 1.0)
APPLICATIONS = (
    ("halo", "Halo exchange", (48, 3000, 70_000, 3_000_000), "-c halo", AHEAD),
    ("alltoallv", "Uneven alltoall", (48, 3000, 300_000), "-c alltoallv", AHEAD),
    (
        "late",
        "Allreduce, beyond the 700 µs for which one rank is late",
        (48, 6000, 300_000),
        "--late 700us",
        Target(worst=1.0),
    ),
    ("ping-pong", "Ping-pong", COARSE[:-1], "-c ping_pong", Target()),
    (
        "rate",
        "Each of 64 messages in flight",
        (8, 200, 5000, 70_000),
        "-c stream --in-flight 64",
        Target(),
    ),
    (
        "cg",
        "A conjugate-gradient step's halo and dot products",
        (48, 3000, 70_000),
        "-c cg",
        Target(),
    ),
    (
        "decoder",
        "A tensor-parallel decoder's allreduce, beyond 40 µs of uneven computation",
        (3072, 16 * KIB, 130_000),
        "--compute 40us",
        Target(),
    ),
    (
        "buckets",
        "Each of 8 gradient buckets, beyond the 2 ms of computation that it overlaps with",
        (MIB, 5_000_000),
        "--compute 2ms --in-flight 8",
        Target(),
    ),
)


def on_loop(title: str, loop: str) -> Variant:
    return Variant(title, variables={"TUTTI_LOOP": loop, "TUTTI_TRANSPORT": "tcp"})


SUITES = (
    Suite(
        "shm",
        "Allreduce, 2 ranks, shared memory",
        FULL,
        peers=(*MPIS, "bare"),
        floor=Target(1.3, 0.8),
        goal=Target(2.0, 1.2),
    ),
    Suite(
        "intel",
        "Allreduce against Intel MPI, 2 ranks, shared memory",
        (24, 40_000, 400_000, 1_500_000, 21_000_000),
        peers=("intel",),
        goal=Target(1.5, 1.2),
    ),
    Suite(
        "tcp",
        "Allreduce, 2 ranks, TCP",
        FULL,
        setting="tcp",
        peers=(*MPIS, "gloo", "bare"),
        floor=Target(1.0, 0.8),
        goal=Target(1.6, 1.1),
    ),
    Suite(
        "ofi",
        "Allreduce, 2 ranks, the tcp provider of MPICH's own libfabric",
        FULL,
        setting="tcp",
        tutti=Variant(
            variables={
                "TUTTI_TRANSPORT": "ofi-only",
                "FI_PROVIDER": "tcp",
                "LD_PRELOAD": "{build}/peers/mpich5/lib/libfabric.so.1",
            }
        ),
        peers=("mpich5",),
        floor=Target(1.0),
        goal=Target(1.0),
    ),
    *(
        Suite(
            f"crowded-{ranks}",
            f"Allreduce, {ranks} ranks on 2 cores",
            TO_16_MIB if ranks <= 8 else TO_3_MB,
            ranks=ranks,
            setting="crowded",
            # On shared cores MPICH spins through whole time slices: milliseconds for each call.
            peers=("openmpi", "openmpi5"),
            floor=floor,
            goal=Target(1.6, 1.1),
        )
        for ranks, floor in ((4, Target()), (8, Target(1.0, 1.0)), (16, Target()), (32, Target()))
    ),
    *(
        Suite(
            f"cores-{ranks}",
            f"Collectives, {ranks} ranks on a core each, shared memory",
            TO_16_MIB,
            ranks=ranks,
            options="--collective allreduce,broadcast,allgather,reduce_scatter,alltoall,barrier",
        )
        for ranks in (4, 8, 16)
    ),
    Suite(
        "collectives",
        "Other collectives, 2 ranks, shared memory",
        COARSE,
        options="--collective " + ",".join(COMMON),
        goal=Target(1.8, 1.1),
    ),
    *(
        Suite(f"app-{name}", f"{title}, 2 ranks, shared memory", sizes, options=options, goal=goal)
        for name, title, sizes, options, goal in APPLICATIONS
    ),
    Suite(
        "alloc",
        "Allreduce, 2 ranks, on tutti_alloc memory",
        (16 * MIB, ODD[-1], 128 * MIB),
        tutti=Variant(options="--alloc"),
        goal=Target(3.0, 2.5),
    ),
    Suite(
        "in-flight",
        "Each of 64 allreduces in flight, 2 ranks, shared memory",
        (8, 64, 100, KIB),
        options="--in-flight 64",
        goal=Target(mean=2.0),
    ),
    Suite(
        "launch",
        "From launch to exit, 16 ranks on 2 cores",
        (),
        ranks=16,
        setting="crowded",
        options="--measure start",
        least_rounds=3,
        goal=Target(mean=5.0),
    ),
    *(
        Suite(
            f"half-{kind}",
            f"Allreduce of {kind} against as many bytes of f32, 2 ranks, shared memory",
            TO_16_MIB,
            tutti=Variant(kind, f"--type {kind}"),
            baseline=Variant("f32"),
            goal=Target(worst=0.8),
        )
        for kind in ("bf16", "f16")
    ),
    *(
        Suite(
            f"many-{setting}",
            f"Each of 10,000 allreduces in flight against each of 64, 2 ranks, {transport}",
            (8, KIB),
            setting=setting,
            tutti=Variant("10,000", "--in-flight 10000"),
            baseline=Variant("64", "--in-flight 64"),
            goal=Target(worst=1 / 1.5),
        )
        for setting, transport in TRANSPORTS.items()
    ),
    *(
        Suite(
            f"{name}-{setting}",
            f"{title}, 2 ranks, {transport}",
            sizes,
            setting=setting,
            options=f"--measure {name} {options}",
            peers=("openmpi",),
            gauge=gauge,
        )
        for name, title, sizes, options, gauge in (
            (
                "memory",
                "A rank's peak of memory beyond the buffers of an allreduce",
                (8 * MIB, 128 * MIB),
                "--iterations 1",
                Gauge("extra_mib", "{:.1f} MiB", 1, growth=True),
            ),
            (
                "overlap",
                "Share of an allreduce left for the wait after a sleep",
                (16 * MIB,),
                "",
                Gauge("wait_share", "{:.2%}", 0.05),
            ),
            (
                "idle",
                "Share of a core used while a peer is a second late",
                (8,),
                "--time 1s",
                Gauge("cpu_share", "{:.2%}", 0.01),
            ),
        )
        for setting, transport in TRANSPORTS.items()
    ),
    *(
        Suite(
            f"loops-{ranks}",
            f"io_uring against epoll: allreduce, {ranks} ranks on 2 cores, TCP",
            ladder(8, 2 * MIB, 64),
            ranks=ranks,
            setting="tcp" if ranks == 2 else "crowded",
            tutti=on_loop("io_uring", "uring"),
            baseline=on_loop("epoll", "epoll"),
        )
        for ranks in (2, 8)
    ),
    Suite(
        "rooted",
        "Reduce, gather and scatter, 2 ranks, shared memory",
        (8, *FEW, 16 * MIB),
        options="--collective " + ",".join(ROOTED),
    ),
    Suite(
        "forms",
        "Uneven forms, and coalesced forms of 16 parts, 2 ranks, shared memory",
        FEW,
        options="--parts 16 --collective " + ",".join(UNEVEN + COALESCED),
    ),
    Suite(
        "coalesced",
        "Allreduce of 1,000 coalesced buffers against one buffer, 2 ranks, shared memory",
        (1000 * KIB,),
        tutti=Variant("1,000 buffers", "--collective allreduce_coalesced --parts 1000"),
        baseline=Variant("One buffer"),
        floor=Target(worst=0.5),
    ),
)
