"""The backend with CUDA tensors, on the simulated driver."""

import contextlib
import ctypes
import os
import subprocess
from ctypes import c_size_t, c_void_p
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from ranks import die, eventually, run_ranks
from torch_ranks import process_group, same

from tutti_torch.build import TORCH_LIBRARIES, language_flags

SIMULATED = Path(os.environ.get("SIMULATED_CUDA", ""))
COUNT = 100_000

pytestmark = [
    pytest.mark.skipif(not SIMULATED.name, reason="the simulated driver needs CUDA's headers"),
    pytest.mark.skipif(torch.backends.cuda.is_built(), reason="this PyTorch has its own CUDA"),
]


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    library = tmp_path_factory.mktemp("cuda") / "simulated_cuda.so"
    command = ["c++", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", *language_flags()]
    command += [f"-idirafter{os.environ['CUDA_INCLUDE']}", "-o", library]
    command += [Path(__file__).with_name("simulated_cuda.cpp"), SIMULATED / "libcuda.so.1"]
    subprocess.run([*command, f"-L{TORCH_LIBRARIES}", "-lc10"], check=True)
    return library


class Gpu:
    """Rank r has device r + 1, so nothing should touch device 0."""

    def __init__(self, rank, layer):
        self.driver = ctypes.CDLL(SIMULATED / "libcuda.so.1")
        ctypes.CDLL(SIMULATED / "libnccl.so.2")
        self.layer = ctypes.CDLL(layer)
        self.layer.start.restype = self.layer.new_tensor.restype = c_void_p
        self.stream = c_void_p(self.layer.start(rank + 1))
        torch.cuda._lazy_init = lambda: None
        torch.cuda.get_device_capability = lambda _: (9, 0)

    def call(self, name, *arguments):
        assert getattr(self.driver, name)(*arguments) == 0

    def copy(self, to, source):
        addresses = c_void_p(to.data_ptr()), c_void_p(source.data_ptr())
        self.call("cuMemcpyAsync", *addresses, c_size_t(to.nbytes), self.stream)

    def synchronize(self):
        self.call("cuStreamSynchronize", self.stream)

    def full(self, value, count=COUNT):
        capsule = ctypes.pythonapi.PyCapsule_New
        capsule.restype = ctypes.py_object
        managed = c_void_p(self.layer.new_tensor(ctypes.c_int64(count)))
        tensor = torch.from_dlpack(capsule(managed, b"dltensor", None))
        self.copy(tensor, torch.full((count,), float(value)))
        self.synchronize()
        return tensor

    def pinned(self, count):
        memory = c_void_p()
        self.call("cuMemHostAlloc", ctypes.byref(memory), c_size_t(4 * count), 3)
        array = (ctypes.c_float * count).from_address(memory.value)
        return torch.frombuffer(array, dtype=torch.float32).zero_()

    def read(self, tensor):
        self.copy(host := torch.empty(len(tensor)), tensor)
        self.synchronize()
        return host

    @contextlib.contextmanager
    def held(self):
        """The stream's later work stands still until the block ends."""
        word = self.pinned(1)
        self.call("cuStreamWaitValue32_v2", self.stream, c_void_p(word.data_ptr()), 1, 0)
        yield
        word.view(torch.int32).fill_(1)


def on_gpus(layer, backend, test):
    def body(rank):
        os.environ["TUTTI_BACKEND"] = backend
        gpu = Gpu(rank.rank, layer)
        with process_group(rank):
            test(rank, gpu)
        assert gpu.driver.sim_contexts() == 1 << rank.rank + 1

    run_ranks(2, body)


def filled(*values):
    return torch.tensor(values, dtype=torch.float32).repeat_interleave(COUNT)


@pytest.mark.parametrize("backend", ["nccl", "ipc", "staging"])
def test_operations_give_the_right_results(layer, backend):
    def test(rank, gpu):
        dist.all_reduce(tensor := gpu.full(rank.rank + 1))
        same(gpu.read(tensor), filled(3))
        dist.broadcast(tensor := gpu.full(rank.rank + 1), 1)
        same(gpu.read(tensor), filled(2))
        dist.all_gather_into_tensor(whole := gpu.full(0, 2 * COUNT), gpu.full(rank.rank + 4))
        same(gpu.read(whole), filled(4, 5))
        dist.reduce_scatter_tensor(tensor, whole)
        same(gpu.read(tensor), filled(8 + 2 * rank.rank))
        (dist.recv if rank.rank else dist.send)(tensor, 1 - rank.rank)
        same(gpu.read(tensor), filled(8))

    on_gpus(layer, backend, test)


@pytest.mark.parametrize("backend", ["nccl", "staging"])
def test_a_callback_makes_no_context_on_another_device(layer, backend):
    def test(rank, gpu):
        tensor = gpu.full(rank.rank + 1)
        with gpu.held():
            future = dist.all_reduce(tensor, async_op=True).get_future().then(lambda f: f.value())
        eventually(future.done)
        same(gpu.read(future.wait()[0]), filled(3))

    on_gpus(layer, backend, test)


def test_wait_makes_the_stream_wait_for_nccl_and_not_the_cpu(layer):
    def test(rank, gpu):
        dist.all_reduce(gpu.full(0))
        gpu.synchronize()
        tensor, result = gpu.full(rank.rank + 1), gpu.pinned(COUNT)
        with gpu.held() if rank.rank else contextlib.nullcontext():
            work = dist.all_reduce(tensor, async_op=True)
            work.wait()
            gpu.copy(result, tensor)
            assert not work.is_completed()
            assert gpu.driver.cuStreamQuery(gpu.stream) != 0
            rank.meet()
        gpu.synchronize()
        same(result, filled(3))

    on_gpus(layer, "nccl", test)


def test_the_next_call_raises_a_failure_that_came_after_such_a_wait(layer):
    def test(rank, gpu):
        dist.all_reduce(gpu.full(0))
        gpu.synchronize()
        tensor = gpu.full(1)
        with gpu.held():
            work = dist.all_reduce(tensor, async_op=True)
            work.wait()
            rank.meet()
            if rank.rank:
                die()
        eventually(work.is_completed)
        with pytest.raises(dist.DistNetworkError, match="allreduce #2.* rank 1"):
            dist.all_reduce(tensor)
        os._exit(0)

    on_gpus(layer, "nccl", test)
