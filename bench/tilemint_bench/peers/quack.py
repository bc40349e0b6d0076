"""QuACK's kernels, which bench/get-peers compiled, called with the arguments that its own Python gave them there."""

import torch

from ..method import Tensor, Ways
from . import MissingError
from .compiled import recorded_call
from .quack_kernels import CONFIGS, MULTIPROCESSORS, kernel_name

NAME, SEARCHED = "QuACK", "QuACK, searched"


def gemm(a: Tensor, b: Tensor, out: Tensor, offsets: Tensor | None = None) -> Ways:
    """Grouped, if there are offsets."""
    if torch.cuda.get_device_properties(0).multi_processor_count != MULTIPROCESSORS:
        raise MissingError(f"its GEMMs were compiled for {MULTIPROCESSORS} SMs")
    operation = "gemm" if offsets is None else "grouped_gemm"
    tensors = {"a": a, "b": b.mT, "out": out, "offsets": offsets}
    return {str(config): recorded_call("quack", kernel_name(operation, config), tensors) for config in CONFIGS}


def row_operation(operation: str, x: Tensor, out: Tensor, *parameters: Tensor) -> Ways:
    """The parameters are the weight and the bias. Its LayerNorm takes them only in f32."""
    if operation == "layer_norm":
        parameters = tuple(parameter.float() for parameter in parameters)
    tensors = {"x": x, "out": out, **dict(zip(("weight", "bias"), parameters, strict=False))}
    return {operation: recorded_call("quack", kernel_name(operation, x.shape[1]), tensors)}
