"""Makes the backend of each new process group, in a world that is already there if one will do."""

import functools
import os
import signal
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, TCPStore
from torch.distributed import distributed_c10d

from tutti import _native
from tutti._exit import SHORT_WAIT_SECONDS, Ending, at_exit
from tutti_torch.build import load

# Whose pg_options may reach Tutti. Its own hold only what PyTorch also passes as arguments.
SHARED_PG_OPTIONS = ("tutti", "nccl", "xccl")


class Registry:
    """This process's worlds."""

    def __init__(self) -> None:
        # The groups that opened a world, with their global ranks. One serves only until it is
        # destroyed, which all of its ranks do at the same point, so they all choose alike.
        self.founders: list[tuple[Any, list[int]]] = []
        at_exit(leave)

    def create(self, options: Any) -> Any:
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
            one_host = torchrun_started_all_here(
                options.store, dist.get_world_size() if ranks else size
            )
            backend = load().open(options.store, rank, size, name, timeout, one_host)
            self.founders.append((backend, ranks or list(range(size))))
        return backend


def torchrun_started_all_here(store: Any, world_size: int) -> bool:
    """Whether the store is torchrun's own, and it has started the whole job on this host."""
    while isinstance(store, PrefixStore):
        store = store.underlying_store
    return (
        isinstance(store, TCPStore)
        and (store.host, str(store.port)) == (os.getenv("MASTER_ADDR"), os.getenv("MASTER_PORT"))
        and os.getenv("LOCAL_WORLD_SIZE") == os.getenv("WORLD_SIZE") == str(world_size)
        and not os.getenv("TUTTI_IFNAME", "").strip()
    )


def leave(ending: Ending) -> None:
    backend = load()
    backend.close_at_exit(ending in (Ending.FAILURE, Ending.IMMEDIATE))
    if ending is Ending.UNKNOWN:
        for world in backend.finish_work(timedelta(seconds=SHORT_WAIT_SECONDS)):
            _native.finalize_at_exit(world)
    elif ending is not Ending.IMMEDIATE:
        backend.finish_work(None)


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


def check_pg_options(pg_options: object) -> None:
    """With "cpu:tutti,cuda:nccl", PyTorch hands NCCL's options to both backends."""
    if pg_options is not None and getattr(pg_options, "backend", "") not in SHARED_PG_OPTIONS:
        raise ValueError(
            f"Tutti takes no pg_options, and got a {type(pg_options).__qualname__}; pass "
            "timeout= for the timeout, and set the TUTTI_* variables for the rest"
        )


def create_backend(options: object, pg_options: object) -> object:
    check_pg_options(pg_options)
    load()
    backend = registry(os.getpid()).create(options)
    allow_monitored_barrier()
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        load().abort_futures_on_interrupt()
    return backend
