"""FlashInfer's top-k, through packing/flashinfer_top_k.cu."""

import ctypes
import functools
from ctypes import c_uint32, c_void_p
from typing import Any

import torch

from ..method import Tensor, Ways
from . import MissingError, archive

NAME = "FlashInfer top_k"


@functools.cache
def _function() -> Any:
    function = ctypes.CDLL(str(archive.find("flashinfer") / "top_k.so")).top_k
    function.argtypes = [*[c_void_p] * 3, *[c_uint32] * 3, c_void_p, c_void_p]
    return function


@functools.cache
def _row_states(device: Any) -> Tensor:
    return torch.zeros(1 << 20, device=device, dtype=torch.uint8)


def top_k(x: Tensor, values: Tensor, indices: Tensor) -> Ways:
    """The launches of flashinfer.top_k(x, k): its kernel writes indices of i32, and PyTorch widens them."""
    function, narrow, states = _function(), torch.empty_like(indices, dtype=torch.int32), _row_states(x.device)

    def run() -> tuple[Tensor, Tensor]:
        addresses = [tensor.data_ptr() for tensor in (x, values, narrow)]
        stream = torch.cuda.current_stream().cuda_stream
        if status := function(*addresses, *x.shape, values.shape[1], states.data_ptr(), stream):
            raise MissingError(f"it gave the CUDA error {status}")
        return values, indices.copy_(narrow)

    return {"top_k": run}
