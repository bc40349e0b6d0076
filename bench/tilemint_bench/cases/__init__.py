"""For each kind of problem, a module whose `build(problem)` gives its inputs, its reference and its sides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ..method import Ways

Inputs = TypeVar("Inputs")
Reference = Callable[[Inputs], Callable[[Any], float]]


@dataclass
class Side(Generic[Inputs]):
    """Ours, or a peer. `bind` does what is not timed, such as a change of layout, and gives the ways to call it."""

    name: str
    bind: Callable[[Inputs], Ways]
    unpack: Callable[[Any], Any] = lambda result: result  # into the layout of the reference
    compiles: bool = False  # a peer with a JIT, which runs ahead on all cores
    reference: Reference[Inputs] | None = None  # in place of the case's, for other weights or another computation
    then: "Side[Inputs] | None" = None  # a second call, which is checked and searched alone, and timed with this one

    def steps(self) -> list["Side[Inputs]"]:
        return [self, *(self.then.steps() if self.then else ())]


@dataclass
class Case(Generic[Inputs]):
    """`reference` gives the function that measures the error of a result from those inputs. Ours is the first side."""

    make: Callable[[], Inputs]
    reference: Reference[Inputs]
    limit: float
    sides: Sequence[Side[Inputs]]
    leeway: float = 2  # a peer's limit over ours, since it may round its partial sums


def one_way(function: Callable[..., Any], *arguments: object, **options: object) -> Ways:
    return {"": lambda: function(*arguments, **options)}
