"""From raw EM to supervoxels: FFN runs or a watershed in each window, their consensus, and stitching.

With classes, vessels and then glia are segmented first, and the neuron runs start from them.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from pathfinder_engine.core.blocks import BlockStore, fill_in_groups
from pathfinder_engine.core.errors import EmptyError, InputError
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.labels import components, grow_labels, pack_labels, unpack_labels
from pathfinder_engine.core.settings import Role
from pathfinder_engine.core.stages import Segmentations
from pathfinder_engine.core.stitching import Mosaic, trimmed
from pathfinder_engine.core.table import Table
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.ffn.compartments import consensus_holding_back, of_classes, overlaid, partitioned
from pathfinder_engine.ffn.consensus import consensus
from pathfinder_engine.ffn.flood import Window, flood_window
from pathfinder_engine.ffn.model import Ffn
from pathfinder_engine.ffn.stepping import run_together
from pathfinder_engine.learning.device import CPU, fitting
from pathfinder_engine.learning.trunk import Trunk
from pathfinder_engine.learning.watershed import flooded, interior, watershed
from pathfinder_engine.models import Checkpoint
from pathfinder_engine.pipeline.classifying import VoxelClasses
from pathfinder_engine.pipeline.windows import Windows, ffn_image
from pathfinder_engine.pipeline.workspace import Affinities, Workspace

GPU_WINDOWS = 8  # That share a GPU's batches, as far as their canvases fit.


class _Run(NamedTuple):
    store: BlockStore
    checkpoint: Checkpoint[Ffn]
    descending: bool
    only_glia: bool


class Segmenter:
    """Planning it computes nothing. `key` names the supervoxels that `run` makes."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, settings = workspace, workspace.settings
        self.settings, ffn = settings.segmentation, settings.ffn
        by_ffn = self.settings.method == "ffn"
        checkpoints = workspace.models.ranked(Ffn, ffn.model, ffn.checkpoints) if by_ffn else []
        if len({checkpoint.network.spec for checkpoint in checkpoints}) > 1:
            raise InputError(f"The checkpoints named {ffn.model} have different architectures.")
        self.grid = (checkpoints[0].network if by_ffn else workspace.models.best(Trunk).network).grid
        self.affinities = Affinities(workspace, self.grid, not by_ffn or checkpoints[0].network.spec.reads_trunk)
        self.windows, self.classes = Windows(workspace, self.affinities), VoxelClasses(workspace)
        classed = self.classes.key and (self.classes.key, settings.classes.names, settings.classes.roles)

        def plan(checkpoint: Checkpoint[Ffn], descending: bool, only_glia: bool) -> _Run:
            after = classed and (classed, self.settings.smallest_glia_voxels, only_glia or self._keys(self.glia_runs))
            store = self.windows.store("ffn", checkpoint.digest, ffn.flood, descending, after)
            return _Run(store, checkpoint, descending, only_glia)

        self.glia_runs: list[_Run] = [plan(checkpoint, False, True) for checkpoint in checkpoints if classed]
        orders = (False, True) if ffn.both_seed_orders else (False,)
        self.runs = [[plan(checkpoint, descending, False) for descending in orders] for checkpoint in checkpoints]
        pieces = [self._keys(runs) for runs in self.runs] or self.settings.watershed_seed_affinity
        inputs = (pieces, self.settings.fill_voxels, classed and (classed, settings.skeletons))
        self.supervoxels = Mosaic(self.windows.store("supervoxels", *inputs), self.grid)
        self.key = self.supervoxels.tiles.key.removeprefix("supervoxels-")

    @staticmethod
    def _keys(runs: list[_Run]) -> list[str]:
        return [run.store.key for run in runs]

    def run(self) -> Volume:
        """Return the supervoxels on the dataset's grid and in its box, with 0 in the padding."""
        workspace, staff = self.workspace, self.workspace.staff
        self.affinities.make()
        self.classes.make()
        runs = self.glia_runs + [run for own in self.runs for run in own]
        for number, run in enumerate(runs, 1):
            step = f"FFN, run {number} of {len(runs)}{' (glia)' * run.only_glia}"
            size = max(workspace.settings.ffn.flood.windows_per_batch, 1 if staff.device == CPU else GPU_WINDOWS)
            fill_in_groups(run.store, partial(self._flood_tiles, run), size, step, workspace.progress, staff.networks)
        workspace.fill(self.supervoxels.tiles, self._supervoxel_tile, "Consensus" if runs else "Watershed")
        stages = Segmentations("FFN" if runs else "watershed", {})
        if len(runs) > 1:
            first = Mosaic(
                self.windows.store("first-run", self.runs[0][0].store.key, self.settings.fill_voxels), self.grid
            )
            workspace.fill(first.tiles, self._first_run_tile, "Keeping the first run")
            stages = Segmentations("consensus", {"FFN": first})
        for mosaic in (self.supervoxels, *stages.earlier.values()):
            workspace.fill(mosaic.seams, mosaic.seam_tile, "Stitching")
        if self.supervoxels.is_empty:
            raise EmptyError("No segment was found. Check the voxel size, and that the image shows membranes.")
        stages.save(workspace.dataset, self.key)
        return workspace.dataset.model_input.restore_labels(self.supervoxels.volume())

    def _flood_tiles(self, run: _Run, tiles: list[Box]) -> list[Table]:
        network, settings = run.checkpoint.network, self.workspace.settings.ffn.flood
        image, windows = ffn_image(self.workspace.dataset, network.spec), [self._start(run, tile) for tile in tiles]
        smallest, affinities = self.settings.smallest_voxels, self.affinities.volume
        jobs = [flood_window(network, settings, image, affinities, it, smallest, run.descending) for it in windows]
        canvases = 4 * (settings.objects_per_window + 3) * windows[0].box.voxels  # With the image and its affinities.
        run_together(network, jobs, fitting(network.device, canvases, settings.windows_per_batch), settings.float32)
        return [pack_labels(window.labels) for window in windows]

    def _start(self, run: _Run, tile: Box) -> Window:
        box = self.windows.around(tile)
        tissue = self.windows.tissue_in(box)
        if not self.glia_runs:
            return Window(box, np.zeros(box.shape, np.uint32), tissue)
        classes, smallest = self.classes.on(self.grid).read(box), self.settings.smallest_glia_voxels
        vessels = components(np.isin(classes, self._numbers("vessel")) & tissue, smallest)
        if run.only_glia:
            return Window(box, vessels, tissue & np.isin(classes, self._numbers("glia")))
        agreed = consensus([_labels(glia_run, tile) for glia_run in self.glia_runs], smallest)
        return Window(box, overlaid(vessels, of_classes(agreed, classes, self._numbers("glia"), smallest)), tissue)

    def _numbers(self, role: Role) -> list[int]:
        return self.workspace.settings.classes.numbers(role)

    def _supervoxel_tile(self, tile: Box) -> Table:
        box, settings, smallest = self.windows.around(tile), self.workspace.settings, self.settings.smallest_voxels
        runs = [[_labels(run, tile) for run in own] for own in self.runs]
        if not runs:
            affinities = self.affinities.volume.read(box)
            seeded = (interior(affinities) > 255 * self.settings.watershed_seed_affinity) & self.windows.tissue_in(box)
            runs = [[watershed(seeded, affinities)]]
        if self.classes.key is None:
            return self._finished(consensus([labels for own in runs for labels in own], smallest), tile)
        classes = self.classes.on(self.grid).read(box)
        labels = consensus_holding_back(runs, classes, settings.classes, smallest)
        return self._finished(partitioned(labels, classes, settings.classes, settings.skeletons, self.grid), tile)

    def _first_run_tile(self, tile: Box) -> Table:
        return self._finished(_labels(self.runs[0][0], tile), tile)

    def _finished(self, labels: np.ndarray, tile: Box) -> Table:
        box, steps = self.windows.around(tile), self.settings.fill_voxels
        tissue, affinities = self.windows.tissue_in(box), self.affinities.volume.read(box)
        labels = components(labels * tissue, self.settings.smallest_voxels)
        labels = flooded(labels, affinities, steps) if len(affinities) else grow_labels(labels, steps)
        return trimmed(labels * tissue, box, tile)


def _labels(run: _Run, tile: Box) -> np.ndarray:
    return unpack_labels(run.store.load(tile))
