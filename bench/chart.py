"""Draws the results of `bench/run --json FILE` as an SVG: each group's ratio as a bar, and its rows as dots."""

import argparse
import json
import math
from html import escape
from pathlib import Path
from typing import Any

LOWEST, HIGHEST = -2, 3  # the axis, in powers of two
LEFT, OCTAVE, TOP, LINE = 170, 110, 70, 18
RIGHT = LEFT + (HIGHEST - LOWEST) * OCTAVE
FASTER, SLOWER = "#2a7ab0", "#d0702c"

# Their rows are times of the host, or of different things, so their ratios do not compare kernels.
LEFT_OUT = ("background", "cache-cost", "cold-compile", "compile-list", "find-early", "overhead", "partition", "start")


def place(ratio: float) -> float:
    """A ratio beyond the axis lies at its end."""
    return LEFT + (min(max(math.log2(ratio), LOWEST), HIGHEST) - LOWEST) * OCTAVE


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw_axis(bottom: int) -> list[str]:
    parts = []
    for power in range(LOWEST, HIGHEST + 1):
        x, colour = place(2**power), "#555" if power == 0 else "#ddd"
        parts.append(f'<path d="M{x:.0f} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x, TOP - 10, f"{2**power:g}", "middle"))
    return parts


def draw_group(name: str, group: dict[str, Any], y: int) -> list[str]:
    ratio = group["ratio"]
    rows = [row for row in group["rows"] if row["ratio"] is not None]  # the others met no peer
    start, end = sorted((place(1), place(ratio)))
    colour = FASTER if ratio >= 1 else SLOWER
    return [
        text(LEFT - 10, y + 4, name, "end"),
        f'<rect x="{start:.1f}" y="{y - 6}" width="{end - start:.1f}" height="12" fill="{colour}"/>',
        *(f'<circle cx="{place(row["ratio"]):.1f}" cy="{y}" r="2" opacity="0.6"/>' for row in rows),
        text(RIGHT + 55, y + 4, f"{ratio:.2f}", "end"),
    ]


def draw(results: dict[str, Any]) -> str:
    groups = {name: group for name, group in results["groups"].items() if name not in LEFT_OUT and group["ratio"]}
    width, bottom = RIGHT + 70, TOP + LINE * len(groups)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" font-family="sans-serif" '
        'font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 20, f"The peer's time over tilemint's, on {results['card']}. Above 1, tilemint is faster."),
        text(10, 36, "A bar is the geometric mean of a group, and a dot is one of its rows."),
        *draw_axis(bottom),
    ]
    for line, (name, group) in enumerate(groups.items()):
        parts += draw_group(name, group, TOP + line * LINE + LINE // 2)
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    arguments = parser.parse_args()
    try:
        arguments.chart.write_text(draw(json.loads(arguments.results.read_text())))
    except OSError as error:
        raise SystemExit(f"chart.py: {error}") from None
    except (KeyError, TypeError, ValueError) as error:
        raise SystemExit(f"chart.py: {arguments.results} is not what `bench/run --json` writes ({error!r})") from None


if __name__ == "__main__":
    main()
