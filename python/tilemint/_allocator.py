"""Lets the scratch of calls come from the host program."""

import atexit
import ctypes
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import _abi, _framework_memory
from ._call import Call
from ._errors import InvalidArgumentError
from ._library import check, defer, library, python_function, whole
from ._streams import Stream

Allocate = Callable[[int, Stream], Any]
Release = Callable[[Any, Stream], object]

_REFUSED = 1  # an address that makes the call fail before it queues anything, where null would let it go on


@dataclass(eq=False)
class _Loan:
    thread: int
    address: int
    memory: object
    stream: Stream
    release: Release | None


_chosen: tuple[Allocate, Release | None] | None = None
_loans: list[_Loan] = []


def _address_of(memory: object, nbytes: int) -> int:
    name = "the allocator's memory"
    if isinstance(memory, int):
        return whole(memory, name)
    address, size = Call(memory, name).memory(memory, name, True)
    if size < nbytes:
        raise InvalidArgumentError(f"{name} has {size} bytes, but it was asked for {nbytes}")
    return address


def _allocate(device: int, cuda_stream: int | None, nbytes: int, _: object) -> int | None:
    try:
        if (chosen := _chosen) is None:
            return None
        stream = Stream.borrow(cuda_stream or 0, device)
        memory = chosen[0](nbytes, stream)
        if memory is None or (isinstance(memory, int) and memory == 0):
            return None
        loan = _Loan(threading.get_ident(), _REFUSED, memory, stream, chosen[1])
        _loans.append(loan)  # first, so that memory which we refuse is released too
        loan.address = _address_of(memory, nbytes)
        return loan.address
    except BaseException as error:
        defer(error)
        return _REFUSED


def _release(device: int, cuda_stream: int | None, address: int, nbytes: int, _: object) -> None:
    try:
        for loan in _loans[::-1]:
            if (loan.thread, loan.address) == (threading.get_ident(), address):
                _loans.remove(loan)
                if loan.release is not None:
                    loan.release(loan.memory, loan.stream)
                return
    except BaseException as error:
        defer(error)


# The library only ever knows these two callbacks, and they are never freed, so no call under way can lose them.
_HOOK = _abi.Allocator(allocate=_abi.AllocateCallback(_allocate), release=_abi.ReleaseCallback(_release))
python_function("Py_IncRef", None, ctypes.py_object)(_HOOK)


def set_allocator(allocate: Allocate, release: Release | None = None) -> None:
    """Makes the calls of every thread take their scratch from allocate(nbytes, stream).

    That gives a tensor, an address, or None for the library's own pool. Once the work is queued, it goes to
    release(memory, stream) and is dropped. The call raises what either function raised.
    """
    global _chosen
    if not callable(allocate) or not (release is None or callable(release)):
        raise InvalidArgumentError(
            "an allocator is a function allocate(nbytes, stream), and maybe release(memory, stream)"
        )
    _chosen = allocate, release
    check(library.tilemint_allocator_set(ctypes.byref(_HOOK)))


def reset_allocator() -> None:
    """Goes back to PyTorch's allocator for calls on its tensors, and to the library's own pool for the rest."""
    global _chosen
    check(library.tilemint_allocator_set(None))
    _chosen = None


@atexit.register
def _let_calls_finish() -> None:
    """The interpreter ends a daemon thread that enters a callback after this, which aborts inside the library."""
    _framework_memory.stop_serving()
    if _chosen is not None:
        reset_allocator()
    for _ in range(100 if threading.active_count() > 1 else 0):
        time.sleep(0.02)
        if not _loans and not _framework_memory.lent:
            break
