"""The `tutti` module on arrays that are not contiguous in row-major order."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from ranks import run_ranks
from test_module import OnlyDLPack, ranks

import tutti


def random_view(random, shape, dtype):
    """An array of that shape, with its dimensions in any order and direction, and with gaps."""
    order, steps = random.permutation(len(shape)), random.choice([1, 1, -1, 2, -3], len(shape))
    memory = np.zeros([shape[axis] * abs(steps[axis]) for axis in order], dtype)
    view = memory.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    return memory, view


@ranks(2)
def test_elements_match_by_index_whatever_each_ranks_layout(world):
    shared, own = np.random.default_rng(0), np.random.default_rng(1 + world.rank)
    for trial in range(200):
        shape = tuple(shared.choice([1, 2, 3, 7, 33], shared.integers(1, 4)))
        dtype = shared.choice(list("BhfdD"))
        values = shared.integers(1, 40, shape).astype(dtype)
        memory, data = random_view(own, shape, dtype)
        data[...] = values * (world.rank + 1)
        lend = OnlyDLPack if trial % 2 else np.asarray

        whole, out = random_view(own, (2, *shape), dtype)
        world.allgather(lend(data), lend(out)).wait()
        assert_array_equal(out, [values, 2 * values])
        world.allreduce(lend(data)).wait()
        assert_array_equal(data, 3 * values)
        assert (np.count_nonzero(memory), np.count_nonzero(whole)) == (data.size, out.size)


@ranks(2)
def test_every_operation_takes_columns(world):
    rank, table = world.rank, np.zeros((4, 8))
    mine = np.asfortranarray(np.arange(4.0).reshape(2, 2) + 10 * rank)
    futures = [
        world.reduce(mine, table[:, 0]),
        world.scan(mine, table[:, 1]),
        world.alltoall(mine, table[:, 2]),
        world.scatter(mine, table[:2, 3], root=1),
        world.gather(mine[0], table[:, 4], root=1),
        world.reduce_scatter(mine, table[:2, 5]),
        world.send(mine[:, 1], 1 - rank),
        world.recv(table[::-1, 6]),
    ]
    assert [future.wait() for future in futures][-1] == (1 - rank, 2)
    expected = [
        [[10, 12, 14, 16], [0, 1, 2, 3], [0, 1, 10, 11], [10, 11, 0, 0], [0] * 4, [10, 12, 0, 0]],
        [[0] * 4, [10, 12, 14, 16], [2, 3, 12, 13], [12, 13, 0, 0], [0, 1, 10, 11], [14, 16, 0, 0]],
    ]
    assert table.T.tolist() == [*expected[rank], [0, 0, 13 - 10 * rank, 11 - 10 * rank], [0] * 4]

    words = np.array([["one", "two"], ["six", "ten"]])
    received = np.zeros((2, 2), words.dtype, "F") if rank else np.broadcast_to(words[1], (2, 2))
    world.broadcast(received).wait()
    assert received.tolist() == [["six", "ten"]] * 2
    world.allreduce((tensor := torch.arange(6.0).reshape(2, 3).bfloat16()).T[::2]).wait()
    assert tensor.tolist() == [[0, 1, 4], [6, 4, 10]]


def test_the_result_is_written_without_a_wait():
    def body(rank):
        table = np.ones((3, 5))
        with tutti.init(rank=rank.rank, world_size=2, url=rank.url) as world:
            assert world.allreduce(table[:, 0]).done(100)
            assert table[0].tolist() == [2, 1, 1, 1, 1]
            held = world.allreduce(table[:, 1])
            world.allreduce(table[:, 2])
            world.barrier().wait()
            assert table[0].tolist() == [2, 2, 2, 1, 1]

            table[:, 1] = 7
            held.wait()
            never = world.recv(table[:, 3])
            never.abort()
            with pytest.raises(tutti.AbortedError):
                never.wait()
            world.allreduce(table[:, 4])
        assert table.tolist() == [[2, 7, 2, 1, 2]] * 3

    run_ranks(2, body)
