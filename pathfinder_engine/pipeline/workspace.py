"""What every stage works with: the dataset and its cache, the settings, the models, and the workers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from pathfinder_engine.core.blocks import BlockStore, fill
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Box, Grid, Int3
from pathfinder_engine.core.progress import Progress, silent
from pathfinder_engine.core.settings import PipelineSettings
from pathfinder_engine.core.table import Table
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.dust.artefacts import featureless_mask
from pathfinder_engine.learning.trunk import OFFSETS, WINDOW
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.staffing import Staff

# Part of every cache key. Raise it when a stage gives another result for the same inputs.
RESULTS_VERSION = 3
# The same for the stages that read supervoxels. Raising it does not segment the image again.
SUPERVOXEL_RESULTS_VERSION = 1
MAX_OFFSET = np.max(OFFSETS, axis=0)


class Verifier(Protocol):
    """A second opinion on merges, from outside the engine. It must pickle."""

    @property
    def label(self) -> str:
        """Names its model and settings."""

    def score(self, dataset: Dataset, source: int, target: int, point_nm: np.ndarray) -> float:
        """From 0 to 1, or NaN where it cannot look."""


@dataclass(frozen=True)
class Workspace:
    dataset: Dataset
    settings: PipelineSettings
    models: Models
    progress: Progress = silent
    staff: Staff = field(default_factory=Staff)
    verifier: Verifier | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers report nothing and start no work."""
        return Workspace, (self.dataset, self.settings, self.models)

    def box_on(self, grid: Grid) -> Box:
        return self.dataset.model_input.get_box(grid)

    def store(self, stage: str, grid: Grid, *inputs: object, tile: Int3 = WINDOW) -> BlockStore:
        """For what depends on the image alone."""
        inputs = (RESULTS_VERSION, grid, *inputs, *self.dataset.model_input.cache_inputs)
        return BlockStore.keyed(self.dataset.cache, stage, inputs, self.box_on(grid), tile)

    def supervoxel_store(self, stage: str, grid: Grid, *inputs: object) -> BlockStore:
        return self.store(stage, grid, SUPERVOXEL_RESULTS_VERSION, self.dataset.manifest.segmented_by, *inputs)

    def fill(self, store: BlockStore, compute: Callable[[Box], Table], step: str) -> None:
        fill(store, compute, step, self.progress, self.staff.general)

    def infer(self, store: BlockStore, compute: Callable[[Box], Table], step: str) -> None:
        """`fill`, for work that runs a network."""
        fill(store, compute, step, self.progress, self.staff.networks)


class Affinities:
    """The trunk's output on a model's grid or, for a model that does not read it, a volume without channels."""

    def __init__(self, workspace: Workspace, grid: Grid, wanted: bool) -> None:
        self.workspace, self.grid = workspace, grid
        self.trunk = workspace.models.trunk_on(grid) if wanted else None
        self.store = workspace.store("affinities", grid, self.trunk and self.trunk.digest)

    def make(self) -> None:
        if self.trunk:
            self.workspace.infer(self.store, self._affinity_tile, "Image trunk")

    @property
    def volume(self) -> Volume:
        if self.trunk:
            return self.store.volume("affinities", self.grid, np.dtype(np.uint8), (len(OFFSETS),))
        return Volume.of_array(np.zeros((0, *self.store.box.shape), np.uint8), self.grid, self.store.box.start)

    def within(self, box: Box) -> Volume:
        """One box of them: from the cache if a precompute has filled it, and otherwise made now."""
        if not self.trunk or all(self.store.path(tile).exists() for tile in self.store.tiles(box)):
            return self.volume
        inside = box.intersect(self.store.box)
        return Volume.of_array(self._affinity_tile(inside)["affinities"], self.grid, inside.start)

    def _affinity_tile(self, tile: Box) -> Table:
        assert self.trunk
        dataset = self.workspace.dataset
        affinities = self.trunk.network.affinities(dataset.standardised_image(self.grid), tile)
        is_padding = dataset.model_input.tissue_region.compute_padding_mask(self.grid, tile.extend(MAX_OFFSET))
        return {"affinities": _clear_affinities(affinities, is_padding)}

    def clear_holes(self, affinities: Volume) -> Volume:
        """Return a view of `affinities` that is 0 where the image is constant and no supervoxel lies.

        Such a hole, a missing image tile for example, may be enclosed by tissue and so lie in no margin.
        """
        if not self.trunk:
            return affinities
        dataset = self.workspace.dataset
        image, labels = dataset.grey_levels(self.grid), dataset.labels_on(self.grid)

        def fetch(box: Box) -> np.ndarray:
            extended = box.extend(MAX_OFFSET)
            inside, is_hole = extended.intersect(image.box), np.zeros(extended.shape, bool)
            if (is_constant := featureless_mask(image, inside)).any():
                is_hole[inside.slices_in(extended)] = is_constant & (labels.read(inside) == 0)
            return _clear_affinities(affinities.fetch(box), is_hole)

        return replace(affinities, fetch=fetch)


def _clear_affinities(affinities: np.ndarray, is_masked: np.ndarray) -> np.ndarray:
    """Zero each affinity with an end in `is_masked`, which is longer by `MAX_OFFSET` on the high sides.

    The trunk reads constant fill as one large cell, which would join every neurite that reaches it.
    """
    if not is_masked.any():
        return affinities
    whole, shape = Box.of_shape(is_masked.shape), affinities.shape[1:]
    starts, *ends = (is_masked[Box.of_shape(shape, offset).slices_in(whole)] for offset in ((0, 0, 0), *OFFSETS))
    return np.asarray(affinities * ~(starts | np.stack(ends)))
