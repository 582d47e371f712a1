"""A communication hook for DistributedDataParallel that compresses gradients between hosts."""

from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket

from tutti._options import Compression, compression_number, truth
from tutti_torch.process_group import backend_of


class CompressionState:
    """The settings of `compression_hook` for one model, and what rounding has left out so far.

    `process_group` is the one that DistributedDataParallel was given, or None for the default.
    """

    def __init__(
        self,
        compression: Compression = "int8",
        process_group: dist.ProcessGroup | None = None,
        error_feedback: bool = True,
    ) -> None:
        self.compression = compression_number(compression)
        self.process_group = process_group
        self.error_feedback = truth("error_feedback", error_feedback)
        # By bucket, with the ids of its parameters, since DDP may assign them to buckets anew.
        self.residuals: dict[int, tuple[list[int], torch.Tensor]] = {}

    def backend(self) -> Any:
        group = self.process_group or dist.distributed_c10d._get_default_group()
        backend = backend_of(group)
        if backend is None:
            raise ValueError(
                'compression_hook needs the backend "tutti", and the process group has '
                f'"{dist.get_backend(group)}"'
            )
        return backend

    def take_residual(self, bucket: GradBucket) -> tuple[list[int], torch.Tensor]:
        parameters = [id(parameter) for parameter in bucket.parameters()]
        earlier = self.residuals.pop(bucket.index(), None)
        if earlier and earlier[0] == parameters:
            return earlier
        return parameters, torch.zeros_like(bucket.buffer(), device="cpu")


def compression_hook(
    state: CompressionState, bucket: GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Averages a bucket. One that is not dense float32 is averaged without compression."""
    gradients, index = bucket.buffer(), bucket.index()
    backend = state.backend()
    kept = None
    if gradients.is_sparse or gradients.dtype != torch.float32:
        gradients.div_(dist.get_world_size(state.process_group))
        work = dist.all_reduce(gradients, group=state.process_group, async_op=True)
    else:
        kept = state.take_residual(bucket) if state.error_feedback else None
        work = backend.average_compressed(gradients, kept and kept[1], state.compression)

    def finish(done: torch.futures.Future[list[torch.Tensor]]) -> torch.Tensor:
        (average,) = done.value()  # raises after a failure, which leaves the residual undefined
        if kept:
            state.residuals[index] = kept
        return average

    future: torch.futures.Future[torch.Tensor] = work.get_future().then(finish)
    return future
