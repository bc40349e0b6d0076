"""Reads the tensor of a producer of DLPack capsules."""

from typing import Any

from ._errors import InvalidArgumentError
from ._library import native

NO_ORDER = -1  # as a consumer's stream
DEVICE_PINNED = 3  # a kind of device that the C API does not take


def borrow(tensor: Any, name: str, stream: int | None, written: bool) -> native.View:
    try:
        capsule = tensor.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:  # a producer from before DLPack 1.0
        capsule = tensor.__dlpack__(stream=stream)
    if (found := native.borrow(capsule)) is None:
        raise InvalidArgumentError(f"the __dlpack__ of {name} gave {capsule!r:.60}, not an unused DLPack capsule")
    view, (major, minor), is_read_only, is_copy = found
    if view is None:
        raise InvalidArgumentError(f"{name} is of DLPack {major}.{minor}, and only 1.x is known")
    if written and (is_read_only or is_copy):
        why = "it is read-only" if is_read_only else "its __dlpack__ gives a copy"
        raise InvalidArgumentError(f"{name} is written by this call, but {why}")
    return view


def memory_of(view: native.View, name: str) -> tuple[int, int]:
    """The address and size of a tensor, which must be contiguous."""
    if (memory := view.memory) is None:
        raise InvalidArgumentError(f"{name} must be contiguous")
    return memory
