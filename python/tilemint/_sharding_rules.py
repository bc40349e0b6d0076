"""Along which dimensions each operator may be split among ranks. See docs/pytorch.md.

As in an einsum, a rule labels dimensions with letters. Those with one letter are sharded together, and a letter that
the result lacks makes it a partial sum. A dimension with a dot is kept whole, as is all of a tensor that has no labels.
"""

import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Arguments = Mapping[str, Any]
"""By name, without those that are left out. The items of a list of tensors are `tensors[0]` and so on."""


@dataclass
class Rule:
    """Labels are aligned with a tensor's last dimension, as in broadcasting."""

    inputs: Mapping[str, str] = field(default_factory=dict)
    results: Sequence[str] = ()
    whole: str = ""
    """The letters that this call's options do not allow to be sharded."""
    addends: Sequence[str] = ()
    """The options that only one of the ranks may add to its partial sum."""
    offsets: Mapping[str, tuple[str, Arguments]] = field(default_factory=dict)
    """For a letter: the option to which a rank adds its first index, and defaults that a shard no longer implies."""


_LEADING = string.ascii_uppercase[:8]
_SCALE_BLOCK = 128


def _has_code(given: Arguments) -> bool:
    """It sees coordinates, which in a shard would be others."""
    return any(given.get(name) for name in ("epilogue", "score", "mask"))


def _rows(given: Arguments) -> Rule:
    rows = f"{_LEADING}."
    return Rule({"x": rows, "residual": rows}, [rows] * 3)


def _rows_or_segments(given: Arguments) -> Rule:
    return Rule() if "offsets" in given else _rows(given)


def _reduce(given: Arguments) -> Rule:
    return Rule() if "offsets" in given else Rule({"x": f"{_LEADING}."}, [_LEADING])


def _quantize(given: Arguments) -> Rule:
    return _rows(given) if given.get("format") in ("row", "1x128", "mx") else Rule()


def _map(given: Arguments) -> Rule:
    if "index" in given["expression"]:
        return Rule()
    return Rule({name: _LEADING for name in given if name.startswith("tensors[")}, [_LEADING])


def _cuts_scale_blocks(extent: int, scales: Sequence[Any], back: int) -> bool:
    in_blocks = any(one is not None and one.dim() >= back and one.shape[-back] not in (1, extent) for one in scales)
    return in_blocks and extent % _SCALE_BLOCK != 0


def _product(given: Arguments, batch: str = _LEADING, m: str = "m") -> Rule:
    left, right, out = f"{batch}{m}k", f"{batch}kn", f"{batch}{m}n"
    if _has_code(given) or given["a"].dim() < 2 or (given["b"].dim() < 2 and "weights" not in given):
        return Rule()
    labels = {"a": left, "scale_a": left} | dict.fromkeys(("c", "bias", "gate_bias", "residual"), out)
    if "weights" in given:
        return Rule(labels, [out] * 2, whole=f"{batch if given['b'].dim() > 1 else ''}kn")
    of_a, of_b = [given.get("scale_a")], [given.get("scale_b"), given.get("scale_gate")]
    k, n = given["b"].shape[-2:]
    is_exact = not given["a"].is_floating_point() and "scale_a" not in given  # then k and the epilogue decide the type
    keeps_k = is_exact or any(name in given for name in ("activation", "gate", "norm_weight"))
    keeps_k = keeps_k or _cuts_scale_blocks(k, of_a, 1) or _cuts_scale_blocks(k, of_b, 2)
    return Rule(
        labels | dict.fromkeys(("b", "gate", "scale_b", "scale_gate"), right),
        [out] * 2,
        whole=("k" if keeps_k else "") + ("n" if _cuts_scale_blocks(n, of_b, 1) else ""),
        addends=("c", "beta", "bias", "residual"),
    )


def _grouped_product(given: Arguments) -> Rule:
    return _product(given, batch="", m=".")


def _with_scales(rule_of: Callable[[Arguments], Rule]) -> Callable[[Arguments], Rule]:
    def rule(given: Arguments) -> Rule:
        plain = rule_of(given)
        return Rule(plain.inputs, plain.results, whole=f"{plain.whole}kn")

    return rule


def _moe(given: Arguments) -> Rule:
    labels = dict.fromkeys(("x", "router_logits", "expert_ids", "residual"), "t.")
    labels |= {"up": "ei.", "gate": "ei.", "down": "e.i", "up_bias": "ei", "gate_bias": "ei", "down_bias": "e."}
    labels |= dict.fromkeys(("up_scale", "gate_scale", "down_scale"), "e..")
    labels |= {name: "e." for name in ("up", "gate", "down") if name in given and given[name].dim() == 2}  # packed
    is_quantized = any(name in given for name in ("up_scale", "down_scale", "up_weights", "down_weights"))
    implied = {"experts": given["up"].shape[0]} if "expert_ids" in given and "first_expert" not in given else {}
    return Rule(
        labels, ["t."], "i" if is_quantized else "", ("residual", "down_bias"), {"e": ("first_expert", implied)}
    )


def _heads(tensor: Any, tokens: str = ".") -> str:
    return f"bh{tokens}." if tensor.dim() == 4 else f"{tokens}h."


def _attention(given: Arguments) -> Rule:
    if _has_code(given):
        return Rule()
    labels = {name: _heads(given[name]) for name in ("q", "k", "v")}
    labels |= dict.fromkeys(("sinks", "alibi_slopes", "q_scale", "k_scale", "v_scale"), "bh")
    labels |= {"attn_mask": "bh..", "block_mask": "bh..", "key_lengths": "b", "left_padding": "b"}
    is_indirect = any(name in given for name in ("query_offsets", "key_offsets", "page_table", "cache_rows"))
    return Rule(labels, [labels["q"], labels["q"][:-1]], whole="b" if is_indirect else "")


def _merge_attention(given: Arguments) -> Rule:
    rows = _LEADING[: max(given["lses"].dim() - 1, 0)]
    return Rule({"outs": f"{rows}.", "lses": rows}, [f"{rows}.", rows])


def _kv_write(given: Arguments) -> Rule:
    labels = {name: _heads(given[name]) for name in ("k", "v", "k_cache", "v_cache")}
    is_indirect = any(name in given for name in ("offsets", "page_table", "cache_rows", "slots"))
    return Rule(labels | {"k_scale": "bh", "v_scale": "bh", "key_lengths": "b"}, whole="b" if is_indirect else "")


def _rope(given: Arguments) -> Rule:
    x = _heads(given["x"], tokens="t")
    return Rule({"x": x} | ({"positions": "bt"} if "positions" in given else {"cos": "bt.", "sin": "bt."}), [x])


def _rope_and_write(given: Arguments) -> Rule:
    write, q = _kv_write(given), _heads(given["q"])
    tables = {"positions": "b."} if "positions" in given else {"cos": "b..", "sin": "b.."}
    return Rule({**write.inputs, "q": q, **tables}, [q], write.whole)


_ROW_OPERATORS = "softmax rms_norm add_rms_norm rms_norm_with_scales add_rms_norm_with_scales layer_norm top_k"

RULES: dict[str, Callable[[Arguments], Rule]] = dict.fromkeys(_ROW_OPERATORS.split(), _rows) | {
    "scan": _rows_or_segments,
    "sort": _rows_or_segments,
    "sort_keys": _rows_or_segments,
    "reduce": _reduce,
    "quantize": _quantize,
    "map": _map,
    "gemm": _product,
    "gemm_with_scales": _with_scales(_product),
    "grouped_gemm": _grouped_product,
    "grouped_gemm_with_scales": _with_scales(_grouped_product),
    "moe": _moe,
    "attention": _attention,
    "attention_with_lse": _attention,
    "merge_attention": _merge_attention,
    "merge_attention_with_lse": _merge_attention,
    "append_kv": _kv_write,
    "scatter_kv": _kv_write,
    "rope": _rope,
    "rope_append_kv": _rope_and_write,
}
"""Any other operator runs on whole tensors, in every rank."""
