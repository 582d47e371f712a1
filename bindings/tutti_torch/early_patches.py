"""The changes to PyTorch that cannot wait for the first Tutti group. `import torch` applies them.

A program may import these functions by name before it makes a group. For other backends, they do
what they would do without Tutti.
"""

import functools
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d

from tutti_torch.flight_recorder import extend_dumps

c10d: Any = distributed_c10d


def allow_monitored_barrier() -> None:
    """Older releases of PyTorch refuse it to every backend that is not called gloo."""
    original = dist.monitored_barrier

    @functools.wraps(original)
    def monitored_barrier(
        group: Any = None, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
    ) -> object:
        outside = group == dist.GroupMember.NON_GROUP_MEMBER
        if outside or not {"tutti", "cpu:tutti"} & set(dist.get_backend(group).split(",")):
            return original(group, timeout, wait_all_ranks)
        if timeout is None:
            timeout = dist.default_pg_timeout
        elif not isinstance(timeout, timedelta):
            timeout = timedelta(seconds=timeout)
        return (group or c10d._get_default_group()).monitored_barrier(timeout, wait_all_ranks)

    dist.monitored_barrier = c10d.monitored_barrier = monitored_barrier


def keep_gloo_as_default() -> None:
    """Once any plug-in is registered, PyTorch gives a "cpu:gloo" group no default backend."""
    original = c10d._new_process_group_helper

    @functools.wraps(original)
    def new_group(*arguments: Any, **keywords: Any) -> Any:
        group, store = original(*arguments, **keywords)
        if "gloo" in c10d._world.pg_backend_config.get(group, "") and group.name() == "undefined":
            group._set_default_backend(group.BackendType.GLOO)
        return group, store

    c10d._new_process_group_helper = new_group


@functools.cache
def patch_early() -> None:
    allow_monitored_barrier()
    keep_gloo_as_default()
    extend_dumps()
