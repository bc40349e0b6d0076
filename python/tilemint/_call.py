"""Gathers what one call into the library needs: its stream, and its tensors and numbers in their C form."""

import contextlib
import ctypes
import math
import numbers
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from . import _abi
from ._dtypes import name_of
from ._errors import InvalidArgumentError
from ._framework_memory import running
from ._frameworks import ROOM, Framework, Tensor, by_type, framework_of
from ._guests import Guests
from ._held import held, release_finished
from ._library import check, create, deferred, library, read
from ._streams import current_stream, innermost_block, is_implicit, this_thread

_MOST_TENSORS = 40


class _Frame:
    """Room for the tensors of one call, and a handle for a framework's stream."""

    def __init__(self, device: int) -> None:
        self.room = (ctypes.c_uint64 * (_MOST_TENSORS * ROOM // 8))()
        self.address = ctypes.addressof(self.room)
        self.stream = create(self, library.tilemint_stream_borrow, library.tilemint_stream_destroy, device, None)
        self.bound = device, 0


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.frame: _Frame | None = None  # a call takes it away, so one that a callback makes gets another
        self.shapes_only = False


_per_thread = _PerThread()


@contextlib.contextmanager
def shapes_only() -> Iterator[None]:
    """Within it, this thread's operations make their results and queue nothing, so tensors need have no memory."""
    before, _per_thread.shapes_only = _per_thread.shapes_only, True
    try:
        yield
    finally:
        _per_thread.shapes_only = before


@dataclass(eq=False)
class Recording:
    """One of our captures while it is under way, and what its graph must keep alive."""

    thread: int
    cuda_stream: int
    kept: list[object]
    written: list[Tensor]
    branches: contextlib.ExitStack  # ends any that are left open, whose bodies the end of the capture may free


recordings: list[Recording] = []


def recordings_of(cuda_stream: int) -> list[Recording]:
    """Those that a capturing stream may belong to. A fork or a branch is known only by its thread."""
    return [one for one in recordings[:] if one.thread == threading.get_ident() or one.cuda_stream == cuda_stream]


def dense_bytes(described: int, name: str) -> tuple[int, int]:
    """The address and size of a tilemint_tensor, which must be contiguous."""
    tensor = _abi.Tensor.from_address(described)
    shape = tensor.shape[: tensor.ndim]
    for d, stride in enumerate(tensor.strides[: tensor.ndim] if tensor.strides and all(shape) else ()):
        if shape[d] > 1 and stride != math.prod(shape[d + 1 :]):
            raise InvalidArgumentError(f"{name} must be contiguous")
    return (tensor.data or 0) + tensor.byte_offset, math.prod(shape) * tensor.bits * tensor.lanes // 8


class Call:
    """Runs on the current stream of the first tensor's framework and device."""

    __slots__ = (
        "_frame",
        "_host",
        "_offset",
        "autograd",
        "block",
        "cuda_stream",
        "device",
        "guests",
        "kept",
        "made",
        "package",
        "room",
        "room_address",
        "shapes_only",
        "stream",
        "torch_tensors",
        "torch_written",
        "waits",
    )

    def __init__(self, first: Tensor, name: str) -> None:
        self.shapes_only = _per_thread.shapes_only
        self.block = None
        self.made: list[int] = []  # the ids of new results
        if self.shapes_only:
            return
        framework = framework_of(first)
        self.device = device = framework.first_device(first, name)
        self._frame = frame = _per_thread.frame or _Frame(device)
        _per_thread.frame = None
        self.room, self.room_address = frame.room, frame.address
        self._offset, self.waits, self.package = 0, False, framework.package
        self.kept: list[object] = []
        self.torch_tensors: list[Tensor] = []
        self.torch_written: list[tuple[Tensor, str]] = []
        self.autograd: Any = None
        self.guests: Guests | None = None
        self._host: Framework | None = framework if framework.package else None
        self.block = block = innermost_block(device) if this_thread.blocks else None

        if not framework.package:
            stream = current_stream(device)
            self.kept.append(stream)
            self.stream, self.cuda_stream, self.waits = stream._handle, stream.handle, is_implicit(stream)
            return
        self.cuda_stream = cuda_stream = framework.stream(device)
        if block is not None:
            if framework.package not in block.packages:
                raise InvalidArgumentError(f"import {framework.package} before `with stream:`, which sets its stream")
            if cuda_stream == block.stream.handle:
                self.stream = block.stream._handle
                return
        # Any handle but 0 may by now stand for a new stream, of another partition.
        if cuda_stream or frame.bound != (device, 0):
            if status := library.tilemint_stream_rebind(frame.stream, device, cuda_stream):
                check(status)
            frame.bound = device, cuda_stream
        self.stream = frame.stream

    def with_guests(self) -> Guests:
        if self.guests is None:
            self.guests = Guests(self.device, self.cuda_stream, self.block)
        return self.guests

    def is_capturing(self) -> bool:
        return self.cuda_stream != 0 and read(ctypes.c_int32, library.tilemint_stream_is_capturing, self.stream) != 0

    def tensor(self, tensor: Tensor, name: str, written: bool = False) -> int:
        if self.shapes_only:
            return 0
        offset = self._offset
        if offset == _MOST_TENSORS * ROOM:
            raise InvalidArgumentError(f"a call takes at most {_MOST_TENSORS} tensors")
        self._offset += ROOM
        self.kept.append(tensor)
        framework = by_type.get(type(tensor)) or framework_of(tensor)
        described = framework.describe(tensor, name, self, offset, written)
        if framework is not self._host:
            framework.visit(tensor, self, written)
        return described

    def output(self, tensor: Tensor, name: str) -> int:
        return self.tensor(tensor, name, True)

    def optional(self, tensor: Tensor | None, name: str, written: bool = False) -> int | None:
        return None if tensor is None else self.tensor(tensor, name, written)

    def memory(self, tensor: Tensor, name: str, written: bool) -> tuple[int, int]:
        """The address and size of a contiguous tensor of any type. It takes up no room."""
        described = self.tensor(tensor, name, written)
        self._offset -= ROOM
        return dense_bytes(described, name)

    def empty(self, like: Tensor, shape: tuple[int, ...], dtype: object) -> Tensor:
        """A new tensor on the device of `like`, and of its type if `dtype` is None."""
        if self.block is not None and any(block.stream._is_foreign_branch for block in this_thread.blocks):
            raise InvalidArgumentError(
                "in run_if or run_while within another library's capture, the graph would not keep a new result "
                "alive; make it before the branch, and pass it as in out="
            )
        result = framework_of(like).empty(like, shape, dtype)
        self.made.append(id(result))
        return result

    def dtype(self, like: Tensor, name: str) -> Any:
        return framework_of(like).dtype(like, name)

    def result(self, out: Tensor | None, like: Tensor, shape: tuple[int, ...], dtype: object, call: str) -> Tensor:
        """The caller's own output, or else a new one."""
        if out is None:
            return self.empty(like, shape, dtype)
        if dtype is not None and out.dtype != dtype and name_of(out.dtype) != name_of(dtype):
            raise InvalidArgumentError(f"{call}: out is {out.dtype}, but out_dtype is {dtype}")
        return out

    def scratch(self, tensor: Tensor | None) -> tuple[int | None, int]:
        return (None, 0) if tensor is None or self.shapes_only else self.memory(tensor, "scratch", True)

    def arguments(self, named: Iterable[tuple[str, object]], writable: int = 0) -> "ctypes.Array[_abi.Argument]":
        """`writable` has a bit for each argument."""
        pairs = [] if self.shapes_only else list(named)
        arguments = (_abi.Argument * len(pairs))()
        for position, (argument, (name, value)) in enumerate(zip(arguments, pairs, strict=True)):
            if isinstance(value, numbers.Integral):
                number = int(value)
                if not -(2**63) <= number < 2**64:
                    raise InvalidArgumentError(f"{name} is {number}, which does not fit 64 bits")
                argument.kind, argument.value.unsigned = (
                    _abi.Argument.INT if number < 2**63 else _abi.Argument.UINT,
                    number,
                )
            elif isinstance(value, numbers.Real):
                argument.kind, argument.value.real = _abi.Argument.FLOAT, float(value)
            elif isinstance(value, bytes | ctypes.Structure):
                raw = bytes(value)
                self.kept.append(raw)
                argument.kind, argument.size, argument.value.bytes = _abi.Argument.BYTES, len(raw), raw
            else:
                described = self.tensor(value, name, writable >> position & 1 == 1)
                argument.kind, argument.value.unsigned = _abi.Argument.TENSOR, described
        return arguments

    def run(self, function: Callable[..., int], *arguments: object) -> None:
        """Calls a function of the library whose first parameter is the stream, and whose __name__ messages give."""
        if self.shapes_only:
            return
        if autograd := self.autograd:
            tracked = autograd.before_direct_call(function.__name__, self.torch_tensors, self.torch_written)
        outer, running.call = running.call, self
        try:
            if status := function(self.stream, *arguments):
                check(status)
        finally:  # a call that failed may have left nodes behind too
            running.call = outer
            if recordings and self.is_capturing():
                for recording in recordings_of(self.cuda_stream):
                    recording.kept += self.kept
                    recording.written += [tensor for tensor in self.kept if id(tensor) in self.made]
                    recording.written += [tensor for tensor, _ in self.torch_written if id(tensor) not in self.made]
        late = deferred.pop(threading.get_ident(), None) if deferred else None  # the work is queued all the same
        if autograd:
            autograd.after_call(function.__name__, tracked, self.torch_written, self.made)
        if self.waits:
            check(library.tilemint_stream_synchronize(self.stream))
        elif self.guests is not None and not self.is_capturing():
            self.guests.leave(self.kept)
        if held:
            release_finished()
        _per_thread.frame = self._frame
        if late is not None:
            raise late
