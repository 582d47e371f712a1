"""The `tutti` module's recovery API, and the ranks that its exceptions blame."""

import asyncio
import os
import pickle
import socket

import numpy as np
import pytest
from ranks import die, run_ranks
from test_module import ranks

import tutti


def join(rank, **settings):
    return tutti.init(rank=rank.rank, world_size=rank.size, url=rank.url, **settings)


@ranks(3)
def test_an_exception_has_the_culprits_as_the_group_numbers_them(world):
    group = world.subgroup([2, 1, 0]).wait()
    if group.rank == 1:
        with pytest.raises(tutti.DeadlineError) as late:
            group.barrier(timeout=0.3).wait()
        assert sorted(late.value.culprits) == [0, 2]
        assert pickle.loads(pickle.dumps(late.value)).culprits == late.value.culprits
    with pytest.raises(tutti.InvalidError) as refused:
        group.send(b"", 3)
    assert refused.value.culprits == ()


@ranks(3)
def test_revoke_ends_the_groups_work_and_recover_gives_another(world):
    changed, waiting = world.changed(), world.recv_object()
    assert not changed.done()
    world.meet()
    if world.rank == 1:
        world.revoke(KeyError("bad \0\udc80 batch"))
    with pytest.raises(tutti.AbortedError, match="rank 1.*KeyError.*batch") as revoked:
        waiting.wait()
    assert revoked.value.culprits == (1,) and changed.wait() is None

    group = world.recover(name="second").wait()
    assert (group.name, group.joined_late, group.allreduce(1).wait()) == ("second", False, 3)
    assert group.grow().wait().allgather(world.rank).wait() == [0, 1, 2]
    assert 'group="second"' in group.metrics_text()


def test_an_evicted_rank_is_told_why():
    def body(rank):
        with join(rank) as world:
            pids = world.allgather(os.getpid()).wait()
            assert world.member(2) == ("alive", pids[2], socket.gethostname()[:47], "")
            with pytest.raises(tutti.InvalidError, match="rank is 3; it must be from 0 to 2"):
                world.evict(3)
            rank.meet()
            if rank.rank == 0:
                world.evict(2, "too slow\0")
            with pytest.raises(tutti.PeerLostError, match="too slow"):
                world.barrier().wait()
            rank.meet()
            if rank.rank != 2:
                assert world.member(2).state == "evicted" and "too slow" in world.member(2).reason
                assert world.recover().wait().allreduce(1).wait() == 2
            rank.meet()
            world.finalize(abort=True)

    run_ranks(3, body)


@pytest.mark.parametrize("victim", [0, 2])
def test_a_restarted_rank_is_admitted_and_gets_the_state(victim):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        place = {"master_addr": "127.0.0.1", "master_port": probe.getsockname()[1]}

    async def survive(world):
        with pytest.raises(tutti.PeerLostError) as lost:
            await world.allreduce(np.ones(1))
        assert lost.value.culprits == (victim,) and world.member(victim).state == "lost"
        return await world.recover()

    async def main(me):
        restarted = me.rank == 3
        if restarted:
            me.meet()
        settings = {"rank": victim if restarted else me.rank, "world_size": 3, "elastic": True}
        async with await tutti.init_async(**settings, **place) as group:
            assert group.joined_late == restarted
            if not restarted:
                await group.barrier()
                me.meet()
                if me.rank == victim:
                    die()
                group = await survive(group)
            while group.size < 3:
                await group.changed()
                group = await group.grow()
            return group.rank, await group.broadcast_object(f"from {me.rank}")

    survivors = [rank for rank in range(4) if rank != victim]
    results = run_ranks(4, lambda me: asyncio.run(main(me)))
    assert [results[rank] for rank in survivors] == [(i, f"from {survivors[0]}") for i in range(3)]


@ranks(1)
def test_polling_for_a_change_keeps_nothing(world):
    assert not any(world.changed().done() for _ in range(100))
    assert not world._dispatcher.kept


@ranks(1)
def test_elastic_must_be_a_boolean(world):
    with pytest.raises(tutti.InvalidError, match="elastic is 'off'"):
        tutti.init(elastic="off")
