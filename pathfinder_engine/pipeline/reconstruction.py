"""From supervoxels to proposals, merger flags and the automatic result."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from pathfinder_engine.core.agglomeration import agglomerate
from pathfinder_engine.core.blocks import filling, fingerprint
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.meshes import Meshes
from pathfinder_engine.core.morphology import Morphology
from pathfinder_engine.core.proposal import Proposal
from pathfinder_engine.core.settings import PipelineSettings
from pathfinder_engine.core.stages import save_joins
from pathfinder_engine.core.table import Table, best_rows, concatenate, group_pairs, take
from pathfinder_engine.learning.trunk import Trunk
from pathfinder_engine.models import Checkpoint
from pathfinder_engine.pipeline.evidence import Findings, agglomerates, gather_evidence
from pathfinder_engine.pipeline.flagging import merger_flags
from pathfinder_engine.pipeline.workspace import Workspace
from pathfinder_engine.ranker.evidence import without
from pathfinder_engine.ranker.lengths import neurite_lengths_nm
from pathfinder_engine.ranker.loose_ends import loose_end_pairs
from pathfinder_engine.ranker.model import Ranker
from pathfinder_engine.ranker.proposals import merge_proposals
from pathfinder_engine.ranker.shortcuts import shortcuts
from pathfinder_engine.search.pruning import edges_to_remove
from pathfinder_engine.sense.model import Sense
from pathfinder_engine.shape.model import ShapeNet

# Joining a group of this volume counts as one closed voxel face against it.
STAKE_NM3 = 4e8


@dataclass(frozen=True)
class Reconstruction:
    source: str
    proposals: list[Proposal]
    auto_links: list[tuple[int, int, float]]  # Two supervoxels, and the mean probability that joined their groups.
    morphology: Morphology


def checkpoints_used(workspace: Workspace) -> list[Checkpoint[Any]]:
    """Loading them at the start of a run finds one that is missing or damaged before any time is spent."""
    models, settings = workspace.models, workspace.settings
    ensemble = models.ranked(Sense, settings.sense.model, settings.sense.checkpoints)
    needs_trunk = settings.trimming.enabled or any(it.network.spec.reads_trunk for it in ensemble)
    used: list[Checkpoint[Any]] = [models.best(Trunk)] if needs_trunk else []
    used += [*ensemble, models.best(ShapeNet, settings.shape.model)]
    used += [models.best(Ranker)] if settings.ranking.enabled else []
    return [checkpoint for checkpoint in used if checkpoint.network]


def making_meshes(workspace: Workspace) -> AbstractContextManager[None]:
    meshes = Meshes(workspace.dataset, workspace.settings.meshes)
    return filling(meshes.store, meshes.compute_tile, "Meshes", workspace.progress, workspace.staff.general)


def reconstruct(workspace: Workspace) -> Reconstruction:
    dataset, settings = workspace.dataset, workspace.settings
    config = fingerprint(
        [getattr(settings, stage) for stage in PipelineSettings.model_fields],
        dataset.manifest.segmented_by,
        *dataset.model_input.cache_inputs,
    )
    labels = [it.label for it in (*checkpoints_used(workspace), workspace.verifier) if it]
    source = " ".join([*labels, f"config:{config[:8]}"])
    with making_meshes(workspace):
        findings = gather_evidence(workspace)
        flags = merger_flags(workspace, findings.morphology, source)
        stages = _joined_by_stage(workspace, findings)

    workspace.progress("Ranking", 0, 1)
    probability, links = (_ranked if settings.ranking.enabled else _as_published)(workspace, findings, stages)
    candidates = findings.candidates | {"probability": probability}
    proposals = _merges(workspace, findings, candidates, links, source)
    save_joins(dataset, source, candidates | stages)
    workspace.progress("Ranking", 1, 1)
    return Reconstruction(source, proposals + flags, links, findings.morphology)


def _merges(
    workspace: Workspace, findings: Findings, candidates: Table, links: list[tuple[int, int, float]], source: str
) -> list[Proposal]:
    dataset, settings = workspace.dataset, workspace.settings.ranking
    touching = findings.pairs | {"probability": np.zeros(len(findings.is_candidate))}
    touching["probability"][findings.is_candidate] = candidates["probability"]
    face_nm2 = findings.grid.voxel_volume_nm3 ** (2 / 3)
    lengths_nm = neurite_lengths_nm(touching, face_nm2, dataset, settings.crumb_um3 * 1e9)
    tables, proposals = [take(candidates, candidates["probability"] >= settings.least_probability)], []
    if settings.enabled:
        tables.append(shortcuts(candidates))
        known = concatenate({side: pairs[side] for side in "ab"} for pairs in tables)
        neurons = SegmentGraph((a, b) for a, b, _ in links)
        tables.append(loose_end_pairs(findings.morphology, neurons, known, settings.least_probability))
    for pairs in tables:
        sides_nm = np.stack([lengths_nm[dataset.index.rows(pairs[side])] for side in "ab"], axis=1)
        proposals += merge_proposals(pairs, sides_nm, dataset, source)
    return proposals


def _joined_by_stage(workspace: Workspace, findings: Findings) -> Table:
    """Which candidates stand joined after each of the paper's stages that runs, in order."""
    settings, pairs = workspace.settings, findings.candidates
    stages = {"FFN agglomeration": pairs["by_ffn"]} if agglomerates(workspace) else {}
    joined = pairs["by_sense"] & (pairs["sense"] >= settings.pairs.sense_above)
    stages["SENSE"] = pairs["by_ffn"] | joined
    joined = joined & (pairs["shape"] >= settings.pairs.shape_above)
    stages["SHAPE pairs"] = pairs["by_ffn"] | joined
    if findings.pairs["at_dust"].any():
        joined = np.where(pairs["at_dust"], pairs["across_dust"], joined)
        stages["dust"] = pairs["by_ffn"] | joined
    if settings.search.enabled:
        stages["search"] = pairs["by_ffn"] | _searched(workspace, findings, joined)
    return stages


def _searched(workspace: Workspace, findings: Findings, joined: np.ndarray) -> np.ndarray:
    """The search works on agglomerated segments, so all the pairs between two of those share one fate."""
    settings, pairs, scorer = workspace.settings.search, findings.candidates, findings.scorer
    ends = np.sort(scorer.segments_of(np.stack([pairs["a"], pairs["b"]], axis=1)), axis=1)
    rows = np.flatnonzero(joined & (ends[:, 0] != ends[:, 1]))
    a, b, edge = group_pairs(*ends[rows].T)
    best = rows[best_rows(edge, pairs[settings.priority][rows])]
    edges = {"a": a, "b": b, "point_nm": pairs["point_nm"][best], "priority": pairs[settings.priority][best]}
    removed = edges_to_remove(edges, lambda *asked: scorer.scores("subgraphs", *asked)["plausibility"], settings)
    kept = joined.copy()
    kept[rows] = ~removed[edge]
    return kept


Outcome = tuple[np.ndarray, list[tuple[int, int, float]]]


def _ranked(workspace: Workspace, findings: Findings, stages: Table) -> Outcome:
    """Average linkage over the ranker's probabilities, in which the FFN's and the search's verdicts are certain."""
    candidates, pairs = findings.candidates, findings.pairs
    probability = workspace.models.best(Ranker).network.probabilities(
        without(candidates, workspace.settings.ranking.ignored)
    )
    trusted = np.where(candidates["across_dust"], np.maximum(probability, candidates["shape"]), probability)
    if "search" in stages:
        trusted[stages.get("dust", stages["SHAPE pairs"]) & ~stages["search"]] = 0
    votes = np.zeros(len(findings.is_candidate))
    votes[findings.is_candidate] = np.where(candidates["by_ffn"], 1, trusted)
    weighted = pairs | {"probability": votes, "weight": np.sqrt(pairs["faces"] + 1)}
    # Ends that merely face each other across dust are no evidence against their neurons.
    weighted = take(weighted, findings.is_candidate | (pairs["faces"] > 0) | ~pairs["at_dust"])
    ids = workspace.dataset.index.ids
    stakes = dict(zip(ids.tolist(), (workspace.dataset.volumes_nm3(ids) / STAKE_NM3).tolist(), strict=True))
    return probability, _links(weighted, workspace.settings.ranking.join_above, stakes)


def _as_published(workspace: Workspace, findings: Findings, stages: Table) -> Outcome:
    """The last stage's graph. A pair's score is the product of SENSE's and SHAPE's, and is not calibrated."""
    pairs = findings.candidates
    probability = np.where(pairs["by_ffn"] | pairs["across_dust"], 1, pairs["sense"]) * pairs["shape"]
    weighted = pairs | {"probability": probability, "weight": np.ones(len(probability))}
    return probability, _links(take(weighted, list(stages.values())[-1]), -1)


def _links(pairs: Table, join_above: float, stakes: dict[int, float] | None = None) -> list[tuple[int, int, float]]:
    return [(int(pairs["a"][row]), int(pairs["b"][row]), mean) for row, mean in agglomerate(pairs, join_above, stakes)]
