"""Section-wise standardisation, which removes the brightness jumps between sections of serial EM."""

from dataclasses import dataclass

import numpy as np

from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.table import Table
from pathfinder_engine.core.volume import Volume

# As in the import, so that a padded image gets the range that its tissue alone would have been imported with.
BLOCK_SHAPE, SAMPLES_PER_BLOCK, RANGE_PERCENTILES = (64, 256, 256), 1024, (0.2, 99.9)


def section_sums(image: np.ndarray) -> np.ndarray:
    """Count, sum and sum of squares for each section. Zeros are padding and do not count."""
    values = image.astype(np.float64)
    return np.stack([np.count_nonzero(values, axis=(1, 2)), values.sum((1, 2)), np.square(values).sum((1, 2))], 1)


def sample_voxels(voxels: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).choice(voxels.ravel(), SAMPLES_PER_BLOCK)


def compute_display_range(sample: np.ndarray) -> tuple[float, float]:
    """Return the values to show as black and as white. Zeros are padding and do not count."""
    low, high = np.percentile(sample[sample != 0] if sample.any() else sample, RANGE_PERCENTILES)
    return float(low), float(high if high > low else low + 1)


def measure_intensities(image: Volume) -> Table:
    """Return the `section_sums` of `image` as `sums`, and its display `range`, reading one block at a time."""
    sums, samples = np.zeros((image.box.shape[0], 3)), []
    for block in image.box.tiles(BLOCK_SHAPE):
        voxels = image.read(block)
        sums[block.slices_in(image.box)[0]] += section_sums(voxels)
        samples.append(sample_voxels(voxels))
    return {"sums": sums, "range": np.array(compute_display_range(np.concatenate(samples)))}


@dataclass(frozen=True)
class SectionStatistics:
    """Mean and standard deviation of each full-resolution section."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of_sums(cls, sums: np.ndarray) -> "SectionStatistics":
        count = np.maximum(sums[:, 0], 1)
        mean = sums[:, 1] / count
        return cls(mean, np.sqrt(np.maximum(sums[:, 2] / count - mean**2, 0)))

    def standardise(self, image: Volume, full_resolution: Volume) -> Volume:
        """A view of `image`, on any grid, with mean 0 and deviation 1 in each section. Blank sections are 0."""
        ratio = image.grid.voxel_size_nm[0] / full_resolution.grid.voxel_size_nm[0]
        sections = np.arange(len(self.mean)) + full_resolution.box.start[0] + 0.5
        # The floor keeps the noise of a nearly blank section from being stretched into texture.
        deviation = np.maximum(self.deviation, 0.25 * np.median(self.deviation) + 1e-12)

        def fetch(box: Box) -> np.ndarray:
            centres = (np.arange(box.start[0], box.stop[0]) + 0.5) * ratio
            mean, spread = (np.interp(centres, sections, row)[:, None, None] for row in (self.mean, deviation))
            return np.clip((image.read(box) - mean.astype(np.float32)) / spread.astype(np.float32), -5, 5)

        return Volume(image.grid, image.box, np.dtype(np.float32), fetch)
