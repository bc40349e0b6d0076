"""A program: prints the seconds that a new process takes for each of some trivial plain kernels, from source to cubin.

Its arguments are the source, in which @ stands for a number, and the path of NVRTC if that is to be used bare. It needs
no GPU.
"""

import ctypes
import functools
import sys
import time

import tilemint

TARGET = "sm_90a"


@functools.cache
def _nvrtc(path: str) -> ctypes.CDLL:
    return ctypes.CDLL(path)


def _bare(source: str, path: str) -> None:
    nvrtc, program, size = _nvrtc(path), ctypes.c_void_p(), ctypes.c_size_t()
    major, minor = ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    # From 12.9 on, its own cache would start the driver, which is no part of a compile.
    options = [f"-arch={TARGET}".encode(), *[b"-no-cache"] * ((major.value, minor.value) >= (12, 9))]
    failed = (
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k.cu", 0, None, None)
        or nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
        or nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
        or nvrtc.nvrtcGetCUBIN(program, ctypes.create_string_buffer(size.value))
        or nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    )
    if failed:
        raise SystemExit(f"NVRTC failed with {failed}")


def main(source: str, nvrtc: str | None = None) -> None:
    for number in range(6):
        text = source.replace("@", str(number))
        start = time.perf_counter()
        if nvrtc is None:
            tilemint.Template(text).instantiate("k").compile(TARGET)
        else:
            _bare(text, nvrtc)
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
