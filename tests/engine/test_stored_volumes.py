"""A project's own volumes: lost chunks, and imports that resume after their source has changed."""

import json
import shutil

import numpy as np
import pytest
import tensorstore as ts

from pathfinder_app.jobs.create import create_from_sources
from pathfinder_engine.core import pyramids
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import StorageError
from pathfinder_engine.core.sources import Placement
from tests.support import GRID, dataset_of


def omit_zero_chunks(directory):
    """Rewrite every array as format 1 first stored it: without attributes, and without the all-zero chunks."""
    for path in directory.glob("*/*/zarr.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"attributes": {}}))
        store = ts.open({"driver": "zarr3", "kvstore": f"file://{path.parent}/"}).result()
        store.write(store.read().result()).result()


@pytest.mark.parametrize("storage", ["all chunks", "no zero chunks", "no zero chunks, too large to count"])
def test_any_lost_chunk_is_an_error_and_an_empty_one_is_not(tmp_path, monkeypatch, storage):
    labels = np.zeros((4, 70, 400), np.uint64)
    labels[:, 5:, 130:300] = np.arange(170) // 20 + 1
    image = np.random.default_rng(0).integers(50, 255, labels.shape, np.uint8) * (labels > 0)
    dataset = dataset_of(tmp_path, labels, image=image)
    expected = {layer: [level.read() for level in getattr(dataset, layer)] for layer in ("image", "segmentation")}
    stored_count = len(list(tmp_path.glob("*/*/c/*/*/*")))
    if storage != "all chunks":
        omit_zero_chunks(tmp_path)
        assert len(list(tmp_path.glob("*/*/c/*/*/*"))) < stored_count
    for layer, levels in expected.items():
        if "too large" in storage:
            monkeypatch.setattr(pyramids, "MAX_COUNTED_VOXELS", 0 if layer == "image" else 2**26)
        for number, voxels in enumerate(levels):
            np.testing.assert_array_equal(getattr(Dataset(tmp_path), layer)[number].read(), voxels)
            for chunk in list(tmp_path.glob(f"{layer}/{number}/c/*/*/*")):
                chunk.rename(tmp_path / "lost")
                with pytest.raises(StorageError, match=f"{layer} has lost"):
                    getattr(Dataset(tmp_path), layer)[number].read()
                (tmp_path / "lost").rename(chunk)
    shutil.rmtree(tmp_path / "image/0")
    with pytest.raises(StorageError, match="image has lost"):
        Dataset(tmp_path).image[0].read()


@pytest.mark.parametrize("interrupted_step", ["Importing the segmentation", "Importing the image"])
def test_a_resumed_import_holds_only_the_current_source(tmp_path, interrupted_step):
    def write_labels(labels):
        spec = {"driver": "zarr3", "kvstore": f"file://{tmp_path}/ids.zarr/"}
        store = ts.open(spec, create=True, open=True, shape=labels.shape, dtype=labels.dtype).result()
        store.write(labels).result()

    def interrupt(step, done, total):
        if step == interrupted_step and done == 2:
            raise KeyboardInterrupt

    def create(name, *progress):
        sources, placement = (str(tmp_path / "em.npy"), str(tmp_path / "ids.zarr")), Placement(None, GRID.voxel_size_nm)
        return create_from_sources(tmp_path / name, *sources, (placement, Placement()), None, True, *progress).dataset

    image = np.random.default_rng(0).integers(1, 255, (4, 8, 600), np.uint8)
    np.save(tmp_path / "em.npy", image)
    write_labels(labels := image.astype(np.uint32) // 50 + 1)
    with pytest.raises(KeyboardInterrupt):
        create("resumed", interrupt)
    labels[..., :100] += 10
    write_labels(labels)
    np.save(tmp_path / "em.npy", image[::-1])
    resumed, fresh = create("resumed"), create("fresh")
    np.testing.assert_array_equal(resumed.segmentation[0].read(), labels)
    np.testing.assert_array_equal(resumed.index.voxels, fresh.index.voxels)
    for actual, expected in zip(resumed.image + resumed.segmentation, fresh.image + fresh.segmentation, strict=True):
        np.testing.assert_array_equal(actual.read(), expected.read())
