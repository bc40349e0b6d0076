"""A program that runs accelerated models on the mock driver, where calls are checked and compiled but write nothing."""

import random
import warnings

import torch
from transformers import AutoModelForSequenceClassification, DynamicCache, StaticCache

import small_models
import tilemint
import torch_on_mock_driver  # noqa: F401
from tilemint.transformers import _obstacles, accelerate, warm_up


def serve(model, batch, length, padding, cache):
    tokens, mask = torch.ones(batch, length + 3, dtype=torch.long), torch.ones(batch, length + 3)
    mask[0, {"none": slice(0), "left": 0, "gaps": length}[padding]] = 0
    for first, end in zip((0, length, length + 1), (length, length + 1, length + 3), strict=True):
        model(tokens[:, first:end], attention_mask=mask[:, :end], past_key_values=cache, logits_to_keep=1)


def check_that_no_family_needs_a_repacking():
    for family in small_models.FAMILIES:
        model = accelerate(small_models.made(family).bfloat16())
        with tilemint.dry_run() as lines:
            model(torch.ones(2, 9, dtype=torch.long), attention_mask=torch.ones(2, 9).tril(7), use_cache=False)
            for cache in (DynamicCache(config=model.config), StaticCache(model.config, 64)) if family != "bert" else ():
                serve(model, 2, 30, "left", cache)
        assert any(line.startswith("attention") for line in lines), family
        assert not [line for line in lines if "unaligned=" in line and "n=4 " not in line], (family, lines)
    assert tilemint.counters().compiles == 0


def check_that_packed_weights_are_taken():
    for family, weights in (("qwen2", "int4"), ("deepseek_v3", "int4"), ("gpt_oss", "mxfp4")):
        model = accelerate(small_models.made(family).bfloat16(), weights=weights)
        with tilemint.dry_run() as lines:
            serve(model, 2, 30, "none", DynamicCache())
        assert any(
            f"weights={weights}" in line for line in lines if line.startswith("moe" if "_" in family else "gemm")
        )


def check_that_nothing_compiles_after_a_warm_up():
    model, choose = accelerate(small_models.made("qwen3", num_hidden_layers=1).bfloat16()), random.Random(1)
    warm_up(model, max_batch=4, max_length=200)
    before = tilemint.counters()
    for _ in range(40):
        padding = choose.choice(["none", "left", "gaps"])
        serve(model, choose.randint(1, 4), choose.randint(1, 197), padding, DynamicCache(config=model.config))
    classifier = AutoModelForSequenceClassification.from_config(model.config).bfloat16().eval()
    classifier.config.pad_token_id = None  # so it refuses a batch
    warm_up(accelerate(classifier), max_batch=4, max_length=200)
    assert tilemint.counters() == before, (before, tilemint.counters())


if __name__ == "__main__":
    warnings.filterwarnings("error", "tilemint")
    _obstacles.is_on_gpu = lambda _: True
    with torch.no_grad():
        check_that_no_family_needs_a_repacking()
        check_that_packed_weights_are_taken()
        check_that_nothing_compiles_after_a_warm_up()
