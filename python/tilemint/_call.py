"""Gathers what one call into the library needs: its stream, and its tensors and numbers in their C form."""

import contextlib
import ctypes
import numbers
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from . import _abi
from ._call_state import CallState
from ._dlpack import memory_of
from ._errors import InvalidArgumentError
from ._framework_memory import running
from ._frameworks import Tensor, by_type, framework_of
from ._held import held, release_finished
from ._library import check, create, deferred, library, native
from ._streams import current_stream, innermost_block, is_implicit, this_thread

_RAW = (bytes, ctypes.Structure, ctypes.Union, ctypes.Array, ctypes.c_void_p)


class _Binding:
    """A handle for a framework's stream."""

    def __init__(self, device: int) -> None:
        self._handle = create(self, library.tilemint_stream_borrow, library.tilemint_stream_destroy, device, None)
        self._bound = device, 0

    def to(self, device: int, cuda_stream: int) -> ctypes.c_void_p:
        if cuda_stream or self._bound != (device, 0):  # any handle but 0 may by now be a stream of another partition
            check(library.tilemint_stream_rebind(self._handle, device, cuda_stream))
            self._bound = device, cuda_stream
        return self._handle


class _PerThread(threading.local):
    binding: _Binding | None = None  # a call takes it away, so one that a callback makes gets another


_per_thread = _PerThread()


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


@dataclass(frozen=True, eq=False)
class Address:
    """Gives a pointer parameter the address of a tensor that need not be contiguous: the kernel knows its strides."""

    tensor: Tensor


class Call(CallState):
    """Runs on the current stream of the first tensor's framework and device, or without one on current_stream()."""

    def __init__(self, first: Tensor, name: str, device: int | None = None) -> None:
        framework = framework_of(first)
        device = framework.first_device(first, name) if device is None else device
        block = innermost_block(device) if this_thread.blocks else None
        self._host = framework if framework.package else None
        self._binding: _Binding | None = None
        if not framework.package:
            stream = current_stream(device)
            super().__init__(device, block, stream._handle, stream.handle)
            self.kept.append(stream)
            self.waits = is_implicit(stream)
            return
        cuda_stream = framework.stream(device)
        if block is not None and framework.package not in block.packages:
            raise InvalidArgumentError(f"import {framework.package} before `with stream:`, which sets its stream")
        if block is not None and cuda_stream == block.stream.handle:
            super().__init__(device, block, block.stream._handle, cuda_stream)
            return
        self._binding, _per_thread.binding = _per_thread.binding or _Binding(device), None
        super().__init__(device, block, self._binding.to(device, cuda_stream), cuda_stream)

    def tensor(self, tensor: Tensor, name: str, written: bool = False) -> native.View:
        """The call keeps the tensor and its view alive."""
        framework = by_type.get(type(tensor)) or framework_of(tensor)
        view = framework.describe(tensor, name, self, written)
        self.kept += tensor, view
        if framework is not self._host:
            framework.visit(tensor, self, written)
        return view

    def contiguous(self, tensor: Tensor, name: str, written: bool) -> native.View:
        memory_of(view := self.tensor(tensor, name, written), name)
        return view

    def memory(self, tensor: Tensor, name: str, written: bool) -> tuple[int, int]:
        """The address and size of a contiguous tensor of any type."""
        return memory_of(self.tensor(tensor, name, written), name)

    def number_or_tensor(self, value: object, name: str, written: bool = False) -> int | float | native.View:
        if isinstance(value, numbers.Integral):
            if not -(2**63) <= int(value) < 2**64:
                raise InvalidArgumentError(f"{name} is {value}, which does not fit 64 bits")
            return int(value)
        return float(value) if isinstance(value, numbers.Real) else self.tensor(value, name, written)

    def arguments(self, named: Iterable[tuple[str, object]], writable: int = 0) -> "ctypes.Array[_abi.Argument]":
        """Those of a kernel. `writable` has a bit for each."""
        pairs = list(named)
        arguments = (_abi.Argument * len(pairs))()
        for position, (argument, (name, value)) in enumerate(zip(arguments, pairs, strict=True)):
            written = writable >> position & 1 == 1
            if isinstance(value, ctypes._SimpleCData) and not isinstance(value, ctypes.c_void_p):
                value = value.value
            if value is None:
                argument.kind = _abi.ARGUMENT_ADDRESS
            elif isinstance(value, _RAW) or type(value).__name__ in ("void", "record"):  # the last two are NumPy's
                self.kept.append(raw := bytes(memoryview(value)))  # type: ignore[arg-type]
                argument.kind, argument.size, argument.value.bytes = _abi.ARGUMENT_BYTES, len(raw), raw
            elif isinstance(value, Address):
                view = self.tensor(value.tensor, name, written)
                argument.kind, argument.value.unsigned_integer = _abi.ARGUMENT_ADDRESS, view.address
            elif isinstance(given := self.number_or_tensor(value, name, written), int):
                argument.kind, argument.value.unsigned_integer = (
                    _abi.ARGUMENT_INT if given < 2**63 else _abi.ARGUMENT_UINT,
                    given,
                )
            elif isinstance(given, float):
                argument.kind, argument.value.real = _abi.ARGUMENT_FLOAT, given
            else:
                argument.kind, argument.value.unsigned_integer = _abi.ARGUMENT_TENSOR, given.address
        return arguments

    def _torch_stream(self) -> int | None:
        is_torch = self._host is not None and self._host.package == "torch"
        return self.cuda_stream if is_torch and not self.is_capturing() else None

    def run(self, function: Callable[..., int], *arguments: object, name: str, why: str = "") -> None:
        """Calls a function of the library whose first parameter is the stream. `name` and `why` are for messages."""
        if autograd := self.autograd:
            tracked = autograd.before_direct_call(name, self.torch_tensors, self.torch_written)
        outer, running.torch_stream = running.torch_stream, self._torch_stream
        try:
            if status := function(self.stream, *arguments):
                check(status)
        finally:  # a call that failed may have left nodes behind too
            running.torch_stream = outer
            if recordings and self.is_capturing():
                for recording in recordings_of(self.cuda_stream):
                    recording.kept += self.kept
                    recording.written += [tensor for tensor in self.kept if id(tensor) in self.made]
                    recording.written += [tensor for tensor, _ in self.torch_written if id(tensor) not in self.made]
        late = deferred.pop(threading.get_ident(), None) if deferred else None  # the work is queued all the same
        if autograd:
            autograd.after_call(name, tracked, self.torch_written, self.made, why)
        if self.waits:
            check(library.tilemint_stream_synchronize(self.stream))
        elif self.guests is not None and not self.is_capturing():
            self.guests.leave(self.kept)
        if held:
            release_finished()
        if self._binding is not None:
            _per_thread.binding = self._binding
        if late is not None:
            raise late
