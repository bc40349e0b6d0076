"""Opens libtilemint.so and the compiled module, and turns its failures into exceptions."""

import ctypes
import operator
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ._abi import PROTOTYPES
from ._errors import BY_STATUS, Error, InvalidArgumentError
from ._paths import own_file, wheel_folders

_FILE = "libtilemint.so.0"


def _open() -> ctypes.CDLL:
    chosen = os.environ.get("TILEMINT_LIBRARY") or str(own_file("lib/" + _FILE) or _FILE)
    try:
        library = ctypes.CDLL(chosen)
    except OSError as error:
        raise ImportError(
            f"cannot load tilemint's library ({error}); build it, or name it in TILEMINT_LIBRARY"
        ) from None
    for name, (result, *parameters) in PROTOTYPES.items():
        function = getattr(library, "tilemint_" + name)
        function.restype, function.argtypes = result, parameters
    for folder in wheel_folders():
        library.tilemint_toolkit_add_folder(os.fsencode(folder))
    return library


def _folder_of(library: ctypes.CDLL) -> Path:
    """Where the system's loader has found it."""
    info = (ctypes.c_char_p * 4)()  # a Dl_info, which begins with the file's name
    ctypes.CDLL(None).dladdr(library.tilemint_version, info)
    return Path(os.fsdecode(info[0] or b"")).absolute().parent


library = _open()
_module = own_file("lib/_native.abi3.so") or _folder_of(library) / "_native.abi3.so"
sys.modules["tilemint"].__path__.append(str(_module.parent))
try:
    from . import _native
except ImportError as error:
    raise ImportError(
        f"cannot load {_module} ({error}); it is built with the library, where Python's headers are installed"
    ) from None
native = _native


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    """One of CPython's own. Those in ctypes.pythonapi share their prototypes with every other package."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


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


def whole(number: Any, name: str, bits: int = 64) -> int:
    """Gives a count, an index or an address, which ctypes would silently wrap around."""
    if hasattr(number, "__index__") and not isinstance(number, bool) and 0 <= operator.index(number) < 1 << bits:
        return operator.index(number)
    raise InvalidArgumentError(f"{name} is {number!r:.60}, but must be a whole number, from 0 and below 2**{bits}")


def expect(given: object, kind: type, name: str) -> None:
    if not isinstance(given, kind):
        raise InvalidArgumentError(f"{name} is a {type(given).__name__}, but must be a tilemint.{kind.__name__}")


deferred: dict[int, BaseException] = {}  # by thread


def defer(error: BaseException) -> None:
    """An exception cannot leave a callback through C. The next check() on this thread raises it."""
    earlier = deferred.get(threading.get_ident())
    if earlier is not None and earlier is not error:
        error.__context__ = earlier
    deferred[threading.get_ident()] = error


def check(status: int) -> None:
    if deferred and threading.get_ident() in deferred:
        raise deferred.pop(threading.get_ident())
    if status:
        raise BY_STATUS.get(status, Error)(decode(library.tilemint_last_error()))


def read(kind: Any, getter: Callable[..., int], *arguments: object) -> int:
    """The number or address that a function writes through its last parameter."""
    result = kind()
    check(getter(*arguments, ctypes.byref(result)))
    return int(result.value or 0)


def adopt(owner: object, handle: ctypes.c_void_p, destroy: Callable[[Any], None]) -> ctypes.c_void_p:
    """Lets a handle last as long as `owner`. It is left alone at exit, when other threads may still use it."""
    weakref.finalize(owner, destroy, handle).atexit = False
    return handle


def create(
    owner: object, make: Callable[..., int], destroy: Callable[[Any], None], *arguments: object
) -> ctypes.c_void_p:
    """Makes a handle that lasts as long as `owner`."""
    handle = ctypes.c_void_p()
    status = make(*arguments, ctypes.byref(handle))
    if handle:
        adopt(owner, handle, destroy)
    check(status)
    return handle
