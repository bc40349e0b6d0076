"""A user's kernel as a PyTorch operator, whose schema comes from the kernel's parameters."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensorMode

from . import _abi
from ._call import Address
from ._errors import InvalidArgumentError
from ._kernels import Kernel
from ._torch_adapter import Function
from ._traced_views import join, split

Sizes = int | Sequence[int] | None

_LAUNCH = (
    "SymInt[]? grid, SymInt[]? block, SymInt? shared_bytes, int? split, int[]? cluster, bool? cooperative, "
    "bool? dependent_launch"
)
_TYPES = {_abi.PARAMETER_TENSOR: "Tensor?", _abi.PARAMETER_INTEGER: "SymInt", _abi.PARAMETER_REAL: "float"}
_MOST_ARGUMENTS = 64 - 8  # of a schema, besides the addresses and the launch's options
_defined: "dict[str, KernelOperator]" = {}


def _nothing(*_: object) -> None:
    pass


def _listed(sizes: Sizes) -> list[int] | None:
    return None if sizes is None else list(sizes) if isinstance(sizes, tuple | list) else [sizes]  # type: ignore[list-item]


class KernelOperator:
    """Its arguments are the kernel's, the positions of those that came as an Address, and the launch's options."""

    def __init__(self, name: str, kernel: Kernel, device: int) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", str(name), re.ASCII) or name.startswith(
            ("tilemint::", "aten::")
        ):
            raise InvalidArgumentError(f"the operator's name is {name!r}, but must be your_namespace::name")
        self.name, self.kernel = name, kernel
        self.kinds, mask = kernel._parameter_kinds(device), kernel._writable_on(device)
        self.written = [position for position in range(len(self.kinds)) if mask >> position & 1]
        if _abi.PARAMETER_BYTES in self.kinds:
            number = self.kinds.index(_abi.PARAMETER_BYTES) + 1
            raise InvalidArgumentError(f"{name}: parameter {number} is a struct, which an operator cannot take")
        if not self.written:
            raise InvalidArgumentError(f"{name}: the kernel writes no tensor, so torch.compile would drop its calls")
        if len(self.kinds) + len(self.written) > _MOST_ARGUMENTS:
            raise InvalidArgumentError(
                f"{name}: an operator takes at most {_MOST_ARGUMENTS} parameters, of which written tensors count twice"
            )

    def launch(self, *given: Any) -> None:
        arguments, (addresses, grid, block, shared_bytes, parts, cluster, cooperative, dependent) = (
            given[: len(self.kinds)],
            given[len(self.kinds) :],
        )
        self.kernel.launch(
            *(Address(value) if position in addresses else value for position, value in enumerate(arguments)),
            grid=grid,
            block=block,
            shared_bytes=shared_bytes,
            split=parts,
            cluster=cluster,
            cooperative=cooperative,
            dependent_launch=dependent,
        )

    def launch_on_bases(self, *given: Any) -> None:
        """A view of each written tensor comes last."""
        arguments, views = list(given[: -len(self.written)]), given[-len(self.written) :]
        for position, view in zip(self.written, views, strict=True):
            arguments[position] = join(arguments[position], view) if view else None
        self.launch(*arguments)

    def define(self, at_autograd: Callable[[Any, Function], Function]) -> Any:
        """Graphs that were traced keep an operator, so one that exists only gets another kernel."""
        if (earlier := _defined.get(self.name)) is not None:
            if (earlier.kinds, earlier.written) != (self.kinds, self.written):
                raise InvalidArgumentError(f"the operator {self.name} exists, with other parameters; choose a new name")
            earlier.kernel = self.kernel
            return earlier.operator
        namespace, own = self.name.split("::")
        library = self.library = torch.library.Library(namespace, "FRAGMENT")
        types = [f"Tensor(a{at}!)?" if at in self.written else _TYPES[kind] for at, kind in enumerate(self.kinds)]
        parameters = ", ".join([*(f"{kind} arg{at}" for at, kind in enumerate(types)), "int[] addresses", _LAUNCH])
        views = "".join(f", SymInt[] view{position}" for position in self.written)
        for name, more, function in ((own, "", self.launch), (f"_{own}_on_bases", views, self.launch_on_bases)):
            tags = [torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides]
            library.define(f"{name}({parameters}{more}) -> ()", tags=tags)
            library.impl(name, function, "CompositeExplicitAutograd")
            torch.library.register_fake(f"{namespace}::{name}", _nothing, lib=library)
        operators = getattr(torch.ops, namespace)
        operator, on_bases = getattr(operators, own).default, getattr(operators, f"_{own}_on_bases").default

        def functionalize(mode: Any, _operator: Any, _types: Any, given: Sequence[Any], _options: Any) -> None:
            arguments, views = list(given), []
            with mode:
                for position in self.written:
                    tensor, label = given[position], f"{self.name}: argument {position + 1}"
                    arguments[position], view = (None, []) if tensor is None else split(tensor, label)
                    views.append(view)
                on_bases(*arguments, *views)

        library.impl(own, at_autograd(operator, self.launch), "Autograd", with_keyset=True)
        torch.library.register_torch_dispatch(self.name, FunctionalTensorMode, functionalize, lib=library)
        self.operator: Any = operator
        _defined[self.name] = self
        return operator


def caller_of(operator: Any, name: str, count: int) -> Callable[..., None]:
    """It takes what Kernel.launch does, and torch.compile traces through it."""

    def call(
        *arguments: Any,
        grid: Sizes = None,
        block: Sizes = None,
        shared_bytes: int | None = None,
        split: int | None = None,
        cluster: Sizes = None,
        cooperative: bool | None = None,
        dependent_launch: bool | None = None,
    ) -> None:
        if len(arguments) != count:
            raise InvalidArgumentError(f"{name} takes {count} arguments, but was given {len(arguments)}")
        addresses = [position for position, value in enumerate(arguments) if isinstance(value, Address)]
        values = [
            value.tensor if isinstance(value, Address) else int(value) if isinstance(value, bool) else value
            for value in arguments
        ]
        shape = _listed(grid), _listed(block), shared_bytes, split, _listed(cluster)
        operator(*values, addresses, *shape, cooperative, dependent_launch)

    return call
