"""Runs a test on several ranks, each in a process group."""

import contextlib
from datetime import timedelta

import torch
import torch.distributed as dist
from ranks import PATIENCE, on_ranks

from tutti_torch.build import load

load()

# Gloo aborts the process if a callback on one of its own threads is the last to hold its group.
KEPT_GROUPS = []


def init(rank, backend="tutti", **options):
    options.setdefault("timeout", timedelta(seconds=PATIENCE))
    dist.init_process_group(backend, rank.url, rank=rank.rank, world_size=rank.size, **options)


@contextlib.contextmanager
def process_group(rank, backend="tutti"):
    init(rank, backend)
    if backend == "gloo":
        KEPT_GROUPS.append(dist.group.WORLD)
    yield rank
    rank.meet()
    if dist.is_initialized():
        dist.destroy_process_group()


def ranks(size, backend="tutti"):
    return on_ranks(size, lambda rank: process_group(rank, backend))


def same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def milliseconds(count):
    return timedelta(milliseconds=count)
