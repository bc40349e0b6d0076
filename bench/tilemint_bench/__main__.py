"""Times groups of rows beside their peers, and prints a table. docs/performance.md has the method."""

import argparse
import contextlib
import math
import os
import time
from collections.abc import Callable
from pathlib import Path

from . import ahead, drawn, fixed, worker
from .peers import archive
from .problems import Problem
from .report import Report
from .runner import Runner, interleaved

SETS = {"drawn": list(drawn.GROUPS), "fixed": list(fixed.groups(0))}


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not (value := kind(text)) > 0:
            raise ValueError
        return value

    return positive_number


def _parse() -> argparse.Namespace:
    listing = ". ".join(f"{name}: {', '.join(groups)}" for name, groups in SETS.items())
    parser = argparse.ArgumentParser("bench/run", description=__doc__, epilog=listing)
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help="a group, or 'drawn' or 'fixed' for all of those; all by default")
    add("--seed", type=int, default=0, help="of the drawn rows, and of gemm-random")
    add("--count", type=_positive(int), help="of rows in each drawn group")
    add("--seconds", type=_positive(float), default=math.inf, help="start no row after this long")
    add("--json", type=Path, metavar="FILE", help="write the results here too, after every row")
    add("--peers", type=Path, default=archive.DEFAULT, metavar="FILE", help="the archive that bench/get-peers made")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--problems", action="store_true", help="only print the drawn rows as problem lines")
    add("--compile", type=Path, metavar="BUNDLE", help="only compile our kernels for the drawn rows; needs no GPU")
    arguments = parser.parse_intermixed_args()

    only_drawn = arguments.problems or arguments.compile
    names = arguments.groups or (["drawn"] if only_drawn else SETS)
    arguments.groups = list(dict.fromkeys(group for name in names for group in SETS.get(name, [name])))
    for group in arguments.groups:
        if group not in SETS["drawn"] + SETS["fixed"]:
            parser.error(f"{group} is not a group. The groups are, {listing}")
        if only_drawn and group not in SETS["drawn"]:
            parser.error(f"{group} is not a drawn group, so it has no problem lines")
    if arguments.peers != archive.DEFAULT and not arguments.peers.is_file():
        parser.error(f"{arguments.peers} is not a file")
    return arguments


def _export(bundle: Path, problems: list[Problem]) -> None:
    import tilemint

    try:
        contents = tilemint.export_bundle(bundle, ahead.lines_of(problems), ["sm_90a"])
    except tilemint.Error as error:
        raise SystemExit(str(error)) from None
    print(f"{bundle} has {contents.kernels} kernels; name it in TILEMINT_CACHE_PATH")


def _run(arguments: argparse.Namespace, rows: dict[str, list[Problem]]) -> None:
    start = time.monotonic()
    import tilemint

    if not tilemint.device_count():
        raise SystemExit("the benchmarks need a GPU")
    setting = {"plan": "default, but for the tuned groups", "seed": arguments.seed}
    planned = {group: len(rows[group]) if group in rows else None for group in arguments.groups}
    try:
        report = Report(arguments.json, setting, planned)
    except OSError as error:
        raise SystemExit(f"{arguments.json} cannot be written: {error.strerror}") from None

    order = interleaved(rows)
    archive.unpack(arguments.peers)
    worker.preload("torch")
    if order:
        with_jit_peers = [problem for group, problem in order if drawn.GROUPS[group].has_jit_peers]
        ahead.compile_all([problem for _, problem in order], with_jit_peers, start + arguments.seconds * 2 / 3)
        print(f"compiled ahead in {time.monotonic() - start:.0f} s", flush=True)

    with worker.Worker() as process, contextlib.suppress(KeyboardInterrupt):
        runner = Runner(process, report, start + arguments.seconds)
        runner.check_health("before")
        with contextlib.suppress(worker.OutOfTimeError):
            for group, problem in order:
                runner.run_drawn(group, problem)
            for group in arguments.groups:
                if group not in rows:
                    runner.run_fixed(group, *fixed.groups(arguments.seed)[group])
            report.is_finished = True
        runner.check_health("after")
    report.write()
    report.print_summary()
    print(f"It took {time.monotonic() - start:.0f} s.")
    if report.failures or report.faults:
        raise SystemExit(1)


def main() -> None:
    arguments = _parse()
    os.environ["TILEMINT_TUNE"] = "off"  # for every worker, so that no stored tuning replaces a default plan
    groups = [group for group in arguments.groups if group in drawn.GROUPS]
    rows = {group: drawn.draw_rows(group, arguments.seed, arguments.count) for group in groups}
    problems = [problem for problems in rows.values() for problem in problems]
    if arguments.problems:
        print(*dict.fromkeys(problem.line() for problem in problems), sep="\n")
    elif arguments.compile:
        _export(arguments.compile, problems)
    else:
        _run(arguments, rows)


main()
