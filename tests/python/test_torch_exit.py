"""Ends of a process that only the PyTorch backend has. test_exit.py has those of both bindings."""

import threading

import torch
import torch.distributed as dist
from either_binding import Backend
from ranks import run_ranks
from test_exit import beside_a_script
from torch_ranks import init

PRELUDE = """
import signal, time, torch, torch.distributed as dist
from ranks import eventually, interrupt_within

def in_daemon(name, function):
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    eventually(lambda: sys._current_frames()[thread.ident].f_code.co_name.startswith(name))
"""


def test_daemon_threads_in_any_kind_of_wait_do_not_hold_up_the_exit():
    script = """
def future():
    return dist.all_reduce(torch.ones(1), async_op=True).get_future()

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1), init_sync=False)
store = dist.HashStore()
in_daemon("barrier", dist.barrier)
in_daemon("monitored_barrier", dist.monitored_barrier)
in_daemon("all_gather", lambda: dist.all_gather_object([0, 0], 0))
in_daemon("open_backend", lambda: dist.distributed_c10d._new_process_group_helper(
    2, 0, [], "tutti", store, "never", timeout=dist.default_pg_timeout))
in_daemon("_engine_run_backward", lambda: model(torch.ones(1)).backward())
in_daemon("<lambda>", lambda: future().wait())"""
    assert beside_a_script(Backend, PRELUDE + script) == ("", "")


def test_destroying_a_group_leaves_an_operation_to_the_thread_that_waits_for_it():
    def body(me):
        init(me)
        if me.rank == 0:
            work = dist.all_reduce(total := torch.ones(1), async_op=True)
            waiter = threading.Thread(target=work.wait)
            waiter.start()
            dist.destroy_process_group()
        me.meet()
        waiter.join() if me.rank == 0 else dist.all_reduce(total := torch.ones(1))
        assert total == 2

    run_ranks(2, body)


def test_a_signal_handler_ends_a_rank_that_waits_for_its_peer():
    script = """
signal.signal(signal.SIGINT, lambda *_: dist.destroy_process_group() or sys.exit(5))
unanswered = dist.all_reduce(torch.ones(1), async_op=True)
interrupt_within("all_reduce")
dist.all_reduce(torch.ones(1))"""
    beside_a_script(Backend, PRELUDE + script, status=5)
