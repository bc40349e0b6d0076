"""Attention's gradients and its dropout, against f64."""

import importlib
import itertools
import random

import pytest

import tilemint

pytestmark = pytest.mark.gpu


@pytest.fixture
def g(torch):
    return importlib.import_module("gradients")


def one_sequence(torch, q, k, v, options, mask=None, sinks=None, slopes=None, padding=0, kept=None):
    """q is [heads, queries, dim], and mask [heads, queries, keys]. Gives out and lse."""
    k, v = (one.repeat_interleave(len(q) // len(one), 0) for one in (k, v))
    scores = q @ k.mT * options.get("scale", q.shape[-1] ** -0.5)
    if cap := options.get("soft_cap"):
        scores = cap * (scores / cap).tanh()
    first = padding if options.get("alignment") == "top_left" else k.shape[1] - q.shape[1]
    positions, keys = torch.arange(q.shape[1])[:, None] + first, torch.arange(k.shape[1])
    ahead, far = keys - positions, 2**30
    seen = (keys >= padding) & (ahead.abs() < options.get("window", far)) & (-ahead < options.get("window_left", far))
    seen &= ahead < (1 if options.get("causal") else options.get("window_right", far))
    if chunk := options.get("chunk"):
        seen &= (keys - padding) // chunk == (positions - padding) // chunk
    if slopes is not None:
        scores = scores - slopes[:, None, None] * ahead.abs()
    if mask is not None and mask.dtype != torch.bool:
        scores, mask = scores + mask.double().nan_to_num(0, 0, 0), mask > -torch.inf
    scores = scores.masked_fill(~(seen if mask is None else seen & mask), -torch.inf)
    sink = torch.full((len(q),), -torch.inf) if sinks is None else sinks
    scores = torch.cat([scores, sink[:, None, None].expand(*scores.shape[:2], 1)], -1)
    is_empty = (scores == -torch.inf).all(-1, keepdim=True)
    scores = scores.masked_fill(is_empty, 0)
    weights = scores.softmax(-1).masked_fill(is_empty, 0)[..., :-1]
    weights = weights if kept is None else weights * kept / (1 - options["dropout"])
    return weights @ v, scores.logsumexp(-1).masked_fill(is_empty[..., 0], -torch.inf)


class Case:
    def __init__(self, torch, g, draw, dims, features):
        self.torch, self.features, self.options = torch, features, {}
        self.dtype = torch.float16 if "f16" in features else torch.bfloat16
        batch, kv_heads = draw.randint(2, 3), draw.randint(1, 3)
        heads = kv_heads * (draw.choice([2, 3, 4]) if "gqa" in features else 1)
        lengths = [draw.choice([draw.randint(1, 70), draw.randint(130, 700)]) for _ in range(2 * batch)]
        self.queries, self.keys = (
            [0, *own[1:]] if name in features else [max(own)] * batch
            for name, own in (("ragged_q", lengths[:batch]), ("ragged_kv", lengths[batch:]))
        )
        if "ragged_kv" in features:
            draw.shuffle(self.keys)
        self.inputs = {"q": self.tensor(g, "query", self.queries, heads, dims[0], "ragged_q" in features)}
        for name, dim in zip("kv", dims, strict=True):
            self.inputs[name] = self.tensor(g, "key", self.keys, kv_heads, dim, "ragged_kv" in features)
        self.padding = [0] * batch
        if "lengths" in features:
            self.keys = [draw.randint(0, count) for count in self.keys]
            self.padding = [draw.randint(0, count) // 2 for count in self.keys]
            self.options |= {"key_lengths": g.integers(self.keys), "left_padding": g.integers(self.padding)}
            for i, name in itertools.product(range(batch), "kv"):
                own = self.rows(self.inputs[name], "key", i)
                own[:, : self.padding[i]] = own[:, self.keys[i] :] = torch.nan
        self.draw_options(g, draw, batch, heads)

    def tensor(self, g, side, counts, heads, dim, is_ragged):
        """Rows that are in no sequence hold NaN."""
        if not is_ragged:
            return g.normal(len(counts), counts[0], heads, dim, dtype=self.dtype).transpose(1, 2)
        self.options[f"{side}_offsets"] = g.integers(list(itertools.accumulate(counts, initial=3)))
        rows = g.normal(sum(counts) + 8, heads, dim, dtype=self.dtype)
        rows[:3] = rows[-5:] = self.torch.nan
        return rows

    def draw_options(self, g, draw, batch, heads):
        torch, features, shape = self.torch, self.features, (max(self.queries), max(*self.keys, 2))
        drawn = {
            "causal": True,
            "soft_cap": 3.0,
            "alignment": "top_left",
            "scale": -0.1,
            "chunk": draw.randint(20, 200),
        }
        drawn |= {name: draw.randint(1, 300) for name in ("window", "window_left", "window_right")}
        drawn["alibi_slopes"] = g.normal(heads, dtype=torch.float32).abs() / 20
        self.options |= {name: value for name, value in drawn.items() if name in features}
        if "sinks" in features:
            self.inputs["sinks"] = g.normal(heads, dtype=torch.float32)
        if "mask" in features or "added" in features:
            extents = (batch, 1, 1) if "of_keys" in features else (batch, draw.choice([1, heads]), shape[0])
            seen = g.normal(*extents, shape[1]) > -1
            seen[0, ..., 100:400] = seen[:, :, 5:9] = False
            seen[1, :, 64:, :256] = True
            added = torch.where(seen, g.normal(*seen.shape, dtype=torch.float32), -torch.inf)
            self.options["mask"] = seen if "mask" in features else added
        if "blocks" in features:
            self.options["mask_block"] = size = draw.choice([32, 80, 128])
            self.options["block_mask"] = g.normal(1, heads, *(-(-n // size) for n in shape)) > 0

    def rows(self, tensor, side, i):
        """As [heads, tokens, ...]."""
        if (offsets := self.options.get(f"{side}_offsets")) is None:
            return tensor[i]
        return tensor[offsets[i] : offsets[i + 1]].transpose(0, 1)

    def mask_of(self, i):
        mask, size = self.options.get("mask"), self.options.get("mask_block")
        mask = None if mask is None else mask[i, :, : self.queries[i], : self.keys[i]]
        if size is None:
            return mask
        blocks = self.options["block_mask"][0].repeat_interleave(size, 1).repeat_interleave(size, 2)
        blocks = blocks[:, : self.queries[i], : self.keys[i]]
        return blocks if mask is None else blocks & mask

    def exact(self, q, k, v, sinks=None):
        out, lse = q.new_zeros(*q.shape[:-1], v.shape[-1]), q.new_full(q.shape[:-1], -self.torch.inf)
        for i, count in enumerate(self.keys):
            own = self.rows(q, "query", i), *(self.rows(one, "key", i)[:, :count] for one in (k, v))
            terms = self.mask_of(i), sinks, self.options.get("alibi_slopes"), self.padding[i]
            for whole, part in zip((out, lse), one_sequence(self.torch, *own, self.options, *terms), strict=True):
                self.rows(whole, "query", i).copy_(part)
        return (out, lse) if "lse" in self.features else out

    def ours(self, **inputs):
        out_dtype = self.torch.float32 if "f32" in self.features else None
        return tilemint.attention(**inputs, **self.options, out_dtype=out_dtype, return_lse="lse" in self.features)


CASES = [
    ((128, 128), ""),
    ((128, 128), "causal gqa"),
    ((128, 128), "causal ragged_q ragged_kv gqa lse"),
    ((128, 128), "window_left window_right alignment sinks f16"),
    ((128, 128), "causal soft_cap window lengths"),
    ((128, 128), "mask gqa causal"),
    ((128, 128), "added alibi_slopes f32"),
    ((64, 64), "causal gqa sinks window"),
    ((64, 64), "ragged_q lengths chunk alignment"),
    ((64, 64), "ragged_kv scale f16 lse"),
    ((64, 64), "mask of_keys"),
    ((64, 64), "blocks mask ragged_q ragged_kv"),
    ((32, 32), "added of_keys lengths soft_cap"),
    ((80, 80), "chunk causal blocks"),
    ((37, 21), "causal gqa ragged_q ragged_kv"),
    ((192, 128), "causal"),
    ((192, 192), "window gqa mask"),
    ((256, 256), "causal soft_cap gqa ragged_q ragged_kv"),
    ((64, 256), "lengths"),
]


@pytest.mark.parametrize(("dims", "features"), CASES, ids=str)
def test_gradients_on_random_shapes(torch, g, dims, features):
    for seed in range(4):
        case = Case(torch, g, random.Random(f"{seed} {features}"), dims, features.split())
        limit, summed = 2 * g.rounding_of(case.dtype), {"sinks": sum(case.queries)}
        found = g.check(case.ours, case.exact, case.inputs, limit, floor=0.02, summed=summed)
        for name in "qkv":
            assert not found[name][case.inputs[name].isnan()].any()


@pytest.mark.parametrize(
    ("heads", "kv_heads", "dim", "causal"), [(32, 8, 128, True), (8, 1, 64, False), (48, 48, 64, True)]
)
def test_the_bits_repeat_unless_any_order_is_asked_for(torch, g, heads, kv_heads, dim, causal):
    q, k, v = (g.normal(2, count, 3000, dim) for count in (heads, kv_heads, kv_heads))
    out, lse = tilemint.attention(q, k, v, causal, return_lse=True)
    arguments = torch.randn_like(out), q, k, v, out, lse, causal
    first = tilemint.attention_backward(*arguments)
    for _ in range(10):
        assert all(map(torch.equal, first, tilemint.attention_backward(*arguments)))
    for got, wanted in zip(tilemint.attention_backward(*arguments, any_order=True), first, strict=True):
        g.assert_near("a gradient in any order", got, wanted.double(), 2**-12)


def test_calls_on_several_streams_do_not_wait_for_one_another_for_ever(torch, g):
    q = g.normal(1, 4, 8192, 128)
    out, lse = tilemint.attention(q, q, q, return_lse=True)
    first, results = tilemint.attention_backward(out, q, q, q, out, lse), []
    torch.cuda.synchronize()
    for stream in [torch.cuda.Stream() for _ in range(4)] * 3:
        with torch.cuda.stream(stream):
            results.append(tilemint.attention_backward(out, q, q, q, out, lse)[0])
    torch.cuda.synchronize()
    assert all(torch.equal(one, first[0]) for one in results)


def test_a_row_of_the_lowest_number_weighs_its_keys_alike(torch, g):
    inputs = {name: g.normal(1, 2, 150, 64) for name in "qkv"}
    mask = g.normal(1, 1, 150, 150, dtype=torch.float32)
    mask[..., 20:90, :] = torch.finfo(torch.float32).min

    def exact(q, k, v):
        return one_sequence(torch, q[0], k[0], v[0], {"causal": True}, mask[0])[0][None]

    g.check(lambda **given: tilemint.attention(**given, causal=True, mask=mask), exact, inputs, 2**-7)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0)])
def test_without_queries_or_keys_the_gradients_are_zero(torch, g, shape):
    leaves = [g.normal(2, 2, count, 64).requires_grad_() for count in (shape[0], shape[1], shape[1])]
    found = torch.autograd.grad(tilemint.attention(*leaves).sum(), leaves)
    assert all(torch.equal(one, torch.zeros_like(leaf)) for one, leaf in zip(found, leaves, strict=True))


def test_bad_offsets_give_nan_and_an_error(torch, g):
    q, offsets = g.normal(600, 2, 128), g.integers([0, 400, 100, 600])
    found = tilemint.attention_backward(q, q, q, q, q, q[..., 0].float(), query_offsets=offsets, key_offsets=offsets)
    assert all(one.isnan().all() for one in found)
    with pytest.raises(tilemint.InvalidArgumentError, match=r"query_offsets\[2\] was 100"):
        tilemint.attention(q[None], q[None], q[None])


def kept_by(torch, g, shape, rate, seed):
    """With equal scores and values that are the identity, the result shows which weights dropout has kept."""
    q, k = (torch.zeros(*shape[:2], count, 128, dtype=torch.bfloat16, device=g.DEVICE) for count in shape[2:])
    parts = torch.eye(shape[3], dtype=q.dtype, device=g.DEVICE).split(128, 1)
    return torch.cat([tilemint.attention(q, k, one.expand_as(k), dropout=rate, seed=seed) for one in parts], -1) > 0


def test_dropout_keeps_each_weight_by_itself(torch, g):
    kept = kept_by(torch, g, (2, 4, 1024, 1024), 0.5, 7).float() * 2 - 1
    across, down = kept * kept.roll(1, 3), kept * kept.roll(1, 2)
    others = kept_by(torch, g, kept.shape, 0.5, 8).float() * 2 - 1, kept.mT.triu(1), kept.roll(1, 1), kept.roll(1, 0)
    for product in (kept, across, down, across * across.roll(1, 2), *(kept * other for other in others)):
        assert product.mean().abs() < 5 * product.numel() ** -0.5
    between_rows = (kept[0, 0] @ kept[0, 0].T).triu(1) / 32
    assert between_rows.abs().max() < 7
    assert abs(kept_by(torch, g, kept.shape, 0.1, 7).float().mean() - 0.9) < 1e-3


@pytest.mark.parametrize(("dim", "options"), [(128, {"causal": True}), (64, {"soft_cap": 4.0}), (256, {"window": 99})])
def test_the_backward_pass_drops_the_same_weights(torch, g, dim, options):
    inputs = {"q": g.normal(2, 4, 200, dim), "k": g.normal(2, 2, 256, dim), "v": g.normal(2, 2, 256, dim)}
    options, kept = options | {"dropout": 0.3}, kept_by(torch, g, (2, 4, 200, 256), 0.3, 11)

    def exact(q, k, v):
        return torch.stack([one_sequence(torch, q[i], k[i], v[i], options, kept=kept[i])[0] for i in range(2)])

    for seed in (11, g.integers([11], torch.int64)):
        g.check(lambda seed=seed, **given: tilemint.attention(**given, **options, seed=seed), exact, inputs, 2**-7)


def test_without_a_seed_dropout_follows_pytorchs_generator(torch, g):
    q = g.normal(2, 4, 200, 128)
    results = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        results.append(tilemint.attention(q, q, q, True, dropout=0.3))
    assert torch.equal(*results[:2])
    assert not torch.equal(*results[1:])
