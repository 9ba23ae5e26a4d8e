"""Ranks the checkpoints of a run on validation tissue. Each function gives the best first, with its score."""

from pathlib import Path

import numpy as np
import torch

from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.table import take
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.ffn.flood import Window, flood_window
from pathfinder_engine.ffn.model import Ffn
from pathfinder_engine.ffn.stepping import run_together
from pathfinder_engine.learning.device import on_device
from pathfinder_engine.learning.fragments import fragmented
from pathfinder_engine.learning.tissue import Tissue, tissues_on_grid
from pathfinder_engine.learning.views import View, view_of
from pathfinder_engine.metrics.scores import skeleton_scores
from pathfinder_engine.metrics.skeletons import skeletonise
from pathfinder_engine.pipeline.sensing import measure_morphology, sensed_pairs
from pathfinder_engine.sense.ensemble import select_checkpoints
from pathfinder_engine.sense.model import Sense
from pathfinder_engine.shape.model import ShapeNet
from pathfinder_engine.shape.training import example_clouds
from pathfinder_engine.training.lesson import Lesson
from pathfinder_engine.training.scratch import judged, scratch_workspace
from pathfinder_engine.training.shape_examples import shape_sources

# Only the middle of a larger validation volume is used.
LARGEST_BLOCK = (48, 224, 224)
MERGE_NODES = 10
SHAPE_EXAMPLES = 1000

Ranking = list[tuple[Path, str]]


def _validation_view(lesson: Lesson, grid: Grid, reads_trunk: bool) -> View:
    assert lesson.validation
    tissue = tissues_on_grid(*lesson.validation, grid)[0]
    whole = Box.of_shape(tissue.image.shape)
    middle = Box.around(np.array(whole.shape) // 2, LARGEST_BLOCK).intersect(whole).slices_in(whole)
    return view_of(Tissue(tissue.image[middle], tissue.labels[middle]), lesson.trunk if reads_trunk else None)


def by_edge_accuracy(paths: list[Path], lesson: Lesson) -> Ranking:
    """The share of the reference's skeleton edges that one run of each FFN gets right."""
    settings, accuracy = lesson.settings, {}
    for done, path in enumerate(paths):
        lesson.progress("Validating", done, len(paths))
        network = lesson.models.at(Ffn, path).network
        view = _validation_view(lesson, network.grid, network.spec.reads_trunk)
        image, affinities, labels = (
            Volume.of_array(it, network.grid) for it in (view.image, view.affinities, view.labels)
        )
        window = Window(image.box, np.zeros(image.box.shape, np.uint32), np.ones(image.box.shape, bool))
        job = flood_window(
            network, settings.ffn.flood, image, affinities, window, settings.segmentation.smallest_voxels
        )
        run_together(network, [job], 1, settings.ffn.flood.float32)
        skeletons = skeletonise(labels, settings.skeletons, lesson.progress)
        segments = window.labels[tuple(network.grid.voxel_at(skeletons.nodes_nm).T)]
        accuracy[path] = skeleton_scores(skeletons, segments, MERGE_NODES)["edge_accuracy"]
    return [(path, f"edge accuracy {accuracy[path]:.3f}") for path in sorted(paths, key=lambda it: -accuracy[it])]


def by_components(paths: list[Path], lesson: Lesson) -> Ranking:
    """The SENSE ensemble whose true pairs join the fragments into the fewest components."""
    sense, grid = lesson.settings.sense, lesson.trunk.grid
    queries = sense.queries.model_copy(update={"best_partner_only": True})
    settings = lesson.settings.model_copy(
        update={"sense": sense.model_copy(update={"queries": queries, "pooling": "best"})}
    )
    tissue, found = fragmented(_validation_view(lesson, grid, True), np.random.default_rng(lesson.seed)), []
    with scratch_workspace(tissue.image, tissue.fragments, grid, settings, lesson.models) as workspace:
        morphology = measure_morphology(workspace)
        for done, path in enumerate(paths):
            lesson.progress("Validating", done, len(paths))
            pairs = judged(
                sensed_pairs(workspace, lesson.models.at(Sense, path), morphology, "SENSE"), tissue.neuron_of
            )
            is_positive = (pairs["overlap"] >= settings.pairs.sense_above).any(axis=1) & pairs["is_eligible"]
            found.append(take(pairs, is_positive & pairs["is_true"]))
    chosen = select_checkpoints(found, sense.checkpoints)
    return [(paths[index], f"{removed} fewer components, with those above") for index, removed in chosen]


def by_f1(paths: list[Path], lesson: Lesson) -> Ranking:
    """How well each SHAPE finds the implausible half of one set of examples."""
    rng, spec = np.random.default_rng(lesson.seed), lesson.models.at(ShapeNet, paths[0]).network.spec
    sources = shape_sources([_validation_view(lesson, lesson.trunk.grid, True)], spec, lesson, rng, morphologies=False)
    f1 = {}
    for done, path in enumerate(paths):
        lesson.progress("Validating", done, len(paths))
        network, size = lesson.models.at(ShapeNet, path).network, lesson.settings.shape.batch_size
        clouds, plausible = example_clouds(sources, SHAPE_EXAMPLES, network.spec, np.random.default_rng(lesson.seed))
        batches = on_device(clouds, network.device).split(size)
        scores = torch.cat([network.plausibility(batch, 1) for batch in batches]).cpu().numpy()
        flagged = scores[:, 0] < 0.5
        f1[path] = 2 * np.sum(flagged & ~plausible) / (flagged.sum() + np.sum(~plausible))
    best = max(paths, key=lambda path: f1[path])
    return [(best, f"F1 {f1[best]:.3f}")]
