"""Shares the device with the frameworks' caching allocators, which may hold nearly all of it unused."""

import ctypes
import sys
import threading
from collections.abc import Callable

from . import _abi
from ._held import release_finished
from ._library import check, defer, library, native, python_function


class _Running(threading.local):
    torch_stream: Callable[[], int | None] = native.running_stream
    """Of the call under way, if that is on PyTorch's current stream and not being captured."""


running = _Running()
lent: set[int] = set()
_is_exiting = False


def _allocate(device: int, cuda_stream: int | None, nbytes: int, _: object) -> int | None:
    try:
        # PyTorch reserves memory only for its own graphs, and does not tell whether a capture is its own.
        if running.torch_stream() != (cuda_stream or 0):
            return None
        torch = sys.modules["torch"]
        try:
            address = int(torch.cuda.caching_allocator_alloc(nbytes, device, cuda_stream or 0))
        except torch.cuda.OutOfMemoryError:  # the pool may have some left, and else raises the library's own error
            return None
        lent.add(address)
        return address
    except BaseException as error:
        defer(error)
        return None


def _release(device: int, cuda_stream: int | None, address: int, nbytes: int, _: object) -> None:
    try:
        lent.discard(address)
        sys.modules["torch"].cuda.caching_allocator_delete(address)
    except BaseException as error:
        defer(error)


def _reclaim(device: int, _: object) -> None:
    try:
        release_finished()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
        if cupy := sys.modules.get("cupy"):
            with cupy.cuda.Device(device):
                cupy.get_default_memory_pool().free_all_blocks()
    except BaseException as error:
        defer(error)


# These are never freed, so no call under way can lose them.
_HOOK = _abi.Allocator(allocate=_abi.AllocateCallback(_allocate), release=_abi.ReleaseCallback(_release))
_RECLAIM = _abi.ReclaimCallback(_reclaim)
python_function("Py_IncRef", None, ctypes.py_object)((_HOOK, _RECLAIM))


def serve_this_thread() -> None:
    if not _is_exiting:
        check(library.tilemint_framework_allocator_set(ctypes.byref(_HOOK), _RECLAIM))


def stop_serving() -> None:
    global _is_exiting
    _is_exiting = True
    check(library.tilemint_framework_allocator_set(None, None))
