"""The example kernels, which use only the public route."""

import functools
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

import tilemint

from . import ROOT
from .method import Tensor, check, normal, rotation, time_in_turn
from .row import Row

KERNELS = ROOT / "examples" / "kernels"


def _lto_ir(source: Path) -> bytes:
    major, minor = torch.cuda.get_device_capability()
    with tempfile.TemporaryDirectory() as folder:
        target = f"-gencode=arch=compute_{major}{minor},code=lto_{major}{minor}"
        subprocess.run(["nvcc", target, "-rdc=true", "-fatbin", source, "-o", Path(folder, "step")], check=True)
        return Path(folder, "step").read_bytes()


def scale_add() -> Iterator[Row]:
    """The ceiling is the better bandwidth of PyTorch's own elementwise kernels: a copy, and the same sum."""
    template = tilemint.Template.from_file(KERNELS / "scale_add.cuh")
    link = [tilemint.LinkInput(_lto_ir(KERNELS / "scale_add_step.cu"), "lto_ir")]
    for dtype in (torch.float32, torch.bfloat16):
        sets = [[normal(2**28, dtype=dtype) for _ in range(3)] for _ in range(2)]
        x, y, out = sets[0]
        for linked in (False, True):
            kernel = template.instantiate("scale_add", T=dtype, linked=linked, link=link if linked else [])
            ours = functools.partial(kernel, 2.5)
            error = check(
                functools.partial(ours, x, y, out), out, 2.5 * x.double() + y.double(), torch.finfo(dtype).eps
            )
            peers = [lambda x, _, out: torch.neg(x, out=out), lambda x, y, out: torch.add(y, x, alpha=2.5, out=out)]
            own, copy, add = time_in_turn([ours, *peers], sets)
            name = f"2^28 {str(dtype)[6:]}, {'LTO-IR' if linked else 'inline'}"
            yield Row(
                name, "copy ceiling", own, min(1.5 * copy, add), bytes=3 * x.numel() * x.element_size(), error=error
            )


def lora(size: int = 4096, rank: int = 64) -> Iterator[Row]:
    kernel = tilemint.Template.from_file(KERNELS / "lora.cuh").instantiate("lora", T="bf16")
    shapes = [(size, size), (size, size), (rank, size), (size, rank), (size, rank), (size, size)]
    sets = rotation(lambda: [normal(*shape) for shape in shapes])

    def ours(x: Tensor, w: Tensor, a: Tensor, b: Tensor, xa: Tensor, y: Tensor) -> None:
        kernel(x, w.T, tilemint.gemm(x, a.T, out=xa), b.T, y)

    def peer(x: Tensor, w: Tensor, a: Tensor, b: Tensor, xa: Tensor, y: Tensor) -> None:
        torch.mm(x, w.T, out=y).addmm_(torch.mm(x, a.T, out=xa), b.T)

    x, w, a, b = (tensor.double() for tensor in sets[0][:4])
    error = check(lambda: ours(*sets[0]), sets[0][5], x @ w.T + x @ a.T @ b.T, 2**-8)
    own, theirs = time_in_turn([ours, peer], sets)
    yield Row(f"{size} cubed, rank {rank}", "PyTorch", own, theirs, 2 * size * size * (size + 2 * rank), error=error)
