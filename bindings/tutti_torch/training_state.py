"""What a training loop changes, and how to undo a step that has failed or copy the whole of it.

Undoing a step copies neither the parameters nor the optimizers' state, which are large. Only an
optimizer changes those, and it needs no communication to do so. So an update that has been applied
stays, and when the step is repeated, that update is left out.
"""

import copy
import io
from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import nn
from torch.optim import Optimizer

# These communicate, or run the model, in the middle of an update.
UNSUPPORTED = ("LBFGS", "ZeroRedundancyOptimizer", "PostLocalSGDOptimizer")


class Stateful(Protocol):
    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> object: ...


def check(part: object) -> None:
    kind = type(part).__name__
    if not (hasattr(part, "state_dict") and hasattr(part, "load_state_dict")):
        raise TypeError(
            f"a {kind} is no part of the state: it needs state_dict and load_state_dict"
        )
    if any(base.__name__ in UNSUPPORTED for base in type(part).__mro__):
        raise TypeError(f"{kind} cannot be used, since a fault could leave its update half done")


class TrainingState:
    def __init__(self, module: nn.Module, parts: Sequence[Stateful], step: int) -> None:
        for part in parts:
            check(part)
        self.module, self.parts, self.step = module, parts, step
        self.optimizers = [part for part in parts if isinstance(part, Optimizer)]
        self.others = [part for part in parts if not isinstance(part, Optimizer)]
        if not self.optimizers:
            raise ValueError("the state has no optimizer; pass it, as in steps(1000, optimizer)")
        # For each optimizer, the updates of this step that count, and those of this attempt.
        self.applied = [0] * len(self.optimizers)
        self.attempted = [0] * len(self.optimizers)
        self.failed = False
        self.hooks = [each.register_step_pre_hook(self.before_update) for each in self.optimizers]
        self.hooks += [each.register_step_post_hook(self.after_update) for each in self.optimizers]

    def close(self) -> None:
        for hook in self.hooks:
            hook.remove()

    def before_update(
        self, optimizer: Optimizer, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        """To leave an update out, it clears the gradients, also those that a closure computes."""
        index = self.optimizers.index(optimizer)
        if not self.failed and self.attempted[index] >= self.applied[index]:
            return None
        closure = keywords.pop("closure", None) or next(iter(arguments[1:]), None)
        loss = closure() if closure else None
        optimizer.zero_grad()
        return arguments[:1], keywords | ({"closure": lambda: loss} if closure else {})

    def after_update(self, optimizer: Optimizer, *_: object) -> None:
        index = self.optimizers.index(optimizer)
        if not self.failed:
            self.attempted[index] += 1
            self.applied[index] = max(self.applied[index], self.attempted[index])

    def param_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def begin_step(self) -> None:
        self.attempted, self.failed = [0] * len(self.optimizers), False
        self.buffers = [
            (owner, name, buffer, None if buffer is None else buffer.clone())
            for owner in self.module.modules()
            for name, buffer in owner._buffers.items()
        ]
        self.saved = copy.deepcopy([part.state_dict() for part in self.others])
        self.settings = [
            {key: clone(value) for key, value in group.items() if key != "params"}
            for group in self.param_groups()
        ]

    def end_step(self) -> None:
        self.step += 1
        self.applied = [0] * len(self.optimizers)

    def undo_step(self) -> None:
        with torch.no_grad():
            for owner, name, buffer, saved in self.buffers:
                owner._buffers[name] = buffer  # the step may have replaced or resized it
                if buffer is not None and saved is not None:
                    if buffer.shape != saved.shape:
                        buffer.resize_(saved.shape)
                    buffer.copy_(saved)
        for part, state in zip(self.others, self.saved, strict=True):
            part.load_state_dict(state)
            getattr(part, "_per_optimizer_states", {}).clear()  # how far a GradScaler had come
        for group, settings in zip(self.param_groups(), self.settings, strict=False):
            group.update(settings)

    def progress(self) -> tuple[int, int]:
        """Ranks with the same progress have the same parameters."""
        return self.step, sum(self.applied)

    def serialize(self) -> torch.Tensor:
        states = [part.state_dict() for part in (self.module, *self.parts)]
        torch.save((self.step, self.applied, states), stream := io.BytesIO())
        return torch.frombuffer(stream.getbuffer(), dtype=torch.uint8)

    def deserialize(self, data: bytearray) -> None:
        step, applied, states = torch.load(io.BytesIO(data), "cpu", weights_only=False)
        if len(states) != 1 + len(self.parts):
            raise ValueError(
                f"this rank's state has {len(self.parts)} parts, and the job's {len(states) - 1}"
            )
        for part, state in zip((self.module, *self.parts), states, strict=True):
            part.load_state_dict(state)
        self.step, self.applied = step, applied


def clone(value: object) -> object:
    return value.clone() if isinstance(value, torch.Tensor) else value
