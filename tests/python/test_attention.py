"""Attention from PyTorch and CuPy."""

import itertools
import math

import pytest

import tilemint

pytestmark = pytest.mark.gpu


def normal(torch, *shape, dtype="bfloat16"):
    return torch.randn(*shape, device="cuda", dtype=getattr(torch, dtype))


def numbers(torch, values):
    return torch.tensor(values, device="cuda", dtype=torch.int32)


def exact(torch, q, k, v, causal=False, change=lambda scores, distance: scores):
    """In fp64: the result, and the log-sum-exp."""
    k, v = (x.double().repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    queries, keys = q.shape[-2], k.shape[-2]
    distance = torch.arange(keys - queries, keys, device="cuda")[:, None] - torch.arange(keys, device="cuda")
    scores = change(q.double() @ k.mT / math.sqrt(q.shape[-1]), distance)
    if causal:
        scores = scores.masked_fill(distance < 0, -math.inf)
    return scores.softmax(-1).nan_to_num() @ v, scores.logsumexp(-1)


def assert_near(out, reference):
    assert (out - reference).norm() <= 2**-8 * reference.norm()


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(
    ("heads", "kv_heads", "queries", "keys", "dim", "causal", "spread"),
    [
        (16, 16, 2048, 2048, 64, False, 1),
        (16, 4, 1999, 1999, 128, True, 1),
        (16, 4, 1999, 1999, 128, True, 4),
        (8, 8, 777, 3000, 256, False, 2),
        (12, 12, 197, 197, 72, False, 8),
        (32, 8, 1, 9000, 128, False, 3),
    ],
)
def test_errors_are_at_most_twice_those_of_pytorchs_flash_kernel(
    torch, dtype, heads, kv_heads, queries, keys, dim, causal, spread
):
    from torch.nn.attention import SDPBackend, sdpa_kernel

    q = spread * normal(torch, 2, queries, heads, dim, dtype=dtype).transpose(1, 2)
    k, v = (normal(torch, 2, kv_heads, keys, dim, dtype=dtype) for _ in range(2))
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        flash = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)
    reference, _ = exact(torch, q, k, v, causal)
    ours, theirs = (x - reference for x in (tilemint.attention(q, k, v, causal), flash))
    print(f"over flash: {ours.norm() / theirs.norm():.2f} in norm, {ours.abs().max() / theirs.abs().max():.2f} at most")
    assert ours.norm() <= 2 * theirs.norm()
    assert ours.abs().max() <= 2 * theirs.abs().max()


def test_every_option_reaches_the_kernel(torch):
    q, k, v = normal(torch, 2, 4, 90, 64), normal(torch, 2, 2, 300, 64), normal(torch, 2, 2, 300, 64)
    slopes = torch.rand(4, device="cuda") / 8
    scoring = tilemint.Scoring("score - slopes[head] * (query + 210 - key)", "key % gap != 0", ["slopes", "gap"])
    options = {"window": 100, "soft_cap": 3, "scoring": scoring, "extras": {"gap": 7, "slopes": slopes}}
    out, lse = tilemint.attention(q, k, v, True, 0.25, out_dtype=torch.float32, return_lse=True, **options)

    def change(scores, distance):
        hidden = (distance >= 100) | (torch.arange(300, device="cuda") % 7 == 0)
        return (3 * torch.tanh(2 * scores / 3) - slopes[:, None, None] * distance).masked_fill(hidden, -math.inf)

    reference, logs = exact(torch, q, k, v, True, change)
    assert out.dtype == lse.dtype == torch.float32
    assert_near(out, reference)
    assert (lse - logs).abs().max() < 3 * 2**-10


@pytest.mark.parametrize("shape", [(2, 1, 1, 300), (90, 300), (2, 4, 90, 300)])
@pytest.mark.parametrize("additive", [False, True])
def test_a_mask_and_the_top_left_alignment_are_pytorchs(torch, shape, additive):
    q, k, v = normal(torch, 2, 4, 90, 64), normal(torch, 2, 4, 300, 64), normal(torch, 2, 4, 300, 40)
    mask = normal(torch, *shape) if additive else normal(torch, *shape) > 0
    attend, doubles = torch.nn.functional.scaled_dot_product_attention, [x.double() for x in (q, k, v)]
    assert_near(tilemint.attention(q, k, v, mask=mask), attend(*doubles, mask.double() if additive else mask))
    assert_near(tilemint.attention(q, k, v, True, alignment="top_left"), attend(*doubles, is_causal=True))


@pytest.mark.parametrize("fp8_queries", [False, True])
def test_tokens_scattered_into_an_fp8_cache_stay_accurate_over_a_long_context(torch, fp8_queries):
    count, fp8 = 100_000, torch.float8_e4m3fn
    k, v = normal(torch, count, 2, 128), 1 + normal(torch, count, 2, 128)  # no sum of these values cancels
    caches = torch.zeros(2, count, 2, 1, 128, device="cuda", dtype=fp8)
    slots, scales = torch.randperm(count, device="cuda"), torch.tensor([0.25, 0.5], device="cuda")
    tilemint.scatter_kv(k, v, *caches, slots, k_scale=scales, v_scale=0.125)
    keys, values = (cache.float()[slots, :, 0] for cache in caches)
    assert torch.equal(keys, (k / scales[:, None]).to(fp8).float())
    assert torch.equal(values, (v * 8).to(fp8).float())

    q = normal(torch, 1, 8, 3, 128)
    q = q.to(fp8) if fp8_queries else q
    paging = {"key_lengths": numbers(torch, [count]), "page_table": slots.int()[None]}
    out = tilemint.attention(q, *caches, k_scale=scales, v_scale=0.125, **paging)
    assert_near(out, exact(torch, q, *(x.transpose(0, 1)[None] for x in (keys * scales[:, None], values / 8)))[0])


def test_ragged_sequences_attend_to_themselves_alone(torch):
    bounds = [0, 130, 130, 131, 700]
    q, k, v = normal(torch, 700, 3, 4, 64).unbind(1)
    offsets = numbers(torch, bounds)
    out = tilemint.attention(q, k, v, causal=True, query_offsets=offsets, key_offsets=offsets)
    for first, end in itertools.pairwise(bounds):
        own = (x[first:end].transpose(0, 1) for x in (q, k, v))
        assert_near(out[first:end].transpose(0, 1), exact(torch, *own, True)[0])


def test_a_captured_step_decodes_token_after_token(torch):
    q, k, v = normal(torch, 2, 8, 40, 128), normal(torch, 2, 2, 40, 128), normal(torch, 2, 2, 40, 128)
    caches = torch.full((2, 9, 16, 2, 128), math.nan, device="cuda", dtype=torch.bfloat16).transpose(2, 3)
    table, lengths = numbers(torch, [[7, 0, 3], [2, 8, 5]]), numbers(torch, [0, 0])
    step = [x[:, :, :1].clone() for x in (q, k, v)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        lengths += 1
        tilemint.append_kv(*step[1:], *caches, lengths, page_table=table)
        out = tilemint.attention(step[0], *caches, key_lengths=lengths, page_table=table)
    outs = []
    for token in range(40):
        for to, whole in zip(step, (q, k, v), strict=True):
            to.copy_(whole[:, :, token : token + 1])
        graph.replay()
        outs.append(out.clone())
    assert_near(torch.cat(outs, 2), exact(torch, q, k, v, True)[0])


def test_halves_of_the_keys_and_empty_parts_merge_into_the_whole(torch):
    q, k, v = (normal(torch, 1, 4, 200, 64) for _ in range(3))
    halves = [
        tilemint.attention(q, *own, out_dtype=torch.float32, return_lse=True)
        for own in zip(k.chunk(2, 2), v.chunk(2, 2), strict=True)
    ]
    halves += [(math.nan * halves[0][0], torch.full_like(halves[0][1], mark)) for mark in (-math.inf, math.inf)]
    out, lse = tilemint.merge_attention(*map(torch.stack, zip(*halves, strict=True)), return_lse=True)
    reference, logs = exact(torch, q, k, v)
    assert_near(out, reference)
    assert (lse - logs).abs().max() < 1e-5


def test_prepare_gives_the_scratch_that_a_call_needs(torch):
    q, k = normal(torch, 1, 8, 1, 128), normal(torch, 1, 2, 20000, 128)
    size = tilemint.prepare_attention(q, k, k)
    scratch = torch.empty(size, device="cuda", dtype=torch.uint8)
    assert torch.equal(tilemint.attention(q, k, k, scratch=scratch), tilemint.attention(q, k, k))
    with pytest.raises(ValueError, match=f"needs {size}"):
        tilemint.attention(q, k, k, scratch=scratch[1:])


def test_bad_options_are_refused_by_name(torch):
    q = normal(torch, 1, 2, 8, 64)
    for options, cause in [
        ({"window": 0}, "window is 0"),
        ({"scoring": "score"}, "must be a tilemint.Scoring"),
        ({"extras": {"s": 1}}, r"\['s'\] were given"),
        ({"key_lengths": torch.ones(1, device="cuda", dtype=torch.int64)}, "key_lengths is i64"),
        ({"key_lengths": torch.ones(1, dtype=torch.int32)}, "key_lengths is not on a CUDA device"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tilemint.attention(q, q, q, **options)


def test_cupy_arrays_work_too(torch, cupy):
    q = normal(torch, 1, 2, 50, 32, dtype="float16")
    torch.cuda.synchronize()
    array = cupy.from_dlpack(q)
    out, lse = tilemint.attention(array, array, array, return_lse=True)
    assert (out.dtype, lse.dtype, lse.shape) == (cupy.float16, cupy.float32, (1, 2, 50))
    assert_near(torch.from_dlpack(out), exact(torch, q, q, q)[0])
