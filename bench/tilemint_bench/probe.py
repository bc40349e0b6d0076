"""Measures the card's health. It runs in a worker."""

import subprocess
from collections.abc import Iterator

import torch

import tilemint

from .health import Health
from .method import ELEMENTS, ceiling, normal, scratch, time_in_turn

SIZE = 8192  # of the product
HOPPER_FLOP_PER_CLOCK = 4096  # of an SM, in bf16
CLOCKS = {"SM clock": "clocks.sm", "memory clock": "clocks.mem", "temperature": "temperature.gpu"}


def _nvidia_smi(query: str, uuid: object) -> list[str] | None:
    command = ["nvidia-smi", query, "--format=csv,noheader", f"--id=GPU-{uuid}"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return None


def _add_driver_readings(health: Health, uuid: object) -> None:
    if lines := _nvidia_smi(f"--query-gpu={','.join(CLOCKS.values())},clocks_throttle_reasons.active", uuid):
        *clocks, throttles = lines[0].split(", ")
        health.clocks = dict(zip(CLOCKS, clocks, strict=False))
        health.throttles = int(throttles, 16) if throttles.startswith("0x") else None
    # They are counted, since a container's ids are not the driver's. A list without even this process tells nothing.
    if lines := _nvidia_smi("--query-compute-apps=pid", uuid):
        health.other_processes = len(lines) - 1


def setting() -> Iterator[dict[str, object]]:
    yield {"card": torch.cuda.get_device_name(), "torch": str(torch.__version__), "cuda": torch.version.cuda}


def health() -> Iterator[Health]:
    x, a, b, out = normal(1, ELEMENTS, dtype=torch.float32), normal(SIZE, SIZE), normal(SIZE, SIZE), normal(SIZE, SIZE)
    total = x.new_empty(1)
    reads = [lambda: torch.sum(x, -1, out=total), lambda: tilemint.reduce(x, out=total, scratch=scratch())]
    copy, *read = time_in_turn([ceiling, *reads], [()])
    (product,) = time_in_turn([lambda: torch.mm(a, b.T, out=out)], [()], least_calls=4)
    found = Health(4 * ELEMENTS / min(read) / 1e3, 4 * ELEMENTS / copy / 1e3, 2 * SIZE**3 / product / 1e6)

    card = torch.cuda.get_device_properties(0)  # its clocks are in kHz
    found.peak_bandwidth = 2 * card.memory_clock_rate * card.memory_bus_width / 8 / 1e6 or None
    if card.major == 9:
        found.peak_product = card.multi_processor_count * HOPPER_FLOP_PER_CLOCK * card.clock_rate / 1e9
    _add_driver_readings(found, card.uuid)
    yield found
