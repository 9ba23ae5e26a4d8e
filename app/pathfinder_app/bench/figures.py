"""What a benchmark reports."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    samples: int = 1
    at_most: float | None = None  # The target, or `at_least`.
    megabytes: float | None = None  # The peak, summed over processes.
    baseline: float | None = None  # In the same unit, from the same run.
    baseline_name: str = ""
    at_least: float | None = None

    @classmethod
    def percentile(cls, name: str, times_ms: list[float], rank: int, at_most: float | None = None) -> "Figure":
        label = "median" if rank == 50 else f"p{rank}"
        return cls(f"{name}, {label}", float(np.percentile(times_ms, rank)), "ms", len(times_ms), at_most)


@contextmanager
def timed(times_ms: list[float]) -> Iterator[None]:
    """What fails is not counted."""
    started = time.perf_counter()
    yield
    times_ms.append(1000 * (time.perf_counter() - started))


def seconds_each(work: Callable[[], object], budget_s: float) -> tuple[float, int]:
    """The median of as many calls as fit, after one to warm up, and their number."""
    work()
    times_ms: list[float] = []
    while not times_ms or sum(times_ms) < 1000 * budget_s:
        with timed(times_ms):
            work()
    return float(np.median(times_ms)) / 1000, len(times_ms)


def table_of(figures: list[Figure]) -> str:
    width = max((len(figure.name) for figure in figures), default=0)

    def number(value: float) -> str:
        return f"{value:,.{max(3 - len(str(int(value))), 0) + (value < 1)}f}"

    def line(it: Figure) -> str:
        notes = [f"n = {it.samples}"] * (it.samples > 1) + ([f"{it.megabytes:,.0f} MB"] if it.megabytes else [])
        if it.baseline is not None:
            notes.append(f"{it.baseline_name}: {number(it.baseline)}")
        if (target := it.at_least or it.at_most) is not None:
            is_met = it.value >= target if it.at_least else it.value <= target
            notes.append(f"{'meets' if is_met else 'MISSES'} {target:,}")
        return f"{it.name:<{width}} {number(it.value):>10} {it.unit:<8} {'; '.join(notes)}".rstrip()

    return "\n".join(map(line, figures))
