"""The sorts, and the searches and reductions of narrow types, beside PyTorch."""

import itertools

import pytest

import tilemint

pytestmark = pytest.mark.gpu
NARROW = ["bool", "int8", "uint8", "int16"]


def drawn(torch, shape, name):
    """With many ties; and among floats, both zeros and NaNs of both signs."""
    dtype = getattr(torch, name)
    if dtype == torch.bool:
        return torch.rand(shape, device="cuda") < 0.3
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        x = torch.randint(limits.min, limits.max, shape, device="cuda", dtype=dtype)
        return torch.where(torch.rand(shape, device="cuda") < 0.3, x % 3, x)
    special = torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan, -torch.nan, 1.0], device="cuda")
    x = torch.randn(shape, device="cuda", dtype=torch.float64)
    return torch.where(torch.rand(shape, device="cuda") < 0.2, special[torch.randint(7, shape)], x).to(dtype)


def order_of(x, descending):
    """On the CPU, where PyTorch's zeros are equal, and so are its NaNs."""
    return x.cpu().sort(stable=True, descending=descending).indices.to(x.device)


def same_bits(torch, first, second):
    return torch.equal(first.contiguous().view(torch.uint8), second.contiguous().view(torch.uint8))


@pytest.mark.parametrize("name", ["float32", "float64", "bfloat16", "float16", "int32", "int64", *NARROW])
def test_rows_of_any_length_are_sorted_stably_with_their_bits(torch, name):
    shapes = [
        (1,),
        (700, 3),
        (3, 50, 9),
        (300, 18),
        (40, 1000),
        (3, 4352),
        (2, 8704),
        (5, 8705),
        (2, 3, 30000),
        (700001,),
    ]
    for shape, descending in zip(shapes, itertools.cycle([False, True, True])):
        x = drawn(torch, shape, name)
        order = order_of(x, descending)
        values, indices = tilemint.sort(x, descending=descending)
        assert torch.equal(indices, order), shape
        assert same_bits(torch, values, x.gather(-1, order)), shape
        assert same_bits(torch, tilemint.sort_keys(x, descending=descending), values), shape


@pytest.mark.parametrize(("keys", "values"), [("float32", "int32"), ("int64", "float64"), ("uint8", "float16")])
@pytest.mark.parametrize("cols", [100, 50001])
def test_pairs_are_sorted_in_place_and_through_any_strides(torch, keys, values, cols):
    x, payload = drawn(torch, (cols, 3), keys).T, drawn(torch, (3, 2 * cols), values)[:, ::2]
    order = order_of(x, True)
    wanted = x.gather(-1, order), payload.gather(-1, order)
    for out in (None, (x, payload)):
        got = tilemint.sort_pairs(x, payload, descending=True, out=out)
        assert all(same_bits(torch, *pair) for pair in zip(got, wanted, strict=True))


@pytest.mark.parametrize("name", ["float32", "int64", "int8"])
@pytest.mark.parametrize("longest", [4, 300, 5000, 200000])
def test_segments_are_sorted_each_by_itself(torch, name, longest):
    x = drawn(torch, (400000,), name)
    lengths = (longest * torch.rand(800000 // longest) ** 2).long()
    offsets = (17 + lengths.cumsum(0)).cuda()
    segment = torch.bucketize(torch.arange(len(x), device="cuda"), offsets, right=True)
    order = order_of(x, False)
    order = order[order_of(segment[order], False)]
    values, indices = tilemint.sort(x, offsets=offsets)
    assert torch.equal(indices + torch.cat([offsets.new_zeros(1), offsets])[segment], order)
    assert same_bits(torch, values, x[order])
    tilemint.sort_keys(x, offsets=offsets.int(), out=x)
    assert same_bits(torch, x, values)


def test_offsets_that_decrease_are_reported(torch):
    x = torch.randn(50000, device="cuda")
    tilemint.sort(x, offsets=torch.tensor([0, 40000, 10000, 50000], device="cuda"))
    torch.cuda.synchronize()
    with pytest.raises(tilemint.Error, match=r"sort: offsets\[2\]"):
        tilemint.sort(x)


def test_a_graph_sorts_new_keys_in_each_replay(torch):
    x, graph = torch.zeros(100000, device="cuda"), torch.cuda.CUDAGraph()
    tilemint.prepare_sort(x)
    with torch.cuda.graph(graph):
        _, indices = tilemint.sort(x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert torch.equal(indices, order_of(x, False))


@pytest.mark.parametrize("name", ["float32", "int64", *NARROW])
def test_top_k_is_the_start_of_the_sort(torch, name):
    for cols, k, largest in [
        (200, 8, True),
        (9000, 600, False),
        (100000, 20, True),
        (30000, 5000, True),
        (60000, 40000, False),
    ]:
        x = drawn(torch, (3, cols), name)
        values, indices = tilemint.top_k(x, k, largest=largest)
        assert torch.equal(indices, order_of(x, largest)[:, :k]), (cols, k)
        assert same_bits(torch, values, x.gather(-1, indices))


@pytest.mark.parametrize("name", NARROW)
def test_narrow_types_are_reduced_scanned_and_searched(torch, name):
    x = drawn(torch, (7, 20011), name)
    wide = x.long()
    assert torch.equal(tilemint.reduce(x), wide.sum(-1))
    assert torch.equal(tilemint.reduce(x.view(-1)), wide.sum())
    assert torch.equal(tilemint.scan(x), wide.cumsum(-1))
    assert torch.equal(tilemint.scan(x, "max"), wide.cummax(-1).values.to(x.dtype))
    assert torch.equal(tilemint.reduce(x[:, :3], "min"), wide[:, :3].amin(-1).to(x.dtype))
    offsets = torch.arange(8, device="cuda") * x.shape[1]
    assert torch.equal(tilemint.reduce(x.view(-1), "argmax", offsets=offsets), wide.argmax(-1))
    assert torch.equal(tilemint.reduce(x.view(-1), offsets=offsets), wide.sum(-1))
    lowest = False if name == "bool" else torch.iinfo(x.dtype).min
    assert tilemint.reduce(x[:, :0], "max").tolist() == [lowest] * 7
    assert (
        tilemint.find_if(x.view(-1), "x > 0 && index > 99999") == 100000 + (wide.view(-1)[100000:] > 0).int().argmax()
    )
    ordered = tilemint.sort_keys(x[:, :500])
    assert torch.equal(tilemint.lower_bound(ordered, x), torch.searchsorted(ordered.long(), wide))
    assert torch.equal(tilemint.upper_bound(ordered[0], x), torch.searchsorted(ordered[0].long(), wide, right=True))
