"""Random sizes."""

import math
from random import Random


def between(draw: Random, low: int, high: int) -> int:
    """Log-uniform."""
    return min(int(low * math.pow((high + 1) / low, draw.random())), high)
