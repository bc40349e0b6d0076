"""Has a worker measure the rows, and carries on after its crashes."""

import itertools
import math
import time
from dataclasses import dataclass, field

from .problems import Problem
from .report import Report
from .row import OURS, Row
from .worker import OutOfTimeError, TaskError, Worker

GRACE = 3  # seconds, for the row under way when the time is up
MAX_CRASHES = 2  # of a peer in a group


def interleaved(drawn: dict[str, list[Problem]]) -> list[tuple[str, Problem]]:
    """Every group's first row, then every second one, so that a run that is cut has some of each."""
    named = ([(group, problem) for problem in problems] for group, problems in drawn.items())
    return [row for rank in itertools.zip_longest(*named) for row in rank if row]


@dataclass
class Runner:
    worker: Worker
    report: Report
    deadline: float = math.inf  # of time.monotonic()
    patience: float = 40  # seconds, for one side of a drawn row
    task: str = f"{__package__}.compare.measure"
    crashes: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # the reasons, by group and peer

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTimeError

    def check_health(self, when: str) -> None:
        try:
            if when == "before":
                (setting,) = self.worker.run(f"{__package__}.probe.setting", 120, math.inf)
                self.report.setting |= setting
                print(", ".join(f"{key} {value}" for key, value in self.report.setting.items()))
            (health,) = self.worker.run(f"{__package__}.probe.health", 120, math.inf)
        except TaskError as error:
            self.report.add_failure("health", when, str(error))
            return
        self.report.add_health(when, health)

    def _measure(self, group: str, problem: Problem) -> Row:
        """Starts the row again without each peer that takes the worker down."""
        barred = {
            peer: f"it is left out after failing twice: {reasons[-1]}"
            for (its_group, peer), reasons in self.crashes.items()
            if its_group == group and len(reasons) >= MAX_CRASHES
        }
        deadline = self.deadline + GRACE
        while True:
            self._check_time()
            last: str | Row = ""
            try:
                for item in self.worker.run(self.task, self.patience, deadline, problem=problem, barred=barred):
                    last = item
            except TaskError as error:
                if isinstance(last, str):
                    if last in ("", OURS):
                        raise TaskError(f"{last or 'outside any one side'}: {error}") from None
                    barred[last] = str(error)
                    self.crashes.setdefault((group, last), []).append(str(error))
            if isinstance(last, Row):
                return last

    def run_drawn(self, group: str, problem: Problem) -> None:
        try:
            row = self._measure(group, problem)
        except TaskError as error:
            self.report.add_failure(group, problem.name(), str(error))
            return
        if health := self.report.health.get("before"):
            row.floor_us = health.floor_us(problem.work())
        self.report.add_row(group, row)

    def run_fixed(self, group: str, function: str, arguments: dict[str, object]) -> None:
        self._check_time()
        try:
            for row in self.worker.run(f"{__package__}.{function}", 900, self.deadline + GRACE, **arguments):
                self.report.add_row(group, row)
        except TaskError as error:
            self.report.add_failure(group, f"row {len(self.report.rows[group]) + 1}", str(error))
