"""The shapes and types of new results, where a schema's expression needs more than a line."""

import functools
import itertools
import sys
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from ._dispatch import has_shapes_only
from ._dtypes import name_of
from ._errors import InvalidArgumentError
from ._frameworks import Tensor
from ._packed import Packed, decode_layout

_MAX_K_IN_INT32 = 2**17 - 1
_SEED_BITS = 62  # as many as the kernel reads
# The rows and columns that share a scale, with 0 for all.
_BLOCKS = {"row": (1, 0), "column": (0, 1), "1x128": (1, 128), "128x128": (128, 128), "mx": (1, 32)}
_WIDER = dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16", "int32"), "int64") | {"uint32": "uint64"}

_name_of = functools.lru_cache(64)(name_of)


def _broadcast(shapes: Sequence[Sequence[int]]) -> tuple[int, ...]:
    backwards = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(next((extent for extent in extents if extent != 1), 1) for extents in backwards)[::-1]


def any_packed(weights: object, gate: object) -> bool:
    return isinstance(weights, Packed) or isinstance(gate, Packed)


def packed_operands(weights: Any, gate: Any, layout: int | None, is_transposed: bool) -> tuple[Any, Any, int]:
    """The library takes their data, and one layout for both."""
    for one in (weights, *([] if gate is None else [gate])):
        if not isinstance(one, Packed) or one.layout != weights.layout or layout not in (None, one.layout):
            raise InvalidArgumentError(
                f"the weights and their gate must be packed alike, but are {weights!r:.80} and {gate!r:.80}"
            )
        if one._is_transposed != is_transposed:
            wanted = (
                "[k, n]: give their .T, or .mT for experts"
                if is_transposed
                else "[experts, n, k]: give them without .mT"
            )
            raise InvalidArgumentError(f"packed weights are multiplied along k, so this call takes them as {wanted}")
    return weights.data, None if gate is None else gate.data, weights.layout


def product_shape(a: Tensor, b: Tensor, layout: int | None) -> tuple[int, ...]:
    """Shapes that do not fit still get a result if the call will run, so that the library can say what is wrong."""
    left, right = tuple(a.shape), b.shape
    if layout:
        right = (*right[:-1], decode_layout(layout).k, decode_layout(layout).n)
    if len(left) < 2 or len(right) < 2 or left[-1] != right[-2]:
        if has_shapes_only():
            raise InvalidArgumentError(f"a is {list(left)} and b {list(right)}, not [..., m, k] and [..., k, n]")
        return (0, 0)
    if len(right) == 2:
        return (*left[:-1], right[-1])
    return (*_broadcast((left[:-2], right[:-2])), left[-2], right[-1])


@functools.lru_cache(64)
def is_eight_bit(dtype: object) -> bool:
    return name_of(dtype).startswith(("int8", "float8"))


def eight_bit_result(a: Tensor, has_steps: object, *terms: Tensor | None) -> str:
    """Integers get their exact sums, unless there is an epilogue."""
    if _name_of(a.dtype) != "int8" or has_steps or any(term is not None for term in terms):
        return "bfloat16"
    return "int64" if len(a.shape) > 0 and a.shape[-1] > _MAX_K_IN_INT32 else "int32"


def attention_shape(q: Tensor, v: Tensor) -> tuple[int, ...] | None:
    """None for that of q."""
    own, other = q.shape, v.shape
    return None if not own or not other or own[-1] == other[-1] else (*own[:-1], other[-1])


def attention_type(q: Tensor) -> str | None:
    return "bfloat16" if is_eight_bit(q.dtype) else None


def _is_number(value: object, kind: type) -> bool:
    return value is not None and isinstance(value, kind) and type(value) is not bool


def tensor_or_number(value: Any, usual: float = 1.0) -> tuple[Any, float]:
    """The library takes a value on the device and one on the host as two options."""
    return (None, float(value)) if type(value) is float or _is_number(value, Real) else (value, usual)


def tensor_or_count(value: Any) -> tuple[Any, int | None]:
    """A count under 1 is none."""
    return (None, int(value) if value > 0 else None) if _is_number(value, Integral) else (value, None)


def tensor_or_seed(value: Any) -> tuple[Any, int | None]:
    return (None, int(value) % 2**_SEED_BITS) if _is_number(value, Integral) else (value, None)


def c_without_beta() -> InvalidArgumentError:
    """The library cannot tell, since C has 0 for a beta that is left out."""
    return InvalidArgumentError("gemm: there is a c, but no beta; give beta=1 to add c, or beta=0 to leave it unread")


def scales_shape(x: Tensor, format: str) -> tuple[int, ...]:
    if format not in _BLOCKS or len(x.shape) < 2:
        return ()
    sides = (-(-extent // block) if block else 1 for extent, block in zip(x.shape[-2:], _BLOCKS[format], strict=True))
    return (*x.shape[:-2], *sides)


def row_scales_shape(x: Tensor, format: str) -> tuple[int, ...]:
    return (*x.shape[:-1], 1 if format == "row" else -(-x.shape[-1] // 128)) if len(x.shape) > 0 else ()


def first_tensor(operands: Mapping[str, object], out: Tensor | None) -> tuple[str, Tensor]:
    first = next((pair for pair in operands.items() if hasattr(pair[1], "__dlpack__")), ("out", out))
    if first[1] is None:
        raise InvalidArgumentError("map needs a tensor among its operands, or out")
    return first


def broadcast_shape(operands: Mapping[str, Any]) -> tuple[int, ...]:
    shapes = [value.shape for value in operands.values() if hasattr(value, "__dlpack__")]
    return shapes[0] if len(shapes) == 1 else _broadcast(shapes)


def segments_shape(offsets: Tensor) -> tuple[int, ...]:
    return tuple(max(extent - 1, 0) for extent in offsets.shape)


def total_type(x: Tensor, op: Any) -> str | None:
    """None for that of x. As in NumPy, sums and products of integers have 64 bits."""
    if op._gives_positions:
        return "int64"
    return _WIDER.get(_name_of(x.dtype)) if op._is_sum_or_product else None


def top_k_shape(x: Tensor, k: int, out: tuple[Tensor, Tensor] | None) -> tuple[int, ...]:
    shape = (*x.shape[:-1], k if has_shapes_only() else k.__index__())
    if len(x.shape) > 0 and not 0 <= k <= x.shape[-1]:
        raise InvalidArgumentError(f"top_k: k is {k}, but must be from 0 to the {x.shape[-1]} elements of a row")
    if out is not None:
        values, _ = out
        if tuple(values.shape) != shape:
            raise InvalidArgumentError(f"top_k: with k = {k}, out must be of shape {shape}, not {tuple(values.shape)}")
    return shape


def diagonal_shape(a: Tensor) -> tuple[int, ...]:
    return (*a.shape[:-2], _least(*a.shape[-2:])) if len(a.shape) > 1 else ()


def solution_shape(a: Tensor, b: Tensor) -> tuple[int, ...] | None:
    """None for that of b."""
    if len(a.shape) <= 2 or len(b.shape) < 2:
        return None
    return (*_broadcast((a.shape[:-2], b.shape[:-2])), *b.shape[-2:])


def _least(first: Any, second: Any) -> Any:
    """A tracer's symbolic extents would turn min() into a guard."""
    return min(first, second) if type(first) is type(second) is int else sys.modules["torch"].sym_min(first, second)


def qr_shapes(a: Tensor, mode: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Those of q and r. Without a q, PyTorch has one of no elements."""
    if len(a.shape) < 2:
        return (), ()
    *batch, rows, cols = a.shape
    inner = rows if mode == "complete" else _least(rows, cols)
    return (0,) if mode == "r" else (*batch, rows, inner), (*batch, inner, cols)


def drawn_seed(q: Tensor, seed: Any, dropout: float | None) -> Any:
    """PyTorch's generator gives one on the device, so a graph's replay draws anew, and a checkpoint's the same."""
    torch = sys.modules.get("torch")
    if seed is None and dropout and torch is not None and isinstance(q, torch.Tensor):
        return torch.randint(2**_SEED_BITS, (1,), device=q.device)
    return seed


def loss_shape(targets: Tensor, reduction: str) -> tuple[int, ...]:
    return tuple(targets.shape) if reduction == "none" else ()


def differentiated(call: str, wrt: Sequence[str] | None, inputs: Mapping[str, Tensor]) -> Sequence[str]:
    """The names of the inputs whose gradients a backward pass gives. By default, all that are there but packed ones."""
    known = [name for name, one in inputs.items() if one is not None and not is_packed_data(one)]
    if wrt is not None and (isinstance(wrt, str) or not all(name in known for name in wrt)):
        raise InvalidArgumentError(f"{call}: wrt is {wrt!r}, but must be a list of some of {known}")
    return known if wrt is None else wrt


def is_packed_data(tensor: Tensor) -> bool:
    return _name_of(tensor.dtype) == "uint8"


def picked(names: Sequence[str], gradients: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
    return tuple(gradients[name] for name in names)
