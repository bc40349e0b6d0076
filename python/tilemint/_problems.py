"""Work on problem lines, such as "gemm m=1..64 n=4096 k=4096 dtype=bf16"."""

import contextlib
import ctypes
import os
from collections.abc import Callable, Iterator
from typing import TypeAlias

from . import _abi
from ._dispatch import preparing_only
from ._kernels import Binary, read_binary
from ._library import check, decode, defer, encode, library
from ._streams import current_stream
from ._tuning import Tuning, read_tuning, tune_options

Problems: TypeAlias = str | os.PathLike[str]  # the lines themselves, or the Path of a list or a bundle


def lines_of(problems: Problems) -> bytes:
    if isinstance(problems, str):
        return encode(problems)
    lines = ctypes.c_char_p()
    check(library.tilemint_problems_read(encode(problems), ctypes.byref(lines)))
    return lines.value or b""


@contextlib.contextmanager
def dry_run() -> Iterator[list[str]]:
    """Within it, this thread's operations make their results, but compile and write nothing.

    The list that it gives gets the problem line of each distinct call."""
    lines: list[str] = []

    def collect(raw: bytes, _: object) -> None:
        try:
            if (line := decode(raw)) not in lines:
                lines.append(line)
        except BaseException as error:
            defer(error)

    with preparing_only(_abi.LineCallback(collect)):
        yield lines


def prepare(problems: Problems, device: int | None = None, progress: Callable[[int, int], object] | None = None) -> int:
    """Compiles and loads what they need on the current stream, and gives the most bytes of scratch that one takes.

    It calls progress(done, total) as compile() does."""

    def report(done: int, total: int, _: object) -> None:
        try:
            if progress is not None:
                progress(done, total)
        except BaseException as error:
            defer(error)

    stream, size, each = current_stream(device), ctypes.c_size_t(), _abi.ProgressCallback(report)
    check(library.tilemint_prepare_with_progress(stream._handle, lines_of(problems), ctypes.byref(size), each, None))
    return size.value


def compile(
    problems: Problems, target: str | None = None, progress: Callable[[int, int], object] | None = None
) -> list[Binary]:
    """Compiles their distinct kernels into the cache: for a target such as "sm_90a", or else for device 0.

    It uses all the allowed cores, and calls progress(done, total) after each kernel. An exception from that stops it.
    """
    binaries: list[Binary] = []

    def collect(raw: "ctypes._Pointer[_abi.Binary]", done: int, total: int, _: object) -> None:
        try:
            binaries.append(read_binary(raw.contents))
            if progress is not None:
                progress(done, total)
        except BaseException as error:
            defer(error)

    name = None if target is None else encode(target)
    check(library.tilemint_compile(lines_of(problems), name, _abi.BinaryCallback(collect), None))
    return binaries


def tune(
    problems: Problems,
    device: int | None = None,
    *,
    seconds: float | None = None,
    tolerance: float | None = None,
    follow_setting: bool = False,
) -> list[Tuning]:
    """Tunes each problem on the current stream within `seconds`, and stores the results for later calls."""
    tunings: list[Tuning] = []

    def collect(raw: "ctypes._Pointer[_abi.Tuning]", _: object) -> None:
        try:
            tunings.append(read_tuning(raw.contents))
        except BaseException as error:
            defer(error)

    stream, options = current_stream(device), tune_options(seconds, tolerance, follow_setting)
    each = _abi.TuningCallback(collect)
    check(library.tilemint_tune(stream._handle, lines_of(problems), ctypes.byref(options), each, None))
    return tunings
