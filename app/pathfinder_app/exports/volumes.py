"""Volume exports, written block by block in the format that the file's suffix names."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tensorstore as ts

from pathfinder_app.exports.tiff import create_tiff
from pathfinder_app.precomputed import scale_metadata
from pathfinder_engine.core.dataset import zarr_metadata
from pathfinder_engine.core.errors import InputError, storing
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.importing import TILE
from pathfinder_engine.core.labels import renumber
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.volume import Volume

CHUNK = (32, 64, 64)
TIFF_SUFFIXES = (".tif", ".tiff")
PRECOMPUTED_SUFFIXES = ("", ".precomputed")
DIRECTORY_SUFFIXES = (".zarr", *PRECOMPUTED_SUFFIXES)
ZARR_ARRAY = "0"


def relabelled(supervoxels: Volume, graph: SegmentGraph) -> Volume:
    def fetch(box: Box) -> np.ndarray:
        numbers, ids = renumber(supervoxels.read(box))
        return graph.neurons_of(ids)[numbers]

    return replace(supervoxels, fetch=fetch)


def _geometry(volume: Volume) -> dict[str, Any]:
    return {"resolution": list(volume.grid.voxel_size_nm), "offset": volume.grid.corner_nm(volume.box.start).tolist()}


def _reserve(path: Path) -> None:
    """A mapped file that outgrows the disk would kill the process."""
    if shutil.disk_usage(path).free < path.stat().st_size:
        raise InputError(f"The export needs {path.stat().st_size / 1e9:,.1f} GB, which its disk does not have free.")


# Each of these yields an array, z,y,x from index 0, that slices can be assigned to.


@contextmanager
def _npy(path: Path, volume: Volume, name: str) -> Iterator[Any]:
    array = np.lib.format.open_memmap(path, "w+", volume.dtype, volume.box.shape)
    _reserve(path)
    yield array
    array.flush()


@contextmanager
def _hdf5(path: Path, volume: Volume, name: str) -> Iterator[Any]:
    with h5py.File(path, "w") as file:
        chunks = tuple(map(min, CHUNK, volume.box.shape))
        array = file.create_dataset(name, volume.box.shape, volume.dtype, chunks=chunks, compression=1)
        array.attrs.update(_geometry(volume), axes="zyx")
        yield array


@contextmanager
def _tiff(path: Path, volume: Volume, name: str) -> Iterator[Any]:
    array = create_tiff(path, volume)
    _reserve(path)
    yield array
    array.flush()


@contextmanager
def _zarr(path: Path, volume: Volume, name: str) -> Iterator[Any]:
    """Write an OME-Zarr 0.5 image of one level. Neuroglancer reads no offset from an array without such a group."""
    transforms = [
        {"type": "scale", "scale": volume.grid.voxel_size_nm},
        # OME-Zarr's coordinates are those of voxel centers.
        {"type": "translation", "translation": volume.grid.centre_nm(np.array(volume.box.start)).tolist()},
    ]
    multiscale = {
        "name": name,
        "axes": [{"name": axis, "type": "space", "unit": "nanometer"} for axis in "zyx"],
        "datasets": [{"path": ZARR_ARRAY, "coordinateTransformations": transforms}],
    }
    attributes = {"ome": {"version": "0.5", "multiscales": [multiscale]}}
    path.mkdir()
    (path / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}))
    metadata = zarr_metadata(volume.box.shape, volume.dtype, CHUNK)
    dimension_units = [f"{size} nm" for size in volume.grid.voxel_size_nm]
    metadata["attributes"] = _geometry(volume) | {"units": ["nm"] * 3, "dimension_units": dimension_units}
    yield _create({"driver": "zarr3", "metadata": metadata}, path / ZARR_ARRAY)


@contextmanager
def _precomputed(path: Path, volume: Volume, name: str) -> Iterator[Any]:
    is_labels = name == "labels"
    spec = {
        "driver": "neuroglancer_precomputed",
        "multiscale_metadata": {
            "type": "segmentation" if is_labels else "image",
            "data_type": volume.dtype.name,
            "num_channels": 1,
        },
        "scale_metadata": scale_metadata(volume.grid, volume.box, is_labels) | {"chunk_size": CHUNK[::-1]},
        # CloudVolume refuses a volume in which chunks are missing.
        "store_data_equal_to_fill_value": True,
    }
    yield _create(spec, path)[..., 0].T.translate_to[0, 0, 0]


def _create(spec: dict[str, Any], path: Path) -> ts.TensorStore:
    return ts.open(spec | {"kvstore": {"driver": "file", "path": str(path.resolve())}}, create=True).result()


_WRITERS: dict[str, Callable[..., Any]] = {
    ".npy": _npy,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), _hdf5),
    **dict.fromkeys(TIFF_SUFFIXES, _tiff),
    ".zarr": _zarr,
    **dict.fromkeys(PRECOMPUTED_SUFFIXES, _precomputed),
}


@storing("The export")
def write_volume(path: Path, suffix: str, volume: Volume, name: str, progress: Progress) -> None:
    if suffix not in _WRITERS:
        raise InputError(
            f"Volumes are written as .npy, .h5, .zarr or .tif, or with no suffix as precomputed, not {suffix}."
        )
    tiles = list(volume.box.tiles(TILE))
    with _WRITERS[suffix](path, volume, name) as array:
        for done, tile in enumerate(tiles, 1):
            array[tile.slices_in(volume.box)] = volume.read(tile)
            progress(f"Writing the {name}", done, len(tiles))
