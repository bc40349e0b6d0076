"""A program: compiles QuACK's kernels for Hopper without a GPU, and notes the arguments that its own Python gives them.

Its arguments are the folder where QuACK is installed, and the one that gets the kernels and `calls.json`. A GEMM's
extents and a row operation's count of rows are arguments of the kernel, so these serve every seed.
"""

import enum
import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from ..models import ROW_LENGTHS
from ..peers.quack_kernels import CONFIGS, MULTIPROCESSORS, Config, kernel_name

Tensors = dict[str, Any]


def _quack(module: str) -> Any:
    return importlib.import_module(f"quack.{module}")


def _pretend_to_be_hopper() -> None:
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
    _quack("cute_dsl_utils").get_max_active_clusters = lambda cluster_size, *_, **__: MULTIPROCESSORS // cluster_size


def _empty(*shape: int, dtype: Any = torch.bfloat16) -> Any:
    return torch.empty(shape, dtype=dtype, device="cuda")


def _gemm(config: Config, grouped: bool) -> Tensors:
    a, b, out = _empty(1024, 4096), _empty(*[8] * grouped, 2048, 4096), _empty(1024, 2048)
    offsets = _empty(9, dtype=torch.int32) if grouped else None
    _quack("gemm").gemm(a, b, out, None, None, *config[:4], pingpong=config.pingpong, cu_seqlens_m=offsets)
    return {"a": a, "b": b, "out": out, "offsets": offsets}


def _row_operation(operation: str, cols: int) -> Tensors:
    x = _empty(64, cols)
    if operation == "softmax":
        return {"x": x, "out": _quack("softmax").softmax_fwd(x)}
    if operation == "rms_norm":
        weight = _empty(cols)
        return {"x": x, "weight": weight, "out": _quack("rmsnorm").rmsnorm_fwd(x, weight, eps=1e-6)[0]}
    weight, bias = _empty(cols, dtype=torch.float32), _empty(cols, dtype=torch.float32)
    return {"x": x, "weight": weight, "bias": bias, "out": _quack("rmsnorm").layernorm_fwd(x, weight, bias, eps=1e-6)}


def _calls() -> Iterator[tuple[str, Callable[[], Tensors]]]:
    for config in CONFIGS:
        yield kernel_name("gemm", config), partial(_gemm, config, False)
        yield kernel_name("grouped_gemm", config), partial(_gemm, config, True)
    for operation, lengths in ROW_LENGTHS.items():
        for cols in lengths:
            yield kernel_name(operation, cols), partial(_row_operation, operation, cols)


def _encode(argument: Any, tensors: Tensors) -> object:
    """As JSON, in which a string names a tensor."""
    if isinstance(argument, torch.Tensor):
        (name,) = (name for name, tensor in tensors.items() if tensor is argument)
        return name
    if isinstance(argument, tuple | list):
        return [_encode(item, tensors) for item in argument]
    if isinstance(argument, enum.Enum) or hasattr(argument, "value"):  # the DSL's numbers too
        return argument.value
    return argument


def _link(kernel: Any, name: str, site: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        kernel.export_to_c(object_file_path=f"{temporary}/kernel.o", function_name=name)
        inputs = [f"{temporary}/kernel.o", str(Path(__file__).with_name("report_launch_error.c"))]
        inputs.append(f"{site}/nvidia_cutlass_dsl/cu13/lib/libcuda_dialect_runtime_static.a")
        options = ["-shared", "-Xcompiler=-fPIC", "--cudart=shared", "--no-device-link"]
        libraries = [f"-L{site}/tvm_ffi/lib", "-ltvm_ffi"]
        subprocess.run(["nvcc", *options, *inputs, *libraries, "-o", folder / f"{name}.so"], check=True)


def main(site: Path, folder: Path) -> None:
    _pretend_to_be_hopper()
    cute: Any = importlib.import_module("cutlass.cute")
    compile_kernel, launches = cute.compile, []

    def compile_and_record(*arguments: object, **options: object) -> Callable[..., None]:
        kernel = compile_kernel(*arguments, **options)
        return lambda *given: launches.append((kernel, given))

    cute.compile = compile_and_record
    calls: dict[str, object] = {}
    for name, call in _calls():
        launches.clear()
        try:
            with FakeTensorMode(allow_non_fake_inputs=True):
                tensors = call()
        except Exception as error:
            if "gemm" in name or int(name.rpartition("_")[2]) % 8 == 0:
                raise
            calls[name] = {"refused": f"QuACK does not compile for this unaligned length ({type(error).__name__})"}
            continue
        ((kernel, arguments),) = launches
        _link(kernel, name, site, folder)
        calls[name] = {"arguments": _encode(arguments, tensors)}
    (folder / "calls.json").write_text(json.dumps(calls, indent=1))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
