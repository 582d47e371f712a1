"""One rank of the hardware check's PyTorch part, for `tutti run`.

Usage: torch_check.py cuda|cpu collectives|ddp|fsdp

Training must give the losses of DDP on Gloo with CPU tensors, which depends on no GPU code.
"""

import faulthandler
import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

STEPS = 12
PATIENCE = 40  # seconds, after which a call fails and every thread's stack is shown
COUNT = 1_000_003
DELAY_CYCLES = 20_000_000


def network() -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(64, 1024), nn.Tanh(), nn.Linear(1024, 515), nn.Tanh(), nn.Linear(515, 8)
    )


def train(model: nn.Module, device: torch.device) -> list[float]:
    data = torch.randn(32, 64, generator=torch.Generator().manual_seed(dist.get_rank()))
    inputs, labels = data.to(device), data[:, :8].argmax(1).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return losses


def wrap(part: str, device: torch.device) -> nn.Module:
    model = network().to(device)
    if part == "ddp":
        return DistributedDataParallel(model, bucket_cap_mb=1)
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    return model


def check_training(part: str, device: torch.device) -> None:
    ours = train(wrap(part, device), device)
    gloo = dist.new_group(backend="gloo")
    theirs = train(DistributedDataParallel(network(), process_group=gloo), torch.device("cpu"))
    print(f"Tutti: {ours}\nGloo:  {theirs}")
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)
    if not ours[-1] < 0.9 * ours[0]:
        sys.exit("the loss has not fallen")


def late_ramp(device: torch.device, factor: int) -> torch.Tensor:
    """On a GPU it is written after a delay, so an operation that does not wait reads zeros."""
    ramp = torch.zeros(COUNT, device=device)
    if device.type == "cuda":
        torch.cuda._sleep(DELAY_CYCLES)  # type: ignore[no-untyped-call]
    return ramp.add_(torch.arange(COUNT, device=device) % 251 * factor)


def expect(name: str, actual: torch.Tensor, *factors: int) -> None:
    expected = torch.cat([torch.arange(COUNT) % 251 * factor for factor in factors]).float()
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=0, msg=lambda s: f"{name}: {s}")
    print(f"{name} is right")


def check_wait_leaves_the_cpu_free(tensor: torch.Tensor) -> None:
    torch.cuda._sleep(100 * DELAY_CYCLES)  # type: ignore[no-untyped-call]
    dist.all_reduce(tensor, async_op=True).wait()
    if torch.cuda.current_stream().query():
        sys.exit("wait() has blocked the CPU, or NCCL has not run the operation")
    torch.cuda.synchronize()


def check_collectives(device: torch.device) -> None:
    rank, size = dist.get_rank(), dist.get_world_size()
    if device.type == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call]
    for op, factor in ((dist.ReduceOp.SUM, size * (size + 1) // 2), (dist.ReduceOp.MAX, size)):
        dist.all_reduce(tensor := late_ramp(device, rank + 1), op, async_op=True).wait()
        expect(f"all_reduce with {op}", tensor, factor)
    if device.type == "cuda" and os.environ.get("TUTTI_BACKEND") == "auto":
        check_wait_leaves_the_cpu_free(tensor)
    dist.broadcast(tensor := late_ramp(device, rank + 1), size - 1)
    expect("broadcast", tensor, size)
    dist.all_gather_into_tensor(whole := tensor.new_zeros(size * COUNT), late_ramp(device, rank))
    expect("all_gather_into_tensor", whole, *range(size))
    dist.reduce_scatter_tensor(tensor, whole)
    expect("reduce_scatter_tensor", tensor, rank * size)
    dist.all_to_all_single(traded := torch.zeros_like(whole), whole)
    expect("all_to_all_single", traded, *[rank] * size)
    if rank == 0:
        dist.send(late_ramp(device, 7), 1)
    elif rank == 1:
        dist.recv(tensor, 0)
        expect("recv", tensor, 7)


def choose_gpu(rank: int, size: int) -> torch.device:
    """NCCL refuses ranks that share a GPU, unless they pose as hosts."""
    if os.environ.get("TUTTI_BACKEND") != "ipc" and size > torch.cuda.device_count():
        os.environ["NCCL_HOSTID"] = f"tutti-rank-{rank}"
    torch.cuda.set_device(rank % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[2] not in ("collectives", "ddp", "fsdp"):
        sys.exit(__doc__)
    faulthandler.enable()
    faulthandler.dump_traceback_later(PATIENCE + 5)
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = choose_gpu(rank, size) if sys.argv[1] == "cuda" else torch.device("cpu")
    dist.init_process_group("tutti", timeout=timedelta(seconds=PATIENCE))
    if sys.argv[2] == "collectives":
        check_collectives(device)
    else:
        check_training(sys.argv[2], device)
    if device.type == "cuda":
        others = set(range(torch.cuda.device_count())) - {device.index}
        has_context = torch._C._cuda_hasPrimaryContext  # type: ignore[attr-defined]
        if used := [number for number in others if has_context(number)]:
            sys.exit(f"rank {rank} has a context on the devices {used}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
