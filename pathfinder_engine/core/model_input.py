"""The image as every model reads it: without padding, with dark membranes, and normalized, on any grid.

The stored image never changes, so the viewer and the exports show what was imported.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from pathfinder_engine.core.blocks import write_table
from pathfinder_engine.core.errors import EmptyError
from pathfinder_engine.core.geometry import Box, Grid, int3
from pathfinder_engine.core.intensity import SectionStatistics, measure_intensities
from pathfinder_engine.core.padding import SIDES, ImagedRegion, detect_imaged_region
from pathfinder_engine.core.polarity import has_inverted_contrast
from pathfinder_engine.core.resample import resample_image, resample_labels
from pathfinder_engine.core.table import Table
from pathfinder_engine.core.volume import Volume, finest_needed

# Part of the cache keys. Raise it when detection gives another result for the same image.
DETECTION_VERSION = 1
POLARITY_GRID = Grid((40.0, 20.0, 20.0))


class ModelInput:
    """Each property is measured when it is first needed, and is then read from `cache_directory`, if there is one."""

    def __init__(
        self,
        pyramid: list[Volume],
        cache_directory: Path | None = None,
        load_imported_intensities: Callable[[], Table] | None = None,
    ) -> None:
        """`load_imported_intensities` returns the `sums` and `range` of the whole image, which saves reading it."""
        self._pyramid, self._cache_directory = pyramid, cache_directory
        self._load_imported_intensities = load_imported_intensities

    @cached_property
    def region(self) -> ImagedRegion:
        """The voxels that are not padding. For a constant image, all of them."""
        table = self._region_table
        margins = {side: table[side] for side in SIDES if side in table}
        return ImagedRegion(self._pyramid[0].grid, Box(int3(table["start"]), int3(table["stop"])), margins)

    @cached_property
    def tissue_region(self) -> ImagedRegion:
        """`region`, and the parts that are torn from single sections. The networks cross those."""
        return self.region.close_section_gaps()

    @property
    def is_padded(self) -> bool:
        return bool(self.region.margins) or self.region.box != self._pyramid[0].box

    @cached_property
    def is_inverted(self) -> bool:
        def detect_polarity() -> Table:
            return {"is_inverted": np.array([has_inverted_contrast(self._crop_level(POLARITY_GRID), self.region)])}

        return bool(self._load_or_compute("polarity", detect_polarity)["is_inverted"][0])

    @property
    def cache_inputs(self) -> tuple[object, ...]:
        """Extra inputs for the cache key of any result that depends on the image. Empty if it is read as stored."""
        return (DETECTION_VERSION, self.region.box, self.is_inverted) if self.is_padded or self.is_inverted else ()

    @property
    def intensity_range(self) -> tuple[float, float]:
        """The display range of the tissue alone, in the values of the stored image."""
        limits = self._intensities["range"]
        low, high = np.sort(_invert_intensities(limits, self._pyramid[0].dtype)) if self.is_inverted else limits
        return float(low), float(high)

    def require_tissue(self) -> None:
        if self._region_table["is_constant"][0]:
            raise EmptyError(
                "The image is constant in every section, so the models have no tissue to read; check the --image and "
                "--box given to `pathfinder init`."
            )

    def cache_measurements(self) -> None:
        """Refuse a constant image, and cache every measurement of any other."""
        self.require_tissue()
        _ = self._intensities

    def get_box(self, grid: Grid) -> Box:
        """Return the box that the image has on `grid`."""
        level_grid, (level_shift, grid_shift) = finest_needed(self._pyramid, grid).grid, self._compute_shifts(grid)
        level_box = _shift_box(level_grid.cover(self.region.box, self.region.grid), -level_shift)
        return _shift_box(grid.cover(level_box, level_grid), grid_shift)

    def resample_labels(self, level: Volume, grid: Grid) -> Volume:
        """Return labels from the pyramid level for `grid` as a view on `grid` that matches the image's voxels."""
        level_shift, grid_shift = self._compute_shifts(grid)
        cropped = replace(level, box=level.grid.cover(self.region.box, self.region.grid))
        resampled = _shift_volume(resample_labels(_shift_volume(cropped, -level_shift), grid), grid_shift)
        return self.tissue_region.clear_margins(resampled)

    def restore_labels(self, labels: Volume) -> Volume:
        """Return labels from a model's grid as a view on the stored image's grid and box, with 0 in the padding."""
        image, level_grid = self._pyramid[0], finest_needed(self._pyramid, labels.grid).grid
        level_shift, grid_shift = self._compute_shifts(labels.grid)
        shift = np.rint(level_grid.corner_nm(level_shift) / image.grid.voxel_size_nm).astype(int)
        restored = _shift_volume(resample_labels(_shift_volume(labels, -grid_shift), image.grid), shift)
        return Volume(image.grid, image.box, labels.dtype, self.region.crop_volume(restored).read)

    def get_standardized_image(self, grid: Grid) -> Volume:
        """Return a float32 view with mean 0 and deviation 1 in each section. Margins and blank sections are 0."""
        statistics = SectionStatistics.of_sums(self._intensities["sums"])
        level_grid, full_resolution = finest_needed(self._pyramid, grid).grid, self.region.crop_volume(self._pyramid[0])
        shift = np.rint(level_grid.corner_nm(self._compute_shifts(grid)[0]) / self.region.grid.voxel_size_nm)
        return self._resample_normalized_image(
            grid, lambda image: statistics.standardise(image, _shift_volume(full_resolution, -shift))
        )

    def get_gray_levels(self, grid: Grid, mean: float = 0, deviation: float = 1) -> Volume:
        """Return a float32 view of `(level - mean) / deviation`, with levels from 0 to 255. Margins are 0.

        An 8-bit image keeps its levels, and any other has the tissue's range spread over them.
        """
        low, high = (0, 255) if self._pyramid[0].dtype == np.uint8 else self._intensities["range"].tolist()

        def scale_levels(voxels: np.ndarray) -> np.ndarray:
            return (np.clip((voxels - np.float32(low)) * (255 / (high - low)), 0, 255) - mean) / deviation

        return self._resample_normalized_image(grid, lambda image: image.mapped(scale_levels))

    def _resample_normalized_image(self, grid: Grid, normalize: Callable[[Volume], Volume]) -> Volume:
        level, box = self._correct_polarity(self._crop_level(grid)), self.get_box(grid)
        if self.region.margins:  # They are cleared first, so that resampling does not mix their value into tissue.
            return resample_image(self.region.clear_margins(normalize(level)), grid, box)
        level_shift, grid_shift = self._compute_shifts(grid)
        resampled = resample_image(_shift_volume(level, -level_shift), grid, _shift_box(box, -grid_shift))
        return _shift_volume(normalize(resampled), grid_shift)

    def _compute_shifts(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Return the width of the padding on the low sides, in voxels of the level for `grid` and of `grid` itself.

        Resampling removes the first and adds the second, so that tissue is sampled at the same points however it is
        padded. Positions on `grid` are therefore off by up to half a voxel. A region with margins is not shifted.
        """
        level = finest_needed(self._pyramid, grid)
        start = level.box.start if self.region.margins else level.grid.cover(self.region.box, self.region.grid).start
        level_shift = np.subtract(start, level.box.start)
        return level_shift, np.rint(level.grid.corner_nm(level_shift) / grid.voxel_size_nm).astype(int)

    def _crop_level(self, grid: Grid) -> Volume:
        """Return the pyramid level for `grid`, without the voxels that average in any outside the region's box."""
        level, whole, region = finest_needed(self._pyramid, grid), self._pyramid[0].box, self.region
        ratio = np.divide(level.grid.voxel_size_nm, region.grid.voxel_size_nm)
        start = np.where(np.equal(region.box.start, whole.start), level.box.start, np.ceil(region.box.start / ratio))
        stop = np.where(np.equal(region.box.stop, whole.stop), level.box.stop, np.floor(region.box.stop / ratio))
        outer = level.grid.cover(region.box, region.grid)
        start, stop = np.where(stop > start, (start, stop), (outer.start, outer.stop))
        return replace(level, box=Box(int3(start), int3(stop)))

    def _correct_polarity(self, image: Volume) -> Volume:
        return (
            replace(image, fetch=lambda box: _invert_intensities(image.fetch(box), image.dtype))
            if self.is_inverted
            else image
        )

    @cached_property
    def _region_table(self) -> Table:
        def detect_region() -> Table:
            region = detect_imaged_region(self._pyramid[0])
            box, margins = (region.box, region.margins) if region else (self._pyramid[0].box, {})
            corners = {"start": np.array(box.start), "stop": np.array(box.stop)}
            return corners | margins | {"is_constant": np.array([region is None])}

        return self._load_or_compute("region", detect_region)

    @cached_property
    def _intensities(self) -> Table:
        if self._load_imported_intensities and not self.cache_inputs:
            return self._load_imported_intensities()
        tissue = self.region.crop_volume(self._correct_polarity(self._pyramid[0]))
        return self._load_or_compute("intensities", lambda: measure_intensities(tissue))

    def _load_or_compute(self, name: str, compute: Callable[[], Table]) -> Table:
        if self._cache_directory is None:
            return compute()
        path = self._cache_directory / f"image-{name}-v{DETECTION_VERSION}.safetensors"
        try:
            return load_file(path)
        except (FileNotFoundError, SafetensorError):
            write_table(path, table := compute())
            return table


def _shift_box(box: Box, shift: np.ndarray) -> Box:
    return Box.of_shape(box.shape, np.add(box.start, shift))


def _shift_volume(volume: Volume, shift: np.ndarray) -> Volume:
    return volume.moved(_shift_box(volume.box, shift).start) if shift.any() else volume


def _invert_intensities(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Mirror `values` within the range of `dtype`."""
    return np.asarray((0 if dtype.kind == "f" else np.iinfo(dtype).min + np.iinfo(dtype).max) - values)
