"""The compiled module, from src/python."""

from collections.abc import Callable, Sequence
from typing import Any

class View:
    """A tensor in its C form."""

    @property
    def address(self) -> int:
        """Of the tilemint_tensor, which is valid as long as this."""
    @property
    def dtype(self) -> tuple[int, int]:
        """DLPack's code and bits."""
    @property
    def memory(self) -> tuple[int, int] | None:
        """The address and size of the elements, if they are contiguous."""

def describe(
    data: int, device: int, dtype: tuple[int, int], shape: Sequence[int], strides: Sequence[int], /
) -> View: ...
def borrow(capsule: object, /) -> tuple[View | None, tuple[int, int], int, int] | None:
    """An unused capsule's tensor if its version is known, that version, and whether it is read-only and a copy."""

def to_capsule(managed: int, is_versioned: bool, /) -> object:
    """Takes over a managed tensor, which is released with the capsule unless a consumer takes it."""

def configure(library: int, package: object, /) -> None:
    """Takes dlopen's handle, and the objects that the short path needs; see _dispatch.py."""

def enable_torch(torch: object, /) -> bool:
    """Opens the short path to PyTorch's tensors, if its DLPack exchange table serves; see _frameworks.py."""

def bind(
    queue: str, prepare: str, parameters: int, option_bytes: int, slots: list[Any], general: Callable[..., None], /
) -> tuple[Callable[..., None], Callable[..., tuple[int, int]]]:
    """Gives two functions, which take a value for each slot.

    run(made, *values) takes the short path, or else calls `general` with the same. invoke(stream, prepares, *values)
    takes Views for tensors, and gives the status and the bytes of scratch.
    """

def new(like: Any, name: str, shape: Sequence[int] | None, dtype: object, /) -> Any:
    """A dense tensor like another, where None stands for its shape or its type."""

def running_stream() -> int | None:
    """That of the call which this thread has under way on the short path, unless it is being captured."""
