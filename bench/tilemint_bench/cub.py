"""CUB and Thrust, through bench/peers.cu."""

import ctypes
import functools
import os
import subprocess
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any

import torch

from . import ROOT
from .method import Tensor, scratch

LIBRARY = ROOT / "build" / "lib" / "libbench_peers.so"


@functools.cache
def _function() -> Any:
    if not LIBRARY.exists():
        include = [f"-I{folder}" for folder in os.environ.get("CCCL_INCLUDE", "").split(":") if folder]
        options = ["-std=c++17", "-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC", *include]
        if subprocess.run(["nvcc", *options, ROOT / "bench" / "peers.cu", "-o", LIBRARY], check=False).returncode:
            raise SystemExit("the peers need CCCL 3.2 or newer; name its include folder in CCCL_INCLUDE")
    function = ctypes.CDLL(str(LIBRARY)).run_peer
    function.restype = ctypes.c_longlong
    function.argtypes = [c_char_p, c_void_p, c_int, c_void_p, c_void_p, c_int, c_void_p, c_size_t, c_void_p]
    return function


def run(
    name: str, x: Tensor, out: Tensor, second: Tensor | None = None, number: int = 0, lent: Tensor | None = None
) -> int:
    tensors = (x.data_ptr(), x.numel(), out.data_ptr(), None if second is None else second.data_ptr())
    lent = scratch() if lent is None else lent
    room = (lent.data_ptr(), lent.numel())
    result = int(_function()(name.encode(), *tensors, number, *room, torch.cuda.current_stream().cuda_stream))
    if result != 0 and name != "find_if":
        raise SystemExit(f"CUB's {name} failed with the CUDA error {result}")
    return result
