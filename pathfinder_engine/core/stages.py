"""What the stages of a precompute made of the volume, cached for `evaluate` to score and for cuts to follow."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter
from safetensors.numpy import load_file

from pathfinder_engine.core.blocks import BlockStore, cached_file, fingerprint, write_table
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.files import atomic_path
from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.stitching import Mosaic
from pathfinder_engine.core.table import Table
from pathfinder_engine.core.volume import Volume

# The stages that join supervoxels, in order. Each that ran is a column which says what pairs it left joined.
JOINING_STAGES = ("FFN agglomeration", "SENSE", "SHAPE pairs", "dust", "search")
AFFINITIES_FILE = "affinities.json"
_STORED = TypeAdapter(tuple[BlockStore, Grid])


@dataclass(frozen=True)
class Segmentations:
    base: str  # The stage that gave the supervoxels.
    earlier: dict[str, Mosaic]

    def save(self, dataset: Dataset, key: str) -> None:
        with atomic_path(_segmentations_path(dataset, key)) as draft:
            draft.write_bytes(TypeAdapter(Segmentations).dump_json(self._within(Path())))

    @classmethod
    def load(cls, dataset: Dataset) -> "Segmentations":
        path = _segmentations_path(dataset, dataset.manifest.segmented_by)
        if not path.exists():
            return cls("base", {})
        return TypeAdapter(cls).validate_json(path.read_bytes())._within(dataset.cache)

    def _within(self, cache: Path) -> "Segmentations":
        """A project can be moved, so only the names of its cache's folders are stored."""
        moved = {
            name: replace(mosaic, tiles=replace(mosaic.tiles, folder=cache / mosaic.tiles.key))
            for name, mosaic in self.earlier.items()
        }
        return replace(self, earlier=moved)


def save_joins(dataset: Dataset, source: str, candidates: Table) -> None:
    columns = ("a", "b", "sense", "shape", *JOINING_STAGES)
    write_table(_joins_path(dataset, source), {name: candidates[name] for name in columns if name in candidates})


def load_joins(dataset: Dataset, source: str) -> Table | None:
    return load_file(path) if (path := _joins_path(dataset, source)).exists() else None


def save_affinities(dataset: Dataset, store: BlockStore, grid: Grid) -> None:
    with atomic_path(dataset.cache / AFFINITIES_FILE) as draft:
        draft.write_bytes(_STORED.dump_json((replace(store, folder=Path(store.key)), grid)))


def stored_affinities(dataset: Dataset) -> Volume | None:
    """Those between face neighbours, if a precompute has left them."""
    if not (path := dataset.cache / AFFINITIES_FILE).exists():
        return None
    store, grid = _STORED.validate_json(path.read_bytes())
    store = replace(store, folder=dataset.cache / store.key)

    def stored(tile: Box) -> np.ndarray:
        with cached_file(store.path(tile)) as file:
            return np.asarray(file.get_slice("affinities")[:3])

    return store.assembled(stored, grid, np.dtype(np.uint8), (3,)) if store.is_full() else None


def _segmentations_path(dataset: Dataset, key: str | None) -> Path:
    return dataset.cache / f"segmentations-{key}.json"


def _joins_path(dataset: Dataset, source: str) -> Path:
    return dataset.cache / f"joins-{fingerprint(source)}.safetensors"
