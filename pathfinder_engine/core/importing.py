"""Copies source volumes into a dataset, block by block. An interrupted import continues where it stopped."""

import shutil
import uuid
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts

from pathfinder_engine.core.blocks import BlockStore, fill, write_table
from pathfinder_engine.core.dataset import INDEX_FILE, SECTIONS_FILE, SEGMENTED_FOLDER, Dataset, zarr_metadata
from pathfinder_engine.core.errors import EmptyError, InputError, SourceError, storing
from pathfinder_engine.core.files import atomic_path
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.index import index_block
from pathfinder_engine.core.intensity import compute_display_range, sample_voxels, section_sums
from pathfinder_engine.core.manifest import MANIFEST_FILE, Level, Manifest, plan_pyramid
from pathfinder_engine.core.progress import Progress, silent
from pathfinder_engine.core.pyramids import STORES_ALL_CHUNKS, TILE, downsample_level, open_level, window
from pathfinder_engine.core.resample import resample_labels
from pathfinder_engine.core.table import Table
from pathfinder_engine.core.volume import Volume


@storing("The project")
def import_dataset(
    folder: Path,
    image: Volume,
    segmentation: Volume | None,
    progress: Progress = silent,
    may_have_changed: bool = False,
) -> Dataset:
    """Import into `folder`. With `may_have_changed`, a resumed import first compares its copy with the volumes."""
    if image.dtype.kind not in "uif":
        raise InputError(f"The image holds {image.dtype} values, but gray levels are needed.")
    if segmentation and segmentation.dtype.kind not in "ui":
        raise InputError(f"The segmentation holds {segmentation.dtype} values, but IDs must be integers.")
    levels = plan_pyramid(image.grid, image.box)
    image_dtype = image.dtype if image.dtype in (np.uint8, np.uint16, np.int16) else np.dtype(np.float32)
    image = _convert_image(image, image_dtype)
    for layer, volume in (("segmentation", segmentation), ("image", image)):
        if volume and may_have_changed:
            _discard_changed_blocks(folder, layer, volume, levels, progress)
    supervoxels = _import_segmentation(folder, segmentation, levels, progress) if segmentation else 0
    manifest = Manifest(
        version=uuid.uuid4().hex[:12],
        levels=levels,
        image_dtype=image_dtype.name,
        display_range=_import_image(folder, image, levels, progress),
        supervoxels=supervoxels,
    )
    shutil.rmtree(folder / "importing")
    dataset = publish(folder, manifest)
    if dataset.model_input.is_padded:  # White padding would otherwise flatten the viewer's contrast.
        dataset = publish(folder, manifest.model_copy(update={"display_range": dataset.model_input.intensity_range}))
    return dataset


@storing("The supervoxels")
def import_supervoxels(dataset: Dataset, labels: Volume, key: str, progress: Progress = silent) -> Manifest:
    """Store labels on any grid beside the dataset's present ones. They take effect when the manifest is published."""
    folder = dataset.folder / SEGMENTED_FOLDER / key
    resampled = replace(resample_labels(labels, dataset.grid), box=dataset.box)
    supervoxels = _import_segmentation(folder, resampled, dataset.manifest.levels, progress)
    changes = {"version": uuid.uuid4().hex[:12], "supervoxels": supervoxels, "segmented_by": key}
    return dataset.manifest.model_copy(update=changes)


def publish(folder: Path, manifest: Manifest) -> Dataset:
    with atomic_path(folder / MANIFEST_FILE) as draft:
        draft.write_text(manifest.model_dump_json(indent=2))
    return Dataset(folder)


def _convert_image(image: Volume, dtype: np.dtype) -> Volume:
    return replace(
        image, dtype=dtype, fetch=lambda box: np.nan_to_num(image.fetch(box).astype(dtype), posinf=0, neginf=0)
    )


def _discard_changed_blocks(
    folder: Path, layer: str, source: Volume, levels: tuple[Level, ...], progress: Progress
) -> None:
    """Mark each imported block whose voxels differ from those of `source`, and the pyramid above it, as not done."""
    blocks = BlockStore(folder / "importing" / layer, source.box, TILE)
    if not blocks.folder.exists():
        return
    imported = [tile for tile in blocks.tiles() if blocks.path(tile).exists()]
    store = open_level(folder, layer, 0, levels[0], read=True, spec={"fill_missing_data_reads": False})
    for count, tile in enumerate(imported, 1):
        try:
            voxels = source.read(tile)
        except SourceError:
            if blocks.is_full():  # A complete copy needs nothing more from its source, so it cannot be a mixture.
                return
            raise
        try:
            is_unchanged = np.array_equal(window(store, tile).read().result(), voxels)
        except ValueError:  # The copy has lost a chunk.
            is_unchanged = False
        if not is_unchanged:
            for directory in blocks.folder.parent.glob(f"{layer}-*"):
                shutil.rmtree(directory)
            blocks.path(tile).unlink()
        progress(f"Checking the {layer} imported so far", count, len(imported))


def _import_image(folder: Path, image: Volume, levels: tuple[Level, ...], progress: Progress) -> tuple[float, float]:
    stores = _create_levels(folder, "image", image.dtype, levels)

    def copy(tile: Box) -> Table:
        voxels = image.read(tile)
        window(stores[0], tile).write(voxels).result()
        return {"sums": section_sums(voxels), "sample": sample_voxels(voxels)}

    blocks = BlockStore(folder / "importing" / "image", image.box, TILE)
    fill(blocks, copy, "Importing the image", progress)
    sums = np.zeros((image.box.shape[0], 3))
    for tile in blocks.tiles():
        sums[tile.slices_in(image.box)[0]] += blocks.load(tile)["sums"]
    if not sums[:, 0].any():
        raise EmptyError("The image is blank: every voxel is zero.")
    write_table(folder / SECTIONS_FILE, {"sums": sums})
    _downsample(folder, "image", stores, levels, progress)
    return compute_display_range(blocks.table()["sample"])


def _import_segmentation(folder: Path, segmentation: Volume, levels: tuple[Level, ...], progress: Progress) -> int:
    stores = _create_levels(folder, "segmentation", np.dtype(np.uint64), levels)

    def copy(tile: Box) -> Table:
        labels = segmentation.read(tile)
        if labels.min() < 0:
            raise InputError(
                f"The segmentation holds the negative ID {labels.min()}; IDs start at 1, and 0 is background."
            )
        labels = labels.astype(np.uint64, copy=False)
        written = window(stores[0], tile).write(labels)
        pieces = index_block(labels, tile)
        written.result()
        return pieces

    blocks = BlockStore(folder / "importing" / "segmentation", segmentation.box, TILE)
    fill(blocks, copy, "Importing the segmentation", progress)
    pieces = blocks.table()
    if not len(pieces["id"]):
        raise EmptyError("The segmentation is empty: every voxel is zero.")
    write_table(folder / INDEX_FILE, pieces)
    _downsample(folder, "segmentation", stores, levels, progress)
    return len(np.unique(pieces["id"]))


def _create_levels(folder: Path, layer: str, dtype: np.dtype, levels: tuple[Level, ...]) -> list[ts.TensorStore]:
    def create(number: int, level: Level) -> ts.TensorStore:
        spec: dict[str, Any] = {"store_data_equal_to_fill_value": True}
        if (folder / layer / str(number) / "zarr.json").exists():  # A resumed array keeps its own attributes.
            return open_level(folder, layer, number, level, spec=spec)
        spec["metadata"] = zarr_metadata(level.box.shape, dtype, level.chunk_shape)
        spec["metadata"]["attributes"] = {STORES_ALL_CHUNKS: True}
        return open_level(folder, layer, number, level, spec=spec, create=True)

    return [create(number, level) for number, level in enumerate(levels)]


def _downsample(
    folder: Path, layer: str, stores: list[ts.TensorStore], levels: tuple[Level, ...], progress: Progress
) -> None:
    def reduce(number: int, tile: Box) -> Table:
        coarse = downsample_level(stores[number - 1], layer, levels, number)
        window(stores[number], tile).write(window(coarse, tile).read().result()).result()
        return {}

    for number in range(1, len(levels)):
        blocks = BlockStore(folder / "importing" / f"{layer}-{number}", levels[number].box, TILE)
        fill(blocks, partial(reduce, number), f"Building the {layer} pyramid\tlevel {number}", progress)
