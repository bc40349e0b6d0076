"""QuACK's kernels, which bench/get-peers compiled, called with the arguments that its own Python gave them there."""

import functools
import importlib
import json
import sys
from collections.abc import Callable
from typing import Any

import torch

from ..method import Tensor, Ways
from . import MissingError, archive
from .quack_kernels import CONFIGS, MULTIPROCESSORS, kernel_name

NAME, SEARCHED = "QuACK", "QuACK, searched"


@functools.cache
def _calls() -> Any:
    return json.loads((archive.find("quack") / "calls.json").read_text())


@functools.cache
def _kernel(name: str) -> Any:
    if (folder := str(archive.find("tvm_ffi"))) not in sys.path:
        sys.path.insert(0, folder)
    tvm_ffi: Any = importlib.import_module("tvm_ffi")
    return getattr(tvm_ffi.load_module(str(archive.find("quack") / f"{name}.so")), name)


def _decode(argument: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(argument, list):
        return tuple(_decode(item, tensors) for item in argument)
    return tensors[argument] if isinstance(argument, str) else argument


def _call(name: str, tensors: dict[str, Tensor]) -> Callable[[], Tensor]:
    record = _calls().get(name, {"refused": f"the packed peers lack {name}; run bench/get-peers"})
    if "refused" in record:
        raise MissingError(record["refused"])
    kernel, arguments = _kernel(name), _decode(record["arguments"], tensors)

    def run() -> Tensor:
        kernel(*arguments)
        return tensors["out"]

    return run


def gemm(a: Tensor, b: Tensor, out: Tensor, offsets: Tensor | None = None) -> Ways:
    """Grouped, if there are offsets."""
    if torch.cuda.get_device_properties(0).multi_processor_count != MULTIPROCESSORS:
        raise MissingError(f"its GEMMs were compiled for {MULTIPROCESSORS} SMs")
    operation = "gemm" if offsets is None else "grouped_gemm"
    tensors = {"a": a, "b": b.mT, "out": out, "offsets": offsets}
    return {str(config): _call(kernel_name(operation, config), tensors) for config in CONFIGS}


def row_operation(operation: str, x: Tensor, out: Tensor, *parameters: Tensor) -> Ways:
    """The parameters are the weight and the bias. Its LayerNorm takes them only in f32."""
    if operation == "layer_norm":
        parameters = tuple(parameter.float() for parameter in parameters)
    tensors = {"x": x, "out": out, **dict(zip(("weight", "bias"), parameters, strict=False))}
    return {operation: _call(kernel_name(operation, x.shape[1]), tensors)}
