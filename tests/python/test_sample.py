"""Sampling from Python, beside a sort in f64."""

import numpy as np
import pytest

import tilemint

gpu = pytest.mark.gpu


def filtered(torch, logits, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    """The distribution of one row that has no ties."""
    ordered, tokens = (logits.double() / temperature).sort(descending=True)
    masses = ordered[: top_k or None].softmax(0)
    masses = masses * ((masses.cumsum(0) - masses < top_p) & (masses >= min_p * masses[0]))
    return torch.zeros_like(ordered).index_put((tokens[: len(masses)],), masses / masses.sum())


@gpu
@pytest.mark.parametrize("vocab", [50257, 300000])
@pytest.mark.parametrize(
    "filters",
    [{}, {"top_k": 3000}, {"top_p": 0.7}, {"min_p": 0.02}, {"temperature": 1.5, "top_k": 50, "top_p": 0.8}],
    ids=str,
)
def test_frequencies_pass_a_chi_squared_test(torch, vocab, filters):
    torch.manual_seed(vocab)
    logits, counter = 4 * torch.randn(vocab, device="cuda"), torch.zeros(1, dtype=torch.int64, device="cuda")
    tokens = [tilemint.sample(logits.expand(1000, -1), seed=1, counter=counter, **filters) for _ in range(50)]
    seen, wanted = torch.cat(tokens).bincount(minlength=vocab), 50000 * filtered(torch, logits, **filters)
    assert int(counter) == 50
    assert not seen[wanted == 0].any()
    common = wanted >= 8
    statistic = ((seen - wanted)[common] ** 2 / wanted[common]).sum()
    statistic += (seen - wanted)[~common].sum() ** 2 / wanted[~common].sum().clamp(min=8)
    freedom = int(common.sum())
    assert statistic < freedom * (1 - 2 / (9 * freedom) + 4.75 * (2 / (9 * freedom)) ** 0.5) ** 3


@gpu
def test_each_row_has_its_own_settings_and_log_probability(torch):
    logits = torch.randn(3, 7, 32001, device="cuda").bfloat16()[:, -1]
    temperature = torch.tensor([0.0, 1.0, 9.0], device="cuda")
    top_k = torch.tensor([0, 1, 4], dtype=torch.int32, device="cuda")
    tokens, logprobs = tilemint.sample(logits, temperature=temperature, top_k=top_k, return_logprobs=True)
    drawn = logits.gather(1, tokens[:, None])[:, 0]
    assert tokens[0] == logits[0].argmax()
    assert drawn[1] == logits[1].max()
    assert drawn[2] >= logits[2].topk(4).values[-1]
    assert (logprobs - (drawn.double() - logits.double().logsumexp(1))).abs().max() < 1e-5


@gpu
@pytest.mark.parametrize("seed", [None, 3])
def test_a_graph_draws_anew_in_each_replay(torch, seed):
    logits, graph = torch.zeros(8, 9000, device="cuda"), torch.cuda.CUDAGraph()
    counter = None if seed is None else torch.zeros(8, dtype=torch.int64, device="cuda")
    tilemint.prepare_sample(logits)
    with torch.cuda.graph(graph):
        tokens = tilemint.sample(logits, seed=seed, counter=counter)
    drawn = []
    for _ in range(20):
        graph.replay()
        drawn.append(tokens.clone())
    assert len(torch.stack(drawn).unique(dim=0)) == 20


@gpu
def test_a_bad_setting_on_the_device_is_named_by_the_next_call(torch):
    logits = torch.zeros(2, 9, device="cuda")
    assert tilemint.sample(logits, top_p=torch.tensor([0.5, 1.5], device="cuda")).tolist()[1] == -1
    with pytest.raises(tilemint.InvalidArgumentError, match=r"the top_p of row 1 was 1\.5"):
        tilemint.sample(logits)


@pytest.mark.mock_driver
def test_all_settings_and_sizes_share_two_kernels():
    made = tilemint.Buffer
    assert tilemint.sample(made((5, 999), "bf16")).shape == (5,)
    before = tilemint.counters()
    assert tilemint.sample(made((151936,), "bf16"), top_k=-1, top_p=np.float32(0.5), seed=2**64 - 1).shape == ()
    assert tilemint.sample(made((0, 7), "bf16"), temperature=0, top_k=np.int64(3), seed=-1).shape == (0,)
    settings = {"temperature": made((), "f32"), "top_k": made((3,), "i32"), "min_p": made((1,), "f32")}
    state = {"seed": made((3,), "i64"), "counter": made((3,), "i64")}
    tokens, logprobs = tilemint.sample(made((3, 7), "bf16"), return_logprobs=True, **settings, **state)
    assert (tokens.shape, logprobs.shape) == ((3,), (3,))
    assert tilemint.counters().compiles == before.compiles


@pytest.mark.mock_driver
def test_wrong_arguments_are_named():
    made = tilemint.Buffer
    for words, change in {
        r"logits has 3 dimensions.*\[rows, vocab\]": {"logits": made((2, 5, 9), "f32")},
        "the logits are f64": {"logits": made((5, 9), "f64")},
        "a row has 0 logits": {"logits": made((5, 0), "f32")},
        "out must be 5": {"out": made((4,), "i64")},
        "out is f32": {"out_dtype": "f32"},
        "temperature is -1.*top_p is 90.*min_p is nan": {"temperature": -1, "top_p": 90, "min_p": float("nan")},
        "temperature is 1e-50": {"temperature": 1e-50},
        "top_p is bf16": {"top_p": made((5,), "bf16")},
        "top_k is f32, but must be i64 or i32.*shape of top_k is 5x1.*5 rows": {"top_k": made((5, 1), "f32")},
        "shape of seed is 4": {"seed": made((4,), "i64")},
        "counter is i32": {"counter": made((1,), "i32")},
        "top_k is 0.5.*an integer": {"top_k": 0.5},
        "top_p is '0.9'.*a number": {"top_p": "0.9"},
        "seed is True": {"seed": True},
        "shares memory with seed": {"seed": (both := made((5,), "i64")), "counter": both},
    }.items():
        with pytest.raises(tilemint.InvalidArgumentError, match=words):
            tilemint.sample(**{"logits": made((5, 9), "f32")} | change)
