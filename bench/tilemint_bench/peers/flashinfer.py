"""FlashInfer's top-k and top-p sampling, through packing/flashinfer_top_k.cu and flashinfer_top_p.cu."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import c_float, c_size_t, c_uint32, c_uint64, c_void_p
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


def top_p_sampler(like: Tensor, p: float) -> Callable[[Tensor, int], Tensor]:
    """Gives a function of f32 logits of that shape, and of a seed."""
    function = ctypes.CDLL(str(archive.find("flashinfer") / "top_p.so")).top_p
    function.argtypes = [*[c_void_p] * 5, c_size_t, c_uint32, c_uint32, c_float, c_uint64, c_void_p]
    tokens, valid = (like.new_empty(len(like), dtype=dtype) for dtype in (torch.int32, torch.bool))
    probabilities, workspace = torch.empty_like(like), like.new_empty(1 << 20, dtype=torch.uint8)

    def run(logits: Tensor, seed: int) -> Tensor:
        addresses = [tensor.data_ptr() for tensor in (logits, probabilities, tokens, valid, workspace)]
        stream = torch.cuda.current_stream().cuda_stream
        if status := function(*addresses, len(workspace), *logits.shape, p, seed, stream):
            raise MissingError(f"it gave the CUDA error {status}")
        return tokens

    return run
