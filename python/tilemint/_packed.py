"""Packed weights: a tensor of bytes, and the number that says what it holds."""

import ctypes
import functools
import math
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from . import _abi
from ._dtypes import name_of
from ._errors import InvalidArgumentError
from ._frameworks import Tensor
from ._library import check, library, whole

if TYPE_CHECKING:
    from typing_extensions import Self

Format: TypeAlias = Literal["int4", "int8", "fp8", "mxfp4", "nvfp4"]
FORMATS: tuple[Format, ...] = get_args(Format)


def encode_layout(format: str, n: int, k: int, group: int, has_zeros: bool, permuted: bool) -> tuple[int, int]:
    """Gives the code, and the bytes of one matrix."""
    layout = _abi.WeightLayout(
        format=FORMATS.index(format), n=n, k=k, group=whole(group, "group", 63), has_zeros=has_zeros, permuted=permuted
    )
    code, size = ctypes.c_int64(), ctypes.c_int64()
    check(library.tilemint_weight_layout_encode(ctypes.byref(layout), ctypes.byref(code), ctypes.byref(size)))
    return code.value, size.value


@functools.lru_cache(1024)
def decode_layout(code: int) -> _abi.WeightLayout:
    layout = _abi.WeightLayout()
    check(library.tilemint_weight_layout_decode(whole(code, "the layout", 63), ctypes.byref(layout)))
    return layout


class Packed:
    """The part of PackedWeights that the operations read, and that calls none of them."""

    __slots__ = ("_is_transposed", "data", "layout")

    def __init__(self, data: Tensor, layout: int) -> None:
        """Takes what `data` and `layout` of other packed weights held. The data may be on the host meanwhile."""
        own = decode_layout(layout)
        _, size = encode_layout(FORMATS[own.format], own.n, own.k, own.group, own.has_zeros, own.permuted)
        if name_of(data.dtype) != "uint8" or len(data.shape) not in (1, 2) or data.shape[-1] != size:
            raise InvalidArgumentError(
                f"the data is {list(data.shape)} {data.dtype}, but must be [{size}] or [experts, {size}] uint8"
            )
        self.data, self.layout, self._is_transposed = data, int(layout), False

    def _like(self, data: Tensor, is_transposed: bool) -> "Self":
        other = object.__new__(type(self))
        other.data, other.layout, other._is_transposed = data, self.layout, is_transposed
        return other

    @property
    def mT(self) -> "Self":
        """The same weights with their last two dimensions exchanged."""
        return self._like(self.data, not self._is_transposed)

    @property
    def T(self) -> "Self":
        if len(self.data.shape) > 1:
            raise InvalidArgumentError("these weights have a dimension of experts, which .T would move; use .mT")
        return self.mT

    @property
    def shape(self) -> tuple[int, ...]:
        own = decode_layout(self.layout)
        return (*self.data.shape[:-1], *((own.k, own.n) if self._is_transposed else (own.n, own.k)))

    @property
    def format(self) -> Format:
        return FORMATS[int(decode_layout(self.layout).format)]

    @property
    def group(self) -> int:
        """-1 if a whole row shares its scale."""
        return int(decode_layout(self.layout).group) or -1

    @property
    def nbytes(self) -> int:
        return int(math.prod(self.data.shape))

    def __getitem__(self, experts: int | slice) -> "Self":
        """One expert, or a range of them."""
        if len(self.data.shape) < 2 or not (isinstance(experts, slice) or hasattr(experts, "__index__")):
            raise InvalidArgumentError("packed weights can be indexed only by expert; slice a matrix before packing it")
        if not hasattr(self.data, "__getitem__"):
            raise InvalidArgumentError(
                f"a {type(self.data).__name__} cannot be indexed; keep the data in a framework's tensor"
            )
        return self._like(self.data[experts], self._is_transposed)

    def __repr__(self) -> str:
        groups = f" in groups of {self.group}" if self.group > 0 else ""
        return f"<tilemint.PackedWeights of {list(self.shape)} {self.format}{groups}>"
