"""CPU kernels in plain PyTorch for some operators, so that what is built on them runs without a GPU.

They take only the options that the tests use.
"""

import contextlib

import torch

import tilemint.torch  # noqa: F401
from tilemint._torch_adapter import _laid_out_like

_kernels = []


@contextlib.contextmanager
def registered():
    with torch.library._scoped_library("tilemint", "IMPL") as library:
        for kernel in _kernels:
            library.impl(kernel.__name__, kernel, "CPU")
        yield


def on_cpu(function):
    _kernels.append(function)
    return function


def scaled(x, scales):
    """One scale for all of a dimension, for each element, or for each block of 128."""
    if scales is None:
        return x
    scales = scales.reshape((1,) * (2 - scales.dim()) + scales.shape)
    for d in (-2, -1):
        if scales.shape[d] not in (1, x.shape[d]):
            assert scales.shape[d] == -(-x.shape[d] // 128)
            scales = scales.repeat_interleave(128, d).narrow(d, 0, x.shape[d])
    return x * scales


@on_cpu
def gemm(a, b, *, beta=0, c=0, bias=0, activation=None, gate=None, residual=0, scale_a=None, scale_b=None, epilogue=""):
    value = scaled(a, scale_a) @ scaled(b, scale_b) + beta * c + bias
    if gate is not None:
        value = value * torch.relu(a @ gate)
    elif activation:
        value = torch.relu(value)
    return value + residual + (torch.arange(b.shape[-1]) if epilogue == "value + col" else 0)


@on_cpu
def grouped_gemm(a, b, offsets, *, bias=None):
    groups = torch.bucketize(torch.arange(len(a)), offsets[1:], right=True)
    return (a[:, None] @ b[groups] + (0 if bias is None else bias[groups]))[:, 0]


@on_cpu
def moe(x, weights, up, down, *, expert_ids, down_bias=None, residual=0, experts=None, first_expert=None):
    assert first_expert is None or experts is not None
    shares = (weights[..., None] * (expert_ids[..., None] == torch.arange(len(up)) + (first_expert or 0))).sum(1)
    results = torch.relu(x @ up.mT) @ down.mT + (0 if down_bias is None else down_bias[:, None])
    return torch.einsum("te,eth->th", shares, results) + residual


@on_cpu
def attention_with_lse(q, k, v, causal=False, scale=None, *, attn_mask=None, sinks=None, soft_cap=None, **options):
    if (table := options.pop("page_table", None)) is not None:
        k, v = (cache[table].transpose(1, 2).flatten(2, 3) for cache in (k, v))
    k, v = (one.double().repeat_interleave(q.shape[1] // max(one.shape[1], 1), 1) for one in (k, v))
    scores = q.double() @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if soft_cap:
        scores = soft_cap * (scores / soft_cap).tanh()
    if attn_mask is not None:
        scores += torch.where(attn_mask, 0, -torch.inf) if attn_mask.dtype == torch.bool else attn_mask
    keys, first = torch.arange(k.shape[2]), 0 if options.pop("alignment", "") == "top_left" else k.shape[2] - q.shape[2]
    if causal:
        scores.masked_fill_(keys > first + torch.arange(q.shape[2])[:, None], -torch.inf)
    if (lengths := options.pop("key_lengths", None)) is not None:
        scores.masked_fill_(keys >= lengths[:, None, None, None], -torch.inf)
    assert not options
    sink = torch.tensor(-torch.inf) if sinks is None else sinks[:, None, None]
    scores = torch.cat([scores, sink.expand(*scores.shape[:-1], 1)], -1)
    out = scores.softmax(-1).nan_to_num()[..., :-1] @ v
    return _laid_out_like(q, v, q.dtype).copy_(out), scores.logsumexp(-1)


@on_cpu
def attention(*arguments, **options):
    return attention_with_lse(*arguments, **options)[0]


@on_cpu
def merge_attention(outs, lses):
    return (outs * lses.softmax(0)[..., None]).sum(0)


@on_cpu
def append_kv(k, v, k_cache, v_cache, key_lengths):
    for i, length in enumerate(key_lengths):
        k_cache[i, :, length - k.shape[2] : length] = k[i]
        v_cache[i, :, length - k.shape[2] : length] = v[i]


@on_cpu
def _append_to_bases(k, v, k_base, v_base, _k_view, _v_view, _scatters, key_lengths, *_):
    append_kv(k, v, k_base, v_base, key_lengths)


@on_cpu
def rope(x, cos, sin, *, positions=None):
    cos, sin = ((table if positions is None else table[positions]).unsqueeze(-3) for table in (cos, sin))
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


@on_cpu
def add_rms_norm(x, residual, weight):
    total = x + residual
    return total * total.square().mean(-1, keepdim=True).rsqrt() * weight, total


@on_cpu
def reduce(x, *, offsets=None):
    return x.sum(-1) if offsets is None else torch.stack([part.sum() for part in x.tensor_split(offsets[1:-1])])


@on_cpu
def map(expression, _names, tensors):
    product = tensors[0] * tensors[1]
    return product + (torch.arange(product.numel()).view(product.shape) if "index" in expression else 0)


@on_cpu
def sample(logits, counter, *, seed):
    noise = torch.rand(logits.shape, generator=torch.Generator().manual_seed(int(seed + counter)))
    counter += 1
    return (logits - (-noise.log()).log()).argmax(-1)
