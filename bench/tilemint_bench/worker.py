"""Runs generators in a child process, so that a crash or a hang on the GPU costs only that process."""

import gc
import importlib
import multiprocessing
import signal
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

_PROCESSES = multiprocessing.get_context("forkserver")
STARTUP_SECONDS = 300  # PyTorch may come from a cold disk


class TaskError(Exception):
    """The task raised, crashed or hung."""


class OutOfTimeError(Exception):
    """The run's time limit has passed."""


def preload(*modules: str) -> None:
    """Has one server import them, once for all workers. They must not touch the GPU as they are imported."""
    _PROCESSES.set_forkserver_preload(list(modules))


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends us
    gc.freeze()  # what was preloaded would slow every collection
    try:
        connection.send(("ready", None))
        while True:
            task, arguments = connection.recv()
            module, _, function = task.rpartition(".")
            for item in getattr(importlib.import_module(module), function)(**arguments):
                connection.send(("item", item))
            connection.send(("done", None))
    except (EOFError, BrokenPipeError):
        return
    except (Exception, SystemExit) as error:  # the GPU's context may be broken, so this process does no more
        traceback.print_exc()
        connection.send(("error", f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"))


class Worker:
    """Its process starts with the first task, and again after each that fails."""

    def __init__(self) -> None:
        self._child: tuple[BaseProcess, Connection] | None = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self._child:
            process, connection = self._child
            self._child = None
            process.kill()
            process.join()
            connection.close()

    def _receive(self, patience: float, deadline: float) -> tuple[str, Any]:
        assert self._child
        process, connection = self._child
        left = deadline - time.monotonic()
        if not connection.poll(max(min(patience, left), 0)):
            raise OutOfTimeError if left < patience else TaskError(f"it hung for {patience:g} s")
        try:
            kind, value = connection.recv()
        except (EOFError, ConnectionResetError):
            process.join()
            code = process.exitcode or 0
            raise TaskError(
                f"it crashed with {signal.Signals(-code).name}" if code < 0 else f"it exited with the status {code}"
            ) from None
        if kind == "error":
            raise TaskError(value)
        return kind, value

    def run(self, task: str, patience: float, deadline: float, **arguments: object) -> Iterator[Any]:
        """Yields what the generator "module.function" does, waiting at most `patience` seconds for each item.

        The deadline is a time of time.monotonic().
        """
        is_done = False
        try:
            if not self._child:
                near, far = _PROCESSES.Pipe()
                process = _PROCESSES.Process(target=_serve, args=(far,))
                process.start()
                far.close()
                self._child = process, near
                self._receive(STARTUP_SECONDS, deadline)
            self._child[1].send((task, arguments))
            while (message := self._receive(patience, deadline))[0] == "item":
                yield message[1]
            is_done = True
        finally:
            if not is_done:
                self.stop()
