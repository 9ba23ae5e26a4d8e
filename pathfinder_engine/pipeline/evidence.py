"""Gathers what every stage says of each pair of supervoxels into one table."""

from dataclasses import dataclass

import numpy as np

from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.morphology import Morphology
from pathfinder_engine.core.table import Table, take
from pathfinder_engine.pipeline.agglomerating import resegmented_pairs
from pathfinder_engine.pipeline.bridging import pairs_at_dust
from pathfinder_engine.pipeline.classifying import supervoxel_classes
from pathfinder_engine.pipeline.sensing import measure_morphology, sensed_pairs
from pathfinder_engine.pipeline.shaping import ShapeScorer
from pathfinder_engine.pipeline.verifying import second_opinions
from pathfinder_engine.pipeline.workspace import Workspace
from pathfinder_engine.ranker.evidence import geometry, without
from pathfinder_engine.sense.candidates import excluded_by_class, overlapping
from pathfinder_engine.sense.ensemble import unasked_pairs, union_of
from pathfinder_engine.sense.model import Sense

# `at_dust` faces each other across an artefact; `across_dust` is also joined there.
_FLAGS = ("is_eligible", "by_ffn", "at_dust", "across_dust")


@dataclass(frozen=True)
class Findings:
    grid: Grid  # On which contacts were counted.
    morphology: Morphology
    scorer: ShapeScorer
    pairs: Table  # Every pair that touches or that a stage reached.
    is_candidate: np.ndarray
    candidates: Table  # Those pairs, with SHAPE's score and their geometry.


def agglomerates(workspace: Workspace) -> bool:
    """The FFN is left out of projects that came with a segmentation."""
    return workspace.settings.agglomeration.enabled and workspace.dataset.manifest.segmented_by is not None


def gather_evidence(workspace: Workspace) -> Findings:
    dataset, settings = workspace.dataset, workspace.settings
    ensemble = workspace.models.ranked(Sense, settings.sense.model, settings.sense.checkpoints)
    grid = ensemble[0].network.grid
    classes, morphology = supervoxel_classes(workspace, grid), measure_morphology(workspace)
    tables, segments = [], SegmentGraph()
    if agglomerates(workspace):
        joined = resegmented_pairs(workspace, classes)
        segments.link(zip(joined["a"].tolist(), joined["b"].tolist(), strict=True))
        sides = ({"id": joined[side], "point_nm": joined["point_nm"]} for side in "ab")
        tables.append(unasked_pairs(*sides) | {"by_ffn": np.ones(len(joined["a"]), bool)})
    scorer = ShapeScorer(workspace, segments)
    if settings.dust.enabled:
        facing, matched = pairs_at_dust(workspace, scorer)
        tables.append(facing | {"at_dust": np.ones(len(matched), bool), "across_dust": matched})
    steps = ["SENSE"] if len(ensemble) == 1 else [f"SENSE, checkpoint {rank + 1}" for rank in range(len(ensemble))]
    tables[:0] = [sensed_pairs(workspace, it, morphology, step) for it, step in zip(ensemble, steps, strict=True)]

    pairs = union_of([dict.fromkeys(_FLAGS, np.zeros(len(table["a"]), bool)) | table for table in tables])
    if "sense" in settings.ranking.ignored:
        pairs = take(pairs, (pairs["faces"] > 0) | pairs["by_ffn"] | pairs["at_dust"])
    pairs = without(pairs, settings.ranking.ignored)
    pairs["point_nm"] = (pairs["point_a_nm"] + pairs["point_b_nm"]) / 2
    excluded = _excluded(workspace, classes, grid)
    pairs["by_sense"] = pairs["is_eligible"] & ~np.isin(pairs["a"], excluded) & ~np.isin(pairs["b"], excluded)
    pairs["by_sense"] &= overlapping(pairs, settings.candidates, settings.sense.queries.likely_affinity)
    is_candidate = pairs["by_sense"] | pairs["by_ffn"] | pairs["across_dust"]
    candidates = take(pairs, is_candidate)
    candidates["sense"] = np.nan_to_num(np.fmin.reduce(candidates["overlap"], axis=1)) * candidates["by_sense"]
    candidates["shape"] = scorer.pair_scores(candidates, morphology)
    candidates |= geometry(candidates, dataset.index, dataset.grid.voxel_volume_nm3, morphology)
    if workspace.verifier:
        candidates["dasv"] = second_opinions(workspace, workspace.verifier, candidates, grid)
    return Findings(grid, morphology, scorer, pairs, is_candidate, candidates)


def _excluded(workspace: Workspace, classes: Table, grid: Grid) -> np.ndarray:
    dataset, settings = workspace.dataset, workspace.settings
    volumes_nm3 = dataset.volumes_nm3(classes["id"])
    return excluded_by_class(classes, volumes_nm3 / grid.voxel_volume_nm3, settings.classes, settings.candidates)
