"""Matrix products."""

import ctypes
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _abi
from ._call import Call
from ._code import UserCode, bind
from ._errors import InvalidArgumentError
from ._frameworks import Tensor
from ._kernels import LinkInput
from ._library import check, library

_ACTIVATIONS = (None, "relu", "gelu", "gelu_tanh", "silu")
_TENSORS = ("c", "bias", "gate", "gate_bias", "residual", "scale_a", "scale_b", "scale_gate", "moduli")
_MAX_K_IN_INT32 = 2**17 - 1


class Epilogue(UserCode):
    """A C++ expression for one element of the output, over `value`, `batch`, `row`, `col` and the named extras."""

    def __init__(
        self, expression: str, extra_names: Iterable[str] = (), *, definitions: str = "", link: Iterable[LinkInput] = ()
    ):
        make, destroy = library.tilemint_epilogue_create, library.tilemint_epilogue_destroy
        super().__init__(make, destroy, [expression], extra_names, definitions, link)


def _shape(call: Call, a: Tensor, b: Tensor) -> tuple[int, ...]:
    """Shapes that do not fit still get a result if the call will run, so that the library can say what is wrong."""
    left, right = a.shape, b.shape
    if len(left) < 2 or len(right) < 2 or left[-1] != right[-2]:
        if call.shapes_only:
            raise InvalidArgumentError(f"a is {list(left)} and b {list(right)}, not [..., m, k] and [..., k, n]")
        return (0, 0)
    batch = left[:-2]
    if len(right) > 2:
        pairs = itertools.zip_longest(reversed(batch), reversed(right[:-2]), fillvalue=1)
        batch = [y if x == 1 else x for x, y in pairs][::-1]
    return (*batch, left[-2], right[-1])


def _options(
    call: Call,
    *,
    alpha: float = 1.0,
    beta: float | None = None,
    activation: str | None = None,
    epilogue: Epilogue | None = None,
    extras: Mapping[str, object] | None = None,
    tf32: bool = False,
    batch_invariant: bool = False,
    scratch: Tensor | None = None,
    fast_sums: bool = False,
    emulate: bool = False,
    scratch_limit: int | None = None,
    **tensors: Tensor | None,
) -> _abi.GemmOptions:
    if activation not in _ACTIVATIONS:
        raise InvalidArgumentError(f"gemm: the activation is {activation!r}, but must be one of {_ACTIVATIONS}")
    # The C struct cannot tell a beta that is left out from one of 0.
    if beta is None and tensors.get("c") is not None:
        raise InvalidArgumentError(
            "gemm: there is a c, but no beta; give beta=1 to add c, or beta=0 to leave it unread"
        )
    options = _abi.GemmOptions(beta=beta or 0.0, activation=_ACTIVATIONS.index(activation), tf32=tf32)
    options.batch_invariant, options.fast_sums, options.emulate = batch_invariant, fast_sums, emulate
    if scratch_limit is not None:
        if not 0 < scratch_limit < 2**64:
            raise InvalidArgumentError(f"gemm: scratch_limit is {scratch_limit}, but must be a number of bytes")
        options.scratch_limit = scratch_limit
    if alpha != 1:
        options.alpha = ctypes.pointer(ctypes.c_double(alpha))
    for name, tensor in tensors.items():
        if name not in _TENSORS:
            raise TypeError(f"gemm has no option {name!r}")
        if tensor is not None:
            setattr(options, name, call.tensor(tensor, name, name == "moduli"))
    options.scratch, options.scratch_bytes = call.scratch(scratch)
    if epilogue is not None or extras:
        options.epilogue, options.extras, options.extra_count = bind(
            call, epilogue, Epilogue, extras, "gemm: the epilogue"
        )
    return options


def _result_type(call: Call, a: Tensor, options: _abi.GemmOptions | None) -> Any:
    """None for that of `a`."""
    name = str(a.dtype).rpartition(".")[2]
    if name != "int8" and not name.startswith("float8"):
        return None
    steps = ("alpha", "beta", "activation", "epilogue", *_TENSORS)
    if name != "int8" or any(getattr(options, step, None) for step in steps):
        return call.dtype(a, "bfloat16")
    return call.dtype(a, "int64" if len(a.shape) > 0 and a.shape[-1] > _MAX_K_IN_INT32 else "int32")


def _tensors(
    call: Call,
    a: Tensor,
    b: Tensor,
    out: Tensor | None,
    dtype: Any,
    options: _abi.GemmOptions | None,
    grouped: bool = False,
) -> tuple[Tensor, int, int, int]:
    left, right = call.tensor(a, "a"), call.tensor(b, "b")
    if out is None or dtype is not None:
        dtype = _result_type(call, a, options) if dtype is None else dtype
        shape = _shape(call, a, b)[-2 if grouped else 0 :]
        out = call.result(out, a, shape, dtype, "grouped_gemm" if grouped else "gemm")
    return out, left, right, call.output(out, "out")


def gemm(
    a: Tensor,
    b: Tensor,
    *,
    out: Tensor | None = None,
    out_dtype: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    c: Tensor | None = None,
    bias: Tensor | None = None,
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] | None = None,
    gate: Tensor | None = None,
    gate_bias: Tensor | None = None,
    residual: Tensor | None = None,
    epilogue: Epilogue | None = None,
    extras: Mapping[str, object] | None = None,
    tf32: bool = False,
    batch_invariant: bool = False,
    scratch: Tensor | None = None,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    scale_gate: Tensor | None = None,
    fast_sums: bool = False,
    emulate: bool = False,
    scratch_limit: int | None = None,
    moduli: Tensor | None = None,
) -> Tensor:
    """Gives a[..., m, k] @ b[..., k, n], and then in the same kernel whichever of these are given:

        value = alpha * (a @ b) + beta * c + bias, where c needs a beta
        value = activation(value), or with a gate: activation(alpha * (a @ gate) + gate_bias) * value
        value = value + residual
        out   = the epilogue's expression

    docs/gemm.md has the details, docs/eight-bit.md the scales, and docs/f64.md the emulation.
    """
    call = Call(a, "a")
    options = None
    no_tensors = c is bias is gate is gate_bias is residual is scale_a is scale_b is scale_gate is None
    no_flags = not (tf32 or batch_invariant or fast_sums or emulate) and scratch is scratch_limit is moduli is None
    if not (no_tensors and no_flags) or alpha != 1 or beta or activation or epilogue or extras:
        options = _options(
            call,
            alpha=alpha,
            beta=beta,
            activation=activation,
            epilogue=epilogue,
            extras=extras,
            tf32=tf32,
            batch_invariant=batch_invariant,
            scratch=scratch,
            fast_sums=fast_sums,
            emulate=emulate,
            scratch_limit=scratch_limit,
            c=c,
            bias=bias,
            gate=gate,
            gate_bias=gate_bias,
            residual=residual,
            scale_a=scale_a,
            scale_b=scale_b,
            scale_gate=scale_gate,
            moduli=moduli,
        )
    out, left, right, result = _tensors(call, a, b, out, out_dtype, options)
    call.run(library.tilemint_gemm, left, right, result, options and ctypes.byref(options))
    return out


def grouped_gemm(
    a: Tensor, b: Tensor, offsets: Tensor, *, out: Tensor | None = None, out_dtype: Any = None, **options: Any
) -> Tensor:
    """Gives a[rows] @ b[g] in the rows offsets[g]:offsets[g + 1] of each group g.

    Other rows are zero in a new result, and are not written in your own `out`. It takes the options of gemm().
    docs/grouped-gemm.md has the details.
    """
    call = Call(a, "a")
    filled = _options(call, **options)
    filled.zero_outside = out is None
    out, left, right, result = _tensors(call, a, b, out, out_dtype, filled, grouped=True)
    groups = call.tensor(offsets, "offsets")
    call.run(library.tilemint_grouped_gemm, left, right, groups, result, ctypes.byref(filled))
    return out


def _prepare(a: Tensor, b: Tensor, offsets: Tensor | None, out: Tensor | None, dtype: Any, options: Any) -> int:
    call = Call(a, "a")
    filled = _options(call, **options)
    out, left, right, result = _tensors(call, a, b, out, dtype, filled, grouped=offsets is not None)
    size = ctypes.c_size_t()
    rest = result, ctypes.byref(filled), ctypes.byref(size)
    if offsets is None:
        check(library.tilemint_gemm_prepare(call.stream, left, right, *rest))
    else:
        check(library.tilemint_grouped_gemm_prepare(call.stream, left, right, call.tensor(offsets, "offsets"), *rest))
    return size.value


def prepare_gemm(a: Tensor, b: Tensor, *, out: Tensor | None = None, out_dtype: Any = None, **options: Any) -> int:
    """Compiles and loads what gemm() with these arguments needs, and gives the bytes of scratch that it takes."""
    return _prepare(a, b, None, out, out_dtype, options)


def prepare_grouped_gemm(
    a: Tensor, b: Tensor, offsets: Tensor, *, out: Tensor | None = None, out_dtype: Any = None, **options: Any
) -> int:
    """Likewise for grouped_gemm()."""
    return _prepare(a, b, offsets, out, out_dtype, options)
