"""Data-parallel training that goes on when a rank dies, and takes it back when it starts again.

    model = ElasticDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in model.steps(1000, optimizer):
        with model.attempt():
            ...    # an ordinary step

Steps need no agreement. After a fault, the rank that has come furthest has a state that is right,
and the ranks that are behind it take that state.
"""

import contextlib
import copy
import importlib
import logging
import sys
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch._C._distributed_c10d import HashStore
from torch.distributed import distributed_c10d
from torch.nn.parallel import DistributedDataParallel

from tutti_torch.groups import prepared
from tutti_torch.process_group import backend_of
from tutti_torch.training_state import Stateful, TrainingState

# Failures in a row with no change of members. They then come from the program, as with a deadlock.
FAILURES_MAX = 10

# What a rank has when the ranks compare their states.
NO_STATE, OWN_STATE, SHARED_STATE = range(3)

log = logging.getLogger(__name__)


class ElasticDataParallel(nn.Module):
    """Takes the place of both init_process_group and DistributedDataParallel.

    `timeout` limits init, each collective and a recovery; the default is TUTTI_TIMEOUT. The other
    keywords are those of DistributedDataParallel.
    """

    def __init__(self, module: nn.Module, timeout: timedelta | None = None, **ddp: Any) -> None:
        super().__init__()
        if refused := ddp.keys() & {"process_group", "device_mesh", "init_sync"}:
            raise TypeError(f"ElasticDataParallel takes no {min(refused)}, as it makes its own")
        if timeout is not None and timeout < timedelta(milliseconds=1):
            raise ValueError(f"timeout is {timeout}; it must be at least 1 ms, or None")
        self.module = module
        self._job = Job(module, timeout, ddp)

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        """Outside an attempt it runs the module alone, without communication."""
        job = self._job
        if job.ddp and job.attempting:
            return job.ddp(*inputs, **keywords)
        if job.state and torch.is_grad_enabled():
            raise RuntimeError("a training step must be inside `with model.attempt():`")
        return self.module(*inputs, **keywords)

    def steps(self, stop: int, *state: Stateful, start: int = 0) -> Iterator[int]:
        """Joins the job, and yields the number of the step to do, until step `stop` is next.

        `state` is the optimizers, and whatever else a step changes, such as a scheduler. During
        the loop and after it, the default process group has the job's current members.
        """
        return self._job.steps(stop, state, start)

    def attempt(self) -> contextlib.AbstractContextManager[None]:
        """Goes around each step. A fault ends the block without an exception."""
        return self._job.attempt()

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        return self._job.ddp.no_sync() if self._job.ddp else contextlib.nullcontext()

    def register_comm_hook(self, state: object, hook: Callable[..., Any]) -> None:
        """Call it before the loop. A state that holds a process group must hold None.

        Each new group starts from a copy of `state`, since a new member has nothing else.
        """
        self._job.comm_hook = state, hook


class Job:
    """This process's part in the elastic job."""

    def __init__(self, module: nn.Module, timeout: timedelta | None, ddp: dict[str, Any]) -> None:
        self.module, self.timeout, self.ddp_options = module, timeout, ddp
        self.comm_hook: tuple[object, Callable[..., Any]] | None = None
        self.backend: Any = None
        self.ddp: Any = None
        self.state: TrainingState | None = None
        self.holds = NO_STATE
        self.attempting = False
        self.failures = 0
        # Once this process is a member, the others would have to wait for these.
        importlib.import_module("torch._dynamo")
        prepared()

    def steps(self, stop: int, parts: tuple[Stateful, ...], start: int) -> Iterator[int]:
        if self.backend or dist.is_initialized():
            raise RuntimeError(
                "steps() makes the default process group, so call it once, for the whole of the "
                "training, and do not call init_process_group"
            )
        self.state = state = TrainingState(self.module, parts, start)
        try:
            self.install(prepared().Elastic.open(self.timeout or timedelta()))
            self.holds = NO_STATE if self.backend.joined_late() else OWN_STATE
            while True:
                if self.succeeds(self.share_state):
                    yield from self.steps_in_this_group(state, stop)
                    if state.step >= stop and self.succeeds(dist.barrier):
                        return
                self.recover()
        finally:
            state.close()
            self.drop_ddp()
            self.state = None

    def steps_in_this_group(self, state: TrainingState, stop: int) -> Iterator[int]:
        self.ddp = DistributedDataParallel(self.module, init_sync=False, **self.ddp_options)
        if self.comm_hook:
            hook_state, hook = self.comm_hook
            self.ddp.register_comm_hook(copy.deepcopy(hook_state), hook)
        while state.step < stop and not self.backend.changed():
            state.begin_step()
            yield state.step
            if state.failed:
                state.undo_step()
                return
            state.end_step()
            self.failures = 0

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        if not self.state:
            raise RuntimeError("attempt() must be inside `for step in model.steps(...):`")
        self.attempting = True
        try:
            yield
        except RuntimeError as error:
            self.absorb(error)
            self.state.failed = True
        finally:
            self.attempting = False

    def succeeds(self, communicate: Callable[[], object]) -> bool:
        try:
            communicate()
        except RuntimeError as error:
            self.absorb(error)
            return False
        return True

    def absorb(self, error: RuntimeError) -> None:
        """Raises the error again, unless it comes from a fault that a recovery can remove."""
        subgroup_failed = isinstance(error, dist.DistError) and self.backend.changed()
        self.failures += 1
        if not (self.backend.can_recover() or subgroup_failed) or self.failures > FAILURES_MAX:
            raise error
        log.info("recovering from: %s", error)

    def recover(self) -> None:
        self.drop_ddp()
        groups = [backend_of(group) for group in distributed_c10d._world.pg_map]
        for backend in groups:
            if backend and backend is not self.backend and backend.is_open():
                backend.revoke()
                backend.abort()
        lost, before = self.backend.lost_ranks(), self.backend.size()
        self.install(self.backend.recover())
        if lost or self.backend.size() != before:
            self.failures = 0
        if self.backend.rank() == 0:
            log.warning(
                "tutti: the job goes on with %d ranks; it had %d%s",
                *(self.backend.size(), before, f", and lost {lost}" if lost else ""),
            )

    def install(self, backend: Any) -> None:
        """Makes it the default process group. Each init would add a prefix to tracebacks."""
        hook = sys.excepthook
        if dist.is_initialized():
            dist.destroy_process_group()
        dist.init_process_group(
            "tutti",
            store=HashStore(),
            rank=backend.rank(),
            world_size=backend.size(),
            timeout=backend.options._timeout,
            pg_options=backend,
        )
        self.backend, sys.excepthook = backend, hook

    def drop_ddp(self) -> None:
        """A new member cannot know the order of the old one's buckets, so all start afresh."""
        if self.ddp:
            self.ddp._remove_autograd_hooks()
            self.module.zero_grad()
        self.ddp = None

    def share_state(self) -> None:
        assert self.state
        mine = (self.holds, *self.state.progress())
        gathered = [torch.zeros(3, dtype=torch.int64) for _ in range(dist.get_world_size())]
        dist.all_gather(gathered, torch.tensor(mine))
        standings = [tuple(each.tolist()) for each in gathered]
        best = max(standings)
        if best[0] == NO_STATE:
            raise RuntimeError("every process that had the training's state is gone")
        if best[0] == OWN_STATE or min(standings) < best:
            self.broadcast_state(standings.index(best), needed=mine < best or best[0] == OWN_STATE)
        self.holds = SHARED_STATE

    def broadcast_state(self, source: int, needed: bool) -> None:
        """The state changes only once all of it has arrived."""
        assert self.state
        if dist.get_rank() == source:
            data = self.state.serialize()
            dist.broadcast(torch.tensor(len(data)), source)
            dist.broadcast(data, source)
            return
        dist.broadcast(size := torch.tensor(0), source)
        received = bytearray(int(size))
        dist.broadcast(torch.frombuffer(received, dtype=torch.uint8), source)
        if needed:
            self.state.deserialize(received)
