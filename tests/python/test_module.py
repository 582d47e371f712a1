"""The `tutti` module: its operations, what it takes as buffers, and how its waits end."""

import array
import contextlib
import ctypes
import gc
import math
import mmap
import os
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from ranks import die, eventually, interrupt_within, on_ranks, run_ranks

import tutti

LARGE = 1 << 20  # elements: too many to be sent before the receiver is there


@contextlib.contextmanager
def joined(rank):
    with tutti.init(rank=rank.rank, world_size=rank.size, url=rank.url) as world:
        world.meet = rank.meet
        yield world
        rank.meet()


def ranks(size):
    return on_ranks(size, joined)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


class OldDLPack:
    def __init__(self, array):
        self.__dlpack__ = lambda stream: array.__dlpack__(stream=stream)


@ranks(3)
def test_collectives(world):
    rank, out = world.rank, np.zeros(6)
    mine, every = np.array([rank, 10.0 * rank]), [0, 0, 1, 10, 2, 20]

    world.allreduce(mine, out[:2], op=" Max ").wait()
    assert out[:2].tolist() == [2, 20]
    world.allgather(mine, out).wait()
    assert out.tolist() == every
    world.reduce_scatter(out, block := np.zeros(2)).wait()
    assert_array_equal(block, 3 * mine)
    world.alltoall(out.copy(), out).wait()
    assert_array_equal(out, np.tile(mine, 3))

    world.gather(mine, out if rank == 1 else None, root=1).wait()
    assert rank != 1 or out.tolist() == every
    world.scatter(out + 1 if rank == 1 else None, block, root=1).wait()
    assert_array_equal(block, mine + 1)
    world.reduce(block, root=2, op="product").wait()
    assert_array_equal(block, [6, 231] if rank == 2 else mine + 1)
    world.broadcast(block, root=2).wait()
    world.allreduce(block).wait()
    assert block.tolist() == [18, 693]
    world.scan(term := np.array([rank + 1]), prefix := np.array([0])).wait()
    world.exscan(term).wait()
    assert (prefix[0], term[0]) == [(1, 1), (3, 1), (6, 3)][rank]
    assert world.barrier().wait() is None


@ranks(3)
def test_uneven_forms(world):
    rank, counts = world.rank, np.array([0, 1, 2])
    mine, out = np.full(rank, rank + 1j), np.zeros(3, complex)

    world.allgather(mine, out, counts=counts).wait()
    assert out.tolist() == [1 + 1j, 2 + 1j, 2 + 1j]
    world.reduce_scatter(out, block := np.zeros(rank, complex), counts=counts).wait()
    assert_array_equal(block, 3 * mine)
    world.gather(block, out, root=2, counts=counts).wait()
    world.scatter(-out, block, root=2, counts=counts).wait()
    assert_array_equal(block, -3 * mine)

    got = np.zeros(3 * rank, int)
    world.alltoall(np.full(3, rank), got, data_counts=counts).wait()
    assert_array_equal(got, np.repeat([0, 1, 2], rank))


@ranks(3)
def test_messages(world):
    if world.rank:
        world.send(np.full(world.rank, 1j), 0, tag=2**64 - 1).wait()
        return
    for _ in range(2):
        source, length = world.recv(out := np.zeros(4, complex), tag=2**64 - 1).wait()
        assert length == source
        assert out.tolist() == [1j] * source + [0] * (4 - source)


@ranks(1)
def test_the_null_peer_does_nothing(world):
    for data in (np.ones(2), np.ones(4, complex)[::2]):
        world.send(data, tutti.NULL_PEER).wait()
        assert world.recv(data, tutti.NULL_PEER).wait() == (tutti.NULL_PEER, 0)
        assert data.tolist() == [1, 1]
    world.send_object("lost", tutti.NULL_PEER).wait()
    assert world.recv_object(tutti.NULL_PEER).wait() is None


@ranks(3)
def test_groups(world):
    made = world.subgroup([2, 0], name="ends")
    if ends := made.wait():
        assert (ends.rank, ends.size, ends.name) == (1 - world.rank // 2, 2, "ends")
        assert made.wait() is ends
        ends.allreduce(total := np.array(world.rank)).wait()
        assert total == 2
    assert (ends is None) == (world.rank == 1)

    part = world.split(7 if world.rank else None, key=-world.rank).wait()
    assert (part and part.rank) == [None, 1, 0][world.rank]
    assert world.agree(True).wait() is True
    assert world.agree(world.rank != 1).wait() is False


@ranks(2)
def test_every_type_is_reduced_where_it_lies(world):
    for dtype in "bBhHiIlLqQefdFD":
        data = np.arange(6).reshape(2, 3).astype(dtype)
        for lend in (np.asarray, OnlyDLPack, OldDLPack):
            world.allreduce(lend(data)).wait()
        assert_array_equal(data, 8 * np.arange(6).reshape(2, 3))
    world.allreduce(flags := np.array([True, world.rank == 1]), op="min").wait()
    assert flags.tolist() == [True, False]

    tensor = torch.full((5,), 1.5, dtype=torch.bfloat16)
    world.allreduce(tensor[1:4], precise=True).wait()
    assert tensor.tolist() == [1.5, 3, 3, 3, 1.5]
    for data in (array.array("d", [1.5]), (ctypes.c_double * 1)(1.5), bytearray([3])):
        before = data[0]
        world.allreduce(data).wait()
        assert data[0] == 2 * before
    world.allreduce(np.zeros((0, 3))).wait()


@ranks(2)
def test_other_elements_are_moved_but_not_reduced(world):
    record = np.dtype([("Odd", "u1"), ("x", ">f4")])
    out = np.zeros(2, record)
    world.allgather(np.array([(world.rank, 0.5)], record), out).wait()
    assert out.tolist() == [(0, 0.5), (1, 0.5)]
    with pytest.raises(tutti.InvalidError, match="'>f' can be moved, but not reduced"):
        world.allreduce(np.ones(1, ">f4"))

    # A write to the root's memory would be a segmentation fault.
    memory = bytearray(b"x" * LARGE) if world.rank else mmap.mmap(-1, LARGE, prot=mmap.PROT_READ)
    world.broadcast(memory).wait()
    assert not any(memory[:])


def read_only(data):
    data.flags.writeable = False
    return data


ONES = np.ones(4)
REFUSED = [
    (lambda w: w.allreduce(b"1234"), "data is read-only"),
    (lambda w: w.allreduce(ONES, read_only(np.ones(4))), "out is read-only"),
    (lambda w: w.recv(OnlyDLPack(read_only(np.ones(4)))), "out is read-only"),
    (lambda w: w.allreduce(torch.ones(1).expand(3)), "data has strides that make its elements"),
    (lambda w: w.allreduce(ONES, ONES, ONES), "positional arguments"),
    (lambda w: w.allreduce(ONES, ONES, out=ONES), "multiple values for argument 'out'"),
    (lambda w: w.allreduce(ONES, root=0), "unexpected keyword argument 'root'"),
    (lambda w: w.allreduce(1.5, np.ones(1)), "which float does not"),
    (lambda w: w.barrier(ONES), "positional argument"),
    (lambda w: w.send(ONES), "missing 1 required positional argument: 'peer'"),
    (lambda w: w.recv(ONES, 2**32), "peer is 4294967296"),
    (lambda w: w.allreduce(torch.ones(2, requires_grad=True)), "data does not lend its memory"),
    (lambda w: w.allreduce([1, 2]), "buffer protocol or DLPack, which list does not"),
    (lambda w: w.gather(ONES), "out must have the buffer protocol"),
    (lambda w: w.broadcast(np.array([None])), "data holds Python objects"),
    (lambda w: w.allreduce(ONES, np.ones(3)), "out has 3 elements, and needs 4"),
    (lambda w: w.allreduce(ONES, np.ones(4, "f")), "data holds float64, but out holds float32"),
    (lambda w: w.allgather(ONES, np.ones(4), counts=[3]), "data has 4 elements, and needs 3"),
    (lambda w: w.allgather(ONES, np.ones(4), counts=[2, 2]), "counts has 2 entries for 1 ranks"),
    (lambda w: w.scatter(ONES, np.ones(5)), "data has 4 elements, and needs 5"),
    (lambda w: w.alltoall(ONES, np.ones(4), out_counts=[5]), "out has 4 elements, and needs 5"),
    (lambda w: w.allreduce(np.ones(1, complex), op="max"), "only sum and avg"),
    (lambda w: w.allreduce(ONES, op="mean"), "op is 'mean'; it must be one of sum, product"),
    (lambda w: w.allreduce(ONES, op="band").wait(), "band"),
    (lambda w: w.broadcast(ONES, root=1), "root is 1; it must be from 0 to 0"),
    (lambda w: w.send(ONES, 0, tag=-1), "tag is -1"),
    (lambda w: w.barrier(timeout=0), "timeout is 0"),
    (lambda w: w.barrier(timeout=math.nan), "timeout is nan"),
    (lambda w: w.barrier(timeout_ms=5), "unexpected keyword argument 'timeout_ms'"),
    (lambda w: w.subgroup([0, 0]).wait(), "rank 0 twice"),
    (lambda w: tutti.init(transport="smh"), "transport is 'smh'; it must be one of auto, shm"),
    (lambda w: tutti.init(url="ftp://x"), "ftp://x"),
]


@ranks(1)
def test_bad_arguments(world):
    for call, message in REFUSED:
        with pytest.raises((tutti.InvalidError, TypeError), match=message):
            call(world)
    world.barrier(timeout=math.inf).wait()


@ranks(2)
def test_a_refused_call_keeps_its_place(world):
    with pytest.raises(
        (tutti.InvalidError, tutti.AbortedError)[world.rank], match="read-only|rank 0"
    ):
        world.allreduce(bytearray(1) if world.rank else bytes(1)).wait()
    world.allreduce(data := bytearray([1])).wait()
    assert data[0] == 2


@ranks(2)
def test_buffers_live_as_long_as_the_work(world):
    if world.rank == 1:
        world.meet()
        world.allreduce(data := np.ones(LARGE)).wait()
        assert (data == 3).all()
        world.send(b"x", 0).wait()
        return

    data = np.full(LARGE, 2.0)
    alive = weakref.ref(data)
    world.allreduce(data)
    received = world.recv(letter := bytearray(1), 1)
    del data
    gc.collect()
    assert alive() is not None
    with pytest.raises(BufferError):
        letter.extend(b"more")
    world.meet()

    received.wait()
    letter.extend(b"yz")
    assert letter == b"xyz"
    eventually(lambda: world.recv(letter).abort() or alive() is None)


@ranks(2)
def test_failures_are_exceptions(world):
    if world.rank == 0:
        late = world.barrier(timeout=0.3, name="supper")
        with pytest.raises(tutti.DeadlineError, match="supper.* timed out after 300 ms: rank 1"):
            late.wait()
        never = world.recv(bytearray(1))
        assert not never.done() and not never.done(0.01)
        never.abort()
        assert never.done()
        with pytest.raises(tutti.AbortedError):
            never.wait()
        world.send(b"!", 1).wait()
    else:
        world.recv(bytearray(1), 0).wait()  # which comes behind the news of the timeout
        with pytest.raises(tutti.Error, match="rank 0"):
            world.barrier().wait()
    with pytest.raises(tutti.MismatchError, match="count 1.*count 2|count 2.*count 1"):
        world.allreduce(np.ones(world.rank + 1)).wait()


def test_survivors_go_on():
    def body(rank):
        with tutti.init(rank=rank.rank, world_size=3, url=rank.url) as world:
            rank.meet()
            if rank.rank == 0:
                die()
            with pytest.raises(tutti.PeerLostError, match="rank 0"):
                world.barrier().wait()
            world.shrink().wait().allreduce(total := np.array(rank.rank)).wait()
            return int(total)

    assert run_ranks(3, body) == [None, 3, 3]


@ranks(2)
def test_ctrl_c_aborts_a_wait(world):
    if world.rank == 0:
        future = world.barrier()
        interrupt_within("wait")
        with pytest.raises(KeyboardInterrupt):
            future.wait()
        assert future.done()


def test_ctrl_c_ends_init():
    def body(rank):
        interrupt_within("wait")
        with pytest.raises(KeyboardInterrupt):
            tutti.init(rank=0, world_size=2, url=rank.url)

    run_ranks(1, body)


def test_finalize_drains_and_an_exception_does_not():
    def body(rank):
        world = tutti.init(rank=rank.rank, world_size=2, url=rank.url, job="drains")
        summed, never = world.allreduce(data := np.ones(LARGE)), world.recv(bytearray(1))
        world.finalize()
        world.finalize()
        assert summed.wait() is None and (data == 2).all()
        with pytest.raises(tutti.AbortedError):
            never.wait()
        with pytest.raises(tutti.InvalidError, match="has been finalized"):
            world.barrier()

        world = tutti.init(rank=rank.rank, world_size=2, url=rank.url, job="fails")
        with contextlib.suppress(ZeroDivisionError), world:
            unmatched = world.send(data, 1 - rank.rank)
            rank.meet()
            raise ZeroDivisionError
        with pytest.raises((tutti.AbortedError, tutti.PeerLostError)):
            unmatched.wait()

    run_ranks(2, body)


def test_a_world_that_is_left_open_finalizes_at_exit():
    def body(rank):
        world = tutti.init(rank=rank.rank, world_size=2, url=rank.url)
        if rank.rank == 0:
            world.send(np.ones(LARGE), 1)
        rank.meet()
        if rank.rank == 1:
            assert world.recv(np.zeros(LARGE), 0).wait() == (0, LARGE)
            with pytest.raises(tutti.PeerLostError, match="has finalized"):
                world.recv(bytearray(1), 0).wait()

    run_ranks(2, body)


@ranks(2)
def test_a_forked_child_leaves_the_world_alone(world):
    pending = world.recv(bytearray(1), 1 - world.rank)
    if (child := os.fork()) == 0:
        try:
            del pending
            with pytest.raises(tutti.InvalidError, match="forked child"):
                world.barrier()
            world.finalize()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    world.send(b"x", 1 - world.rank).wait()
    assert pending.wait().length == 1
