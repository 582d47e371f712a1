"""The switch that makes every Gloo group a Tutti group."""

import contextlib
import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from ranks import PATIENCE, on_ranks, run_ranks
from test_torch_groups import runtimes, summed
from test_torch_training import ddp, train
from torch.distributed import monitored_barrier
from torch_ranks import init, milliseconds

import tutti_torch


def switch_on(value=" On "):
    os.environ["TUTTI_REPLACE_GLOO"] = value
    tutti_torch.register()


def backend_name(group):
    return group._get_backend(torch.device("cpu")).name()


@pytest.mark.parametrize("backend", ["gloo", "GLOO", "cpu:gloo", "cpu:gloo,cuda:gloo", None])
def test_a_program_that_asks_for_gloo_gets_tutti_and_still_reads_gloo(backend):
    def body(me, switch):
        switch_on(switch)
        init(me, backend)
        groups = dist.group.WORLD, dist.new_group(), dist.new_group(backend="gloo")
        assert [summed(group) for group in groups] == [11] * 3
        assert set(map(backend_name, groups)) == {"tutti" if switch == "1" else "gloo"}
        assert runtimes() == int(switch)
        me.meet()
        return [(dist.get_backend(group), dist.get_backend_config(group)) for group in groups]

    assert run_ranks(2, lambda me: body(me, "1")) == run_ranks(2, lambda me: body(me, "0"))


@on_ranks(2, contextlib.nullcontext)
def test_ddp_and_a_monitored_barrier_that_was_imported_early(me):
    switch_on()
    init(me, "gloo", pg_options=dist.ProcessGroupGloo._Options())
    losses = train(ddp())
    assert losses[-1] < losses[0]
    monitored_barrier()
    if me.rank == 0:
        with pytest.raises(dist.DistBackendError, match="Rank 1 failed to pass monitoredBarrier"):
            monitored_barrier(timeout=milliseconds(20))
    me.meet()


@on_ranks(2, contextlib.nullcontext)
def test_a_group_that_is_put_together_by_hand(me):
    switch_on()
    store = dist.FileStore(str(me.folder / "store"))
    backend = dist.ProcessGroupGloo(store, me.rank, 2, timeout=milliseconds(1000 * PATIENCE))
    assert isinstance(backend, dist.ProcessGroupGloo) and backend.name() == "tutti"
    group = dist.ProcessGroup(store, me.rank, 2)
    group._set_default_backend(group.BackendType.GLOO)
    group._register_backend(torch.device("cpu"), group.BackendType.GLOO, backend)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1), process_group=group)
    model(torch.tensor([2.0 * me.rank])).backward()
    assert model.module.weight.grad == 1


@on_ranks(1, contextlib.nullcontext)
def test_gloos_interface_is_used_unless_tutti_has_its_own(me):
    switch_on()
    os.environ["GLOO_SOCKET_IFNAME"] = "absent0"
    me.size = 2
    with pytest.raises(dist.DistBackendError, match="absent0"):
        init(me, "gloo")
    os.environ["TUTTI_IFNAME"] = "absent1"
    with pytest.raises(dist.DistBackendError, match="absent1"):
        init(me, "gloo")


@on_ranks(1, contextlib.nullcontext)
def test_a_value_that_is_neither_on_nor_off_is_refused(me):
    with pytest.raises(ValueError, match="TUTTI_REPLACE_GLOO is 'tutti'; it must be on or off"):
        switch_on("tutti")


def test_the_run_command(tmp_path):
    def run(*command):
        command = [sys.executable, "-m", "tutti_torch", "run", *command]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    (script := tmp_path / "script.py").write_text("""
import sys, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
print(dist.group.WORLD.name(), *sys.argv[1:])""")
    assert run(script, "--help").stdout == "tutti --help\n"
    assert run("--", "sh", "-c", "echo $TUTTI_REPLACE_GLOO; exit 3").returncode == 3
    assert "absent cannot be run (No such file" in run("absent").stderr
    assert "COMMAND" in run().stderr
