"""The kernels that set NVIDIA's CUDA Tile C++ beside our own language. It needs no GPU and no PyTorch.

As a program, it gives the lines and compile times of both. It also writes a bundle of the CUDA Tile kernels that the
benchmark and the tests need, for a GPU host without their toolchain.
"""

import argparse
import contextlib
import functools
import tempfile
from pathlib import Path
from typing import Any

import tilemint

from . import ROOT

Arguments = dict[str, Any]

# The first of each is the default, which leaves the sizes out.
OWN_PRODUCT_TILES: list[Arguments] = [
    {},
    *({"tile_m": m, "tile_n": n} for m, n in ((128, 128), (256, 128), (192, 192), (64, 128), (128, 64))),
]
PRODUCT_TILES: list[Arguments] = [
    {},
    *(
        dict(zip(("tile_m", "tile_n", "tile_k", "resident", "warps", "cluster"), values, strict=True))
        for values in (
            (128, 256, 64, 1, 8, 1),
            (256, 128, 64, 1, 8, 1),
            (256, 256, 64, 1, 8, 2),
            (128, 512, 64, 1, 8, 2),
            (256, 128, 64, 1, 8, 2),
            (128, 128, 64, 1, 4, 1),
            (128, 128, 64, 2, 4, 1),
            (64, 256, 64, 2, 4, 1),
            (128, 64, 64, 3, 4, 1),
        )
    ),
]
ATTENTION_TILES: list[Arguments] = [
    {},
    *(
        dict(zip(("tile_q", "tile_k", "resident", "warps"), values, strict=True))
        for values in (
            (128, 64, 1, 8),
            (256, 64, 1, 8),
            (256, 128, 1, 8),
            (128, 64, 2, 8),
            (128, 64, 2, 4),
            (64, 128, 2, 4),
            (64, 64, 2, 4),
            (64, 64, 3, 4),
        )
    ),
]


@functools.cache
def template(name: str, folder: str = "cuda_tile") -> tilemint.Template:
    return tilemint.Template.from_file(ROOT / "examples" / folder / f"{name}.cuh")


def _lines_of_code(path: str) -> int:
    lines = (line.strip() for line in (ROOT / path).read_text().splitlines())
    return sum(1 for line in lines if line and not line.startswith(("//", "#")))


def _report(target: str) -> None:
    """Each compiler is loaded by another kernel first."""
    for folder in ("kernels", "cuda_tile"):
        template("scale_add", folder).instantiate("scale_add", T="f32").compile(target)
    line = "attention batch=4 heads=32 q=4096 dim=128 causal=1 dtype=bf16"
    causal = template("attention").instantiate("attention", T="bf16", dim=128, causal=True)
    binaries = {
        "examples/kernels/matmul.cuh": template("matmul", "kernels").instantiate("matmul", T="bf16").compile(target),
        "examples/cuda_tile/matmul.cuh": template("matmul").instantiate("matmul", T="bf16").compile(target),
        "kernels_templates/attention/chained.cuh": tilemint.compile(line, target)[0],
        "examples/cuda_tile/attention.cuh": causal.compile(target),
    }
    for path, binary in binaries.items():
        print(f"{path:34} {_lines_of_code(path):4} lines {binary.milliseconds:6.0f} ms", flush=True)


def _compile_candidates(target: str) -> None:
    kernels: list[tuple[str, Arguments, list[Arguments]]] = [
        ("scale_add", {"T": "bf16"}, [{}]),
        ("matmul", {"T": "f16"}, [{}]),
        ("matmul", {"T": "bf16"}, PRODUCT_TILES),
    ]
    for dim in (64, 128):
        kernels += [("attention", {"T": "bf16", "dim": dim, "causal": c}, ATTENTION_TILES) for c in (False, True)]
    for name, fixed, space in kernels:
        for tiles in space:
            for options in ([], ["--tileiras-options=-O2"]):  # the tuner tries both
                with contextlib.suppress(*([tilemint.CompileError] if tiles else [])):  # and rejects such a candidate
                    template(name).instantiate(name, compiler_options=options, **fixed, **tiles).compile(target)
    for path in sorted((ROOT / "tests/corpus").glob("tile_*.cu")):
        name = path.read_text().partition("// kernel: ")[2].splitlines()[0]
        tilemint.Template.from_file(path).instantiate(name).compile(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", nargs="?", type=Path, help="the file to write, if any")
    parser.add_argument("--target", default="sm_90a")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        tilemint.configure(cache_dir=cache)
        _report(arguments.target)
        if arguments.bundle:
            _compile_candidates(arguments.target)
            print(f"{arguments.bundle}: {tilemint.export_bundle(arguments.bundle).kernels} kernels")


if __name__ == "__main__":
    main()
