"""The overlapping windows in which raw EM is segmented, and what the FFN sees of each."""

from dataclasses import dataclass

import numpy as np

from pathfinder_engine.core.blocks import BlockStore
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.dust.artefacts import artefact_mask, featureless_mask
from pathfinder_engine.ffn.model import FfnSpec
from pathfinder_engine.pipeline.workspace import Affinities, Workspace


def ffn_image(dataset: Dataset, spec: FfnSpec) -> Volume:
    grid = Grid(spec.voxel_size_nm)
    if spec.grey_levels is None:
        return dataset.standardised_image(grid)
    return dataset.model_input.get_gray_levels(grid, *spec.grey_levels)


@dataclass(frozen=True)
class Windows:
    workspace: Workspace
    affinities: Affinities

    def store(self, stage: str, *inputs: object) -> BlockStore:
        """One result for each window, under its core."""
        settings, dust = self.workspace.settings.segmentation, self.workspace.settings.dust
        shared = (
            self.affinities.store.key,
            settings.overlap,
            settings.smallest_voxels,
            dust.enabled and dust.artefacts,
        )
        return self.workspace.store(stage, self.affinities.grid, *shared, *inputs, tile=settings.window)

    def around(self, tile: Box) -> Box:
        return tile.grow(self.workspace.settings.segmentation.overlap).intersect(self.affinities.store.box)

    def tissue_in(self, window: Box) -> np.ndarray:
        """False where there is nothing to segment."""
        image, dust = self.workspace.dataset.grey_levels(self.affinities.grid), self.workspace.settings.dust
        region = self.workspace.dataset.model_input.tissue_region
        hidden = featureless_mask(image, window) | region.compute_padding_mask(image.grid, window)
        return np.asarray(~(hidden | artefact_mask(image, window, dust.artefacts)) if dust.enabled else ~hidden)
