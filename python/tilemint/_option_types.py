"""Refuses an argument of the wrong Python type by name, going by the annotations of the public functions."""

import ctypes
import functools
import inspect
import numbers
import os
import sys
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ._errors import Error, InvalidArgumentError
from ._frameworks import Tensor

_SCALARS = (bool, int, float)
_WORDS: dict[object, str] = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "a string",
    bytes: "bytes",
    type(None): "None",
    os.PathLike: "a path",
    Mapping: "a dict",
    Iterable: "a list",
    Sequence: "a list",
    Callable: "a function",
    Tensor: "a tensor with __dlpack__",
}


def _choices(hint: Any) -> tuple[Any, ...]:
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def _would_lose_gradient(value: Any) -> bool:
    return bool(getattr(value, "requires_grad", False) and sys.modules["torch"].is_grad_enabled())


def _is_scalar(value: Any, kind: type) -> bool:
    """A framework's scalar counts, unless its gradient would be lost."""
    if hasattr(value, "dtype") and hasattr(value, "item") and hasattr(value, "shape"):
        if any(extent != 1 for extent in value.shape) or _would_lose_gradient(value):
            return False
        value = 0.0 if "float" in str(value.dtype) else False if "bool" in str(value.dtype) else 1
    if kind is bool:
        return value is None or (isinstance(value, numbers.Integral) and value in (0, 1))
    return not isinstance(value, bool) and hasattr(value, "__index__" if kind is int else "__float__")


def _fits(value: Any, hint: Any) -> bool:
    kind, members = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Tensor:
        return hasattr(value, "__dlpack__")
    if kind in _SCALARS:
        return _is_scalar(value, kind)
    if kind is typing.Literal:
        return isinstance(value, str) and value in members
    if kind is tuple:
        return isinstance(value, tuple | list) and len(value) == len(members) and all(map(_fits, value, members))
    if kind is Any or not isinstance(kind, type) or getattr(kind, "_is_protocol", False):
        return True
    if kind in (Iterable, Sequence) and isinstance(value, tuple | list):
        return all(any(_fits(item, choice) for choice in _choices(members[0])) for item in value)
    return isinstance(value, kind)


def _describe(hint: Any) -> str:
    kind, members = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind is typing.Literal:
        return f"one of {members}"
    if kind is tuple:
        return f"a tuple ({', '.join(map(_describe, members))})"
    if kind in (Iterable, Sequence):
        return f"a list, each item {' or '.join(map(_describe, _choices(members[0])))}"
    return _WORDS.get(hint if hint is Tensor else kind) or f"a tilemint.{kind.__name__}"


def _check(call: str, name: str, value: object, hint: Any) -> None:
    if not any(_fits(value, choice) for choice in _choices(hint)):
        if hasattr(value, "__dlpack__") and hasattr(value, "shape"):
            shown = f"a tensor of shape {tuple(value.shape)}"
            shown += " that requires gradients" if getattr(value, "requires_grad", False) else ""
        else:
            shown = f"{value!r:.60}"
        wanted = " or ".join(map(_describe, _choices(hint)))
        raise InvalidArgumentError(f"{call}: {name} is {shown}, but must be {wanted}") from None


STUMBLES = (TypeError, AttributeError, ValueError, ctypes.ArgumentError)


@functools.cache
def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    return typing.get_type_hints(function, include_extras=True)


def check_argument(function: Callable[..., Any], name: str, value: object) -> None:
    if (hint := _hints(function).get(name)) is not None and not (type(value) is hint and hint in _SCALARS):
        _check(function.__qualname__.removesuffix(".__init__").lstrip("_"), name, value, hint)


def blame(function: Callable[..., Any], error: Exception, arguments: Mapping[str, object]) -> None:
    """For a function that has stumbled: raises if an argument of the wrong type is why."""
    if not isinstance(error, Error):
        for name, value in arguments.items():
            check_argument(function, name, value)


def checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numbers and flags are checked first, since Python would convert nearly anything to them.

    The rest are checked only once the function has stumbled, which costs a good call nothing.
    """
    call = function.__qualname__.removesuffix(".__init__")
    declared = inspect.unwrap(function).__code__
    positional = declared.co_varnames[: declared.co_argcount]
    scalars = {
        name: hint
        for name, hint in function.__annotations__.items()
        if name != "return" and all(choice in (*_SCALARS, type(None)) for choice in _choices(hint))
    }
    usual = {name: {*_choices(hint), *([int] if float in _choices(hint) else [])} for name, hint in scalars.items()}
    first = min((position for position, name in enumerate(positional) if name in scalars), default=len(positional))

    @functools.wraps(function)
    def check_and_call(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > first:
            for name, value in zip(positional, arguments, strict=False):
                if name in usual and type(value) not in usual[name]:
                    _check(call, name, value, scalars[name])
        for name in options:
            if name in usual and type(options[name]) not in usual[name]:
                _check(call, name, options[name], scalars[name])
        try:
            return function(*arguments, **options)
        except STUMBLES as error:
            if error.__traceback__ is not None and error.__traceback__.tb_next is not None:  # it was entered
                blame(function, error, {**dict(zip(positional, arguments, strict=False)), **options})
            raise

    return check_and_call


def check_all(package: dict[str, Any]) -> None:
    """Wraps the functions and methods of a package's __all__."""
    for name in package["__all__"]:
        thing = package[name]
        if inspect.isfunction(thing):
            package[name] = checked(thing)
            package[name].__module__ = package["__name__"]  # where pickle finds it
            continue
        for member, value in list(vars(thing).items()) if not hasattr(thing, "__dataclass_fields__") else ():
            function = getattr(value, "__func__", value)
            is_public = member in ("__init__", "__call__") or not member.startswith("_")
            if is_public and inspect.isfunction(function) and function.__annotations__.keys() - {"return"}:
                setattr(thing, member, checked(function) if function is value else type(value)(checked(function)))
