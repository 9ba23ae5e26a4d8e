"""An imported dataset: image and segmentation pyramids, the segment index, and a cache for derived data."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file

from pathfinder_engine.core.errors import InputError, NotFoundError
from pathfinder_engine.core.geometry import Box, Float3, Grid, Int3, float3, int3
from pathfinder_engine.core.index import SegmentIndex
from pathfinder_engine.core.manifest import MANIFEST_FILE, Manifest
from pathfinder_engine.core.model_input import ModelInput
from pathfinder_engine.core.pyramids import TILE, PyramidReader
from pathfinder_engine.core.volume import Volume, finest_needed

INDEX_FILE = "index.safetensors"
SECTIONS_FILE = "sections.safetensors"
SEGMENTED_FOLDER = "segmented"


def zarr_metadata(shape: Int3, dtype: np.dtype, chunk_shape: Int3) -> dict[str, Any]:
    return {
        "shape": shape,
        "data_type": dtype.name,
        "dimension_names": ["z", "y", "x"],
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
        "codecs": [{"name": "zstd", "configuration": {"level": 1, "checksum": True}}],
    }


class Dataset:
    """Reads the folder that `import_dataset` wrote. It pickles as its path, so workers can be handed it."""

    made_by_cuts: frozenset[int] = frozenset()

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cache = folder / "cache"
        self.manifest = Manifest.model_validate_json((folder / MANIFEST_FILE).read_bytes())
        self.grid, self.box = self.manifest.levels[0].grid, self.manifest.levels[0].box
        key = self.manifest.segmented_by
        self._supervoxel_folder = folder / SEGMENTED_FOLDER / key if key else folder

    def __reduce__(self) -> tuple[Callable[[Path, str], "Dataset"], tuple[Path, str]]:
        return _reopen, (self.folder, self.manifest.version)

    @cached_property
    def image(self) -> list[Volume]:
        return PyramidReader(self.folder, "image", self.manifest.levels, self._get_image_count).get_volumes()

    @cached_property
    def segmentation(self) -> list[Volume]:
        self.require_segmentation()
        reader = PyramidReader(self._supervoxel_folder, "segmentation", self.manifest.levels, self._get_label_count)
        return reader.get_volumes()

    @cached_property
    def index(self) -> SegmentIndex:
        self.require_segmentation()
        return SegmentIndex(load_file(self._supervoxel_folder / INDEX_FILE))

    def require_segmentation(self) -> None:
        if not self.manifest.supervoxels:
            raise InputError("This project has no segmentation yet; run `pathfinder precompute` to make one.")

    def anchor_nm(self, supervoxel: int) -> Float3:
        """A point inside a supervoxel."""
        return float3(self.grid.centre_nm(self.index.anchor[self.index.row(supervoxel)]))

    def supervoxel_at(self, point_nm: Float3) -> int:
        voxel = self.grid.voxel_at(point_nm)
        if not self.box.contains(voxel):
            raise NotFoundError("That point is outside the volume.")
        if not (supervoxel := int(self.segmentation[0].values_at(voxel[None])[0])):
            raise NotFoundError("That point is on background; pick a point inside a segment.")
        return supervoxel

    def volumes_nm3(self, supervoxels: np.ndarray | list[int]) -> np.ndarray:
        return np.asarray(self.index.voxels[self.index.rows(supervoxels)] * self.grid.voxel_volume_nm3)

    @cached_property
    def model_input(self) -> ModelInput:
        def load_imported_intensities() -> dict[str, np.ndarray]:
            return load_file(self.folder / SECTIONS_FILE) | {"range": np.array(self.manifest.display_range)}

        return ModelInput(self.image, self.cache, load_imported_intensities)

    def standardised_image(self, grid: Grid) -> Volume:
        return self.model_input.get_standardized_image(grid)

    def grey_levels(self, grid: Grid) -> Volume:
        return self.model_input.get_gray_levels(grid)

    def labels_on(self, grid: Grid) -> Volume:
        """Return the supervoxels on `grid` as the models read them: without the image's padding."""
        return self.model_input.resample_labels(finest_needed(self.segmentation, grid), grid)

    def _get_image_count(self, chunk: Box) -> tuple[Box, int]:
        """Return the whole sections through `chunk`, and the number of nonzero voxels that were imported there."""
        sections = Box((chunk.start[0], *self.box.start[1:]), (chunk.stop[0], *self.box.stop[1:]))
        counts = load_file(self.folder / SECTIONS_FILE)["sums"][:, 0]
        return sections, int(counts[sections.slices_in(self.box)[0]].sum())

    def _get_label_count(self, chunk: Box) -> tuple[Box, int]:
        """Return the import block that holds `chunk`, and the number of labeled voxels that were imported there."""
        (block,) = self.box.tiles(TILE, chunk)
        return block, self._label_counts.get(int3(np.subtract(block.start, self.box.start) // TILE), 0)

    @cached_property
    def _label_counts(self) -> dict[Int3, int]:
        """The labeled voxels of each import block, by its index, before any cut."""
        with safe_open(self._supervoxel_folder / INDEX_FILE, "numpy") as file:
            starts, voxel_counts = file.get_tensor("start"), file.get_tensor("voxels")
        indices, rows = np.unique((starts - self.box.start) // TILE, axis=0, return_inverse=True)
        return dict(zip(map(int3, indices), map(int, np.bincount(rows.ravel(), voxel_counts)), strict=True))


@lru_cache(maxsize=1)
def _reopen(folder: Path, version: str) -> Dataset:
    """A worker keeps one dataset, with its index and chunk cache, from task to task."""
    return Dataset(folder)
