"""Compiles what the drawn rows need on all cores, before anything is timed."""

import contextlib
import os
import queue
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from .peers import MissingError, archive, cublaslt_shim
from .problems import Problem
from .worker import OutOfTimeError, TaskError, Worker

PROBE_LINE = f"reduce rows=1 cols={1 << 28} dtype=f32"  # the read of probe.health
MAX_WORKERS = 12  # each holds a row's tensors on the GPU
PATIENCE = 600


def lines_of(problems: Iterable[Problem]) -> str:
    return "\n".join([*(problem.line() for problem in problems), PROBE_LINE])


def compile_lines(lines: str) -> Iterator[int]:
    """It runs in a worker, which a time limit can end."""
    import tilemint

    yield len(tilemint.compile(lines))


def _compile_ours(problems: Sequence[Problem], deadline: float) -> None:
    with Worker() as worker, contextlib.suppress(TaskError, OutOfTimeError):
        list(worker.run(f"{__name__}.compile_lines", PATIENCE, deadline, lines=lines_of(problems)))


def _take_from(pending: "queue.SimpleQueue[Problem]", deadline: float) -> list[str]:
    """Compiles the peers of one row after another, and gives the lines that are done."""
    done = []
    with Worker() as worker, contextlib.suppress(queue.Empty, OutOfTimeError):
        while True:
            problem = pending.get_nowait()
            with contextlib.suppress(TaskError):
                list(worker.run(f"{__package__}.compare.compile_peers", 60, deadline, problem=problem))
                done.append(problem.line())
    return done


def _compile_jit_peers(problems: Sequence[Problem], deadline: float) -> None:
    """A record of the rows that are done saves a later run from starting processes for them."""
    record = archive.jit_cache() / "compiled.txt"
    done = record.read_text().splitlines() if record.exists() else []
    pending: queue.SimpleQueue[Problem] = queue.SimpleQueue()
    for problem in {problem.line(): problem for problem in problems if problem.line() not in done}.values():
        pending.put(problem)
    workers = min(pending.qsize(), len(os.sched_getaffinity(0)), MAX_WORKERS)
    with ThreadPoolExecutor(MAX_WORKERS) as threads:
        for future in [threads.submit(_take_from, pending, deadline) for _ in range(workers)]:
            done += future.result()
    record.parent.mkdir(parents=True, exist_ok=True)
    record.write_text("".join(f"{line}\n" for line in done))


def compile_all(problems: Sequence[Problem], with_jit_peers: Sequence[Problem], deadline: float) -> None:
    """What fails or is left over here is tried again by its row, which reports it."""
    with ThreadPoolExecutor() as threads:
        threads.submit(_compile_ours, problems, deadline)
        threads.submit(cublaslt_shim.built)
        with contextlib.suppress(MissingError):
            _compile_jit_peers(with_jit_peers, deadline)
