"""Does what recovery_times.c does with busy ranks, by replacing Gloo's process group.

    MASTER_PORT=PORT recovery_gloo.py ROUNDS

Gloo has no agreement on who is left, so it is given that for free: the ranks know whose turn it is
to die, shared memory tells them of a new process, and their parent keeps the store. Each group has
the next number, and the odd ones lack a rank.
"""

import contextlib
import multiprocessing
import os
import sys
import time
from collections.abc import MutableSequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, TCPStore

RANKS, SETTLE_SECONDS = 4, 0.02
TIMEOUT = timedelta(seconds=30)
STEP_TIMEOUT = timedelta(seconds=1)  # now and then, a rank notices a death only by its timeout
PORT = int(os.environ["MASTER_PORT"])
INIT_BEGAN, WANTED = RANKS, RANKS + 1  # places on the board, after each rank's time


def members(number: int) -> list[int]:
    return [rank for rank in range(RANKS) if number % 2 == 0 or rank != number // 2 % RANKS]


def be_a_rank(
    rank: int, number: int, board: MutableSequence[float], numbers: MutableSequence[int]
) -> None:
    board[INIT_BEGAN], board[WANTED] = time.monotonic(), number
    store = TCPStore("127.0.0.1", PORT, timeout=TIMEOUT)
    while True:
        dist.init_process_group(
            "gloo",
            store=PrefixStore(str(number), store),
            rank=members(number).index(rank),
            world_size=len(members(number)),
            timeout=TIMEOUT,
        )
        dist.all_reduce(torch.ones(1))
        board[rank], numbers[rank] = time.monotonic(), number
        if dist.group.WORLD:
            dist.group.WORLD.set_timeout(STEP_TIMEOUT)
        with contextlib.suppress(RuntimeError):
            waiting = torch.zeros(1)
            while not waiting:
                waiting[0] = board[WANTED] > number
                dist.all_reduce(waiting)
        dist.destroy_process_group()
        number += 1


def main(rounds: int) -> None:
    def start(rank: int, number: int) -> multiprocessing.process.BaseProcess:
        process = context.Process(target=be_a_rank, args=(rank, number, board, numbers))
        process.daemon = True
        process.start()
        return process

    def await_group(number: int) -> float:
        while True:
            time.sleep(SETTLE_SECONDS)
            if all(numbers[rank] == number for rank in members(number)):
                return float(max(board[rank] for rank in members(number)))
            if not all(processes[rank].is_alive() for rank in members(number)):
                sys.exit("a rank has ended by itself")

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    board: Any = context.RawArray("d", RANKS + 2)
    numbers: Any = context.RawArray("i", [-1] * RANKS)
    _store = TCPStore("127.0.0.1", PORT, is_master=True, wait_for_workers=False)
    processes = [start(rank, 0) for rank in range(RANKS)]
    await_group(0)
    for turn in range(rounds):
        victim, killed = turn % RANKS, time.monotonic()
        processes[victim].kill()
        recovery = await_group(2 * turn + 1) - killed
        processes[victim] = start(victim, 2 * turn + 2)
        joining = await_group(2 * turn + 2) - board[INIT_BEGAN]
        print(f"ms {recovery * 1000:.3f} {joining * 1000:.3f}", flush=True)
    for process in processes:
        process.kill()


if __name__ == "__main__":
    main(int(sys.argv[1]))
