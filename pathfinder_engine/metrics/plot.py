"""Draws the split-merge trade-off, and the course of a simulated proofreading."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.files import atomic_path
from pathfinder_engine.metrics.stages import Scores

_MARKERS = "osD^vP*Xh"


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError("--plot must name a .png, .svg or .pdf file.")


@contextmanager
def _plot(title: str, path: Path) -> Iterator[Axes]:
    figure = Figure(figsize=(7.5, 4.8), dpi=130, layout="constrained")
    yield (axes := figure.subplots())
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", frameon=False)
    with atomic_path(path) as draft:
        figure.savefig(draft)


def plot_trade_off(stages: dict[str, Scores], curves: dict[str, list[Scores]], title: str, path: Path) -> None:
    """A marker for each stage as it was run, on a line through its other thresholds."""
    with _plot(title, path) as axes:
        for number, (name, scores) in enumerate(stages.items()):
            colour, curve = f"C{number}", curves.get(name, [])
            axes.plot([it["merges"] for it in curve], [it["splits"] for it in curve], ".-", color=colour, alpha=0.5)
            marker, label = _MARKERS[number % len(_MARKERS)], f"{name} (nERL {scores['nerl']:.2f})"
            axes.plot(
                scores["merges"], scores["splits"], marker, color=colour, markersize=9, label=label, clip_on=False
            )
        axes.set(xlabel="Merges", ylabel="Splits", xscale="symlog", yscale="symlog")
        for axis in (axes.xaxis, axes.yaxis):
            low, high = axis.get_view_interval()
            axis.set_ticks(
                [tick for power in range(8) for step in (1, 2, 3, 5, 7) if low <= (tick := step * 10**power) <= high]
            )
            axis.set_major_formatter(ScalarFormatter())


def plot_review(curves: dict[str, dict[int, Scores]], levels: dict[str, float], title: str, path: Path) -> None:
    """Each curve has the scores after so many decisions. `levels` are nERLs that take none."""
    with _plot(title, path) as axes:
        for name, curve in curves.items():
            axes.plot(list(curve), [scores["nerl"] for scores in curve.values()], label=name)
        for (name, nerl), style in zip(levels.items(), (":", "--", "-."), strict=True):
            axes.axhline(nerl, color="grey", linestyle=style, label=f"{name} ({nerl:.2f})")
        axes.set(xlabel="Decisions", ylabel="nERL", xlim=0, ylim=0)
