"""ElasticDataParallel. Whatever dies and whenever, the result is that of an undisturbed run."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch._dynamo  # here once, since the first optimizer of every rank would import it
import torch.distributed as dist
from ranks import PATIENCE, die, eventually, on_ranks, run_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook import PowerSGDState, powerSGD_hook

from tutti_torch.elastic import FAILURES_MAX, ElasticDataParallel

STEPS, BATCH, SIZE = 12, 12, 3
ROOT = Path(__file__).parents[2]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).double()
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, inputs):
        self.calls += 1
        return self.layers(inputs)


class Training:
    def __init__(self, seed=0):
        torch.manual_seed(seed)
        self.network = Network()
        self.optimizer = torch.optim.Adam(self.network.parameters(), lr=0.1)
        self.scheduler = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.9)

    def step(self, model, step, rank=0, size=1, at=lambda point: None):
        rows = torch.randn(BATCH, 4, generator=torch.Generator().manual_seed(step)).double()
        self.optimizer.zero_grad()
        loss = (model(rows[rank::size]) - rows[rank::size].sum(1, True)).square().mean()
        at("backward")
        if step % 2:
            self.optimizer.step(loss.backward)
        else:
            loss.backward()
            self.optimizer.step()
        at("updated")
        if dist.is_initialized():
            dist.all_reduce(loss.detach())
        self.scheduler.step()
        at("end")

    def result(self):
        tensors = [*self.network.state_dict().values()]
        tensors += [value for state in self.optimizer.state.values() for value in state.values()]
        numbers = torch.cat([tensor.double().flatten() for tensor in tensors]).tolist()
        return [*numbers, self.scheduler.last_epoch, self.optimizer.param_groups[0]["lr"]]


def undisturbed(_):
    training = Training()
    for step in range(STEPS):
        training.step(training.network, step)
    return training.result()


def run_job(processes, body):
    """Process n has the environment of rank n % SIZE."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]

    def in_job(me):
        os.environ |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
        os.environ |= {"RANK": str(me.rank % SIZE), "WORLD_SIZE": str(SIZE)}
        return body(me)

    return run_ranks(processes, in_job)


def train(me, at, **options):
    """`at` is called with the model, the step and the point in it."""
    training = Training(seed=me.rank)  # all start with rank 0's weights
    model = ElasticDataParallel(training.network, **options)
    for step in model.steps(STEPS, training.optimizer, training.scheduler):
        with model.attempt():
            rank, size = dist.get_rank(), dist.get_world_size()
            training.step(model, step, rank, size, lambda point, step=step: at(model, step, point))
    return training.result(), dist.get_world_size()


def check(results, size):
    survivors = [result for result in results if result]
    assert survivors == [(survivors[0][0], size)] * size
    assert survivors[0][0] == pytest.approx(run_ranks(1, undisturbed)[0], rel=1e-9, abs=1e-12)


@pytest.mark.parametrize(
    ("victim", "when"),
    [(0, (2, "backward")), (2, (3, "backward")), (0, (2, "updated")), (1, (3, "updated"))],
)
def test_a_rank_dies_and_comes_back_and_no_step_is_lost_or_applied_twice(victim, when):
    def body(me):
        def at(model, step, reached):
            if (me.rank, step, reached) == (victim, *when):
                die()
            if (step, reached, dist.get_world_size()) == (7, "backward", SIZE - 1):
                (me.folder / "restart").touch()
                eventually(model._job.backend.changed)

        if me.rank >= SIZE:
            if me.rank % SIZE != victim:
                return None
            eventually((me.folder / "restart").exists)
        return train(me, at)

    check(run_job(SIZE + victim + 1, body), SIZE)


@pytest.mark.parametrize("point", ["backward", "end"])
def test_a_rank_dies_in_the_last_step(point):
    def body(me):
        return train(me, lambda _, *now: (me.rank, *now) == (0, STEPS - 1, point) and die())

    check(run_job(SIZE, body), SIZE - 1)


def test_a_step_that_only_some_ranks_finish():
    def body(me):
        def at(model, step, point):
            if (me.rank, step, point) == (0, 4, "end") and not failed:
                failed.append(dist.irecv(torch.zeros(1), 1))
                model._job.backend.revoke()
                failed[0].wait()

        failed = []
        return train(me, at)

    check(run_job(SIZE, body), SIZE)


def test_a_scaler_and_buffers_that_change_their_shape_are_put_back():
    def body(me):
        network = nn.Linear(1, 1)
        for name, buffer in (
            ("grown", torch.zeros(0)),
            ("resized", torch.zeros(0)),
            ("late", None),
        ):
            network.register_buffer(name, buffer, persistent=False)
        model = ElasticDataParallel(network, broadcast_buffers=False)
        optimizer, scaler = torch.optim.SGD(model.parameters()), torch.amp.GradScaler("cpu")
        for step in model.steps(3, optimizer, scaler):
            with model.attempt():
                assert (network.late is None) == (step < 2)
                network.grown = torch.cat([network.grown, torch.ones(1)])
                network.resized.resize_(len(network.resized) + 1)
                network.late = torch.ones(1) if step else None
                scaler.scale(model(torch.ones(1))).backward()
                scaler.step(optimizer)
                if (me.rank, step) == (2, 1):
                    die()
                dist.barrier()
                scaler.update()
        return len(network.grown), len(network.resized)

    assert run_job(SIZE, body) == [(3, 3), (3, 3), None]


def test_a_hook_with_a_state_starts_again_when_a_rank_comes_back():
    def body(me):
        if me.rank == SIZE:
            eventually((me.folder / "restart").exists)
        model = ElasticDataParallel(nn.Linear(32, 32))
        model.register_comm_hook(PowerSGDState(None, start_powerSGD_iter=2), powerSGD_hook)
        optimizer = torch.optim.SGD(model.parameters())
        for step in model.steps(STEPS, optimizer):
            with model.attempt():
                if (me.rank, step) == (0, 1):
                    die()
                if (step, dist.get_world_size()) == (6, SIZE - 1):
                    (me.folder / "restart").touch()
                    eventually(model._job.backend.changed)
                model(torch.randn(32)).sum().backward()
                optimizer.step()
        return model.module.weight.sum().item(), dist.get_world_size()

    _, *results = run_job(SIZE + 1, body)
    assert results == [(results[0][0], SIZE)] * SIZE


def test_a_rank_that_hangs_is_evicted():
    def body(me):
        def at(model, step, point):
            if (step, point) == (2, "backward") and dist.get_world_size() == SIZE:
                if me.rank == 1:
                    eventually((me.folder / "done").exists)
                    die()
                dist.group.WORLD.set_timeout(timedelta(milliseconds=50))

        me.meet()
        result = train(me, at, timeout=timedelta(seconds=2))
        (me.folder / "done").touch()
        return result

    check(run_job(SIZE, body), SIZE - 1)


@on_ranks(1, contextlib.nullcontext)
def test_the_programs_own_errors_are_raised(me):
    def attempts(action):
        model, count = ElasticDataParallel(nn.Linear(1, 1)), 0
        with pytest.raises(RuntimeError) as caught:
            for _ in model.steps(3, torch.optim.SGD(model.parameters())):
                count += 1
                action(model)
        dist.destroy_process_group()
        return count, str(caught.value)

    def wrong_shape(model):
        with model.attempt():
            model(torch.ones(2))

    def deadlock(model):
        with model.attempt():
            dist.group.WORLD.set_timeout(timedelta(milliseconds=1))
            dist.recv(torch.zeros(1))

    for action, count, words in (
        (wrong_shape, 1, "cannot be multiplied"),
        (deadlock, FAILURES_MAX + 1, "timed out"),
        (lambda model: model(torch.ones(1)), 1, "must be inside `with model.attempt"),
    ):
        made, message = attempts(action)
        assert made == count and words in message


@on_ranks(1, contextlib.nullcontext)
def test_what_cannot_be_kept_right_is_refused(me):
    model = ElasticDataParallel(nn.Linear(1, 1))
    for state, words in (
        ((), "has no optimizer"),
        ((5,), "needs state_dict"),
        ((torch.optim.LBFGS(model.parameters()),), "half done"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            next(model.steps(1, *state))
    dist.init_process_group("tutti", me.url, rank=0, world_size=1)
    with pytest.raises(RuntimeError, match="do not call init_process_group"):
        next(model.steps(1, torch.optim.SGD(model.parameters())))


@pytest.mark.skipif(os.environ.get("TUTTI_TEST_FULL") != "1", reason="it needs TUTTI_TEST_FULL=1")
def test_the_example_learns_although_rank_0_is_killed():
    command = [sys.executable, "-m", "tutti", "run", "--restart", "-n", "3", sys.executable]
    command += [ROOT / "examples/elastic/train.py", "--steps", "500"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        try:
            os.kill(int(job.stdout.readline().split()[-1]), signal.SIGKILL)
            output, _ = job.communicate(timeout=2 * PATIENCE)
        finally:
            job.terminate()
    assert float(re.search(r"([\d.]+)% of the test", output)[1]) > 84
