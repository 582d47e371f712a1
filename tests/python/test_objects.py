"""The `tutti` module on Python objects and numbers, and with reductions that are functions."""

import fractions
import math
import pickle
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from test_module import LARGE, ranks

import tutti


def value_of(rank, to=None):
    """Objects of very different sizes."""
    return {"from": rank, "to": to, "data": b"x" * (LARGE if rank == 1 else rank)}


@ranks(3)
def test_collectives_of_objects(world):
    rank, everyone = world.rank, range(3)
    futures = [
        world.broadcast_object(value_of(rank), root=1),
        world.broadcast_object(),
        world.allgather_object(value_of(rank)),
        world.gather_object(value_of(rank), root=2),
        world.scatter_object((value_of(1, to) for to in everyone) if rank == 1 else None, root=1),
        world.alltoall_object([value_of(rank, to) for to in everyone]),
        world.allreduce_object([rank]),
        world.reduce_object({rank}, root=1, op="bor"),
        world.scan_object("abc"[rank]),
        world.exscan_object(rank + 1, op=lambda left, right: 10 * left + right),
    ]
    assert [future.wait() for future in reversed(futures)][::-1] == [
        value_of(1),
        None,
        [value_of(each) for each in everyone],
        [value_of(each) for each in everyone] if rank == 2 else None,
        value_of(1, rank),
        [value_of(each, rank) for each in everyone],
        [0, 1, 2],
        {0, 1, 2} if rank == 1 else None,
        "abc"[: rank + 1],
        [None, 1, 12][rank],
    ]
    assert futures[0].wait() is futures[0].wait()

    array = world.broadcast_object(np.arange(6).reshape(2, 3).T).wait()
    array += 1
    assert array.tolist() == [[1, 4], [2, 5], [3, 6]]


@ranks(3)
def test_numbers(world):
    rank = world.rank
    assert world.allreduce(rank + 0.5).wait() == 4.5
    assert world.allreduce(2**70 + rank).wait() == 3 * 2**70 + 3
    assert world.allreduce([0, 0.5, True][rank]).wait() == 1.5
    assert world.allreduce(fractions.Fraction(1, rank + 1), op="product").wait() * 6 == 1
    assert world.allreduce(rank * rank, op=" AVG ").wait() == 5 / 3
    assert world.allreduce(np.bool_(rank), op="band").wait() is np.False_
    assert type(total := world.allreduce(np.float32(rank)).wait()) is np.float32 and total == 3
    for op in ("min", "max"):
        assert world.allreduce([2, 1, 3][rank], op=op).wait() == {"min": 1, "max": 3}[op]
        for place in range(3):
            assert math.isnan(world.allreduce(math.nan if rank == place else 1, op=op).wait())

    assert world.reduce(np.float64(rank), root=2).wait() == (3 if rank == 2 else None)
    assert world.scan(rank + 1).wait() == [1, 3, 6][rank]
    assert world.exscan(rank + 1).wait() == [None, 1, 3][rank]
    assert world.broadcast([None, np.int8(7), 0][rank], root=1).wait() == 7
    assert world.allgather(rank * 1j).wait() == [0, 1j, 2j]
    assert world.gather(np.int64(rank)).wait() == (None if rank else [0, 1, 2])
    world.allgather(np.int64(rank), out := np.zeros(3, int)).wait()
    assert out.tolist() == [0, 1, 2]


@ranks(3)
def test_messages_of_objects(world):
    if world.rank:
        for tag in (5, 5, 6):
            world.send_object([value_of(world.rank), tag], 0, tag=tag).wait()
        world.send(b"not a pickle", 0).wait()
        return
    with pytest.raises(tutti.DeadlineError):
        world.recv_object(tag=7, timeout=0.01).wait()
    anyone = [world.recv_object(tag=5) for _ in range(4)]
    assert all(future.wait() == [value_of(future.source), 5] for future in anyone)
    assert sorted(future.source for future in anyone) == [1, 1, 2, 2]
    for peer in (2, 1):
        assert world.recv_object(peer, tag=6).wait() == [value_of(peer), 6]
        with pytest.raises(tutti.MismatchError, match=f"rank {peer} that send_object did not"):
            world.recv_object(peer).wait()


@ranks(2)
def test_different_calls_on_objects_are_a_mismatch(world):
    for calls, message in (
        ((lambda: world.allreduce(1), lambda: world.allreduce(1, op="max")), "with op max"),
        ((lambda: world.allreduce(1), lambda: world.allgather(1)), "called allgather"),
        ((world.broadcast_object, lambda: world.broadcast_object(root=1)), "root 1"),
        ((lambda: world.gather(1, root=1), lambda: world.gather(1)), "root 1"),
        ([lambda n=n: world.allreduce(np.ones(n), op=np.add) for n in (1, 2)], r"shape \(2,\)"),
        ((lambda: world.allreduce(1.0), lambda: world.allreduce(np.ones(1))), "called allreduce"),
    ):
        with pytest.raises(tutti.MismatchError, match=message):
            calls[world.rank]().wait()


class Unloadable:
    def __reduce__(self):
        return int, ("no number",)


@ranks(2)
def test_what_cannot_be_pickled_fails_only_its_call(world):
    with pytest.raises((TypeError, tutti.AbortedError)[world.rank], match="pickle|rank 0"):
        world.allgather_object(1 if world.rank else threading.Lock()).wait()
    with pytest.raises((pickle.PicklingError, AttributeError)):
        world.send_object(lambda: None, 0)
    future = world.broadcast_object(Unloadable())
    for _ in range(2):
        with pytest.raises(ValueError, match="no number"):
            future.wait()
    with pytest.raises(tutti.InvalidError, match="values has 3 entries for 2 ranks"):
        world.alltoall_object("abc")
    assert world.allreduce(1).wait() == 2


@ranks(3)
def test_a_function_reduces_arrays_in_rank_order(world):
    matrices = [np.array([[1, rank + 1], [rank, 2]]) for rank in range(3)]
    products = [matrices[0], matrices[0] @ matrices[1], matrices[0] @ matrices[1] @ matrices[2]]
    rank, mine = world.rank, matrices[world.rank]

    for method, keywords, expected in (
        ("allreduce", {}, products[2]),
        ("reduce", {"root": 1}, products[2] if rank == 1 else mine),
        ("scan", {}, products[rank]),
        ("exscan", {}, products[rank - 1] if rank else mine),
    ):
        for data in (mine.copy(), np.asfortranarray(mine), torch.tensor(mine)):
            assert getattr(world, method)(data, op=np.matmul, **keywords).wait() is None
            assert_array_equal(data, expected)

    world.reduce_scatter(np.stack([mine] * 3), out := np.zeros((2, 2), int), op=np.matmul).wait()
    assert_array_equal(out, products[2])
    world.reduce_scatter(
        np.array([12, 18, 20]) * (rank + 1), out := np.zeros(rank, int), op=np.gcd, counts=[0, 1, 2]
    ).wait()
    assert out.tolist() == [[], [12], [18, 20]][rank]

    def best(left, right):
        return np.where(left["score"] >= right["score"], left, right)

    records = np.array([(rank, rank), (-rank, rank)], [("score", "f4"), ("rank", "i2")])
    world.allreduce(records, op=best).wait()
    assert records["rank"].tolist() == [2, 0]


@ranks(2)
def test_a_function_that_fails_leaves_the_buffer_and_the_group_alone(world):
    for op, error, message in (
        (lambda left, right: 1 // 0, ZeroDivisionError, "zero"),
        (lambda left, right: None, tutti.InvalidError, r"must return int64 of shape \(2,\)"),
        (np.divide, tutti.InvalidError, "has returned float64"),
    ):
        with pytest.raises(error, match=message):
            world.allreduce(data := np.array([3, 4]), op=op).wait()
        assert data.tolist() == [3, 4]
    with pytest.raises(tutti.InvalidError, match="must become a NumPy array"):
        world.allreduce(torch.ones(1, dtype=torch.bfloat16), op=max)
    world.allreduce(data, op=np.add)
    world.barrier().wait()
    assert data.tolist() == [6, 8]


@ranks(3)
def test_only_the_root_needs_an_out_for_numbers(world):
    for others in (None, np.zeros(3)):
        total, each = np.zeros(1), np.zeros(3)
        for number in (np.float64(world.rank + 1), world.rank + 1):
            world.reduce(number, total if world.rank == 1 else others, root=1).wait()
            world.gather(number, each if world.rank == 1 else others, root=1).wait()
            assert [*total, *each] == ([6, 1, 2, 3] if world.rank == 1 else [0] * 4)
