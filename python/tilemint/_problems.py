"""Work on problem lines, such as "gemm m=1..64 n=4096 k=4096 dtype=bf16"."""

import ctypes

from . import _abi
from ._call import borrow_stream
from ._kernels import Binary, read_binary
from ._library import check, encode, library


def prepare(lines: str, device: int = 0) -> int:
    """Compiles and loads what these problems need, and gives the most bytes of scratch that any one takes."""
    size = ctypes.c_size_t()
    check(library.tilemint_prepare(borrow_stream(device, 0), encode(lines), ctypes.byref(size)))
    return size.value


def compile(lines: str, target: str | None = None) -> list[Binary]:
    """Compiles their distinct kernels into the cache: for a target such as "sm_90a", or else for device 0."""
    binaries: list[Binary] = []
    collect = _abi.BinaryCallback(lambda raw, _: binaries.append(read_binary(raw.contents)))
    check(library.tilemint_compile(encode(lines), None if target is None else encode(target), collect, None))
    return binaries
