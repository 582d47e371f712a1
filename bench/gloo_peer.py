#!/usr/bin/env python3
"""Times `dist.all_reduce` with the method, options and output of `tutti bench`.

It is one rank, under any launcher that sets RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT. PyTorch
reduces only in place. The exit status is 1 after a wrong result.
"""

import argparse
import json
import re
import socket
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

TYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i32": torch.int32,
    "i64": torch.int64,
}
BATCH_BYTES, BATCH_CALLS = 1024, 64  # small calls are timed in a row, each on its own tensor
WARM_UP_ITERATIONS, FEWEST_ITERATIONS = 2, 5
PERIOD = 7  # of the operands, which are small enough for exact sums in every type


def size(text: str) -> int:
    found = re.fullmatch(r"\s*(\d{1,13})\s*(?:([kmg])i?)?b?\s*", text.lower())
    if not found:
        raise ValueError(text)
    return int(found[1]) << 10 * " kmg".index(found[2] or " ")


def sizes(text: str) -> list[int]:
    return [size(item) for item in text.split(",")]


def duration(text: str) -> float:
    found = re.fullmatch(r"\s*(\d{1,6}(?:\.\d+)?)\s*(ms|s)?\s*", text.lower())
    if not found:
        raise ValueError(text)
    return float(found[1]) / (1000 if found[2] == "ms" else 1)


def word(text: str) -> str:
    return text.strip().lower()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--backend", type=word, default="gloo", help="PyTorch's backend (default gloo)")
    add("--device", type=word, choices=["cpu", "cuda"], default="cpu", help="of the tensors")
    add("-c", "--collective", type=word, choices=["allreduce"], default="allreduce")
    add("-b", "--min", type=size, default=8, help="the first size (default 8)")
    add("-e", "--max", type=size, default=128 << 20, help="the last size (default 128M)")
    add("-f", "--factor", type=int, default=2, help="from each size to the next (default 2)")
    add("-s", "--sizes", type=sizes, help="in place of a range, such as 4,1000,64K")
    add("-d", "--type", type=word, choices=TYPES, default="f32")
    add("--in-place", action="store_true", help="it always is")
    add("-t", "--time", type=duration, default=0.1, help="for each size (default 100ms)")
    add("-i", "--iterations", type=int, default=0, help="for each size, however long they take")
    add("-j", "--json", metavar="FILE", help="also write JSON; '-' prints it in place of the table")
    add("--turns", metavar="SOCKET", help="measure in turns, as bench/compare.py hands them out")
    plan = parser.parse_args()
    if plan.min < 1 or plan.factor < 2 or plan.iterations < 0:
        parser.error("--min is 1 or more, --factor 2 or more, and --iterations not negative")
    steps = (plan.min * plan.factor**step for step in range(64))
    plan.sizes = plan.sizes or [step for step in steps if step <= plan.max]
    return plan


class Turns:
    """The turns of tools/bench/fairness.c. Each size is measured in a single one."""

    def __init__(self, path: str | None) -> None:
        self.line = socket.socket(socket.AF_UNIX) if path else None
        if self.line and path:
            self.line.connect(path)

    def wait(self) -> None:
        if self.line and not (self.line.send(b"c") and self.line.recv(1)):
            sys.exit("no more turns are handed out")


class Case:
    """One size: its tensors, and the count of elements that came out wrong."""

    def __init__(self, count: int, dtype: torch.dtype, device: str) -> None:
        calls = BATCH_CALLS if count * dtype.itemsize <= BATCH_BYTES else 1
        self.tensors = [torch.empty(count, dtype=dtype, device=device) for _ in range(calls)]
        self.pattern = torch.arange(PERIOD, dtype=dtype, device=device).repeat(count // PERIOD + 2)
        self.sums = self.pattern * dist.get_world_size()
        self.count, self.turn, self.wrong = count, 0, 0

    def synchronize(self) -> None:
        if self.pattern.is_cuda:
            torch.cuda.synchronize()

    def iterate(self, began: float) -> list[float]:
        """The seconds for one call, and those since `began`, each on the slowest rank."""
        self.turn += 1
        window = slice(self.turn % PERIOD, self.turn % PERIOD + self.count)
        for tensor in self.tensors:
            tensor.copy_(self.pattern[window])
        self.synchronize()
        dist.barrier()
        dist.barrier()
        start = time.perf_counter()
        for tensor in self.tensors:
            dist.all_reduce(tensor)
        self.synchronize()
        end = time.perf_counter()

        times = torch.tensor([(end - start) / len(self.tensors), end - began], dtype=torch.float64)
        dist.all_reduce(times, dist.ReduceOp.MAX)
        for tensor in self.tensors:
            if not torch.equal(tensor, self.sums[window]):
                self.wrong += int((tensor != self.sums[window]).sum())
        return times.tolist()

    def sample(self, fewest: int, budget: float) -> list[float]:
        began, elapsed = time.perf_counter(), 0.0
        samples: list[float] = []
        while len(samples) < fewest or elapsed < budget:
            seconds, elapsed = self.iterate(began)
            samples.append(seconds * 1e6)
        return sorted(samples)


def measure(plan: argparse.Namespace, wanted_bytes: int) -> dict[str, Any]:
    dtype, ranks = TYPES[plan.type], dist.get_world_size()
    case = Case(max(wanted_bytes // dtype.itemsize, min(wanted_bytes, 1)), dtype, plan.device)
    budget = 0 if plan.iterations else plan.time
    case.sample(WARM_UP_ITERATIONS + plan.iterations // 10, budget / 10)
    samples = case.sample(plan.iterations or FEWEST_ITERATIONS, budget)
    wrong = torch.tensor(case.wrong)
    dist.all_reduce(wrong)

    median, quarter = statistics.median(samples), (len(samples) - 1) // 4
    bandwidth = case.count * dtype.itemsize / 1e3 / median
    return {
        "collective": "allreduce",
        "bytes": case.count * dtype.itemsize,
        "count": case.count,
        "parts": 1,
        "in_place": True,
        "iterations": len(samples),
        "wrong": max(int(wrong), case.wrong),
        "time_us": median,
        "low_us": samples[quarter],
        "high_us": samples[-1 - quarter],
        "algbw_gbps": bandwidth,
        "busbw_gbps": bandwidth * 2 * (ranks - 1) / ranks,
    }


def main() -> int:
    plan = parse_arguments()
    torch.set_num_threads(1)
    dist.init_process_group(plan.backend)
    ranks, reports = dist.get_world_size(), dist.get_rank() == 0
    if plan.device == "cuda":
        torch.cuda.set_device(dist.get_rank() % torch.cuda.device_count())

    def show(line: str) -> None:
        if reports and plan.json != "-":
            print(line, flush=True)

    show(f"# {plan.backend} allreduce, {ranks} ranks, {plan.type} sum, in place")
    show("#    size (B)         count     time (us)  algbw (GB/s)  busbw (GB/s)     wrong")
    row = "{bytes:13} {count:13} {time_us:13.2f} {algbw_gbps:13.3f} {busbw_gbps:13.3f} {wrong:9}"
    results, turns = [], Turns(plan.turns)
    for wanted_bytes in plan.sizes:
        turns.wait()
        results.append(measure(plan, wanted_bytes))
        show(row.format_map(results[-1]))
    turns.wait()
    dist.destroy_process_group()

    report = {"library": plan.backend, "ranks": ranks, "measure": "time", "type": plan.type}
    report |= {"reduction": "sum", "in_flight": 1, "results": results}
    if reports and plan.json == "-":
        print(json.dumps(report))
    elif reports and plan.json:
        Path(plan.json).write_text(json.dumps(report) + "\n")
    return int(any(result["wrong"] for result in results))


if __name__ == "__main__":
    sys.exit(main())
