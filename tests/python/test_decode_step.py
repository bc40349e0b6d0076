"""The fusions of a decode step, and kernels that start before the one ahead has ended."""

import importlib
import os

import pytest

import tilemint
from conftest import require

pytestmark = pytest.mark.gpu


def normal(torch, *shape, scale=1.0):
    return (torch.randn(*shape, device="cuda") * scale).bfloat16()


@pytest.mark.parametrize("size", [1e-12, 1, 1e12])
@pytest.mark.parametrize("m", [1, 7, 100, 1000])
def test_a_product_with_a_norm_is_as_accurate_as_two_calls(torch, m, size):
    x, w, gain = normal(torch, m, 1024, scale=size), normal(torch, 3000, 1024), normal(torch, 1024)
    exact = torch.nn.functional.rms_norm(x.double(), [1024], gain.double(), 1e-30) @ w.double().T
    fused = tilemint.gemm(x, w.T, norm_weight=gain, norm_eps=1e-30)
    apart = tilemint.gemm(tilemint.rms_norm(x, gain, 1e-30), w.T)
    assert (fused - exact).norm() < 1.1 * (apart - exact).norm()


@pytest.mark.parametrize(("m", "packs"), [(1, False), (9, False), (100, False), (1, True), (9, True)])
def test_a_chain_of_products_with_constant_weights_waits_for_each_result(torch, m, packs):
    weights, gain = [normal(torch, 2048, 2048, scale=0.02) for _ in range(6)], normal(torch, 2048)
    weights = [tilemint.quantize_weights(w, "int4", group=128) for w in weights] if packs else weights
    start = normal(torch, m, 2048)

    def chain(between):
        x, spare = start.clone(), torch.full_like(start, torch.nan)
        for w in weights * 4:
            x, spare = tilemint.gemm(x, w.T, out=spare, norm_weight=gain, constant_weights=True), x
            between()
        return x

    wanted, graph = chain(torch.cuda.synchronize), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = chain(lambda: None)
    for _ in range(100):
        graph.replay()
        assert torch.equal(got, wanted)


def test_a_short_decode_reads_the_lengths_and_keys_that_the_kernel_before_it_wrote(torch):
    q, k, v = normal(torch, 2, 8, 1, 128), normal(torch, 2, 2, 900, 128), normal(torch, 2, 2, 900, 128)
    first_lengths = torch.tensor([100, 7], dtype=torch.int32, device="cuda")
    lengths, keys = torch.zeros_like(first_lengths), torch.zeros_like(k)

    def steps(between):
        results = []
        for step in range(1, 9):
            tilemint.map("x * step", x=k, step=step / 8, out=keys)
            tilemint.map("length * step", length=first_lengths, step=step, out=lengths)
            between()
            results.append(tilemint.attention(q, keys, v, key_lengths=lengths))
        return torch.stack(results)

    wanted, graph = steps(torch.cuda.synchronize), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = steps(lambda: None)
    for _ in range(100):
        graph.replay()
        assert torch.equal(got, wanted)


@pytest.mark.parametrize("batch", [1, 16, 128])
def test_a_layer_of_an_accelerated_llama_has_six_launches(torch, batch):
    transformers = require("transformers")
    if torch.cuda.get_device_capability() != (9, 0) or os.getenv("TILEMINT_LOWERING", "native") != "native":
        pytest.skip("these plans are the Hopper lowering's")

    def launches(layers):
        config = transformers.LlamaConfig(num_hidden_layers=layers, num_key_value_heads=8, vocab_size=1000)
        with torch.device("cuda"):
            model = transformers.AutoModel.from_config(config, dtype=torch.bfloat16).eval()
        importlib.import_module("tilemint.transformers").accelerate(model)
        tokens = torch.randint(1000, (batch, 4), device="cuda")
        cache = model(tokens[:, :3]).past_key_values
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True) as profile:
            model(tokens[:, 3:], past_key_values=cache)
            torch.cuda.synchronize()
        return sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())

    with torch.no_grad():
        assert launches(2) - launches(1) == 6
