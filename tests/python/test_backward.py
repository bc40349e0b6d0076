"""The gradients of the products, the experts, the row operations and the losses, against f64."""

import functools
import importlib
import itertools
import random

import pytest

import tilemint

pytestmark = pytest.mark.gpu


@pytest.fixture
def g(torch):
    return importlib.import_module("gradients")


@pytest.fixture
def plain(torch):
    return importlib.import_module("operators_on_cpu")


PRODUCTS = [
    ({"a": "mk", "b": "kn"}, {}),
    ({"a": "mk", "b": "kn", "bias": "n", "residual": "mn"}, {"activation": "gelu", "alpha": 0.5}),
    ({"a": "23mk", "b": "kn", "gate": "kn", "gate_bias": "n", "norm_weight": "k"}, {"activation": "silu"}),
    ({"a": "2mk", "b": "2kn", "c": "2m1", "bias": "21n"}, {"beta": -2.0, "activation": "gelu_tanh"}),
    ({"a": "mk", "b": "3kn", "norm_weight": "k", "residual": "n"}, {"norm_zero_centered": True}),
    ({"a": "21mk", "b": "3kn", "bias": "311", "c": "1"}, {"beta": 1.0}),
]


def tensors_of(g, shapes, sizes, dtype):
    """The matrices of weights are column-major, as those of a linear layer are."""
    tensors = {}
    for name, letters in shapes.items():
        tensor = g.normal(*(sizes[one] if one in sizes else int(one) for one in letters), dtype=dtype)
        is_weight = name in ("b", "gate")
        tensors[name] = (tensor / max(sizes["k"], 1) ** 0.5).mT.contiguous().mT if is_weight else tensor
    return tensors


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize(("shapes", "options"), PRODUCTS)
def test_gemm(torch, g, plain, shapes, options, dtype):
    dtype = getattr(torch, dtype)
    for m, n, k in ((300, 136, 72), (33, 21, 45)) if dtype == torch.bfloat16 else ((70, 24, 40),):
        inputs = tensors_of(g, shapes, {"m": m, "n": n, "k": k}, dtype)
        ours, exact = (functools.partial(call, **options) for call in (tilemint.gemm, plain.gemm))
        found = g.check(ours, exact, inputs, 3 * g.rounding_of(dtype), floor=0.1)
        assert found["b"].stride() == inputs["b"].stride()
        # The direct call computes again what autograd keeps.
        grad_out, names = torch.ones_like(ours(**inputs)), list(inputs)
        kept = g.check(ours, exact, inputs, 1, incoming=lambda out: out.new_ones(()).expand_as(out))
        for name, got in zip(names, tilemint.gemm_backward(grad_out, **inputs, **options, wrt=names), strict=True):
            g.assert_near(name, got, kept[name].double(), 3 * g.rounding_of(dtype), floor=0.1)


@pytest.mark.parametrize("sizes", [(0, 8, 8), (8, 0, 8), (8, 8, 0), (5000, 8, 8)])
def test_gemm_of_empty_and_of_long_extents(torch, g, plain, sizes):
    shapes = {"a": "2mk", "b": "kn", "bias": "n"}
    inputs = tensors_of(g, shapes, dict(zip("mnk", sizes, strict=True)), torch.float32)
    ours, exact = (functools.partial(call, activation="relu") for call in (tilemint.gemm, plain.gemm))
    g.check(ours, exact, inputs, 1e-5, floor=0.1)


@pytest.mark.parametrize("weights", ["int4", "nvfp4", "fp8"])
def test_a_frozen_packed_weight_passes_the_gradient_on(torch, g, plain, weights):
    up, gate = (tilemint.quantize_weights(g.normal(192, 256, scale=0.06), weights) for _ in range(2))
    exact_up, exact_gate = (one.dequantize(torch.float32).double().T for one in (up, gate))
    g.check(
        lambda a, bias: tilemint.gemm(a, up.T, gate=gate.T, bias=bias, activation="silu"),
        lambda a, bias: plain.gemm(a, exact_up, gate=exact_gate, bias=bias, activation="silu"),
        {"a": g.normal(2, 50, 256), "bias": g.normal(192)},
        2**-6,
    )


@pytest.mark.parametrize(
    ("shapes", "options", "dtype", "sizes"),
    [
        ({}, {}, "bfloat16", (136, 264)),
        (
            {"gate": "5kn", "bias": "51n", "residual": "mn"},
            {"activation": "silu", "alpha": 2.0},
            "bfloat16",
            (136, 264),
        ),
        ({"bias": "n", "c": "5m1"}, {"beta": 1.0}, "float16", (21, 45)),
        ({"bias": "m1"}, {}, "float32", (24, 40)),
        ({}, {}, "float64", (24, 40)),
    ],
)
def test_grouped_gemm_with_empty_groups_and_rows_in_none(torch, g, plain, shapes, options, dtype, sizes):
    dtype, ends = getattr(torch, dtype), [2, 2, 203, 204, 204, 330]
    inputs = tensors_of(g, {"a": "mk", "b": "5kn"} | shapes, {"m": 333, "n": sizes[0], "k": sizes[1]}, dtype)
    inputs["a"][:2] = inputs["a"][330:] = torch.nan

    def exact(**given):
        rows = torch.arange(333)[:, None]
        own = torch.stack([(rows >= first) & (rows < end) for first, end in itertools.pairwise(ends)])
        return (plain.gemm(**given, **options) * own).sum(0)

    ours = functools.partial(tilemint.grouped_gemm, offsets=g.integers(ends), **options)
    g.check(ours, exact, inputs, 3 * g.rounding_of(dtype))


EXPERTS = [
    ("gate residual", {"top_k": 3}),
    ("down_bias", {"top_k": 2, "renormalize": False, "activation": "gelu", "routed_scale": 1.5}),
    ("gate part", {"top_k": 4, "scoring": "sigmoid", "groups": 4, "top_groups": 2, "routed_scale": 2.5}),
    ("up_bias down_bias", {"top_k": 2, "interleaved": True, "gate_limit": 9.0, "gate_alpha": 1.7, "up_offset": 1.0}),
    ("gate ids", {}),
]


@pytest.mark.parametrize(("features", "options"), EXPERTS)
@pytest.mark.parametrize(("tokens", "hidden", "inner"), [(2100, 136, 264), (5, 44, 20)])
def test_moe(torch, g, plain, features, options, tokens, hidden, inner):
    local, rows = 7 if "part" in features else 12, inner * (2 if "interleaved" in options else 1)
    inputs = {"x": g.normal(tokens, hidden), "router_logits": g.normal(tokens, 12, dtype=torch.float32)}
    inputs |= {"up": g.normal(local, rows, hidden, scale=0.1), "down": g.normal(local, inner, hidden, scale=0.1).mT}
    more = {"gate": (local, rows, hidden), "up_bias": (local, rows), "down_bias": (local, hidden)}
    more["residual"] = (tokens, hidden)
    inputs |= {name: g.normal(*shape, scale=0.1) for name, shape in more.items() if name in features.split()}
    if "part" in features:
        options = options | {"first_expert": 3, "router_bias": g.normal(12, dtype=torch.float32, scale=0.1)}
    if "ids" in features:
        options = {"expert_ids": torch.randint(-1, 11, (tokens, 12), device=g.DEVICE)}

    def exact(router_logits, **given):
        return plain.moe(weights=router_logits, **given, **options)

    ours = functools.partial(tilemint.moe, **options)
    first, again = (g.check(ours, exact, inputs, 2**-6, incoming=lambda _: inputs["x"].flip(0)) for _ in range(2))
    assert all(torch.equal(first[name], again[name]) for name in first)


def test_frozen_quantised_experts_pass_the_gradient_on(torch, g, plain):
    inputs = {"x": g.normal(70, 256), "logits": g.normal(70, 4, dtype=torch.float32)}
    weights = g.normal(4, 128, 256, scale=0.06), g.normal(4, 256, 128, scale=0.06)
    packed = [tilemint.quantize_weights(one, "int4") for one in weights]
    narrow = [(one * 64).to(torch.float8_e4m3fn) for one in weights]
    scales = [torch.full((4, *(n // 128 for n in one.shape[1:])), 1 / 64, device=g.DEVICE) for one in weights]
    for given, values, options, limit in (
        (packed, [one.dequantize(torch.float32).double() for one in packed], {}, 2**-6),
        (narrow, [one.double() / 64 for one in narrow], {"up_scale": scales[0], "down_scale": scales[1]}, 2**-3),
    ):
        g.check(
            lambda x, logits, given=given, options=options: tilemint.moe(x, logits, *given, top_k=2, **options),
            lambda x, logits, values=values: plain.moe(x, logits, *values, top_k=2),
            inputs,
            limit,
        )


@pytest.mark.parametrize(
    ("cols", "dtype"),
    [*((cols, "bfloat16") for cols in (64, 769, 4096, 5120, 20000, 70000)), (1000, "float32"), (3000, "float64")],
)
def test_the_norms_and_softmax(torch, g, plain, cols, dtype):
    dtype, draw = getattr(torch, dtype), random.Random(cols)
    limit = 2 * g.rounding_of(dtype)
    for shape in ((draw.randint(300, 900),), (3, 4, 5), (0,)):
        x = g.normal(*shape[::-1], cols, dtype=dtype).permute(*range(len(shape))[::-1], -1)
        inputs = {"x": x + 3, "weight": g.normal(cols, dtype=dtype)}
        g.check(tilemint.layer_norm, plain.layer_norm, inputs | {"bias": inputs["weight"]}, limit)
        g.check(tilemint.softmax, lambda x: x.softmax(-1), {"x": x}, 2 * limit)
        g.check(tilemint.rms_norm, lambda x: plain.rms_norm(x, torch.ones(cols).double()), {"x": x}, limit)
        ours, exact = (functools.partial(one, zero_centered=True) for one in (tilemint.rms_norm, plain.add_rms_norm))
        g.check(ours, exact, inputs | {"residual": x.contiguous()}, limit)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope(torch, g, interleaved):
    cos, sin = g.normal(2, 50, 24, dtype=torch.float32)
    positions = torch.randint(50, (2, 33), device=g.DEVICE)

    def exact(x):
        first, second = (x[..., 0:48:2], x[..., 1:48:2]) if interleaved else x[..., :48].chunk(2, -1)
        c, s = cos[positions][:, None], sin[positions][:, None]
        turned = torch.stack([first * c - second * s, second * c + first * s], -1 if interleaved else -2)
        return torch.cat([turned.flatten(-2), x[..., 48:]], -1)

    ours = functools.partial(tilemint.rope, cos=cos, sin=sin, positions=positions, interleaved=interleaved)
    g.check(ours, exact, {"x": g.normal(2, 33, 3, 64).transpose(1, 2)}, 2**-8)


def exact_loss(torch, logits, targets, soft_cap=None, **options):
    logits = soft_cap * (logits / soft_cap).tanh() if soft_cap else logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, -2), targets.flatten().long(), **options)
    return loss.view(targets.shape) if loss.dim() else loss


LOSSES = [{}, {"reduction": "none", "soft_cap": 5.0}, {"reduction": "sum", "ignore_index": 1}]


def targets_for(torch, g, shape, classes, options):
    targets = torch.randint(classes, shape, device=g.DEVICE)
    targets[..., 1::3] = options.get("ignore_index", -100)
    return targets


@pytest.mark.parametrize("options", LOSSES)
@pytest.mark.parametrize(
    ("classes", "dtype"), [(10, "float32"), (4096, "float16"), (50257, "bfloat16"), (262144, "bfloat16")]
)
def test_cross_entropy(torch, g, options, classes, dtype):
    logits = g.normal(3, 21, classes, dtype=getattr(torch, dtype), scale=3)
    logits[..., 1] = -torch.inf if "ignore_index" in options else 0
    targets = targets_for(torch, g, (3, 21), classes, options)
    for own, wanted in ((logits, targets), (logits[:, :-1], targets[:, 1:])):
        ours = functools.partial(tilemint.cross_entropy, targets=wanted, **options)
        exact = functools.partial(exact_loss, torch, targets=wanted, **options)
        g.check(
            ours, exact, {"logits": own}, 2 * g.rounding_of(own.dtype), incoming=lambda out: torch.rand_like(out) + 1
        )
        g.assert_near("the loss", ours(own), exact(own.double()), 1e-5)


def test_a_target_that_is_no_class_gives_nan_and_an_error(torch, g):
    logits = g.normal(4, 10, dtype=torch.float32)
    losses = tilemint.cross_entropy(logits, g.integers([0, 10, -100, 9], torch.int64), reduction="none")
    assert losses.isnan().tolist() == [False, True, False, False]
    with pytest.raises(tilemint.InvalidArgumentError, match="target 1 was 10"):
        tilemint.softmax(logits)


@pytest.mark.parametrize("rows", [0, 4])
def test_with_no_row_that_counts_a_mean_is_nan_and_its_gradient_zero(torch, g, rows):
    x, weight = g.normal(rows, 64).requires_grad_(), g.normal(4096, 64).requires_grad_()
    targets = torch.full((rows,), -100, device=g.DEVICE)
    loss = tilemint.linear_cross_entropy(x, weight, targets)
    assert loss.isnan()
    assert not any(one.any() for one in torch.autograd.grad(loss, (x, weight)))
    assert tilemint.linear_cross_entropy(x, weight, targets, reduction="sum") == 0


@pytest.mark.parametrize("options", LOSSES)
@pytest.mark.parametrize(
    ("classes", "dtype", "frozen"), [(4096, "bfloat16", ()), (4096, "float16", ()), (50257, "bfloat16", ["weight"])]
)
def test_linear_cross_entropy(torch, g, options, classes, dtype, frozen):
    dtype, targets = getattr(torch, dtype), targets_for(torch, g, (3, 400), classes, options)
    inputs = {"x": g.normal(3, 401, 64, dtype=dtype)[:, :-1], "weight": g.normal(classes, 64, dtype=dtype, scale=0.2)}
    g.check(
        functools.partial(tilemint.linear_cross_entropy, targets=targets, **options),
        lambda x, weight: exact_loss(torch, x @ weight.T, targets, **options),
        inputs,
        3 * g.rounding_of(dtype),
        frozen=frozen,
        incoming=lambda out: torch.rand_like(out) + (3 if options else 3000),
    )


def test_linear_cross_entropy_holds_a_quarter_of_the_logits_and_can_go_backward_twice(torch, g):
    leaves = g.normal(4096, 64).requires_grad_(), g.normal(32768, 64, scale=0.2).requires_grad_()
    targets = torch.randint(32768, (4096,), device=g.DEVICE)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    loss = 2 * tilemint.linear_cross_entropy(*leaves, targets)
    first = torch.autograd.grad(loss, leaves, retain_graph=True)
    assert torch.cuda.max_memory_allocated() - before < 0.33 * 2 * 4096 * 32768
    assert all(map(torch.equal, first, torch.autograd.grad(loss, leaves)))
