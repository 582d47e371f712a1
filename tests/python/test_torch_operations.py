"""Every operation of the PyTorch backend, with every kind of tensor."""

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch_ranks import ranks, same

NUMBERS = (
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64),
)
DTYPES = (*NUMBERS, torch.bool, torch.complex64, torch.complex128)
SHAPES = ((), (0,), (2, 0), (3, 4), (3, 20011))


def every_other(tensor):
    return torch.stack([tensor, tensor], -1)[..., 1]


LAYOUTS = (torch.clone, every_other, lambda tensor: tensor.t().contiguous().t())


def data(rank, shape=(3, 4), dtype=torch.float32):
    """Small whole numbers, so that no order of a sum can change it."""
    values = torch.randint(0, 4, shape, generator=torch.Generator().manual_seed(rank))
    return (values * (1 + 2j) if dtype.is_complex else values).to(dtype)


def total(tensors):
    return torch.stack(tensors).sum(0).to(tensors[0].dtype)


def check_collectives(rank, size, shape, dtype, layout):
    def block(source, target=0):
        return data(source * size + target, shape, dtype)

    def blank():
        return layout(torch.zeros(shape, dtype=dtype))

    everyone, root = range(size), size - 1
    blocks = [block(source) for source in everyone]
    sent = [block(rank, target) for target in everyone]
    got = [block(source, rank) for source in everyone]

    dist.broadcast(tensor := layout(block(rank)), root)
    same(tensor, block(root))
    dist.all_reduce(tensor := layout(block(rank)))
    same(tensor, total(blocks))
    dist.all_gather(outputs := [blank() for _ in everyone], layout(block(rank)))
    same(outputs, blocks)
    dist.all_gather_single(tensor := layout(torch.stack(sent).flatten()), layout(block(rank)))
    same(tensor, torch.stack(blocks).flatten())
    dist.all_to_all(outputs := [blank() for _ in everyone], [*map(layout, sent)])
    same(outputs, got)
    dist.all_to_all_single(tensor, layout(torch.stack(sent).flatten()))
    same(tensor, torch.stack(got).flatten())
    dist.reduce_scatter(tensor := blank(), [*map(layout, sent)])
    same(tensor, total(got))
    dist.reduce_scatter_single(tensor := blank(), layout(torch.stack(sent).flatten()))
    same(tensor, total(got))

    dist.reduce(tensor := layout(block(rank)), root)
    same(tensor, total(blocks) if rank == root else block(rank))
    outputs = [blank() for _ in everyone] if rank == root else None
    dist.gather(layout(block(rank)), outputs, root)
    same(outputs, blocks if rank == root else None)
    dist.scatter(tensor := blank(), [*map(layout, sent)] if rank == root else None, root)
    same(tensor, block(root, rank))

    sending = dist.isend(layout(block(rank)), (rank + 1) % size)
    dist.recv(tensor := blank(), (rank - 1) % size)
    sending.wait()
    same(tensor, block((rank - 1) % size))


@ranks(3)
def test_every_type_shape_and_layout(me):
    for dtype in DTYPES:
        for layout in LAYOUTS:
            check_collectives(me.rank, me.size, (3, 4), dtype, layout)
    for shape in SHAPES:
        for layout in LAYOUTS:
            check_collectives(me.rank, me.size, shape, torch.float32, layout)


@ranks(2)
def test_odd_tensors(me):
    dist.all_reduce(leaf := every_other(torch.ones(3)).requires_grad_())
    same(leaf.detach(), torch.full((3,), 2.0))
    with torch.inference_mode():
        work = dist.all_reduce(frozen := every_other(torch.ones(3)), async_op=True)
    work.wait()
    same(frozen, torch.full((3,), 2.0))

    dist.all_gather_single(out := torch.zeros(6), torch.tensor(me.rank + 1.0).expand(3))
    assert out.tolist() == [1, 1, 1, 2, 2, 2]
    dist.group.WORLD.allgather(
        out := [torch.zeros(()) * 1j for _ in "ab"], torch.tensor(1j).conj()
    ).wait()
    assert out == [-1j, -1j]
    dist.broadcast(tiny := torch.tensor([me.rank + 1.0]).to(torch.float8_e4m3fn), 1)
    assert tiny.item() == 2

    skewed = torch.frombuffer(bytearray(9), dtype=torch.float32, offset=1)
    dist.all_reduce(skewed.fill_(1))
    assert skewed.tolist() == [2, 2]

    # One rank's memory is in another order than the other's.
    image = data(0, (2, 3, 4, 5))
    mine = image.contiguous(memory_format=torch.channels_last) if me.rank else image.clone()
    dist.all_reduce(mine)
    same(mine, 2 * image)


@ranks(2)
def test_inputs_that_share_memory_with_outputs(me):
    whole = torch.tensor([1.0, 2.0]) + 10 * me.rank
    dist.all_gather_single(whole, whole[me.rank : me.rank + 1])
    assert whole.tolist() == [1, 12]
    dist.all_gather_single(whole, whole[1 - me.rank : 2 - me.rank])
    assert whole.tolist() == [12, 1]
    dist.reduce_scatter_single(whole[me.rank : me.rank + 1], whole)
    assert whole.tolist() == ([24, 1], [12, 2])[me.rank]
    dist.all_to_all_single(whole, whole)
    assert whole.tolist() == ([24, 12], [1, 2])[me.rank]


@ranks(3)
def test_reductions(me):
    for op, combine, dtypes in (
        (ReduceOp.PRODUCT, torch.mul, (*NUMBERS, torch.bool)),
        (ReduceOp.MIN, torch.minimum, (*NUMBERS, torch.bool)),
        (ReduceOp.MAX, torch.maximum, (*NUMBERS, torch.bool)),
        (ReduceOp.BAND, torch.bitwise_and, (torch.int32, torch.bool)),
        (ReduceOp.BOR, torch.bitwise_or, (torch.uint8, torch.bool)),
        (ReduceOp.BXOR, torch.bitwise_xor, (torch.int64, torch.bool)),
    ):
        for dtype in dtypes:
            a, b, c = (data(rank, dtype=dtype) for rank in range(3))
            dist.all_reduce(tensor := data(me.rank, dtype=dtype), op)
            same(tensor, combine(combine(a, b), c))

    summed = total([data(rank) for rank in range(3)])
    for op, expected in (
        (ReduceOp.AVG, summed / 3),
        (dist._make_nccl_premul_sum(0.5), summed / 2),
        (dist._make_nccl_premul_sum(torch.tensor([0.25])), summed / 4),
    ):
        dist.all_reduce(tensor := data(me.rank), op)
        torch.testing.assert_close(tensor, expected)
        dist.reduce(tensor := data(me.rank), 1, op)
        torch.testing.assert_close(tensor, expected if me.rank == 1 else data(me.rank))
        dist.reduce_scatter_single(row := torch.zeros(4), tensor := data(me.rank), op)
        torch.testing.assert_close(row, expected[me.rank])
        same(tensor, data(me.rank))


@pytest.mark.skipif(not hasattr(dist, "gather_single"), reason="this PyTorch has no gather_single")
@ranks(2)
def test_gather_into_one_tensor(me):
    whole = torch.zeros(6, 4) if me.rank else None
    dist.gather_single(data(me.rank), whole, 1)
    same(whole, torch.cat([data(0), data(1)]) if me.rank else None)


@ranks(3)
def test_uneven_forms(me):
    rank, blocks = me.rank, [data(rank, (rank, 2)) for rank in range(3)]

    dist.all_gather(outputs := [*map(torch.zeros_like, blocks)], blocks[rank])
    same(outputs, blocks)
    dist.reduce_scatter(tensor := torch.zeros(rank, 2), blocks)
    same(tensor, 3 * blocks[rank])
    dist.all_to_all(outputs := [torch.zeros(rank, 2) for _ in blocks], blocks)
    same(outputs, [blocks[rank]] * 3)
    dist.all_to_all_single(tensor := torch.zeros(3 * rank, 2), torch.cat(blocks), None, [0, 1, 2])
    same(tensor, blocks[rank].repeat(3, 1))


@ranks(2)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_coalesced_forms(me):
    def mixed(rank):
        return [data(rank), data(rank, (2,), torch.int64), every_other(data(rank, (2, 2)))]

    group, sums = dist.group.WORLD, [a + b for a, b in zip(mixed(0), mixed(1), strict=True)]
    group.allreduce_coalesced(tensors := mixed(me.rank)).wait()
    same(tensors, sums)
    group.allgather_coalesced(lists := [mixed(7), mixed(7)], mixed(me.rank)).wait()
    same(lists, [mixed(0), mixed(1)])

    for device in (None, torch.device("cpu")):
        wholes = [torch.cat([tensor, tensor]) for tensor in mixed(7)]
        with dist._coalescing_manager(device=device):
            for whole, tensor in zip(wholes, mixed(me.rank), strict=True):
                dist.all_gather_single(whole, tensor)
        same(wholes, [torch.cat(pair) for pair in zip(mixed(0), mixed(1), strict=True)])

        with dist._coalescing_manager(device=device, async_ops=True) as manager:
            for tensor, whole in zip(tensors, wholes, strict=True):
                dist.reduce_scatter_single(tensor, whole)
        manager.wait()
        same(tensors, [2 * tensor for tensor in mixed(me.rank)])


@ranks(2)
def test_several_tensors_on_each_rank(me):
    def mine():
        return [data(2 * me.rank), every_other(data(2 * me.rank + 1))]

    group, options = dist.group.WORLD, dist.BroadcastOptions()
    group.allreduce(tensors := mine()).wait()
    same(tensors, [total([data(i) for i in range(4)])] * 2)
    options.rootRank, options.rootTensor = 1, 1
    group.broadcast(tensors := mine(), options).wait()
    same(tensors, [data(3)] * 2)
    group.allgather(lists := [[data(7) for _ in range(4)] for _ in range(2)], mine()).wait()
    same(lists, [[data(i) for i in range(4)]] * 2)


@ranks(3)
def test_sparse_allreduce(me):
    for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.complex64):
        for dims in (1, 2):
            dense = [data(rank, (5, 2), dtype) * rank for rank in range(3)]  # rank 0 has no entry
            work = dist.group.WORLD.allreduce([tensor := dense[me.rank].to_sparse(dims)])
            (result,) = work.get_future().wait()
            assert result.is_coalesced()
            same(tensor.to_dense(), total(dense))

    repeated = torch.sparse_coo_tensor([[3, 1, 3]], [1.0, 2.0, 4.0], (5,), check_invariants=True)
    dist.group.WORLD.allreduce([repeated, other := repeated.clone()]).wait()
    assert repeated.to_dense().tolist() == other.to_dense().tolist() == [0, 12, 0, 30, 0]


@ranks(3)
def test_messages(me):
    left, right, large = (me.rank - 1) % 3, (me.rank + 1) % 3, (1 << 20,)
    first, second = torch.zeros(large), torch.zeros(large)
    operations = [
        dist.P2POp(dist.isend, data(me.rank, large), right, tag=1),
        dist.P2POp(dist.isend, -data(me.rank, large), right, tag=-2),
        dist.P2POp(dist.irecv, second, left, tag=-2),
        dist.P2POp(dist.irecv, first, left, tag=1),
    ]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    same([first, second], [data(left, large), -data(left, large)])

    if me.rank:
        dist.send(torch.full((me.rank,), me.rank), 0)
        dist.send_object_list([{"from": me.rank}], 0)
        return
    for source in (2, 1):
        dist.recv(room := every_other(torch.zeros(3, dtype=torch.int64)), source)
        assert room.tolist() == [source] * source + [0] * (3 - source)
        dist.recv_object_list(objects := [None], source)
        assert objects == [{"from": source}]


@ranks(3)
def test_receive_from_anyone(me):
    group = dist.new_group([1, 2])
    if me.rank == 0:
        tensor = torch.zeros(())
        assert {(dist.recv(tensor, tag=5), tensor.item()) for _ in range(2)} == {(1, 1), (2, 2)}
        return
    dist.send(torch.tensor(float(me.rank)), 0, tag=5)
    if me.rank == 1:
        assert dist.recv(torch.zeros(1), group=group) == 2
    else:
        dist.send(torch.zeros(1), 1, group)


@ranks(2)
def test_objects(me):
    dist.all_gather_object(gathered := [None] * 2, "x" * 1000 * me.rank)
    assert gathered == ["", "x" * 1000]
    dist.scatter_object_list(mine := [None], [{"a": 1}, {2}], src=1)
    assert mine == [({"a": 1}, {2})[me.rank]]


def ones(*shape, **options):
    return torch.ones(shape, **options)


REFUSED = [
    (lambda: dist.all_gather([ones(2)], ones(2)), "has 1 entries, and needs 2"),
    (lambda: dist.all_gather([ones(3), ones(3)], ones(2)), "count"),
    (lambda: dist.all_gather([ones(2)] * 2, ones(2)), "overlap"),
    (lambda: dist.all_gather_single(ones(3), ones(2)), "3 elements, and needs 2 times"),
    (lambda: dist.all_gather_single(ones(4).int(), ones(2)), "must have one type"),
    (lambda: dist.reduce_scatter_single(ones(2), ones(5)), "5 elements, and needs 2 times"),
    (lambda: dist.all_to_all_single(ones(3), ones(3)), "3 rows cannot be split into .1, 1."),
    (lambda: dist.all_to_all_single(ones(2), ones(2), [3, -1], [1, 1]), "cannot be split"),
    (lambda: dist.all_reduce(ones(1).expand(2)), "more than one element"),
    (lambda: dist.all_reduce(ones(1), ReduceOp.BAND), "band"),
    (lambda: dist.all_reduce(ones(1).to(torch.float8_e5m2)), "can be moved, but not reduced"),
    (lambda: dist.all_reduce(ones(1).int(), dist._make_nccl_premul_sum(2.0)), "floating-point"),
    (lambda: dist.all_reduce(ones(1).to_sparse(), ReduceOp.MAX), "only SUM"),
    (lambda: dist.reduce(ones(1) * 1j, 0, ReduceOp.MAX), "complex tensors have only"),
    (lambda: dist.broadcast(ones(1), group_src=2), "root is 2"),
    (lambda: dist.send(ones(1), group_dst=2), "peer is 2"),
]


@ranks(2)
def test_bad_arguments(me):
    for call, message in REFUSED:
        with pytest.raises(RuntimeError, match=message):
            call()

    # On one rank alone, the refused call keeps its place.
    with pytest.raises(RuntimeError, match=("needs 2 times", "rank 0")[me.rank]):
        dist.all_gather_single(ones(3 + me.rank), ones(2))
    dist.all_reduce(tensor := ones(1))
    assert tensor.item() == 2


@pytest.mark.skipif(not torch.cuda.device_count(), reason="PyTorch has no CUDA device here")
@ranks(2)
def test_cuda_tensors_follow_the_current_stream(me):
    with torch.cuda.stream(torch.cuda.Stream(me.rank % torch.cuda.device_count())):
        for layout in LAYOUTS:
            tensor = layout(torch.zeros(3, 4, device="cuda"))
            torch.cuda._sleep(10**8)
            dist.all_reduce(tensor.add_(1))
            dist.all_reduce(tensor, async_op=True).block_current_stream()
            same(tensor.cpu(), torch.full((3, 4), 4.0))
