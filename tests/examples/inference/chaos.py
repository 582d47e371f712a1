"""Kills and stops the server's ranks at random, under load, while they are started again.

Every answer must have the bits that one undisturbed rank gives. A request may break only if the
process that held its connection was killed or evicted. After each round the job must have its full
size again, and must answer. No process may end that was not harmed.
"""

import argparse
import contextlib
import json
import random
import signal
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tiny_gpt2
from reference import PROMPTS
from serving import BROKEN, Client, Job, Lines, Process, living_pids, until

RANKS, CLIENTS = 4, 4


class Chaos:
    def __init__(self, job: Job, cases: list[tuple[dict[str, Any], Lines]], seed: int) -> None:
        self.job, self.cases, self.random = job, cases, random.Random(seed)
        self.harmed: set[Process] = set()
        self.over = threading.Event()
        self.clients: list[Future[None]] = []
        self.finished: list[bool] = []  # for each request, whether it spanned a fault
        self.broken: list[Process] = []

    def ask(self, request: dict[str, Any], expected: Lines) -> None:
        with Client(self.job.port) as client:
            try:
                holder = self.job.find(client.holder_pid())
            except BROKEN:
                time.sleep(0.002)  # nobody has the port at the moment
                return
            lines, faults = [], len(self.harmed)
            with contextlib.suppress(*BROKEN):
                for line in client.start(request):
                    lines.append(json.loads(line))
        assert lines == expected[: len(lines)], f"a wrong token:\n{lines}\n{expected}"
        if lines == expected:
            self.finished.append(len(self.harmed) > faults)
        else:
            assert holder in self.harmed, f"process {holder.pid} has dropped a request"
            self.broken.append(holder)

    def load(self, seed: float) -> None:
        choose = random.Random(seed).choice
        while not self.over.is_set():
            self.ask(*choose(self.cases))

    def check(self) -> bool:
        for client in self.clients:
            if client.done():
                client.result()
        innocent = set(self.job.ended) - self.harmed
        assert not innocent, f"processes have ended unharmed: {innocent}"
        return True

    def harm(self, process: Process, number: int) -> None:
        self.harmed.add(process)
        process.send_signal(number)

    # The faults. Each gets the ranks' processes in a random order.

    def kill(self, ranks: list[Process]) -> None:
        self.harm(ranks[0], signal.SIGKILL)

    def kill_rank_0(self, _: list[Process]) -> None:
        self.kill([self.job.find(living_pids(self.job.port)[0])])

    def kill_during_recovery(self, ranks: list[Process]) -> None:
        self.kill(ranks)
        time.sleep(self.random.uniform(0, 0.01))
        self.kill(ranks[1:])

    def kill_newcomer(self, ranks: list[Process]) -> None:
        self.kill(ranks)
        until("it is started again", lambda: ranks[0] in self.job.ended)
        time.sleep(self.random.uniform(0, 0.03))
        self.kill([process for process in self.job.processes if process not in ranks])

    def pause(self, ranks: list[Process]) -> None:
        ranks[0].send_signal(signal.SIGSTOP)
        time.sleep(self.random.uniform(0, 0.1))
        ranks[0].send_signal(signal.SIGCONT)

    def stop(self, ranks: list[Process]) -> None:
        """The process's own watchdog has to end it."""
        self.harm(ranks[0], signal.SIGSTOP)

    def stop_until_evicted(self, ranks: list[Process]) -> None:
        shrunk = f" is rank 0 of {RANKS - 1}\n"
        before = self.job.output().count(shrunk)
        self.stop(ranks)
        until("it is out", lambda: self.job.output().count(shrunk) > before or self.is_replaced())
        ranks[0].send_signal(signal.SIGCONT)

    def is_replaced(self) -> bool:
        return self.harmed.isdisjoint(self.job.processes)

    def settle(self) -> None:
        until("all are back", lambda: self.check() and self.is_replaced() and self.job.is_whole())
        answers = len(self.finished)
        until("a request finishes", lambda: self.check() and len(self.finished) > answers)

    def run(self, rounds: int) -> None:
        """The first rounds have each kind of fault once."""
        kinds = [self.kill, self.kill_rank_0, self.kill_during_recovery, self.kill_newcomer]
        kinds += [self.pause, self.stop, self.stop_until_evicted]
        faults = (kinds + self.random.choices(kinds, [35, 15, 15, 15, 10, 5, 5], k=rounds))[:rounds]
        for number, fault in enumerate(faults, 1):
            self.settle()
            print(f"round {number}: {fault.__name__}", flush=True)
            time.sleep(self.random.uniform(0, 0.02))
            fault(self.random.sample(self.job.processes, RANKS))
        self.settle()
        print(
            f"{rounds} rounds ended {len(self.harmed)} processes; {len(self.finished)} requests"
            f" finished, {sum(self.finished)} of them across a fault, and {len(self.broken)} broke"
            " with their connection's process"
        )


def run(model: Path, arguments: argparse.Namespace) -> None:
    requests = [
        {"prompt": prompt, "max_tokens": arguments.tokens, "temperature": seed % 2, "seed": seed}
        for seed, prompt in enumerate(PROMPTS)
    ]
    with Job(model, 1) as job, Client(job.port) as client:
        cases = [(request, client.generate(request)) for request in requests]

    with ThreadPoolExecutor(CLIENTS) as pool, Job(model, RANKS, arguments.timeout) as job:
        chaos = Chaos(job, cases, arguments.seed)
        chaos.clients = [pool.submit(chaos.load, chaos.random.random()) for _ in range(CLIENTS)]
        try:
            chaos.run(arguments.rounds)
        finally:
            chaos.over.set()
        for load in chaos.clients:
            load.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", type=int)
    parser.add_argument("--model", type=Path, help="a folder (default: a tiny random model)")
    parser.add_argument("--tokens", type=int, default=32, help="for each request (default 32)")
    parser.add_argument("--timeout", type=int, default=2000, help="the server's (default 2000)")
    parser.add_argument("--seed", type=int, default=1, help="for the faults (default 1)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(arguments.model or tiny_gpt2.write(Path(scratch) / "tiny"), arguments)


if __name__ == "__main__":
    main()
