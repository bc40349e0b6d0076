"""What a call has gathered so far, which the frameworks add to as they describe their tensors."""

import ctypes
from typing import Any

from ._guests import Guests
from ._library import library, read
from ._streams import Block


class CallState:
    def __init__(self, device: int, block: Block | None, stream: ctypes.c_void_p, cuda_stream: int) -> None:
        self.device, self.block, self.stream, self.cuda_stream = device, block, stream, cuda_stream
        self.waits = False
        self.kept: list[object] = []
        self.made: list[int] = []  # the ids of new results
        self.torch_tensors: list[Any] = []
        self.torch_written: list[tuple[Any, str]] = []
        self.autograd: Any = None
        self.guests: Guests | None = None

    def with_guests(self) -> Guests:
        if self.guests is None:
            self.guests = Guests(self.device, self.cuda_stream, self.block)
        return self.guests

    def is_capturing(self) -> bool:
        return self.cuda_stream != 0 and read(ctypes.c_int32, library.tilemint_stream_is_capturing, self.stream) != 0
