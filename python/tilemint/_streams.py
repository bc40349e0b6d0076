"""Streams and events, and which stream is the current one."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from . import _framework_streams
from ._devices import Partition, device_index
from ._errors import InvalidArgumentError
from ._framework_memory import serve_this_thread
from ._held import release_finished
from ._library import adopt, check, create, expect, library, read, whole

LEGACY = 1  # the other handle of the stream 0
PER_THREAD = 2  # the last of the handles whose meaning depends on the thread and its current context


class SupportsCudaStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


AnyStream: TypeAlias = SupportsCudaStream | int


general_path_holders: list[object] = []


@contextlib.contextmanager
def general_path() -> Iterator[None]:
    """For a state that the compiled module does not know. While a thread is in one, no call takes the short path."""
    general_path_holders.append(holder := object())
    try:
        yield
    finally:
        general_path_holders.remove(holder)


class Stream:
    """A CUDA stream. In `with stream:` it is this thread's current one: for tilemint, PyTorch and CuPy."""

    _handle: ctypes.c_void_p
    _owner: object = None
    _is_own = False
    _is_foreign_branch = False
    device: int
    handle: int
    """The CUstream or cudaStream_t."""

    def __init__(self, where: int | Partition | None = None) -> None:
        """A new stream on a device or a partition. It does not synchronise with the legacy default stream."""
        handle = ctypes.c_void_p()
        if isinstance(where, Partition):
            device = where.device
            check(library.tilemint_stream_create_on(where._handle, ctypes.byref(handle)))
        else:
            device = device_or_current(where)
            check(library.tilemint_stream_create(device, ctypes.byref(handle)))
        self._adopt(handle, device)._is_own = True

    def _adopt(self, handle: ctypes.c_void_p, device: int) -> "Stream":
        self._handle, self.device = adopt(self, handle, library.tilemint_stream_destroy), device
        self.handle = read(ctypes.c_void_p, library.tilemint_stream_get_cuda, handle)
        return self

    @classmethod
    def borrow(cls, stream: AnyStream, device: int | None = None) -> "Stream":
        """Wraps an object with `__cuda_stream__`, which it keeps alive, or a handle. 0 is the legacy default stream."""
        if isinstance(stream, Stream) and device in (None, stream.device):
            return stream
        device = device_or_current(_device_of(stream) if device is None else device)
        given, handle = _handle_of(stream), ctypes.c_void_p()
        check(library.tilemint_stream_borrow(device, 0 if given == LEGACY else given, ctypes.byref(handle)))
        borrowed = cls.__new__(cls)._adopt(handle, device)
        borrowed._owner = stream if hasattr(stream, "__cuda_stream__") else None
        return borrowed

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    @property
    def sm_count(self) -> int:
        """The multiprocessors that its work can use."""
        return read(ctypes.c_int32, library.tilemint_stream_get_sm_count, self._handle)

    def is_capturing(self) -> bool:
        return self.handle != 0 and read(ctypes.c_int32, library.tilemint_stream_is_capturing, self._handle) != 0

    def synchronize(self) -> None:
        check(library.tilemint_stream_synchronize(self._handle))
        release_finished()

    def wait(self, other: "Event | AnyStream") -> None:
        """Orders later work after an event, or after another stream's work so far. In a capture it forks or joins."""
        if isinstance(other, Event):
            check(library.tilemint_stream_wait(self._handle, other._handle))
        else:
            stream = as_stream(other, self.device)
            check(library.tilemint_stream_wait_stream(self._handle, stream._handle))

    def __enter__(self) -> "Stream":
        with contextlib.ExitStack() as undo:
            packages = _framework_streams.make_current(self, undo)
            if "torch" not in packages or self._is_foreign_branch:
                undo.enter_context(general_path())
            this_thread.blocks.append(Block(self, packages, undo.pop_all()))
        return self

    def __exit__(self, *_: object) -> None:
        this_thread.blocks.pop().undo.close()

    def __repr__(self) -> str:
        return f"<tilemint.Stream {self.handle:#x} on device {self.device}>"


class Event:
    """A point in a stream's work, to wait for or to time."""

    def __init__(self, device: int | None = None) -> None:
        self.device = device_or_current(device)
        self._handle = create(self, library.tilemint_event_create, library.tilemint_event_destroy, self.device)

    def record(self, stream: AnyStream | None = None) -> "Event":
        """Marks the work queued so far on a stream, or on the current one."""
        on = current_stream(self.device) if stream is None else as_stream(stream, self.device)
        check(library.tilemint_event_record(self._handle, on._handle))
        return self

    def synchronize(self) -> None:
        check(library.tilemint_event_synchronize(self._handle))
        release_finished()

    def is_done(self) -> bool:
        return read(ctypes.c_int32, library.tilemint_event_is_done, self._handle) != 0

    def milliseconds_since(self, start: "Event") -> float:
        """Waits for both events."""
        expect(start, Event, "start")
        elapsed = ctypes.c_double()
        check(library.tilemint_event_milliseconds_since(self._handle, start._handle, ctypes.byref(elapsed)))
        return elapsed.value


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        answer = stream.__cuda_stream__()
        if not isinstance(answer, tuple) or len(answer) != 2 or answer[0] != 0:
            raise InvalidArgumentError(f"__cuda_stream__ gave {answer!r:.60}, but must give (0, handle)")
        stream = answer[1]
    elif not hasattr(stream, "__index__"):
        raise InvalidArgumentError(
            f"the stream is a {type(stream).__name__}; give a handle, or one with __cuda_stream__"
        )
    return whole(stream, "the stream's handle")


def _device_of(stream: object) -> int | None:
    """The protocol does not tell, but the streams of PyTorch, CuPy and cuda.core do."""
    for holder in (stream, getattr(stream, "device", None)):
        for name in ("device_index", "device_id"):
            if isinstance(index := getattr(holder, name, None), int) and index >= 0:
                return index
    return None


def as_stream(stream: AnyStream, usual_device: int) -> Stream:
    if isinstance(stream, Stream):
        return stream
    device = _device_of(stream)
    return Stream.borrow(stream, usual_device if device is None else device)


class Mark:
    """The end of a stream's work so far. Until it is fixed it moves on with the stream, and costs a call nothing."""

    def __init__(self, stream: Stream) -> None:
        self._point: Stream | Event = stream

    def event(self) -> Event | None:
        """None while a capture hides the stream's earlier work."""
        point = self._point
        if isinstance(point, Event):
            return point
        return None if point.is_capturing() else Event(point.device).record(point)

    def fix(self) -> "Mark":
        self._point = self.event() or self._point
        return self

    def is_done(self) -> bool:
        event = self.event()
        return event is not None and event.is_done()


@dataclass
class Block:
    """A `with stream:` that has not ended, and the packages whose current stream it set."""

    stream: Stream
    packages: list[str]
    undo: contextlib.ExitStack
    mark: Mark | None = None


def mark_of(block: Block) -> Mark:
    """One for all the calls of a `with stream:`, whose end fixes it, since the stream may then be destroyed."""
    if block.mark is None:
        block.mark = Mark(block.stream)
        block.undo.callback(block.mark.fix)
    return block.mark


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        serve_this_thread()


this_thread = _ThisThread()


def innermost_block(device: int) -> Block | None:
    for block in reversed(this_thread.blocks):
        if block.stream.device == device:
            return block
    return None


def device_or_current(device: int | None) -> int:
    if device is not None:
        return device_index(device)
    return this_thread.blocks[-1].stream.device if this_thread.blocks else 0


@functools.cache
def _default_stream(device: int) -> Stream:
    return Stream.borrow(0, device)


def current_stream(device: int | None = None) -> Stream:
    """The stream that this thread chose last, through tilemint, PyTorch or CuPy; or else the legacy default stream."""
    device = device_or_current(device)
    block = innermost_block(device)
    chosen = block.stream if block else _default_stream(device)
    for package in block.packages if block else ("torch", "cupy"):
        handle, owner = _framework_streams.current(package, device)
        if handle != chosen.handle:
            chosen = Stream.borrow(handle, device)
            chosen._owner = owner
            break
    return chosen


def lasting(stream: Stream) -> Stream | None:
    """The same stream, in a form that keeps it from being destroyed. None if we do not know who owns it."""
    if stream.handle <= PER_THREAD:
        return None if stream.handle == PER_THREAD else stream
    for block in this_thread.blocks:
        if block.stream.handle == stream.handle and (block.stream._is_own or block.stream._owner is not None):
            return block.stream
    stream._owner = _framework_streams.owner_of(stream.handle, stream.device)
    return None if stream._owner is None else stream


def is_implicit(stream: Stream) -> bool:
    """Whether the caller has left the order of work to tilemint, which then waits on the host."""
    return innermost_block(stream.device) is None and not stream.is_capturing()


def order(first: Stream, then: Stream) -> None:
    """A capture cannot wait for work outside it, and its forks are the caller's to make."""
    if (first.handle, first.device) != (then.handle, then.device) and not (first.is_capturing() or then.is_capturing()):
        then.wait(first)
