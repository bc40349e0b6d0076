"""What stands in for the `forward` of a causal language model in training: its loss never holds all the logits."""

from typing import Any

import torch
from torch.nn import functional
from torch.utils._pytree import tree_map_only
from transformers.loss.loss_utils import ForCausalLMLoss
from transformers.modeling_outputs import CausalLMOutputWithPast, MoeCausalLMOutputWithPast

from .._errors import InvalidArgumentError
from .._frameworks import Tensor
from . import _obstacles
from ._classes import stock_class
from ._graphs import is_capturing
from ._swaps import asks_for

ops = torch.ops.tilemint


def _logits(hidden: Tensor, weight: Tensor, cap: float | None) -> Tensor:
    with torch.autocast(hidden.device.type, enabled=False):
        logits = ops.gemm(hidden, weight.T)
    return (logits / cap).tanh() * cap if cap else logits


def _checksums(weight: Tensor) -> Tensor:
    return weight.detach().sum(1, dtype=torch.float32).view(torch.int32)


class LazyLogits(torch.Tensor):
    """Logits that are computed if they are used. Most training never does."""

    _ESCAPES = (
        "data_ptr",
        "numpy",
        "tolist",
        "untyped_storage",
        "__dlpack__",
        "__reduce_ex__",
        "__deepcopy__",
        "__repr__",
    )

    @staticmethod
    def __new__(cls, hidden: Tensor, weight: Tensor, cap: float | None) -> "LazyLogits":
        shape = *hidden.shape[:-1], len(weight)
        made: LazyLogits = torch.Tensor._make_wrapper_subclass(cls, shape, dtype=hidden.dtype, device=hidden.device)
        made._sources, made._values = (hidden.detach(), weight.detach(), cap), None
        made._version_of_weight = weight._version
        made._checksums = _checksums(weight) if weight.is_leaf and weight.requires_grad else None
        return made

    def _has_changed(self, weight: Tensor) -> bool:
        """A fused optimiser, and a write to `.data`, leave the version as it is."""
        if weight._version != self._version_of_weight:
            return True
        return not (self._checksums is None or is_capturing(weight) or torch.equal(self._checksums, _checksums(weight)))

    def values_now(self) -> Tensor:
        if self._values is None:
            if self._has_changed(self._sources[1]):
                raise InvalidArgumentError(
                    "an accelerated model in training computes its logits when they are first used, but the weights "
                    "have changed since; use them before the optimiser's step, or call the model without labels"
                )
            self._values: Tensor = _logits(*self._sources)
        return self._values

    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, arguments: Any = (), options: Any = None) -> Any:
        if getattr(function, "__name__", "") in cls._ESCAPES:  # these would look at the wrapper's own memory
            arguments = tree_map_only(cls, cls.values_now, arguments)
        with torch._C.DisableTorchFunctionSubclass():
            return function(*arguments, **options or {})

    @classmethod
    def __torch_dispatch__(cls, operator: Any, _types: Any, arguments: Any = (), options: Any = None) -> Any:
        given, named = tree_map_only(cls, cls.values_now, (arguments, options or {}))
        result = operator(*given, **named)
        return arguments[0] if result is given[0] else result


class _WithHistory(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor, cap: float | None) -> Tensor:
        context.cap = cap
        context.save_for_backward(hidden, weight)
        return LazyLogits(hidden, weight, cap)

    @staticmethod
    def backward(context: Any, incoming: Tensor) -> tuple[Tensor, ...]:
        hidden, weight = context.saved_tensors
        if context.cap:
            incoming = incoming * (1 - (_logits(hidden, weight, context.cap) / context.cap).square())
        wrt = [name for name, is_needed in zip("ab", context.needs_input_grad, strict=False) if is_needed]
        found = dict(zip(wrt, ops.gemm_backward(incoming, hidden, weight.T, wrt=wrt), strict=True))
        return found.get("a"), found["b"].T if "b" in found else None, None


def _can_fuse(model: Any, labels: Any, options: dict[str, Any]) -> bool:
    head = model.lm_head
    return (
        model.training
        and isinstance(labels, torch.Tensor)
        and model.loss_function is ForCausalLMLoss
        and not _obstacles.is_patched(model)
        and stock_class(head) is torch.nn.Linear
        and not (_obstacles.is_hooked(head) or _obstacles.is_patched(head) or _obstacles.global_hooks())
        and head.bias is None
        and type(head.weight) in (torch.nn.Parameter, torch.Tensor)
        and _obstacles.is_on_gpu(head.weight)
        and _obstacles.type_for(head.weight) is not None
        and type(options.get("logits_to_keep", 0)) is int
        and options.get("logits_to_keep", 0) == 0
        and options.get("return_dict", model.config.return_dict) is not False
        and not asks_for(("output_router_logits",), model.config, options)
    )


def _loss(hidden: Tensor, weight: Tensor, labels: Tensor, cap: float | None, options: dict[str, Any]) -> Tensor:
    ignored, count = options.get("ignore_index", -100), options.get("num_items_in_batch")
    if (targets := options.get("shift_labels")) is None:
        targets = functional.pad(labels[..., 1:], (0, 1), value=ignored)
    targets, reduction = targets.to(hidden.device).reshape(hidden.shape[:-1]), "mean" if count is None else "sum"
    loss = ops.linear_cross_entropy(hidden, weight, targets, reduction=reduction, ignore_index=ignored, soft_cap=cap)
    return loss if count is None else loss / (count.to(loss.device) if torch.is_tensor(count) else count)


def causal_lm_forward(model: Any, *given: Any, **options: Any) -> Any:
    if len(given) > 1 or not _can_fuse(model, options.get("labels"), options):
        return stock_class(model).forward(model, *given, **options)
    labels, cap = options.pop("labels"), getattr(model.config, "final_logit_softcapping", None)
    outputs = model.model(*given, **{name: value for name, value in options.items() if name != "logits_to_keep"})
    dtype = _obstacles.type_for(model.lm_head.weight)
    hidden, weight = outputs.last_hidden_state.to(dtype), model.lm_head.weight.to(dtype)
    logits = _logits(hidden, weight, cap) if torch.compiler.is_compiling() else _WithHistory.apply(hidden, weight, cap)
    kind = MoeCausalLMOutputWithPast if hasattr(model.config, "output_router_logits") else CausalLMOutputWithPast
    rest = {name: outputs.get(name) for name in ("past_key_values", "hidden_states", "attentions")}
    return kind(loss=_loss(hidden, weight, labels, cap, options), logits=logits, **rest)
