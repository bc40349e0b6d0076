"""Whether the card is fit to be timed."""

from dataclasses import dataclass, field

from .problems import Work

# A sound card is above these shares of its peaks, even when it is hot.
LEAST_READ, LEAST_COPY, LEAST_PRODUCT = 0.85, 0.8, 0.5
MAX_DRIFT = 0.05  # of the bandwidths, over a run

# NVML's reasons for lower clocks. That of the power limit is left out, since every large product meets it.
THROTTLES = {0x8: "a hardware slowdown", 0x20: "heat", 0x40: "heat, in hardware", 0x80: "the power brake"}


@dataclass
class Health:
    """Rates are in GB/s and TFLOP/s. What the card or nvidia-smi does not tell is None or empty."""

    read: float
    copy: float
    product: float
    peak_bandwidth: float | None = None
    peak_product: float | None = None
    clocks: dict[str, str] = field(default_factory=dict)
    throttles: int | None = None
    other_processes: int | None = None

    def faults(self, before: "Health | None" = None) -> list[str]:
        faults = [
            f"{what} reaches {rate:.0f} {unit}, under {least:.0%} of its peak of {peak:.0f}"
            for what, rate, unit, peak, least in (
                ("a read", self.read, "GB/s", self.peak_bandwidth, LEAST_READ),
                ("a copy", self.copy, "GB/s", self.peak_bandwidth, LEAST_COPY),
                ("a large product", self.product, "TFLOP/s", self.peak_product, LEAST_PRODUCT),
            )
            if peak and rate < least * peak
        ]
        faults += [f"it is throttled by {reason}" for bit, reason in THROTTLES.items() if (self.throttles or 0) & bit]
        if self.other_processes:
            faults.append(f"other processes use it ({self.other_processes})")
        for what, then, now in (
            (("a read", before.read, self.read), ("a copy", before.copy, self.copy)) if before else ()
        ):
            if abs(now / then - 1) > MAX_DRIFT:
                faults.append(f"{what} went from {then:.0f} to {now:.0f} GB/s during the run")
        return faults

    def floor_us(self, work: Work) -> float | None:
        """The time to read the inputs, unless the arithmetic takes longer than all the traffic."""
        if work.flop / (self.product * work.speed * 1e6) > (work.read + work.written) / (self.read * 1e3):
            return None
        return work.read / (self.read * 1e3)

    def __str__(self) -> str:
        parts = [f"read {self.read:.0f} GB/s", f"copy {self.copy:.0f} GB/s", f"product {self.product:.0f} TFLOP/s"]
        parts += [f"{name} {value}" for name, value in self.clocks.items()]
        unknown = {
            "peak bandwidth": self.peak_bandwidth,
            "throttling": self.throttles,
            "processes": self.other_processes,
        }
        return ", ".join(parts + [f"{name} unknown" for name, value in unknown.items() if value is None])
