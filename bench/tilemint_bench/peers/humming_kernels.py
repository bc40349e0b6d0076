"""What the Humming kernels that bench/get-peers compiles have in common with the rows that call them."""

import hashlib
import importlib
import json
from pathlib import Path
from typing import Any

from ..problems import GROUP_SIZES

WEIGHT_CONFIGS = {
    "int4": {"quant_method": "humming", "dtype": "uint4", "group_size": GROUP_SIZES["int4"]},
    "mxfp4": {
        "quant_method": "humming",
        "dtype": "float4e2m1",
        "group_size": GROUP_SIZES["mxfp4"],
        "scale_dtype": "float8e8m0",
    },
}
PADDING = {"pad_n_to_multiple": 256, "pad_k_to_multiple": 128}  # as vLLM asks for


def module(name: str) -> Any:
    return importlib.import_module(f"humming.{name}")


def tunings(layer_config: Any, m: int) -> dict[str, str]:
    """What its heuristics choose, and the same with programmatic dependent launch, which they leave off on Hopper.

    A call that names no tuning would compile the kernels for every m, about 30 of them.
    """
    chosen = module("tune").get_heuristics_config(layer_config, m)
    return {"default": json.dumps(chosen), "dependent launch": json.dumps(chosen | {"use_pdl": True})}


def cubin_path(folder: Path, kernel: Any) -> Path:
    """Named by its source. The keys of Humming's own cache hold paths and times of files, so they do not travel."""
    source = f"{kernel.sm_version_str}\n{kernel.kernel_expr}\n{kernel.code}"
    return folder / "cubins" / f"{hashlib.sha256(source.encode()).hexdigest()[:32]}.cubin"
