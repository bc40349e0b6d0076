"""Reads and sets the current streams of PyTorch and CuPy, where the program has imported them."""

import contextlib
import sys
from typing import Protocol


class _Stream(Protocol):
    handle: int
    device: int


def make_current(stream: _Stream, until: contextlib.ExitStack) -> list[str]:
    """Gives the packages that now have this stream as their current one."""
    packages = []
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        if stream.handle:
            wrapped = torch.cuda.ExternalStream(stream.handle, stream.device)
        else:
            wrapped = torch.cuda.default_stream(stream.device)
        until.enter_context(torch.cuda.stream(wrapped))
        packages.append("torch")
    if cupy := sys.modules.get("cupy"):
        until.enter_context(cupy.cuda.Device(stream.device))
        if hasattr(cupy.cuda.Stream, "from_external"):  # CuPy 14 deprecates the other
            wrapped = cupy.cuda.Stream.from_external(stream)
        else:
            wrapped = cupy.cuda.ExternalStream(stream.handle, stream.device)
        until.enter_context(wrapped)
        packages.append("cupy")
    return packages


def current(package: str, device: int) -> tuple[int, object]:
    """The handle of a package's current stream, and what keeps it alive. It is 0 for one that is not in use."""
    module = sys.modules.get(package)
    if module and package == "cupy":
        stream = module.cuda.get_current_stream(device)
        return stream.ptr, stream
    if module and module.cuda.is_initialized():
        return module.cuda.current_stream(device).cuda_stream, None  # PyTorch destroys no stream
    return 0, None


def owner_of(handle: int, device: int) -> object:
    """What keeps a stream alive, if it is a framework's current one, and else None."""
    cupy_handle, stream = current("cupy", device)
    if cupy_handle == handle:
        return stream
    if current("torch", device)[0] == handle:
        stream = sys.modules["torch"].cuda.current_stream(device)
        return None if getattr(stream, "stream_id", None) == handle else stream  # the id of an ExternalStream
    return None
