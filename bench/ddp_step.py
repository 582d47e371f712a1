#!/usr/bin/env python3
"""Times whole training steps under DistributedDataParallel, as one rank, and writes them as JSON.

The backend "none" trains each rank alone, which shows what a step costs without communication.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import torch
import torch.distributed as dist
from gloo_peer import Turns
from torch import nn

# The width of a perceptron with four layers, and the rows in each rank's batch.
MODELS = ((128, 32), (1024, 32), (1024, 512))
LAYERS, WARM_UP_STEPS, FEWEST_STEPS = 4, 3, 5


def measure(width: int, batch: int, together: bool, seconds: float) -> dict[str, object]:
    model: nn.Module = nn.Sequential(
        *(part for _ in range(LAYERS) for part in (nn.Linear(width, width), nn.ReLU()))
    )
    if together:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    inputs, targets = torch.randn(2, batch, width)

    samples: list[float] = []
    while len(samples) < WARM_UP_STEPS + FEWEST_STEPS or sum(samples[WARM_UP_STEPS:]) < seconds:
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.mse_loss(model(inputs), targets))
        optimizer.step()
        slowest = torch.tensor(time.perf_counter() - start)
        dist.all_reduce(slowest, dist.ReduceOp.MAX)
        samples.append(slowest.item())

    parameters = sum(parameter.numel() for parameter in model.parameters())
    return {
        "model": f"{parameters:,} parameters, batch {batch}",
        "time_us": 1e6 * statistics.median(samples[WARM_UP_STEPS:]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["tutti", "gloo", "none"], required=True)
    parser.add_argument("--time", type=float, default=0.5, help="seconds for each model")
    parser.add_argument("--json", type=Path, required=True, metavar="FILE")
    parser.add_argument("--turns", metavar="SOCKET", help="as bench/turns.py hands them out")
    plan = parser.parse_args()

    torch.set_num_threads(1)
    dist.init_process_group("gloo" if plan.backend == "gloo" else "tutti")
    results, turns = [], Turns(plan.turns)
    for model in MODELS:
        turns.wait()
        results.append(measure(*model, plan.backend != "none", plan.time))
    turns.wait()
    if dist.get_rank() == 0:
        plan.json.write_text(
            json.dumps({"ranks": dist.get_world_size(), "results": results}) + "\n"
        )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
