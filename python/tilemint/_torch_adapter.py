"""From the arguments of one of PyTorch's operators to those of its function."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from ._code import UserCode
from ._errors import InvalidArgumentError
from ._results import differentiated

Function = Callable[..., Any]

# Inductor copies an operator's arguments into one-line comments of the Python that it generates, which a line break in
# a user's code would end. So the texts of a traced graph hold control characters in their place.
HIDE_BREAKS, _SHOW_BREAKS = str.maketrans("\n\r", "\1\2"), str.maketrans("\1\2", "\n\r")
_LISTS = ("names", "tensors", "numbers")


@functools.lru_cache(256)
def _made(kind: Callable[..., UserCode], texts: tuple[str, ...], names: tuple[str, ...], definitions: str) -> UserCode:
    *code, definitions = (text.translate(_SHOW_BREAKS) for text in (*texts, definitions))
    return kind(*code, names, definitions=definitions)


@dataclass
class Code:
    """A schema has no objects or mappings, so an operator takes a user's code as texts, and its extras as lists."""

    option: str
    kind: Callable[..., UserCode]
    texts: Mapping[str, str]
    """With their defaults."""
    extras: str

    def gather(self, options: dict[str, Any]) -> None:
        """The names are first those of the tensors, and then the rest."""
        texts = tuple(options.pop(name, usual) for name, usual in self.texts.items())
        names, tensors, numbers = (options.pop(name, None) or () for name in _LISTS)
        if len(names) != len(tensors) + len(numbers):
            raise InvalidArgumentError(
                f"the names are {list(names)}, but there are {len(tensors)} tensors and {len(numbers)} numbers"
            )
        options[self.option] = _made(self.kind, texts, tuple(names), options.pop("definitions", ""))
        options[self.extras] = dict(zip(names, (*tensors, *numbers), strict=True))


@dataclass
class Declaration:
    name: str
    schema: str
    function: Function
    positional: tuple[str, ...]
    code: Code | None = None
    fixed: Mapping[str, object] = field(default_factory=dict)
    out_like: str = ""
    out_cols: str = ""
    renamed: Mapping[str, str] = field(default_factory=dict)
    gradients: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Of a backward pass: for each input, its gradient's parameter, and the tensor that it is like."""

    def _backward(self, *arguments: Any, **options: Any) -> list[Any]:
        """A gradient is laid out like its input, so that autograd can keep it without a copy."""
        options.update(zip(self.positional, arguments))  # noqa: B905
        options = {self.renamed.get(name, name): value for name, value in options.items()}
        inputs = {name: options.get(like) for name, (_, like) in self.gradients.items()}
        for name in differentiated(self.name, options.get("wrt"), inputs):
            options[self.gradients[name][0]] = torch.empty_like(inputs[name])
        return list(self.function(**options))

    def implementation(self) -> Function:
        """The dispatcher leaves out arguments that equal their defaults, which are also the function's."""
        if self.gradients:
            return self._backward
        function, positional, code, fixed, out_like = (
            self.function,
            self.positional,
            self.code,
            self.fixed,
            self.out_like,
        )
        if (
            code is None
            and not fixed
            and not out_like
            and function.__code__.co_varnames[: len(positional)] == positional
        ):
            return function
        out_cols, renamed = self.out_cols, tuple(self.renamed.items())
        code_keys = frozenset((*code.texts, *_LISTS, "definitions") if code else ())

        def adapted(*arguments: Any, **options: Any) -> Any:
            options.update(zip(positional, arguments))  # noqa: B905
            if code is not None and not code_keys.isdisjoint(options):
                code.gather(options)
            for own, name in renamed:
                if own in options:
                    options[name] = options.pop(own)
            if out_like and not _is_contiguous(like := options[out_like]):
                options["out"] = _laid_out_like(like, options[out_cols], options.pop("out_dtype", None))
            return function(**options, **fixed)

        return adapted


def _laid_out_like(like: Any, cols_of: Any, dtype: Any) -> Any:
    if like.dim() > 0 and cols_of.dim() > 0 and like.shape[-1] != cols_of.shape[-1]:
        like = like.as_strided((*like.shape[:-1], cols_of.shape[-1]), (*like.stride()[:-1], 0))
    return torch.empty_like(like, dtype=dtype or (torch.bfloat16 if like.element_size() == 1 else None))


def _is_contiguous(tensor: Any) -> bool:
    """Of a traced tensor it is not asked, since the answer would become a guard on its sizes."""
    return type(tensor) is torch.Tensor and tensor.is_contiguous()
