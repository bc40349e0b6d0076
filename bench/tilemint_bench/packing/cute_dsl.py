"""Compiles a library's CuTe DSL kernels for Hopper without a GPU, and notes the arguments that its Python gives them.

peers/compiled.py calls what this leaves in a folder: a shared object for each kernel, and `calls.json`.
"""

import enum
import importlib
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from ..peers.quack_kernels import MULTIPROCESSORS

Tensors = dict[str, Any]


def pretend_to_be_hopper() -> None:
    """Comes before the library is imported."""
    os.environ.update(QUACK_ARCH="sm_90", CUTE_DSL_ARCH="sm_90a", QUACK_CACHE_ENABLED="0")
    card = SimpleNamespace(
        name="H100",
        major=9,
        minor=0,
        multi_processor_count=MULTIPROCESSORS,
        L2_cache_size=50 << 20,
        shared_memory_per_block_optin=227 << 10,
    )
    torch.cuda.get_device_capability = lambda *_: (card.major, card.minor)
    torch.cuda.get_device_properties = lambda *_: card
    torch.cuda.current_device = lambda: 0


def empty(*shape: int, dtype: Any = torch.bfloat16) -> Any:
    return torch.empty(shape, dtype=dtype, device="cuda")


def _identity(tensor: Any) -> object:
    """Which `detach` keeps."""
    return tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _encode(argument: Any, tensors: Tensors) -> object:
    """As JSON, in which a string names a tensor."""
    if isinstance(argument, torch.Tensor):
        (name,) = (name for name, t in tensors.items() if t is not None and _identity(t) == _identity(argument))
        return name
    if isinstance(argument, tuple | list):
        return [_encode(item, tensors) for item in argument]
    if isinstance(argument, enum.Enum) or hasattr(argument, "value"):  # the DSL's numbers too
        return argument.value
    return argument


class Recorder:
    """Takes the place of the DSL's compiler, which is installed in `site`, so that a launch is only noted."""

    def __init__(self, site: Path, folder: Path) -> None:
        self._site, self._folder = site, folder
        self._calls: dict[str, object] = {}
        self._launches: list[tuple[Any, tuple[object, ...]]] = []
        cute: Any = importlib.import_module("cutlass.cute")
        self._compile, cute.compile = cute.compile, self._compile_and_record

    def _compile_and_record(self, *arguments: object, **options: object) -> Callable[..., None]:
        kernel = self._compile(*arguments, **options)
        return lambda *given: self._launches.append((kernel, given))

    def _link(self, kernel: Any, name: str) -> None:
        with tempfile.TemporaryDirectory() as temporary:
            kernel.export_to_c(object_file_path=f"{temporary}/kernel.o", function_name=name)
            inputs = [f"{temporary}/kernel.o", str(Path(__file__).with_name("report_launch_error.c"))]
            inputs.append(f"{self._site}/nvidia_cutlass_dsl/cu13/lib/libcuda_dialect_runtime_static.a")
            options = ["-shared", "-Xcompiler=-fPIC", "--cudart=shared", "--no-device-link"]
            libraries = [f"-L{self._site}/tvm_ffi/lib", "-ltvm_ffi"]
            subprocess.run(["nvcc", *options, *inputs, *libraries, "-o", self._folder / f"{name}.so"], check=True)

    def record(self, name: str, call: Callable[[], Tensors], refusal: str = "") -> None:
        """The call launches one kernel, and names its tensors. It may fail only if there is a `refusal` to report."""
        self._launches.clear()
        try:
            with FakeTensorMode(allow_non_fake_inputs=True):
                tensors = call()
        except Exception as error:
            if not refusal:
                raise
            self._calls[name] = {"refused": f"{refusal} ({type(error).__name__})"}
            return
        ((kernel, arguments),) = self._launches
        self._link(kernel, name)
        self._calls[name] = {"arguments": _encode(arguments, tensors)}

    def record_several(self, name: str, call: Callable[[], Tensors], **facts: object) -> None:
        """For a call of several kernels. The tensors that it does not name are noted by their shapes."""
        self._launches.clear()
        with FakeTensorMode(allow_non_fake_inputs=True):
            tensors = call()
        shapes = {}
        for number, (kernel, arguments) in enumerate(self._launches):
            for one in arguments:
                if isinstance(one, torch.Tensor) and _identity(one) not in map(_identity, tensors.values()):
                    shapes[f"own_{len(tensors)}"], tensors[f"own_{len(tensors)}"] = one.shape, one
            self._link(kernel, f"{name}_{number}")
            self._calls[f"{name}_{number}"] = {"arguments": _encode(arguments, tensors)}
        self._calls[name] = {"kernels": len(self._launches), "shapes": shapes, **facts}

    def save(self) -> None:
        (self._folder / "calls.json").write_text(json.dumps(self._calls, indent=1))
