"""Whole layers of experts from Python, beside a plain loop over the experts in f64."""

import pytest

import tilemint

gpu = pytest.mark.gpu


def error(got, wanted):
    return float((got.double() - wanted).norm() / wanted.norm())


def normal(torch, *shape, scale=1.0):
    return (torch.randn(shape, device="cuda") * scale).bfloat16()


def layer(torch, experts, hidden, intermediate):
    up, gate = normal(torch, 2, experts, intermediate, hidden, scale=hidden**-0.5)
    return up, gate, normal(torch, experts, hidden, intermediate, scale=intermediate**-0.5)


def swiglu(up, gate, down):
    return lambda e, x: (x @ up[e].double().T * (g := x @ gate[e].double().T) * g.sigmoid()) @ down[e].double().T


def mixed(x, ids, weights, expert, local):
    shares = ((weights * (ids == e)).sum(1, keepdim=True) * expert(i, x.double()) for i, e in enumerate(local))
    return sum(shares)


@gpu
@pytest.mark.parametrize("tokens", [1, 64, 65, 3000])
def test_qwen_gives_the_same_bits_from_logits_from_a_graph_and_for_any_order_of_tokens(torch, tokens):
    x, logits = normal(torch, tokens, 256), torch.randn(tokens, 24, device="cuda")
    up, gate, down = layer(torch, 24, 256, 96)
    weights, ids = logits.double().softmax(1).topk(4)
    weights /= weights.sum(1, keepdim=True)
    wanted = mixed(x, ids, weights, swiglu(up, gate, down), range(24))
    out = tilemint.moe(x, logits, up, down, gate=gate, top_k=4)
    assert error(out, wanted) < 2**-7
    assert error(tilemint.moe(x, weights.float(), up, down, gate=gate, expert_ids=ids, residual=x), wanted + x) < 2**-7
    assert torch.equal(tilemint.moe(x.flip(0), logits.flip(0), up, down, gate=gate, top_k=4).flip(0), out)
    graph, later = torch.cuda.CUDAGraph(), torch.zeros_like(logits)
    with torch.cuda.graph(graph):
        replayed = tilemint.moe(x, later, up, down, gate=gate, top_k=4)
    later.copy_(logits)
    graph.replay()
    assert torch.equal(replayed, out)
    assert torch.equal(tilemint.moe(x, logits, up, down, gate=gate, top_k=4, out=x), out)


@gpu
@pytest.mark.parametrize("stored", ["rows", "columns", "mxfp4"])
def test_gpt_oss_takes_its_interleaved_weights_as_they_are(torch, stored):
    x, logits = normal(torch, 100, 288), torch.randn(100, 8, device="cuda")
    both, down = normal(torch, 8, 320, 288, scale=0.4), normal(torch, 8, 288, 160, scale=0.01)
    bias, down_bias = normal(torch, 8, 320), normal(torch, 8, 288)
    given = [w.mT.contiguous().mT if stored == "columns" else w for w in (both, down)]
    if stored == "mxfp4":
        given = [tilemint.quantize_weights(w, "mxfp4") for w in given]
        both, down = (w.dequantize() for w in given)

    def expert(e, rows):
        halves = rows @ both[e].double().T + bias[e]
        gate, up = halves[:, 0::2].clamp(max=7), halves[:, 1::2].clamp(-7, 7)
        return ((up + 1) * gate * (1.702 * gate).sigmoid()) @ down[e].double().T + down_bias[e]

    top, ids = logits.double().topk(4)
    options = {"top_k": 4, "interleaved": True, "up_bias": bias, "down_bias": down_bias}
    options |= {"gate_limit": 7.0, "gate_alpha": 1.702, "up_offset": 1.0}
    assert error(tilemint.moe(x, logits, *given, **options), mixed(x, ids, top.softmax(1), expert, range(8))) < 2**-7
    assert tilemint.prepare_moe(x, logits, *given, **options) < 400 * (288 + 160) * 2 + 16384  # no copy of the weights


@gpu
@pytest.mark.parametrize("fp8", [False, True])
def test_the_shares_of_deepseek_add_up_to_the_whole_layer(torch, fp8):
    x, logits, bias = normal(torch, 77, 256), torch.randn(77, 32, device="cuda"), torch.randn(32, device="cuda") / 8
    weights = dict(zip(("up", "gate", "down"), layer(torch, 32, 256, 128), strict=True))
    scores = logits.double().sigmoid()
    keys = (scores + bias).view(77, 4, 8)
    dropped = keys.topk(2).values.sum(2).topk(2, largest=False).indices
    ids = keys.scatter(1, dropped[..., None].expand(-1, -1, 8), -9).view(77, 32).topk(6).indices
    chosen = scores.gather(1, ids)
    wanted = mixed(x, ids, 2.5 * chosen / chosen.sum(1, keepdim=True), swiglu(*weights.values()), range(32))
    for name in list(weights) if fp8 else ():
        weights[name], weights[f"{name}_scale"] = tilemint.quantize(weights[name], "128x128")
    options = {"top_k": 6, "scoring": "sigmoid", "router_bias": bias, "groups": 4, "top_groups": 2, "routed_scale": 2.5}
    total = None
    for first in range(0, 32, 8):
        own = {name: w[first : first + 8] for name, w in weights.items()}
        total = tilemint.moe(x, logits, **own, **options, first_expert=first, residual=total, out_dtype=torch.float32)
    assert error(total, wanted) < (0.08 if fp8 else 2**-7)


@gpu
def test_an_expert_that_does_not_exist_gives_its_token_nan_and_an_error(torch):
    x, (up, gate, down) = normal(torch, 3, 64), layer(torch, 4, 64, 32)
    ids = torch.tensor([[0, -1], [1, 4], [-1, -1]], device="cuda")
    out = tilemint.moe(x, torch.ones(3, 2, device="cuda"), up, down, gate=gate, expert_ids=ids).cpu()
    assert (out.isnan().all(1).tolist(), bool(out[0].any()), bool(out[2].any())) == ([False, True, False], True, False)
    with pytest.raises(tilemint.InvalidArgumentError, match=r"expert_ids\[1\] listed expert 4"):
        tilemint.softmax(x)


@pytest.mark.mock_driver
def test_wrong_layers_are_named():
    def made(*shape, dtype="bf16"):
        return tilemint.Buffer(shape, dtype)

    good = {"x": made(5, 64), "router_logits": made(5, 8), "up": made(8, 32, 64), "down": made(8, 64, 32), "top_k": 2}
    tilemint.moe(**good)
    for words, change in {
        "top_k is missing": {"top_k": None},
        "top_k is 9, but may be 1 to 8": {"top_k": 9},
        "up is 8x64x32, but must be 8x32x64": {"up": made(8, 64, 32)},
        "give first_expert": {"router_logits": made(5, 16)},
        "first_expert is 9": {"router_logits": made(5, 16), "first_expert": 9},
        "may be of 1 to all 4": {"router_logits": made(5, 4)},
        "must divide the 8 experts": {"groups": 3, "top_groups": 1},
        "top_k is 3, but may be 1 to 2": {"groups": 4, "top_groups": 1, "top_k": 3},
        "2 x intermediate": {"interleaved": True},
        "up_scale is needed if up is of e4m3": {
            "up": made(8, 32, 64, dtype="e4m3"),
            "down": made(8, 64, 32, dtype="e4m3"),
        },
        "for a gate with silu": {"gate_limit": 7.0},
        "gate is f16.*down_bias is 64": {"gate": made(8, 32, 64, dtype="f16"), "down_bias": made(64)},
        "without .mT": {"down": tilemint.quantize_weights(good["down"], "int4").mT},
    }.items():
        with pytest.raises(tilemint.InvalidArgumentError, match=words):
            tilemint.moe(**good | change)
