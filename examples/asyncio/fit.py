"""Fits a linear model to data that is spread over the ranks, inside an asyncio program.

tutti run -n 4 python examples/asyncio/fit.py
"""

import asyncio
import sys

import numpy as np
from numpy.typing import NDArray

import tutti

TRUE_WEIGHTS = np.array([2.0, -1.0, 3.0])
ROWS, STEPS, RATE = 1000, 200, 0.1
STEP_TIMEOUT = 60  # seconds


async def fit(world: tutti.Group, weights: NDArray[np.float64]) -> None:
    inputs = np.random.default_rng(world.rank).normal(size=(ROWS, len(weights)))
    targets = inputs @ TRUE_WEIGHTS
    for _ in range(STEPS):
        gradient = inputs.T @ (inputs @ weights - targets) / ROWS
        # Other tasks run while this one waits, and cancelling it aborts the allreduce.
        await world.allreduce(gradient, op="avg", timeout=STEP_TIMEOUT)
        weights -= RATE * gradient


async def report(weights: NDArray[np.float64]) -> None:
    """Stands for whatever else the program does, such as serving requests."""
    while True:
        print(f"error so far: {np.linalg.norm(weights - TRUE_WEIGHTS):.2g}")
        await asyncio.sleep(0.01)


async def main() -> None:
    async with await tutti.init_async() as world:
        weights = np.zeros_like(TRUE_WEIGHTS)
        reporter = asyncio.create_task(report(weights)) if world.rank == 0 else None
        await fit(world, weights)
        if reporter:
            reporter.cancel()
            print(f"weights: {weights.round(3)}")


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except tutti.Error as error:
        sys.exit(f"fit: {error}")
