"""Every keyword of the `tutti` module has its effect, or is refused."""

import contextlib
import functools
import os
import socket
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from ranks import on_ranks, run_ranks
from test_module import ranks

import tutti

FOLDS = {
    "sum": np.add,
    "product": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "avg": np.add,
    "band": np.bitwise_and,
    "bor": np.bitwise_or,
    "bxor": np.bitwise_xor,
}
REDUCTIONS = ("allreduce", "reduce", "scan", "exscan", "reduce_scatter")


def reduce_with(world, method, data, **keywords):
    """This rank's result, and how many ranks have gone into it. `data` is a single element."""
    out, upto = data.copy(), {"scan": world.rank + 1, "exscan": world.rank}.get(method, world.size)
    source = data.repeat(world.size) if method == "reduce_scatter" else data
    getattr(world, method)(source, out, **keywords).wait()
    return out[0], 0 if method == "reduce" and world.rank else upto


@ranks(3)
def test_op(world):
    assert {*FOLDS, "minloc", "maxloc"} == set(tutti.Op.__args__)
    values = np.array([6, 12, 21])
    for method in REDUCTIONS:
        for op, fold in FOLDS.items():
            got, upto = reduce_with(world, method, values[[world.rank]], op=op)
            if upto:
                assert got == fold.reduce(values[:upto]) // (upto if op == "avg" else 1)
        for data, op, message in (
            (np.ones(1), "mean", "op is 'mean'"),
            (np.ones(1, complex), "max", "only sum and avg"),
            (np.ones(1, ">f4"), "sum", "can be moved, but not reduced"),
        ):
            with pytest.raises(tutti.InvalidError, match=message):
                reduce_with(world, method, data, op=op)


@ranks(3)
def test_minloc_and_maxloc(world):
    rows = [[2, 1, 3], [1, 1, 1], [1, np.nan, np.nan]]
    pairs = [(row[world.rank], 9 - world.rank) for row in rows]
    for op, indices in (("minloc", [8, 7, 7]), ("maxloc", [7, 7, 7])):
        for dtype in ("f4,i4", [("loss", "f8"), ("step", "i8")]):
            world.allreduce(data := np.array(pairs, dtype), op=op).wait()
            assert [index for _, index in data] == indices
        assert [world.allreduce_object(pair, op=op).wait()[1] for pair in pairs] == indices
        for dtype in ("f8", "i4,f4", "f8,i4", ">f4,>i4"):
            with pytest.raises(tutti.InvalidError, match=f"{op} needs records of a float32"):
                world.allreduce(np.zeros(1, dtype), op=op)


@ranks(4)
def test_precise(world):
    """In float16, 2048 + 1 is 2048."""
    values = np.array([1, 2048, 1, 0], np.float16)
    for method in REDUCTIONS:
        got, upto = reduce_with(world, method, values[[world.rank]], precise=True)
        assert upto < 3 or got == 2050
    with pytest.raises(tutti.InvalidError, match="precise is 'false'"):
        world.allreduce(values, precise="false")


def every_call(world):
    one, two, peer = np.ones(1), np.ones(2), 1 - world.rank
    arguments = {
        **dict.fromkeys(("barrier", "shrink"), ()),
        **dict.fromkeys(("allreduce", "reduce", "scan", "exscan", "broadcast"), (one,)),
        **dict.fromkeys(("allgather", "gather"), (one, two)),
        **dict.fromkeys(("scatter", "reduce_scatter"), (two, one)),
        "alltoall": (two, two),
        "send": (np.ones(1 << 20), peer),
        "recv": (one, peer),
        "subgroup": ([0, 1],),
        "split": (0,),
        "agree": (True,),
        **{f"{name}_object": (1,) for name in ("allreduce", "reduce", "scan", "exscan")},
        **{f"{name}_object": (1,) for name in ("broadcast", "allgather", "gather")},
        **{f"{name}_object": ("ab",) for name in ("scatter", "alltoall")},
        "send_object": (bytes(1 << 23), peer),
        "recv_object": (peer,),
    }
    others = {"changed", "evict", "grow", "member", "metrics_text", "recover", "revoke"}
    assert {*arguments, *others} == {name for name in dir(tutti.Group) if not name.startswith("_")}
    return {name: functools.partial(getattr(world, name), *row) for name, row in arguments.items()}


@ranks(2)
def test_timeout_and_name(world):
    """Only one rank calls: the one that has to wait for the other."""
    for method in every_call(world):
        group = world.subgroup([0, 1]).wait()
        if world.rank == (method in ("scan", "exscan", "broadcast", "scatter")):
            with pytest.raises(tutti.DeadlineError, match="chosen.* after 20 ms"):
                every_call(group)[method](timeout=0.02, name="chosen").wait()
        world.meet()


@ranks(2)
def test_algorithm_and_unknown_keywords(world):
    for call in every_call(world).values():
        with pytest.raises(tutti.InvalidError, match="algorithm is 'guess'"):
            call(algorithm="guess").wait()
        with pytest.raises(TypeError, match="unexpected keyword argument 'speed'"):
            call(speed=1)
    with pytest.raises(tutti.MismatchError, match="ring"):
        world.allreduce(np.ones(4), algorithm=("ring", "doubling")[world.rank]).wait()


@ranks(3)
def test_root_and_tag(world):
    rank = world.rank
    for root in range(3):
        world.broadcast(value := np.array([rank]), root=root).wait()
        world.reduce(np.ones(1), total := np.zeros(1), root=root).wait()
        world.gather(np.array([rank]), every := np.zeros(3, int), root=root).wait()
        world.scatter(np.arange(3) + 10 * rank, block := np.zeros(1, int), root=root).wait()
        assert (value[0], block[0]) == (root, 10 * root + rank)
        assert (total[0], every.tolist()) == ((3, [0, 1, 2]) if rank == root else (0, [0, 0, 0]))

    for tag in (1, 2):
        world.send(np.array([tag]), rank, tag=tag).wait()
    for tag in (2, 1):
        world.recv(value, rank, tag=tag).wait()
        assert value[0] == tag


@ranks(2)
def test_a_refused_agree_or_shrink_keeps_its_place(world):
    for call in (functools.partial(world.agree, False), world.shrink):
        with pytest.raises(tutti.Error):
            call(timeout=None if world.rank else -1).wait()
        assert world.agree(True).wait()


@ranks(2)
def test_an_output_that_overlaps_its_input_is_refused(world):
    memory, other = np.arange(8.0), 2 - 2 * world.rank
    for method, data, out, keywords in (
        *((name, memory[:4], memory[1:5], {}) for name in ("allreduce", "scan", "alltoall")),
        ("allgather", memory[other : other + 2], memory[:4], {}),
        ("reduce_scatter", memory[:4], memory[1:3], {}),
        ("alltoall", memory[:4], memory[3:7], {"data_counts": [2, 2]}),
    ):
        with pytest.raises(tutti.InvalidError, match="overlap"):
            getattr(world, method)(data, out, **keywords).wait()
    with pytest.raises(tutti.InvalidError, match="out has strides"):
        world.allgather(memory[:1], np.lib.stride_tricks.as_strided(memory[4:], (2,), (0,)))
    with pytest.raises(tutti.InvalidError, match="negated view"):
        world.allreduce(torch.tensor([1j]).conj().imag)
    world.allreduce(memory).wait()
    assert_array_equal(memory, 2 * np.arange(8))


def descriptors():
    names = []
    for path in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            names.append(os.readlink(path))
    return " ".join(names)


@on_ranks(1, contextlib.nullcontext)
def test_loop_and_progress_win_over_their_variables(rank):
    os.environ |= {"TUTTI_LOOP": "uring", "TUTTI_PROGRESS": "thread"}
    threads = len(os.listdir("/proc/self/task"))
    with tutti.init(loop="epoll", progress="caller"):
        assert "io_uring" not in descriptors() and len(os.listdir("/proc/self/task")) == threads
    os.environ |= {"TUTTI_LOOP": "epoll", "TUTTI_PROGRESS": "caller"}
    with tutti.init(progress="thread"):
        assert len(os.listdir("/proc/self/task")) == threads + 1


def test_the_other_settings_win_over_their_variables():
    def body(rank):
        os.environ |= {
            "RANK": str(1 - rank.rank),
            "WORLD_SIZE": "2",
            "TUTTI_URL": f"{rank.url}-{rank.rank}",
            "TUTTI_JOB": f"job {rank.rank}",
            "TUTTI_TOKEN": f"the token of rank {rank.rank}",
            "TUTTI_TRANSPORT": "shm",
            "TUTTI_TIMEOUT": "1ms",
        }
        shared = {"job": "one", "token": "the token of both ranks", "ifname": "lo", "timeout": 100}
        for place in ({"url": rank.url}, {"master_addr": "127.0.0.1", "master_port": port}):
            with tutti.init(rank=rank.rank, transport="tcp", **place, **shared) as world:
                assert (world.rank, world.size) == (rank.rank, 2)
                world.barrier().wait()
                assert "memfd:" not in descriptors()

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    run_ranks(2, body)


@on_ranks(1, contextlib.nullcontext)
def test_settings_that_cannot_take_effect_are_refused(rank):
    with pytest.raises(tutti.DeadlineError, match="after 20 ms"):
        tutti.init(rank=0, world_size=2, url=rank.url, timeout=0.02)
    with pytest.raises(tutti.InvalidError, match="url.*master_port"):
        tutti.init(world_size=1, url=rank.url, master_port=1234)
    with pytest.raises(tutti.InvalidError, match="there is no 'absent0'"):
        tutti.init(ifname="absent0")
    with pytest.raises(TypeError, match="unexpected keyword argument 'size'"):
        tutti.init(size=1)
    with pytest.raises(tutti.InvalidError, match="backend is 'host'; it must be one of auto, st"):
        tutti.init(backend="host")
    os.environ["TUTTI_BACKEND"] = "none at all"
    with pytest.raises(tutti.InvalidError, match="cannot override TUTTI_BACKEND"):
        tutti.init(backend="auto")
    with tutti.init(backend=" Staging ") as world:
        with pytest.raises(tutti.InvalidError, match="abort is 'no'"):
            world.finalize(abort="no")
        with pytest.raises(tutti.InvalidError, match="timeout is -1"):
            world.barrier().done(-1)
