"""Compares two sets of models by the merges that they propose for held-out neurons."""

import numpy as np

from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.table import concatenate, group_pairs
from pathfinder_engine.learning.fragments import majority_neurons, watershed_fragments
from pathfinder_engine.learning.tissue import Tissue
from pathfinder_engine.learning.views import view_of
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.evidence import gather_evidence
from pathfinder_engine.ranker.model import Ranker, importance
from pathfinder_engine.training.holding_out import Block, lesson_on
from pathfinder_engine.training.lesson import Lesson
from pathfinder_engine.training.scratch import judged, scratch_workspace

MOST_BLOCKS = 2
LARGEST_BLOCK = (96, 224, 224)


def merge_errors(held_out: list[Block], rivals: list[Models], lesson: Lesson) -> list[float] | None:
    """Each one's Brier score over the pairs that any of them proposes. None if the truth of no pair is known."""
    grid, parts, first_id = lesson.trunk.grid, [], 0
    blocks = sorted(held_out, key=lambda block: -np.count_nonzero(block.labels > 0))[:MOST_BLOCKS]
    for number, block in enumerate(blocks):
        tissue, fragments = _fragmented(block, lesson)
        neuron_of = majority_neurons(fragments, tissue.labels)[0]
        for rival, models in enumerate(rivals):
            lesson.progress("Examining", number * len(rivals) + rival, len(blocks) * len(rivals))
            with scratch_workspace(tissue.image, fragments, grid, lesson.settings, models) as workspace:
                pairs = judged(gather_evidence(workspace).candidates, neuron_of)
            answers = {"probability": models.best(Ranker).network.probabilities(pairs), "weight": importance(pairs)}
            ends = {side: pairs[side] + first_id for side in "ab"}
            parts.append(answers | ends | {"is_true": pairs["is_true"], "rival": np.full(len(pairs["a"]), rival)})
        first_id += len(neuron_of)
    lesson.progress("Examining", 1, 1)
    rows = concatenate(parts)
    if not len(rows["a"]):
        return None
    _, firsts, pair = np.unique(group_pairs(rows["a"], rows["b"])[2], return_index=True, return_inverse=True)
    probabilities = np.zeros((len(rivals), len(firsts)))
    probabilities[rows["rival"], pair] = rows["probability"]
    return list(np.average(np.square(probabilities - rows["is_true"][firsts]), 1, rows["weight"][firsts]).tolist())


def _fragmented(block: Block, lesson: Lesson) -> tuple[Tissue, np.ndarray]:
    """The middle of a block, with the project's supervoxels or, for dense labels, a watershed's."""
    tissue = lesson_on([block], lesson).tissues(lesson.trunk.grid)[0]
    whole = Box.of_shape(tissue.image.shape)
    middle = Box.around(np.array(whole.shape) // 2, LARGEST_BLOCK).intersect(whole).slices_in(whole)
    part = Tissue(tissue.image[middle], tissue.labels[middle])
    if tissue.supervoxels is None:
        return part, watershed_fragments(view_of(part, lesson.trunk).affinities, np.random.default_rng(lesson.seed))
    return part, tissue.supervoxels[middle]
