"""For each peer, a function that fills its folder of the archive."""

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .. import ROOT
from . import fatbin, wheels

VLLM = "vllm==0.26.0"  # built for PyTorch 2.11 and CUDA 13
FLASHINFER = "flashinfer-python==0.6.14"
HUMMING = "humming-kernels==0.1.21.post1"
TVM_FFI = "apache-tvm-ffi==0.1.16"
QUACK = (
    "quack-kernels==0.6.5",
    *(f"nvidia-cutlass-dsl{part}==4.8.1" for part in ("", "-libs-base", "-libs-core", "-libs-cu13")),
    TVM_FFI,
    "einops==0.8.2",
    "protobuf==7.37.1",
)
FLASH_ATTENTION_4 = ("flash-attn-4==4.0.0b36", *QUACK)
FLASHINFER_JIT = (FLASHINFER, TVM_FFI, "packaging==26.4")
PYTHONS = ("3.10", "3.11", "3.12", "3.13")  # that the GPU's host may have

_HERE = Path(__file__).parent


def _deepgemm(folder: Path) -> None:
    wheels.extract(wheels.download(VLLM), "vllm/third_party/deep_gemm/", folder / "deep_gemm")


def _from_vllm(folder: Path, *libraries: str) -> None:
    for name in libraries:
        wheels.extract(wheels.download(VLLM), f"vllm/{name}.abi3.so", folder)
    for library in folder.iterdir():
        elf = bytearray(library.read_bytes())
        fatbin.keep_only_hopper(elf)
        library.write_bytes(elf)


def _vllm(folder: Path) -> None:
    _from_vllm(folder, "_C_stable_libtorch")


def _flash_attention(folder: Path) -> None:
    _from_vllm(folder, "vllm_flash_attn/_vllm_fa3_C", "_flashmla_C")


def flashinfer_nvcc(data: Path) -> list[str]:
    """With the options of FlashInfer's own JIT, and the headers in its folder of data, which has a copy of CCCL."""
    options = ["-std=c++17", "-O3", "-DNDEBUG", "-use_fast_math", "--expt-relaxed-constexpr"]
    options += ["-static-global-template-stub=false", "-gencode=arch=compute_90a,code=sm_90a"]
    options += [f"-DFLASHINFER_ENABLE_{t}" for t in ("F16", "BF16", "FP8_E4M3", "FP8_E5M2", "FP8_E8M0", "FP4_E2M1")]
    options += [f"-I{data}/{part}" for part in ("cccl/cub", "cccl/libcudacxx/include", "cccl/thrust", "include")]
    return ["nvcc", *options, "-Xcompiler=-fPIC", "--cudart=shared"]


def _flashinfer(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as data:
        for part in ("cccl", "include"):
            wheels.extract(wheels.download(FLASHINFER), f"flashinfer/data/{part}/", Path(data, part))
        for name in ("top_k", "top_p"):
            command = [*flashinfer_nvcc(Path(data)), "-shared", "-o", str(folder / f"{name}.so")]
            subprocess.run([*command, _HERE / f"flashinfer_{name}.cu"], check=True)


def _tvm_ffi(folder: Path) -> None:
    """Which calls the compiled kernels. Its wheels differ in their extension module, whose name tells them apart."""
    for python in PYTHONS:
        wheels.extract(wheels.download(TVM_FFI, python), "", folder)


def _python_with_torch() -> str:
    if importlib.util.find_spec("torch"):
        return sys.executable
    if (of_tests := ROOT / ".deps/venv/bin/python").exists():
        return str(of_tests)
    raise SystemExit("compiling the peers needs PyTorch; scripts/test installs it")


def _compile(program: str, requirements: tuple[str, ...], folder: Path) -> None:
    """Keeps only what the program leaves in the folder, since a compiler can be many times the archive's size."""
    python = _python_with_torch()
    with tempfile.TemporaryDirectory() as site:
        wheels.install(python, requirements, Path(site))
        path = os.pathsep.join([str(ROOT / "bench"), site, f"{site}/nvidia_cutlass_dsl/dsl_packages"])
        command = [python, "-m", f"{__package__}.{program}", site, str(folder)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)


RECIPES: dict[str, Callable[[Path], None]] = {
    "deepgemm": _deepgemm,
    "vllm": _vllm,
    "flash_attention": _flash_attention,
    "flashinfer": _flashinfer,
    "tvm_ffi": _tvm_ffi,
    "quack": functools.partial(_compile, "compile_quack", QUACK),
    "flash_attention_4": functools.partial(_compile, "compile_flash_attention", FLASH_ATTENTION_4),
    "flashinfer_decode": functools.partial(_compile, "compile_flashinfer", FLASHINFER_JIT),
    "humming": functools.partial(_compile, "compile_humming", (HUMMING,)),
}


def obtain(name: str, folder: Path) -> None:
    """The folder gets its name last, so that a broken attempt does not pass for a peer."""
    partial = folder.with_suffix(".partial")
    for stale in (folder, partial):
        shutil.rmtree(stale, ignore_errors=True)
    partial.mkdir(parents=True)
    RECIPES[name](partial)
    partial.rename(folder)
