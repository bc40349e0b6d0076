"""The operations as PyTorch operators: importing this module defines torch.ops.tilemint. See docs/pytorch.md."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from . import _autocast, _autograd, _recording, _traced_append
from ._allocator import set_allocator
from ._derivatives import DERIVATIVES
from ._dispatch import shapes_only
from ._errors import InvalidArgumentError
from ._frameworks import Tensor
from ._kernel_op import KernelOperator, caller_of
from ._kernels import Kernel
from ._library import expect
from ._results import drawn_seed
from ._streams import Stream, device_or_current, this_thread
from ._torch_adapter import HIDE_BREAKS, Declaration, Function
from ._torch_schemas import OPERATORS

__all__ = ["kernel_op", "use_caching_allocator"]

_library = torch.library.Library("tilemint", "DEF")
_PLAIN_CUDA = torch.DispatchKeySet(torch.DispatchKey.CUDA).add(torch.DispatchKey.AutogradCUDA)


class _WithoutBackward(torch.autograd.Function):
    """Lets a forward pass run on tensors that require gradients, as a model's weights do. Its results may be a list."""

    @staticmethod
    def forward(context: Any, name: str, why: str, run: Function, *_: Tensor) -> Any:
        context.operator, context.why = name, why
        return tuple(results) if isinstance(results := run(), list) else results

    @staticmethod
    def backward(context: Any, *_: Tensor) -> Any:
        raise _autograd.no_backward(context.operator, context.why)


def _tensors_among(*values: object) -> list[Tensor]:
    listed = (item for value in values for item in (value if isinstance(value, list) else (value,)))
    return [item for item in listed if isinstance(item, torch.Tensor)]


def _on_one_line(value: object) -> object:
    return value.translate(HIDE_BREAKS) if isinstance(value, str) else value


def _redispatch(operator: Any, keys: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    arguments, options = tuple(map(_on_one_line, arguments)), {key: _on_one_line(options[key]) for key in options}
    with torch._C._AutoDispatchBelowAutograd():
        return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments, **options)


def _track(operator: Any, keys: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name, run = operator.name(), functools.partial(_redispatch, operator, keys, arguments, options)
    if torch._C._are_functorch_transforms_active():
        raise _autograd.no_backward(name)
    why = ""
    if derivative := DERIVATIVES.get(operator.overloadpacket.__name__):
        names = (parameter.name for parameter in operator._schema.arguments)
        given = {
            key: value for key, value in (*zip(names, arguments, strict=False), *options.items()) if value is not None
        }
        if not (why := derivative.obstacle(given) or ""):
            return _recording.record(derivative, given)
    declared = zip(arguments, operator._schema.arguments, strict=False)
    written = [(tensor, parameter.name) for tensor, parameter in declared if parameter.is_write and tensor is not None]
    sources = _autograd.to_track(name, _tensors_among(*arguments, *options.values()), written)
    if operator._schema.returns:
        results = _WithoutBackward.apply(name, why, run, *sources)
    else:
        with torch.no_grad():
            results = run()
    _autograd.after_call(name, sources, written)
    return results


def _at_autograd(operator: Any, function: Function) -> Function:
    is_grad_enabled, any_requires_grad = torch.is_grad_enabled, torch._C._any_requires_grad

    def kernel(keys: Any, /, *arguments: Any, **options: Any) -> Any:
        if forward_ad._current_level >= 0:
            _autograd.refuse_tangents(operator.name(), _tensors_among(*arguments, *options.values()))
        if "dropout" in options:  # so that a tracer sees the draw, and a backward pass gets the seed
            options["seed"] = drawn_seed(arguments[0], options.get("seed"), options["dropout"])
        if is_grad_enabled() and any_requires_grad(*arguments, **options):
            return _track(operator, keys, arguments, options)
        if keys == _PLAIN_CUDA:  # Nothing is tracing, so a second pass through the dispatcher would only cost time.
            return function(*arguments, **options)
        return _redispatch(operator, keys, arguments, options)

    return kernel


def _fake(function: Function, *arguments: Any, **options: Any) -> Any:
    tensors = _tensors_among(*arguments, *options.values())
    if len({tensor.device.type == "meta" for tensor in tensors}) > 1:  # a real result would be left unfilled
        raise InvalidArgumentError("some tensors are on the meta device, and others are not")
    with shapes_only():
        return function(*arguments, **options)


def _define(declaration: Declaration) -> None:
    name, function = declaration.name, declaration.implementation()
    _library.define(declaration.schema, tags=[torch.Tag.pt2_compliant_tag])
    _library.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tilemint::{name}", functools.partial(_fake, function), lib=_library)
    operator = getattr(torch.ops.tilemint, name).default
    _library.impl(name, _at_autograd(operator, function), "Autograd", with_keyset=True)


for _declaration in OPERATORS:
    _define(_declaration)
_autocast.register(_library)
_traced_append.register(_library, OPERATORS)
if torch.distributed.is_available():
    from . import _dtensor

    _dtensor.register(_library, (declaration.name for declaration in OPERATORS))


def kernel_op(name: str, kernel: Kernel, *, device: int | None = None) -> Callable[..., None]:
    """Defines the operator "namespace::name" for a kernel, which it loads. The result is called as the kernel is."""
    expect(kernel, Kernel, "the kernel")
    if device is None and torch.cuda.is_initialized():
        device = torch.cuda.current_device()
    definition = KernelOperator(name, kernel, device_or_current(device))
    return caller_of(definition.define(_at_autograd), name, len(definition.kinds))


def _allocate(nbytes: int, stream: Stream) -> Tensor | None:
    # PyTorch reuses memory in the order of its own current stream, and reserves it for a graph only in its own capture.
    in_branch = any(block.stream._is_foreign_branch for block in this_thread.blocks)
    if in_branch or stream.handle != torch.cuda.current_stream(stream.device).cuda_stream:
        return None
    return torch.empty(nbytes, dtype=torch.uint8, device=torch.device("cuda", stream.device))


def use_caching_allocator() -> None:
    """Extends PyTorch's allocator to captures and to all calls on its current stream, until reset_allocator()."""
    set_allocator(_allocate)
