"""CPU kernels in plain PyTorch for some operators, so that what is built on them runs without a GPU.

They take only the options that the tests use.
"""

import concurrent.futures
import contextlib
import functools

import torch

import tilemint.torch  # noqa: F401
from tilemint import _derivatives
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


ACTIVATIONS = {
    "relu": torch.relu,
    "silu": torch.nn.functional.silu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": functools.partial(torch.nn.functional.gelu, approximate="tanh"),
}


class Packed:
    """Stands in for PackedWeights. The data has the bytes of the floats, and the layout counts the columns."""

    def __init__(self, data, layout):
        self.data, self.layout = data, layout

    @classmethod
    def quantized(cls, w, **_):
        """The floats get 4 bits of mantissa."""
        mantissa, exponent = w.float().frexp()
        return cls(
            ((mantissa * 16).round() / 16).ldexp(exponent).contiguous().flatten(-2).view(torch.uint8), w.shape[-1]
        )

    def dequantize(self, dtype=torch.float32):
        return self.data.view(torch.float32).unflatten(-1, (-1, self.layout)).to(dtype)


def unpacked(w, layout):
    return w if w is None or layout is None else Packed(w, layout).dequantize()


@on_cpu
def gemm(a, b, *, beta=0, c=0, bias=0, activation=None, gate=None, gate_bias=0, residual=0, epilogue="", **options):
    if layout := options.pop("weights", None):
        b, gate = (one if one is None else unpacked(one, layout).mT for one in (b, gate))
    if (weight := options.pop("norm_weight", None)) is not None:
        a = rms_norm(a, weight, options.pop("norm_eps", 1e-6), zero_centered=options.pop("norm_zero_centered", False))
    a = a * options.pop("alpha") if "alpha" in options else a
    value = scaled(a, options.pop("scale_a", None)) @ scaled(b, options.pop("scale_b", None)) + beta * c + bias
    if gate is not None:
        value = value * ACTIVATIONS[activation](a @ gate + gate_bias)
    elif activation:
        value = ACTIVATIONS[activation](value)
    value = value + residual + (torch.arange(b.shape[-1]) if epilogue == "value + col" else 0)
    assert options.keys() <= {"out_dtype", "constant_weights"}
    return value.to(options.get("out_dtype", a.dtype)).contiguous()


@on_cpu
def grouped_gemm(a, b, offsets, *, bias=None):
    groups = torch.bucketize(torch.arange(len(a)), offsets[1:], right=True)
    return (a[:, None] @ b[groups] + (0 if bias is None else bias[groups]))[:, 0]


def routed(logits, top_k, scoring="softmax", renormalize=True, router_bias=0, groups=1, top_groups=1, routed_scale=1):
    scores = logits.softmax(-1) if scoring == "softmax" else logits.sigmoid()
    grouped = (scores + router_bias).unflatten(-1, (groups, -1))
    losers = grouped.topk(2).values.sum(-1).argsort(descending=True)[:, top_groups:, None]
    ids = grouped.scatter(1, losers.expand(-1, -1, grouped.shape[-1]), -torch.inf).flatten(1).topk(top_k).indices
    weights = scores.gather(1, ids)
    return ids, routed_scale * weights / (weights.sum(-1, keepdim=True) if renormalize else 1)


@on_cpu
def moe(x, weights, up, down, *, expert_ids=None, gate=None, residual=0, experts=None, first_expert=None, **options):
    def product(inputs, matrices, layout, bias=None):
        return inputs @ unpacked(matrices, layout).mT + (0 if bias is None else bias[:, None])

    assert first_expert is None or experts is not None or expert_ids is None
    layout, activate = options.pop("up_weights", None), ACTIVATIONS[options.pop("activation", "silu")]
    hidden = product(x, up, layout, options.pop("up_bias", None))
    if options.pop("interleaved", False):
        limit, alpha, offset = (options.pop(name) for name in ("gate_limit", "gate_alpha", "up_offset"))
        gates = hidden[..., ::2].clamp(max=limit)
        hidden = (hidden[..., 1::2].clamp(-limit, limit) + offset) * gates * (alpha * gates).sigmoid()
    else:
        hidden = activate(hidden) if gate is None else hidden * activate(product(x, gate, layout))
    results = product(hidden, down, options.pop("down_weights", None), options.pop("down_bias", None))
    if expert_ids is None:
        expert_ids, weights = routed(weights, **options)
    shares = (weights[..., None] * (expert_ids[..., None] == torch.arange(len(up)) + (first_expert or 0))).sum(1)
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
    keys, ends = torch.arange(k.shape[2]), options.pop("key_lengths", torch.tensor([k.shape[2]]))[:, None, None, None]
    positions = torch.arange(q.shape[2])[:, None] + (
        0 if options.pop("alignment", "") == "top_left" else ends - q.shape[2]
    )
    is_own = (keys < ends) & (keys >= options.pop("left_padding", torch.tensor([0]))[:, None, None, None])
    is_near = (keys <= positions if causal else True) & ((positions - keys).abs() < options.pop("window", 2**30))
    scores, v = scores.masked_fill(~(is_own & is_near), -torch.inf), v.masked_fill(~is_own.mT, 0)
    rate, seed = options.pop("dropout", 0), options.pop("seed", None)
    assert not options
    sink = torch.tensor(-torch.inf) if sinks is None else sinks[:, None, None]
    scores = torch.cat([scores, sink.expand(*scores.shape[:-1], 1)], -1)
    is_empty = (scores == -torch.inf).all(-1, keepdim=True)
    weights = scores.masked_fill(is_empty, 0).softmax(-1).masked_fill(is_empty, 0)[..., :-1]
    if rate:
        weights = weights * (torch.rand(weights.shape, generator=torch.Generator().manual_seed(int(seed))) >= rate)
    out = weights @ v / (1 - rate)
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
def rope(x, cos, sin, *, positions=None, inverse=False):
    sin = -sin if inverse else sin
    cos, sin = ((table if positions is None else table[positions]).unsqueeze(-3) for table in (cos, sin))
    first, second = x.chunk(2, -1)
    return torch.empty_like(x).copy_(torch.cat([first * cos - second * sin, second * cos + first * sin], -1))


@on_cpu
def rope_append_kv(q, k, v, cos, sin, k_cache, v_cache, key_lengths, *, q_weight=None, k_weight=None, **norm):
    out = torch.empty_like(q)
    if q_weight is not None:
        q, k = rms_norm(q, q_weight, **norm), rms_norm(k, k_weight, **norm)
    append_kv(rope(k, cos, sin), v, k_cache, v_cache, key_lengths)
    return out.copy_(rope(q, cos, sin))


@on_cpu
def rms_norm(x, weight, eps=1e-6, *, zero_centered=False):
    return torch.nn.functional.rms_norm(x, x.shape[-1:], weight + zero_centered, eps).contiguous()


@on_cpu
def add_rms_norm(x, residual, *arguments, **options):
    return rms_norm(x + residual, *arguments, **options), x + residual


@on_cpu
def layer_norm(x, weight, bias, eps=1e-5):
    return torch.nn.functional.layer_norm(x, x.shape[-1:], weight, bias, eps)


@on_cpu
def reduce(x, *, offsets=None):
    return x.sum(-1) if offsets is None else torch.stack([part.sum() for part in x.tensor_split(offsets[1:-1])])


@on_cpu
def map(expression, names, tensors, numbers=(), *, out_dtype=None):
    shape = torch.broadcast_shapes(*(tensor.shape for tensor in tensors))
    known = {"cosf": torch.cos, "sinf": torch.sin, "index": torch.arange(shape.numel()).view(shape)}
    known |= {"exp": torch.exp, "erfc": torch.erfc, "decltype": lambda _: float}
    return eval(expression, known | dict(zip(names, (*tensors, *numbers), strict=True))).to(out_dtype)


_derivatives._scaled_in_place = torch.Tensor.mul_


@on_cpu
def sample(logits, counter, *, seed):
    noise = torch.rand(logits.shape, generator=torch.Generator().manual_seed(int(seed + counter)))
    counter += 1
    return (logits - (-noise.log()).log()).argmax(-1)


@on_cpu
def softmax(x, *, out_dtype=None):
    return x.softmax(-1, out_dtype)


@on_cpu
def softmax_backward(grad_out, out, **_):
    return [out * (grad_out - (out * grad_out).sum(-1, keepdim=True))]


@on_cpu
def linear_cross_entropy(x, weight, targets, *, soft_cap=None, **options):
    logits = (x @ weight.T).flatten(0, -2).float()
    logits = soft_cap * (logits / soft_cap).tanh() if soft_cap else logits
    return torch.nn.functional.cross_entropy(logits, targets.flatten(), **options)


def gradients_of(function, arguments, wrt, incoming):
    """An operator's kernel runs with autograd turned off, but another thread does not."""

    def run():
        leaves = {name: arguments[name].detach().requires_grad_() for name in wrt}
        results = function(**arguments | leaves)
        pairs = zip(results if isinstance(results, tuple) else [results], incoming, strict=False)
        total = sum((result * gradient).sum() for result, gradient in pairs if gradient is not None)
        found = torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
        return [torch.empty_like(arguments[name]).copy_(one) for name, one in zip(wrt, found, strict=True)]

    with concurrent.futures.ThreadPoolExecutor(1) as other:
        return other.submit(run).result()


@on_cpu
def linear_cross_entropy_with_grads(x, weight, targets, **options):
    arguments = {"x": x, "weight": weight, "targets": targets, **options}
    return linear_cross_entropy(**arguments), *gradients_of(linear_cross_entropy, arguments, ["x", "weight"], [1])


@on_cpu
def linear_cross_entropy_with_grad_x(*arguments, **options):
    return linear_cross_entropy_with_grads(*arguments, **options)[:2]


@on_cpu
def linear_cross_entropy_backward(grad_out, x, weight, targets, *, wrt, **options):
    return gradients_of(
        linear_cross_entropy, {"x": x, "weight": weight, "targets": targets, **options}, wrt, [grad_out]
    )


@on_cpu
def gemm_backward(grad_out, a, b, *, wrt, value_before=None, gate_before=None, **options):
    if value_before is not None:
        before = {"value": value_before} | ({} if gate_before is None else {"gate": gate_before})
        activate = ACTIVATIONS[options.pop("activation")]
        found = gradients_of(
            lambda value, gate=None: activate(value) if gate is None else value * activate(gate),
            before,
            list(before),
            [grad_out],
        )
    else:
        found = [grad_out]

    def linear(gate=None, gate_bias=0, **given):
        shared = {name: given[name] for name in ("alpha", "weights") if name in given}
        return gemm(**given), *([] if gate is None else [gemm(given["a"], gate, bias=gate_bias, **shared)])

    return gradients_of(linear, {"a": a, "b": b, **options}, wrt, found)


@on_cpu
def attention_backward(grad_out, q, k, v, _out, _lse, causal=False, scale=None, *, wrt, grad_lse=None, **options):
    arguments = {"q": q, "k": k, "v": v, "causal": causal, "scale": scale, **options}
    return gradients_of(attention_with_lse, arguments, wrt, [grad_out, grad_lse])


@on_cpu
def rms_norm_backward(grad_out, x, weight, eps=1e-6, *, wrt, grad_sum=None, **options):
    arguments = {"x": x, "residual": 0, "weight": weight, "eps": eps, **options}
    return gradients_of(add_rms_norm, arguments, wrt, [grad_out, grad_sum])


@on_cpu
def layer_norm_backward(grad_out, x, weight, bias, eps=1e-5, *, wrt):
    return gradients_of(layer_norm, {"x": x, "weight": weight, "bias": bias, "eps": eps}, wrt, [grad_out])


@on_cpu
def moe_backward(grad_out, x, router_logits, up, down, *, wrt, **options):
    arguments = {"x": x, "weights": router_logits, "up": up, "down": down, **options}
    return gradients_of(moe, arguments, [name.replace("router_logits", "weights") for name in wrt], [grad_out])
