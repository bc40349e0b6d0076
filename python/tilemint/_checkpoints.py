"""Makes packed weights from a checkpoint's tensors, whose shapes tell their layout."""

import array
import functools
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ._dispatch import new
from ._dtypes import name_of
from ._errors import InvalidArgumentError
from ._frameworks import Tensor
from ._operations import _pack_weights
from ._packed import Format, encode_layout
from ._weights import PackedWeights, host_bytes

Checkpoint = Literal["gptq", "gptq_v2", "awq", "compressed-tensors", "fp8", "modelopt", "gpt-oss"]


class _Stored(NamedTuple):
    values: Tensor
    scales: Tensor
    zeros: Tensor | None = None
    group_indices: Tensor | None = None
    global_scale: Tensor | None = None
    shape: Tensor | None = None


_GPTQ = ("qweight", "scales", "qzeros", "g_idx")
# The names of _Stored's members, with their alternatives.
_NAMES: dict[str, tuple[str, ...]] = {
    "gptq": _GPTQ,
    "gptq_v2": _GPTQ,
    "awq": _GPTQ[:3],
    "compressed-tensors": (
        "weight_packed weight",
        "weight_scale",
        "weight_zero_point",
        "weight_g_idx",
        "weight_global_scale",
        "weight_shape",
    ),
    "fp8": ("weight", "weight_scale_inv weight_scale"),
    "modelopt": ("weight", "weight_scale", "", "", "weight_scale_2"),
    "gpt-oss": ("blocks", "scales"),
}
_NOT_OF_WEIGHTS = ("bias", "input_scale", "input_global_scale")
_IN_LIBRARY = {"compressed-tensors": "compressed_tensors", "fp8": "compressed_tensors", "gpt-oss": "gpt_oss"}


def _refusal(text: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"pack_weights: {text}")


def _by_role(checkpoint: str, tensors: Mapping[str, Tensor]) -> _Stored:
    rest = {name: tensor for name, tensor in tensors.items() if tensor is not None and name not in _NOT_OF_WEIGHTS}
    names = [role.split() for role in _NAMES[checkpoint]]
    found = [next((rest.pop(name) for name in role if name in rest), None) for role in names]
    needed = 3 if "qzeros" in _NAMES[checkpoint] else 2
    if rest or any(tensor is None for tensor in found[:needed]):
        listed = ", ".join(" or ".join(role) for role in names if role)
        missing = [role[0] for role, tensor in zip(names[:needed], found, strict=False) if tensor is None]
        causes = [*(f"{name} is missing" for name in missing), *(f"{name} is not one of them" for name in rest)]
        raise _refusal(f"{checkpoint} has the tensors {listed}, but {' and '.join(causes)}")
    for name, tensor in tensors.items():
        if tensor is not None and not hasattr(tensor, "__dlpack__"):
            raise _refusal(f"{name} is a {type(tensor).__name__}, but must be a tensor with __dlpack__")
    return _Stored(*found)


def _integers(tensor: Tensor, name: str) -> "array.array[int]":
    code = {"int32": "i", "uint32": "i", "int64": "q"}.get(name_of(tensor.dtype))
    if code is None:
        raise _refusal(f"{name} is {tensor.dtype}, but must be of integers of 32 or 64 bits")
    return array.array(code, host_bytes(tensor))


def _integer_format(fields: float, source: str) -> Format:
    """From the numbers in a word, which its padding may make seem fewer."""
    if not 2 < fields <= 8 or (4 < fields < 6):
        raise _refusal(f"{source} give {fields:.3g} numbers to a word, but only 8 of 4 bits and 4 of 8 bits are taken")
    return "int4" if fields > 4 else "int8"


def _describe(checkpoint: str, stored: _Stored) -> tuple[Format, int, int, int]:
    """The format, n, k, and the number of groups."""
    values, scales, kind = stored.values.shape, stored.scales.shape, name_of(stored.values.dtype)
    if len(values) - (checkpoint == "gpt-oss") not in (2, 3):
        raise _refusal(f"the weights are {list(values)}, but must be a matrix, or one for each expert")
    if checkpoint == "gpt-oss":
        return "mxfp4", values[-3], 32 * values[-2], values[-2]
    if stored.zeros is not None and checkpoint != "compressed-tensors":
        if len(scales) < 2 or len(stored.zeros.shape) < 2 or stored.zeros.shape[-1] == 0:
            raise _refusal(f"scales is {list(scales)} and qzeros {list(stored.zeros.shape)}, but both must be matrices")
        format = _integer_format(
            scales[-1] / stored.zeros.shape[-1], f"scales of {list(scales)} and qzeros of {list(stored.zeros.shape)}"
        )
        k = values[-2] * (1 if checkpoint == "awq" else 8 if format == "int4" else 4)
        return format, scales[-1], k if stored.group_indices is None else stored.group_indices.shape[-1], scales[-2]
    groups = scales[-1] if len(scales) == len(values) else 1
    if kind == "uint8":
        return (
            "nvfp4" if name_of(stored.scales.dtype) == "float8_e4m3fn" else "mxfp4",
            values[-2],
            2 * values[-1],
            groups,
        )
    if kind != "int32":
        return "int8" if kind == "int8" else "fp8", values[-2], values[-1], groups
    if stored.shape is None:
        raise _refusal("a weight_packed of int32 needs weight_shape")
    k = _integers(stored.shape, "weight_shape")[-1]
    return (
        _integer_format(k / max(values[-1], 1), f"a weight_shape that ends in {k} and weight_packed of {list(values)}"),
        values[-2],
        k,
        groups,
    )


def _group_size(format: Format, k: int, groups: int, indices: "array.array[int] | None") -> int:
    if format in ("mxfp4", "nvfp4") or groups <= 1:
        return 0
    if indices is not None:
        return indices[:k].count(0)
    if format == "fp8" and groups == -(-k // 128):
        return 128
    if k % groups != 0:
        raise _refusal(f"{groups} groups do not divide the {k} columns; give their size as group=")
    return k // groups


def _is_permuted(indices: "array.array[int]", k: int, group: int) -> bool:
    """The kernel checks them too, but its error would come with a later call."""
    plain = [column // (group or k) for column in range(k)]
    rows = [indices[first : first + k].tolist() for first in range(0, len(indices), k)]
    if any(sorted(row) != plain for row in rows):
        raise _refusal(f"g_idx must put {group or k} of the {k} columns in each group, and any rest in the last")
    return any(row != plain for row in rows)


def _is_symmetric(checkpoint: str, format: Format, zeros: Tensor) -> bool:
    """GPTQ stores zero points even then, and a product is faster without them."""
    middle = (0x88 if format == "int4" else 0x80) - (checkpoint == "gptq") * (0x11 if format == "int4" else 1)
    return name_of(zeros.dtype) == "int32" and not host_bytes(zeros).strip(bytes([middle]))


def pack_weights(checkpoint: Checkpoint, /, *, group: int | None = None, **tensors: Any) -> PackedWeights:
    """Packs one layer's tensors, which have the names, types and shapes that the checkpoint gives them.

    `group` is needed only where the shapes do not tell it. This waits for the GPU. docs/weights.md has the details."""
    if checkpoint not in _NAMES:
        raise _refusal(f"the checkpoint is {checkpoint!r:.60}, but must be one of {tuple(_NAMES)}")
    stored = _by_role(checkpoint, tensors)
    format, n, k, groups = _describe(checkpoint, stored)
    indices = None if stored.group_indices is None else _integers(stored.group_indices, "g_idx")
    if indices is not None and all(index == -1 for index in indices):  # compressed-tensors' mark for none
        indices = None
    size = _group_size(format, k, groups, indices) if group is None else 0 if group in (-1, k) else group
    encode = functools.partial(encode_layout, format, n, k, size)
    encode(False, False)
    permuted = indices is not None and _is_permuted(indices, k, size)
    has_zeros = stored.zeros is not None and not _is_symmetric(checkpoint, format, stored.zeros)
    layout, nbytes = encode(has_zeros, permuted)
    experts = stored.values.shape[: -3 if checkpoint == "gpt-oss" else -2]
    data = new(stored.values, "the weights", (*experts, nbytes), "uint8")
    kind: Any = _IN_LIBRARY.get(checkpoint, checkpoint)
    _pack_weights(
        stored.values,
        stored.scales,
        data,
        kind,
        layout=layout,
        zeros=stored.zeros if has_zeros else None,
        group_indices=stored.group_indices if permuted else None,
        global_scale=stored.global_scale,
    )
    return PackedWeights(data, layout)
