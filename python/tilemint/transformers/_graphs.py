"""A decode step as a CUDA graph."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._frameworks import Tensor
from .._graphs import capture
from .._streams import Stream
from ._classes import stock_class
from ._obstacles import global_hooks

_one_capture = threading.Lock()


@functools.cache
def _capture_stream(device: int) -> Stream:
    """PyTorch reuses memory only within a stream, so all captures share one."""
    return Stream(device)


def is_capturing(x: Tensor) -> bool:
    return bool(x.is_cuda and torch.cuda.is_current_stream_capturing())


def record(run: Callable[[], Tensor], device: Any) -> tuple[Callable[[], None], Tensor]:
    """Gives a function that replays it on the current stream, and its result.

    The library's capture owns its scratch, and keeps every tensor of the operators alive. So `run` may use PyTorch's
    own operations only on tensors that the operators use too."""
    with _one_capture, capture(_capture_stream(device.index)) as graph:
        result = run()
    executable = graph.instantiate()
    return lambda: executable.launch(torch.cuda.current_stream(device)), result


def _state_of(modules: Sequence[Any]) -> list[Any]:
    state = global_hooks()
    for module in modules:
        own = module.__dict__
        state += own["training"], len(own["_forward_hooks"]), len(own["_forward_pre_hooks"]), own.get("forward")
        state += stock_class(module).forward, *own["_modules"].values()
        for tensors in (own["_parameters"], own["_buffers"]):
            state += [tensor.data_ptr() for tensor in tensors.values() if tensor is not None]
    return state


class StepGraph:
    """It does not keep the decoder alive."""

    def __init__(self, decoder: Any, run: Callable[..., Tensor], inputs: Sequence[Tensor]) -> None:
        self._inputs = [tensor.clone() for tensor in inputs]
        self._replay, self._result = record(lambda: run(*self._inputs), inputs[0].device)
        self._modules = [module for child in decoder.children() for module in child.modules()]
        self._children, self._state = list(decoder.children()), _state_of(self._modules)

    def run(self, decoder: Any, inputs: Sequence[Tensor]) -> Tensor | None:
        """None if the model has changed since the capture; the step must then be run again.

        That takes long to find out, so it is done while the GPU works. The graph has kept the old weights alive."""
        if any(
            (a.shape, a.dtype, a.device) != (b.shape, b.dtype, b.device)
            for a, b in zip(self._inputs, inputs, strict=True)
        ):
            return None
        for own, given in zip(self._inputs, inputs, strict=True):
            own.copy_(given)
        self._replay()
        result = self._result.clone()
        return (
            result if list(decoder.children()) == self._children and _state_of(self._modules) == self._state else None
        )
