"""What programs and PyTorch's own modules expect of Gloo, beyond the collectives."""

import contextlib
import json
import os
import pickle
import sqlite3
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import PATIENCE, eventually, on_ranks, run_ranks
from test_torch_groups import runtimes, summed
from torch._C._distributed_c10d import _dump_fr_trace_json
from torch.distributed import distributed_c10d as c10d
from torch.distributed import monitored_barrier
from torch.distributed._shard import sharded_tensor
from torch.distributed._shard.sharding_spec import ChunkShardingSpec
from torch.distributed.distributed_c10d import _set_pg_timeout
from torch_ranks import init, milliseconds, ranks, same

bare = contextlib.nullcontext
C = torch._C._distributed_c10d


class DatabaseStore(dist.Store):
    """It has only what Gloo needs, and SQLite refuses calls from another thread."""

    def __init__(self, path):
        super().__init__()
        self.database = sqlite3.connect(path, PATIENCE, isolation_level=None)
        self.database.execute("create table if not exists store (key primary key, value)")

    def find(self, key):
        return self.database.execute("select value from store where key = ?", [key]).fetchall()

    def set(self, key, value):
        self.database.execute("replace into store values (?, ?)", [key, value])

    def get(self, key):
        return self.find(key)[0][0]

    def wait(self, keys, timeout=None):
        eventually(lambda: all(map(self.find, keys)))


class DatabaseStoreWithCheck(DatabaseStore):
    def check(self, keys):
        return all(map(self.find, keys))


class DatabaseStoreWithStub(DatabaseStore):
    def check(self, keys):
        raise NotImplementedError


@pytest.mark.parametrize("kind", [DatabaseStore, DatabaseStoreWithCheck, DatabaseStoreWithStub])
def test_a_store_written_in_python(kind):
    def body(me):
        store = kind(me.folder / "database")
        for _ in range(2):
            dist.init_process_group("tutti", store=store, rank=me.rank, world_size=2)
            assert (summed(), summed(dist.new_group())) == (11, 11)
            dist.destroy_process_group()

    run_ranks(2, body)


@on_ranks(2, bare)
def test_a_python_stores_own_exception_reaches_the_caller(me):
    class Broken(dist.Store):
        def set(self, *_):
            raise OSError("the disk is full")

        check = set

    store = Broken()
    with pytest.raises(OSError, match="the disk is full"):
        dist.init_process_group("tutti", store=store, rank=me.rank, world_size=2)


@pytest.mark.parametrize("default", ["tutti", "gloo", None])
def test_a_group_of_two_jobs_leaves_each_jobs_own_groups_alone(default):
    """Ranks 0 and 1 are a trainer, and rank 2 a server. Inference engines make groups this way."""

    def body(me):
        def join_trainer(backend):
            url = f"file://{me.folder}/trainer"
            dist.init_process_group(backend, url, rank=me.rank, world_size=2)

        if default and me.rank < 2:
            join_trainer(default)
        if me.rank == 2:
            os.environ |= {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "1"}
            os.environ |= {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "1", "PMI_RANK": "0"}
        store, timeout = dist.FileStore(str(me.folder / "both")), timedelta(seconds=PATIENCE)
        both, _ = c10d._new_process_group_helper(
            3, 2 - me.rank, [], "tutti", store, group_name="weights", timeout=timeout
        )
        both.allreduce(total := torch.tensor(10**me.rank)).wait()
        assert total == 111
        if me.rank < 2:
            if not default:
                join_trainer("tutti")
            assert summed(dist.new_group([0, 1], backend="tutti")) == 11
        me.meet()

    run_ranks(3, body)


@ranks(2)
def test_a_timeout_that_is_set_later(me):
    other = dist.new_group()
    if me.rank == 0:
        receive = dist.irecv(torch.zeros(1), 1)
        _set_pg_timeout(milliseconds(30))
        _set_pg_timeout(milliseconds(40), other)
        for wait, limit in ((summed, 30), (receive.wait, 30), (lambda: summed(other), 40)):
            with pytest.raises(dist.DistBackendError, match=f"timed out after {limit} ms"):
                wait()
        assert other._get_backend(torch.device("cpu")).options._timeout == milliseconds(40)


@on_ranks(2, bare)
def test_a_timeout_can_be_made_longer_than_the_first(me):
    init(me)
    group = dist.new_group(timeout=milliseconds(1))
    _set_pg_timeout(timedelta(seconds=PATIENCE), group)
    if me.rank == 0:
        work = dist.all_reduce(torch.ones(1), group=group, async_op=True)
        with pytest.raises(dist.DistBackendError, match="it goes on"):
            work.wait(milliseconds(50))
    me.meet()
    assert work.wait() if me.rank == 0 else dist.all_reduce(torch.ones(1), group=group) is None


@ranks(3)
def test_a_sharded_tensor_stays_on_the_cpu_on_a_rank_without_shards_too(me):
    table = sharded_tensor.ones(ChunkShardingSpec(0, ["rank:0/cpu", "rank:1/cpu"]), 4, 3)
    assert table.device == torch.device("cpu")
    table = table.to(torch.float64)
    table.gather(
        2, whole := torch.zeros(4, 3).double() if me.rank == 2 else None, dtype=table.dtype
    )
    if me.rank == 2:
        same(whole, torch.ones(4, 3).double())


@ranks(2)
def test_a_group_has_tuttis_name(me):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    assert model._get_ddp_logging_data()["backend_name"] == dist.group.WORLD.name() == "tutti"
    assert set(map(str, dist.new_group()._device_types)) == {"cpu", "cuda"}
    assert runtimes() == 1


@ranks(2)
def test_a_group_counts_its_collectives_and_has_a_monitored_barrier(me):
    monitored_barrier()
    before = dist.group.WORLD._get_sequence_number_for_group()
    dist.barrier()
    assert dist.group.WORLD._get_sequence_number_for_group() == before + 1


@ranks(1, "cpu:gloo")
def test_a_gloo_group_is_as_it_would_be_without_tutti(me):
    assert dist.group.WORLD.name() == "gloo"


def test_the_flight_recorder_has_the_latest_collectives_and_shows_which_is_stuck():
    def body(me):
        os.environ["TORCH_FR_BUFFER_SIZE"] = " 3"
        init(me)
        pair = dist.new_group([1, 2], group_desc="the pair")
        for _ in range(5):
            dist.barrier()
        dist.all_reduce(torch.ones(2, 3))
        if me.rank == 1:
            dist.broadcast(torch.ones(7, dtype=torch.int64), 2, pair, async_op=True)
            dump = pickle.loads(C._dump_fr_trace())
            active = json.loads(_dump_fr_trace_json(onlyActive=True))["entries"]
            pair.abort()
        me.meet()
        return (dump, active) if me.rank == 1 else None

    dump, (active,) = run_ranks(3, body)[1]
    barrier, summing, stuck = dump["entries"]
    assert [barrier["collective_seq_id"], summing["collective_seq_id"]] == [5, 6]
    assert (summing["profiling_name"], summing["state"]) == ("gloo:all_reduce", "completed")
    assert summing["input_sizes"] == summing["output_sizes"] == [[2, 3]]
    assert "body" in [frame["name"] for frame in summing["frames"]]
    assert (stuck["state"], stuck["retired"], stuck["input_dtypes"]) == (
        "scheduled",
        False,
        ["Long"],
    )
    assert active["record_id"] == stuck["record_id"]
    name, description = stuck["process_group"]
    assert (description, dump["pg_config"][name]["ranks"]) == ("the pair", "[1, 2]")


@pytest.mark.skipif(torch.__version__ < "2.13", reason="the analyser of 2.11 refuses Gloo too")
def test_pytorchs_analyser_finds_the_rank_that_did_not_call(tmp_path):
    from torch.distributed.flight_recorder.components import builder, config_manager, loader

    def body(me):
        init(me)
        one, two = torch.ones(3), torch.ones(6)
        dist.all_gather([one.clone(), one.clone()], one)
        dist.reduce_scatter(one, [one.clone(), one.clone()])
        dist.group.WORLD._allgather_base(two, one).wait()
        dist.barrier()
        if me.rank == 0:
            dist.all_reduce(one, async_op=True)
        (tmp_path / f"trace_{me.rank}").write_bytes(C._dump_fr_trace())
        me.meet()
        dist.group.WORLD.abort()

    run_ranks(2, body)
    arguments = config_manager.JobConfig().parse_args([str(tmp_path), "--prefix", "trace_"])
    details, version = loader.read_dir(arguments)
    *passed, stuck = builder.build_db(details, arguments, version).collectives
    assert [collective.pass_check for collective in passed] == [True] * 4
    assert (stuck.collective_name, stuck.missing_ranks) == ("gloo:all_reduce", {1})
