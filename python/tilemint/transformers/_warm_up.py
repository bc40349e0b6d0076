"""Compiles what a model will need, from a dry run of it at a few sizes."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.cache_utils import DynamicCache
from transformers.utils import logging

from .._errors import InvalidArgumentError
from .._problems import dry_run, prepare
from ._classes import is_swapped
from ._families import family_of

_PROMPT = 24  # longer than what MLA absorbs
_PROBES = ((1, 1), (2, 1), (2, 2), (2, _PROMPT))
_LONGEST_RANGE = 2**15  # beyond it, plans seldom change
_ROWS = {"gemm": "m", "rms_norm": "rows", "layer_norm": "rows", "moe": "tokens", "map": "rows"}
"""The field of a problem line that grows with the batch's tokens. Other operations but attention have one kernel."""


def _masks(batch: int, length: int, device: Any) -> Iterator[Any]:
    """One of each kind of padding."""
    yield None
    for padded in (0, length - 1) if length > 1 else ():
        mask = torch.ones(batch, length, dtype=torch.long, device=device)
        mask[0, padded] = 0
        yield mask


def _probe(model: Any, batch: int, tokens: int, is_decoder: bool) -> None:
    ids = torch.zeros(batch, tokens, dtype=torch.long, device=model.device)
    for mask in _masks(batch, tokens, ids.device):
        model(ids, attention_mask=mask, **({"use_cache": False} if is_decoder else {}))
    for mask in _masks(batch, tokens + 1, ids.device) if is_decoder else ():
        cache = DynamicCache(config=model.config)
        model(ids[:, :1], past_key_values=cache)
        positions = torch.ones_like(ids)
        model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)


def _ladder(most: int) -> list[int]:
    """Each small size, and then steps of a quarter."""
    sizes = [1]
    while sizes[-1] < most:
        sizes.append(min(max(sizes[-1] + 1, sizes[-1] * 5 // 4), most))
    return sizes


def _generalized(line: str, probed: int, batch: int, length: int, tokens: int) -> Iterator[str]:
    """The problems like one that a probe of so many tokens had."""
    operation, *words = line.split()
    fields = dict(word.split("=", 1) for word in words)

    def changed(**values: object) -> str:
        return " ".join([operation, *(f"{name}={value}" for name, value in (fields | values).items())])

    yield line
    if operation == "map" and "rows" not in fields:  # its dimensions have merged
        yield from (changed(cols=max(int(fields["cols"]) // probed, 1) * count) for count in _ladder(tokens))
    elif operation in _ROWS:
        name = _ROWS[operation]
        most = max(int(fields.get(name, 1)) // probed, 1) * tokens
        yield changed(**{name: f"1..{min(most, _LONGEST_RANGE)}"})
        yield from (changed(**{name: rows}) for rows in _ladder(most) if rows > _LONGEST_RANGE)
    if operation == "attention":
        is_cached, is_absorbed = "key_lengths" in fields, int(fields["q"]) < _PROMPT
        for sequences, queries in itertools.product(_ladder(batch), _ladder(_PROMPT if is_absorbed else length)):
            lengths = (
                [keys for keys in _ladder(length + length // 8 + 1024) if keys >= queries] if is_cached else [queries]
            )
            if sequences * queries <= max(2 * tokens, sequences):
                yield from (changed(batch=sequences, q=queries, kv=keys) for keys in lengths)


def _accelerated_part(model: Any) -> Any:
    """It has no task's head, which may refuse the probes, unless that is swapped too."""
    if not isinstance(model, torch.nn.Module):
        raise InvalidArgumentError(f"warm_up takes a model of transformers, but got a {type(model).__name__}")
    for part in model.modules():
        if isinstance(part, PreTrainedModel) and any(map(is_swapped, part.modules())):
            if part.training:
                raise InvalidArgumentError("warm_up: the model is in training mode; call model.eval()")
            return part if is_swapped(getattr(part, "lm_head", None)) else part.base_model
    raise InvalidArgumentError("warm_up: no layer of this model is accelerated; call accelerate(model) first")


def warm_up(
    model: Any, *, max_batch: int = 256, max_length: int | None = None, max_tokens: int = 32768, progress: bool = True
) -> None:
    """Compiles and loads the kernels of an accelerated model for all batch sizes and lengths, on all the cores.

    `max_length` is of a sequence, by default the model's limit. `max_tokens` counts the new tokens of a call."""
    model = _accelerated_part(model)
    length = model.config.get_text_config().max_position_embeddings if max_length is None else max_length
    limits = ("max_batch", max_batch, 2**16), ("max_length", length, 2**24), ("max_tokens", max_tokens, 2**20)
    for name, value, most in limits:
        if type(value) is not int or not 1 <= value <= most:
            raise InvalidArgumentError(f"warm_up: {name} is {value!r}, but must be a whole number from 1 to {most}")
    is_decoder = not any(family.is_encoder for family in map(family_of, model.modules()) if family)
    tokens, lines = max(min(max_tokens, max_batch * length), max_batch), dict[str, None]()
    for batch, count in _PROBES:
        with torch.no_grad(), dry_run() as probed:
            _probe(model, batch, count, is_decoder)
        for line in probed:
            lines |= dict.fromkeys(_generalized(line, batch * count, max_batch, length, tokens))

    with logging.tqdm(desc="Compiling kernels", unit="kernel", disable=not progress) as bar:

        def show(_done: int, total: int) -> None:
            bar.total = total
            bar.update()

        prepare("\n".join(lines), model.device.index, show)
