"""A program: compiles QuACK's kernels for Hopper without a GPU.

Its arguments are the folder where QuACK is installed, and the one that gets the kernels. A GEMM's extents and a row
operation's count of rows are arguments of the kernel, so these serve every seed.
"""

import importlib
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..models import ROW_LENGTHS
from ..peers.quack_kernels import CONFIGS, MULTIPROCESSORS, Config, kernel_name
from .cute_dsl import Recorder, Tensors, empty, pretend_to_be_hopper


def _quack(module: str) -> Any:
    return importlib.import_module(f"quack.{module}")


def _gemm(config: Config, grouped: bool) -> Tensors:
    a, b, out = empty(1024, 4096), empty(*[8] * grouped, 2048, 4096), empty(1024, 2048)
    offsets = empty(9, dtype=torch.int32) if grouped else None
    _quack("gemm").gemm(a, b, out, None, None, *config[:4], pingpong=config.pingpong, cu_seqlens_m=offsets)
    return {"a": a, "b": b, "out": out, "offsets": offsets}


def _row_operation(operation: str, cols: int) -> Tensors:
    x = empty(64, cols)
    if operation == "softmax":
        return {"x": x, "out": _quack("softmax").softmax_fwd(x)}
    if operation == "rms_norm":
        weight = empty(cols)
        return {"x": x, "weight": weight, "out": _quack("rmsnorm").rmsnorm_fwd(x, weight, eps=1e-6)[0]}
    weight, bias = empty(cols, dtype=torch.float32), empty(cols, dtype=torch.float32)
    return {"x": x, "weight": weight, "bias": bias, "out": _quack("rmsnorm").layernorm_fwd(x, weight, bias, eps=1e-6)}


def main(site: Path, folder: Path) -> None:
    pretend_to_be_hopper()
    _quack("cute_dsl_utils").get_max_active_clusters = lambda cluster_size, *_, **__: MULTIPROCESSORS // cluster_size
    recorder = Recorder(site, folder)
    for config in CONFIGS:
        recorder.record(kernel_name("gemm", config), partial(_gemm, config, False))
        recorder.record(kernel_name("grouped_gemm", config), partial(_gemm, config, True))
    for operation, lengths in ROW_LENGTHS.items():
        for cols in lengths:
            refusal = "QuACK does not compile for this unaligned length" if cols % 8 else ""
            recorder.record(kernel_name(operation, cols), partial(_row_operation, operation, cols), refusal)
    recorder.save()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
