"""Views that an operator writes under torch.compile.

Inductor rebuilds such a view with as_strided, and gets its offset wrong if that is symbolic or if the base has one too.
So a traced operator writes whole bases, and makes the views itself.
"""

from collections.abc import Sequence

from torch._higher_order_ops.auto_functionalize import get_base

from ._errors import InvalidArgumentError
from ._frameworks import Tensor


def split(tensor: Tensor, name: str) -> tuple[Tensor, list[int]]:
    """Its base, and its offset from that base, its shape and its strides."""
    base = get_base(tensor)
    if base is None:
        base = tensor
    if base.dtype != tensor.dtype:
        raise InvalidArgumentError(
            f"{name} of {tensor.dtype} is a view of {base.dtype}; make it outside the compiled function"
        )
    return base, [tensor.storage_offset() - base.storage_offset(), *tensor.shape, *tensor.stride()]


def join(base: Tensor, view: Sequence[int]) -> Tensor:
    rank = len(view) // 2
    return base.as_strided(view[1 : 1 + rank], view[1 + rank :], base.storage_offset() + view[0])
