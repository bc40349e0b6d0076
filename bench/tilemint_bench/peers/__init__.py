"""Other libraries, as the drawn rows call them. Each is loaded on first use, and raises if it cannot run."""


class MissingError(Exception):
    """A peer is not here, or does not take the row."""
