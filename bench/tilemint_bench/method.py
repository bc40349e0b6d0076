"""How every row is checked and timed."""

import contextlib
import functools
import itertools
import math
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

import tilemint

DEVICE = "cuda"
REPLAYS = 9
LEAST_CALLS = 10  # in a graph
ELEMENTS = 1 << 28  # of a memory-bound row

Tensor = Any
Call = Callable[..., object]
Ways = dict[str, Callable[[], Any]]  # named calls that each give the same result


@contextlib.contextmanager
def own_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        tilemint.configure(cache_dir=folder)
        try:
            yield
        finally:
            tilemint.configure(cache_dir=None, tune="off")


@contextlib.contextmanager
def as_in_a_model() -> Iterator[None]:
    """No gradients, and scratch from PyTorch's allocator, so that a graph has no nodes for it."""
    import tilemint.torch

    tilemint.torch.use_caching_allocator()
    try:
        with torch.no_grad():
            yield
    finally:
        tilemint.reset_allocator()


def normal(*shape: int, dtype: Any = torch.bfloat16) -> Tensor:
    return torch.randn(*shape, device=DEVICE, dtype=dtype)


@functools.cache
def scratch() -> Tensor:
    return torch.empty(256 << 20, device=DEVICE, dtype=torch.uint8)


@functools.cache
def _copied() -> Tensor:
    return normal(2, ELEMENTS // 2, dtype=torch.float32)


def ceiling(*_: Tensor) -> None:
    """PyTorch's elementwise kernel, reading and writing 4 * ELEMENTS bytes in all."""
    torch.neg(_copied()[0], out=_copied()[1])


def sets_needed(size: float) -> int:
    """Enough sets of tensors of that many bytes to pass through L2 four times before any is used again."""
    wanted: int = math.ceil(4 * torch.cuda.get_device_properties(0).L2_cache_size / size)
    return min(max(wanted, 2), 256)


def rotation(make: Callable[[], Sequence[Tensor]], parts: int = 1) -> list[Sequence[Tensor]]:
    """The sets of tensors that a graph rotates through, if a call uses one of `parts` of its set."""
    sets = [make()]
    size = sum(tensor.numel() * tensor.element_size() for tensor in sets[0])
    return sets + [make() for _ in range(sets_needed(size / parts) - 1)]


def relative_error(result: Tensor, reference: Tensor) -> float:
    """In the 2-norm."""
    return float((result.to(reference.dtype) - reference).norm() / reference.norm())


def check(call: Callable[[], object], out: Tensor, reference: Tensor, limit: float) -> float:
    """Poisons the output, makes the call, and gives the relative error."""
    out.fill_(math.nan)
    call()
    error = relative_error(out, reference)
    if not error <= limit:
        raise SystemExit(f"a result is wrong: its error is {error:.2e}, and the limit is {limit:.2e}")
    return error


class Graph:
    """A CUDA graph of whole rounds of the calls, on the current stream. `result` is what the last call gave."""

    def __init__(self, calls: Sequence[Callable[[], Any]], least_calls: int = LEAST_CALLS) -> None:
        self.count = len(calls) * math.ceil(least_calls / len(calls))
        self._calls = calls  # they own the memory that the graph uses
        self._graph = torch.cuda.CUDAGraph()
        self._graph.capture_begin(capture_error_mode="relaxed")
        for index in range(self.count):
            self.result: Any = None  # a call that allocates its result gets that memory back
            self.result = calls[index % len(calls)]()
        self._graph.capture_end()

    def replay(self) -> None:
        self._graph.replay()


def replay_in_turn(graphs: Sequence[Graph], replays: int = REPLAYS, warm_ups: int = 2) -> list[float]:
    """The median time of one call of each, with no pause between the graphs."""
    times = call_in_turn([graph.replay for graph in graphs], replays, warm_ups)
    return [time / graph.count for time, graph in zip(times, graphs, strict=True)]


def call_in_turn(calls: Sequence[Callable[[], object]], rounds: int = REPLAYS, warm_ups: int = 2) -> list[float]:
    """The same for calls that are so long that the host keeps ahead of the GPU."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range((warm_ups + rounds) * len(calls) + 1)]
    for index, event in enumerate(events):
        event.record()
        calls[index % len(calls)]()
    torch.cuda.current_stream().synchronize()
    times = [start.elapsed_time(end) * 1e3 for start, end in itertools.pairwise(events[warm_ups * len(calls) :])]
    return [statistics.median(times[index :: len(calls)]) for index in range(len(calls))]


@contextlib.contextmanager
def own_stream() -> Iterator[None]:
    """The default stream cannot be captured."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        yield
    stream.synchronize()


def time_in_turn(
    calls: Sequence[Call], sets: Sequence[Sequence[Tensor]], least_calls: int = LEAST_CALLS
) -> list[float]:
    """The median time of one call of each, from CUDA graphs that rotate through the sets."""
    graphs = []
    with own_stream():
        for call in calls:
            call(*sets[0])
            graphs.append(Graph([functools.partial(call, *tensors) for tensors in sets], least_calls))
        return replay_in_turn(graphs)
