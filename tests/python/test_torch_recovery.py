"""PyTorch's own ways to go on after a fault: shrink_group, reconfigure and torchft."""

import contextlib
import socket
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import PATIENCE, die, eventually, on_ranks, run_ranks
from test_torch_groups import runtimes, summed
from test_torch_training import ddp, train
from torch.distributed.distributed_c10d import SHRINK_ABORT
from torch_ranks import init, ranks

import tutti_torch

needs_reconfigure = pytest.mark.skipif(
    not hasattr(dist, "_reconfigure"), reason="reconfigure needs PyTorch 2.14 or later"
)


def test_shrinking_outlives_rank_0_and_its_store():
    def body(me):
        own = server.detach() if me.rank == 0 else server.close()
        me.meet()
        store = dist.TCPStore("127.0.0.1", port, 4, me.rank == 0, master_listen_fd=own)
        dist.init_process_group("tutti", store=store, rank=me.rank, world_size=4)
        me.meet()
        for lost in (0, 1):
            if me.rank == lost:
                die()
            # The last rank waits for a survivor, so only that one's shrink can wake it.
            with pytest.raises(dist.DistError):
                dist.recv(torch.zeros(1), 1) if me.rank == 3 else summed()
            eventually(tutti_torch.lost_ranks)
            dist.shrink_group(tutti_torch.lost_ranks(), shrink_flags=SHRINK_ABORT)
            assert (dist.get_rank(), dist.get_world_size()) == (me.rank - lost - 1, 3 - lost)
            assert summed(dist.new_group()) == (111, 11)[lost]
            losses = train(ddp(), 3)
            dist.barrier()
        dist.destroy_process_group()
        return losses[-1] < losses[0]

    # The test's own copy of the socket stays open, so a new client of the store would hang.
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert run_ranks(4, body) == [None, None, True, True]


@ranks(3)
def test_shrinking_a_subgroup_leaves_the_excluded_rank_in_the_others(me):
    group = dist.new_group()
    pending = dist.all_reduce(total := torch.ones(1), group=group, async_op=True)
    if me.rank != 1:
        rest = dist.shrink_group([1], group)
        assert summed(rest) == 101 and dist.get_process_group_ranks(rest) == [0, 2]
    assert pending.wait() and total == 3
    assert summed() == 111


@ranks(4)
def test_a_shrunk_group_knows_its_members_global_ranks(me):
    group = dist.new_group([1, 2, 3])
    if me.rank >= 2:
        rest = dist.shrink_group([0], group)
        assert dist.get_process_group_ranks(rest) == [2, 3]
        dist.broadcast(root := torch.tensor(me.rank), 2, rest)
        assert root == 2
    dist.barrier()
    if me.rank:
        dist.shrink_group([0])
        assert dist.get_process_group_ranks(dist.group.WORLD) == [0, 1, 2]


@on_ranks(3, contextlib.nullcontext)
def test_shrinking_the_default_group_wakes_a_survivor_in_another(me):
    init(me)
    pair = dist.new_group([0, 1])
    me.meet()
    if me.rank == 2:
        die()
    with pytest.raises(dist.DistError, match="is lost" if me.rank else "recovering from a fault"):
        summed(None if me.rank else pair)
    dist.shrink_group([2], shrink_flags=SHRINK_ABORT)
    assert summed() == 11
    dist.destroy_process_group()


def reconfigure(me, store, uuid, members, kind=list):
    store.set(str(me.rank), dist._get_reconfigure_handle())
    handles = kind(store.get(str(rank)).decode() for rank in members)
    dist._reconfigure(uuid, handles).wait()
    assert dist.get_world_size() == len(members)
    dist.all_reduce(total := torch.tensor(10**me.rank))
    assert total == sum(10**rank for rank in members)


@needs_reconfigure
@on_ranks(4, contextlib.nullcontext)
def test_reconfigure_drops_a_dead_rank_and_takes_in_a_new_one(me):
    init(me, enable_reconfigure=True)
    store = dist.FileStore(str(me.folder / "handles"))
    with pytest.raises(dist.DistBackendError, match="has not been configured"):
        summed()
    if me.rank < 3:
        reconfigure(me, store, 1, [0, 1, 2])
    me.meet()
    if me.rank == 0:
        die()
    if me.rank < 3:
        with pytest.raises(dist.DistError, match="is lost|recovering"):
            summed()
        reconfigure(me, store, 2, [2, 1])
        assert dist.get_rank() == 2 - me.rank
    reconfigure(me, store, 3, [1, 2, 3], set)
    assert summed(dist.new_group()) == 111 and runtimes() == 1
    with pytest.raises(RuntimeError, match="already used"):
        reconfigure(me, store, 3, [1, 2, 3])
    with pytest.raises(RuntimeError, match="own handle is not among"):
        reconfigure(me, store, 4, [0])
    dist.destroy_process_group()


@needs_reconfigure
@on_ranks(2, contextlib.nullcontext)
def test_reconfigure_ends_pending_work_and_follows_an_abort(me):
    init(me, enable_reconfigure=True)
    store = dist.FileStore(str(me.folder / "handles"))
    reconfigure(me, store, 1, [0, 1])
    pending = dist.irecv(torch.zeros(1), 1 - me.rank)
    reconfigure(me, store, 2, [me.rank])
    with pytest.raises(dist.DistBackendError, match="aborted"):
        pending.wait()
    dist.group.WORLD.abort()
    reconfigure(me, store, 3, [0, 1])
    me.meet()


def test_torchfts_process_group_is_configured_again_after_a_death():
    pytest.importorskip("torchft", reason="`./dev test full python` installs torchft")
    from tutti_torch.torchft import ProcessGroupTutti

    def body(me):
        def total():
            group.allreduce([tensor := torch.tensor(10**me.rank)], dist.ReduceOp.SUM).wait()
            return tensor

        store = me.rank == 0 and dist.TCPStore(*address, 1, True, master_listen_fd=server.detach())
        group = ProcessGroupTutti(timedelta(seconds=PATIENCE))
        group.configure(f"127.0.0.1:{address[1]}/1", str(me.rank), me.rank, 3)
        assert total() == 111 and group.errored() is None
        me.meet()
        if me.rank == 1:
            die()
        with pytest.raises(dist.DistError, match="rank 1 .* is lost"):
            total()
        group.configure(f"127.0.0.1:{address[1]}/2", str(me.rank), me.rank // 2, 2)
        assert (total(), group.size(), runtimes()) == (101, 2, 1)
        group.abort()
        del store

    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        run_ranks(3, body)
