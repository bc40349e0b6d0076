"""The Python package and the program on a GPU. Most tests share one shape, so that few kernels are compiled."""

import json
import struct

import numpy as np
import pytest

import tilemint
from support import ROOT, program, python, tutorial_blocks

pytestmark = pytest.mark.gpu

M, N, K = 200, 264, 136


class Product:
    """Inputs whose product has elements of about 1, and that product in float64."""

    def __init__(self, torch):
        self._torch = torch
        self.a = self.random(M, K)
        self.b = (self.random(N, K) / K**0.5).T

    @property
    def exact(self):
        return self.a.double() @ self.b.double()

    def random(self, *shape):
        return self._torch.randn(*shape, device="cuda", dtype=self._torch.bfloat16)

    def poisoned(self, *shape):
        return self.random(*shape).fill_(float("nan"))

    def check(self, result, expected=None):
        """Allows twice the rounding of the result's type."""
        tolerance = max(self._torch.finfo(result.dtype).eps, 1e-5)
        expected = self.exact if expected is None else expected
        self._torch.testing.assert_close(result.double(), expected, rtol=tolerance, atol=1e-3)


@pytest.fixture
def product(torch):
    return Product(torch)


def test_gemm_makes_a_torch_result_of_the_inputs_type(torch, product):
    result = tilemint.gemm(product.a, product.b)
    assert (result.dtype, result.shape, result.device) == (torch.bfloat16, (M, N), product.a.device)
    product.check(result)


def test_out_may_be_a_slice_whose_gaps_stay_untouched(product):
    whole = product.poisoned(M + 2, N + 16)
    out = whole[1:-1, 8:-8]
    assert tilemint.gemm(product.a, product.b, out=out) is out
    product.check(out)
    assert whole.isnan().sum().item() == whole.numel() - M * N


def test_leading_dimensions_broadcast(product):
    product.check(tilemint.gemm(product.a.view(2, M // 2, K), product.b), product.exact.view(2, M // 2, N))


def test_the_epilogue_options_apply_in_the_documented_order(torch, product):
    c, bias, residual = product.random(M, N), product.random(N), product.random(M, N)
    options = {"alpha": 0.5, "beta": -2.0, "c": c, "bias": bias, "activation": "gelu", "residual": residual}
    result = tilemint.gemm(product.a, product.b, out_dtype=torch.float32, **options)
    assert result.dtype == torch.float32
    product.check(result, torch.nn.functional.gelu(0.5 * product.exact - 2 * c.double() + bias) + residual)


def test_an_epilogue_of_ones_own_sees_its_coordinates_and_extras(product):
    epilogue = tilemint.Epilogue(
        "col > row ? 0.0f : twice(value) * scale + shift",
        ["scale", "shift"],
        definitions="inline float twice(float x) { return 2 * x; }",
    )
    shift = product.random(M, 1)
    result = tilemint.gemm(product.a, product.b, epilogue=epilogue, extras={"shift": shift, "scale": 0.25})
    product.check(result, (0.5 * product.exact + shift).tril())


def test_gemm_runs_on_torchs_current_stream(torch, product):
    tilemint.prepare_gemm(product.a, product.b)
    late, out = torch.zeros_like(product.a), product.poisoned(M, N)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # on any other stream, the product would run before the copy
        late.copy_(product.a)
        tilemint.gemm(late, product.b, out=out)
    torch.cuda.synchronize()
    product.check(out)


def test_a_first_call_inside_a_graph_capture_replays_on_new_values(torch, product):
    out, graph = product.poisoned(M, N), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tilemint.gemm(product.a, product.b, out=out, activation="relu")
    assert out.isnan().all()
    for _ in range(2):
        product.a.copy_(product.random(M, K))
        graph.replay()
        product.check(out, product.exact.relu())


def test_an_unaligned_input_uses_the_scratch_that_prepare_gemm_reports(torch, product):
    product.a = product.random(M, K + 1)[:, 1:]
    size = tilemint.prepare_gemm(product.a, product.b)
    assert size >= 2 * M * K
    scratch = torch.zeros(size + 256, device="cuda", dtype=torch.uint8)
    with pytest.raises(tilemint.InvalidArgumentError, match=f"needs {size}"):
        tilemint.gemm(product.a, product.b, scratch=scratch[: size - 1])
    product.check(tilemint.gemm(product.a, product.b, scratch=scratch[:size]))
    assert scratch[:size].any()
    assert not scratch[size:].any()


def test_bad_input_is_refused_and_the_library_stays_usable(torch, product):
    a, b = product.a, product.b
    square = product.random(K, K)
    for call, cause in [
        (lambda: tilemint.gemm(a, a), f"a is {M}x{K} but b is {M}x{K}"),
        (lambda: tilemint.gemm(a, b.half()), "a is bf16 but b is f16"),
        (lambda: tilemint.gemm(a, b.cpu()), "b is not on a CUDA device"),
        (lambda: tilemint.gemm(a, square, out=a), "out is written, but shares memory with a"),
        (lambda: tilemint.gemm(a, b, activation="swish"), "swish"),
        (lambda: tilemint.gemm(a, b, extras={"scale": 1}), "scale"),
        (lambda: tilemint.gemm(a, b, out=product.random(M, N), out_dtype=torch.float32), "out_dtype"),
    ]:
        with pytest.raises(tilemint.InvalidArgumentError, match=cause):
            call()
    product.check(tilemint.gemm(a, b))


def test_gemm_takes_and_makes_cupy_arrays_on_their_current_stream(cupy):
    random = np.random.default_rng(0)
    a, w = (random.standard_normal(shape).astype(np.float16) for shape in ((M, K), (N, K)))
    with cupy.cuda.Stream(non_blocking=True):
        result = tilemint.gemm(cupy.asarray(a), cupy.asarray(w).T)
        on_host = result.get()
    assert isinstance(result, cupy.ndarray)
    assert on_host.dtype == np.float16
    np.testing.assert_allclose(on_host, a.astype(np.float64) @ w.astype(np.float64).T, rtol=2**-10, atol=1e-3)


@pytest.mark.parametrize("linked", [False, True])
def test_a_tile_kernel_runs_with_its_function_inline_or_linked(torch, linked):
    kernels = ROOT / "examples/kernels"
    link = [tilemint.LinkInput((kernels / "scale_add_step.cu").read_text())] if linked else []
    source = tilemint.Template.from_file(kernels / "scale_add.cuh")
    scale_add = source.instantiate("scale_add", T=torch.float32, linked=linked, link=link)
    x, y = torch.randn(10_002, device="cuda")[1:], torch.randn(10_001, device="cuda")
    out = torch.full_like(y, float("nan"))
    with pytest.raises(tilemint.InvalidArgumentError, match="argument 2 must be a tensor of f32"):
        scale_add(3, x.half(), y, out)
    scale_add(3, x, y, out)
    torch.testing.assert_close(out, (3 * x.double() + y).float())


def test_a_plain_kernel_takes_a_grid_numbers_and_a_struct(torch):
    source = tilemint.Template("""
        struct Line { int slope, offset; };
        template <class T> __global__ void draw(T* x, int count, Line line) {
          const int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < count) x[i] = line.slope * i + line.offset;
        }""")
    x = torch.zeros(128, device="cuda", dtype=torch.int64)
    source.instantiate("draw", T=x.dtype)(x, 100, struct.pack("ii", 3, -7), grid=2, block=64)
    assert x.tolist() == [3 * i - 7 for i in range(100)] + [0] * 28


@pytest.mark.usefixtures("torch")
def test_the_python_example_runs():
    assert "both products are right" in python("examples/gemm.py").stdout


def test_run_checks_and_times_a_problem():
    line = f"gemm m={M} n={N} k={K} dtype=bf16"
    report = json.loads(program("run", "--json", line).stdout)
    assert (report["problem"], report["passed"]) == (line, True)
    assert report["ms"] > 0
    assert 0 < report["error"] <= 1


@pytest.mark.usefixtures("torch")
def test_the_tutorials_python_runs_in_order_and_passes_its_own_checks(monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = tutorial_blocks("python")
    assert any("assert" in block for block in blocks)
    namespace = {}
    for number, block in enumerate(blocks, 1):
        exec(compile(block, f"docs/tutorial.md, Python block {number}", "exec"), namespace)
