"""Trains a classifier of Fashion-MNIST with PyTorch. Kill any rank, and the training goes on."""

import argparse
import gzip
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from tutti_torch.elastic import ElasticDataParallel

BATCH = 240  # images in a step, however many ranks share them
PIXELS, LABELS = 28 * 28, 10


def read(folder: Path, name: str) -> tuple[torch.Tensor, torch.Tensor]:
    def content(kind: str, header: int) -> torch.Tensor:
        path = folder / f"{name}-{kind}-ubyte.gz"
        try:
            data = bytearray(gzip.decompress(path.read_bytes()))
        except (OSError, EOFError) as error:
            sys.exit(f"cannot read {path} ({error}); install dataset-fashion-mnist, or pass --data")
        return torch.frombuffer(data, dtype=torch.uint8, offset=header)

    return content("images-idx3", 16).view(-1, PIXELS), content("labels-idx1", 8).long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10000)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    plan = parser.parse_args()
    images, labels = read(plan.data, "train")

    torch.set_num_threads(1)
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(PIXELS, 256), nn.ReLU(), nn.Linear(256, LABELS))
    model = ElasticDataParallel(network)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.002)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, plan.steps)

    for step in model.steps(plan.steps, optimizer, scheduler):
        with model.attempt():
            # The step's number picks the batch, so a fault changes only who computes what.
            rank, ranks = dist.get_rank(), dist.get_world_size()
            generator = torch.Generator().manual_seed(step)
            mine = torch.randint(len(images), (BATCH,), generator=generator)[rank::ranks]
            optimizer.zero_grad()
            scores = model(images[mine] / 255)
            loss = nn.functional.cross_entropy(scores, labels[mine], reduction="sum")
            torch.autograd.backward(loss * ranks / BATCH)
            optimizer.step()
            scheduler.step()
            if rank == 0 and step % 500 == 0:
                mean = loss.item() / len(mine)
                print(f"step {step}: loss {mean:.3f}, {ranks} ranks, pid {os.getpid()}", flush=True)

    if dist.get_rank() == 0:
        images, labels = read(plan.data, "t10k")
        right = model(images / 255).argmax(1) == labels
        print(f"{right.float().mean():.1%} of the test images are classified correctly")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
