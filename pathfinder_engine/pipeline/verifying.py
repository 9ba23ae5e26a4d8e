"""Asks for a second opinion on the candidates that matter and that the ranker is unsure of."""

from functools import partial

import numpy as np

from pathfinder_engine.core.blocks import BlockStore
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.table import Table
from pathfinder_engine.pipeline.workspace import Verifier, Workspace
from pathfinder_engine.ranker.model import Ranker


def second_opinions(workspace: Workspace, verifier: Verifier, candidates: Table, grid: Grid) -> np.ndarray:
    """NaN for the others. Each is looked at from its smaller supervoxel, which is the likelier to end there."""
    settings, volumes_nm3 = workspace.settings.verification, candidates["volume_nm3"]
    probability, (least, most) = workspace.models.best(Ranker).network.probabilities(candidates), settings.between
    is_wanted = (probability > least) & (probability < most) & (volumes_nm3.min(axis=1) >= settings.smallest_um3 * 1e9)
    rows = np.flatnonzero(is_wanted)
    side = volumes_nm3[rows].argmin(axis=1)
    ids, points_nm = (np.stack([candidates[name.format(it)] for it in "ab"]) for name in ("{}", "point_{}_nm"))
    queries = {"row": rows, "source": ids[side, rows], "target": ids[1 - side, rows], "point_nm": points_nm[side, rows]}
    asked = workspace.supervoxel_store("dasv-queries", grid, *(column.tobytes() for column in queries.values()))
    asked.scatter(queries, grid.voxel_at(queries["point_nm"]))
    answered = workspace.store("dasv", grid, asked.key, verifier.label)
    workspace.infer(answered, partial(_verified_tile, workspace.dataset, verifier, asked), "DASV")
    answers, scores = answered.table(), np.full(len(probability), np.nan)
    scores[answers["row"]] = answers["score"]
    return scores


def _verified_tile(dataset: Dataset, verifier: Verifier, asked: BlockStore, tile: Box) -> Table:
    queries = asked.load(tile)
    merges = zip(queries["source"].tolist(), queries["target"].tolist(), queries["point_nm"], strict=True)
    return {"row": queries["row"], "score": np.array([verifier.score(dataset, *merge) for merge in merges])}
