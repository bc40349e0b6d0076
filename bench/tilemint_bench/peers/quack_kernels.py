"""The names of the QuACK kernels that bench/get-peers compiles."""

from typing import NamedTuple

MULTIPROCESSORS = 132  # which the grids of the persistent GEMMs are sized for


class Config(NamedTuple):
    tile_m: int
    tile_n: int
    cluster_m: int
    cluster_n: int
    pingpong: bool

    def __str__(self) -> str:
        schedule = "pingpong" if self.pingpong else "cooperative"
        return f"{self.tile_m}x{self.tile_n}_{schedule}_cluster_{self.cluster_m}x{self.cluster_n}"


# Of those that QuACK's autotuner tries on Hopper.
CONFIGS = tuple(
    Config(tile_m, tile_n, *cluster, pingpong)
    for tile_m, tile_n, pingpong in ((128, 256, False), (256, 192, False), (128, 192, True), (128, 128, True))
    for cluster in ((2, 1), (1, 2))
)


def kernel_name(operation: str, variant: Config | int) -> str:
    """The variant of a row operation is its length."""
    return f"{operation}_{variant}"
