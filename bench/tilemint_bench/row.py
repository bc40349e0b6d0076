"""The result of one row."""

from dataclasses import dataclass, field

OURS = "tilemint"


@dataclass
class Timing:
    """Of one peer's fastest way, such as an algorithm or a tile."""

    us: float
    way: str
    error: float


@dataclass
class Row:
    """Times are in microseconds. The peer is the fastest, and has no time if none ran."""

    name: str
    peer: str
    ours_us: float
    peer_us: float | None
    flop: float = 0
    bytes: float = 0
    error: float | None = None

    # Drawn rows also have these.
    line: str = ""
    source: str = ""
    peers: dict[str, Timing] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)  # with the reasons
    floor_us: float | None = None  # if it is bound by memory
    ceiling_us: float | None = None

    @property
    def ratio(self) -> float | None:
        return None if self.peer_us is None else self.peer_us / self.ours_us
