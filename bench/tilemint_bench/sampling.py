"""Top-p sampling from f32 logits, beside FlashInfer."""

import itertools
from collections.abc import Iterator

import torch

import tilemint

from .method import DEVICE, Call, Tensor, as_in_a_model, normal, rotation, time_in_turn
from .peers import flashinfer
from .row import Row

VOCABULARY, TOP_P = 128256, 0.9


def _check_nucleus(name: str, logits: Tensor, tokens: Tensor) -> None:
    """The tests check the distribution."""
    probabilities = logits.double().softmax(-1)
    own = probabilities.gather(1, tokens.long().clamp(0, logits.shape[1] - 1)[:, None])
    above = (probabilities * (probabilities > own)).sum(-1)
    if not ((tokens >= 0) & (tokens < logits.shape[1]) & (above < TOP_P + 1e-4)).all():
        raise SystemExit(f"{name} drew a token outside the nucleus")


def _row(batch: int) -> Row:
    """A graph keeps each call's seed, so the calls differ in theirs: the number of rejections depends on it."""
    sets = rotation(lambda: [3 * normal(batch, VOCABULARY, dtype=torch.float32)])
    out, own_seeds, peer_seeds = (
        torch.empty(batch, device=DEVICE, dtype=torch.int32),
        itertools.count(),
        itertools.count(),
    )
    theirs = flashinfer.top_p_sampler(sets[0][0], TOP_P)
    calls: dict[str, Call] = {
        "tilemint": lambda x: tilemint.sample(x, top_p=TOP_P, seed=next(own_seeds), out=out),
        "FlashInfer": lambda x: theirs(x, next(peer_seeds)),
    }
    for name, call in calls.items():
        _check_nucleus(name, sets[0][0], call(*sets[0]))
    own, other = time_in_turn(list(calls.values()), sets, least_calls=50)
    return Row(f"{batch}x{VOCABULARY}", "FlashInfer", own, other, bytes=4 * batch * VOCABULARY)


def top_p() -> Iterator[Row]:
    with as_in_a_model():
        yield from map(_row, (1, 32, 256))
