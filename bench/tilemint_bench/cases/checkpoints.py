"""4-bit weights as checkpoints store them, rounded to the nearest by PyTorch. The peers repack these."""

import itertools
from typing import NamedTuple

import torch

from ..method import Tensor
from ..problems import GROUP_SIZES

E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
VALUES = {"int4": tuple(range(-8, 8)), "mxfp4": (*E2M1, *(-value for value in E2M1))}  # of the 16 codes


class Checkpoint(NamedTuple):
    format: str
    words: Tensor  # [n, k / 8] of i32, with the first code in the lowest bits
    scales: Tensor  # [n, groups], of bf16 for int4 and of e8m0 for MXFP4

    def dequantize(self) -> Tensor:
        """[n, k] of f32, which is exact."""
        pairs = self.words.view(torch.uint8)
        codes = torch.stack([pairs & 15, pairs >> 4], -1).view(*self.scales.shape, -1)
        values = torch.tensor(VALUES[self.format], dtype=torch.float32, device=codes.device)
        return values[codes.int()].mul_(self.scales.float()[..., None]).flatten(1)


def _int4(groups: Tensor, largest: Tensor) -> tuple[Tensor, Tensor]:
    """Symmetric, with all 16 codes, as GPTQ and compressed-tensors make them."""
    scales = largest / 7.5
    return (groups / scales).round_().clamp_(-8, 7).add_(8).to(torch.uint8), scales


def _mxfp4(groups: Tensor, largest: Tensor) -> tuple[Tensor, Tensor]:
    exponents = largest.float().log2().floor() - 2
    middles = groups.new_tensor([(low + high) / 2 for low, high in itertools.pairwise(E2M1)])
    codes = torch.bucketize(groups.abs().div_(exponents.exp2()), middles, out_int32=True).to(torch.uint8)
    return codes | (groups < 0).to(torch.uint8) << 3, (exponents + 127).to(torch.uint8).view(torch.float8_e8m0fnu)


def quantize(weights: Tensor, format: str) -> Checkpoint:
    """Of [n, k] in bf16."""
    groups = weights.unflatten(1, (-1, GROUP_SIZES[format]))
    codes, scales = (_int4 if format == "int4" else _mxfp4)(groups, groups.abs().amax(-1, keepdim=True))
    pairs = codes[..., 0::2] | codes[..., 1::2] << 4
    return Checkpoint(format, pairs.flatten(1).view(torch.int32), scales[..., 0])
