"""Runs Python's signal handlers while the main thread waits in the library, and stops the call if one raises."""

import atexit
import ctypes
import functools
import os
import threading
from collections.abc import Generator

from ._abi import InterruptCheck
from ._library import check, deferred, library, python_function

_run_signal_handlers = python_function("PyErr_CheckSignals", ctypes.c_int)
_installed: list[object] = []  # keeps the C callbacks alive


def _verdicts(thread: int) -> Generator[bool, None, None]:
    """Whether this thread's call is to stop.

    A function would not do. The interpreter runs a pending handler as it enters one, before any `try`, and ctypes drops
    the exception. A generator resumes inside its `try`.
    """
    while True:
        try:
            while True:
                try:
                    yield thread in deferred
                    _run_signal_handlers()
                except GeneratorExit:
                    return
                except BaseException as error:
                    deferred[thread] = error
        except BaseException as error:  # a second signal, in the instant between the first and the inner `try`
            deferred[thread] = error


def _install(_: object = None) -> int:
    """For the main thread, which alone runs signal handlers."""
    verdicts = _verdicts(threading.get_ident())
    next(verdicts)
    _installed.append(InterruptCheck(functools.partial(next, verdicts)))
    check(library.tilemint_interrupt_set_check(_installed[-1], None))
    return 0


def watch_signals() -> None:
    if threading.current_thread() is threading.main_thread():
        _install()
    else:
        _installed.append(pending := InterruptCheck(_install))
        python_function("Py_AddPendingCall", ctypes.c_int, InterruptCheck, ctypes.c_void_p)(pending, None)
    os.register_at_fork(after_in_child=_install)  # the thread that forks is the child's main thread
    atexit.register(library.tilemint_interrupt_set_check, None, None)
