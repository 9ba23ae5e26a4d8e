"""The cache behind skeletons and meshes, which are both made tile by tile and read supervoxel by supervoxel.

Precompute fills whole tiles. Without it, only the supervoxels that someone asks for are made, with the same result.
Shapes that came with the segmentation are kept whole, outside the cache, and take the place of both.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

import fastremap
import numpy as np
from safetensors.numpy import load_file

from pathfinder_engine.core.blocks import BlockStore, cached_file, write_table
from pathfinder_engine.core.cuts import CutDataset, compute_supervoxel_key
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.table import Table, concatenate, rows_by_key
from pathfinder_engine.core.volume import Volume, finest_needed

GIVEN_FOLDER, CONTENTS_FILE = "given", "contents.safetensors"
SHAPES_VERSION = 2  # Part of the cache key.
TILE = (96, 192, 192)
# The thinnest neurites survive at this voxel size, so finer levels only cost time.
WORKING_GRID = Grid((40.0, 20.0, 20.0))

# Given the labels, a tile and the wanted supervoxels (None for all), the columns of each one's piece in the tile.
Maker = Callable[[Volume, Box, list[int] | None], dict[int, Table]]


class GivenShapes:
    """In files of consecutive IDs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def ids(self) -> np.ndarray:
        return self._contents["ids"]

    @cached_property
    def _contents(self) -> Table:
        path = self._folder / CONTENTS_FILE
        return load_file(path) if path.exists() else {"ids": np.zeros(0, np.uint64), "file": np.zeros(0, int)}

    def store(self, batches: Iterable[dict[int, Table]]) -> None:
        listed = []
        for number, pieces in enumerate(batches):
            write_table(self._folder / f"{number}.safetensors", packed := _pack(dict(sorted(pieces.items()))))
            listed.append({"ids": packed["ids"], "file": np.full(len(pieces), number)})
        write_table(self._folder / CONTENTS_FILE, concatenate(listed))

    def of(self, supervoxels: list[int]) -> dict[int, Table]:
        found: dict[int, Table] = {}
        if len(self.ids):
            wanted = np.array(supervoxels, np.uint64)
            files = self._contents["file"][np.minimum(self.ids.searchsorted(wanted), len(self.ids) - 1)]
            for number, rows in rows_by_key(files).items():
                found |= _unpack(self._folder / f"{number}.safetensors", wanted[rows].tolist())
        return found


class TiledShapes:
    def __init__(self, dataset: Dataset, stage: str, settings: object, make: Maker) -> None:
        self.dataset, self._make = dataset, make
        inputs = (SHAPES_VERSION, settings, dataset.manifest.segmented_by)
        self.given = GivenShapes(dataset.folder / GIVEN_FOLDER / stage)
        self.store = BlockStore.keyed(dataset.cache, stage, inputs, self.labels.box, TILE)

    @property
    def labels(self) -> Volume:
        return finest_needed(self.dataset.segmentation, WORKING_GRID)

    def compute_tile(self, tile: Box) -> Table:
        if not len(self.given.ids):
            return _pack(self._make(self.labels, tile, None))
        lacking = np.setdiff1d(fastremap.unique(self.labels.read(tile.extend(1))), np.r_[np.uint64(0), self.given.ids])
        return _pack(self._make(self.labels, tile, lacking.tolist()) if len(lacking) else {})

    def pieces(self, supervoxels: Iterable[int]) -> dict[int, list[Table]]:
        """Each supervoxel's pieces, made now where they are not cached."""
        found: dict[int, list[Table]] = {supervoxel: [] for supervoxel in supervoxels}
        given = self.given.of(list(found))
        for tile, wanted in self._by_tile(found.keys() - given.keys()).items():
            alone = self._stored_alone(tile, wanted)
            if missing := [supervoxel for supervoxel in alone if not self._own_path(tile, supervoxel).exists()]:
                self._make_singly(tile, missing)
            sources = {self._own_path(tile, supervoxel): [supervoxel] for supervoxel in alone}
            if len(alone) < len(wanted):
                sources[self.store.path(tile)] = wanted
            for path, ids in sources.items():
                for supervoxel, piece in _unpack(path, ids).items():
                    found[supervoxel].append(piece)
        return found | {supervoxel: [piece] for supervoxel, piece in given.items()}

    def is_cached(self, supervoxels: Iterable[int]) -> bool:
        return all(
            self._own_path(tile, supervoxel).exists()
            for tile, wanted in self._by_tile(supervoxels).items()
            for supervoxel in self._stored_alone(tile, wanted)
        )

    def _stored_alone(self, tile: Box, supervoxels: list[int]) -> list[int]:
        is_filled = self.store.path(tile).exists()
        return [it for it in supervoxels if not is_filled or it in self.dataset.made_by_cuts]

    def _by_tile(self, supervoxels: Iterable[int]) -> dict[Box, list[int]]:
        wanted: dict[Box, list[int]] = defaultdict(list)
        grid = self.labels.grid
        for supervoxel in supervoxels:
            # Tiles overlap their neighbours by one voxel.
            boxes = [grid.cover(box, self.dataset.grid).grow(1) for box in self.dataset.index.piece_boxes(supervoxel)]
            for tile in {tile for box in boxes for tile in self.store.tiles(box)}:
                wanted[tile].append(supervoxel)
        return dict(sorted(wanted.items(), key=lambda entry: entry[0].start))

    def _own_path(self, tile: Box, supervoxel: int) -> Path:
        """Return the cache file of one supervoxel in `tile`. A child's is in a directory named after its partition."""
        if isinstance(self.dataset, CutDataset) and (cut := self.dataset.cut_by_child.get(supervoxel)):
            file_name = f"{tile.name}-{compute_supervoxel_key(self.dataset, supervoxel)}.safetensors"
            return self.store.folder / "cuts" / Path(cut.file).stem / file_name
        return self.store.folder / tile.name / f"{supervoxel}.safetensors"

    def _make_singly(self, tile: Box, supervoxels: list[int]) -> None:
        made = self._make(self.labels, tile, supervoxels)
        for supervoxel in supervoxels:
            piece = {supervoxel: made[supervoxel]} if supervoxel in made else {}
            write_table(self._own_path(tile, supervoxel), _pack(piece))


def _pack(pieces: dict[int, Table]) -> Table:
    """Join pieces end to end. `<column>.bounds` says where each one's rows begin and end."""
    packed = {"ids": np.array(list(pieces), np.uint64)}
    for column in next(iter(pieces.values()), ()):
        packed[column] = np.concatenate([piece[column] for piece in pieces.values()])
        packed[f"{column}.bounds"] = np.cumsum([0, *(len(piece[column]) for piece in pieces.values())])
    return packed


def _unpack(path: Path, supervoxels: list[int]) -> dict[int, Table]:
    with cached_file(path) as stored:
        row_of = {supervoxel: row for row, supervoxel in enumerate(stored.get_tensor("ids").tolist())}
        names = [name for name in stored.keys() if name.endswith(".bounds")]  # noqa: SIM118
        bounds = {name.removesuffix(".bounds"): stored.get_tensor(name).tolist() for name in names}
        return {
            supervoxel: {column: stored.get_slice(column)[edge[row] : edge[row + 1]] for column, edge in bounds.items()}
            for supervoxel in supervoxels
            if (row := row_of.get(supervoxel)) is not None
        }
