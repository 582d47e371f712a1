"""Between PyTorch's ProcessGroup and the Tutti backend in it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch._C._distributed_c10d import Store

from tutti_torch.build import load
from tutti_torch.gloo_class import is_tutti


def around(backend: Any, store: Store, devices: Iterable[str] = ("cpu", "cuda")) -> Any:
    """A ProcessGroup that has only this backend, and is called "tutti"."""
    group = load().process_group(store, backend.rank(), backend.size())
    for device in devices:
        group._register_backend(torch.device(device), group.BackendType.CUSTOM, backend)
    group._set_default_backend(group.BackendType.CUSTOM)
    return group


def backend_of(group: Any) -> Any:
    """The group's Tutti backend, or None."""
    for device in getattr(group, "_device_types", ()):
        backend = group._get_backend(device)
        backend = getattr(backend, "wrapped_pg", backend)  # with TORCH_DISTRIBUTED_DEBUG=DETAIL
        if is_tutti(backend):
            return backend
    return None
