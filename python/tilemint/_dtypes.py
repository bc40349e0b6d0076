"""The element types, by the names that NumPy and PyTorch give them."""

import struct
from typing import Any

from ._errors import InvalidArgumentError

# DLPack's code and bits.
CODES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "bool": (6, 8),
    "float8_e4m3fn": (10, 8),
    "float8_e5m2": (12, 8),
    "float8_e8m0fnu": (14, 8),
}
MAX_RANK = 8
NAMES = {code: name for name, code in CODES.items()}

_SPELLINGS = {
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"{short}{bits}": f"float{bits}" for short in ("f", "fp") for bits in (16, 32, 64)},
    "half": "float16",
    "double": "float64",
    "bf16": "bfloat16",
    "bool_": "bool",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e8m0": "float8_e8m0fnu",
}
_FORMATS = dict(zip(CODES, "bhiqBHIQefdf?", strict=False))


def name_of(dtype: object) -> str:
    """The usual name for a spelling or a framework's type. It need not be one of CODES."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).rpartition(".")[2]
    return _SPELLINGS.get(name, name)


def element(value: Any, dtype: str) -> bytes:
    """A number as it lies in memory."""
    if dtype not in _FORMATS:
        raise InvalidArgumentError(f"a value of {dtype} must be given as bytes")
    try:
        raw = struct.pack("<" + _FORMATS[dtype], value)
    except (struct.error, OverflowError):
        raise InvalidArgumentError(f"{value!r:.60} is not a value of {dtype}") from None
    if dtype != "bfloat16":
        return raw
    bits = int.from_bytes(raw, "little")
    nearest_even = 0x7FC0 if value != value else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return nearest_even.to_bytes(2, "little")
