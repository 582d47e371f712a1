"""Every option that PyTorch passes to the backend has its effect, or is refused."""

import contextlib

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks
from torch._C import _distributed_c10d as c10d
from torch_ranks import init, milliseconds, ranks


def every_call(one, two):
    """The methods of a group of two, with the type of their options and their other arguments."""
    halves = list(two.split(1))
    return {
        "barrier": (c10d.BarrierOptions,),
        "broadcast": (c10d.BroadcastOptions, [one]),
        "allreduce": (c10d.AllreduceOptions, [one]),
        "allreduce_coalesced": (c10d.AllreduceCoalescedOptions, [one]),
        "reduce": (c10d.ReduceOptions, [one]),
        "allgather": (c10d.AllgatherOptions, [halves], [one]),
        "allgather_coalesced": (c10d.AllgatherOptions, [[half] for half in halves], [one]),
        "_allgather_base": (c10d.AllgatherOptions, two, one),
        "allgather_into_tensor_coalesced": (c10d.AllgatherOptions, [two], [one]),
        "gather": (c10d.GatherOptions, [halves], [one]),
        "scatter": (c10d.ScatterOptions, [one], [halves]),
        "reduce_scatter": (c10d.ReduceScatterOptions, [one], [halves]),
        "_reduce_scatter_base": (c10d.ReduceScatterOptions, one, two),
        "reduce_scatter_tensor_coalesced": (c10d.ReduceScatterOptions, [one], [two]),
        "alltoall": (c10d.AllToAllOptions, halves, [one, one]),
        "alltoall_base": (c10d.AllToAllOptions, two, two.clone(), [], []),
    }


def methods_with(field):
    calls = every_call(torch.ones(1), torch.ones(2))
    return [method for method, (kind, *_) in calls.items() if hasattr(kind, field)]


def call(method, value=1.0, group=None, **fields):
    """Returns the tensor of one element, and that of two."""
    one, two = torch.full((1,), value), torch.full((2,), value)
    kind, *arguments = every_call(one, two)[method]
    options = kind()
    for name, field in fields.items():
        setattr(options, name, field)
    getattr(group or dist.group.WORLD, method)(*arguments, options).wait()
    return one.item(), two.tolist()


pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@ranks(2)
def test_timeout(me):
    """Only one rank calls: the one that has to wait for the other."""
    for method in methods_with("timeout"):
        if method in ("allgather_coalesced", "allgather_into_tensor_coalesced"):
            continue  # PyTorch does not pass their timeout on to the backend
        group = dist.new_group()
        if me.rank == (method in ("broadcast", "scatter")):
            with pytest.raises(dist.DistBackendError, match="timed out after 20 ms"):
                call(method, group=group, timeout=milliseconds(20))
        me.meet()


@ranks(2)
def test_reduce_op(me):
    op = dist.ReduceOp
    results = ((op.SUM, 8), (op.AVG, 4), (op.PRODUCT, 15), (op.MIN, 3), (op.MAX, 5))
    for method in methods_with("reduceOp"):
        for given, result in (*results, (dist._make_nccl_premul_sum(0.25), 2)):
            got, _ = call(method, 3.0 + 2 * me.rank, reduceOp=given)
            assert got == (5 if method == "reduce" and me.rank else result)
        with pytest.raises(RuntimeError, match="bxor"):
            call(method, reduceOp=op.BXOR)


@ranks(2)
def test_root_rank_and_root_tensor(me):
    own = me.rank + 1.0
    assert call("broadcast", own, rootRank=1)[0] == call("scatter", own, rootRank=1)[0] == 2
    assert call("reduce", own, rootRank=1)[0] == (1, 3)[me.rank]
    assert call("gather", own, rootRank=1)[1] == ([1, 1], [1, 2])[me.rank]
    for field in ("rootRank", "rootTensor"):
        for method in methods_with(field):
            for wrong in (-1, 2, 2**32):
                with pytest.raises(RuntimeError, match=f"root(Tensor)? is {wrong},"):
                    call(method, **{field: wrong})


@ranks(2)
def test_a_call_that_is_not_asynchronous_gives_the_same(me):
    for method in methods_with("asyncOp"):
        assert call(method, me.rank + 1.0, asyncOp=False) == call(method, me.rank + 1.0)


@on_ranks(1, contextlib.nullcontext)
def test_pg_options(me):
    for options in (dist.ProcessGroupGloo._Options(), {"ifname": "lo"}):
        with pytest.raises(ValueError, match="takes no pg_options"):
            init(me, pg_options=options)
    init(me, pg_options=c10d.Backend.Options("nccl"))
    dist.destroy_process_group()
