"""Answers questions to SHAPE about any unions of segments, anywhere in the volume."""

from functools import partial

import fastremap
import numpy as np

from pathfinder_engine.core.blocks import BlockStore
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.morphology import Morphology
from pathfinder_engine.core.table import Table, concatenate, take
from pathfinder_engine.pipeline.trimming import Outlines
from pathfinder_engine.pipeline.workspace import Workspace
from pathfinder_engine.shape.model import ShapeNet
from pathfinder_engine.shape.scoring import score_unions
from pathfinder_engine.shape.surface import Surfaces, surface_tile


class ShapeScorer:
    """A segment is a supervoxel, or a neuron of `segments` named by its ID."""

    def __init__(self, workspace: Workspace, segments: SegmentGraph, trimmed: bool = True) -> None:
        self.workspace = workspace
        self.checkpoint = workspace.models.best(ShapeNet, workspace.settings.shape.model)
        self.spec, self.grid = self.checkpoint.network.spec, self.checkpoint.network.grid
        self.segment_of = {it: segments.neuron_of(it) for members in segments.joined_neurons() for it in members}
        self._outlines = (Outlines.best if trimmed else Outlines)(workspace, self.grid)
        self.faces = workspace.supervoxel_store("surfaces", self.grid, self._outlines.key, self.spec.points_per_um2)

    def scores(self, subject: str, unions: np.ndarray, centres_nm: np.ndarray) -> Table:
        """The `plausibility` and `deviation` of each row of segments, padded with 0, round its centre."""
        workspace = self.workspace
        workspace.fill(self.faces, self._surface_tile, "Surfaces")
        asked = workspace.store("shape-queries", self.grid, unions.shape, unions.tobytes(), centres_nm.tobytes())
        queries = {"row": np.arange(len(unions)), "union": unions, "centre_nm": centres_nm}
        asked.scatter(queries, self.grid.voxel_at(centres_nm))
        inputs = (asked.key, self.faces.key, sorted(self.segment_of.items()), workspace.settings.shape)
        answered = workspace.store(f"shape-{subject}", self.grid, self.checkpoint.digest, *inputs)
        workspace.infer(answered, partial(self._shape_tile, asked), f"SHAPE on {subject}")
        answers = answered.table()
        return take(answers, np.argsort(answers.pop("row")))

    def pair_scores(self, pairs: Table, morphology: Morphology) -> np.ndarray:
        """The mean over the place where each pair of supervoxels meets and over their nodes near it."""
        rows, centres_nm = [np.arange(len(pairs["a"]))], [pairs["point_nm"]]
        if within_nm := self.workspace.settings.pairs.nodes_within_nm:
            for row, point_nm in enumerate(pairs["point_nm"]):
                nodes_nm = np.concatenate([morphology.nodes_nm(int(pairs[side][row])) for side in "ab"])
                centres_nm.append(nodes_nm[np.linalg.norm(nodes_nm - point_nm, axis=1) <= within_nm])
                rows.append(np.full(len(centres_nm[-1]), row))
        pair = np.concatenate(rows)
        unions = self.segments_of(np.stack([pairs["a"], pairs["b"]], axis=1))[pair]
        scores = self.scores("pairs", unions, np.concatenate(centres_nm))["plausibility"]
        return np.bincount(pair, scores) / np.bincount(pair)

    def segments_of(self, supervoxels: np.ndarray) -> np.ndarray:
        if not (self.segment_of and supervoxels.size):
            return supervoxels
        return np.asarray(fastremap.remap(supervoxels, self.segment_of, preserve_missing_labels=True))

    def _surface_tile(self, tile: Box) -> Table:
        faces = surface_tile(self._outlines.volume, tile, self.spec.points_per_um2)
        region = self.workspace.dataset.model_input.tissue_region
        # A neurite stays open where it enters a margin, as it does at a face of the volume.
        return take(faces, region.contains_points(faces["point_nm"])) if region.margins else faces

    def _shape_tile(self, asked: BlockStore, tile: Box) -> Table:
        queries, parts = asked.load(tile), []
        wanted = np.setdiff1d(queries["union"], np.uint64(0))
        for near in self.faces.tiles(tile.grow(self.grid.voxels_spanning(self.spec.radius_nm if len(wanted) else 0))):
            faces = self.faces.load(near)
            faces["sides"] = self.segments_of(faces["sides"])
            parts.append(take(faces, np.flatnonzero(np.isin(faces["sides"], wanted).any(axis=1))))
        surfaces, settings = Surfaces(concatenate(parts)), self.workspace.settings.shape
        network, origin_nm = self.checkpoint.network, self.grid.corner_nm(self.faces.box.start)
        scores = score_unions(network, settings, surfaces, queries["union"], queries["centre_nm"], origin_nm)
        return scores | {"row": queries["row"]}
