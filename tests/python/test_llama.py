"""examples/llama.py beside the stock model."""

import copy
import importlib

import pytest

from conftest import require
from support import MOCK_DRIVER, ROOT, python

# Large weights make attention sharp, so that a wrong position or key shows in the logits.
TINY = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 96,
    "vocab_size": 200,
    "initializer_range": 0.15,
}


@pytest.fixture
def llama(torch, monkeypatch):
    require("transformers")
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module("llama")


@pytest.fixture
def cpu_kernels(torch, llama, monkeypatch):
    """Plain PyTorch in place of the operators that the model uses."""
    functional = torch.nn.functional

    def gemm(a, b, *, gate=None, activation=None, residual=None):
        value = a.float() @ b.float()
        if gate is not None:
            value *= getattr(functional, activation)(a.float() @ gate.float())
        return (value if residual is None else value + residual).to(a.dtype)

    def rms_norm(x, weight, eps=1e-6):
        return functional.rms_norm(x.float(), x.shape[-1:], weight.float(), eps).to(x.dtype)

    def rotate(expression, names, tensors, *, definitions):
        pair, cosine, sine = tensors
        x, y = pair.view(torch.bfloat16).unflatten(-1, (-1, 2)).unbind(-1)
        turned = torch.stack([x * cosine - y * sine, y * cosine + x * sine], dim=-1)
        return turned.flatten(-2).bfloat16().view(torch.int32)

    def append_kv(k, v, k_cache, v_cache, lengths):
        for i, end in enumerate(lengths.tolist()):
            k_cache[i, :, end - k.shape[2] : end], v_cache[i, :, end - k.shape[2] : end] = k[i], v[i]

    def attention(q, k, v, causal, *, key_lengths):
        out = torch.empty_like(q)
        for i, end in enumerate(key_lengths.tolist()):
            mask = torch.ones(q.shape[2], end, dtype=torch.bool).tril(end - q.shape[2])
            inputs = q[i].float(), k[i, :, :end].float(), v[i, :, :end].float()
            out[i] = functional.scaled_dot_product_attention(*inputs, mask, enable_gqa=True)
        return out

    monkeypatch.setattr("tilemint._operations.append_kv", append_kv)  # which a compiled graph calls directly
    kernels = {"gemm": gemm, "rms_norm": rms_norm, "map": rotate, "append_kv": append_kv, "attention": attention}
    with torch.library._scoped_library("tilemint", "IMPL") as library:
        for name, kernel in kernels.items():
            library.impl(name, kernel, "CPU")
        yield


def assert_as_accurate_as_stock(torch, llama, stock, steps, wrap=lambda model: model):
    """Feeds the tokens in steps of these lengths, and compares the logits with those of one f32 run."""
    tokens = torch.randint(stock.config.vocab_size, (2, sum(steps)), device=stock.device)
    with torch.no_grad():
        for name, weight in stock.named_parameters():
            if "norm" in name:
                weight.uniform_(0.5, 1.5)
        exact, theirs = copy.deepcopy(stock).float()(tokens).logits, stock(tokens).logits
        cache, model = llama.Cache(llama.swap(stock), 2, sum(steps) + 3), wrap(stock)
        ours = torch.cat([model(step, kv_cache=cache).logits for step in tokens.split(steps, dim=1)], dim=1)
    assert (ours - exact).norm() <= 1.5 * (theirs - exact).norm()


@pytest.mark.parametrize("compiled", [False, True])
def test_the_wiring_gives_the_stock_logits_in_prefill_and_decode(torch, llama, cpu_kernels, compiled):
    def wrap(model):
        return torch.compile(model, fullgraph=True, backend="aot_eager", disable=not compiled)

    assert_as_accurate_as_stock(torch, llama, llama.random_model("cpu", **TINY), [9, 4, 1, 1], wrap)


def test_what_the_swap_cannot_honour_is_refused(torch, llama):
    with pytest.raises(ValueError, match="without biases"):
        llama.swap(llama.random_model("cpu", **TINY, mlp_bias=True))
    model, tokens = llama.swap(llama.random_model("cpu", **TINY)), torch.ones(1, 3, dtype=torch.int64)
    with pytest.raises(ValueError, match="attention_mask"):
        model(tokens, kv_cache=llama.Cache(model, 1, 3), attention_mask=tokens)


def test_the_library_accepts_the_models_calls_and_repacks_nothing(llama):
    code = """
import sys
sys.path += ["tests/python", "examples"]
import llama, torch, torch_on_mock_driver

model = llama.swap(llama.random_model("cpu", num_hidden_layers=1, intermediate_size=256, vocab_size=256))
cache = llama.Cache(model, 1, 300)
for tokens in (256, 1):
    print(list(model(torch.zeros(1, tokens, dtype=torch.int64), kv_cache=cache, logits_to_keep=1).logits.shape))
"""
    result = python("-c", code, **MOCK_DRIVER, TILEMINT_LOG="debug")
    assert result.stdout == "[1, 1, 256]\n" * 2
    assert "attention batch=1 heads=32 kv_heads=8 q=256" in result.stderr
    assert " unaligned=" not in result.stderr


@pytest.mark.gpu
def test_the_full_model_is_as_accurate_as_stock(torch, llama):
    assert_as_accurate_as_stock(torch, llama, llama.random_model(), [200, 12, *[1] * 8])


@pytest.mark.gpu
def test_the_compiled_model_is_as_accurate_as_stock(torch, llama):
    model = llama.random_model(**TINY)
    assert_as_accurate_as_stock(torch, llama, model, [9, 1, 1], lambda swapped: torch.compile(swapped, fullgraph=True))


@pytest.mark.gpu
def test_decoding_from_a_graph_gives_the_tokens_of_plain_calls(torch, llama):
    model, prompt = llama.swap(llama.random_model(**TINY)), torch.randint(200, (2, 9), device="cuda")
    cache, tokens = llama.Cache(model, 2, 9 + 6), [prompt]
    for _ in range(6):
        tokens.append(model(tokens[-1], kv_cache=cache, logits_to_keep=1).logits.argmax(-1))
    assert torch.equal(llama.generate(model, prompt, 6), torch.cat(tokens[1:], dim=1))
