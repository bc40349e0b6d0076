"""The kernels that bench/get-peers compiled, which are called through TVM FFI."""

import functools
import importlib
import json
import sys
from collections.abc import Callable
from typing import Any

from ..method import Tensor
from . import MissingError, archive


def _lacking(name: str) -> str:
    return f"the packed peers lack {name}; run bench/get-peers"


@functools.cache
def load(peer: str, name: str) -> Any:
    """One shared object of a peer. Its functions launch on PyTorch's current stream."""
    if not (library := archive.find(peer) / f"{name}.so").exists():
        raise MissingError(_lacking(name))
    if (folder := str(archive.find("tvm_ffi"))) not in sys.path:
        sys.path.insert(0, folder)
    tvm_ffi: Any = importlib.import_module("tvm_ffi")
    return tvm_ffi.load_module(str(library))


@functools.cache
def _calls(peer: str) -> Any:
    return json.loads((archive.find(peer) / "calls.json").read_text())


def _decode(argument: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(argument, list):
        return tuple(_decode(item, tensors) for item in argument)
    return tensors[argument] if isinstance(argument, str) else argument


def record_of(peer: str, name: str) -> Any:
    """What packing/cute_dsl.py noted."""
    record = _calls(peer).get(name, {"refused": _lacking(name)})
    if "refused" in record:
        raise MissingError(record["refused"])
    return record


def recorded_call(peer: str, name: str, tensors: dict[str, Tensor]) -> Callable[[], Tensor]:
    """Of a CuTe DSL kernel, with the arguments that were noted. It gives the tensor named "out"."""
    arguments = _decode(record_of(peer, name)["arguments"], tensors)
    kernel = getattr(load(peer, name), name)

    def run() -> Tensor:
        kernel(*arguments)
        return tensors["out"]

    return run
