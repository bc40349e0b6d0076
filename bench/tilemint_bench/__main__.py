"""Runs named groups of rows, and prints a table."""

import argparse
import dataclasses
import json
import statistics
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

import tilemint

from . import (
    attention,
    cold_compile,
    dialects,
    doubles,
    eight_bit,
    examples,
    folds,
    gemm,
    grouped,
    host,
    model,
    partition,
    production,
    rows,
    search,
)
from .method import Row


def groups(seed: int) -> dict[str, Callable[[], Iterator[Row]]]:
    return {
        "gemm-large": gemm.large,
        "gemm-medium": lambda: gemm.listed("medium"),
        "gemm-skinny": lambda: gemm.listed("skinny"),
        "gemm-odd": gemm.odd,
        "gemm-odd-own": gemm.odd_to_aligned,
        "gemm-fused": gemm.fused,
        "gemm-fused-own": lambda: gemm.fused(against_own=True),
        "gemm-allocating": gemm.allocating,
        "gemm-f32": gemm.floats,
        "gemm-random": lambda: gemm.at_random(seed),
        "gemm-portable": gemm.portable,
        "gemm-fp8": lambda: eight_bit.fp8(fast=False),
        "gemm-fp8-fast": lambda: eight_bit.fp8(fast=True),
        "gemm-int8": eight_bit.int8,
        "gemm-fp8-row": lambda: eight_bit.scaled("row"),
        "gemm-fp8-block": lambda: eight_bit.scaled("block"),
        "gemm-fp8-mx": lambda: eight_bit.scaled("mx"),
        "quantize": eight_bit.quantize,
        "grouped": grouped.rows,
        "grouped-routed": lambda: grouped.rows(routed=True),
        "grouped-streams": lambda: grouped.rows("streams"),
        "grouped-block": lambda: grouped.rows("block"),
        "grouped-mx": lambda: grouped.rows("mx"),
        "gemm-f64": lambda: doubles.rows((8192, 16384)),
        "gemm-f64-small": lambda: doubles.rows((1024, 2048, 4096)),
        "gemm-f64-native": lambda: doubles.rows((2048, 8192), emulate=False),
        "attention": lambda: attention.prefill("cuDNN"),
        "attention-flash": lambda: attention.prefill("FlashAttention-2"),
        "attention-alibi": attention.alibi,
        "attention-portable": attention.portable,
        "decode": lambda: attention.decode(0),
        "decode-paged": lambda: attention.decode(1),
        "decode-paged-own": lambda: attention.decode(2),
        "map": rows.elementwise,
        "rows": rows.rows,
        "rows-torch": lambda: rows.rows(against_torch=True),
        "reduce": folds.reduce,
        "reduce-ceiling": lambda: folds.reduce(against_ceiling=True),
        "scan": folds.scan,
        "top-k": search.top_k,
        "top-k-patterns": lambda: search.top_k(patterned=True),
        "search": search.search,
        "find-python": lambda: search.find(from_python=True),
        "find-early": search.early_exit,
        "scale-add": examples.scale_add,
        "lora": examples.lora,
        "sink-attention": attention.own_variant,
        "dialects": dialects.rows,
        "model": model.rows,
        "model-compiled": lambda: model.rows(compiled=True),
        "partition": partition.rows,
        "overhead": host.overhead,
        "start": host.start,
        "cold-compile": cold_compile.rows,
        "cache-cost": production.cache_cost,
        "compile-list": production.compile_list,
        "background": production.background,
        "tuned-medium": lambda: production.tuned_products("medium"),
        "tuned-skinny": lambda: production.tuned_products("skinny"),
        "tuned-attention": production.tuned_attention,
    }


def print_row(row: Row) -> None:
    rates = [
        f"{amount / row.ours_us / unit:.0f}" if amount else "" for amount, unit in ((row.flop, 1e6), (row.bytes, 1e3))
    ]
    times = f"{row.ours_us:11.2f} {row.peer_us:11.2f} {row.ratio:7.3f}"
    print(f"  {row.name:28} {times} {rates[0]:>8} {rates[1]:>6}  {row.peer}", flush=True)


def measure(group: Iterator[Row]) -> dict[str, object]:
    measured = []
    for row in group:
        print_row(row)
        measured.append(dataclasses.asdict(row) | {"ratio": row.ratio})
    ratios = [row["ratio"] for row in measured]
    print(f"  {'geometric mean':52} {statistics.geometric_mean(ratios):7.3f}   (lowest {min(ratios):.3f})")
    return {"ratio": statistics.geometric_mean(ratios), "lowest": min(ratios), "rows": measured}


def main() -> None:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="all by default: " + ", ".join(groups(0)))
    parser.add_argument("--seed", type=int, default=0, help="of the shapes in gemm-random")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the rows here too")
    arguments = parser.parse_args()
    known = groups(arguments.seed)
    if unknown := [name for name in arguments.groups if name not in known]:
        parser.error(f"{unknown[0]} is not a group; the groups are {', '.join(known)}")
    if not tilemint.device_count():
        raise SystemExit("the benchmarks need a GPU")

    setting = {
        "card": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "cuda": torch.version.cuda,
        "plan": "default, but for the tuned groups",
        "seed": arguments.seed,
    }
    print(", ".join(f"{key} {value}" for key, value in setting.items()))
    print(f"  {'':28} {'ours, us':>11} {'peer, us':>11} {'ratio':>7} {'TFLOP/s':>8} {'GB/s':>6}  peer")
    results, failed = {}, []
    for name in arguments.groups or known:
        print(name)
        tilemint.configure(tune="off", lowering=None)  # whatever a group that failed has left
        try:
            results[name] = measure(known[name]())
        except (Exception, SystemExit):  # such as a missing peer; the other groups are still worth their time
            traceback.print_exc()
            failed.append(name)
        if arguments.json:
            arguments.json.write_text(json.dumps(setting | {"groups": results, "failed": failed}, indent=1) + "\n")
    if failed:
        raise SystemExit(f"these groups failed: {', '.join(failed)}")


main()
