"""The `tutti` module under asyncio."""

import asyncio
import contextlib
import os
import threading

import numpy as np
import pytest
from ranks import on_ranks, run_ranks

import tutti

in_both_modes = pytest.mark.parametrize("progress", ["thread", "caller"])


def run(size, progress, body):
    async def main(rank):
        settings = {"rank": rank.rank, "world_size": size, "url": rank.url, "progress": progress}
        async with await tutti.init_async(**settings) as world:
            await body(world)

    run_ranks(size, lambda rank: asyncio.run(main(rank), debug=True))


async def started(future):
    """A task that is waiting for the future."""
    task = asyncio.ensure_future(future)
    await asyncio.sleep(0)
    return task


@in_both_modes
def test_many_operations_are_awaited_at_once(progress):
    async def body(world):
        arrays = [np.full(4**i, world.rank + i) for i in range(10)]
        await asyncio.gather(*map(world.allreduce, arrays))
        assert all((array == 3 + 3 * i).all() for i, array in enumerate(arrays))
        assert await world.agree(True)
        assert (await world.split(world.rank % 2)).size == 2 - world.rank % 2

    run(3, progress, body)


@in_both_modes
def test_the_loop_runs_while_a_task_waits_and_no_thread_is_added(progress):
    async def body(world):
        if world.rank == 0:
            answer = await started(world.recv(letter := bytearray(1), 1))
            await asyncio.sleep(0.01)
            assert not answer.done() and threading.active_count() == 1
            await world.send(b"?", 1)
            assert await answer == (1, 1) and letter == b"!"
        else:
            await world.recv(bytearray(1), 0)
            await world.send(b"!", 0)

    run(2, progress, body)


@in_both_modes
def test_cancelling_the_task_aborts_the_operation(progress):
    async def body(world):
        data = np.ones(3)
        if world.rank == 0:
            future = world.allreduce(data)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(future, 0.01)
            assert future.done()
            await world.send(b"", 1)
        else:
            await world.recv(bytearray(), 0)
            with pytest.raises(tutti.AbortedError, match="aborted by rank 0"):
                await world.allreduce(data)
        await world.allreduce(data := np.ones(3))
        assert data.tolist() == [2, 2, 2]

    run(2, progress, body)


@in_both_modes
def test_deadlines_and_other_threads_wake_the_loop(progress):
    async def body(world):
        with pytest.raises(tutti.DeadlineError):
            await world.recv(bytearray(1), timeout=0.02)

        future = world.recv(bytearray(1))
        here = await started(future)
        elsewhere = asyncio.to_thread(asyncio.run, asyncio.wait_for(future, None))
        sender = asyncio.to_thread(lambda: world.send(b"x", 0).wait())
        assert await asyncio.gather(here, elsewhere, sender) == [(0, 1), (0, 1), None]

    run(1, progress, body)


@in_both_modes
def test_asyncio_wait_takes_the_futures_themselves(progress):
    async def body(world):
        first, second, third = (world.recv_object(tag=tag) for tag in range(3))
        futures = [first, second, third]
        assert await asyncio.wait(futures, timeout=0.01) == (set(), set(futures))
        with pytest.raises(asyncio.InvalidStateError):
            first.result()

        asyncio.get_running_loop().call_soon(lambda: world.send_object("two", 0, tag=1))
        done, pending = await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        assert (done, pending) == ({second}, {first, third})
        assert (second.result(), second.exception(), second.cancel()) == ("two", None, False)

        late = world.recv_object(tag=3, timeout=0.01)
        done, _ = await asyncio.wait([*futures, late], return_when=asyncio.FIRST_EXCEPTION)
        assert done == {second, late} and isinstance(late.exception(), tutti.DeadlineError)

        assert third.cancel() and third.cancelled() and not second.cancelled()
        world.send_object("one", 0)
        results = await asyncio.gather(*futures, return_exceptions=True)
        assert results[:2] == ["one", "two"] and isinstance(results[2], asyncio.CancelledError)
        sums = asyncio.as_completed([world.allreduce(1), world.allreduce(2)])
        assert sorted([await each for each in sums]) == [1, 2]
        assert len(asyncio.all_tasks()) == 1

    run(1, progress, body)


@in_both_modes
def test_done_callbacks_run_once_unless_they_are_removed(progress):
    async def body(world):
        calls, removed = asyncio.Queue(), []
        future = world.recv(bytearray(1))
        future.add_done_callback(removed.append)
        future.add_done_callback(calls.put_nowait)
        await asyncio.sleep(0)
        assert future.remove_done_callback(removed.append) == 1
        await world.send(b"x", 0)
        assert await calls.get() is future
        future.add_done_callback(calls.put_nowait)
        assert calls.empty() and await calls.get() is future
        assert calls.empty() and not removed

    run(1, progress, body)


@on_ranks(1, contextlib.nullcontext)
def test_finalize_ends_waiting_tasks_and_leaves_no_descriptor(rank):
    async def main():
        before = os.listdir("/proc/self/fd")
        for finalize in (lambda w: asyncio.to_thread(w.finalize), tutti.World.finalize_async):
            world = await tutti.init_async()
            waiting = await started(world.recv(bytearray(1)))
            await finalize(world)
            with pytest.raises(tutti.AbortedError):
                await waiting

        joining = await started(tutti.init_async(rank=0, world_size=2, url=rank.url))
        joining.cancel()
        with pytest.raises(asyncio.CancelledError):
            await joining
        assert os.listdir("/proc/self/fd") == before

    asyncio.run(main())
