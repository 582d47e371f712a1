"""Makes the backend of each new process group, in a world that is already there if one will do."""

import functools
import os
import signal
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d

from tutti._exit import at_exit
from tutti_torch.build import load


class Registry:
    """This process's open groups."""

    def __init__(self) -> None:
        self.backends: list[Any] = []
        # The groups that opened a world, with their global ranks. One serves only until it is
        # destroyed, which all of its ranks do at the same point, so they all choose alike.
        self.founders: list[tuple[Any, list[int]]] = []
        at_exit(self.leave)

    def create(self, options: Any) -> Any:
        self.backends = [backend for backend in self.backends if backend.is_open()]
        self.founders = [founder for founder in self.founders if founder[0].is_open()]
        ranks = list(options.global_ranks_in_group)
        name = options.group_id if ranks else "world"
        rank, size, timeout = options.group_rank, options.group_size, options.timeout

        for founder, members in self.founders if ranks else ():
            places = {member: place for place, member in enumerate(members)}
            if all(member in places for member in ranks):
                backend = founder.join([places[member] for member in ranks], name, timeout)
                break
        else:
            backend = load().open(options.store, rank, size, name, timeout)
            self.founders.append((backend, ranks or list(range(size))))
        self.backends.append(backend)
        return backend

    def leave(self, failed: bool) -> None:
        for backend in reversed(self.backends):
            (backend.abort if failed else backend.shutdown)()
        load().await_callbacks()


@functools.cache
def registry(pid: int) -> Registry:
    """A forked child starts afresh."""
    return Registry()


@functools.cache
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
        group = group or distributed_c10d._get_default_group()
        return group.monitored_barrier(timeout, wait_all_ranks)

    dist.monitored_barrier = distributed_c10d.monitored_barrier = monitored_barrier


def create_backend(options: object) -> object:
    load()
    backend = registry(os.getpid()).create(options)
    allow_monitored_barrier()
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        load().abort_futures_on_interrupt()
    return backend
