"""A stand-in for the class ProcessGroupGloo, for the code that names it."""

from collections.abc import Callable
from typing import Any

from torch._C import _distributed_c10d


def is_tutti(backend: object) -> bool:
    """It does not load the backend's module."""
    return type(backend).__module__ == "_tutti_backend"


def stand_in(construct: Callable[..., object] | None = None) -> type:
    """Tutti's backends count as its instances. Calling it calls `construct`, or else Gloo."""
    gloo = _distributed_c10d.ProcessGroupGloo

    class LikeGloo(type):
        def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
            return (construct or gloo)(*arguments, **keywords)

        def __instancecheck__(cls, backend: object) -> bool:
            return isinstance(backend, gloo) or is_tutti(backend)

        def __getattr__(cls, name: str) -> Any:
            return getattr(gloo, name)

    return LikeGloo(gloo.__name__, (), {"__module__": gloo.__module__})
