"""8-bit, grouped and f64 products from Python, beside PyTorch."""

import pytest

import tilemint

pytestmark = pytest.mark.gpu
BLOCKS = {"1x128": (1, 128), "128x128": (128, 128), "mx": (1, 32)}


def restored(values, scales, format):
    if format in BLOCKS:
        down, across = BLOCKS[format]
        scales = scales.float().repeat_interleave(down, -2).repeat_interleave(across, -1)
        scales = scales[..., : values.shape[-2], : values.shape[-1]]
    return values.double() * scales.double()


def error(got, wanted):
    return float((got.double() - wanted).norm() / wanted.norm())


@pytest.mark.parametrize(("left", "right"), [("tensor", "row"), ("row", "row"), ("1x128", "128x128"), ("mx", "mx")])
def test_quantized_experts_give_the_product_of_what_they_stand_for(torch, left, right):
    x, w = torch.randn(300, 520, device="cuda").bfloat16(), torch.randn(3, 200, 520, device="cuda").bfloat16()
    (a, scale_a), (b, scale_b) = tilemint.quantize(x, left), tilemint.quantize(w, right)
    rows, weights = restored(a, scale_a, left), restored(b, scale_b, right)
    assert max(error(x, rows), error(w, weights)) < 2**-5
    out = tilemint.gemm(a, b[1].T, scale_a=scale_a, scale_b=scale_b[1].T)
    assert out.dtype == torch.bfloat16
    assert error(out, rows @ weights[1].T) < 2**-8
    offsets = torch.tensor([0, 7, 7, 300], device="cuda")
    assert tilemint.prepare_grouped_gemm(a, b.mT, offsets, scale_a=scale_a, scale_b=scale_b.mT) > 0  # k is unaligned
    out = tilemint.grouped_gemm(a, b.mT, offsets, scale_a=scale_a, scale_b=scale_b.mT)
    assert error(out, torch.cat([rows[:7] @ weights[0].T, rows[7:] @ weights[2].T])) < 2**-8


def test_fp8_sums_are_as_accurate_as_those_of_cublas(torch):
    a, b = torch.rand(2, 2048, 16384, device="cuda").to(torch.float8_e4m3fn)
    one, wanted = torch.ones((), device="cuda"), a.double() @ b.double().T
    errors = [error(tilemint.gemm(a, b.T, out_dtype=torch.float32, fast_sums=fast), wanted) for fast in (False, True)]
    peer = error(torch._scaled_mm(a, b.T, one, one, out_dtype=torch.float32), wanted)
    print("accurate, fast and cuBLAS:", *errors, peer)
    assert errors[0] <= min(1.05 * peer, 2**-10)


def test_int8_gives_exact_int32_unless_it_is_scaled(torch):
    a, scale = tilemint.quantize(torch.randn(100, 256, device="cuda"), "row", out_dtype=torch.int8)
    exact = tilemint.gemm(a, a.T)
    assert exact.dtype == torch.int32
    assert torch.equal(exact.double(), a.double() @ a.double().T)
    assert error(tilemint.gemm(a, a.T, scale_a=scale, scale_b=scale.T), exact * scale.double() * scale.T) < 2**-8


def test_an_emulated_update_in_place_sees_its_coordinates_across_pieces(torch, eager_emulation):
    a, b, c = torch.randn(3, 2, 600, 600, device="cuda", dtype=torch.float64)
    place = torch.arange(600, device="cuda")
    wanted = 0.1 * a @ b + c / 3 + (place[:, None] - 2 * place) + place[:2, None, None]
    moduli = torch.zeros((), device="cuda", dtype=torch.int32)
    shifted = tilemint.Epilogue("value + (row - 2 * col) + batch")
    options = {"emulate": True, "scratch_limit": 12 << 20, "moduli": moduli, "epilogue": shifted}
    tilemint.gemm(a, b, out=c, c=c, alpha=0.1, beta=1 / 3, **options)
    assert int(moduli) >= 15
    assert error(c, wanted) < 2**-51


@pytest.mark.parametrize("format", ["row", "1x128"])
def test_an_fp8_block_needs_no_separate_quantize(torch, format):
    x, residual = torch.randn(2, 3, 50, 520, device="cuda").bfloat16()
    weight, (up, gate) = torch.rand(520, device="cuda"), torch.randn(2, 300, 520, device="cuda") / 16
    a, total, scale_a = tilemint.rms_norm(x, weight, residual=residual, quantize=format)
    assert torch.equal(total, x + residual)
    normed = restored(a, scale_a, format)
    assert error(normed, torch.nn.functional.rms_norm(total.double(), (520,), weight.double(), 1e-6)) < 2**-5
    (b, scale_b), (g, scale_g) = (tilemint.quantize(w, "128x128") for w in (up, gate))
    options = {"scale_a": scale_a, "scale_b": scale_b.T, "scale_gate": scale_g.T, "activation": "silu"}
    out, scales = tilemint.gemm(a, b.T, gate=g.T, **options, return_scales=True)
    gated = torch.nn.functional.silu(normed @ restored(g, scale_g, "128x128").T)
    assert (out.dtype, scales.shape) == (torch.float8_e4m3fn, (3, 50, 3))
    assert error(restored(out, scales, "1x128"), gated * (normed @ restored(b, scale_b, "128x128").T)) < 2**-5


def test_map_takes_fp8_and_knows_its_index(torch):
    x = torch.randn(3, 5, 7, 9, 40, device="cuda").to(torch.float8_e4m3fn)
    assert torch.equal(tilemint.map("x * s", x=x, s=0.5).float(), (x.float() / 2).to(x.dtype).float())
    assert torch.equal(tilemint.map("x", x=x, out_dtype=torch.float32), x.float())
    for view in (lambda t: t), (lambda t: t.permute(4, 2, 0, 3, 1)), (lambda t: t[::2, ::2, ::2, ::2, ::2]):
        out = view(torch.empty(x.shape, dtype=torch.int32, device="cuda"))
        assert tilemint.map("index", out=out).flatten().tolist() == list(range(out.numel()))
    assert tilemint.map("index + 1", index=out).flatten().tolist() == list(range(1, out.numel() + 1))
