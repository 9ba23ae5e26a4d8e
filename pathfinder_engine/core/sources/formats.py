"""Detects a source's format, and opens one of its scales."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath

import numpy as np

from pathfinder_engine.core.errors import InputError, SourceError
from pathfinder_engine.core.sources.files import open_hdf5, open_mrc, open_npy, open_npz
from pathfinder_engine.core.sources.hierarchies import open_hierarchy
from pathfinder_engine.core.sources.locations import (
    HDF5_SUFFIXES,
    KeyValueStore,
    absolute_source,
    local_path,
    parse_source,
    redact_urls,
)
from pathfinder_engine.core.sources.pictures import TIFF_SUFFIXES, open_slices, open_tiff
from pathfinder_engine.core.sources.precomputed import open_precomputed, read_info
from pathfinder_engine.core.sources.stored import Scales, SourceArray

MRC_SUFFIXES = (".mrc", ".mrcs", ".rec", ".st", ".ali", ".map")
PROBE_SIDE = 32
_CAUSES = {
    r"PERMISSION_DENIED|UNAUTHENTICATED|^40[13],|Forbidden|Access Denied": "access was refused",
    r"byte range|range requests": "its server does not send parts of files (HTTP ranges)",
    r"^404,|^FileNotFoundError": "there is no such file",
    r"HTTP code 30\d": "its server redirects single chunks; give the URL of the directory that holds them",
}


def _get_suffix(source: str) -> str:
    return PurePath(parse_source(source)[0]).suffix.lower()


def is_single_file(source: str) -> bool:
    path = local_path(source)
    suffixes = (".npy", ".npz", *HDF5_SUFFIXES, *TIFF_SUFFIXES, *MRC_SUFFIXES)
    return path.is_file() if path else _get_suffix(source) in suffixes


def format_source(source: str) -> str:
    """Return `source` for a message: a path as typed, and a URL without its password or signature."""
    return source if local_path(source) else absolute_source(source)


@contextmanager
def translate_source_errors(source: str, verb: str) -> Iterator[None]:
    """Turn any library's exception into a `SourceError`: "`source` could not be `verb`: cause"."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) and not isinstance(error, SourceError):
            raise
        # fsspec reports every failure to open a URL as a missing file, and chains the real one.
        cause = error.__cause__ or error if isinstance(error, FileNotFoundError) else error
        text = repr(cause) if isinstance(cause, FileNotFoundError | KeyError) else str(cause) or repr(cause)
        text = next((message for pattern, message in _CAUSES.items() if re.search(pattern, text)), text)
        text = redact_urls(re.split(r"\n| \[(?!HTTP)", text)[0].rstrip("."))
        raise SourceError(f"{format_source(source)} could not be {verb}: {text}.") from error


def open_scales(source: str, is_labels: bool) -> Scales:
    """Return the scales of `source`. `is_labels` says whether TIFF and PNG pixels are IDs or gray levels."""
    path, suffix = local_path(source), _get_suffix(source)
    if path and not path.exists():
        raise InputError(f"{path} does not exist.")
    openers = {".npy": open_npy, ".npz": open_npz} | dict.fromkeys(MRC_SUFFIXES, open_mrc)
    openers |= dict.fromkeys(TIFF_SUFFIXES, partial(open_tiff, is_labels=is_labels))
    with translate_source_errors(source, "opened"):
        if not is_single_file(source):
            return _open_directory(source, is_labels)
        if suffix in HDF5_SUFFIXES:
            return open_hdf5(source)
    if suffix not in openers:
        raise InputError(
            f"{source} is not an HDF5, NumPy, TIFF, MRC, precomputed, Zarr or N5 volume, or a directory of slices."
        )
    return {"0": partial(openers[suffix], source)}


def _open_directory(source: str, is_labels: bool) -> Scales:
    store, info = read_info(KeyValueStore.from_source(source))
    if "scales" in info:
        return open_precomputed(store, info)
    if scales := open_hierarchy(store):
        return scales
    if store.denial:
        raise store.denial
    if slices := open_slices(format_source(source), store, is_labels):
        return {"0": lambda: slices}
    raise InputError(
        f"{format_source(source)} holds no precomputed, Zarr or N5 volume and no slices; "
        "if it is a group, name an array in it."
    )


def select_scale(source: str, scales: Scales, requested: str | None) -> SourceArray:
    """Open the scale whose index or name is `requested`, or else the finest one that holds data."""
    names = list(scales)
    with translate_source_errors(source, "opened"):
        if requested is None:
            array = _find_finest_with_data(filter(None, (scales[name]() for name in names)), len(names) > 1)
        else:
            name = dict(enumerate(names)).get(int(requested)) if requested.isdecimal() else requested
            array = scales[name]() if name in scales else None
    if array is None:
        listed = ", ".join(f"{index} ({name})" for index, name in enumerate(names))
        problem = "no scale that holds data" if requested is None else f"no data at scale {requested}"
        raise InputError(f"{format_source(source)} has {problem}; it lists the scales {listed}.")
    return array


def _find_finest_with_data(arrays: Iterator[SourceArray], is_multiscale: bool) -> SourceArray | None:
    """Return the first of `arrays` with a nonzero voxel, or the first of all if probing finds none."""
    if not is_multiscale:
        return next(arrays, None)
    skipped: list[SourceArray] = []
    for array in arrays:
        centers = itertools.product(*((1 / 2, 1 / 6, 5 / 6) if side > PROBE_SIDE else (1 / 2,) for side in array.shape))
        position = next((it for center in centers if (it := _probe_voxels(array, center)) is not None), None)
        if position is not None:
            # A sparse scale can escape the probes, so look again where the coarser one has data.
            while skipped and (position := _probe_voxels(skipped[-1], position)) is not None:
                array = skipped.pop()
            return array
        skipped.append(array)
    return next(iter(skipped), None)


def _probe_voxels(array: SourceArray, center: tuple[float, ...]) -> tuple[float, ...] | None:
    """Return the position of a nonzero voxel near `center`. Both are fractions of `array.shape`."""
    shape = np.array(array.shape)
    start = np.clip(np.multiply(center, shape).astype(int) - PROBE_SIDE // 2, 0, np.maximum(shape - PROBE_SIDE, 0))
    try:
        indices = np.argwhere(array.read(tuple(map(slice, start, np.minimum(start + PROBE_SIDE, shape)))))
    except (SourceError, ValueError, OSError):
        return center  # An unreadable chunk is data, and an error only if the import needs it.
    return tuple((start + indices[len(indices) // 2] + 0.5) / shape) if len(indices) else None
