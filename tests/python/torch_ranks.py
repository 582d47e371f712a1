"""Runs a test on several ranks, each in a process group."""

import contextlib
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import PATIENCE, on_ranks

from tutti_torch.build import load

load()

# The tests use newer names for these functions than PyTorch 2.11 has.
if not hasattr(dist, "all_gather_single"):
    dist.all_gather_single = dist.all_gather_into_tensor
    dist.reduce_scatter_single = dist.reduce_scatter_tensor
    functional.all_gather_single = functional.all_gather_tensor
    functional.reduce_scatter_single = functional.reduce_scatter_tensor
    functional.all_gather_single_coalesced = functional.all_gather_into_tensor_coalesced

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
