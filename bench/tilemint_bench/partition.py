"""A small kernel's latency beside products that fill the GPU, with and without multiprocessors of its own."""

import functools
import statistics
import time
from collections.abc import Callable, Iterator

import torch
from torch.nn import functional

import tilemint

from .method import check, normal
from .row import Row

SIZE = 8192
RESERVED = 8  # multiprocessors
PRODUCTS = 3  # queued for each sample
SAMPLES = 100

Work = Callable[[], object]


def _latency(work: Work, stream: tilemint.Stream) -> float:
    """Microseconds from the call until the host knows that it is done."""
    with stream:
        start = time.perf_counter()
        work()
        stream.synchronize()
        return (time.perf_counter() - start) * 1e6


def _sample(small: Work, large: Work, urgent: tilemint.Stream, busy: tilemint.Stream, delay: float) -> list[float]:
    """The latency of a small call that comes `delay` microseconds into the products, and the time of one product."""
    start, end = tilemint.Event(), tilemint.Event()
    with busy:
        start.record()
        due = time.perf_counter() + delay / 1e6
        for _ in range(PRODUCTS):
            large()
        end.record()
    while time.perf_counter() < due:
        pass
    return [_latency(small, urgent), end.milliseconds_since(start) * 1e3 / PRODUCTS]


def rows() -> Iterator[Row]:
    (a, b, product), (x, y) = normal(3, SIZE, SIZE), normal(2, 8, 4096)
    small = functools.partial(tilemint.rms_norm, x, out=y)
    large = functools.partial(tilemint.gemm, a, b.T, out=product)
    part, rest = tilemint.Partition.split(0, RESERVED)
    apart = tilemint.Stream(part), tilemint.Stream(rest)
    together = tilemint.Stream.borrow(torch.cuda.Stream(priority=-100).cuda_stream), tilemint.Stream()

    def alone(work: Work, stream: tilemint.Stream) -> float:
        torch.cuda.synchronize()
        return _latency(work, stream)

    errors = []
    for urgent, busy in (together, apart):
        norms, products = functional.rms_norm(x.double(), [x.shape[1]], eps=1e-6), a[-64:].double() @ b.T.double()
        errors = [
            check(functools.partial(alone, small, urgent), y, norms, 2**-8),
            check(functools.partial(alone, large, busy), product[-64:], products, 2**-8),
        ]

    period = alone(large, together[1])
    samples = []
    for i in range(SAMPLES):
        delay = period * (0.5 + i / SAMPLES)
        beside = (value for streams in (apart, together) for value in _sample(small, large, *streams, delay))
        samples.append([*beside, alone(small, together[0])])
    own, own_product, shared, shared_product, idle = map(sorted, zip(*samples, strict=True))

    median, high = statistics.median, SAMPLES * 95 // 100
    name, peer = f"latency on {part.sm_count} SMs", "no partition, highest priority"
    yield Row(f"{name}, median", peer, median(own), median(shared), error=errors[0])
    yield Row(f"{name}, 95%", peer, own[high], shared[high], error=errors[0])
    yield Row(f"{name}, median", "an idle GPU", median(own), median(idle), error=errors[0])
    times = median(own_product), median(shared_product)
    yield Row(f"{SIZE} cubed on {rest.sm_count} SMs", "no partition", *times, 2 * SIZE**3, error=errors[1])
