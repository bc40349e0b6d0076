"""cuSOLVER's factorizations of f64, in place on column-major matrices."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_int64, c_size_t, c_void_p
from typing import Any

import torch

from ..method import Tensor

_F64 = 1  # of cudaDataType


@functools.cache
def _library() -> tuple[Any, c_void_p, c_void_p]:
    torch.linalg.cholesky(torch.ones(1, 1, device="cuda"))  # PyTorch knows where the library is
    library, handle, parameters = ctypes.CDLL("libcusolver.so.12"), c_void_p(), c_void_p()
    _checked(library.cusolverDnCreate(byref(handle)))
    _checked(library.cusolverDnCreateParams(byref(parameters)))
    return library, handle, parameters


def _checked(status: int) -> None:
    if status != 0:
        raise SystemExit(f"cuSOLVER failed with the status {status}")


def factorization(routine: str, a: Tensor, upper: bool = False) -> tuple[Callable[[], None], Tensor]:
    """A call of potrf, getrf or geqrf on the default stream, and the tensor that gets its pivots or tau."""
    library, handle, parameters = _library()
    rows, cols = a.shape
    vector = a.new_empty(min(rows, cols), dtype=torch.int64 if routine == "getrf" else a.dtype)
    info, matrix = a.new_zeros(1, dtype=torch.int32), (_F64, c_void_p(a.data_ptr()), c_int64(a.stride(1)))
    sizes = (int(upper), c_int64(rows)) if routine == "potrf" else (c_int64(rows), c_int64(cols))
    of_vector = {"potrf": (), "getrf": (c_void_p(vector.data_ptr()),), "geqrf": (_F64, c_void_p(vector.data_ptr()))}
    first, more = (handle, parameters, *sizes, *matrix), of_vector[routine]
    on_device, on_host = c_size_t(), c_size_t()
    query = getattr(library, f"cusolverDnX{routine}_bufferSize")
    _checked(query(*first, *(more if routine == "geqrf" else ()), _F64, byref(on_device), byref(on_host)))
    room, host_room = (
        a.new_empty(on_device.value + 1, dtype=torch.uint8),
        ctypes.create_string_buffer(on_host.value + 1),
    )

    def call() -> None:
        workspaces = c_void_p(room.data_ptr()), on_device, host_room, on_host
        _checked(getattr(library, f"cusolverDnX{routine}")(*first, *more, _F64, *workspaces, c_void_p(info.data_ptr())))

    return call, vector
