"""Writes the .npz files beside it: small layers, packed and dequantised by each format's own package.

The tests read the files, and neither run this script nor need its packages. It runs on the CPU, with torch 2.11.0 and:

    gptqmodel 7.7.0, auto-gptq 0.7.1    gptq_*, autogptq_*
    autoawq 0.2.9                       awq_*
    compressed-tensors 0.18.0           ct_*; later versions have dropped weight_g_idx
    nvidia-modelopt 0.49.0              modelopt_*, and the packing of gpt_oss_*, as gpt-oss has no packer for the CPU
    gpt-oss 0.0.9, transformers 5.27.1  the expected weights of gpt_oss_*, on which the two must agree

A file has a layer's tensors under their stored names. A type that NumPy lacks is kept as unsigned integers, under
`name:bfloat16` or `name:float8_e4m3fn`. `expected` is the f32 weight, [n, k] or [experts, n, k]. Where there is
`expected_rows`, it has only those indices of n.
"""

import importlib.util
import sys
import tempfile
import zlib
from pathlib import Path

import compressed_tensors.quantization as ct
import numpy as np
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from gpt_oss.torch.weights import Checkpoint
from gptqmodel import QuantizeConfig
from gptqmodel.nn_modules.qlinear.torch import TorchLinear
from gptqmodel.quantization.gptq import GPTQ
from gptqmodel.utils.model import convert_gptq_v1_to_v2_format_module, convert_gptq_v2_to_v1_format_module
from modelopt.torch.quantization.qtensor import MXFP4QTensor, NVFP4QTensor
from safetensors.torch import save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32


def random_weight(*shape):
    """Magnitudes vary by row and along k, so that a scale taken from the wrong place shows."""
    *outer, k = shape
    along_k = (2 ** (2 * torch.rand(*outer, k // 16))).repeat_interleave(16, -1)
    return 0.01 * torch.randn(shape) * 2 ** (2 * torch.rand(*outer, 1)) * along_k


def linear_of(weight):
    linear = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    linear.weight.data = weight
    return linear


def run_gptq(weight, config):
    """Returns the rounded layer, its scales, its zero points and g_idx."""
    solver = GPTQ(linear_of(weight.clone()), config)
    solver.quantizer.configure(perchannel=True)
    k = weight.shape[1]
    solver.add_batch(torch.randn(1, 4 * k, k) * (1 + torch.rand(k)), None)
    rounded, scales, zeros, g_idx, *_ = solver.quantize()
    return linear_of(rounded), scales, zeros, g_idx


def gptq(bits, group, sym, act_order=False, v2=False, zero0=False, n=32, k=256):
    weight = random_weight(n, k)
    if zero0:  # A group without negative weights has the zero point 0. These rows lie first, within and last in a word.
        weight[[0, 10, 11, 23]] = weight[[0, 10, 11, 23]].abs() + 0.05
    config = QuantizeConfig(
        bits=bits, group_size=group, sym=sym, desc_act=act_order, act_group_aware=False, offload_to_disk=False
    )
    linear, scales, zeros, g_idx = run_gptq(weight, config)
    assert bool((zeros == 0).any()) == zero0
    layer = TorchLinear(bits, group, sym, act_order, k, n)
    layer.pack_original(linear, scales, zeros, g_idx)
    if not v2:
        convert_gptq_v2_to_v1_format_module(layer, config)
    stored = {name: tensor.clone() for name, tensor in layer.state_dict().items()}
    if not v2:
        convert_gptq_v1_to_v2_format_module(layer, bits, torch.int32)
    layer.scales = layer.scales.float()
    return weight, stored, layer.dequantize_weight().T


def autogptq(bits, group, n=32, k=256):
    from auto_gptq.nn_modules.qlinear.qlinear_cuda import QuantLinear

    weight = random_weight(n, k)
    config = QuantizeConfig(
        bits=bits, group_size=group, sym=False, desc_act=True, act_group_aware=False, offload_to_disk=False
    )
    linear, *parameters = run_gptq(weight, config)  # AutoGPTQ's own solver needs a GPU.
    layer = QuantLinear(bits, group, k, n, bias=False)
    layer.pack(linear.half(), *parameters)
    stored = dict(layer.state_dict())
    return weight, stored, layer.float()(torch.eye(k)).T


def awq(group, n=32, k=256):
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.utils.packing_utils import dequantize_gemm

    weight = random_weight(n, k)
    # AutoAWQ's search for scales needs a whole model. Any scales and zero points show its packing as well.
    config = QuantizeConfig(
        bits=4, group_size=group, sym=False, desc_act=False, act_group_aware=False, offload_to_disk=False
    )
    linear, scales, zeros, _ = run_gptq(weight, config)
    layer = WQLinear_GEMM.from_linear(linear, 4, group, scales=scales.T.contiguous(), zeros=zeros.T.contiguous())
    return weight, layer.state_dict(), dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, group).T


def extremes(weight, args):
    """The least and the greatest of the weights that share each scale."""
    n, k = weight.shape
    height, width = args.block_structure or (n if args.strategy == "tensor" else 1, args.group_size or k)
    least, greatest = (
        sign * torch.nn.functional.max_pool2d(sign * weight[None], (height, width), ceil_mode=True)[0]
        for sign in (-1, 1)
    )
    return (least[0], greatest[0]) if args.strategy == "tensor" else (least, greatest)


def compressed(layout, dtype=BF16, n=32, k=256, **options):
    weight = random_weight(n, k).to(dtype)
    args = ct.QuantizationArgs(**options)
    scheme = ct.QuantizationScheme(targets=["Linear"], weights=args)
    state, ordered, global_scale = {"weight": weight}, weight, None
    if args.actorder == "group":
        state["weight_g_idx"] = (torch.randperm(k) // args.group_size).int()
        ordered = weight[:, state["weight_g_idx"].argsort()]
    if args.strategy == "tensor_group":
        state["weight_global_scale"] = global_scale = generate_gparam(weight.min(), weight.max())
    scale, state["weight_zero_point"] = calculate_qparams(*extremes(ordered, args), args, global_scale)
    state["weight_scale"] = scale.to(dtype)
    compressor = BaseCompressor.get_value_from_registry(layout)
    stored = compressor.compress(state, scheme)
    if layout == "nvfp4-pack-quantized":  # These are the two steps of decompress, which rounds to bf16.
        values = unpack_fp4_from_uint8(stored["weight_packed"], n, k, F32)
        expected = ct.dequantize(values, stored["weight_scale"].float(), args=args, global_scale=global_scale)
        assert torch.equal(expected.to(BF16), compressor.decompress(stored, scheme)["weight"])
    elif layout == "mxfp4-pack-quantized":  # bf16 holds these exactly.
        expected = compressor.decompress(stored, scheme)["weight"].float()
    elif args.strategy == "block":  # decompress guesses the block from the shapes, wrongly if the last is partial.
        expected = ct.dequantize(stored["weight"], stored["weight_scale"].float(), args=args)
    else:
        expected = compressor.decompress(stored | {"weight_scale": stored["weight_scale"].float()}, scheme)["weight"]
    return weight, stored, expected


def ct_int(bits, group, **options):
    strategy = "group" if group else "channel"
    return compressed("pack-quantized", num_bits=bits, type="int", strategy=strategy, group_size=group, **options)


def ct_fp8(strategy, **options):
    return compressed("float-quantized", num_bits=8, type="float", strategy=strategy, **options)


def ct_fp4(name):
    preset = ct.preset_name_to_scheme(f"{name.upper()}A16", ["Linear"])
    return compressed(f"{name}-pack-quantized", **preset.weights.model_dump())


def gpt_oss(name, experts=3, n=32, k=288):
    weight = random_weight(experts, n, k)
    packed, scales = MXFP4QTensor.quantize(weight, 32)
    blocks, scales = packed._quantized_data.reshape(experts, n, -1, 16), scales.reshape(experts, n, -1)
    stored = {f"{name}_blocks": blocks, f"{name}_scales": scales}
    with tempfile.TemporaryDirectory() as folder:
        save_file(stored, f"{folder}/model.safetensors")
        expected = Checkpoint(folder, torch.device("cpu"))._get_mxfp4_tensor(*stored, dtype=F32)
    assert torch.equal(expected, convert_moe_packed_tensors(blocks, scales, dtype=F32).mT)
    return weight, stored, expected


def modelopt_nvfp4(n=32, k=256):
    weight = random_weight(n, k).to(BF16)
    packed, scale, scale_2 = NVFP4QTensor.quantize(weight, 16)
    stored = {"weight": packed._quantized_data, "weight_scale": scale, "weight_scale_2": scale_2}
    return weight, stored, packed.dequantize(F32, scale=scale, double_scale=scale_2, block_sizes={-1: 16})


CASES = {
    "gptq_v1_int4_g128_sym": lambda: gptq(4, 128, sym=True),
    "gptq_v1_int4_g64_asym_zero0": lambda: gptq(4, 64, sym=False, zero0=True),
    "gptq_v1_int4_g128_sym_actorder_ragged": lambda: gptq(4, 128, sym=True, act_order=True, k=320),
    "gptq_v1_int4_channel_asym": lambda: gptq(4, -1, sym=False, n=40),
    "gptq_v1_int8_g128_sym": lambda: gptq(8, 128, sym=True),
    "gptq_v1_int8_channel_asym_zero0": lambda: gptq(8, -1, sym=False, zero0=True),
    "gptq_v2_int4_g128_asym_zero0_ragged": lambda: gptq(4, 128, sym=False, v2=True, zero0=True, k=320),
    "gptq_v2_int8_g64_asym_actorder": lambda: gptq(8, 64, sym=False, act_order=True, v2=True),
    "autogptq_v1_int4_g32_asym_actorder": lambda: autogptq(4, 32),
    "awq_int4_g128": lambda: awq(128, k=384),
    "ct_int4_g128_sym": lambda: ct_int(4, 128),
    "ct_int4_g64_asym": lambda: ct_int(4, 64, symmetric=False, n=36),
    "ct_int4_g64_asym_actorder": lambda: ct_int(4, 64, symmetric=False, actorder="group", dtype=F16),
    "ct_int4_channel_sym": lambda: ct_int(4, None),
    "ct_int8_g128_sym": lambda: ct_int(8, 128),
    "ct_int8_channel_asym": lambda: ct_int(8, None, symmetric=False, n=34, dtype=F16),
    "ct_fp8_tensor": lambda: ct_fp8("tensor", dtype=F32),
    "ct_fp8_channel": lambda: ct_fp8("channel"),
    "ct_fp8_block_ragged": lambda: ct_fp8("block", block_structure=[128, 128], n=136, k=288),
    "ct_nvfp4": lambda: ct_fp4("nvfp4"),
    "ct_mxfp4": lambda: ct_fp4("mxfp4"),
    "gpt_oss_mxfp4": lambda: gpt_oss("gate_up_proj"),
    "modelopt_nvfp4": modelopt_nvfp4,
}


def save(case, stored, expected):
    arrays = {}
    for name, tensor in stored.items():
        if raw := {BF16: torch.uint16, torch.float8_e4m3fn: torch.uint8}.get(tensor.dtype):
            name, tensor = f"{name}:{str(tensor.dtype).removeprefix('torch.')}", tensor.view(raw)
        arrays[name] = tensor.contiguous().numpy()
    if "zero0" not in case:  # Both ends, and a row for each place in a packed word.
        n = expected.shape[-2]
        rows = sorted({0, n - 1, *(place + 8 * int(torch.randint(n // 8, ())) for place in range(8))})
        arrays["expected_rows"], expected = np.array(rows, np.int32), expected[..., rows, :]
    np.savez_compressed(Path(__file__).with_name(f"{case}.npz"), **arrays, expected=expected.contiguous().numpy())


def main():
    # These two import all their models on loading, which needs an older transformers. Their layers do not.
    for package in "auto_gptq", "awq":
        sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    for case, make in CASES.items():
        torch.manual_seed(zlib.crc32(case.encode()))
        weight, stored, expected = make()
        assert expected.dtype == F32 and expected.shape == weight.shape, case
        # A package that was called wrongly would still give some numbers.
        error = (expected - weight).norm() / weight.float().norm()
        assert error < 0.2, (case, error)
        save(case, stored, expected)
        print(f"{case}: relative error {error:.4f}")


if __name__ == "__main__":
    main()
