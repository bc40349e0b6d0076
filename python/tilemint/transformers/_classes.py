"""Gives a module another `forward`, or another method, by a subclass that has the name of its class.

A `forward` of the instance would be a reference cycle, which keeps the weights after `del model`.
"""

import functools
from collections.abc import Callable
from typing import Any


@functools.cache
def _subclass(stock: Any, name: str, own: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    @functools.wraps(getattr(stock, name))  # generate() reads its signature
    def method(self: Any, *given: Any, **options: Any) -> Any:
        return own(self, *arguments, *given, **options)

    def reduce(self: Any, _protocol: int) -> tuple[Any, ...]:
        return _new, (stock, name, own, arguments), self.__getstate__()

    names = {"__module__": stock.__module__, "__qualname__": stock.__qualname__, "__doc__": stock.__doc__}
    return type(stock)(
        stock.__name__, (stock,), {**names, name: method, "__reduce_ex__": reduce, "_stock_class": stock}
    )


def _new(*key: Any) -> Any:
    return object.__new__(_subclass(*key))


def is_swapped(module: Any) -> bool:
    return hasattr(type(module), "_stock_class")


def stock_class(module: Any) -> Any:
    return getattr(type(module), "_stock_class", type(module))


def swap(module: Any, method: Callable[..., Any], *arguments: Any, name: str = "forward") -> None:
    """`method` is given the module, the arguments, and then those of the call."""
    module.__class__ = _subclass(stock_class(module), name, method, arguments)
