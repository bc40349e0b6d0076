"""Packed weights, with their ways from and to floats and files."""

import math
from collections.abc import Mapping
from typing import Any

from ._copies import copy
from ._dispatch import new
from ._dtypes import name_of
from ._errors import InvalidArgumentError
from ._frameworks import Tensor, is_on_gpu
from ._operations import _dequantize_weights, _quantize_weights, map
from ._packed import Format, Packed, encode_layout


def host_bytes(tensor: Tensor) -> bytes:
    """Those of a tensor of integers on either side, in row-major order. It waits for the GPU."""
    size = int(name_of(tensor.dtype).lstrip("uint")) // 8 * math.prod(tensor.shape)
    data = bytearray(size)
    try:
        copy(data, tensor)
    except InvalidArgumentError:  # a copy takes only what is contiguous
        if not is_on_gpu(tensor):
            raise
        copy(data, map("x", x=tensor))
    return bytes(data)


class PackedWeights(Packed):
    """Quantized weights, [n, k] or [experts, n, k], as gemm, grouped_gemm and moe take them. See docs/weights.md."""

    __slots__ = ()

    def dequantize(self, dtype: Any = "float32") -> Tensor:
        """What the weights stand for, in a float type."""
        plain = self.mT if self._is_transposed else self
        out = new(self.data, "the packed weights", plain.shape, dtype)
        _dequantize_weights(self.data, out, layout=self.layout)
        if not self._is_transposed:
            return out
        return out.transposed() if hasattr(out, "transposed") else out.swapaxes(-1, -2)

    def state_dict(self) -> dict[str, Tensor]:
        """Two plain tensors, for safetensors or any other file."""
        if self._is_transposed:
            raise InvalidArgumentError("these weights are transposed; save their .mT")
        layout = new(self.data, "the packed weights", (8,), "uint8")
        copy(layout, self.layout.to_bytes(8, "little"))
        return {"data": self.data, "layout": layout}

    @classmethod
    def from_state_dict(cls, tensors: Mapping[str, Any], prefix: str = "") -> "PackedWeights":
        if missing := [prefix + name for name in ("data", "layout") if prefix + name not in tensors]:
            raise InvalidArgumentError(f"there is no tensor {missing[0]!r}")
        layout = tensors[prefix + "layout"]
        if name_of(layout.dtype) != "uint8" or tuple(layout.shape) != (8,):
            raise InvalidArgumentError(f"the layout is {list(layout.shape)} {layout.dtype}, but was saved as [8] uint8")
        return cls(tensors[prefix + "data"], int.from_bytes(host_bytes(layout), "little"))


def quantize_weights(w: Tensor, format: Format, *, group: int | None = None, zeros: bool = False) -> PackedWeights:
    """Rounds weights of [n, k] or [experts, n, k] to nearest, and packs them.

    `group` weights along k share a scale, and with `zeros` a zero point; -1 is a whole row. By default it is 128 for
    int4, a whole row for int8 and fp8, and what the two fp4 formats prescribe."""
    if len(w.shape) not in (2, 3):
        raise InvalidArgumentError(f"quantize_weights: w is {list(w.shape)}, but must be [n, k] or [experts, n, k]")
    if group == 0:
        raise InvalidArgumentError("quantize_weights: group is 0, but must be a power of two from 16, or -1")
    usual = 128 if format == "int4" else 0
    size = usual if group is None else 0 if group == -1 else group
    layout, nbytes = encode_layout(format, w.shape[-2], w.shape[-1], size, bool(zeros), False)
    data = new(w, "w", (*w.shape[:-2], nbytes), "uint8")
    _quantize_weights(w, data, layout=layout)
    return PackedWeights(data, layout)
