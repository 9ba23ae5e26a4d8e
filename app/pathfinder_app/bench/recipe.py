"""The tracer beside Probe-EM's published recipe, with the same SAM 2, from the same seeds and in one process."""

import time

from pathfinder_app.bench.figures import Figure
from pathfinder_app.bench.setting import Setting
from pathfinder_app.bench.tracing import random_seeds
from pathfinder_app.jobs.evaluate_tracing import variant_settings
from pathfinder_app.jobs.tracer_loading import Tracers
from pathfinder_app.names import Variant
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.storage.copying import copy_project
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.learning.device import CPU, choose_device
from probe_em.tracer import Tracer
from probe_em.tree import Seed

SEEDS, VERDICTS_EACH = 6, 10


def measure(setting: Setting) -> list[Figure]:
    dataset, config = copy_project(setting.precomputed, setting.folder()).dataset, setting.config
    seeds, on_gpu = random_seeds(dataset, 1 + setting.scaled(SEEDS)), choose_device(setting.device) != CPU
    figures, recipe_ms = [], None
    for variant in (Variant.RECIPE, Variant.TRAINING_FREE, Variant.DEFAULT):
        settings = config.model_copy(update={"trace": variant_settings(variant, config.trace)})
        tracer, traces = Tracers(settings, setting.device).get(dataset), []
        for done, seed in enumerate(seeds):
            setting.progress(f"Tracing, {variant}", done, len(seeds))
            traces.append(_traced(tracer, seed, setting.scaled(VERDICTS_EACH)))
        times_ms, verdicts, firsts_ms = zip(*traces[1:], strict=True)  # The first warms up.
        if not sum(verdicts):
            raise InputError("No trace found a candidate; raise --scale.")
        each_ms = sum(times_ms) / sum(verdicts)
        figures += [
            Figure(
                f"{variant}: a verdict", each_ms, "ms", sum(verdicts), baseline=recipe_ms, baseline_name="the recipe"
            ),
            Figure.percentile(
                f"{variant}: the first", [*filter(None, firsts_ms)], 50, 300 if on_gpu and recipe_ms else None
            ),
        ]
        if recipe_ms:
            figures.append(
                Figure(f"{variant}: against the recipe", recipe_ms / each_ms, "x", at_least=10 if on_gpu else None)
            )
        recipe_ms = recipe_ms or each_ms
    return figures


def _traced(tracer: Tracer, seed: int, most_verdicts: int) -> tuple[float, int, float]:
    """Its time in ms, its verdicts, and the time of the first or 0."""
    started, first_ms = time.perf_counter(), 0.0
    for step in tracer.trace(Seed(seed), Ledger()):
        elapsed_ms = 1000 * (time.perf_counter() - started)
        first_ms = first_ms or elapsed_ms * bool(step.verified)
        if step.verified >= most_verdicts:
            break
    return elapsed_ms, step.verified, first_ms
