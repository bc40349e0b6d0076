"""A user's C++ expressions inside a built-in operation."""

import ctypes
import functools
from collections.abc import Iterable, Mapping
from typing import Any, cast

from . import _abi
from ._errors import InvalidArgumentError
from ._kernels import LinkInput, link_inputs
from ._library import create, encode, library, strings


class UserCode:
    def __init__(
        self,
        make: Any,
        destroy: Any,
        expressions: Iterable[str],
        extra_names: Iterable[str],
        definitions: str,
        link: Iterable[LinkInput],
    ):
        names, inputs = strings(extra_names, "the list of names"), link_inputs(link)
        self._names = [name.decode() for name in cast(Iterable[bytes], names)]
        options = _abi.CodeOptions(
            extra_names=names,
            extra_count=len(names),
            definitions=encode(definitions),
            link=inputs,
            link_count=len(inputs),
        )
        self._handle = create(self, make, destroy, *map(encode, expressions), ctypes.byref(options))
        self._address = self._handle.value


class Epilogue(UserCode):
    """A C++ expression for one element of the output, over `value`, `batch`, `row`, `col` and the named extras."""

    def __init__(
        self, expression: str, extra_names: Iterable[str] = (), *, definitions: str = "", link: Iterable[LinkInput] = ()
    ):
        make, destroy = library.tilemint_epilogue_create, library.tilemint_epilogue_destroy
        super().__init__(make, destroy, [expression], extra_names, definitions, link)


class Scoring(UserCode):
    """C++ expressions for a new score and for whether a query sees a key. Either may be left out.

    They may use `score`, `batch`, `head`, `query`, `key`, `query_length`, `key_length` and the named extras.
    """

    def __init__(
        self,
        score: str | None = None,
        mask: str | None = None,
        extra_names: Iterable[str] = (),
        *,
        definitions: str = "",
        link: Iterable[LinkInput] = (),
    ):
        make, destroy = library.tilemint_scoring_create, library.tilemint_scoring_destroy
        super().__init__(make, destroy, [score or "", mask or ""], extra_names, definitions, link)


class Expression(UserCode):
    """C++ text and the names that it uses, for map() and find_if(). They also take the bare text."""

    def __init__(self, text: str, names: Iterable[str] = (), *, definitions: str = "", link: Iterable[LinkInput] = ()):
        make, destroy = library.tilemint_expression_create, library.tilemint_expression_destroy
        super().__init__(make, destroy, [text], names, definitions, link)


class Operator(UserCode):
    """A built-in operator by its name, or an associative C++ expression of `a` and a later `b` with its identity.

    A transform is an expression of `x` and the extras, which is applied to each element first.
    """

    def __init__(
        self,
        combine: str,
        identity: str | int = "",
        transform: str = "",
        extra_names: Iterable[str] = (),
        *,
        definitions: str = "",
        link: Iterable[LinkInput] = (),
    ):
        make, destroy = library.tilemint_operator_create, library.tilemint_operator_destroy
        super().__init__(make, destroy, [combine, str(identity), transform], extra_names, definitions, link)
        text = "".join(combine.split()).lower()
        self._gives_positions = text in ("argmin", "argmax")
        self._is_sum_or_product = text.strip("()") in ("sum", "a+b", "b+a", "a*b", "b*a")


_expression_of, _operator_of = functools.lru_cache(256)(Expression), functools.lru_cache(16)(Operator)


def bind(
    code: object, kind: type[UserCode], extras: Mapping[str, object] | None, what: str
) -> tuple[Any, tuple[object, ...]]:
    """The code, and its extras in the order of their names. `what` starts a message."""
    given = extras or {}
    if not hasattr(given, "keys"):
        raise TypeError  # blame() words it
    if isinstance(code, str) and kind in (Expression, Operator):
        code = _expression_of(code, tuple(given)) if kind is Expression else _operator_of(code)
    if not isinstance(code, kind) and (code is not None or kind in (Expression, Operator)):
        wanted = f"{'a string or ' if kind in (Expression, Operator) else ''}a tilemint.{kind.__name__}"
        raise InvalidArgumentError(f"{what} is a {type(code).__name__}, but must be {wanted}")
    names = code._names if isinstance(code, UserCode) else []
    if not names and not given:
        return code, ()
    if given.keys() != set(names):
        raise InvalidArgumentError(f"{what} names the extras {names}, but {list(given)} were given")
    return code, tuple([given[name] for name in names])
