"""A rank of two behind the same few calls, in the NumPy module or in the PyTorch backend."""

import numpy as np

LARGE = 1 << 20  # elements: too many to be sent before the receiver is there


class Module:
    def __init__(self, rank, url, size=2):
        import tutti

        self.world = tutti.init(rank=rank, world_size=size, url=url)
        self.close = self.world.finalize

    def allreduce(self, array):
        return self.world.allreduce(array)

    def broadcast(self, array, root):
        return self.world.broadcast(array, root=root)

    def reduce(self, array, root):
        return self.world.reduce(array, root=root)

    def recv(self, array, peer):
        return self.world.recv(array, peer)


class Backend:
    def __init__(self, rank, url, size=2):
        import torch
        import torch.distributed as dist

        dist.init_process_group("tutti", url, rank=rank, world_size=size)
        self.dist, self.tensor = dist, torch.from_numpy
        self.close = dist.destroy_process_group

    def allreduce(self, array):
        return self.dist.all_reduce(self.tensor(array), async_op=True)

    def broadcast(self, array, root):
        return self.dist.broadcast(self.tensor(array), root, async_op=True)

    def reduce(self, array, root):
        return self.dist.reduce(self.tensor(array), root, async_op=True)

    def recv(self, array, peer):
        return self.dist.irecv(self.tensor(array), peer)


def large(value):
    return np.full(LARGE, float(value))
