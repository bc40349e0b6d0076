"""Tensors in the library's own device memory."""

import ctypes
import functools
import math
from collections.abc import Iterable
from typing import Any

from . import _abi, _dlpack
from ._dtypes import CODES, MAX_RANK, name_of
from ._errors import InvalidArgumentError, OutOfMemoryError
from ._held import hold, release_finished
from ._library import adopt, check, create, expect, library, native, read, whole
from ._pools import MemoryPool
from ._streams import LEGACY, Stream, current_stream, is_implicit, lasting, order
from ._uses import Uses

# A consumer frees an exported buffer on its stream at a time that we never learn of, so a foreign stream has to stay.
_streams_of_exports: dict[int, object] = {}
exporting_streams: set[int] = set()  # the own streams of all buffers that were exported


def _keep_for_good(stream: Stream) -> None:
    if stream._owner is not None:
        _streams_of_exports.setdefault(stream.handle, stream._owner)


def _destroy(stream: Stream, uses: Uses, handle: ctypes.c_void_p) -> None:
    if uses.come_before_free(stream):
        library.tilemint_buffer_destroy(handle)
    else:
        adopt(uses, handle, library.tilemint_buffer_destroy)
        hold(stream, uses.are_done)


class Buffer:
    """A tensor that is allocated on the stream that is current when it is made, and freed there after every use."""

    _handle: ctypes.c_void_p
    _base: "Buffer | None" = None
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    dtype: str
    stream: Stream
    device: int
    address: int
    nbytes: int

    def __init__(
        self,
        shape: int | Iterable[int],
        dtype: object = "uint8",
        *,
        device: int | None = None,
        pool: MemoryPool | None = None,
    ) -> None:
        """`dtype` is a name or a framework's type. The memory is not initialised."""
        extents = [whole(extent, "an extent", 63) for extent in (shape if isinstance(shape, Iterable) else [shape])]
        if len(extents) > MAX_RANK:
            raise InvalidArgumentError(f"the shape has {len(extents)} dimensions, of at most {MAX_RANK}")
        self.dtype = name_of(dtype)
        if self.dtype not in CODES:
            raise InvalidArgumentError(f"the dtype is {dtype!r:.60}, but must be one of {', '.join(CODES)}")
        self.nbytes = math.prod(extents) * CODES[self.dtype][1] // 8
        if self.nbytes >= 2**63:
            raise OutOfMemoryError(f"{extents} elements of {self.dtype} are more than any memory")

        release_finished()
        if pool is not None:
            expect(pool, MemoryPool, "the pool")
            device = pool.device if device is None else device
        self.stream, self._uses = current_stream(device), Uses()
        destroy = functools.partial(_destroy, self.stream, self._uses)
        if pool is None:
            self._handle = create(self, library.tilemint_buffer_create, destroy, self.stream._handle, self.nbytes)
        else:
            handles = self.stream._handle, pool._handle
            self._handle = create(self, library.tilemint_buffer_create_from, destroy, *handles, self.nbytes)
        self.device, self.address = self.stream.device, library.tilemint_buffer_data(self._handle) or 0
        self._lay_out(extents, [math.prod(extents[d + 1 :]) for d in range(len(extents))])
        if is_implicit(self.stream):
            self.stream.synchronize()

    def _lay_out(self, shape: list[int], strides: list[int]) -> None:
        self.shape, self.strides = tuple(shape), tuple(strides)
        self._view = native.describe(self.address, self.device, CODES[self.dtype], shape, strides)

    def transposed(self, first: int = -2, second: int = -1) -> "Buffer":
        """The same memory with two dimensions swapped."""
        shape, strides = list(self.shape), list(self.strides)
        if not (-len(shape) <= first < len(shape) and -len(shape) <= second < len(shape)):
            raise InvalidArgumentError(f"a buffer of shape {self.shape} has no dimensions {first} and {second} to swap")
        for values in (shape, strides):
            values[first], values[second] = values[second], values[first]
        view = self.__copy__()
        view._lay_out(shape, strides)
        return view

    def __copy__(self) -> "Buffer":
        view = object.__new__(type(self))
        vars(view).update(vars(self), _base=self._base or self)
        return view

    def __dlpack_device__(self) -> tuple[int, int]:
        return _abi.DEVICE_CUDA, self.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The consumer's stream waits for the buffer's own, for its uses and for the current one; the free for it."""
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"a Buffer is exported only where it is, on device {self.device}; see tilemint.copy")
        if stream != _dlpack.NO_ORDER:
            consumer, current = Stream.borrow(stream or LEGACY, self.device), current_stream(self.device)
            order(self.stream, consumer)
            if current is not self.stream:
                order(current, consumer)
            self._uses.come_before(consumer, written=True)
            if (user := lasting(consumer)) is not None and user.handle != self.stream.handle:
                check(library.tilemint_buffer_record_stream(self._handle, user._handle))
                _keep_for_good(user)
        _keep_for_good(self.stream)
        exporting_streams.add(self.stream.handle)
        is_versioned = max_version is not None and max_version[0] >= 1
        export = library.tilemint_buffer_to_dlpack if is_versioned else library.tilemint_buffer_to_legacy_dlpack
        return native.to_capsule(read(ctypes.c_void_p, export, self._handle, self._view.address), is_versioned)

    def __repr__(self) -> str:
        return f"<tilemint.Buffer of {list(self.shape)} {self.dtype} on device {self.device}>"
