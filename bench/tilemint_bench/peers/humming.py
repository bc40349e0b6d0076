"""Humming's layer, with the kernels that bench/get-peers compiled. It compiles any other itself, as on another card."""

import functools
import os
import sys
from typing import Any

import torch

from ..method import Tensor, Ways
from . import archive
from .humming_kernels import PADDING, WEIGHT_CONFIGS, cubin_path, module, tunings

NAME = "Humming"


@functools.cache
def _layer_class() -> Any:
    folder = archive.find("humming")
    sys.path.insert(0, str(folder))
    os.environ.update(HUMMING_CACHE_DIR=str(folder / "cache"), HUMMING_TMP_DIR=str(folder / "tmp"))
    runtime = module("jit.runtime").KernelRuntime
    prepare = runtime.prepare

    def find_or_prepare(kernel: Any) -> None:
        if (path := cubin_path(folder, kernel)).exists():
            kernel.kernel_filename = str(path)
        else:
            prepare(kernel)

    runtime.prepare = find_or_prepare
    return module("layer").HummingLayer


def gemm(format: str, a: Tensor, words: Tensor, scales: Tensor, out: Tensor) -> Ways:
    """The words and scales are those of `checkpoints.Checkpoint`."""
    layer_class, (k, n) = _layer_class(), (a.shape[1], out.shape[1])
    with torch.device(a.device):
        layer = layer_class(n, k, dict(WEIGHT_CONFIGS[format]), torch_dtype=a.dtype, **PADDING)
    layer.load_from_tensors({"weight": words, "weight_scale": scales})
    layer.transform()
    return {
        way: functools.partial(layer, a, outputs=out, tuning_config=tuning)
        for way, tuning in tunings(layer.humming_config, len(a)).items()
    }
