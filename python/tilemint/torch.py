"""The operations as PyTorch operators: importing this module defines torch.ops.tilemint. See docs/pytorch.md."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from . import _attention, _autograd, _gemm, _map, _quantize, _reduce, _rows, _search, _traced_append
from ._allocator import set_allocator
from ._call import shapes_only
from ._code import UserCode
from ._errors import InvalidArgumentError
from ._frameworks import Tensor
from ._streams import Stream, this_thread

__all__ = ["use_caching_allocator"]

Function = Callable[..., Any]

# Inductor copies an operator's arguments into one-line comments of the Python that it generates, which a line break in
# a user's code would end. So the texts of a traced graph hold control characters in their place.
_HIDE_BREAKS, _SHOW_BREAKS = str.maketrans("\n\r", "\1\2"), str.maketrans("\1\2", "\n\r")


@functools.lru_cache(256)
def _code(kind: Callable[..., UserCode], texts: tuple[str, ...], names: tuple[str, ...], definitions: str) -> Any:
    *code, definitions = (text.translate(_SHOW_BREAKS) for text in (*texts, definitions))
    return kind(*code, names, definitions=definitions)


def _user_code(
    kind: Callable[..., UserCode],
    texts: tuple[str, ...],
    names: Sequence[str] = (),
    tensors: Sequence[Tensor] = (),
    numbers: Sequence[float] = (),
    definitions: str = "",
) -> tuple[Any, dict[str, Any]]:
    """The code and its extras. A schema has no mappings, so the names are listed: first the tensors', then the rest."""
    if len(names) != len(tensors) + len(numbers):
        raise InvalidArgumentError(
            f"the names are {list(names)}, but there are {len(tensors)} tensors and {len(numbers)} numbers"
        )
    return _code(kind, texts, tuple(names), definitions), dict(zip(names, (*tensors, *numbers), strict=True))


def _take_extras(options: dict[str, Any]) -> dict[str, Any]:
    return {key: options.pop(key) for key in ("names", "tensors", "numbers", "definitions") if key in options}


def _product(function: Function, *tensors: Tensor, epilogue: str = "", **options: Any) -> Tensor:
    if (extras := _take_extras(options)) or epilogue:
        options["epilogue"], options["extras"] = _user_code(_gemm.Epilogue, (epilogue,), **extras)
    return function(*tensors, **options)


def _attend(q: Tensor, *rest: Any, score: str = "", mask: str = "", out_dtype: Any = None, **options: Any) -> Any:
    if (extras := _take_extras(options)) or score or mask:
        options["scoring"], options["extras"] = _user_code(_attention.Scoring, (score, mask), **extras)
    # With the result laid out like q, a model's transposition back to [batch, tokens, heads, dim] copies nothing.
    options["out"] = torch.empty_like(q, dtype=out_dtype)
    return _attention.attention(q, *rest, zero_outside=True, **options)


def _append_kv(k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, key_lengths: Tensor, **options: Any) -> None:
    _attention.append_kv(k, v, k_cache, v_cache, key_lengths, **options)
    torch.autograd.graph.increment_version((k_cache, v_cache))


def _elementwise(expression: str, *operands: Any, out_dtype: Any = None, **options: Any) -> Tensor:
    code, values = _user_code(_map.Expression, (expression,), *operands, **options)
    return _map.map_operands(code, values, None, out_dtype)


def _add_rms_norm(x: Tensor, residual: Tensor, *rest: Any, **options: Any) -> Any:
    return _rows.rms_norm(x, *rest, residual=residual, **options)


def _fold(
    function: Function, x: Tensor, op: str = "sum", *, identity: str = "", transform: str = "", **options: Any
) -> Tensor:
    code, extras = _user_code(_reduce.Operator, (op, identity, transform), **_take_extras(options))
    return function(x, code, extras=extras, **options)


def _find_if(x: Tensor, predicate: str, **options: Any) -> Tensor:
    code, extras = _user_code(_map.Expression, (predicate,), **options)
    return _search.find_if(x, code, extras=extras)


_DTYPE = "ScalarType? out_dtype=None"
_NUMBERS = "str[]? names=None, Scalar[]? numbers=None, str definitions=''"
_EXTRAS = "str[]? names=None, Tensor[]? tensors=None, Scalar[]? numbers=None, str definitions=''"
_PRODUCT = f"""*, {_DTYPE}, float alpha=1., float? beta=None, Tensor? c=None, Tensor? bias=None, str? activation=None,
    Tensor? gate=None, Tensor? gate_bias=None, Tensor? residual=None, str epilogue='', {_EXTRAS}, bool tf32=False,
    bool batch_invariant=False, Tensor? scale_a=None, Tensor? scale_b=None, Tensor? scale_gate=None,
    bool fast_sums=False"""
_ATTENTION = f"""Tensor q, Tensor k, Tensor v, bool causal=False, float? scale=None, *, {_DTYPE}, int? window=None,
    float? soft_cap=None, str score='', str mask='', {_EXTRAS}, Tensor? query_offsets=None, Tensor? key_offsets=None,
    Tensor? key_lengths=None, Tensor? page_table=None"""
_MERGE = f"Tensor outs, Tensor lses, *, {_DTYPE}"
_APPEND = """Tensor k, Tensor v, Tensor(a!) k_cache, Tensor(b!) v_cache, Tensor key_lengths, *, Tensor? offsets=None,
    Tensor? page_table=None"""
_RMS_NORM = f"Tensor? weight=None, float eps=1e-6, *, {_DTYPE}"
_FOLD = f"Tensor x, str op='sum', *, {_DTYPE}, Tensor? offsets=None, str identity='', str transform='', {_NUMBERS}"
_MAP = f"str expression, str[] names, Tensor[] tensors, Scalar[]? numbers=None, *, {_DTYPE}, str definitions=''"

# Each operator's parameters, its number of results, and its function. The dispatcher leaves out arguments that equal
# their defaults, so the function must have the same defaults.
_OPERATORS: dict[str, tuple[str, int, Function]] = {
    "gemm": (
        f"Tensor a, Tensor b, {_PRODUCT}, bool emulate=False, int? scratch_limit=None",
        1,
        functools.partial(_product, _gemm.gemm),
    ),
    "grouped_gemm": (
        f"Tensor a, Tensor b, Tensor offsets, {_PRODUCT}",
        1,
        functools.partial(_product, _gemm.grouped_gemm),
    ),
    "quantize": (f"Tensor x, str format='tensor', *, {_DTYPE}", 2, _quantize.quantize),
    "attention": (_ATTENTION, 1, _attend),
    "attention_with_lse": (_ATTENTION, 2, functools.partial(_attend, return_lse=True)),
    "merge_attention": (_MERGE, 1, _attention.merge_attention),
    "merge_attention_with_lse": (_MERGE, 2, functools.partial(_attention.merge_attention, return_lse=True)),
    "append_kv": (_APPEND, 0, _append_kv),
    "map": (_MAP, 1, _elementwise),
    "softmax": (f"Tensor x, *, {_DTYPE}", 1, _rows.softmax),
    "rms_norm": (f"Tensor x, {_RMS_NORM}", 1, _rows.rms_norm),
    "add_rms_norm": (f"Tensor x, Tensor residual, {_RMS_NORM}", 2, _add_rms_norm),
    "layer_norm": (
        f"Tensor x, Tensor? weight=None, Tensor? bias=None, float eps=1e-5, *, {_DTYPE}",
        1,
        _rows.layer_norm,
    ),
    "reduce": (_FOLD, 1, functools.partial(_fold, _reduce.reduce)),
    "scan": (f"{_FOLD}, bool exclusive=False", 1, functools.partial(_fold, _reduce.scan)),
    "top_k": ("Tensor x, SymInt k, *, bool largest=True, bool sorted=True", 2, _search.top_k),
    "lower_bound": ("Tensor sorted, Tensor values", 1, _search.lower_bound),
    "upper_bound": ("Tensor sorted, Tensor values", 1, _search.upper_bound),
    "find_if": (f"Tensor x, str predicate, *, {_NUMBERS}", 1, _find_if),
}

_library = torch.library.Library("tilemint", "DEF")
_PLAIN_CUDA = torch.DispatchKeySet(torch.DispatchKey.CUDA).add(torch.DispatchKey.AutogradCUDA)


class _WithoutBackward(torch.autograd.Function):
    """Lets a forward pass run on tensors that require gradients, as a model's weights do."""

    @staticmethod
    def forward(context: Any, name: str, run: Function, *_: Tensor) -> Any:
        context.operator = name
        return run()

    @staticmethod
    def backward(context: Any, *_: Tensor) -> Any:
        raise _autograd.no_backward(context.operator)


def _tensors_among(*values: object) -> list[Tensor]:
    listed = (item for value in values for item in (value if isinstance(value, list) else (value,)))
    return [item for item in listed if isinstance(item, torch.Tensor)]


def _on_one_line(value: object) -> object:
    return value.translate(_HIDE_BREAKS) if isinstance(value, str) else value


def _redispatch(operator: Any, keys: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    arguments, options = tuple(map(_on_one_line, arguments)), {key: _on_one_line(options[key]) for key in options}
    with torch._C._AutoDispatchBelowAutograd():
        return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments, **options)


def _track(name: str, run: Function, tensors: list[Tensor]) -> Any:
    if torch._C._are_functorch_transforms_active():
        raise _autograd.no_backward(name)
    written = [(tensors[2], "k_cache"), (tensors[3], "v_cache")] if name == "tilemint::append_kv" else []
    sources = _autograd.to_track(name, tensors, written)
    if not written:
        return _WithoutBackward.apply(name, run, *sources)
    with torch.no_grad():
        run()
    return _autograd.after_call(name, sources, written)


def _at_autograd(operator: Any, function: Function, keys: Any, /, *arguments: Any, **options: Any) -> Any:
    if forward_ad._current_level >= 0:
        _autograd.refuse_tangents(operator.name(), _tensors_among(*arguments, *options.values()))
    if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments, **options):
        run = functools.partial(_redispatch, operator, keys, arguments, options)
        return _track(operator.name(), run, _tensors_among(*arguments, *options.values()))
    if keys == _PLAIN_CUDA:  # Nothing is tracing, so a second pass through the dispatcher would only cost time.
        return function(*arguments, **options)
    return _redispatch(operator, keys, arguments, options)


def _fake(function: Function, *arguments: Any, **options: Any) -> Any:
    with shapes_only():
        return function(*arguments, **options)


def _define(name: str, parameters: str, results: int, function: Function) -> None:
    schema = f"{name}({' '.join(parameters.split())}) -> ({', '.join(['Tensor'] * results)})"
    _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    _library.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tilemint::{name}", functools.partial(_fake, function), lib=_library)
    operator = getattr(torch.ops.tilemint, name).default
    _library.impl(name, functools.partial(_at_autograd, operator, function), "Autograd", with_keyset=True)


for _name, _entry in _OPERATORS.items():
    _define(_name, *_entry)
_traced_append.register(_library)


def _allocate(nbytes: int, stream: Stream) -> Tensor | None:
    # PyTorch reuses memory in the order of its own current stream, and reserves it for a graph only in its own capture.
    in_branch = any(block.stream._is_foreign_branch for block in this_thread.blocks)
    if in_branch or stream.handle != torch.cuda.current_stream(stream.device).cuda_stream:
        return None
    return torch.empty(nbytes, dtype=torch.uint8, device=torch.device("cuda", stream.device))


def use_caching_allocator() -> None:
    """Extends PyTorch's allocator to captures and to all calls on its current stream, until reset_allocator()."""
    set_allocator(_allocate)
