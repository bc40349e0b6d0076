"""Runs models of transformers 5 on tilemint. Importing it registers attn_implementation="tilemint".

See docs/transformers.md.
"""

from .. import torch as _operators  # noqa: F401
from ._accelerate import accelerate
from ._warm_up import warm_up

__all__ = ["accelerate", "warm_up"]
