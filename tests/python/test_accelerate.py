"""Accelerated models beside stock ones: on a GPU, and on the CPU with PyTorch for the kernels and for graphs."""

import contextlib
import copy
import gc
import importlib
import io
import runpy
import weakref

import pytest

import tilemint
from conftest import require
from support import MOCK_DRIVER, NO_GPU, ROOT, python

DECODERS = ["llama", "mistral", "qwen2", "qwen3", "qwen3_moe", "gemma3_text", "deepseek_v3", "gpt_oss"]
pytestmark = pytest.mark.filterwarnings("error:tilemint")


@pytest.fixture
def transformers(torch):
    with torch.no_grad():
        yield require("transformers")


@pytest.fixture
def small(request, transformers):
    module = importlib.import_module("small_models")
    with contextlib.nullcontext() if request.node.get_closest_marker("gpu") else module.on_cpu():
        yield module


def accelerated(model, **options):
    return importlib.import_module("tilemint.transformers").accelerate(copy.deepcopy(model), **options)


def assert_close(got, wanted):
    assert (got - wanted).norm() < 2e-5 * wanted.norm()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def check(request, small):
    """Compares run(model, device) with stock in f32. In bf16, it may be half as far off again as stock is."""
    device = request.param

    def compare(family, run, weights=None, **options):
        exact = small.made(family, device, **options)
        stock = exact if device == "cpu" else copy.deepcopy(exact).bfloat16()
        ours = accelerated(stock, weights=weights)
        if weights:
            for model in (exact, stock):
                model.load_state_dict(ours.state_dict())
        wanted = run(exact, device)
        if device == "cpu":
            assert_close(run(ours, device), wanted)
        else:
            assert (run(ours, device) - wanted).norm() < 1.5 * (run(stock, device) - wanted).norm()

    return compare


def in_steps(torch, small, padding, make_cache, ends=(5, 9, 10, 11, 12, 13, 14)):
    def run(model, device):
        (tokens, mask), cache = small.tokens_and_mask(padding, device), make_cache(model.config)
        steps = [
            model(tokens[:, first:end], attention_mask=mask[:, :end], past_key_values=cache).logits
            for first, end in zip((0, *ends), ends, strict=False)
        ]
        return torch.cat(steps, 1)[mask.bool()]

    return run


@pytest.mark.parametrize("family", DECODERS)
@pytest.mark.parametrize("padding", ["none", "left", "right", "gaps"])
def test_a_prefill_in_chunks_and_decode_steps(torch, transformers, small, check, family, padding):
    check(family, in_steps(torch, small, padding, lambda config: transformers.DynamicCache(config=config)))


@pytest.mark.parametrize("family", DECODERS)
def test_other_caches(torch, transformers, small, check, family):
    check(family, in_steps(torch, small, "left", lambda config: transformers.StaticCache(config, max_cache_len=20)))
    check(family, in_steps(torch, small, "left", lambda _: transformers.DynamicCache()))


@pytest.mark.parametrize("family", [*DECODERS, "bert"])
@pytest.mark.parametrize("padding", ["none", "left", "right"])
def test_a_batch_without_a_cache_and_its_hidden_states(torch, small, check, family, padding):
    def run(model, device):
        tokens, mask = small.tokens_and_mask(padding, device)
        states = model(tokens, attention_mask=mask, output_hidden_states=True).hidden_states
        return torch.cat([model(tokens, attention_mask=mask, use_cache=False).logits, *states], -1)[mask.bool()]

    check(family, run)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {"max_position_embeddings": 8, "rope_parameters": {"rope_type": "dynamic", "factor": 4.0}}),
        ("llama", {"hidden_act": "gelu", "rope_parameters": {"rope_type": "yarn", "factor": 4.0}}),
        ("qwen3_moe", {"norm_topk_prob": True}),
        ("deepseek_v3", {"q_lora_rank": None, "rope_interleave": False, "norm_topk_prob": False}),
    ],
)
def test_variants_of_a_configuration(torch, transformers, small, check, family, options):
    check(family, in_steps(torch, small, "left", lambda config: transformers.DynamicCache(config=config)), **options)


def test_custom_masks_packed_sequences_and_long_prompts_of_mla(torch, check):
    def run(model, device):
        tokens = torch.arange(3, 83, device=device).view(2, 40)
        prefix = torch.full((2, 1, 40, 40), torch.finfo(model.dtype).min, dtype=model.dtype, device=device).triu(1)
        prefix[..., :6] = 0
        packed = model(tokens, position_ids=torch.arange(40, device=device)[None] % 8, use_cache=False)
        both_ways = model(tokens, is_causal=False)
        return torch.cat(
            [model(tokens, attention_mask=prefix).logits, packed.logits, both_ways.logits, model(tokens)[0]]
        )

    for family in ("llama", "deepseek_v3"):
        check(family, run)


@pytest.mark.parametrize("family", ["llama", "qwen3_moe", "deepseek_v3", "gpt_oss", "bert"])
def test_quantised_weights_are_those_that_the_model_saves(torch, small, check, family):
    def run(model, device):
        tokens, mask = small.tokens_and_mask("left", device)
        as_stock = model(tokens, attention_mask=mask, output_attentions=True)
        return torch.cat([model(tokens, attention_mask=mask).logits, as_stock.logits], -1)[mask.bool()]

    check(family, run, weights="int4")


@pytest.mark.parametrize("family", ["qwen3", "gemma3_text", "deepseek_v3"])
def test_generate_gives_the_stock_tokens_from_graphs_while_the_cache_grows(torch, small, monkeypatch, family):
    monkeypatch.setattr("tilemint.transformers._kv_storage._SPARE_TOKENS", 0)
    monkeypatch.setattr("tilemint.transformers._kv_storage._LEAST_SPARE", 5)
    stock, (tokens, mask) = small.made(family), small.tokens_and_mask("left")
    options = {"attention_mask": mask, "max_new_tokens": 18, "return_dict_in_generate": True, "output_logits": True}
    ours, theirs = (model.generate(tokens, **options) for model in (accelerated(stock), stock))
    assert_close(torch.stack(ours.logits), torch.stack(theirs.logits))
    assert small.Recording.replays >= 14
    for own, other in zip(ours.past_key_values.layers, theirs.past_key_values.layers, strict=True):
        assert_close(own.values[1], other.values[1])


@pytest.mark.parametrize("family", ["llama", "mistral"])
@pytest.mark.parametrize("options", [{"num_beams": 3}, {"prompt_lookup_num_tokens": 3}, {"use_cache": False}], ids=str)
def test_other_ways_to_generate(torch, small, family, options):
    stock, tokens = small.made(family), torch.arange(3, 15)[None] % 5 + 1
    ours, theirs = (model.generate(tokens, max_new_tokens=9, **options) for model in (accelerated(stock), stock))
    assert torch.equal(ours, theirs)


def decode(model, cache, tokens):
    return [model(token, past_key_values=cache).logits for token in tokens.split(1, dim=1)][-1]


def test_copies_and_crops_of_a_cache_leave_one_another_alone(torch, transformers, small):
    def run(model):
        tokens, _ = small.tokens_and_mask("none")
        with torch.inference_mode():
            cache = model(tokens[:, :4]).past_key_values
        decode(model, cache, tokens[:, 4:8])
        deep, shallow = copy.deepcopy(cache), copy.copy(cache)
        shallow.layers = list(map(copy.copy, cache.layers))
        cache.crop(-3)
        return torch.stack([decode(model, one, tokens[:, 8 + i :]) for i, one in enumerate([cache, deep, shallow] * 2)])

    stock = small.made("llama")
    assert_close(run(accelerated(stock)), run(stock))


def add_hook(torch, layer):
    layer.mlp.up_proj.register_forward_hook(lambda _module, _inputs, out: 2 * out)


def wrap(torch, layer):
    layer.self_attn.k_proj = torch.nn.Sequential(layer.self_attn.k_proj, torch.nn.Tanh())


def replace_norm(torch, layer):
    layer.input_layernorm = torch.nn.LayerNorm(128)


def replace_mlp(torch, layer):
    layer.mlp = layer.self_attn.o_proj


def replace_weight(torch, layer):
    layer.self_attn.k_proj.weight = torch.nn.Parameter(layer.self_attn.k_proj.weight.flip(0))


def write_weight(torch, layer):
    layer.self_attn.v_proj.weight.mul_(2)


@pytest.mark.parametrize("change", [add_hook, wrap, replace_norm, replace_mlp, replace_weight, write_weight])
def test_a_change_to_the_model_between_two_replays_takes_effect(torch, transformers, small, change):
    def run(model):
        (tokens, _), cache = small.tokens_and_mask("none"), transformers.DynamicCache()
        decode(model, cache, tokens[:, :4])
        change(torch, model.model.layers[1])
        return decode(model, cache, tokens[:, 4:8])

    stock = small.made("llama")
    is_left = change not in (replace_weight, write_weight)
    with pytest.warns(match=r"LlamaDecoderLayer as stock, since its ") if is_left else contextlib.nullcontext():
        assert_close(run(accelerated(stock)), run(stock))


@pytest.mark.parametrize("change", ["global hook", "patch"])
def test_a_change_to_all_models_between_two_replays_takes_effect(torch, transformers, small, monkeypatch, change):
    def run(model):
        (tokens, _), cache, kind = (
            small.tokens_and_mask("none"),
            transformers.DynamicCache(),
            type(stock.model.layers[0].mlp),
        )
        decode(model, cache, tokens[:, :4])
        with monkeypatch.context() as patches, contextlib.ExitStack() as hooks:
            if change == "patch":
                patches.setattr(kind, "forward", lambda _, x: x)
            else:
                double = torch.nn.modules.module.register_module_forward_hook
                hooks.enter_context(double(lambda module, _, out: 2 * out if type(module) is kind else out))
            return decode(model, cache, tokens[:, 4:8])

    stock = small.made("llama")
    with pytest.warns(match="as stock, since (all modules have a hook|the forward of LlamaMLP has been patched)"):
        assert_close(run(accelerated(stock)), run(stock))


def test_dropout_alone_in_training_mode_and_a_changed_window_take_effect(torch, small):
    def run(model):
        torch.manual_seed(1)
        model.config.sliding_window = 3
        for part in model.modules():
            part.training = isinstance(part, torch.nn.Dropout)
        return model(small.tokens_and_mask("none")[0], use_cache=False).logits

    bert, qwen = small.made("bert"), small.made("qwen2")
    assert_close(run(accelerated(qwen)), run(qwen))
    assert_close(run(accelerated(bert)), run(bert))


@pytest.mark.parametrize("has_image", [False, True])
def test_gemma_with_a_vision_tower_decodes_from_graphs(torch, transformers, small, has_image):
    vision = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 16, "patch_size": 4}
    text = small.SMALL | small.FAMILIES["gemma3_text"]
    config = transformers.Gemma3Config(
        text_config=text, vision_config=vision, mm_tokens_per_image=4, image_token_index=95
    )
    stock, (tokens, mask) = transformers.Gemma3ForConditionalGeneration(config).eval(), small.tokens_and_mask("left")
    stock.model.multi_modal_projector.mm_input_projection_weight.normal_()
    options = {"attention_mask": mask, "max_new_tokens": 9, "return_dict_in_generate": True, "output_logits": True}
    if has_image:
        tokens[:, 6:10], options["pixel_values"] = 95, torch.randn(3, 3, 16, 16)
    options["token_type_ids"] = (tokens == 95).long()
    with pytest.warns(match="leaves SiglipEncoderLayer"):
        ours, theirs = (model.generate(tokens, **options) for model in (accelerated(stock), stock))
    assert_close(torch.stack(ours.logits), torch.stack(theirs.logits))
    assert small.Recording.replays == 7


def test_a_dense_layer_is_six_calls_and_its_graph_goes_with_its_cache(torch, transformers, small):
    model, cache = accelerated(small.made("qwen3", num_hidden_layers=1)), transformers.DynamicCache()
    with small.Recording() as recording:
        model.model(torch.ones(1, 1, dtype=torch.long), past_key_values=cache)
    names = [call[0].overloadpacket.__name__ for call in recording.calls if call[0].namespace == "tilemint"]
    assert " ".join(names[2:-1]) == "gemm rope_append_kv attention gemm gemm gemm"
    del recording
    decode(model, cache, torch.ones(1, 3, dtype=torch.long))
    memory, weight = weakref.ref(cache.layers[0].keys._base), weakref.ref(model.model.norm.weight)
    other = copy.deepcopy(cache)
    decode(model, other, torch.ones(1, 3, dtype=torch.long))
    del cache
    gc.collect()
    assert memory() is None and weight() is not None
    gc.disable()
    try:
        del model
        assert weight() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("family", ["qwen3", "gpt_oss", "bert"])
@pytest.mark.parametrize("weights", [None, "int4"])
def test_a_saved_model_loads_as_stock_and_a_pickled_one_runs(torch, small, tmp_path, family, weights):
    stock, (tokens, _) = small.made(family), small.tokens_and_mask("none")
    ours, pickled = accelerated(stock, weights=weights), io.BytesIO()
    wanted = ours(tokens).logits
    ours.save_pretrained(tmp_path)
    loaded, report = type(stock).from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert_close(loaded(tokens).logits, wanted)
    assert weights or all(map(torch.equal, loaded.state_dict().values(), stock.state_dict().values()))
    torch.save(ours, pickled)
    assert torch.equal(torch.load(io.BytesIO(pickled.getvalue()), weights_only=False)(tokens).logits, wanted)


@pytest.mark.parametrize("family", ["gemma3_text", "deepseek_v3", "bert"])
def test_a_model_compiles_to_one_graph_of_the_operators(torch, small, family):
    targets = []

    def note(graph, _):
        targets.extend(node.target for node in graph.graph.nodes)
        return graph

    torch.compiler.reset()
    stock, (tokens, mask) = small.made(family), small.tokens_and_mask("left")
    compiled = torch.compile(accelerated(stock), backend=note, fullgraph=True)
    assert_close(*(model(tokens, attention_mask=mask).logits[mask.bool()] for model in (compiled, stock)))
    assert targets.count(torch.ops.tilemint.attention) == 2


def test_a_model_in_evaluation_mode_has_gradients_too(torch, small):
    stock, (tokens, _) = small.made("llama"), small.tokens_and_mask("none")
    ours = copy.deepcopy(stock)
    ours.set_attn_implementation("flex_attention")
    ours = accelerated(ours)
    with torch.enable_grad():
        for model in (ours, stock):
            model(tokens, labels=tokens).loss.backward()
    for own, other in zip(ours.parameters(), stock.parameters(), strict=True):
        assert_close(own.grad, other.grad)


def test_a_head_trains_on_frozen_layers(torch, small):
    def gradient(model):
        model.model.requires_grad_(False)
        with torch.enable_grad():
            model(tokens, labels=tokens).loss.backward()
        return model.lm_head.weight.grad

    stock, (tokens, _) = small.made("llama"), small.tokens_and_mask("none")
    assert_close(gradient(accelerated(stock)), gradient(stock))


def classes_of(model):
    return list(map(type, model.modules()))


def test_what_cannot_be_swapped_is_left_and_named(torch, small):
    for model, words in (
        (small.made("gemma2", **small.GQA), "Gemma2DecoderLayer as it is, in 2 of 2 layers, since it is of no family"),
        (small.made("llama").double(), r"its self_attn\.q_proj\.weight is torch\.float64"),
        (small.made("llama", hidden_act="mish"), r"its mlp\.act_fn is a .*MishActivation"),
        (torch.nn.Linear(2, 2), "Linear as it is, since it knows none of its layers"),
    ):
        with pytest.warns(match=words):
            assert classes_of(accelerated(model)) == classes_of(model)


def test_mistakes_are_refused_and_change_nothing(small):
    module, model = importlib.import_module("tilemint.transformers"), small.made("llama")
    for words, call in {
        "but got a str": lambda: module.accelerate("gpt2"),
        "weights is 'int3', but must be one of int4": lambda: module.accelerate(model, weights="int3"),
        'give weights="int4" too': lambda: module.accelerate(model, group=64),
        "quantised already": lambda: module.accelerate(accelerated(model, weights="int4"), weights="int4"),
        r"call accelerate\(model\) first": lambda: module.warm_up(model),
        "no layer can be quantised, since.*float64": lambda: accelerated(small.made("llama").double(), weights="int4"),
        "warm_up takes a model": lambda: module.warm_up("gpt2"),
        "in training mode": lambda: module.warm_up(accelerated(model).train()),
        "max_batch is 0": lambda: module.warm_up(accelerated(model), max_batch=0),
    }.items():
        with pytest.raises(tilemint.InvalidArgumentError, match=words):
            call()
    with tilemint.dry_run(), pytest.raises(tilemint.InvalidArgumentError, match="would lose the weights"):
        module.accelerate(model, weights="int4")
    assert classes_of(model) == classes_of(small.made("llama"))
    with pytest.raises(RuntimeError, match=r"q_proj\.weight is quantised, and cannot be loaded"):
        accelerated(model, weights="int4").load_state_dict(model.state_dict(), strict=False)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_two_ranks_under_torchrun_agree_with_the_whole_model(transformers, tmp_path, device):
    require("accelerate")
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
    script, settings = ROOT / "tests/python/parallel_models.py", NO_GPU if device == "cpu" else {}
    assert python(*torchrun, script, tmp_path, device, GLOO_SOCKET_IFNAME="lo", **settings).returncode == 0


def test_the_library_accepts_every_familys_calls_and_none_compiles_after_a_warm_up(transformers, cache):
    assert python(ROOT / "tests/python/models_on_mock_driver.py", **MOCK_DRIVER).returncode == 0


@pytest.mark.gpu
def test_the_example_generates_the_tokens_of_plain_calls(torch, transformers, monkeypatch):
    example = runpy.run_path(str(ROOT / "examples/llama.py"))
    model, prompt = (
        accelerated(example["random_model"](num_hidden_layers=2)),
        torch.randint(999, (2, 300), device="cuda"),
    )
    from_graphs = model.generate(prompt, max_new_tokens=20)
    monkeypatch.setattr("tilemint.transformers._decoder._can_capture", lambda *_: False)
    assert torch.equal(from_graphs, model.generate(prompt, max_new_tokens=20))
