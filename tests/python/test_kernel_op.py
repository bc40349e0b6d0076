"""A user's kernel as a PyTorch operator."""

import importlib

import pytest

import mock_driver
import tilemint
from support import ROOT

SOURCE = """
__global__ void axpy(float a, const float* x, long long step, const float* bias, float* y, int n, bool negates) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = (negates ? -a : a) * x[i * step] + (bias ? bias[0] : 0) + y[i];
}
struct Pair { int a, b; };
__global__ void with_struct(float* y, Pair) {}
__global__ void only_reads(const float* x) {}
"""


def operator(name="axpy"):
    return importlib.import_module("tilemint.torch").kernel_op(
        f"test::{name}", tilemint.Template(SOURCE).instantiate(name)
    )


def check_against_eager(torch, device, dynamic):
    axpy = operator()

    def step(x, layers):
        y, n = torch.ones_like(x[:, 0]).contiguous(), x.shape[0]
        launch = {"grid": (n + 63) // 64, "block": 64}
        axpy(2.0, tilemint.Address(x[:, 1]), x.stride(0), None, y, n, False, **launch)
        axpy(3, y * 2, 1, x[0], layers[1], n, True, **launch)
        return y + layers[1]

    compiled = torch.compile(step, fullgraph=True, dynamic=dynamic)
    with importlib.import_module("torch._inductor.config").patch(force_disable_caches=True):
        for n in (100, 301) if dynamic else (100,):
            x, layers = torch.randn(n, 3, device=device), torch.randn(3, n, device=device)
            y = 2 * x[:, 1] + 1
            wanted = layers.clone()
            wanted[1] += x[0, 0] - 6 * y
            for function in (step, compiled):
                torch.testing.assert_close(function(x, written := layers.clone()), y + wanted[1])
                torch.testing.assert_close(written, wanted)


@pytest.mark.mock_driver(together=True)
@pytest.mark.filterwarnings("ignore")
def test_it_is_traced_with_dynamic_shapes_and_written_views(torch, monkeypatch):
    def launch(_, a, x, step, bias, y, n, negates, *, grid, block, **__):
        assert (grid, block) == ([(n + 63) // 64], [64])
        x = x.tensor if isinstance(x, tilemint.Address) else x
        y.add_((-a if negates else a) * x.as_strided([n], [step]) + (0 if bias is None else bias[0]))

    monkeypatch.setattr(tilemint.Kernel, "launch", launch)
    check_against_eager(torch, "cpu", dynamic=True)


@pytest.mark.mock_driver(together=True)
def test_it_launches_and_has_no_backward_pass(torch):
    importlib.import_module("torch_on_mock_driver")
    axpy, y = operator(), torch.zeros(8)
    axpy(1.0, torch.ones(8, requires_grad=True), 1, None, y, 8, False, grid=(2, 3), block=4, dependent_launch=True)
    assert list(mock_driver.last_launch().grid) == [2, 3, 1] and mock_driver.last_launch().is_dependent
    with pytest.raises(NotImplementedError, match="test::axpy has no backward pass"):
        y.sum().backward()


@pytest.mark.mock_driver(together=True)
def test_what_cannot_be_an_operator_is_refused(torch):
    for name, cause in {"with_struct": "parameter 2 is a struct", "only_reads": "writes no tensor"}.items():
        with mock_driver.refused(cause):
            operator(name)
    with mock_driver.refused("your_namespace::name"):
        tilemint.torch.kernel_op("axpy", tilemint.Template(SOURCE).instantiate("axpy"))
    earlier, _ = operator(), operator()
    with mock_driver.refused("takes 7 arguments"):
        earlier(1.0)
    earlier(1.0, torch.ones(1, device="meta"), 1, None, torch.ones(1, device="meta"), 1, False, grid=1, block=1)
    for cause, parameters in {"other parameters": "float*", "at most 56": "float*" + ", int" * 55}.items():
        with mock_driver.refused(cause):
            tilemint.torch.kernel_op(
                "test::axpy", tilemint.Template(f"__global__ void k({parameters}) {{}}").instantiate("k")
            )


@pytest.mark.gpu
@pytest.mark.parametrize("dynamic", [False, True])
def test_it_gives_the_same_under_torch_compile(torch, dynamic):
    torch.compiler.reset()
    check_against_eager(torch, "cuda", dynamic)


@pytest.mark.gpu
def test_a_tile_kernel_runs_as_an_operator_in_cuda_graphs(torch):
    kernel = tilemint.Template.from_file(ROOT / "examples/kernels/scale_add.cuh").instantiate("scale_add", T="f32")
    scale_add = importlib.import_module("tilemint.torch").kernel_op("test::scale_add", kernel)

    @torch.compile(fullgraph=True, mode="reduce-overhead")
    def function(x, y):
        out = torch.empty_like(x)
        scale_add(0.5, x.sin(), y, out)
        return out.cos()

    for _ in range(4):
        x, y = torch.randn(2, 5000, device="cuda")
        torch.testing.assert_close(function(x, y), (0.5 * x.sin() + y).cos())
