"""cuBLASLt, called directly through bench/cublaslt.cpp."""

import ctypes
import functools
import subprocess
from ctypes import c_int, c_int64, c_size_t, c_void_p

import torch

from . import ROOT
from .method import Call, Tensor, scratch

LIBRARY = ROOT / "build" / "lib" / "libbench_cublaslt.so"


@functools.cache
def _library() -> ctypes.CDLL:
    if not LIBRARY.exists():
        source = ROOT / "bench" / "cublaslt.cpp"
        subprocess.run(["nvcc", "-shared", "-Xcompiler=-fPIC", source, "-lcublasLt", "-o", LIBRARY], check=True)
    library = ctypes.CDLL(str(LIBRARY))
    library.plan_product.restype = c_void_p
    library.plan_product.argtypes = [c_int64, c_int64, c_int64, c_size_t, c_void_p]
    library.run_product.argtypes = [c_void_p, c_int, *[c_void_p] * 4, c_size_t, c_void_p]
    return library


def int8_products(m: int, n: int, k: int) -> list[Call]:
    """A function of (a, b, out) for each algorithm that the heuristic offers. b is column-major."""
    count, workspace = c_int(), scratch()
    plan = _library().plan_product(m, n, k, workspace.numel(), ctypes.byref(count))
    if count.value == 0:
        raise SystemExit(f"cuBLASLt has no algorithm for {m}x{n}x{k} in int8")

    def run(candidate: int, *tensors: Tensor) -> None:
        addresses = [tensor.data_ptr() for tensor in (*tensors, workspace)]
        stream = torch.cuda.current_stream().cuda_stream
        if status := _library().run_product(plan, candidate, *addresses, workspace.numel(), stream):
            raise SystemExit(f"cuBLASLt failed with the status {status}")

    return [functools.partial(run, candidate) for candidate in range(count.value)]
