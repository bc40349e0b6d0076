"""Packed weights from Python: checkpoints as their own packages wrote them, saved files, and products."""

import numpy
import pytest

import tilemint
from support import ROOT

CHECKPOINTS = sorted((ROOT / "tests/python/checkpoints").glob("*.npz"))
KINDS = {"gptq_v1": "gptq", "autogptq": "gptq", "gptq_v2": "gptq_v2", "awq": "awq", "ct": "compressed-tensors"}
KINDS |= {"modelopt": "modelopt", "gpt_oss": "gpt-oss"}
gpu, mocked = pytest.mark.gpu, pytest.mark.mock_driver


def read(path):
    """Gives the kind of checkpoint, its tensors with their types, and the expected weights with their rows."""
    with numpy.load(path) as file:
        arrays = dict(file)
    expected, rows = arrays.pop("expected"), arrays.pop("expected_rows", slice(None))
    tensors = {}
    for key, array in arrays.items():
        name, _, dtype = key.removeprefix("gate_up_proj_").partition(":")
        tensors[name] = buffer = tilemint.Buffer(array.shape, dtype or array.dtype)
        tilemint.copy(buffer, array.tobytes())
    return next(kind for start, kind in KINDS.items() if path.name.startswith(start)), tensors, expected, rows


def error(got, wanted):
    return float((got.double() - wanted).norm() / wanted.norm())


@gpu
@pytest.mark.parametrize("path", CHECKPOINTS, ids=lambda path: path.stem)
def test_a_checkpoint_gives_the_weights_that_its_own_package_reads(torch, path):
    kind, tensors, expected, rows = read(path)
    packed = tilemint.pack_weights(kind, **tensors)
    weights = torch.from_dlpack(packed.dequantize("float64"))
    rounded = "tensor" in path.stem  # its scale is an f32, of which 11 bits are kept
    numpy.testing.assert_allclose(weights.cpu().numpy()[..., rows, :], expected, rtol=2**-11 if rounded else 2**-21)
    for dtype, unit in (torch.bfloat16, 2**-8), (torch.float16, 2**-11):
        x = torch.randn(5, packed.shape[-1], device="cuda").to(dtype)
        assert error(tilemint.gemm(x, packed.mT, out_dtype=torch.float32), x.double() @ weights.mT) < unit


@mocked
def test_the_layout_of_every_checkpoint_follows_from_its_tensors():
    for path in CHECKPOINTS:
        kind, tensors, expected, _ = read(path)
        packed = tilemint.pack_weights(kind, **tensors)
        words = path.stem.split("_")
        group = next((int(word[1:]) for word in words if word[0] == "g" and word[1:].isdigit()), -1)
        group = 32 if "mxfp4" in words else 16 if "nvfp4" in words else 128 if "block" in words else group
        assert (packed.format in words, packed.group, packed.shape[-1]) == (True, group, expected.shape[-1]), path.stem


@gpu
@pytest.mark.parametrize(
    ("format", "options", "bound"),
    [
        ("int4", {}, 0.12),
        ("int4", {"group": 32, "zeros": True}, 0.09),
        ("int8", {}, 0.01),
        ("fp8", {}, 0.03),
        ("mxfp4", {}, 0.13),
        ("nvfp4", {}, 0.11),
    ],
)
def test_quantized_weights_are_near_their_floats_at_any_magnitude(torch, format, options, bound):
    sizes = torch.tensor([1e-20, 1.0, 1e20], device="cuda")[:, None, None]
    w = (torch.randn(3, 200, 520, device="cuda") * sizes).bfloat16()
    w[:, 7], w[:, 8, :256] = 0, 0
    packed = tilemint.quantize_weights(w, format, **options)
    restored = packed.dequantize(torch.float64)
    x, offsets = torch.randn(90, 520, device="cuda").half(), torch.tensor([0, 30, 60, 90], device="cuda")
    out = tilemint.grouped_gemm(x, packed.mT, offsets, out_dtype=torch.float32).view(3, 30, 200)
    for e in range(3):
        assert error(restored[e], w[e].double()) < bound
        assert error(out[e], x[30 * e : 30 * e + 30].double() @ restored[e].T) < 2**-10
    assert not restored[:, 7].any()
    assert torch.equal(packed[1].T.dequantize(torch.float64), restored[1].T)


@gpu
@pytest.mark.parametrize("format", ["int4", "fp8", "mxfp4", "nvfp4"])
def test_a_weight_that_is_not_finite_makes_only_its_own_column_nan(torch, format):
    w = torch.randn(32, 256, device="cuda")
    w[3, 200], w[9, 0] = float("nan"), float("-inf")
    out = tilemint.gemm(torch.ones(2, 256, device="cuda").bfloat16(), tilemint.quantize_weights(w, format).T)
    assert out.isnan().nonzero()[:, 1].tolist() == [3, 9, 3, 9]


@gpu
def test_packed_weights_are_saved_as_plain_tensors_with_the_same_bytes_each_time(torch, tmp_path):
    w, x = torch.randn(77, 200, device="cuda").bfloat16(), torch.randn(3, 4, 200, device="cuda").bfloat16()
    torch.full((1 << 16,), 7, device="cuda")  # the next tensor takes this memory
    packed = tilemint.quantize_weights(w, "int4", group=64, zeros=True)
    assert torch.equal(packed.data, tilemint.quantize_weights(w, "int4", group=64, zeros=True).data)
    torch.save({f"up.{name}": tensor.cpu() for name, tensor in packed.state_dict().items()}, tmp_path / "w.pt")
    loaded = tilemint.PackedWeights.from_state_dict(torch.load(tmp_path / "w.pt", map_location="cuda"), "up.")
    assert torch.equal(tilemint.gemm(x, loaded.T), tilemint.gemm(x, packed.T))


def stored_weights():
    """Gives each layout's code, its bytes, and the weights that they stand for."""
    with numpy.load(ROOT / "tests/promises/stored/packed_weights.npz") as file:
        return [(int(code), file[code], file[f"{code} floats"]) for code in file if code.isdigit()]


def test_stored_weights_keep_their_layouts():
    opened = [(tilemint.PackedWeights(data, code), floats) for code, data, floats in stored_weights()]
    assert all(weights.shape == floats.shape for weights, floats in opened)
    assert {weights.format for weights, _ in opened} == {"int4", "int8", "fp8", "mxfp4", "nvfp4"}


@gpu
def test_stored_weights_keep_their_values(torch):
    for code, data, floats in stored_weights():
        weights, wanted = tilemint.PackedWeights(torch.from_numpy(data).cuda(), code), torch.from_numpy(floats).cuda()
        assert torch.equal(weights.dequantize(), wanted)
        identity = torch.eye(wanted.shape[1], device="cuda", dtype=torch.bfloat16)
        torch.testing.assert_close(
            tilemint.gemm(identity, weights.T, out_dtype=torch.float32), wanted.T, rtol=2**-7, atol=0
        )


@gpu
def test_an_expression_sees_both_halves_of_a_gated_product(torch):
    x, (up, gate) = torch.randn(20, 128, device="cuda").bfloat16(), torch.randn(2, 96, 128, device="cuda").bfloat16()
    packed = [tilemint.quantize_weights(w, "int8") for w in (up, gate)]
    epilogue = tilemint.Epilogue("up - 2 * gate + 0 * value")
    for b, g, exact in (up.T, gate.T, (up, gate)), (packed[0].T, packed[1].T, [w.dequantize() for w in packed]):
        out = tilemint.gemm(x, b, gate=g, epilogue=epilogue, out_dtype=torch.float32)
        assert error(out, x.double() @ (exact[0].double() - 2 * exact[1].double()).T) < 2**-8
    taken = tilemint.gemm(x, up.T, gate=gate.T, epilogue=tilemint.Epilogue("up", ["up"]), extras={"up": 3.0})
    assert bool((taken == 3).all())


@gpu
def test_a_gate_with_another_act_order_is_an_error(torch):
    _, tensors, _, _ = read(ROOT / "tests/python/checkpoints/gptq_v2_int8_g64_asym_actorder.npz")
    up = tilemint.pack_weights("gptq_v2", **tensors)
    gate = tilemint.pack_weights("gptq_v2", **tensors | {"g_idx": torch.from_dlpack(tensors["g_idx"]).flip(0)})
    x = torch.ones(2, 256, device="cuda").half()
    assert bool(tilemint.gemm(x, up.T, gate=gate.T).isnan().all())
    with pytest.raises(tilemint.InvalidArgumentError, match="another g_idx"):
        tilemint.gemm(x, up.T)


@mocked
def test_wrong_layouts_and_group_sizes_are_named():
    w, x = tilemint.Buffer((32, 256), "bf16"), tilemint.Buffer((4, 256), "bf16")
    packed, other = tilemint.quantize_weights(w, "int4"), tilemint.quantize_weights(w, "int8")
    folder = ROOT / "tests/python/checkpoints"
    gptq, awq = read(folder / "gptq_v1_int4_g128_sym.npz")[1], read(folder / "awq_int4_g128.npz")[1]
    uneven = tilemint.Buffer(256, "int32")
    tilemint.copy(uneven, numpy.array([0] * 128 + [1] * 127 + [2], numpy.int32))
    for words, call in {
        "power of two": lambda: tilemint.quantize_weights(w, "int4", group=96),
        "mxfp4 has groups of 32": lambda: tilemint.quantize_weights(w, "mxfp4", group=128),
        "only int4 and int8 have zero points": lambda: tilemint.quantize_weights(w, "fp8", zeros=True),
        "must be one of": lambda: tilemint.quantize_weights(w, "int3"),
        r"give their \.T": lambda: tilemint.gemm(x, packed),
        "inner extents must match": lambda: tilemint.gemm(tilemint.Buffer((4, 255), "bf16"), packed.T),
        "bf16 or f16 beside packed": lambda: tilemint.gemm(tilemint.Buffer((4, 256), "f32"), packed.T),
        "packed alike": lambda: tilemint.gemm(x, packed.T, gate=other.T),
        "are packed as": lambda: tilemint.gemm(x, other.data, weights=packed.layout),
        "version 2": lambda: tilemint.PackedWeights(packed.data, packed.layout + 2**56),
        "not the code": lambda: tilemint.PackedWeights(packed.data, 12),
        "only by expert": lambda: packed[:16],
        "qweight must be": lambda: tilemint.pack_weights("gptq", **awq),
        "scales must be 4x32": lambda: tilemint.pack_weights("gptq", **gptq | {"g_idx": None}, group=64),
        "g_idx must put 128": lambda: tilemint.pack_weights("gptq", **gptq | {"g_idx": uneven}),
        "has the tensors qweight": lambda: tilemint.pack_weights("awq", **gptq),
    }.items():
        with pytest.raises(tilemint.InvalidArgumentError, match=words):
            call()
