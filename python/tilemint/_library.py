"""Opens libtilemint.so, and turns its failures into exceptions."""

import ctypes
import os
import sys
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ._abi import PROTOTYPES
from ._errors import BY_STATUS, Error, InvalidArgumentError

_FILE = "libtilemint.so.0"


def _open() -> ctypes.CDLL:
    package = Path(__file__).resolve().parent
    nearby = [package / _FILE, package.parents[1] / "build" / "lib" / _FILE]
    chosen = os.environ.get("TILEMINT_LIBRARY") or next((str(path) for path in nearby if path.exists()), _FILE)
    try:
        library = ctypes.CDLL(chosen)
    except OSError as error:
        raise ImportError(
            f"cannot load tilemint's library ({error}); build it, or name it in TILEMINT_LIBRARY"
        ) from None
    for name, (result, *parameters) in PROTOTYPES.items():
        function = getattr(library, "tilemint_" + name)
        function.restype, function.argtypes = result, parameters
    for folder in sys.path:  # NVIDIA's wheels, such as those that PyTorch brings
        if folder and os.path.isdir(os.path.join(folder, "nvidia")):
            library.tilemint_toolkit_add_folder(os.fsencode(folder))
    return library


library = _open()


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


def encode(text: "str | os.PathLike[str]") -> bytes:
    """Gives a C string, which would silently end at a zero byte."""
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise InvalidArgumentError(f"{os.fspath(text)[:60]!r} holds a zero byte")
    return encoded


def strings(texts: "Iterable[str | os.PathLike[str]]", name: str) -> "ctypes.Array[ctypes.c_char_p]":
    if isinstance(texts, str | os.PathLike):
        raise InvalidArgumentError(f"{name} is a list; write [{texts!r}]")
    encoded = [encode(text) for text in texts]
    return (ctypes.c_char_p * len(encoded))(*encoded)


def check(status: int) -> None:
    if status:
        raise BY_STATUS.get(status, Error)(decode(library.tilemint_last_error()))


def create(
    owner: object, make: Callable[..., int], destroy: Callable[[Any], None], *arguments: object
) -> ctypes.c_void_p:
    """Makes a handle that lasts as long as `owner`."""
    handle = ctypes.c_void_p()
    check(make(*arguments, ctypes.byref(handle)))
    weakref.finalize(owner, destroy, handle)
    return handle
