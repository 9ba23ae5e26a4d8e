"""Scores the tracer, the published recipe and the paper's ablations on neurons of a reference."""

import time
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from pathfinder_app.config import Config, load_config, overlay
from pathfinder_app.jobs.tracer_loading import Tracers
from pathfinder_app.names import Variant
from pathfinder_app.project import Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.metrics.reference import Protocol, read_reference
from pathfinder_engine.metrics.traces import Task, TraceScorer
from probe_em.settings import TraceSettings
from probe_em.tracer import Tracer
from probe_em.tree import Ending, Seed, tree_of

# What each ablation changes in the training-free mode.
_ABLATIONS: dict[Variant, dict[str, Any]] = {
    Variant.TRAINING_FREE: {},
    Variant.STOCK: {"adapter": None},
    Variant.NO_PEC: {"planar": {"enabled": False}},
    Variant.NO_ASP: {"axial": {"enabled": False}},
    Variant.CENTRE_PROMPTS: {"planar": {"prompts": "centre"}},
    Variant.FRAMES_3: {"axial": {"frames": 3}},
    Variant.FRAMES_8: {"axial": {"frames": 8}},
}
# The settings that each variant of the published recipe takes from the user's config instead of `paper.yaml`.
_SCALE_KEYS = {
    "model": True,
    "input_px": True,
    "crop_nm": True,
    "cached_crops": True,
    "most_segments": True,
    "axial": {"crop_nm"},
    "search": {"smallest_volume_nm3"},
}
_RECIPE_OVERRIDES: dict[Variant, dict[str, Any]] = {
    Variant.RECIPE: {"model": True},
    Variant.RECIPE_SCALED: _SCALE_KEYS,
    Variant.RECIPE_ADAPTER: _SCALE_KEYS | {"adapter": True},
}


@dataclass(frozen=True)
class Trial:
    """Which neurons are traced, and how far."""

    neurons: int
    every: int
    most_supervoxels: int
    most_verdicts: int | None
    offset: int = 0  # Index of the first neuron to trace.


def variant_settings(variant: Variant, settings: TraceSettings) -> TraceSettings:
    if variant is Variant.DEFAULT:
        return settings
    if variant in _ABLATIONS:
        base, changes = settings, _ABLATIONS[variant] | {"training_free": True}
    else:
        base = load_config("paper").trace
        changes = settings.model_dump(include=_RECIPE_OVERRIDES[variant])
    return TraceSettings.model_validate(overlay(base.model_dump(), changes))


def evaluate_tracing(
    project: Project,
    truth: str,
    protocol: Protocol,
    trial: Trial,
    variants: list[Variant],
    config: Config,
    device: str,
    progress: Progress,
) -> dict[str, Any]:
    """The reference picks the seeds and scores the result. The tracer sees neither it nor the project's decisions."""
    dataset = project.dataset
    segmentation = dataset.segmentation[0]
    scorer = TraceScorer(read_reference(truth, dataset, protocol, config, progress).compare(segmentation, progress))
    if not (tasks := scorer.tasks(trial.most_supervoxels)[: trial.neurons]):
        raise InputError(f"No reference neuron of 2 to {trial.most_supervoxels} supervoxels has a place to seed.")
    if trial.offset >= len(tasks):
        raise InputError(f"--offset is {trial.offset}, but must be less than the neuron count, {len(tasks)}.")
    tasks, report = tasks[trial.offset :: trial.every], {}
    for variant in variants:
        settings = variant_settings(variant, config.trace)
        tracer = Tracers(config.model_copy(update={"trace": settings}), device).get(dataset)
        rows = []
        for done, task in enumerate(tasks):
            progress(f"Tracing, {variant}\t{task.seed}", done, len(tasks))
            rows.append(_trace(tracer, task, scorer, trial.most_verdicts))
        means = {name: fmean(row[name] for row in rows) for name in ("recall", "precision", "f1")}
        totals = {name: sum(row[name] for row in rows) for name in rows[0] if name not in (*means, "seed")}
        report[variant.value] = means | totals | {"neurons": rows}
    return report


def _trace(tracer: Tracer, task: Task, scorer: TraceScorer, most_verdicts: int | None) -> dict[str, Any]:
    started, steps = time.perf_counter(), []
    for step in tracer.trace(Seed(task.seed), Ledger()):
        steps.append(step)
        if most_verdicts and step.verified >= most_verdicts:
            break
    links = tree_of(steps)
    row = {"seed": str(task.seed)} | scorer.score(task, (it.target for it in links if it.followed))
    for name, followed in (("links", True), ("doubtful", False)):
        pairs = [link.pair for link in links if link.followed is followed]
        row |= {name: len(pairs), f"true_{name}": sum(scorer.oracle.is_true(*pair) for pair in pairs)}
    cut_short = int(step.ending is not Ending.EXHAUSTED)
    return row | {"verified": step.verified, "cut_short": cut_short, "seconds": time.perf_counter() - started}
