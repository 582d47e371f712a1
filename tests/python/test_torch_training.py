"""What PyTorch builds on a backend. Training must give the losses that it gives with Gloo."""

import contextlib

import pytest
import torch
import torch._dynamo  # here once, since the first optimizer of every rank would import it
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from ranks import run_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch_ranks import process_group, ranks, same

STEPS = 12


def network(sparse=False):
    embedding = nn.EmbeddingBag(50, 16, sparse=sparse)
    return nn.Sequential(embedding, nn.Linear(16, 34), nn.Tanh(), nn.Linear(34, 5))


def ddp(sparse=False, **options):
    torch.manual_seed(dist.get_rank())  # the ranks differ until rank 0's weights are broadcast
    return DistributedDataParallel(network(sparse), **options)


def ddp_in_half():
    model = ddp(bucket_cap_mb=0.001, gradient_as_bucket_view=True)
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    return model


def ddp_with_powersgd():
    model = ddp()
    state = powerSGD_hook.PowerSGDState(None, 2, start_powerSGD_iter=2)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return model


def fsdp(replicas=None):
    torch.manual_seed(0)
    model, size = network(), dist.get_world_size()
    shape = (replicas, size // replicas) if replicas else (size,)
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("replicate", "shard")[-len(shape) :])
    for part in (model[1], model[3], model):
        fully_shard(part, mesh=mesh)
    return model


def train(model, steps=STEPS):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    tokens = torch.randint(50, (2, 16, 3), generator=torch.Generator().manual_seed(dist.get_rank()))
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        with getattr(model, "no_sync", contextlib.nullcontext)():
            nn.functional.cross_entropy(model(tokens[0]), tokens[0, :, 0] % 5).backward()
        loss = nn.functional.cross_entropy(model(tokens[1]), tokens[1, :, 0] % 5)
        loss.backward()
        if not isinstance(model, DistributedDataParallel):
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(
    ("size", "make", "tolerance"),
    [
        pytest.param(3, lambda: ddp(bucket_cap_mb=0.001), 1e-5, id="ddp"),
        # Gloo's run is dense, because its sparse allreduce has crashed with a corrupt heap.
        pytest.param(2, lambda: ddp(sparse=dist.get_backend() == "tutti"), 1e-5, id="ddp-sparse"),
        pytest.param(2, ddp_in_half, 1e-3, id="ddp-half"),
        pytest.param(2, ddp_with_powersgd, 1e-5, id="ddp-powersgd"),
        pytest.param(3, fsdp, 1e-5, id="fsdp2"),
        pytest.param(4, lambda: fsdp(replicas=2), 1e-5, id="fsdp2-replicated"),
    ],
)
def test_losses_match_gloos(size, make, tolerance):
    def losses(backend):
        def body(rank):
            with process_group(rank, backend):
                return train(make())

        return torch.tensor(run_ranks(size, body))

    ours = losses("tutti")
    torch.testing.assert_close(ours, losses("gloo"), rtol=tolerance, atol=0)
    assert ours[:, -1].mean() < 0.8 * ours[:, 0].mean()


@ranks(2)
def test_fsdp2_with_a_divisor_of_its_own(me):
    gradients = []
    for divisor in (2, 8):
        model = fsdp()
        model[3].set_gradient_divide_factor(divisor)
        model(torch.tensor([[me.rank]])).sum().backward()
        gradients.append(model[3].weight.grad.full_tensor())
    same(gradients[0], 4 * gradients[1])


@ranks(4)
def test_dtensor(me):
    mesh, whole = init_device_mesh("cpu", (2, 2)), torch.arange(35.0).reshape(5, 7)
    tensor = distribute_tensor(whole * (me.rank == 0), mesh, [Shard(0), Replicate()])
    for placements in ([Shard(0), Shard(1)], [Shard(1), Shard(0)], [Replicate(), Shard(1)]):
        tensor = tensor.redistribute(placements=placements)
        same((tensor @ tensor.T).full_tensor(), whole @ whole.T)

    partial = DTensor.from_local(whole * me.rank, mesh, [Partial(), Partial()])
    same(partial.redistribute(placements=[Shard(0), Replicate()]).full_tensor(), 6 * whole)


@ranks(2)
def test_tensor_parallelism(me):
    torch.manual_seed(0)
    model, tokens = network(), torch.tensor([[1, 2], [3, 4]])
    expected = model(tokens)
    plan = {"1": ColwiseParallel(), "3": RowwiseParallel()}
    parallelize_module(model, init_device_mesh("cpu", (2,)), plan)
    torch.testing.assert_close(model(tokens) + 0, expected)


@ranks(2)
def test_functional_collectives(me):
    group, mine = dist.group.WORLD, torch.tensor([1.0, 2.0]) + 10 * me.rank
    results = [
        functional.all_reduce(mine, "avg", group),
        functional.broadcast(mine, 1, group),
        functional.all_gather_single(mine, 0, group),
        functional.reduce_scatter_single(mine, "sum", 0, group),
        functional.all_to_all_single(mine, None, None, group),
        *functional.all_reduce_coalesced([mine, mine.long()], "max", group),
        *functional.all_gather_single_coalesced([mine, mine[:1].long()], group),
    ]
    assert [result.tolist() for result in results] == [
        [6, 7],
        [11, 12],
        [1, 2, 11, 12],
        [12 + 2 * me.rank],
        [1 + me.rank, 11 + me.rank],
        *([11, 12], [11, 12]),
        *([1, 2, 11, 12], [1, 11]),
    ]


@ranks(2)
def test_checkpoints(me):
    trained = fsdp()
    train(trained, 2)
    checkpoint.save(trained.state_dict(), checkpoint_id=me.folder / "now")
    checkpoint.async_save(trained.state_dict(), checkpoint_id=me.folder / "later").result()

    expected = {name: tensor.full_tensor() for name, tensor in trained.state_dict().items()}
    checkpoint.load(sharded := fsdp().state_dict(), checkpoint_id=me.folder / "now")
    same({name: tensor.full_tensor() for name, tensor in sharded.items()}, expected)
    checkpoint.load(whole := network().state_dict(), checkpoint_id=me.folder / "later")
    same(dict(whole), expected)
