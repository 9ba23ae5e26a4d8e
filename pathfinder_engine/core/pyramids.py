"""Reads a dataset's stored pyramids, one Zarr 3 array per level, and reports lost chunks instead of reading zeros.

An array with the attribute `stores_all_chunks` has a file for every chunk. Arrays without it omit the chunks that are
all zero, so a chunk that is absent from one is checked against the dataset's other records.
"""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts

from pathfinder_engine.core.errors import StorageError
from pathfinder_engine.core.geometry import Box, Int3, int3
from pathfinder_engine.core.manifest import Level
from pathfinder_engine.core.volume import Volume

# The unit of import and of the index's rows. A multiple of every chunk shape, so that no two blocks share a chunk.
TILE = (64, 256, 256)
CHUNK_CACHE_BYTES = 128 * 2**20
# The most that is read to check one absent chunk against a voxel count.
MAX_COUNTED_VOXELS = 2**26
STORES_ALL_CHUNKS = "stores_all_chunks"

# For a level 0 chunk, returns a box that contains it and the number of nonzero voxels that were imported there.
CountLookup = Callable[[Box], tuple[Box, int]]


def open_level(folder: Path, layer: str, number: int, level: Level, **options: Any) -> ts.TensorStore:
    """One pyramid level, a Zarr 3 array, indexed by global voxel coordinates."""
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(folder.resolve() / layer / str(number))}}
    spec |= options.pop("spec", {})
    return ts.open(spec, **options).result().translate_to[level.start]


def window(store: ts.TensorStore, box: Box) -> ts.TensorStore:
    return store[tuple(map(slice, box.start, box.stop))]


def downsample_level(finer: ts.TensorStore, layer: str, levels: tuple[Level, ...], number: int) -> ts.TensorStore:
    """Return a view of level `number` that is computed from `finer`, the level before it."""
    factors = int3(np.round(np.divide(levels[number].voxel_size_nm, levels[number - 1].voxel_size_nm)))
    return ts.downsample(finer, factors, "mean" if layer == "image" else "mode")


class PyramidReader:
    def __init__(self, directory: Path, layer: str, levels: tuple[Level, ...], get_count: CountLookup) -> None:
        self._directory, self._layer, self._levels, self._get_count = directory, layer, levels, get_count
        self._context = ts.Context({"cache_pool": {"total_bytes_limit": CHUNK_CACHE_BYTES}})
        self._strict_stores = self._open_stores(fills_missing=False)
        self._empty_chunks: set[tuple[int, Box]] = set()
        self._counts: dict[Box, int] = {}

    def get_volumes(self) -> list[Volume]:
        def create_volume(number: int, level: Level) -> Volume:
            dtype = self._strict_stores[number].dtype.numpy_dtype
            return Volume(level.grid, level.box, dtype, lambda box: self._read(number, box))

        return [create_volume(number, level) for number, level in enumerate(self._levels)]

    def _open_stores(self, fills_missing: bool) -> list[ts.TensorStore]:
        spec = {"recheck_cached_data": False, "fill_missing_data_reads": fills_missing}
        try:
            return [
                open_level(self._directory, self._layer, number, level, spec=spec, read=True, context=self._context)
                for number, level in enumerate(self._levels)
            ]
        except ValueError as error:
            raise StorageError(f"The project's {self._layer} has lost a zarr.json file; restore a backup.") from error

    @cached_property
    def _filling_stores(self) -> list[ts.TensorStore]:
        return self._open_stores(fills_missing=True)

    def _read(self, number: int, box: Box) -> np.ndarray:
        try:
            try:
                return window(self._strict_stores[number], box).read().result()
            except ValueError as error:
                if not str(error).startswith("NOT_FOUND"):
                    raise
            level = self._levels[number]
            for chunk in level.box.tiles(level.chunk_shape, box):
                self._check_chunk(number, chunk, int3(np.subtract(chunk.start, level.start) // level.chunk_shape))
            return self._read_filled(number, box)
        except ValueError as error:
            raise StorageError(
                f"The project's {self._layer} is damaged at level {number}; restore a backup."
            ) from error

    def _read_filled(self, number: int, box: Box) -> np.ndarray:
        return window(self._filling_stores[number], box).read().result()

    def _check_chunk(self, number: int, chunk: Box, index: Int3) -> None:
        path = Path(self._layer, str(number), "c", *map(str, index))
        if (number, chunk) in self._empty_chunks or (self._directory / path).exists():
            return
        attributes = self._strict_stores[number].spec().to_json()["metadata"].get("attributes", {})
        if attributes.get(STORES_ALL_CHUNKS) or self._had_data(number, chunk):
            raise StorageError(f"The project's {self._layer} has lost the chunk {path.as_posix()}; restore a backup.")
        self._empty_chunks.add((number, chunk))

    def _had_data(self, number: int, chunk: Box) -> bool:
        """Return whether the other records show that an absent chunk was not all zero."""
        if number:
            recomputed = downsample_level(self._filling_stores[number - 1], self._layer, self._levels, number)
            return bool(window(recomputed, chunk).read().result().any())
        box, expected_count = self._get_count(chunk)
        if not expected_count:
            return False
        if box.voxels <= MAX_COUNTED_VOXELS:
            if box not in self._counts:
                self._counts[box] = sum(int(np.count_nonzero(self._read_filled(0, it))) for it in box.tiles(TILE))
            return self._counts[box] < expected_count
        # The sections of a large image are too costly to count. The next level shows all but very faint data.
        grid, coarser = self._levels[0].grid, self._levels[1]
        covering = coarser.grid.cover(chunk, grid)
        inner = covering.grow(np.where(np.array(covering.shape) > 2, -1, 0))
        return not (self._directory / self._layer / "0" / "c").exists() or bool(self._read_filled(1, inner).any())
