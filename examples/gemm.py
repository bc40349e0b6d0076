"""A built-in operation and a kernel of your own, on PyTorch's tensors."""

from pathlib import Path

import torch

import tilemint

x = torch.randn(512, 256, device="cuda", dtype=torch.bfloat16)
weights = torch.randn(1024, 256, device="cuda", dtype=torch.bfloat16)

y = tilemint.gemm(x, weights.T)
torch.testing.assert_close(y, (x.double() @ weights.double().T).to(y.dtype))

matmul = tilemint.Template.from_file(Path(__file__).parent / "kernels/matmul.cuh").instantiate("matmul", T=x.dtype)
z = torch.empty_like(y)
matmul(x, weights.T, z)
torch.testing.assert_close(z, y)
print("both products are right")
