"""Classes of voxels and of supervoxels, from the semantic model or from the user, if there are any."""

import hashlib
from dataclasses import replace
from functools import partial

import numpy as np

from pathfinder_engine.core.classes import check_classes, is_table, read_class_table
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.labels import count_overlaps
from pathfinder_engine.core.resample import resample_labels
from pathfinder_engine.core.sources import open_over
from pathfinder_engine.core.table import Table, group_pairs, take
from pathfinder_engine.core.tiled_shapes import TILE
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.pipeline.workspace import Workspace
from pathfinder_engine.semantic.model import Semantic


class VoxelClasses:
    """`key` names the classes for other stages' caches. It is None if there is no class for each voxel."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, settings = workspace, workspace.settings.classes
        self.checkpoint = workspace.models.best(Semantic, settings.model) if settings.source == "model" else None
        self.key: str | None = None
        if self.checkpoint:
            network = self.checkpoint.network
            if network.spec.classes != settings.names:
                raise InputError(f"classes.names must be the semantic model's: {', '.join(network.spec.classes)}.")
            self.store = workspace.store("classes", network.grid, self.checkpoint.digest)
            self.key = self.store.key
        elif settings.source and not is_table(settings.source):
            given, digest = self._given(), hashlib.blake2b(digest_size=8)
            for tile in given.box.tiles(TILE):
                check_classes(classes := given.read(tile), settings.names, settings.source)
                digest.update(classes.astype(np.uint8).tobytes())
            self.key = f"{digest.hexdigest()} {given.grid} {given.box}"

    def make(self) -> None:
        if self.checkpoint:
            self.workspace.infer(self.store, self._class_tile, "Classes")

    def on(self, grid: Grid) -> Volume:
        if self.checkpoint:
            return resample_labels(self.store.volume("classes", self.checkpoint.network.grid, np.dtype(np.uint8)), grid)
        return resample_labels(self._given(), grid)

    def _given(self) -> Volume:
        dataset = self.workspace.dataset
        whole = open_over(str(self.workspace.settings.classes.source), None, dataset.grid, dataset.box)
        return replace(whole, box=whole.grid.cover(dataset.box, dataset.grid).intersect(whole.box))

    def _class_tile(self, tile: Box) -> Table:
        assert self.checkpoint
        network = self.checkpoint.network
        return {"classes": network.classify(self.workspace.dataset.standardised_image(network.grid), tile)}


def supervoxel_classes(workspace: Workspace, grid: Grid) -> Table:
    """How many `voxels` of each `class` each supervoxel `id` has. It has no rows if there are no classes."""
    settings, classes = workspace.settings.classes, VoxelClasses(workspace)
    if classes.key is None:
        listed = read_class_table(settings.source, settings.names) if settings.source else {}
        ids = np.array(list(listed), np.uint64)
        table = {"id": ids, "class": np.array(list(listed.values()), int), "voxels": np.ones(len(ids))}
        known = np.isin(ids, workspace.dataset.index.ids)
        if listed and not known.any():
            raise InputError(f"No ID in {settings.source} is a supervoxel of this project.")
        return take(table, known)
    classes.make()
    store = workspace.supervoxel_store("supervoxel-classes", grid, classes.key)
    workspace.fill(store, partial(_overlap_tile, classes, grid), "Classes of supervoxels")
    rows = store.table()
    ids, numbers, group = group_pairs(rows["id"], rows["class"])
    return take({"id": ids, "class": numbers, "voxels": np.bincount(group, rows["voxels"])}, (ids > 0) & (numbers > 0))


def _overlap_tile(classes: VoxelClasses, grid: Grid, tile: Box) -> Table:
    overlaps = count_overlaps(classes.workspace.dataset.labels_on(grid).read(tile), classes.on(grid).read(tile))
    return dict(zip(("id", "class", "voxels"), overlaps, strict=True))
