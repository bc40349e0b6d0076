"""A program: prints the seconds from a live context to the first finished product, by tilemint or by Triton."""

import importlib
import sys
import time

import torch

from .method import normal


def main(module: str) -> None:
    a, b, out = normal(4096, 4096), normal(4096, 4096).T, normal(4096, 4096)
    gemm = importlib.import_module(module).gemm
    torch.cuda.synchronize()
    start = time.perf_counter()
    gemm(a, b, out=out)
    torch.cuda.synchronize()
    print(time.perf_counter() - start)
    torch.testing.assert_close(out, a @ b, atol=0.1, rtol=2**-6)


if __name__ == "__main__":
    main(sys.argv[1])
