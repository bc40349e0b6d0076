"""Keeps objects alive until the GPU has finished the work that uses their memory."""

import collections
from collections.abc import Callable

held: collections.deque[tuple[Callable[[], bool], object]] = collections.deque()


def hold(objects: object, is_done: Callable[[], bool]) -> None:
    held.append((is_done, objects))


def release_finished() -> None:
    """Lets go in the order of holding, so that a call asks the driver about one unfinished event at most."""
    while held:
        try:
            entry = held.popleft()
        except IndexError:  # another thread is at it too
            return
        if not entry[0]():
            held.appendleft(entry)
            return
