"""The DDP hook that compresses gradients, and the keyword of the `tutti` module."""

import numpy as np
import pytest
import torch
import torch.distributed as dist
from ranks import run_ranks
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch_ranks import process_group, ranks, same

import tutti
from tutti_torch.compression import CompressionState, compression_hook

STEPS = 16


@pytest.fixture(autouse=True)
def hosts_of_their_own(monkeypatch):
    monkeypatch.setenv("TUTTI_TRANSPORT", "tcp")


class Weights(nn.Module):
    """Its gradients are its inputs. DDP puts the two into one bucket in another order after the
    first step."""

    def __init__(self, dtype):
        super().__init__()
        self.first, self.second = (nn.Parameter(torch.zeros(3000, dtype=dtype)) for _ in range(2))

    def forward(self, inputs):
        return (self.first * inputs[0]).sum() + (self.second * inputs[1]).sum()


def error_of_mean_gradient(state, dtype=torch.float32):
    """Relative to the exact average, over steps that all have the same gradient."""
    model = DistributedDataParallel(Weights(dtype))
    model.register_comm_hook(state, compression_hook)
    draws = torch.Generator().manual_seed(1)
    inputs = torch.randn(dist.get_world_size(), 2, 3000, generator=draws, dtype=dtype)
    total = torch.zeros_like(inputs[0])
    for _ in range(STEPS):
        model.zero_grad()
        model(inputs[dist.get_rank()]).backward()
        total += torch.stack([parameter.grad for parameter in model.parameters()])

    first = total.clone()
    dist.broadcast(first, 0)
    same(total, first)
    return float((total / STEPS - inputs.mean(0)).norm() / inputs.mean(0).norm())


@ranks(3)
def test_error_feedback_makes_up_for_rounding(rank):
    for compression, typical in (("int8", 0.008), (" BF16", 0.002)):
        without = error_of_mean_gradient(CompressionState(compression, error_feedback=False))
        assert typical / 2 < without < typical * 2
        assert error_of_mean_gradient(CompressionState(compression)) < without / 8
    assert error_of_mean_gradient(CompressionState("none")) < 1e-6
    assert error_of_mean_gradient(CompressionState(), torch.float64) < 1e-14


def test_bad_settings_are_refused():
    def body(rank):
        with process_group(rank, "gloo"), pytest.raises(ValueError, match='backend "tutti"'):
            error_of_mean_gradient(CompressionState())

    run_ranks(1, body)
    with pytest.raises(tutti.InvalidError, match="one of none, bf16, int8"):
        CompressionState("fp8")


def test_the_module_takes_a_keyword():
    def body(rank):
        with tutti.init(url=rank.url, rank=rank.rank, world_size=rank.size) as world:
            data = np.full(2000, 1 + 2**-10, np.float32)
            world.allreduce(data, compression="bf16").wait()
            assert (data == 2).all()
            with pytest.raises(tutti.InvalidError, match="f32 with sum or avg"):
                world.allreduce(data, op="max", compression="int8").wait()

    run_ranks(2, body)
