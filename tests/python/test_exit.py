"""How a process ends with a world or a process group that is still open, in both bindings."""

import dataclasses
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from either_binding import Backend, Module, large
from ranks import PATIENCE, die, run_ranks
from torch_ranks import init

import tutti

in_both_bindings = pytest.mark.parametrize("binding", [Module, Backend])

PRELUDE = """
import asyncio, atexit, os, sys, threading
sys.path.append({folder!r})
from either_binding import *

class SaysSoAtTeardown:
    def __del__(self, write=os.write):
        write(1, b"gone\\n")

{before}
me = {binding}(0, {url!r})
"""


def beside_a_script(binding, script, peer=None, *, before="", status=0):
    """Runs the script as rank 0 in an interpreter of its own, and returns its output and errors.

    Rank 1 calls peer(binding) once the script has printed a line. It stays until the script has
    ended, so a script that waits for anything else hangs, and the test fails.
    """

    def body(rank):
        folder = str(Path(__file__).parent)
        prelude = PRELUDE.format(
            folder=folder, before=before, binding=binding.__name__, url=rank.url
        )
        command = [sys.executable, "-u", "-c", prelude + script]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, bufsize=0, **pipes) as process:
            try:
                me = binding(1, rank.url)
                if peer:
                    process.stdout.readline()
                    peer(me)
                output, errors = process.communicate(timeout=PATIENCE / 2)
            finally:
                process.kill()
        assert process.returncode == status, errors
        return output.decode(), errors.decode()

    return run_ranks(1, body)[0]


def join_the_sum(me):
    me.allreduce(total := large(1)).wait()
    assert (total == 3).all()


@in_both_bindings
@pytest.mark.parametrize(
    "ending",
    [
        "sys.last_value = ValueError('of a test that has failed'); atexit.register(print)",
        "witness = SaysSoAtTeardown(); sys.exit(0)",
    ],
)
def test_a_script_that_succeeds_finishes_its_work_for_a_late_peer(binding, ending):
    script = f"me.allreduce(large(2)); me.recv(large(0), 1)\n{ending}"
    assert beside_a_script(binding, script, join_the_sum) == ("", "")


@in_both_bindings
@pytest.mark.parametrize(
    "ending",
    [
        "raise SystemExit(1)",
        "try: 1 / 0\nfinally: me.close()",
        "atexit.register(me.close); 1 / 0",
    ],
)
def test_a_script_that_fails_does_not_wait_for_its_peer(binding, ending):
    beside_a_script(binding, f"work = me.allreduce(large(2))\n{ending}", status=1)


@in_both_bindings
def test_closing_after_an_exception_that_is_handled_loses_nothing(binding):
    script = """
work = me.allreduce(total := large(2))
try:
    next(iter(()))
except StopIteration:
    me.close()
print("closed")
work.wait()
print(total[-1])"""
    output, errors = beside_a_script(binding, script, join_the_sum)
    assert output == "3.0\n" and "some operations are still pending" in errors


@in_both_bindings
def test_daemon_threads_neither_hold_up_the_exit_nor_complain(binding):
    script = """
for work in (me.allreduce(large(2)), me.recv(large(0), 1)):
    threading.Thread(target=work.wait, daemon=True).start()"""
    assert beside_a_script(binding, script) == ("", "")


def test_nor_does_one_that_waits_for_the_future_of_a_receive():
    script = """
threading.Thread(target=me.recv(large(0), 1).get_future().wait, daemon=True).start()"""
    assert beside_a_script(Backend, script) == ("", "")


def test_nor_does_an_event_loop_in_a_daemon_thread():
    script = """
async def main():
    asyncio.get_running_loop().call_soon(waiting.set)
    await me.allreduce(large(2))

waiting = threading.Event()
threading.Thread(target=asyncio.run, args=(main(),), daemon=True).start()
waiting.wait()"""
    assert beside_a_script(Module, script) == ("", "")


@in_both_bindings
def test_an_earlier_atexit_handler_can_still_communicate(binding):
    before = "atexit.register(lambda: print() or me.allreduce(large(2)).wait())"
    assert beside_a_script(binding, "", join_the_sum, before=before) == ("", "")


def test_a_callback_runs_before_a_script_that_returns_has_ended():
    script = """
me.allreduce(large(2)).get_future().then(lambda future: print(future.value()[0][0].item()))
atexit.register(print)"""
    assert beside_a_script(Backend, script, join_the_sum) == ("3.0\n", "")


@in_both_bindings
def test_a_thread_can_communicate_after_a_worker_has_returned(binding, tmp_path):
    def body(rank):
        def save():
            threading.main_thread().join()
            me.allreduce(total := np.ones(1)).wait()
            (tmp_path / str(rank.rank)).write_text(str(total[0]))

        me = binding(rank.rank, f"file://{tmp_path}/store")
        threading.Thread(target=save).start()

    run_ranks(2, body)
    assert (tmp_path / "0").read_text() == (tmp_path / "1").read_text() == "2.0"


def test_a_checkpoint_that_is_being_saved_when_a_worker_returns_is_complete(tmp_path):
    import torch.distributed.checkpoint as checkpoint

    returned = threading.Event()

    class Writer(checkpoint.FileSystemWriter):
        def write_data(self, *arguments):
            assert returned.wait(PATIENCE)
            return super().write_data(*arguments)

    def body(rank):
        init(dataclasses.replace(rank, folder=tmp_path))
        state = {f"part {rank.rank}": torch.full((3,), rank.rank)}
        checkpoint.async_save(state, storage_writer=Writer(tmp_path / "saved"))
        threading._register_atexit(returned.set)  # runs just before threads are joined

    run_ranks(2, body)
    saved = checkpoint.FileSystemReader(tmp_path / "saved").read_metadata()
    assert set(saved.state_dict_metadata) == {"part 0", "part 1"}


def test_a_group_that_was_split_off_and_dropped_finishes_its_work():
    def body(rank):
        init(rank)
        pair = dist.group.WORLD.split_group([0, 1])
        if rank.rank == 0:
            pair.allreduce(torch.from_numpy(large(2)))
            del pair
            dist.destroy_process_group()
        rank.meet()
        if rank.rank == 1:
            pair.allreduce(total := torch.from_numpy(large(1))).wait()
            assert (total == 3).all()

    run_ranks(2, body)


@in_both_bindings
@pytest.mark.parametrize("transport", ["shm", "tcp"])
@pytest.mark.parametrize("killed", [False, True])
def test_a_rank_that_leaves_after_its_last_call_leaves_its_data(binding, transport, killed):
    """After os._exit(0), the others can even take their time over a call that they share."""
    size = 2 if killed else 3
    last = size - 1

    def wait_until_gone(me, peer):
        with pytest.raises((tutti.PeerLostError, dist.DistNetworkError)):
            me.recv(np.zeros(1), peer).wait()

    def body(rank):
        os.environ["TUTTI_TRANSPORT"] = transport
        me, value, total = binding(rank.rank, rank.url, size), np.array([rank.rank]), np.ones(1)
        rank.meet()
        if rank.rank != last:
            wait_until_gone(me, last)
        me.broadcast(value, last).wait()
        if rank.rank == 0:
            wait_until_gone(me, 1)
        me.reduce(total, 0).wait()
        if rank.rank:
            die() if killed else os._exit(0)
        return value[0], total[0]

    assert run_ranks(size, body)[0] == (last, size)


def test_abort_ends_pending_work_after_a_failure_that_nobody_has_seen():
    def body(rank):
        world = tutti.init()
        failed = world.allreduce(np.ones(1), op="band")
        unmatched = world.send(large(0), 0)
        world.finalize(abort=True)
        for future, error in ((failed, tutti.InvalidError), (unmatched, tutti.AbortedError)):
            with pytest.raises(error):
                future.wait()

    run_ranks(1, body)


def test_sys_exit_without_an_error_does_not_abort_a_with_block():
    def body(rank):
        with pytest.raises(SystemExit), tutti.init(rank=rank.rank, world_size=2, url=rank.url) as w:
            if rank.rank == 1:
                rank.meet()
            w.allreduce(total := large(1))
            if rank.rank == 0:
                rank.meet()
            sys.exit(0)
        assert (total == 2).all()

    run_ranks(2, body)
