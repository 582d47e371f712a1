"""Makes a Tutti group wherever the program asks for a Gloo group.

Python code still reads the name "gloo" from such a group, since frameworks test for it. PyTorch's
C++ code must not: it would take the backend for a ProcessGroupGloo, and read that class's fields.
"""

import functools
import inspect
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch._C._distributed_c10d import Store
from torch.distributed import distributed_c10d

from tutti_torch.gloo_class import stand_in

c10d: Any = distributed_c10d


def with_tutti(backend: str) -> str | None:
    """The backend string with Tutti in place of Gloo, or None if it selects no Gloo."""
    by_device = c10d.BackendConfig(backend).get_device_backend_map()
    if "gloo" not in by_device.values():
        return None
    if backend.lower() == "gloo":
        return "tutti"
    return ",".join(
        f"{device}:{'tutti' if name == 'gloo' else name}" for device, name in by_device.items()
    )


def replace_in_new_groups() -> None:
    """init_process_group, new_group and the frameworks' own variants all call this helper."""
    original = c10d._new_process_group_helper
    signature = inspect.signature(original)

    @functools.wraps(original)
    def new_group(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments
        asked = given["backend"]
        if not (replacement := with_tutti(asked)):
            return original(**given)
        given["backend"] = replacement
        if getattr(given.get("backend_options"), "backend", "") == "gloo":
            given["backend_options"] = None  # as PyTorch ignores them for Gloo
        group, store = original(**given)
        if group in c10d._world.pg_map:
            c10d._world.pg_map[group] = asked, store
            c10d._world.pg_backend_config[group] = str(c10d.BackendConfig(asked))
        return group, store

    c10d._new_process_group_helper = new_group


def construct(
    store: Store,
    rank: int,
    size: int,
    timeout: Any = None,
    enable_reconfigure: bool = False,
    options: Any = None,
) -> object:
    """Takes the arguments of ProcessGroupGloo, whose fourth is a timeout or Gloo's options."""
    from tutti_torch.groups import open_backend

    given = options or timeout or c10d.default_pg_timeout
    limit = given if isinstance(given, timedelta) else given._timeout
    return open_backend(store, rank, size, "world", limit, reconfigurable=enable_reconfigure)


def replace_in_groups_made_by_hand() -> None:
    """Some libraries construct a ProcessGroupGloo, and register it in a ProcessGroup."""
    vars(dist)["ProcessGroupGloo"] = c10d.ProcessGroupGloo = stand_in(construct)
    group_class = c10d.ProcessGroup
    register, set_default = group_class._register_backend, group_class._set_default_backend

    def not_gloo(kind: object) -> object:
        return group_class.BackendType.CUSTOM if kind == group_class.BackendType.GLOO else kind

    def _register_backend(self: Any, device: Any, backend_type: Any, backend: Any = None) -> None:
        register(self, device, not_gloo(backend_type), backend)

    def _set_default_backend(self: Any, backend_type: Any) -> None:
        set_default(self, not_gloo(backend_type))

    group_class._register_backend = _register_backend
    group_class._set_default_backend = _set_default_backend


@functools.cache
def replace_gloo() -> None:
    replace_in_new_groups()
    if dist.is_gloo_available():
        replace_in_groups_made_by_hand()


def is_on() -> bool:
    return bool(replace_gloo.cache_info().currsize)
