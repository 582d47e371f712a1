"""Extends to Tutti what PyTorch's Python code does only for Gloo.

The process's first Tutti group applies these. They change nothing for other backends.
"""

import functools
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from tutti_torch import switch
from tutti_torch.gloo_class import is_tutti, stand_in
from tutti_torch.process_group import around, backend_of

c10d: Any = distributed_c10d


def allow_later_timeouts() -> None:
    """In older releases, _set_pg_timeout skips a CPU backend that is no ProcessGroupGloo."""
    if dist.is_gloo_available() and not switch.is_on():
        c10d.ProcessGroupGloo = stand_in()


def keep_sharded_tensors_on_cpu() -> None:
    """ShardedTensor takes a backend that is not called gloo for a GPU's. It asks whether the
    backend supports CUDA, and on a rank without shards, it asks for the private name."""
    original = c10d.ProcessGroup._get_backend_name

    def _get_backend_name(self: Any) -> str:
        name: str = original(self)
        return "gloo" if name == "tutti" else name

    c10d.ProcessGroup._get_backend_name = _get_backend_name
    if not torch.cuda.device_count():
        c10d.Backend.backend_capability["tutti"] = ["cpu"]


def register_shrunk_groups() -> None:
    """PyTorch would register the shrunk backend as Gloo's and for one device only. It would also
    connect to the store again, whose server may have been the rank that is gone."""
    original = c10d._create_shrunk_process_group

    @functools.wraps(original)
    def create(backend: Any, ranks: list[int], old: dict[str, Any], is_default: bool) -> Any:
        if not is_tutti(backend):
            return original(backend, ranks, old, is_default)
        # PyTorch has taken the excluded ranks for global ones, and registers this list next.
        ranks[:] = range(backend.size()) if is_default else backend.options.global_ranks_in_group
        backend.options.global_ranks_in_group = [] if is_default else ranks
        name = old["new_group_name"]
        group = around(backend, c10d.PrefixStore(f"{name}/", old["store"]))
        group.bound_device_id = old["bound_device_id"]
        group._set_group_name(name)
        group._set_group_desc(f"{old['original_group_name']}:shrunk")
        return group

    c10d._create_shrunk_process_group = create


def revoke_subgroups_with_the_default() -> None:
    """Shrinking the default group destroys the others, in which survivors may still be waiting."""
    original = c10d._destroy_all_other_groups

    @functools.wraps(original)
    def destroy(exclude_group: Any = None) -> None:
        if (default := backend_of(exclude_group)) and default.was_revoked():
            for backend in map(backend_of, c10d._world.pg_map):
                if backend and backend.is_open():
                    backend.revoke()
        original(exclude_group)

    c10d._destroy_all_other_groups = destroy


@functools.cache
def patch_pytorch() -> None:
    allow_later_timeouts()
    keep_sharded_tensors_on_cpu()
    register_shrunk_groups()
    revoke_subgroups_with_the_default()
