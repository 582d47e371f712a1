"""Tutti as a process group of torchft."""

from datetime import timedelta

import torch.distributed as dist
from torch._C._distributed_c10d import Store
from torchft.process_group import ProcessGroupWrapper  # type: ignore[import-not-found, unused-ignore]

from tutti_torch.groups import open_backend, prepared
from tutti_torch.process_group import around


class ProcessGroupTutti(ProcessGroupWrapper):  # type: ignore[misc, unused-ignore]
    """Takes the place of torchft.ProcessGroupGloo."""

    def __init__(self, timeout: timedelta = timedelta(seconds=60)) -> None:
        super().__init__(timeout)
        prepared()  # which may compile, and so must not count against the timeout of a quorum

    def _create_pg(self, store: Store, rank: int, world_size: int) -> dist.ProcessGroup:
        backend = open_backend(store, rank, world_size, "torchft", self._timeout)
        backend.options.global_ranks_in_group = self._global_ranks or []
        group: dist.ProcessGroup = around(backend, store)
        return group

    def getBackendName(self) -> str:
        return "torchft-tutti"
