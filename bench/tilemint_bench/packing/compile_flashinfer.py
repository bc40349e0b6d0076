"""A program: compiles FlashInfer's paged decode for Hopper, from the sources and options that its own JIT chooses.

Its arguments are the folder where FlashInfer is installed, and the one that gets the modules. The whole of them would
take many times as long, so the kernels that no row calls are left out, and their symbols stay undefined.
"""

import importlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ..peers.attention_kernels import DECODE_PAGE, DECODES, Decode
from .recipes import flashinfer_nvcc


def _import_jit(site: Path) -> Any:
    """Without the package's `__init__`, which needs many more dependencies."""
    os.environ.update(FLASHINFER_CUDA_ARCH_LIST="9.0a", FLASHINFER_WORKSPACE_BASE=str(site))
    sys.modules["flashinfer"] = ModuleType("flashinfer")
    sys.modules["flashinfer"].__path__ = [str(site / "flashinfer")]
    importlib.import_module("flashinfer.jit.xqa")
    return sys.modules["flashinfer.jit"]


def _fa2_sources(generated: Sequence[Path]) -> Iterator[Path]:
    """The host's code and the paged kernels: with no mask (0) for up to 16 rows of q, and causal (1) for up to 64."""
    unused_tiles = {"batch_prefill_paged_kernel_mask_0.cu": "64|128", "batch_prefill_paged_kernel_mask_1.cu": "128"}
    for source in generated:
        if tiles := unused_tiles.get(source.name):
            source.write_text(re.sub(rf"template [^;]*CTA_TILE_Q=\*/({tiles}),[^;]*;", "", source.read_text()))
        if tiles or "_kernel_" not in source.name:
            yield source


def _defines(spec: Any) -> list[str]:
    return [option for option in spec.extra_cuda_cflags if option.startswith("-D")]


def _types(kernel: Decode) -> tuple[Any, Any]:
    """Of the queries and results, and of the cache."""
    return torch.bfloat16, torch.float8_e4m3fn if kernel.fp8 else torch.bfloat16


class _Builder:
    def __init__(self, site: Path, folder: Path) -> None:
        self._site, self._folder, self._jit = site, folder, _import_jit(site)
        data = site / "flashinfer/data"
        self._nvcc = [*flashinfer_nvcc(data), "-w", f"-I{data}/csrc", f"-I{site}/tvm_ffi/include"]
        self._xqa_binding = self._compile(data / "csrc/flashinfer_xqa_binding.cu", ["-DMLA_WRAPPER=0"])

    def _compile(self, source: Path, options: Sequence[str]) -> Path:
        output = self._site / f"{source.stem}.o"
        subprocess.run([*self._nvcc, *options, "-c", source, "-o", output], check=True)
        return output

    def _link(self, name: str, objects: Sequence[Path]) -> None:
        options = ["-shared", "--no-device-link", "-Xlinker=-z,lazy,--strip-all", "-lcuda"]
        subprocess.run([*self._nvcc, *objects, *options, "-o", self._folder / f"{name}.so"], check=True)

    def fa2(self, kernel: Decode) -> None:
        bf16, cache = _types(kernel)
        types, features = (bf16, cache, bf16, torch.int32), (0, False, False, False)
        spec = self._jit.gen_batch_prefill_module("fa2", *types, kernel.dim, kernel.dim, *features)
        objects = [self._compile(source, _defines(spec)) for source in _fa2_sources(spec.sources)]
        self._link(kernel.fa2_name(), objects)

    def xqa(self, kernel: Decode) -> None:
        """On Hopper, FlashInfer gives an fp8 cache to mha_sm90.cu, and any other to mha.cu."""
        bf16, cache = _types(kernel)
        sizes = DECODE_PAGE, kernel.dim, kernel.gqa_ratio
        spec = self._jit.xqa.gen_xqa_module(bf16, cache, *sizes, False, bf16, kernel.queries)
        used = {"xqa_wrapper", *(("mha_sm90", "tensorMap") if kernel.fp8 else ("mha",))}
        objects = [self._compile(source, _defines(spec)) for source in spec.sources if source.stem in used]
        self._link(kernel.xqa_name(), [*objects, self._xqa_binding])


def main(site: Path, folder: Path) -> None:
    builder = _Builder(site, folder)
    for kernel in {kernel.fa2_name(): kernel for kernel in DECODES}.values():
        builder.fa2(kernel)
    for kernel in DECODES:
        builder.xqa(kernel)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
