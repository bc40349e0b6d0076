"""Prints the rows as they come, keeps the file of results up to date, and sums up the groups."""

import dataclasses
import json
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .health import Health
from .row import Row

AT_FLOOR = 0.9  # of its floor, from which a peer can hardly be beaten


def _over_ours(time: float | None, row: Row) -> float | None:
    return None if time is None else time / row.ours_us


# Each is another time over ours.
MEASURES: dict[str, Callable[[Row], float | None]] = {
    "ratio": lambda row: row.ratio,
    "of_floor": lambda row: _over_ours(row.floor_us, row),
    "of_ceiling": lambda row: _over_ours(row.ceiling_us, row),
}


def _is_peer_at_floor(row: Row) -> bool:
    return bool(row.floor_us and row.peer_us and row.floor_us >= AT_FLOOR * row.peer_us)


def _summary(rows: Sequence[Row], measure: str) -> dict[str, Any]:
    """The geometric mean and the lowest, of the rows that have the measure."""
    values = [(value, row.name) for row in rows if (value := MEASURES[measure](row)) is not None]
    lowest, name = min(values, default=(None, None))
    mean = statistics.geometric_mean(value for value, _ in values) if values else None
    return {"ratio": mean, "lowest": lowest, "lowest_row": name}


def _cell(value: float | None, width: int, digits: int) -> str:
    return " " * width if value is None else f"{value:{width}.{digits}f}"


class Report:
    def __init__(self, path: Path | None, setting: dict[str, object], planned: dict[str, int | None]) -> None:
        """`planned` has each group's count of rows, where that is known."""
        self.path, self.setting, self.planned = path, setting, planned
        self.rows: dict[str, list[Row]] = {group: [] for group in planned}
        self.health: dict[str, Health] = {}
        self.faults: list[str] = []
        self.failures: list[dict[str, str]] = []
        self.is_finished = False
        self.write()

    def add_health(self, when: str, health: Health) -> None:
        faults = [f"{when} the run, {fault}" for fault in health.faults(self.health.get("before"))]
        self.health[when] = health
        self.faults += faults
        print(f"{when}: {health}", *(f"THE CARD IS OFF: {fault}" for fault in faults), sep="\n", flush=True)
        self.write()

    def add_row(self, group: str, row: Row) -> None:
        if not any(self.rows.values()):
            times = f"{'ours, us':>10} {'peer, us':>10} {'ratio':>6} {'TFLOP/s':>7} {'GB/s':>5}"
            print(f"{'':47} {times} floor ceiling peer")
        self.rows[group].append(row)
        cells = [_cell(row.ours_us, 10, 2), _cell(row.peer_us, 10, 2), _cell(row.ratio, 6, 3)]
        cells += [_cell(row.flop / row.ours_us / 1e6 or None, 7, 0), _cell(row.bytes / row.ours_us / 1e3 or None, 5, 0)]
        cells += [_cell(MEASURES["of_floor"](row), 5, 2), _cell(MEASURES["of_ceiling"](row), 7, 2), row.peer]
        notes = ", at its floor" * _is_peer_at_floor(row) + f"; {len(row.missing)} missing" * bool(row.missing)
        print(f"{group:18} {row.name:28} {' '.join(cells)}{notes}", flush=True)
        self.write()

    def add_failure(self, group: str, row: str, reason: str) -> None:
        self.failures.append({"group": group, "row": row, "reason": reason})
        print(f"{group:18} {row:28} FAILED: {reason}", flush=True)
        self.write()

    def _group(self, group: str) -> dict[str, object]:
        rows = self.rows[group]
        listed = [
            dataclasses.asdict(row)
            | {name: measure(row) for name, measure in MEASURES.items()}
            | {"peer_at_floor": _is_peer_at_floor(row)}
            for row in rows
        ]
        others = {measure: _summary(rows, measure) for measure in ("of_floor", "of_ceiling")}
        return _summary(rows, "ratio") | others | {"planned": self.planned[group], "rows": listed}

    def write(self) -> None:
        """By renaming, so that a run that is killed leaves a whole file."""
        if self.path is None:
            return
        results = self.setting | {
            "finished": self.is_finished,
            "health": {when: dataclasses.asdict(health) for when, health in self.health.items()},
            "card_is_off": self.faults,
            "failed": self.failures,
            "groups": {group: self._group(group) for group, rows in self.rows.items() if rows},
        }
        partial = self.path.with_name(self.path.name + ".partial")
        partial.write_text(json.dumps(results, indent=1) + "\n")
        partial.replace(self.path)

    def _print_group(self, group: str) -> None:
        rows, planned, parts = self.rows[group], self.planned[group], []
        for measure, label in (("ratio", ""), ("of_floor", "of the floor "), ("of_ceiling", "of the copy ceiling ")):
            if (found := _summary(rows, measure))["ratio"] is not None:
                parts.append(f"{label}{found['ratio']:.3f}, lowest {found['lowest']:.3f} ({found['lowest_row']})")
        if alone := sum(row.ratio is None for row in rows):
            parts.append(f"{alone} without a peer")
        count = f"{len(rows)} of {planned}" if planned not in (None, len(rows)) else f"{len(rows)}"
        print(f"{group:18} {count:>8} rows  {'; '.join(parts)}".rstrip())

    def print_summary(self) -> None:
        print("\nGeometric means, and the lowest rows:")
        for group in self.rows:
            self._print_group(group)
        for group, rows in self.rows.items():
            for (peer, reason), count in Counter(item for row in rows for item in row.missing.items()).items():
                print(f"MISSING in {count} of {group}: {peer}: {reason}")
        for failure in self.failures:
            print("FAILED in {group}: {row}: {reason}".format(**failure))
        for fault in self.faults:
            print(f"THE CARD IS OFF: {fault}")
        if not self.is_finished:
            print("The run was cut short.")
