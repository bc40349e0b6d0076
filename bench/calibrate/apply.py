"""Writes the output of calibrate_fit, read from standard input, into the cost model and the tile configurations."""

import re
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "src/ops/gemm"


def replace_braces(name: str, opening: str, lines: list[str]) -> None:
    path = FOLDER / name
    body = "".join(f"    {line}\n" for line in lines)
    path.write_text(
        re.sub(re.escape(opening) + r".*?\};", lambda _: f"{opening}\n{body}}};", path.read_text(), count=1, flags=re.S)
    )


fitted = sys.stdin.read().splitlines()
names = re.findall(r"^  double (\w+);", (FOLDER / "cost.hpp").read_text(), flags=re.M)
if len(fitted) <= len(names):
    raise SystemExit("the input is not the output of calibrate_fit")
replace_braces("cost.cpp", "hopper_rates{", [f".{name} = {value}," for name, value in zip(names, fitted, strict=False)])
replace_braces(
    "tile_configs.cpp",
    "hopper[] = {",
    sorted(fitted[len(names) :], key=lambda line: [*map(int, re.findall(r"\d+", line))]),
)
