"""attn_implementation="tilemint" beside eager attention: on a GPU, and on the CPU with PyTorch for the kernel."""

import copy
import importlib

import pytest

from conftest import require
from support import MOCK_DRIVER, python

SMALL = {"hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
SMALL |= {"vocab_size": 99, "pad_token_id": 0, "initializer_range": 0.1}
GQA = {"num_key_value_heads": 2, "head_dim": 32}
DECODERS = {
    "llama": GQA,
    "mistral": GQA | {"sliding_window": 6},
    "gemma2": GQA | {"sliding_window": 6, "attn_logit_softcapping": 0.5},
    "gpt_oss": GQA | {"sliding_window": 6, "num_local_experts": 2, "num_experts_per_tok": 2},
    "deepseek_v3": {"num_key_value_heads": 4, "q_lora_rank": 32, "kv_lora_rank": 32, "first_k_dense_replace": 2},
}


@pytest.fixture
def transformers(torch):
    torch.manual_seed(0)
    module = require("transformers")
    importlib.import_module("tilemint.transformers")
    with torch.no_grad(), importlib.import_module("operators_on_cpu").registered():
        yield module


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def check(request, torch, transformers):
    """Compares run(model, device) with eager attention in f32. In bf16, it may be half as far off again as eager is."""
    device = request.param

    def compare(kind, family, run, **options):
        def made(implementation):
            config = transformers.AutoConfig.for_model(family, **SMALL | options)
            return getattr(transformers, kind).from_config(config, attn_implementation=implementation).eval().to(device)

        eager, ours = made("eager"), made("tilemint")
        ours.load_state_dict(eager.state_dict())
        wanted = run(eager, device)
        if device == "cpu":
            assert (run(ours, device) - wanted).norm() < 1e-5 * wanted.norm()
        else:
            stock = (run(copy.deepcopy(eager).bfloat16(), device) - wanted).norm()
            assert (run(ours.bfloat16(), device) - wanted).norm() < 1.5 * stock

    return compare


def tokens_and_mask(torch, padding, device):
    tokens, mask = torch.arange(3, 45, device=device).view(3, 14), torch.ones(3, 14, dtype=torch.long, device=device)
    if padding != "none":
        mask[0, :4] = mask[2, :1] = 0
    return tokens, mask.flip(1) if padding == "right" else mask


@pytest.mark.parametrize("family", DECODERS)
@pytest.mark.parametrize("padding", ["none", "left", "right"])
@pytest.mark.parametrize("cache_kind", ["DynamicCache", "StaticCache"])
def test_a_prefill_in_chunks_and_decode_steps(torch, transformers, check, family, padding, cache_kind):
    def run(model, device):
        tokens, mask = tokens_and_mask(torch, padding, device)
        room = {"max_cache_len": 20} if cache_kind == "StaticCache" else {}
        cache = getattr(transformers, cache_kind)(config=model.config, **room)
        steps = [
            model(tokens[:, first:end], attention_mask=mask[:, :end], past_key_values=cache).logits
            for first, end in ((0, 5), (5, 12), (12, 13), (13, 14))
        ]
        return torch.cat(steps, 1)[mask.bool()]

    check("AutoModelForCausalLM", family, run, **DECODERS[family])


@pytest.mark.parametrize("padding", ["none", "right"])
@pytest.mark.parametrize(("kind", "family"), [("AutoModelForMaskedLM", "bert"), ("AutoModelForCausalLM", "bloom")])
def test_an_encoder_and_a_family_with_its_own_attention(torch, check, kind, family, padding):
    def run(model, device):
        tokens, mask = tokens_and_mask(torch, padding, device)
        return model(tokens, attention_mask=mask).logits[mask.bool()]

    check(kind, family, run)


@pytest.mark.parametrize("padding", ["none", "right"])
def test_cross_attention_and_position_biases(torch, check, padding):
    def run(model, device):
        tokens, mask = tokens_and_mask(torch, padding, device)
        return model(tokens, attention_mask=mask, decoder_input_ids=tokens[:, :5]).logits

    check("AutoModelForSeq2SeqLM", "t5", run, d_ff=64, num_decoder_layers=2)


def test_a_custom_mask_replaces_causality_and_positions_part_packed_sequences(torch, check):
    def run(model, device):
        tokens, _ = tokens_and_mask(torch, "none", device)
        prefix = torch.full((3, 1, 14, 14), torch.finfo(model.dtype).min, dtype=model.dtype, device=device).triu(1)
        prefix[..., :6] = 0
        packed = model(tokens, position_ids=torch.arange(14, device=device)[None] % 8, use_cache=False)
        return torch.cat([model(tokens, attention_mask=prefix).logits, packed.logits])

    check("AutoModelForCausalLM", "llama", run, **GQA)


def llama(transformers, **options):
    config = transformers.LlamaConfig(**SMALL | GQA | options)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="tilemint")


def test_generate_gives_eager_attentions_tokens(torch, transformers):
    model, (tokens, mask) = llama(transformers).eval(), tokens_and_mask(torch, "left", "cpu")
    ours = model.generate(tokens, attention_mask=mask, max_new_tokens=6, do_sample=False)
    model.set_attn_implementation("eager")
    assert torch.equal(ours, model.generate(tokens, attention_mask=mask, max_new_tokens=6, do_sample=False))


def test_a_model_compiles_to_one_graph_with_the_operator_in_each_layer(torch, transformers):
    targets = []

    def note(graph, _):
        targets.extend(node.target for node in graph.graph.nodes)
        return graph

    model, (tokens, mask) = llama(transformers).eval(), tokens_and_mask(torch, "left", "cpu")
    compiled = torch.compile(model, backend=note, fullgraph=True)(tokens, attention_mask=mask)
    assert targets.count(torch.ops.tilemint.attention) == 2
    assert torch.equal(compiled.logits, model(tokens, attention_mask=mask).logits)


def test_dropout_applies_in_training_mode_alone(torch, transformers):
    model, tokens = llama(transformers, attention_dropout=0.5), torch.arange(8)[None]
    assert not torch.equal(model.train()(tokens).logits, model(tokens).logits)
    assert torch.equal(model.eval()(tokens).logits, model(tokens).logits)


def test_the_library_accepts_the_calls_of_a_padded_batch_under_autocast(transformers, cache):
    code = """
import sys
sys.path.insert(0, "tests/python")
import torch, transformers, tilemint.transformers, torch_on_mock_driver
from test_transformers import llama, tokens_and_mask

tokens, mask = tokens_and_mask(torch, "left", "cpu")
with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
    llama(transformers).eval().generate(tokens, attention_mask=mask, max_new_tokens=2, min_new_tokens=2)
print(tilemint.counters().compiles > 0)
"""
    assert python("-c", code, **MOCK_DRIVER).stdout == "True\n"
