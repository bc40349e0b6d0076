"""Calls of the PyTorch operators, each beside the direct call that it must equal. This module needs PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

import tilemint
import tilemint.torch

ops = torch.ops.tilemint


@dataclass
class Case:
    """`inputs(maker, n)` gives tensors with an extent of n. Both calls take those, and give what they wrote."""

    inputs: Callable
    operator: Callable
    direct: Callable


class Maker:
    def __init__(self, device):
        self.device = device

    def __call__(self, *shape, dtype=torch.bfloat16):
        return torch.randn(shape, device=self.device).to(dtype)

    def ints(self, *values):
        return torch.tensor(values, dtype=torch.int32, device=self.device)


def plain(name, inputs, *arguments, **options):
    """A case whose two calls are spelled alike."""
    operator, direct = getattr(ops, name), getattr(tilemint, name)
    return Case(
        inputs,
        lambda *tensors: operator(*tensors, *arguments, **options),
        lambda *tensors: direct(*tensors, *arguments, **options),
    )


def with_info(name, inputs, **options):
    operator, direct = getattr(ops, f"{name}_with_info"), getattr(tilemint, name)
    return Case(
        inputs,
        lambda *tensors: operator(*tensors, **options),
        lambda *tensors: direct(*tensors, check=False, return_info=True, **options),
    )


def definite(make, n):
    return make(n, n, dtype=torch.float64) + n * torch.eye(n, device=make.device)


def tall(make, n):
    return [make(2, 50, n, dtype=torch.float64)]


def system(make, n):
    return [definite(make, n), make(n, 3, dtype=torch.float64)]


def rows(make, n):
    return [make(n, 72)]


def heads(make, n):
    return [make(2, n, 4, 64).transpose(1, 2), make(2, 2, n, 64), make(2, 2, n, 64)]


def head(make, n):
    return [make(n, 64), make(72, 64), make.ints(*range(n))]


def parts(make, n):
    return [make(3, n, 4, 64), make(3, n, 4, dtype=torch.float32)]


def sorted_and_values(make, n):
    return [make(100).sort().values, make(n, 3)]


def appending(append_kv):
    def call(k, v, k_cache, v_cache, lengths):
        append_kv(k, v, k_cache, v_cache, lengths)
        return k_cache, v_cache

    return call


def rotating(rope_append_kv):
    def call(q, k, v, table, weight, caches, lengths):
        out = rope_append_kv(q, k, v, table, table, caches[0], caches[1], lengths, q_weight=weight, k_weight=weight)
        return out, caches

    return call


HALF = "// A line break ends this comment.\r\n__device__ inline float half_of(float x) {\n  return x / 2;\n}"
ALIBI, NEAR = "score + slopes[head] * (key - query)", "query - key < reach"

CASES = {
    "gemm": plain("gemm", lambda make, n: [make(3, n, 64), make(48, 64).T], out_dtype=torch.float32, alpha=0.5),
    "gemm-gated": Case(
        lambda make, n: [make(n, 64), make(48, 64).T, make(48, 64).T, make(n, 48)],
        lambda a, b, gate, residual: ops.gemm(a, b, gate=gate, activation="silu", residual=residual),
        lambda a, b, gate, residual: tilemint.gemm(a, b, gate=gate, activation="silu", residual=residual),
    ),
    "gemm-epilogue": Case(
        lambda make, n: [make(n, 64), make(64, 48), make(n, 1)],
        lambda a, b, s: ops.gemm(
            a, b, epilogue="half_of(value) * s + t", names=["s", "t"], tensors=[s], numbers=[1.5], definitions=HALF
        ),
        lambda a, b, s: tilemint.gemm(
            a,
            b,
            epilogue=tilemint.Epilogue("half_of(value) * s + t", ["s", "t"], definitions=HALF),
            extras={"s": s, "t": 1.5},
        ),
    ),
    "gemm-int8": plain("gemm", lambda make, n: [make(n, 64, dtype=torch.int8), make(48, 64, dtype=torch.int8).T]),
    "grouped_gemm": plain("grouped_gemm", lambda make, n: [make(n, 64), make(2, 48, 64).mT, make.ints(0, 5, n)]),
    "gemm_with_scales": Case(
        lambda make, n: [make(n, 64), make(200, 64).T],
        ops.gemm_with_scales,
        lambda a, b: tilemint.gemm(a, b, return_scales=True),
    ),
    "grouped_gemm_with_scales": Case(
        lambda make, n: [make(n, 64), make(2, 48, 64).mT, make.ints(0, 5, n)],
        ops.grouped_gemm_with_scales,
        lambda a, b, offsets: tilemint.grouped_gemm(a, b, offsets, return_scales=True),
    ),
    "moe": plain("moe", lambda make, n: [make(n, 64), make(n, 3), make(3, 32, 64), make(3, 64, 32)], top_k=2),
    "quantize": plain("quantize", lambda make, n: [make(8, 16 * n)], "1x128"),
    "attention": plain("attention", heads, True, 0.25, window=9),
    "attention-masked": Case(
        lambda make, n: [*heads(make, n), make(2, 1, 1, 1)],
        lambda q, k, v, mask: ops.attention(q, k, v[..., :32], attn_mask=mask, alignment="top_left", chunk=16),
        lambda q, k, v, mask: tilemint.attention(q, k, v[..., :32], mask=mask, alignment="top_left", chunk=16),
    ),
    "attention_with_lse": Case(
        lambda make, n: [*heads(make, n), make(4, dtype=torch.float32)],
        lambda q, k, v, slopes: ops.attention_with_lse(
            q, k, v, score=ALIBI, mask=NEAR, names=["slopes", "reach"], tensors=[slopes], numbers=[7]
        ),
        lambda q, k, v, slopes: tilemint.attention(
            q,
            k,
            v,
            scoring=tilemint.Scoring(ALIBI, NEAR, ["slopes", "reach"]),
            extras={"slopes": slopes, "reach": 7},
            return_lse=True,
        ),
    ),
    "merge_attention": plain("merge_attention", parts),
    "merge_attention_with_lse": Case(
        parts, ops.merge_attention_with_lse, lambda *tensors: tilemint.merge_attention(*tensors, return_lse=True)
    ),
    "append_kv": Case(
        lambda make, n: [*heads(make, n)[1:], make(2, 2, 80, 64), make(2, 2, 80, 64), make.ints(n, n + 3)],
        appending(ops.append_kv),
        appending(tilemint.append_kv),
    ),
    "scatter_kv": Case(
        lambda make, n: [make(2, 2, 64), make(2, 2, 64), make(n, 2, 4, 64), make(n, 2, 4, 64), make.ints(n, 1)],
        appending(ops.scatter_kv),
        appending(tilemint.scatter_kv),
    ),
    "rope": plain("rope", lambda make, n: [heads(make, n)[0], make(n, 16), make(n, 16)], interleaved=True),
    "rope_append_kv": Case(
        lambda make, n: [*heads(make, n), make(n, 32), make(64), make(2, 2, 2, 80, 64), make.ints(n, n + 3)],
        rotating(ops.rope_append_kv),
        rotating(tilemint.rope_append_kv),
    ),
    "sample": Case(
        lambda make, n: [make(n, 72), make.ints(7).long(), make.ints(0).long()],
        lambda logits, seed, counter: ops.sample(logits, counter.clone(), seed=seed, top_k=seed),
        lambda logits, seed, counter: tilemint.sample(logits, counter=counter.clone(), seed=seed, top_k=seed),
    ),
    "sample_with_logprobs": Case(
        lambda make, n: [make(n, 72), make.ints(7).long()],
        lambda logits, seed: ops.sample_with_logprobs(logits, seed.clone(), seed=seed)[::-1],
        lambda logits, seed: tilemint.sample(logits, counter=seed.clone(), seed=seed, return_logprobs=True)[::-1],
    ),
    "map": Case(
        lambda make, n: [make(n, 1), make(72)],
        lambda a, b: ops.map("a * b + n", ["a", "b", "n"], [a, b], [a.shape[0]]),
        lambda a, b: tilemint.map("a * b + n", a=a, b=b, n=a.shape[0]),
    ),
    "softmax": plain("softmax", rows, out_dtype=torch.float32),
    "rms_norm": plain("rms_norm", lambda make, n: [make(n, 72), make(72)], 0.5, zero_centered=True),
    "add_rms_norm": Case(
        lambda make, n: [make(n, 72), make(n, 72), make(72)],
        ops.add_rms_norm,
        lambda x, residual, weight: tilemint.rms_norm(x, weight, residual=residual),
    ),
    "rms_norm_with_scales": Case(
        rows, lambda x: ops.rms_norm_with_scales(x, "row"), lambda x: tilemint.rms_norm(x, quantize="row")
    ),
    "add_rms_norm_with_scales": Case(
        lambda make, n: [make(n, 200), make(n, 200)],
        lambda x, residual: ops.add_rms_norm_with_scales(x, residual, "1x128"),
        lambda x, residual: tilemint.rms_norm(x, residual=residual, quantize="1x128"),
    ),
    "layer_norm": plain("layer_norm", lambda make, n: [make(n, 72), make(72), make(72)]),
    "cross_entropy": plain("cross_entropy", lambda make, n: [make(n, 72), make.ints(*range(n))], soft_cap=3.0),
    "linear_cross_entropy": plain("linear_cross_entropy", head, reduction="none"),
    "linear_cross_entropy_with_grad_x": Case(
        head,
        ops.linear_cross_entropy_with_grad_x,
        lambda *given: tilemint.linear_cross_entropy(*given, return_grad_x=True),
    ),
    "linear_cross_entropy_with_grads": Case(
        head,
        ops.linear_cross_entropy_with_grads,
        lambda *given: tilemint.linear_cross_entropy(*given, return_grad_x=True, return_grad_weight=True),
    ),
    "linear_cross_entropy_backward": plain(
        "linear_cross_entropy_backward", lambda make, n: [make(1, dtype=torch.float32), *head(make, n)]
    ),
    "cross_entropy_backward": plain(
        "cross_entropy_backward", lambda make, n: [make(1, dtype=torch.float32), make(n, 72), make.ints(*range(n))]
    ),
    "attention_backward": plain(
        "attention_backward",
        lambda make, n: [make(2, 4, n, 64), *heads(make, n), make(2, 4, n, 64), 9 + make(2, 4, n, dtype=torch.float32)],
    ),
    "gemm_backward": plain("gemm_backward", lambda make, n: [make(n, 48), make(n, 64), make(48, 64).T], wrt=["b", "a"]),
    "grouped_gemm_backward": plain(
        "grouped_gemm_backward", lambda make, n: [make(n, 48), make(n, 64), make(2, 48, 64).mT, make.ints(0, 5, n)]
    ),
    "moe_backward": plain(
        "moe_backward",
        lambda make, n: [make(n, 64), make(n, 64), make(n, 3), make(3, 32, 64), make(3, 64, 32)],
        top_k=2,
    ),
    "softmax_backward": plain("softmax_backward", lambda make, n: [make(n, 72), make(n, 72)]),
    "rms_norm_backward": plain("rms_norm_backward", lambda make, n: [make(n, 72), make(n, 72), make(72)]),
    "layer_norm_backward": plain("layer_norm_backward", lambda make, n: [make(n, 72), make(n, 72), make(72), make(72)]),
    "reduce": plain("reduce", rows, "argmax"),
    "reduce-segments": Case(
        lambda make, n: [make(3 * n), make.ints(*range(n))],
        lambda x, offsets: ops.reduce(x, offsets=offsets, transform="x > t", names=["t"], numbers=[0.5]),
        lambda x, offsets: tilemint.reduce(
            x, tilemint.Operator("sum", transform="x > t", extra_names=["t"]), offsets=offsets, extras={"t": 0.5}
        ),
    ),
    "scan": Case(
        rows,
        lambda x: ops.scan(x, "fmaxf(a, b)", identity="-9", exclusive=True),
        lambda x: tilemint.scan(x, tilemint.Operator("fmaxf(a, b)", "-9"), exclusive=True),
    ),
    "top_k": Case(
        lambda make, n: [make(3, n)],
        lambda x: ops.top_k(x, x.shape[1] - 5, largest=False),
        lambda x: tilemint.top_k(x, x.shape[1] - 5, largest=False),
    ),
    "lower_bound": plain("lower_bound", sorted_and_values),
    "upper_bound": plain("upper_bound", sorted_and_values),
    "sort": plain("sort", rows, descending=True),
    "sort_keys": plain("sort_keys", rows),
    "sort_pairs": plain("sort_pairs", lambda make, n: [make(3, n), make(3, n, dtype=torch.float32)]),
    "cholesky": plain("cholesky", lambda make, n: [definite(make, n)], check=False),
    "cholesky_with_info": with_info("cholesky", lambda make, n: [definite(make, n)]),
    "lu_factor": plain("lu_factor", tall, check=False),
    "lu_factor_with_info": with_info("lu_factor", tall),
    "geqrf": plain("geqrf", tall, check=False),
    "geqrf_with_info": with_info("geqrf", tall),
    "qr": plain("qr", tall, "complete", check=False),
    "qr_with_info": with_info("qr", tall),
    "solve_triangular": plain("solve_triangular", system, upper=True, check=False),
    "solve_triangular_with_info": with_info("solve_triangular", system, upper=False),
    "cholesky_solve": plain("cholesky_solve", lambda make, n: system(make, n)[::-1]),
    "lu_solve": plain("lu_solve", lambda make, n: [definite(make, n), make.ints(*[n] * n), system(make, n)[1]]),
    "ormqr": plain("ormqr", lambda make, n: [definite(make, n), make(n, dtype=torch.float64), system(make, n)[1]]),
    "find_if": Case(
        lambda make, n: [make(n)],
        lambda x: ops.find_if(x, "x > limit", names=["limit"], numbers=[0.5]),
        lambda x: tilemint.find_if(x, "x > limit", extras={"limit": 0.5}),
    ),
}


_DIFFERENTIABLE = (
    "gemm",
    "gemm-gated",
    "grouped_gemm",
    "moe",
    "attention",
    "softmax",
    "rms_norm",
    "add_rms_norm",
    "layer_norm",
    "cross_entropy",
    "linear_cross_entropy",
)


def has_gradient(name, position):
    """Whether that input of a case has one."""
    return name in _DIFFERENTIABLE or position < {"attention-masked": 3, "rope": 1}.get(name, 0)


def results(returned):
    return list(returned) if isinstance(returned, tuple | list) else [returned]


def layouts(returned):
    return [(tuple(tensor.shape), tensor.stride(), tensor.dtype) for tensor in results(returned)]
