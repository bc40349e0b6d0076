"""Checks and times one drawn row: ours, and the fastest way of each peer. It runs in a worker."""

import contextlib
import functools
import gc
import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from . import method
from .cases import Case, Side
from .peers import MissingError
from .problems import Problem, RowOperation
from .row import OURS, Row, Timing

FINALISTS = 3  # of a search


class Candidate(NamedTuple):
    way: str
    graph: method.Graph
    error: float
    calls: Sequence[Callable[[], Any]]  # one for each set


def _case_of(problem: Problem) -> Case[Any]:
    case: Case[Any] = importlib.import_module(f".cases.{problem.case}", __package__).build(problem)
    return case


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    """Makes an exception a MissingError, unless the GPU's context has not survived it."""
    try:
        yield
    except Exception as error:
        torch.cuda.synchronize()
        if isinstance(error, MissingError):
            raise
        raise MissingError(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}") from error


def _poison(result: Any) -> None:
    for tensor in result if isinstance(result, tuple) else [result]:
        tensor.fill_(math.nan if tensor.is_floating_point() else -1)


def _candidates(
    side: Side[Any], sets: Sequence[Any], error_of: Callable[[Any], float], limit: float
) -> list[Candidate]:
    """The ways whose graphs give the right result, which is that of the last set."""
    with _refusals():
        bound = [side.bind(inputs) for inputs in sets]
    candidates, reason = [], ""
    for way in bound[0]:
        try:
            with _refusals():
                bound[0][way]()  # compiles, loads and allocates what a capture cannot
        except MissingError as refusal:
            reason = reason or str(refusal)
            continue
        calls = [ways[way] for ways in bound]
        graph = method.Graph(calls)
        _poison(graph.result)
        graph.replay()
        if (error := error_of(side.unpack(graph.result))) <= limit:
            candidates.append(Candidate(way, graph, error, calls))
        else:
            reason = f"its result is wrong: the error is {error:.2e}, and the limit is {limit:.2e}"
    if not candidates:
        raise MissingError(reason)
    return candidates


def _fastest(candidates: list[Candidate]) -> Candidate:
    """By timings of its own, so that a search does not pick the luck of those that are reported."""
    for kept, replays in ((FINALISTS, 2), (1, 4)):
        if len(candidates) > kept:
            times = method.replay_in_turn([candidate.graph for candidate in candidates], replays, warm_ups=0)
            candidates = [candidates[index] for index in sorted(range(len(times)), key=times.__getitem__)[:kept]]
    return candidates[0]


def _call_each(*calls: Callable[[], Any]) -> None:
    for call in calls:
        call()


def _joined(steps: Sequence[Candidate]) -> Candidate:
    """One graph that makes all the steps' calls for each set."""
    if len(steps) == 1:
        return steps[0]
    calls = [functools.partial(_call_each, *of_set) for of_set in zip(*(step.calls for step in steps), strict=True)]
    way, error = ", then ".join(step.way for step in steps if step.way), max(step.error for step in steps)
    return Candidate(way, method.Graph(calls), error, calls)


def _measure(problem: Problem, barred: dict[str, str]) -> Iterator[str | Row]:
    torch.manual_seed(0)
    case, work = _case_of(problem), problem.work()
    size = work.read + work.written
    sets = [case.make() for _ in range(method.sets_needed(size))]
    check_of = functools.cache(lambda reference: reference(sets[-1]))
    check_of(case.reference)  # a failure here is no side's

    entered, missing = {}, {}
    for side in case.sides:
        if side.name in barred:
            missing[side.name] = barred[side.name]
            continue
        yield side.name
        try:
            limit = case.limit if side.name == OURS else case.leeway * case.limit
            checks = [(step, check_of(step.reference or case.reference)) for step in side.steps()]
            entered[side.name] = _joined([_fastest(_candidates(step, sets, check, limit)) for step, check in checks])
        except MissingError as refusal:
            if side.name == OURS:
                raise RuntimeError(str(refusal)) from refusal
            missing[side.name] = str(refusal)
    yield ""

    graphs = [candidate.graph for candidate in entered.values()]
    if meets_ceiling := isinstance(problem, RowOperation) and problem.meets_ceiling:
        method.ceiling()
        graphs.append(method.Graph([method.ceiling]))
    times = method.replay_in_turn(graphs)
    peers = {name: Timing(us, best.way, best.error) for (name, best), us in zip(entered.items(), times, strict=False)}
    ours = peers.pop(OURS)
    peer_us, peer = min(((timing.us, name) for name, timing in peers.items()), default=(None, "none"))
    row = Row(problem.name(), peer, ours.us, peer_us, work.flop, size, ours.error, problem.line(), problem.source)
    row.peers, row.missing = peers, missing
    if meets_ceiling:
        row.ceiling_us = times[-1] * size / (4 * method.ELEMENTS)
    yield row


def _release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def measure(problem: Problem, barred: dict[str, str]) -> Iterator[str | Row]:
    """Yields each side's name before that side runs, so that a crash can be blamed, "" after the last, and the row.

    The peers in `barred` are not run, and are missing for the reasons given.
    """
    with method.own_stream():
        yield from _measure(problem, barred)
    _release_memory()


def compile_peers(problem: Problem) -> Iterator[str]:
    """Calls the peers that have a JIT once, and yields their names."""
    case = _case_of(problem)
    inputs = case.make()
    _release_memory()  # other processes are doing the same
    for side in case.sides:
        if side.compiles:
            for step in side.steps():
                _call_each(*step.bind(inputs).values())
            torch.cuda.synchronize()
            yield side.name
