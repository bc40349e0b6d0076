"""A user's expression over the elements of tensors."""

import ctypes
import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from . import _abi
from ._call import Call
from ._code import UserCode, bind
from ._errors import InvalidArgumentError
from ._frameworks import Tensor
from ._kernels import LinkInput
from ._library import library


class Expression(UserCode):
    """C++ text and the names that it uses, for map() and find_if(). They also take the bare text."""

    def __init__(self, text: str, names: Iterable[str] = (), *, definitions: str = "", link: Iterable[LinkInput] = ()):
        make, destroy = library.tilemint_expression_create, library.tilemint_expression_destroy
        super().__init__(make, destroy, [text], names, definitions, link)


_of_text = functools.lru_cache(256)(Expression)
_DEFAULT_TYPE = ctypes.byref(_abi.MapOptions(refuse_narrowing=True))


def as_expression(given: Expression | str, names: Iterable[str]) -> Expression:
    return _of_text(given, tuple(names)) if isinstance(given, str) else given


def map(
    expression: Expression | str, /, *, out: Tensor | None = None, out_dtype: Any = None, **operands: object
) -> Tensor:
    """As in map("a * b + c", a=x, b=y, c=0.5). The result has the type of the first tensor, unless another is given.

    If that is an integer or bool, an expression that gives a float or a wider integer needs `out_dtype`.
    """
    return map_operands(expression, operands, out, out_dtype)


def map_operands(
    expression: Expression | str, operands: Mapping[str, object], out: Tensor | None, out_dtype: Any
) -> Tensor:
    tensors: dict[str, Tensor] = {name: value for name, value in operands.items() if hasattr(value, "__dlpack__")}
    name, first = next(iter(tensors.items()), ("out", out))
    if first is None:
        raise InvalidArgumentError("map needs a tensor among its operands, or out")
    call = Call(first, name)
    backwards = itertools.zip_longest(*(tensor.shape[::-1] for tensor in tensors.values()), fillvalue=1)
    shape = [next((extent for extent in extents if extent != 1), 1) for extents in backwards]
    options = _DEFAULT_TYPE if out is None and out_dtype is None else None
    out = call.result(out, first, tuple(reversed(shape)), out_dtype, "map")
    bound = bind(call, as_expression(expression, operands), Expression, operands, "map: the expression")
    call.run(library.tilemint_map_with_options, *bound, call.output(out, "out"), options)
    return out
