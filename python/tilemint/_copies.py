"""Copies between any of host and device memory, and fills."""

import ctypes
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _abi, _dlpack
from ._call import Call
from ._dlpack import DEVICE_PINNED
from ._dtypes import NAMES, element
from ._errors import InvalidArgumentError
from ._frameworks import Tensor, framework_of, is_on_gpu
from ._library import library, python_function
from ._pinned import PinnedBuffer, is_pinned

Access: TypeAlias = Literal["in_stream_order", "during_call", "any_time"]
_ACCESSES = ("in_stream_order", "during_call", "any_time")

_get_buffer = python_function("PyObject_GetBuffer", ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
_release_buffer = python_function("PyBuffer_Release", None, ctypes.c_void_p)


class _End(NamedTuple):
    address: int
    nbytes: int
    is_pageable: bool


def _address_of(view: memoryview) -> int:
    """ctypes gives it only for memory that is writable."""
    members = (ctypes.c_void_p * 10)()  # a Py_buffer, which begins with the address
    _get_buffer(view, members, 0)
    address = members[0] or 0
    _release_buffer(members)
    return int(address)


def end_of_copy(call: Call, given: Any, name: str, written: bool) -> _End:
    if is_on_gpu(given):
        return _End(*call.memory(given, name, written), False)
    given = framework_of(given).on_host(given, name, call, written)
    call.with_guests().must_hold = True
    try:
        view = memoryview(given.memory if isinstance(given, PinnedBuffer) else given)
    except (TypeError, ValueError):
        kind = given.__dlpack_device__()[0] if hasattr(given, "__dlpack_device__") else None
        if kind not in (_abi.DEVICE_HOST, DEVICE_PINNED):
            raise InvalidArgumentError(
                f"{name} is a {type(given).__name__}, but must be a tensor of the host or a GPU, or bytes-like"
            ) from None
        call.kept.append(borrowed := _dlpack.borrow(given, name, None, written))
        address, nbytes = _dlpack.memory_of(borrowed, name)
        return _End(address, nbytes, kind == _abi.DEVICE_HOST and not is_pinned(address))
    if not view.c_contiguous:
        raise InvalidArgumentError(f"{name} must be contiguous")
    if written and view.readonly:
        raise InvalidArgumentError(f"{name} is written by this call, but it is read-only")
    call.kept.append(view)
    address = _address_of(view)
    return _End(address, view.nbytes, not is_pinned(address))


def _copy(pairs: list[tuple[Any, Any]], access: Access, overlap_with_kernels: bool, is_batch: bool) -> None:
    if access not in _ACCESSES:
        raise InvalidArgumentError(f"copy: the access is {access!r}, but must be one of {_ACCESSES}")
    if not pairs:
        return
    first = next((end for pair in pairs for end in pair if is_on_gpu(end)), None)
    if first is None:
        raise InvalidArgumentError("a copy needs a tensor on a GPU at one end, which gives its device and stream")
    call, items, must_wait = Call(first, "a tensor"), (_abi.CopyItem * len(pairs))(), False
    for number, (given_to, given_source) in enumerate(pairs):
        which = f" of copy {number}" if is_batch else ""
        to = end_of_copy(call, given_to, "the destination" + which, True)
        source = end_of_copy(call, given_source, "the source" + which, False)
        if to.nbytes != source.nbytes:
            raise InvalidArgumentError(
                f"the destination{which} has {to.nbytes} bytes but its source has {source.nbytes}; they must match"
            )
        items[number] = _abi.CopyItem(to.address, source.address, to.nbytes)
        # Python frees a temporary as soon as this returns.
        must_wait |= to.is_pageable or (source.is_pageable and access == "in_stream_order")
    call.waits |= must_wait and not call.is_capturing()
    if is_batch or overlap_with_kernels or access != "in_stream_order":
        options = _abi.CopyOptions(access=_ACCESSES.index(access), overlap_with_kernels=bool(overlap_with_kernels))
        call.run(library.tilemint_copy_batch, items, len(items), ctypes.byref(options), name="tilemint.copy_batch")
    else:
        call.run(library.tilemint_copy_bytes, items[0].to, items[0].from_, items[0].bytes, None, name="tilemint.copy")


def copy(to: Any, source: Any, *, access: Access = "in_stream_order", overlap_with_kernels: bool = False) -> None:
    """Copies the bytes of one contiguous tensor, PinnedBuffer or bytes-like object into another of the same size."""
    _copy([(to, source)], access, overlap_with_kernels, is_batch=False)


def copy_batch(
    copies: Iterable[tuple[Any, Any]], *, access: Access = "in_stream_order", overlap_with_kernels: bool = False
) -> None:
    """Queues pairs of (to, source) that run in any order, so none may write what another reads or writes."""
    pairs = list(copies)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise InvalidArgumentError("copy_batch takes a list of pairs (to, source)")
    _copy(pairs, access, overlap_with_kernels, is_batch=True)


def fill(to: Tensor, value: float | bytes) -> None:
    """Sets every element of a contiguous tensor to a number, or repeats 1, 2, 4 or 8 bytes over it."""
    call, name = Call(to, "the destination"), "the destination"
    described = call.tensor(to, name, True)
    address, nbytes = _dlpack.memory_of(described, name)
    if getattr(value, "requires_grad", False):
        raise InvalidArgumentError("fill: the value is a tensor that requires gradients, but must be a number or bytes")
    if not isinstance(value, bytes):
        value = element(value, NAMES.get(described.dtype, str(to.dtype)))
    if not value or nbytes % len(value):
        raise InvalidArgumentError(f"fill: a value of {len(value)} bytes does not divide a destination of {nbytes}")
    call.run(library.tilemint_fill_bytes, address, nbytes // len(value), value, len(value), name="tilemint.fill")
