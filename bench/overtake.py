"""overtake.c for Gloo, with the same arguments and method."""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist


def time_the_small_one(count: int, delay_ms: int) -> float:
    values = torch.full((count,), dist.get_rank(), dtype=torch.float64)
    small = values[:1].clone()
    dist.barrier()
    large = dist.all_reduce(values, dist.ReduceOp.MAX, async_op=True)
    time.sleep(delay_ms / 1000)

    start = time.perf_counter()
    dist.all_reduce(small, dist.ReduceOp.MAX)
    elapsed = torch.tensor((time.perf_counter() - start) * 1000)
    large.wait()
    dist.all_reduce(elapsed, dist.ReduceOp.MAX)
    if any((result != dist.get_world_size() - 1).any() for result in (small, values)):
        sys.exit("overtake: a result is wrong")
    return float(elapsed)


def main() -> None:
    size, delay_ms, iterations = map(int, sys.argv[1:4])
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    times = [time_the_small_one(size // 8, delay_ms) for _ in range(iterations)]
    if dist.get_rank() == 0:
        Path(sys.argv[4]).write_text("".join(f"{each:.3f}\n" for each in times))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
