"""What SHAPE learns from: contacts between fragments, SENSE's candidates, ends across gaps, and traced neurons."""

from collections.abc import Iterable

import numpy as np

from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.labels import components, count_overlaps
from pathfinder_engine.core.settings import PipelineSettings
from pathfinder_engine.core.table import Table, main_values, take
from pathfinder_engine.dust.matching import facing_pairs, loose_ends
from pathfinder_engine.learning.fragments import FragmentedTissue, contact_weights, fragmented, interior_voxels
from pathfinder_engine.learning.views import View
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.sensing import measure_morphology, sensed_pairs
from pathfinder_engine.sense.ensemble import union_of
from pathfinder_engine.sense.model import Sense
from pathfinder_engine.shape.model import ShapeSpec
from pathfinder_engine.shape.surface import Surfaces, sample_faces
from pathfinder_engine.shape.training import Neighbourhood, PairExamples, Sources, shared_out
from pathfinder_engine.shape.tubes import TubeExamples
from pathfinder_engine.training.lesson import Lesson
from pathfinder_engine.training.scratch import judged, scratch_workspace

# SENSE is slow, so it runs on one block of each view.
SENSED_BLOCK = (48, 192, 192)
LEAST_OVERLAP = 0.1
GAP_SHARE = 0.1
GAP_EVERY_SECTIONS = 44
GAP_SECTIONS = (3, 11)


def shape_sources(
    views: Iterable[View], spec: ShapeSpec, lesson: Lesson, rng: np.random.Generator, morphologies: bool = True
) -> Sources:
    """`views` are on the trunk's grid."""
    recipe, tubes = lesson.recipes.shape, [TubeExamples(tracings) for tracings in lesson.morphologies if morphologies]
    contacts, sensed, gaps = zip(
        *(_view_examples(fragmented(view, rng), spec, lesson, rng) for view in views), strict=True
    )
    from_tissue = 1 - recipe.morphology_share * bool(tubes)
    touching = from_tissue * (1 - GAP_SHARE)
    return [
        *shared_out(contacts, touching * (1 - recipe.mistake_share)),
        *shared_out(sensed, touching * recipe.mistake_share),
        *shared_out(gaps, from_tissue * GAP_SHARE),
        *((examples, recipe.morphology_share / len(tubes)) for examples in tubes),
    ]


def _view_examples(
    tissue: FragmentedTissue, spec: ShapeSpec, lesson: Lesson, rng: np.random.Generator
) -> tuple[PairExamples, PairExamples, PairExamples]:
    grid, settings, models = lesson.trunk.grid, lesson.settings, lesson.models

    def surfaces(labels: np.ndarray) -> Surfaces:
        return Surfaces(sample_faces(labels, Box.of_shape(labels.shape), grid, spec.points_per_um2, rng))

    contacts = tissue.contacts | {"is_true": tissue.is_true_contact, "weight": contact_weights(tissue)}
    contacts["point_nm"] = grid.centre_nm(contacts["voxel_a"])
    voxels = interior_voxels(tissue.fragments * (tissue.neuron_of[tissue.fragments] > 0), rng)
    interior = {"id": tissue.fragments[tuple(voxels.T)], "point_nm": grid.centre_nm(voxels)}
    siblings = Neighbourhood.siblings_of(*(contacts[side][contacts["is_true"]] for side in "ab"))
    around = Neighbourhood(surfaces(tissue.fragments), siblings, interior)
    pieces, facing = _across_gaps(tissue, grid, settings, rng)
    return (
        PairExamples(around, contacts),
        PairExamples(around, _sensed(tissue, grid, settings, models, rng)),
        PairExamples(Neighbourhood(surfaces(pieces), {}, take(interior, np.zeros(0, int))), facing),
    )


def _sensed(
    tissue: FragmentedTissue, grid: Grid, settings: PipelineSettings, models: Models, rng: np.random.Generator
) -> Table:
    """SENSE's answers at high recall. The false ones are its mistakes."""
    whole = Box.of_shape(tissue.image.shape)
    block = Box.of_shape(SENSED_BLOCK, rng.integers(np.maximum(np.subtract(whole.shape, SENSED_BLOCK), 0) + 1))
    image, fragments = (array[block.intersect(whole).slices_in(whole)] for array in (tissue.image, tissue.fragments))
    with scratch_workspace(image, fragments, grid, settings, models) as workspace:
        morphology = measure_morphology(workspace)
        ensemble = models.ranked(Sense, settings.sense.model, settings.sense.checkpoints)
        pairs = union_of([sensed_pairs(workspace, checkpoint, morphology, "SENSE") for checkpoint in ensemble])
    pairs = judged(take(pairs, np.fmax.reduce(pairs["overlap"], axis=1) >= LEAST_OVERLAP), tissue.neuron_of)
    smaller = np.minimum(tissue.voxels_of[pairs["a"]], tissue.voxels_of[pairs["b"]])
    return pairs | {"point_nm": pairs["point_a_nm"] + grid.corner_nm(block.start), "weight": np.minimum(smaller, 1500)}


def _across_gaps(
    tissue: FragmentedTissue, grid: Grid, settings: PipelineSettings, rng: np.random.Generator
) -> tuple[np.ndarray, Table]:
    """Cut slabs out of the neurons, as dust would, and list the ends that then face each other."""
    hidden = np.zeros(tissue.labels.shape, bool)
    for first in range(min(GAP_EVERY_SECTIONS, len(hidden)) // 2, len(hidden), GAP_EVERY_SECTIONS):
        hidden[first : first + rng.integers(*GAP_SECTIONS)] = True
    neurons = np.where(hidden, 0, np.maximum(tissue.neuron_of, 0)[tissue.fragments])
    pieces = components(neurons)
    neuron_of = main_values(*count_overlaps(pieces, neurons), int(pieces.max()) + 1)
    ends = loose_ends(pieces, hidden, Box.of_shape(hidden.shape), grid, settings.dust.artefacts.clearance_nm)
    upper, lower = (take(ends, rows) for rows in facing_pairs(ends, settings.dust.reach_nm).values())
    sideways_nm = np.linalg.norm((upper["point_nm"] - lower["point_nm"])[:, 1:], axis=1)
    pairs = {"a": upper["id"], "b": lower["id"], "point_nm": (upper["point_nm"] + lower["point_nm"]) / 2}
    return pieces, judged(pairs | {"weight": 1 / (200 + sideways_nm)}, neuron_of)
