"""Prepares each kind of network's examples and loss. Later kinds build on the checkpoints of earlier ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.table import Table, concatenate
from pathfinder_engine.ffn.model import Ffn
from pathfinder_engine.ffn.training import ffn_loss
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.fragments import fragmented
from pathfinder_engine.learning.loading import get_worker_count, map_in_workers
from pathfinder_engine.learning.loop import BatchLoss, TrainingRun
from pathfinder_engine.learning.trunk import Trunk
from pathfinder_engine.learning.trunk_training import trunk_loss
from pathfinder_engine.pipeline.evidence import gather_evidence
from pathfinder_engine.ranker.model import ranker_loss
from pathfinder_engine.semantic.model import Semantic
from pathfinder_engine.semantic.training import semantic_loss
from pathfinder_engine.sense.model import Sense
from pathfinder_engine.sense.training import Prompts, sense_loss
from pathfinder_engine.shape.model import ShapeNet
from pathfinder_engine.shape.training import shape_loss
from pathfinder_engine.training.lesson import Lesson
from pathfinder_engine.training.scratch import judged, scratch_workspace
from pathfinder_engine.training.shape_examples import shape_sources

# Gives the loss of any network of one architecture, on examples that were prepared once.
Objective = Callable[[Any], BatchLoss]


def objective(network: Network, lesson: Lesson, run: TrainingRun) -> Objective:
    rng = np.random.default_rng((run.seed, *network.kind.encode()))
    match network:
        case Trunk():
            return partial(trunk_loss, tissues=lesson.tissues(network.grid), run=run)
        case Semantic():
            return partial(semantic_loss, tissues=lesson.tissues(network.grid, are_classes=True), run=run)
        case Ffn():
            views = lesson.views(network.grid, network.spec.reads_trunk, rng)
            return partial(ffn_loss, views=list(views), recipe=lesson.recipes.ffn, run=run)
        case Sense():
            views = lesson.views(network.grid, network.spec.reads_trunk, rng)
            prompts = map_in_workers(Prompts.of, list(views), rng, get_worker_count(run.device))
            return partial(sense_loss, prompts=list(prompts), run=run)
        case ShapeNet():
            views = lesson.views(lesson.trunk.grid, True, rng)
            return partial(shape_loss, sources=shape_sources(views, network.spec, lesson, rng), run=run)
    return partial(ranker_loss, candidates=_ranker_examples(lesson, rng), run=run)


def _ranker_examples(lesson: Lesson, rng: np.random.Generator) -> Table:
    """Run the pipeline on fragmented training tissue, and mark each candidate true or false."""
    grid, parts = lesson.trunk.grid, []
    for tissue in (fragmented(view, rng) for view in lesson.views(grid, True, rng)):
        with scratch_workspace(
            tissue.image, tissue.fragments, grid, lesson.settings, lesson.models, lesson.verifier
        ) as workspace:
            parts.append(judged(gather_evidence(workspace).candidates, tissue.neuron_of))
    candidates = concatenate(parts)
    if len(np.unique(candidates["is_true"])) < 2:
        raise InputError("The training volumes give too few candidates to fit the ranker.")
    return candidates
