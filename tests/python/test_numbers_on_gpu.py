"""Totals, NaNs and numbers that a narrow type would spoil, and new results that must not show old memory."""

import math

import pytest

import tilemint

pytestmark = pytest.mark.gpu

POISON = 12345.0


@pytest.fixture
def cuda(torch):
    return lambda values, dtype=torch.float32: torch.tensor(values, dtype=dtype, device="cuda")


def after_poison(torch, shape, call):
    """Calls it when the block that PyTorch will hand out next for an f32 result of that shape is full of POISON."""
    address = torch.full(shape, POISON, device="cuda").data_ptr()
    result = call()
    assert result.data_ptr() == address
    return result


def test_sums_of_int32_do_not_wrap_around(torch, cuda):
    x = cuda([2**30] * 3, torch.int32)
    offsets = cuda([0, 3], torch.int32)
    assert tilemint.reduce(x).item() == tilemint.reduce(x, offsets=offsets).item() == 3 * 2**30
    assert tilemint.scan(x).tolist() == tilemint.scan(x, offsets=offsets).tolist() == [2**30, 2**31, 3 * 2**30]
    assert tilemint.reduce(x[:2], tilemint.Operator("a * b", 1)).item() == 2**60


@pytest.mark.parametrize("repeats", [1, 100_000])
def test_only_the_total_is_converted_to_a_narrower_result(torch, cuda, repeats):
    halves = cuda([0.5] * 4).repeat(repeats)
    offsets = cuda([0, 4 * repeats], torch.int64)
    for op in ("sum", tilemint.Operator("a + b", 0)):
        assert tilemint.reduce(halves, op, out_dtype=torch.int64).item() == 2 * repeats
    assert tilemint.reduce(halves, offsets=offsets, out_dtype=torch.int32).item() == 2 * repeats
    assert torch.equal(tilemint.scan(halves, out_dtype=torch.int32), halves.cumsum(0).int())
    for dtype in (torch.float64, torch.int32):
        cancelling = cuda([2**30 + 1, -(2**30)], dtype).repeat(2 * repeats)
        assert tilemint.reduce(cancelling, out_dtype=torch.float32).item() == 2 * repeats
        assert tilemint.reduce(cancelling, offsets=offsets, out_dtype=torch.float32).item() == 2 * repeats
        assert torch.equal(tilemint.scan(cancelling, out_dtype=torch.float32), cancelling.cumsum(0).float())
    wide = cuda([2**32, 5], torch.int64).repeat(2 * repeats)
    assert tilemint.reduce(wide, "min", out_dtype=torch.int32).item() == 5
    with_empty = cuda([0, 0, 4], torch.int64)
    assert tilemint.reduce(wide, "min", offsets=with_empty, out_dtype=torch.int32).tolist() == [2**31 - 1, 5]


@pytest.mark.parametrize("cols", [5, 100_000])
def test_min_and_max_find_the_first_nan(torch, cols):
    x = torch.randn(3, cols, device="cuda")
    x[0, 2] = x[0, -1] = x[1, -1] = math.nan
    offsets = torch.arange(4, device="cuda") * cols
    for name, scanned in (("min", x.cummin(-1).values), ("max", x.cummax(-1).values)):
        values, positions = getattr(x, name)(-1)
        exact = {"rtol": 0, "atol": 0, "equal_nan": True}
        for op, wanted in ((name, values), (f"arg{name}", positions)):
            torch.testing.assert_close(tilemint.reduce(x, op), wanted, **exact)
            torch.testing.assert_close(tilemint.reduce(x.view(-1), op, offsets=offsets), wanted, **exact)
        torch.testing.assert_close(tilemint.scan(x, name), scanned, **exact)


def test_numbers_are_not_rounded_to_f32_where_that_matters(torch, cuda):
    x = cuda([2**24, 2**24 + 1, 2**24 + 2], torch.int64)
    assert tilemint.find_if(x, "x > t", extras={"t": 16777216.0}).item() == 1
    assert tilemint.find_if(x.int(), "x > t", extras={"t": 16777217.0}).item() == 2
    assert tilemint.map("i > t ? y : 0", y=cuda([1, 1, 1]), i=x, t=16777216.0).tolist() == [0, 1, 1]
    assert tilemint.map("y * s", y=cuda([2.0**100]), s=2.0**-200).item() == 2.0**-100


@pytest.mark.parametrize(("m", "k", "invariant"), [(8, 140_000, False), (8, 140_000, True), (300, 400_000, False)])
def test_a_long_product_of_int8_is_the_true_sum(torch, cuda, m, k, invariant):
    a = torch.randint(-128, 128, (m, k), dtype=torch.int8, device="cuda")
    w = torch.randint(-128, 128, (136, k), dtype=torch.int8, device="cuda")
    a[0], a[1], w[0], w[1] = 127, -128, 127, -128
    exact = a.double() @ w.double().T
    options = {"batch_invariant": invariant}
    scaled = {"scale_a": cuda(0.5), "scale_b": cuda(0.25), "out_dtype": torch.float32, **options}
    assert torch.equal(tilemint.gemm(a, w.T, **options), exact.long())
    assert torch.equal(tilemint.gemm(a, w.T, **scaled), exact.float() / 8)
    stack, offsets = w.expand(2, -1, -1).mT, cuda([0, 3, m], torch.int32)
    assert torch.equal(tilemint.grouped_gemm(a, stack, offsets, **options), exact.long())
    assert torch.equal(tilemint.grouped_gemm(a, stack, offsets, **scaled), exact.float() / 8)


@pytest.mark.parametrize(("m", "n", "k"), [(40, 137, 4096), (700, 136, 72), (5000, 1024, 256)])
def test_a_new_grouped_result_is_zero_outside_the_offsets(torch, cuda, m, n, k):
    a, w = (torch.ones(shape, dtype=torch.bfloat16, device="cuda") for shape in ((m, k), (3, n, k)))
    for bounds in ([5, 9, 9, m - 7], [0, 0, 0, 0], [m, m, m, m], [3, 30, 10, 20], [-5, 1, 2, 2 * m], [11]):
        offsets, b = cuda(bounds, torch.int32), w[: len(bounds) - 1].mT
        wanted = torch.zeros(m, n, device="cuda")
        wanted[max(bounds[0], 0) : max(bounds)] = k
        new = after_poison(torch, (m, n), lambda: tilemint.grouped_gemm(a, b, offsets, out_dtype=torch.float32))  # noqa: B023
        assert torch.equal(new, wanted), bounds
        own = tilemint.grouped_gemm(a, b, offsets, out=torch.full_like(new, POISON))
        assert torch.equal(own, wanted.where(wanted != 0, POISON)), bounds


def test_new_results_show_no_old_memory(torch):
    x = torch.zeros(30_000, device="cuda")
    for offsets in (torch.arange(30_000, -1, -1), torch.randint(30_000, (30_001,)), torch.arange(30_001) % 7):
        offsets = offsets.cuda()
        for fold in (tilemint.reduce, tilemint.scan):
            assert not after_poison(torch, x.shape, lambda: fold(x, offsets=offsets)).any()  # noqa: B023
        with pytest.raises(tilemint.InvalidArgumentError, match="scan: offsets"):
            tilemint.current_stream().synchronize()
    assert tilemint.quantize(x[:0].view(0, 4, 4))[1].item() == 2.0**-126
