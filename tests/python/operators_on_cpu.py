"""Importing this gives some operators CPU kernels in plain PyTorch, so that what is built on them runs without a GPU.

They take only the options that the tests use.
"""

import torch

import tilemint.torch  # noqa: F401

_library = torch.library.Library("tilemint", "IMPL")


def on_cpu(function):
    _library.impl(function.__name__, function, "CPU")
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
def attention_with_lse(q, k, v, *, attn_mask=0, sinks=None, key_lengths=None, page_table=None):
    if page_table is not None:
        k, v = (cache[page_table].transpose(1, 2).flatten(2, 3) for cache in (k, v))
    k, v = (one.repeat_interleave(q.shape[1] // max(one.shape[1], 1), 1) for one in (k, v))
    scores = q @ k.mT + attn_mask
    if key_lengths is not None:
        scores = scores.masked_fill(torch.arange(k.shape[2]) >= key_lengths[:, None, None, None], -torch.inf)
    lse = scores.logsumexp(-1) if sinks is None else scores.logsumexp(-1).logaddexp(sinks[:, None])
    return torch.empty_like(q).copy_((scores - lse[..., None]).exp() @ v), lse.contiguous()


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
