"""The PyTorch backend writes no input, and refuses outputs that share memory."""

import ctypes
import mmap
import random

import pytest
import torch
import torch.distributed as dist
from torch_ranks import ranks, same


def read_only(tensor):
    """A copy in memory where any write is a segmentation fault."""
    memory = torch.frombuffer(mmap.mmap(-1, tensor.nbytes), dtype=tensor.dtype)
    memory.copy_(tensor.flatten())
    address, size = ctypes.c_void_p(memory.data_ptr()), ctypes.c_size_t(tensor.nbytes)
    assert ctypes.CDLL(None).mprotect(address, size, mmap.PROT_READ) == 0
    return memory.view(tensor.shape)


@ranks(2)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_no_input_is_written(me):
    group, root, halved = dist.group.WORLD, me.rank == 0, dist._make_nccl_premul_sum(0.5)
    for columns in (4, 100_000):
        plain = read_only(torch.arange(2.0 * columns).view(2, columns))
        for source in (plain, plain.t(), plain[:, ::2], plain[:1].expand(2, columns)):

            def blank(source=source):
                return torch.zeros(source.shape)

            work = dist.broadcast(got := source if root else blank(), 0, async_op=True)
            assert work.get_future().wait()[0].data_ptr() == got.data_ptr()
            same(got, source)
            options = dist.BroadcastOptions()
            options.rootTensor = 1
            group.broadcast(both := [blank(), source if root else blank()], options).wait()
            same(both, [source, source])

            for op, factor in ((dist.ReduceOp.SUM, 2), (halved, 1)):
                dist.reduce(got := source.clone() if root else source, 0, op)
                same(got, factor * source if root else source)
                dist.reduce_scatter(got := blank(), [source, source], op)
                same(got, factor * source)
            dist.all_gather(both := [blank(), blank()], source)
            dist.gather(source, both if root else None, 0)
            dist.all_to_all(both, [source, source])
            dist.all_to_all_single(blank(), source)
            dist.scatter(got := blank(), [source, source] if root else None, 0)
            dist.send(source, 1) if root else dist.recv(got.zero_(), 0)
            same([got, *both], [source] * 3)


def overlapping_pairs():
    """Two outputs of four elements each."""
    memory = torch.zeros(12)
    yield memory[:4], memory[:4]
    yield memory[:4], memory[3:7]
    yield memory[:8:2], memory[:8:2]
    yield memory[:8:2], memory[6:10]
    yield memory[1:9:2], memory[::3]
    yield memory[:4].view(2, 2).t(), memory[:4].view(2, 2)
    yield memory[:1].expand(4), memory[4:8]
    yield memory[:3].unfold(0, 2, 1), memory[4:8]


@ranks(2)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_outputs_that_overlap_are_refused_and_the_group_goes_on(me):
    """Only rank 0 makes the mistake."""
    group, four, eight = dist.group.WORLD, torch.ones(4), torch.ones(8)
    new = four.clone
    calls = (
        lambda pair: group.allgather([pair], [four]),
        lambda pair: group.alltoall(pair, [four, four]),
        lambda pair: group.allreduce(pair),
        lambda pair: group.allreduce_coalesced(pair),
        lambda pair: group.allreduce_coalesced([pair[0], pair[1].view(torch.int32)]),
        lambda pair: group.allgather_coalesced([[pair[0], new()], [new(), pair[1]]], [four, four]),
        lambda pair: group.allgather(
            [[pair[0], new(), new(), new()], [new(), new(), new(), pair[1]]], [four, four]
        ),
        lambda pair: group.allgather_into_tensor_coalesced(pair, [four[:2], four[:2]]),
        lambda pair: group.reduce_scatter_tensor_coalesced(pair, [eight, eight]),
        lambda pair: group.reduce_scatter_tensor_coalesced(
            [pair[0], pair[1].view(torch.int32)], [eight, eight.int()]
        ),
    )
    for call in calls:
        for pair in overlapping_pairs():
            outputs = [new(), new()] if me.rank else list(pair)
            with pytest.raises(RuntimeError, match=("overlap", "rank 0")[me.rank]):
                call(outputs).wait()
            dist.all_reduce(total := torch.ones(1))
            assert total.item() == 2


@ranks(2)
def test_strided_outputs_are_refused_exactly_when_elements_collide(me):
    draw, outcomes = random.Random(1), set()
    for _ in range(500):
        memory, places = torch.zeros(40, dtype=torch.int64), torch.arange(40)
        views = [((2, 3), [draw.randrange(9) for _ in "ab"], draw.randrange(8)) for _ in "ab"]
        outputs = [memory.as_strided(*view) for view in views]
        collide = len(torch.stack([places.as_strided(*view) for view in views]).unique()) < 12
        outcomes.add(collide)
        block = torch.arange(6).view(2, 3)
        if collide:
            with pytest.raises(RuntimeError, match="overlap"):
                dist.all_gather(outputs, block + 10 * me.rank)
        else:
            dist.all_gather(outputs, block + 10 * me.rank)
            same(outputs, [block, block + 10])
    assert outcomes == {True, False}


@ranks(2)
def test_an_input_inside_another_parts_output_is_read_first(me):
    first, second = torch.zeros(2, dtype=torch.int32), torch.full((2,), me.rank + 1.0)
    inputs = [second[:1].view(torch.int32), torch.tensor([7.0])]
    dist.group.WORLD.allgather_into_tensor_coalesced([first, second], inputs).wait()
    assert (first.view(torch.float32).tolist(), second.tolist()) == ([1, 2], [7, 7])
