"""The tensors of a call that belong to another stream than the one that the call runs on."""

from ._buffers import Buffer
from ._held import hold
from ._streams import PER_THREAD, Block, Mark, Stream, mark_of, order
from ._uses import Uses


class Guests:
    """Orders a call after their earlier work, and their frees and later uses after the call."""

    def __init__(self, device: int, cuda_stream: int, block: Block | None) -> None:
        self._device, self._handle, self._block = device, cuda_stream, block
        self._stream = block.stream if block is not None and block.stream.handle == cuda_stream else None
        self._buffers: list[tuple[Uses, bool]] = []
        self._others: dict[tuple[int, int], Stream] = {}
        self.must_hold = False
        """Whether some memory has an owner that no stream of ours can hold back."""

    def _own(self) -> Stream:
        if self._stream is None:
            self._stream = Stream.borrow(self._handle, self._device)
        return self._stream

    def add_buffer(self, buffer: Buffer, written: bool) -> None:
        is_home = (buffer.stream.handle, buffer.device) == (self._handle, self._device)
        if self._block is None:
            if not is_home:
                order(buffer.stream, self._own())
            if buffer._uses.by_stream:
                buffer._uses.come_before(self._own(), written)
        if not is_home or self._handle == PER_THREAD:
            self._buffers.append((buffer._uses, written))

    def add_stream(self, handle: int, device: int) -> None:
        """The current stream of a framework, in whose order it uses and frees its tensors."""
        if (handle, device) not in self._others:
            self._others[handle, device] = other = Stream.borrow(handle, device)
            order(other, self._own())

    def leave(self, kept: list[object]) -> None:
        """After a call that is queued, but neither captured nor waited for."""
        for other in self._others.values():
            order(self._own(), other)
        block = self._block
        if self.must_hold:
            mark = Mark(self._own()).fix()
            hold(kept, mark.is_done)
        elif not self._buffers:
            return
        elif block is not None and block.stream is self._stream and self._handle > PER_THREAD:
            mark = mark_of(block)
        else:
            mark = Mark(self._own()).fix()
        for uses, written in self._buffers:
            uses.add((self._handle, self._device), mark, written)
