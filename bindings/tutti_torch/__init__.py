"""Tutti as a backend of torch.distributed, under the name "tutti".

Every `import torch` imports this and calls `register`, so the library is loaded only at first use.
"""

import os
import re

OLDEST_TORCH = (2, 11)
SWITCH = "TUTTI_REPLACE_GLOO"
ON, OFF = ("on", "1", "true", "yes"), ("off", "0", "false", "no", "")


def is_supported() -> bool:
    import torch

    return tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) >= OLDEST_TORCH


def check_version() -> None:
    """Comes before the other modules are imported, since they use what an old PyTorch lacks."""
    import torch

    if not is_supported():
        oldest = ".".join(map(str, OLDEST_TORCH))
        raise RuntimeError(
            f"Tutti's backend needs PyTorch {oldest} or later, and this is {torch.__version__}."
        )


def register() -> None:
    import torch.distributed as dist

    def create(options: object, pg_options: object) -> object:
        check_version()
        from tutti_torch.groups import create_for_pytorch

        return create_for_pytorch(options, pg_options)

    switch = os.environ.get(SWITCH, "")
    if switch.strip().lower() not in ON + OFF:
        raise ValueError(f"{SWITCH} is {switch!r}; it must be on or off")
    if not dist.is_available():
        return
    dist.Backend.register_backend("tutti", create, extended_api=True, devices=["cpu", "cuda"])
    if is_supported():
        from tutti_torch.early_patches import patch_early

        patch_early()
    if switch.strip().lower() in ON:
        check_version()
        from tutti_torch.switch import replace_gloo

        replace_gloo()


def lost_ranks(group: object = None) -> list[int]:
    """The ranks of a process group, by default the default one, that this rank knows to be gone.

    They are numbered as in that group, which is what dist.shrink_group takes.
    """
    import torch.distributed as dist

    from tutti_torch.process_group import backend_of

    if not (backend := backend_of(group or dist.group.WORLD)):
        raise ValueError("lost_ranks needs a process group whose backend is Tutti")
    return list(backend.lost_ranks())
