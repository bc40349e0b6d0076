"""A program: compiles Humming's kernels for an H100 and an H200 without a GPU, with its own heuristics and compiler.

Its arguments are the folder where Humming is installed, and the one that gets the package and the kernels. A kernel has
its layer's n and k built in, so there are some for each layer that a seed can draw.
"""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from ..drawn import every_weight_only_gemm
from ..peers.humming_kernels import PADDING, WEIGHT_CONFIGS, cubin_path, module, tunings
from ..peers.quack_kernels import MULTIPROCESSORS
from ..problems import WeightOnlyGemm

L2_SIZES = (50 << 20, 60 << 20)  # all that its heuristics tell the two cards apart by


def _pretend_to_be_hopper() -> Any:
    """Gives the card that Humming then sees."""
    card = SimpleNamespace(
        index=0,
        name="NVIDIA H100",
        is_ppu=False,
        sm_count=MULTIPROCESSORS,
        sm_major=9,
        sm_minor=0,
        sm_version=90,
        max_threads_per_block=1024,
        max_threads_per_sm=2048,
        max_registers_per_sm=65536,
        max_smem_size=227 << 10,
    )
    module("utils.device")._extension = SimpleNamespace(_DeviceInfo=lambda _: card)
    module("ops").register_kernel = lambda _: (0, "")
    torch.cuda.current_device = lambda: 0
    torch.cuda.device = contextlib.nullcontext
    return card


def _keep_cubins(folder: Path) -> None:
    runtime = module("jit.runtime").KernelRuntime
    prepare = runtime.prepare

    def prepare_and_keep(kernel: Any) -> None:
        prepare(kernel)
        shutil.copyfile(kernel.kernel_filename, cubin_path(folder, kernel))

    runtime.prepare = prepare_and_keep
    (folder / "cubins").mkdir()


def _layer_config(gemm: WeightOnlyGemm) -> Any:
    """As `HummingLayer.transform` makes it, which needs the weights."""
    schema = module("schema").BaseWeightSchema.from_config(dict(WEIGHT_CONFIGS[gemm.format]))
    return module("transform").prepare_layer_config(gemm.n, gemm.k, schema, torch_dtype=torch.bfloat16, **PADDING)


def _gemm_configs(card: Any) -> Iterator[tuple[str, str]]:
    for size in L2_SIZES:
        card.l2_cache_size = size
        module("tune")._get_heuristics_config.cache_clear()
        for gemm in every_weight_only_gemm():
            layer = _layer_config(gemm)
            yield from ((layer.to_str(), tuning) for tuning in tunings(layer, gemm.m).values())


def _compile_repacking() -> None:
    # The layer first asks whether its int4 weights fit a narrower type.
    source, target = map(module("dtypes").DataType.from_str, ("uint4", "float4e0m3"))
    module("kernel.convert_weight").ConvertWeightKernel(source_dtype=source, target_dtype=target, check_only=True)
    module("kernel.repack_weight").RepackWeightKernel(weight_bits=4, activation_bits=16, is_weight_packed=True)


def main(site: Path, folder: Path) -> None:
    shutil.copytree(site / "humming", folder / "humming", ignore=shutil.ignore_patterns("__pycache__"))
    os.environ.update(HUMMING_CACHE_DIR=str(site / "cache"), HUMMING_TMP_DIR=str(site / "tmp"))
    card = _pretend_to_be_hopper()
    _keep_cubins(folder)
    configs = dict.fromkeys(_gemm_configs(card))
    _compile_repacking()
    prepare_kernels = module("kernel.humming").HummingKernel.prepare_kernels
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        for future in [threads.submit(prepare_kernels, layer, None, tuning) for layer, tuning in configs]:
            future.result()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
