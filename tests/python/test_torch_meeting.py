"""Where the ranks of a process group listen, and who may be among them."""

import contextlib
import os
import socket
from pathlib import Path

import pytest
import torch.distributed as dist
from ranks import on_ranks, run_ranks
from test_torch_groups import summed
from torch_ranks import init

from tutti_torch.groups import torchrun_started_all_here


def listening_addresses():
    """Of this process's TCP sockets, as /proc spells them, with their ports."""
    inodes = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            inodes.add(os.readlink(descriptor))
    tables = [path.read_text() for path in Path("/proc/self/net").glob("tcp*")]
    rows = [row.split() for table in tables for row in table.splitlines()]
    return {row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in inodes}


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", None])
def test_a_job_that_is_told_localhost_listens_only_on_loopback(host):
    """It is told by its TCP store, or else by MASTER_ADDR."""

    def body(me):
        if host:
            store = dist.TCPStore(host, port, 2, me.rank == 0, master_listen_fd=listener)
        else:
            os.environ["MASTER_ADDR"] = "localhost"
            store = dist.FileStore(str(me.folder / "store"))
        dist.init_process_group("tutti", store=store, rank=me.rank, world_size=2)
        assert summed() == 11
        assert {address.split(":")[0] for address in listening_addresses()} == {"0100007F"}
        me.meet()

    with socket.create_server(("127.0.0.1", 0)) as server:
        port, listener = server.getsockname()[1], server.fileno()
        run_ranks(2, body)


@on_ranks(1, contextlib.nullcontext)
def test_only_torchruns_own_store_and_sizes_mean_one_host(me):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        store = dist.TCPStore("127.0.0.1", port, 1, True, master_listen_fd=server.detach())
    store = dist.PrefixStore("group", dist.PrefixStore("default", store))
    local = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    local |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    for change in ({"WORLD_SIZE": "4"}, {"LOCAL_WORLD_SIZE": "1"}, {"MASTER_PORT": "1"}, {}):
        os.environ |= local | change
        assert torchrun_started_all_here(store, 2) == (not change)
    assert not torchrun_started_all_here(store, 3)


@on_ranks(2, contextlib.nullcontext)
def test_ranks_of_two_launchers_form_one_group_through_their_store(me):
    if me.rank == 0:
        os.environ |= {"TORCHELASTIC_RUN_ID": "trainer", "TORCHELASTIC_USE_AGENT_STORE": "True"}
        os.environ |= {"RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}
        os.environ |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    init(me)
    assert summed() == 11
