"""Makes the backend of each new process group, in a world that is already there if one will do."""

import functools
import inspect
import os
import signal
import threading
import weakref
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch._C._distributed_c10d import DebugLevel, PrefixStore, Store, TCPStore, get_debug_level
from torch.distributed import distributed_c10d

from tutti import _native
from tutti._exit import SHORT_WAIT_SECONDS, Ending, at_exit
from tutti_torch import switch
from tutti_torch.build import load
from tutti_torch.flight_recorder import start_recording
from tutti_torch.gloo_class import is_tutti
from tutti_torch.patches import patch_pytorch
from tutti_torch.process_group import around, backend_of

# Whose pg_options may reach Tutti. Its own hold only what PyTorch also passes as arguments.
SHARED_PG_OPTIONS = ("tutti", "nccl", "xccl")

# The subgroups that opened a world, by the default group that gives their global ranks a meaning.
# One serves only until it is destroyed, which all of its ranks do at the same point, so they all
# choose alike.
founders: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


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


def network(store: Store, world_size: int) -> object:
    one_host = torchrun_started_all_here(store, world_size)
    like_gloo = switch.is_on() and not one_host and not os.getenv("TUTTI_IFNAME", "").strip()
    return load().Network(one_host, os.getenv("GLOO_SOCKET_IFNAME", "") if like_gloo else "")


def leave(ending: Ending) -> None:
    backend = load()
    daemons = {thread.native_id or -1 for thread in threading.enumerate() if thread.daemon}
    backend.close_at_exit(ending in (Ending.FAILURE, Ending.IMMEDIATE), daemons)
    if ending is Ending.UNKNOWN:
        for world in backend.finish_work(timedelta(seconds=SHORT_WAIT_SECONDS)):
            _native.finalize_at_exit(world)
    elif ending is not Ending.IMMEDIATE:
        backend.finish_work(None)


@functools.cache
def prepare_process(pid: int) -> None:
    """A forked child starts afresh."""
    start_recording(load())
    patch_pytorch()
    founders.clear()
    at_exit(leave)


def prepared() -> Any:
    """The backend's module, in a process that is ready for a new group."""
    prepare_process(os.getpid())
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        load().abort_futures_on_interrupt()
    return load()


def open_backend(
    store: Store,
    rank: int,
    size: int,
    name: str,
    timeout: timedelta,
    *,
    reconfigurable: bool = False,
    job_size: int | None = None,
) -> Any:
    """A backend with a new world, which needs no default group."""
    module = prepared()
    opener = module.Reconfigurable.open if reconfigurable else module.open
    return opener(store, rank, size, name, timeout, network(store, job_size or size))


def create_subgroup(options: Any) -> Any:
    default, ranks = dist.group.WORLD, list(options.global_ranks_in_group)
    name, timeout = options.group_id, options.timeout
    prepared()
    if (everyone := backend_of(default)) and everyone.is_open():
        return everyone.join(ranks, name, timeout)

    founders[default] = [founder for founder in founders.get(default, ()) if founder.is_open()]
    for founder in founders[default]:
        places = {rank: place for place, rank in enumerate(founder.options.global_ranks_in_group)}
        if all(rank in places for rank in ranks):
            return founder.join([places[rank] for rank in ranks], name, timeout)

    backend = open_backend(
        options.store, options.group_rank, len(ranks), name, timeout, job_size=dist.get_world_size()
    )
    backend.options.global_ranks_in_group = ranks
    founders[default].append(backend)
    return backend


def check_pg_options(pg_options: object) -> None:
    """With "cpu:tutti,cuda:nccl", PyTorch hands NCCL's options to both backends."""
    if pg_options is not None and getattr(pg_options, "backend", "") not in SHARED_PG_OPTIONS:
        raise ValueError(
            f"Tutti takes no pg_options, and got a {type(pg_options).__qualname__}; pass "
            "timeout= for the timeout, and set the TUTTI_* variables for the rest"
        )


def create_backend(options: Any, pg_options: object) -> Any:
    check_pg_options(pg_options)
    if options.global_ranks_in_group:
        return create_subgroup(options)
    # Frameworks also make groups with ranks of their own, beside the default group.
    return open_backend(
        options.store,
        options.group_rank,
        options.group_size,
        "world" if options.group_id == "0" else options.group_id,
        options.timeout,
        reconfigurable=getattr(options, "enable_reconfigure", False),
    )


def callers_variables() -> dict[str, Any]:
    """PyTorch does not tell a backend's factory which other backends the group will have."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "_new_process_group_helper":
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


def create_for_pytorch(options: Any, pg_options: object) -> object:
    """Returns a whole ProcessGroup if Tutti is its only backend, so that it has Tutti's name."""
    given = is_tutti(pg_options)  # by tutti_torch.elastic, which has no store to meet through
    backend: Any = pg_options if given else create_backend(options, pg_options)
    caller = callers_variables()
    by_device = caller["backend_config"].get_device_backend_map() if caller else {}
    if set(by_device.values()) != {"tutti"}:
        return backend

    if get_debug_level() == DebugLevel.DETAIL and not given:
        backend = distributed_c10d._create_process_group_wrapper(
            backend,
            options.group_id,
            options.store,
            options.group_rank,
            options.group_size,
            options.timeout,
        )
    devices = ("cpu", "cuda") if caller["backend"] == "tutti" else by_device
    group = around(backend, caller["prefix_store"], devices)
    group.bound_device_id = caller["device_id"]
    return group
