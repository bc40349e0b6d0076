"""Settings, the log, and facts about the library."""

import atexit
import os
import threading
from collections.abc import Callable

from . import _abi
from ._interrupts import watch_signals
from ._library import check, decode, defer, encode, library

_LEVELS = ("debug", "info", "warn", "error")
_installed: list[object] = []  # keeps the C callback alive


def version() -> str:
    return decode(library.tilemint_version())


def device_count() -> int:
    """Zero where there is no driver."""
    return int(library.tilemint_device_count())


def configure(**settings: "str | float | os.PathLike[str] | None") -> None:
    """Sets `cache_dir` as TILEMINT_CACHE_DIR would, and so on. None goes back to the variable."""
    for name, value in settings.items():
        text = str(value) if isinstance(value, int | float) else value
        check(library.tilemint_setting_set(encode(name), None if text is None else encode(text)))


def set_log_callback(callback: Callable[[str, str], object] | None) -> None:
    """Sends (level, message) to `callback` instead of stderr, from any thread. None restores stderr."""

    def deliver(level: int, message: bytes, _: object) -> None:
        try:
            if callback is not None:
                callback(_LEVELS[level], decode(message))
        except (KeyboardInterrupt, SystemExit) as error:  # any other is printed, and does not fail the call
            if threading.current_thread() is not threading.main_thread():
                raise
            defer(error)

    wrapped = None if callback is None else _abi.LogCallback(deliver)
    check(library.tilemint_log_set_callback(wrapped, None))
    _installed[:] = [wrapped]


atexit.register(set_log_callback, None)
watch_signals()
