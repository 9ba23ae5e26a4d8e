"""Blockwise work. Each block's result is one file, stored atomically under a key made of its inputs.

A block whose file exists is done, so resuming and running in parallel need no other bookkeeping.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pathfinder_engine.core.crews import HERE, Crew, batched
from pathfinder_engine.core.errors import StorageError
from pathfinder_engine.core.files import atomic_path, mark_used
from pathfinder_engine.core.geometry import Box, Grid, Int3
from pathfinder_engine.core.precedence import give_way
from pathfinder_engine.core.progress import Progress, silent
from pathfinder_engine.core.table import Table, concatenate, rows_by_key, take
from pathfinder_engine.core.volume import Volume


def fingerprint(*inputs: object) -> str:
    return hashlib.blake2b(repr(inputs).encode(), digest_size=8).hexdigest()


def write_table(path: Path, table: Table) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(save({column: np.ascontiguousarray(values) for column, values in table.items()}))


@contextmanager
def cached_file(path: Path) -> Iterator[Any]:
    """A damaged one is removed, so that it is made again."""
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except SafetensorError as error:
        path.unlink(missing_ok=True)
        raise StorageError(f"The cached file {path.name} was damaged and has been removed; run this again.") from error


@dataclass(frozen=True)
class BlockStore:
    """The results of one stage, for one set of inputs, over the tiles of a box."""

    folder: Path
    box: Box
    tile_shape: Int3

    @classmethod
    def keyed(cls, root: Path, stage: str, inputs: tuple[object, ...], box: Box, largest_tile: Int3) -> "BlockStore":
        tile_shape = box.even_tile_shape(largest_tile)
        directory = root / f"{stage}-{fingerprint(*inputs, box, tile_shape)}"
        mark_used(directory)
        return cls(directory, box, tile_shape)

    @property
    def key(self) -> str:
        return self.folder.name

    def tiles(self, touching: Box | None = None) -> Iterator[Box]:
        return self.box.tiles(self.tile_shape, touching)

    def path(self, tile: Box) -> Path:
        return self.folder / f"{tile.name}.safetensors"

    @property
    def tile_count(self) -> int:
        return int(np.prod(np.ceil(np.divide(self.box.shape, self.tile_shape))))

    def is_full(self) -> bool:
        return sum(1 for _ in self.folder.glob("[!.]*.safetensors")) == self.tile_count

    def load(self, tile: Box) -> Table:
        with cached_file(self.path(tile)) as file:
            return dict(file.get_tensors())

    def table(self, touching: Box | None = None) -> Table:
        """The rows of every tile, or of those that meet a box."""
        return concatenate(self.load(tile) for tile in self.tiles(touching))

    def number_at(self, voxels: np.ndarray) -> np.ndarray:
        """The place, among `tiles()`, of the tile that holds each voxel or is nearest to it."""
        counts = np.ceil(np.divide(self.box.shape, self.tile_shape)).astype(int)
        cells = (np.clip(voxels, self.box.start, np.subtract(self.box.stop, 1)) - self.box.start) // self.tile_shape
        return np.asarray(np.ravel_multi_index(tuple(cells.T), tuple(counts)))

    def scatter(self, table: Table, voxels: np.ndarray) -> None:
        """Store each row under the tile that holds its voxel, so that a later stage reads only its own rows."""
        rows_of = rows_by_key(self.number_at(voxels))
        for number, tile in enumerate(self.tiles()):
            if not self.path(tile).exists():
                write_table(self.path(tile), take(table, rows_of.get(number, np.zeros(0, int))))

    def volume(self, column: str, grid: Grid, dtype: np.dtype, channels: tuple[int, ...] = ()) -> Volume:
        """Read tiles that each hold a (..., z, y, x) array as one volume."""

        def stored(tile: Box) -> np.ndarray:
            with cached_file(self.path(tile)) as file:
                return np.asarray(file.get_tensor(column))

        return self.assembled(stored, grid, dtype, channels)

    def assembled(
        self, array_of: Callable[[Box], np.ndarray], grid: Grid, dtype: np.dtype, channels: tuple[int, ...] = ()
    ) -> Volume:
        """A volume made of one array for each tile, which starts at the tile's corner."""

        def fetch(box: Box) -> np.ndarray:
            voxels = np.empty((*channels, *box.shape), dtype)
            for tile in self.tiles(box):
                part = tile.intersect(box)
                voxels[(..., *part.slices_in(box))] = array_of(tile)[(..., *part.slices_in(tile))]
            return voxels

        return Volume(grid, self.box, dtype, fetch, channels)


def _compute_and_store(store: BlockStore, compute: Callable[[list[Box]], list[Table]], tiles: list[Box]) -> None:
    give_way(store.folder.parent)
    for tile, table in zip(tiles, compute(tiles), strict=True):
        write_table(store.path(tile), table)


def _alone(compute: Callable[[Box], Table], tiles: list[Box]) -> list[Table]:
    return [compute(tile) for tile in tiles]


def fill(
    store: BlockStore, compute: Callable[[Box], Table], step: str, progress: Progress = silent, crew: Crew = HERE
) -> None:
    """Compute the tiles that the store lacks. For a crew of other processes, `compute` must be picklable."""
    fill_in_groups(store, partial(_alone, compute), 1, step, progress, crew)


def fill_in_groups(
    store: BlockStore,
    compute: Callable[[list[Box]], list[Table]],
    group_size: int,
    step: str,
    progress: Progress = silent,
    crew: Crew = HERE,
) -> None:
    """Like `fill`, for tiles that share batches. The groups are fixed, so a resumed run rounds as the first did."""
    total, left = -(-store.tile_count // group_size), sum(1 for _ in _missing(store, group_size))
    progress(step, total - left, total)
    finished = crew.run(partial(_compute_and_store, store, compute), _missing(store, group_size), left) if left else ()
    for done, _ in enumerate(finished, total - left + 1):
        progress(step, done, total)


@contextmanager
def filling(
    store: BlockStore, compute: Callable[[Box], Table], step: str, progress: Progress, crew: Crew
) -> Iterator[None]:
    """`fill` with the workers that other stages leave idle meanwhile, and do the rest on leaving."""
    with crew.when_idle(partial(_compute_and_store, store, partial(_alone, compute)), _missing(store, 1)):
        yield
    fill(store, compute, step, progress, crew)


def _missing(store: BlockStore, group_size: int) -> Iterator[list[Box]]:
    groups = batched(store.tiles(), group_size)
    return (group for group in groups if not all(store.path(tile).exists() for tile in group))
