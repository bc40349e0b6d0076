"""The work of other streams on a Buffer, which its free and its later uses must follow."""

import time

from ._streams import Mark, Stream

_MOST_UNCHECKED = 8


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
