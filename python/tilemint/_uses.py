"""The work of other streams on a Buffer, which its free and its later uses must follow."""

import time

from ._streams import Block, Event, Stream

_MOST_UNCHECKED = 8


class Mark:
    """The end of a stream's work so far. Until it is fixed it moves on with the stream, and costs a call nothing."""

    def __init__(self, stream: Stream) -> None:
        self._point: Stream | Event = stream

    def event(self) -> Event | None:
        """None while a capture hides the stream's earlier work."""
        point = self._point
        if isinstance(point, Event):
            return point
        return None if point.is_capturing() else Event(point.device).record(point)

    def fix(self) -> "Mark":
        self._point = self.event() or self._point
        return self

    def is_done(self) -> bool:
        event = self.event()
        return event is not None and event.is_done()


def mark_of(block: Block) -> Mark:
    """One for all the calls of a `with stream:`, whose end fixes it, since the stream may then be destroyed."""
    if block.mark is None:
        block.mark = Mark(block.stream)
        block.undo.callback(block.mark.fix)
    return block.mark


class Uses:
    """For each stream, the end of its last use, and whether any of its uses wrote."""

    def __init__(self) -> None:
        self.by_stream: dict[object, tuple[Mark, bool]] = {}

    def add(self, stream: object, mark: Mark, written: bool) -> None:
        earlier = self.by_stream.get(stream)
        if earlier is None and len(self.by_stream) >= _MOST_UNCHECKED:
            for other, use in self.by_stream.copy().items():
                if use[0].is_done() and self.by_stream.get(other) is use:
                    self.by_stream.pop(other, None)
        self.by_stream[stream] = mark, written or (earlier is not None and earlier[1])

    def come_before(self, stream: Stream, written: bool) -> None:
        """Makes a stream wait for the writes, and for the reads too if it will write."""
        if self.by_stream and not stream.is_capturing():
            for mark, wrote in self.by_stream.copy().values():
                if (written or wrote) and (event := mark.event()):
                    stream.wait(event)

    def are_done(self) -> bool:
        return all(mark.fix().is_done() for mark, _ in self.by_stream.values())

    def come_before_free(self, stream: Stream) -> bool:
        """False if some cannot be waited for yet."""
        events = [mark.event() for mark, _ in self.by_stream.values()]
        for event in events:
            if event is None:
                return False
            if not stream.is_capturing():
                stream.wait(event)
                continue
            while not event.is_done():  # A capture cannot wait for work outside it, and may forbid a blocking wait.
                time.sleep(1e-4)
        return True
