"""cuBLASLt, called directly through bench/cublaslt.cpp."""

import ctypes
import functools
from ctypes import byref, c_int, c_int32, c_int64, c_size_t, c_void_p

import torch

from ..method import Tensor, Ways, scratch
from . import MissingError, cublaslt_shim

NAME = "cuBLASLt, searched"

# The values of cudaDataType_t, cublasComputeType_t and cublasLtMatmulMatrixScale_t.
TYPES = {torch.float32: 0, torch.int8: 3, torch.int32: 10, torch.bfloat16: 14, torch.float8_e4m3fn: 28}
COMPUTE_F32, COMPUTE_I32, COMPUTE_TF32 = 68, 72, 77
SCALE_MODES = {None: (0, 0), "rows": (3, 3), "blocks": (4, 5)}


class Request(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("m", "n", "k")),
        *((name, c_int32) for name in ("a_column_major", "b_column_major", "input", "output", "compute")),
        *((name, c_int32) for name in ("fast_accumulation", "a_scale_mode", "b_scale_mode")),
    )


class Buffers(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("a", "b", "a_scales", "b_scales", "out", "workspace")),
        ("workspace_bytes", c_size_t),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(cublaslt_shim.built()))
    library.plan_product.restype = c_void_p
    library.plan_product.argtypes = [c_void_p] * 3
    library.run_product.argtypes = [c_void_p, c_int, c_void_p, c_void_p]
    return library


_plans: dict[bytes, tuple[int, int]] = {}


def _plan(request: Request, buffers: Buffers) -> tuple[int, int]:
    """With its count of algorithms."""
    if (key := bytes(request)) not in _plans:
        count = c_int()
        plan = _library().plan_product(byref(request), byref(buffers), byref(count))
        if count.value <= 0:
            raise MissingError(f"its heuristic offers no algorithm (status {-count.value})")
        _plans[key] = plan, count.value
    return _plans[key]


def _products(
    layout: str, compute: int, scaling: str | None, a: Tensor, b: Tensor, out: Tensor, *scales: Tensor
) -> Ways:
    kinds = (TYPES[a.dtype], TYPES[out.dtype], compute, scaling == "rows", *SCALE_MODES[scaling])
    request = Request(*out.shape, a.shape[1], layout[0] == "t", layout[1] == "t", *kinds)

    def buffers() -> Buffers:
        addresses = [tensor.data_ptr() for tensor in scales] or [None, None]
        return Buffers(a.data_ptr(), b.data_ptr(), *addresses, out.data_ptr(), scratch().data_ptr(), scratch().numel())

    plan, count = _plan(request, buffers())

    def run(candidate: int) -> Tensor:
        if status := _library().run_product(plan, candidate, byref(buffers()), torch.cuda.current_stream().cuda_stream):
            raise MissingError(f"cublasLtMatmul gave the status {status}")
        return out

    return {f"algorithm {index + 1} of {count}": functools.partial(run, index) for index in range(count)}


def gemm(a: Tensor, b: Tensor, out: Tensor, layout: str = "nt", tf32: bool = False) -> Ways:
    compute = COMPUTE_TF32 if tf32 else COMPUTE_I32 if a.dtype == torch.int8 else COMPUTE_F32
    return _products(layout, compute, None, a, b, out)


def gemm_by_rows(a: Tensor, b: Tensor, out: Tensor, scale_a: Tensor, scale_b: Tensor) -> Ways:
    """With fast accumulation."""
    return _products("nt", COMPUTE_F32, "rows", a, b, out, scale_a, scale_b)


def gemm_in_blocks(a: Tensor, b: Tensor, out: Tensor, scale_a: Tensor, scale_b: Tensor) -> Ways:
    """It wants a's scales column-major, and b's contiguous in k and padded to multiples of four."""
    if len(a) % 4:
        raise MissingError("with scales in blocks, it needs an m that is a multiple of 4")
    padded = torch.nn.functional.pad(scale_b.T, (0, -len(scale_b) % 4)).contiguous()
    return _products("nt", COMPUTE_F32, "blocks", a, b, out, scale_a.T.contiguous(), padded)
