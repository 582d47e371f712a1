"""The PyTorch backend's groups, its Work objects, and how they fail and end."""

import contextlib
import ctypes
import gc
import os
import signal
import threading
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from ranks import PATIENCE, die, eventually, interrupt_within, on_ranks, run_ranks
from torch.multiprocessing.reductions import StorageWeakRef
from torch_ranks import init, milliseconds, ranks

LARGE = 1 << 20  # elements: too many to be sent before the receiver is there


def summed(group=None):
    dist.all_reduce(tensor := torch.tensor(10.0 ** dist.get_rank()), group=group)
    return tensor.item()


def runtimes():
    names = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):
            names.append((task / "comm").read_text())
    return names.count("tutti\n")


@ranks(3)
def test_groups_share_one_runtime(me):
    ends, twin = dist.new_group([0, 2]), dist.new_group([0, 2])
    if me.rank != 1:
        # The two ranks post in opposite orders.
        tensors = {ends: torch.tensor(1), twin: torch.tensor(5)}
        order = (ends, twin) if me.rank else (twin, ends)
        for work in [dist.all_reduce(tensors[g], group=g, async_op=True) for g in order]:
            work.wait()
        assert (tensors[ends], tensors[twin]) == (2, 10)
        dist.destroy_process_group(twin)
        assert summed(ends) == 101
    assert summed() == 111
    assert runtimes() == 1

    dist.destroy_process_group()
    eventually(lambda: runtimes() == 0)


@ranks(3)
def test_a_group_that_only_its_members_make(me):
    if me.rank != 0:
        assert summed(dist.new_group([1, 2], use_local_synchronization=True)) == 110


@ranks(3)
def test_split_and_merge(me):
    half = dist.group.WORLD.split_group([0, 2] if me.rank != 1 else [1])
    half.allreduce(tensor := torch.tensor(10**me.rank)).wait()
    assert (half.rank(), tensor) == [(0, 101), (0, 10), (1, 101)][me.rank]
    assert runtimes() == 1

    merged = half.merge_remote_group(dist.FileStore(str(me.folder / "merge")), 3, group_name="m")
    merged.allreduce(tensor := torch.tensor(10**me.rank)).wait()
    assert tensor == 111
    me.meet()


@ranks(3, "gloo")
def test_groups_under_another_default_backend(me):
    pair = dist.new_group([1, 2], backend="tutti")
    everyone = dist.new_group(backend="tutti")
    ends = dist.new_group([0, 2], backend="tutti")
    assert me.rank == 0 or summed(pair) == 110
    assert runtimes() == (1, 2, 2)[me.rank]

    dist.destroy_process_group(everyone)
    assert me.rank == 1 or summed(ends) == 101
    assert summed(dist.new_group(backend="tutti")) == 111
    dist.monitored_barrier()


@on_ranks(2, contextlib.nullcontext)
def test_init_again_through_the_same_store(me):
    store = dist.FileStore(str(me.folder / "kept"))
    for name in ("tutti", "TUTTI", "cpu:tutti"):
        dist.init_process_group(name, store=store, rank=me.rank, world_size=2)
        assert summed() == 11
        dist.monitored_barrier()
        dist.destroy_process_group()


@on_ranks(2, contextlib.nullcontext)
def test_debug_level_detail(me):
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    init(me)
    assert (summed(), summed(dist.new_group())) == (11, 11)
    dist.destroy_process_group()


@on_ranks(1, contextlib.nullcontext)
def test_init_names_who_is_missing_and_ctrl_c_ends_it(me):
    me.size = 2
    with pytest.raises(dist.DistBackendError, match="rank 1"):
        init(me, timeout=milliseconds(200))
    interrupt_within("open_backend")
    with pytest.raises(KeyboardInterrupt):
        init(me)


@ranks(3)
def test_timeouts_name_who_is_late(me):
    hasty = dist.new_group(timeout=milliseconds(600), group_desc="the hasty one")
    if me.rank == 0:
        late = "allreduce #1 .*the hasty one.* timed out after 600 ms: rank.* 1 .* 2 .*not called"
        with pytest.raises(dist.DistBackendError, match=late):
            summed(hasty)
        late = "Ranks 1, 2 failed to pass monitoredBarrier in 50 ms: .*rank.* 1 .* 2 "
        with pytest.raises(dist.DistBackendError, match=late):
            dist.monitored_barrier(timeout=milliseconds(50), wait_all_ranks=True)
        hasty.set_timeout(milliseconds(20))
        with pytest.raises(dist.DistBackendError, match="tag 4 from rank 2 timed out after 20 ms"):
            dist.recv(torch.zeros(1), 2, hasty, tag=4)
    me.meet()
    if me.rank:
        with pytest.raises(dist.DistBackendError, match=f"Rank {me.rank} successfully reached"):
            dist.monitored_barrier()
    dist.monitored_barrier()


@ranks(2)
def test_a_wait_can_give_up_while_the_work_goes_on(me):
    if me.rank == 1:
        me.meet()
    work = dist.all_reduce(tensor := torch.ones(1), async_op=True)
    if me.rank == 0:
        with pytest.raises(dist.DistBackendError, match="allreduce timed out after 10 ms"):
            work.wait(milliseconds(10))
        assert not work.is_completed()
        me.meet()
    eventually(work.is_completed)
    assert tensor.item() == work.result()[0].item() == 2


@ranks(2)
def test_a_mismatch_is_spelled_out_in_waits_and_futures(me):
    work = dist.all_reduce(torch.ones(me.rank + 5), async_op=True)
    for wait in (work.get_future().wait, work.wait, work.result):
        with pytest.raises(RuntimeError, match="does not match.*count [56].*count [56]") as caught:
            wait()
        assert caught.type is dist.DistBackendError


@on_ranks(3, contextlib.nullcontext)
def test_a_lost_rank_is_named(me):
    init(me)
    survivors = dist.new_group([0, 2])
    me.meet()
    if me.rank == 1:
        die()
    with pytest.raises(dist.DistNetworkError, match="rank 1 .* is lost"):
        summed()
    assert summed(survivors) == 101


@ranks(2)
def test_abort_ends_one_group(me):
    doomed = dist.new_group()
    if me.rank == 0:
        work = dist.all_reduce(torch.ones(1), group=doomed, async_op=True)
        future = dist.irecv(torch.ones(1), 1, doomed).get_future()
        spared = dist.irecv(letter := torch.zeros(1), 1)
        doomed.abort()
        for wait in (work.wait, future.wait, lambda: summed(doomed)):
            with pytest.raises(dist.DistBackendError, match="aborted"):
                wait()
        me.meet()
        assert spared.wait() and letter.item() == 1
    else:
        me.meet()
        with pytest.raises(dist.DistBackendError, match="aborted by rank 0"):
            summed(doomed)
        dist.send(torch.ones(1), 0)


@pytest.mark.parametrize("destroys", [True, False])
def test_shutdown_and_exit_drain(destroys):
    def body(me):
        init(me)
        if me.rank == 0:
            dist.irecv(torch.zeros(1), 1)
            dist.isend(torch.ones(LARGE), 1)
        me.meet()
        if me.rank == 1:
            dist.recv(tensor := torch.zeros(LARGE), 0)
            assert tensor.sum() == LARGE
            with pytest.raises(dist.DistNetworkError, match="rank 0 .*has finalized"):
                summed()
        if destroys:
            dist.destroy_process_group()

    run_ranks(2, body)


@ranks(2)
def test_tensors_live_as_long_as_the_work(me):
    if me.rank == 1:
        me.meet()
        for _ in range(2):
            dist.all_reduce(tensor := torch.ones(LARGE))
            assert (tensor == 3).all()
        dist.barrier()
        return

    tensor, strided = torch.full((LARGE,), 2.0), torch.full((LARGE, 2), 2.0)[:, 0]
    storage = StorageWeakRef(tensor.untyped_storage())
    dist.all_reduce(tensor, async_op=True)
    held = dist.all_reduce(strided, async_op=True)
    tensor.data = torch.zeros(1)
    del tensor
    gc.collect()
    assert not storage.expired()
    me.meet()

    dist.barrier()
    assert (strided == 3).all() and held.is_completed()
    eventually(storage.expired)


@ranks(2)
def test_callbacks_may_block_and_stall_nothing(me):
    def second_round(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    def hold(future):
        entered.set()
        assert released.wait(PATIENCE)

    entered, released = threading.Event(), threading.Event()
    held = dist.irecv(torch.zeros(1), 1 - me.rank).get_future().then(hold)
    me.meet()
    dist.send(torch.ones(1), 1 - me.rank)
    assert entered.wait(PATIENCE)
    for _ in range(20):
        first = dist.all_reduce(torch.ones(LARGE // 16), async_op=True).get_future()
        assert (first.then(second_round).wait() == 4).all()
    released.set()
    held.wait()


@ranks(2)
def test_work_advances_while_the_gil_is_held(me):
    done = me.folder / "done"
    if me.rank == 0:
        os.mkfifo(done)
        fifo = os.open(done, os.O_RDWR)
        futures = [dist.all_reduce(torch.ones(LARGE), async_op=True).get_future() for _ in range(8)]
        callbacks = [future.then(lambda future: future.value()[0][0]) for future in futures]
        me.meet()
        # Functions of a PyDLL keep the GIL.
        assert ctypes.PyDLL(None).read(fifo, ctypes.create_string_buffer(1), 1) == 1
        assert [callback.wait() for callback in callbacks] == [2] * 8
    else:
        me.meet()
        for _ in range(8):
            dist.all_reduce(torch.ones(LARGE))
        done.write_text("x")


@ranks(2)
def test_ctrl_c_interrupts_a_wait(me):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    if me.rank == 0:
        for function, wait in (
            ("all_reduce", summed),
            ("recv", lambda: dist.recv(torch.zeros(1))),
            ("_engine_run_backward", model(torch.ones(2)).sum().backward),
        ):
            interrupt_within(function)
            # In PyTorch 2.11, backward() raises the abort, and Python's handler runs after that.
            with pytest.raises(KeyboardInterrupt), contextlib.ExitStack():
                wait()


@ranks(2)
def test_a_handler_that_does_not_raise_ends_nothing(me):
    if me.rank == 0:
        signal.signal(signal.SIGINT, lambda *_: me.meet())
        interrupt_within("all_reduce")
    else:
        me.meet()
    first = dist.all_reduce(torch.ones(1), async_op=True).get_future()
    assert summed() == 11
    assert first.wait()[0] == 2


@ranks(2)
def test_forked_children_leave_the_group_alone(me):
    pending = dist.irecv(torch.zeros(1), 1 - me.rank)
    if (child := os.fork()) == 0:
        try:
            del pending
            with pytest.raises(RuntimeError, match="forked child"):
                summed()
            dist.destroy_process_group()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert sum(torch.utils.data.DataLoader(range(4), num_workers=1)) == 6
    dist.send(torch.ones(1), 1 - me.rank)
    assert pending.wait()
