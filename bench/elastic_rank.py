#!/usr/bin/env python3
"""One rank of a training job that runs until it is ended, and logs each step that it finishes."""

import argparse
import importlib
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch._C._distributed_c10d import PrefixStore, TCPStore
from torch.distributed.rendezvous import rendezvous

WIDTH, LAYERS, BATCH = 256, 4, 32
CHECKPOINT_STEPS = 20
TIMEOUT = timedelta(seconds=60)


class Training:
    """Each method named for a system yields the numbers of the finished steps."""

    def __init__(self, folder: Path, wait: float) -> None:
        self.folder, self.wait = folder, wait
        self.network = nn.Sequential(
            *(part for _ in range(LAYERS) for part in (nn.Linear(WIDTH, WIDTH), nn.ReLU()))
        )
        self.optimizer = torch.optim.Adam(self.network.parameters())

    def backward(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(torch.randn(BATCH, WIDTH)), torch.ones(BATCH, WIDTH))
        time.sleep(self.wait)
        torch.autograd.backward(loss)

    def step(self, model: nn.Module) -> None:
        self.backward(model, self.optimizer)
        self.optimizer.step()

    def state(self) -> list[dict[str, object]]:
        return [self.network.state_dict(), self.optimizer.state_dict()]

    def load(self, state: list[dict[str, object]]) -> None:
        self.network.load_state_dict(state[0])
        self.optimizer.load_state_dict(state[1])

    def tutti(self) -> Iterator[int]:
        from tutti_torch.elastic import ElasticDataParallel

        model = ElasticDataParallel(self.network, TIMEOUT)
        for step in model.steps(sys.maxsize, self.optimizer):
            with model.attempt():
                self.step(model)
                yield step

    def torchrun(self) -> Iterator[int]:
        # torchrun's store outlives a restart, and Gloo would read the old addresses from it.
        store, rank, size = next(rendezvous("env://"))
        store = PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=TIMEOUT)
        checkpoint, draft, start = self.folder / "checkpoint", self.folder / "draft", 0
        if checkpoint.exists():
            start, state = torch.load(checkpoint)
            self.load(state)
        model = nn.parallel.DistributedDataParallel(self.network)
        for step in itertools.count(start):
            if rank == 0 and step % CHECKPOINT_STEPS == 0:
                torch.save((step, self.state()), draft)
                draft.replace(checkpoint)
            self.step(model)
            yield step

    def torchft(self, module: str, group: str) -> Iterator[int]:
        torchft = importlib.import_module("torchft")
        store = TCPStore("localhost", 0, is_master=True, wait_for_workers=False)
        manager = torchft.Manager(
            pg=getattr(importlib.import_module(module), group)(TIMEOUT),
            load_state_dict=self.load,
            state_dict=self.state,
            min_replica_size=2,
            rank=0,
            world_size=1,
            store_addr="localhost",
            store_port=store.port,
            hostname="localhost",
            replica_id=f"rank_{os.environ['RANK']}",
        )
        optimizer = torchft.Optimizer(manager, self.optimizer)
        while True:
            before = manager.current_step()
            self.backward(self.network, optimizer)
            # The DDP wrapper of torchft 0.2 fails an assertion when a peer dies, with any backend.
            gradients = [each.grad for each in self.network.parameters() if each.grad is not None]
            manager.allreduce(flat := nn.utils.parameters_to_vector(gradients)).wait()
            nn.utils.vector_to_parameters(flat, gradients)
            optimizer.step()
            if manager.current_step() > before:
                yield manager.current_step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["tutti", "torchrun", "torchft-gloo", "torchft-tutti"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("wait", type=float, help="seconds that each step sleeps")
    plan = parser.parse_args()

    torch.set_num_threads(1)
    training = Training(plan.folder, plan.wait)
    systems: dict[str, Callable[[], Iterator[int]]] = {
        "tutti": training.tutti,
        "torchrun": training.torchrun,
        "torchft-gloo": partial(training.torchft, "torchft", "ProcessGroupGloo"),
        "torchft-tutti": partial(training.torchft, "tutti_torch.torchft", "ProcessGroupTutti"),
    }
    with (plan.folder / "steps").open("a", buffering=1) as log:
        for step in systems[plan.system]():
            log.write(f"{step} {os.environ['RANK']} {os.getpid()}\n")


if __name__ == "__main__":
    main()
