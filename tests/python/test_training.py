"""Training through the operators and through accelerated models, beside stock PyTorch.

On the CPU, plain PyTorch stands in for the kernels, in f32.
"""

import contextlib
import copy
import importlib

import pytest

import tilemint
from conftest import require

FAMILIES = ["llama", "mistral", "qwen2", "qwen3", "qwen3_moe", "gemma3_text", "deepseek_v3", "gpt_oss", "bert"]
pytestmark = pytest.mark.filterwarnings("error:tilemint")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def small(torch, device):
    require("transformers")
    module = importlib.import_module("small_models")
    with contextlib.nullcontext() if device == "cuda" else module.on_cpu():
        yield module


def accelerated(model, **options):
    return importlib.import_module("tilemint.transformers").accelerate(copy.deepcopy(model), **options)


def batch_of(small, device, padding="none"):
    tokens, mask = small.tokens_and_mask(padding, device)
    counts = mask.bool() & (mask.roll(1, 1).bool() | (padding != "left"))
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens.masked_fill(~counts, -100)}


def gradients_of(torch, model, batch, loss_of=lambda output: output.loss):
    trained = [one for one in model.parameters() if one.requires_grad]
    found = torch.autograd.grad(loss_of(model(**batch)), trained, materialize_grads=True)
    return torch.cat([one.float().flatten() for one in found])


def compare(torch, exact, run, swap=accelerated):
    """In bf16, ours may be half as far off again as stock is."""
    is_on_gpu = next(exact.parameters()).is_cuda
    stock = copy.deepcopy(exact).bfloat16() if is_on_gpu else exact
    got, wanted = run(swap(stock)), run(exact)
    assert (got - wanted).norm() < (1.5 * (run(stock) - wanted).norm() if is_on_gpu else 1e-4 * wanted.norm())


def steady(model):
    """All experts take every token, so that rounding cannot change a choice."""
    for part in model.modules():
        if hasattr(part, "top_k") and hasattr(part, "weight"):
            part.top_k, part.topk_group = len(part.weight), getattr(part, "num_group", 1)
    return model.train()


@pytest.mark.parametrize(("padding", "use_cache"), [("none", False), ("left", False), ("left", True)])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_the_stock_gradients(torch, small, device, family, padding, use_cache):
    options = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0} if family == "bert" else {}
    options |= {"final_logit_softcapping": 3.0} if family == "gemma3_text" else {}
    exact, batch = steady(small.made(family, device, **options)), batch_of(small, device, padding)
    compare(torch, exact, lambda model: gradients_of(torch, model, batch | {"use_cache": use_cache}))


def test_packed_sequences_stay_apart(torch, small, device):
    positions = torch.tensor([[*range(5), *range(9)]] * 3, device=device)
    batch = batch_of(small, device) | {"attention_mask": None, "position_ids": positions, "use_cache": False}
    compare(torch, small.made("llama", device).train(), lambda model: gradients_of(torch, model, batch))


@pytest.mark.gpu
def test_a_step_never_waits_for_the_gpu(torch):
    small = importlib.import_module("small_models")
    model, batch = accelerated(small.made("llama", "cuda").bfloat16().train()), batch_of(small, "cuda", "left")
    torch.cuda.set_sync_debug_mode("error")
    try:
        for mask in (None, batch.pop("attention_mask")):
            model(**batch, attention_mask=mask, use_cache=False).loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(one.grad.isfinite().all() for one in model.parameters())


@pytest.mark.parametrize("reentrant", [False, True])
def test_with_activation_checkpointing_dropout_repeats_itself(torch, small, device, reentrant):
    stock = small.made("llama", device, attention_dropout=0.2).train()
    model = accelerated(stock.bfloat16() if device == "cuda" else stock)

    def run(seed):
        torch.manual_seed(seed)
        model.zero_grad()
        model(**batch_of(small, device), use_cache=False).loss.backward()
        return model.model.layers[0].self_attn.v_proj.weight.grad

    first = run(1)
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    assert (run(1) - first).norm() < 0.03 * first.norm() < (run(2) - first).norm() / 3


def test_the_loss_takes_the_trainers_options_and_the_logits_come_when_they_are_used(torch, small, device):
    batch = batch_of(small, device) | {"num_items_in_batch": 100, "shift_labels": torch.arange(42).view(3, 14)}

    def with_logits(output):
        return output.loss + output.logits.float().square().mean() + output["logits"][:, 1:].sum() / 500

    exact = small.made("gemma3_text", device, final_logit_softcapping=3.0).train()
    compare(torch, exact, lambda model: gradients_of(torch, model, batch, with_logits))
    model = accelerated(exact.bfloat16() if device == "cuda" else exact)
    used, unused = model(**batch).logits, model(**batch).logits
    assert used.tolist() == model(batch["input_ids"]).logits.tolist()
    model(**batch).loss.backward()
    torch.optim.AdamW(model.parameters(), 0.1, fused=True).step()  # which PyTorch does not count as a write
    assert unused.shape == used.shape
    with pytest.raises(tilemint.InvalidArgumentError, match="before the optimiser's step"):
        unused.argmax(-1)


def with_lora(torch, model, **options):
    peft = require("peft")
    torch.manual_seed(1)
    config = peft.LoraConfig(r=8, lora_alpha=16, **{"target_modules": "all-linear"} | options)
    adapted = peft.get_peft_model(model, config).train()
    for name, one in adapted.named_parameters():
        if "lora_A" in name or "lora_B" in name:
            one.data = (0.05 * torch.randn(one.shape)).bfloat16().to(one)
    return adapted


@pytest.mark.parametrize("adapts_first", [False, True])
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {}),
        ("qwen3", {"target_modules": ["q_proj", "v_proj"]}),
        ("bert", {"target_modules": ["query", "dense"]}),
    ],
)
def test_lora_has_the_stock_gradients(torch, small, device, family, options, adapts_first):
    sizes = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0} if family == "bert" else {}
    exact, batch = small.made(family, device, **sizes), batch_of(small, device)

    def run(model):
        is_stock = not hasattr(model, "peft_config")
        return gradients_of(torch, with_lora(torch, copy.deepcopy(model), **options) if is_stock else model, batch)

    compare(
        torch,
        exact,
        run,
        lambda one: accelerated(with_lora(torch, copy.deepcopy(one), **options) if adapts_first else one),
    )


def test_lora_on_quantised_weights(torch, small, device):
    exact = small.made("qwen2", device)
    ours = accelerated(copy.deepcopy(exact).bfloat16() if device == "cuda" else exact, weights="int4")
    exact.load_state_dict(ours.state_dict())
    batch = batch_of(small, device)
    compare(
        torch, exact, lambda model: gradients_of(torch, with_lora(torch, copy.deepcopy(model)), batch), lambda _: ours
    )


def test_adapters_that_are_disabled_merged_or_of_another_kind(torch, small, device):
    exact, tokens = small.made("llama", device), batch_of(small, device)["input_ids"]

    @torch.no_grad()
    def run(model):
        adapted = with_lora(torch, copy.deepcopy(model)).eval()
        results = [adapted(tokens).logits]
        with adapted.disable_adapter():
            results.append(adapted(tokens).logits)
        adapted.merge_adapter()
        return torch.cat([*results, adapted(tokens).logits])

    compare(torch, exact, run)
    with pytest.warns(UserWarning, match="a variant of LoRA"):
        with_lora(torch, accelerated(exact.bfloat16() if device == "cuda" else exact), use_dora=True)(tokens)


def test_a_compiled_model_trains(torch, small, device):
    exact, batch = steady(small.made("qwen3_moe", device)), batch_of(small, device)
    del batch["attention_mask"]
    backend = "inductor" if device == "cuda" else "aot_eager"
    torch._dynamo.reset()
    compare(
        torch,
        exact,
        lambda model: gradients_of(torch, model, batch | {"use_cache": False}),
        lambda model: torch.compile(accelerated(model), backend=backend, fullgraph=True),
    )


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["qwen3", "gemma3_text", "gpt_oss", "deepseek_v3"])
def test_a_model_of_f32_trains_under_autocast(torch, family):
    require("transformers")
    small = importlib.import_module("small_models")
    exact, batch = steady(small.made(family, "cuda")), batch_of(small, "cuda")
    wanted = gradients_of(torch, exact, batch)
    with torch.autocast("cuda", torch.bfloat16):
        stock, ours = (gradients_of(torch, model, batch) for model in (exact, accelerated(exact)))
    assert (ours - wanted).norm() < 2 * (stock - wanted).norm()


@pytest.mark.gpu
def test_over_200_steps_the_loss_follows_stocks(torch):
    require("transformers")
    small = importlib.import_module("small_models")
    stock = small.made("llama", "cuda", initializer_range=0.02).bfloat16().train()
    likely = torch.randn(96, 96, device="cuda").mul(3).softmax(-1)
    chain = [torch.randint(96, (200 * 16,), device="cuda")]
    for _ in range(127):
        chain.append(likely[chain[-1]].multinomial(1)[:, 0])

    def losses_of(model):
        optimizer, losses = torch.optim.AdamW(model.parameters(), 1e-3), []
        for tokens in torch.stack(chain, 1).split(16):
            losses.append(model(tokens, labels=tokens).loss)
            losses[-1].backward()
            optimizer.step()
            optimizer.zero_grad()
        return torch.stack(losses).detach()

    ours, theirs = losses_of(accelerated(stock)), losses_of(stock)
    print(
        f"from {theirs[0]:.4f} to {theirs[-1]:.4f} and {ours[-1]:.4f}; at most {(ours - theirs).abs().max():.4f} apart"
    )
    assert theirs[-1] < 0.5 * theirs[0]
    assert (ours - theirs).abs().max() < 0.01 * theirs[-1]
