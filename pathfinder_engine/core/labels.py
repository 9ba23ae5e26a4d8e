"""Small operations on label arrays, in which 0 is the background."""

import re
from collections.abc import Callable, Iterator

import cc3d
import fastremap
import numpy as np

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.table import Table, group_pairs
from pathfinder_engine.core.volume import Volume

LARGEST_ID = 2**64 - 1
SCIENTIFIC = re.compile(r"\d+([.,]\d+)?e\+?\d+", re.IGNORECASE)
ROUNDED = "is not a segment ID, but one that a spreadsheet has rounded; get the IDs again, as text."


def parse_id(text: str) -> int:
    digits = text.strip()
    if SCIENTIFIC.fullmatch(digits):
        raise InputError(f"{digits[:40]} {ROUNDED}")
    if not (digits.isascii() and digits.isdigit() and len(digits) <= 20 and int(digits) <= LARGEST_ID):
        raise InputError(f"{text[:40]!r} is not a segment ID, which is a whole number below 2^64.")
    return int(digits)


def renumber(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Small uint32 numbers for a block's IDs, in the same order, and the uint64 ID of each number."""
    arbitrary, number_of = fastremap.renumber(np.ascontiguousarray(labels), preserve_zero=True)
    numbers = np.array(list(number_of.values()), np.int64)
    ids = np.zeros(numbers.max(initial=0) + 1, np.uint64)
    ids[numbers] = np.array(list(number_of), np.uint64)
    order = np.argsort(ids)
    return np.argsort(order).astype(np.uint32)[arbitrary], ids[order]


def components(labels: np.ndarray, smallest_voxels: int = 1) -> np.ndarray:
    """Number each face-connected part of each label, and drop the small ones."""
    parts = cc3d.connected_components(np.ascontiguousarray(labels), connectivity=6, out_dtype=np.uint32)
    return without_small(parts, smallest_voxels)


def without_small(labels: np.ndarray, smallest_voxels: int) -> np.ndarray:
    return np.where((np.bincount(labels.ravel()) >= smallest_voxels)[labels], labels, np.uint32(0))


def _runs(*arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of voxels begins along which no array changes, and its length."""
    flat = [array.ravel() for array in arrays]
    firsts = np.flatnonzero(np.r_[True, np.any([values[1:] != values[:-1] for values in flat], axis=0)])
    return firsts, np.diff(firsts, append=len(flat[0]))


def count_overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct pair of values at one voxel of two arrays, background included, and how often it occurs."""
    firsts, lengths = _runs(first, second)
    first_values, second_values, pair = group_pairs(first.ravel()[firsts], second.ravel()[firsts])
    return first_values, second_values, np.bincount(pair, lengths)


def pack_labels(labels: np.ndarray) -> Table:
    firsts, lengths = _runs(labels)
    return {"values": labels.ravel()[firsts], "lengths": lengths.astype(np.int32), "shape": np.array(labels.shape)}


def unpack_labels(packed: Table) -> np.ndarray:
    return np.repeat(packed["values"], packed["lengths"]).reshape(packed["shape"])


def face_neighbours() -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """For z, y and x in turn, slices that pair every voxel with the next one along that axis."""
    for axis in range(3):
        before = (slice(None),) * axis
        yield (*before, slice(None, -1)), (*before, slice(1, None))


def grow_labels(
    labels: np.ndarray, steps: int, allowed: np.ndarray | bool = True, within: np.ndarray | None = None
) -> np.ndarray:
    """Spread labels into the background by `steps` voxels, never from one value of `within` to another.

    This closes the seams that some segmenters leave.
    """
    for _ in range(steps):
        if not (empty := (labels == 0) & allowed).any():
            break
        grown, is_labelled = labels.copy(), labels != 0
        for low, high in face_neighbours():
            is_open = True if within is None else within[low] == within[high]
            for target, source in ((low, high), (high, low)):
                np.copyto(grown[target], labels[source], where=empty[target] & is_labelled[source] & is_open)
        labels = grown
    return labels


def nearest_voxel_of(labels: Volume, segment: int, point_nm: np.ndarray, radius_nm: float) -> np.ndarray | None:
    """The voxel of `segment` nearest a point, if it has one about that close."""
    return nearest_voxel_where(labels, lambda ids: ids == np.uint64(segment), point_nm, radius_nm)


def nearest_voxel_where(
    labels: Volume, is_wanted: Callable[[np.ndarray], np.ndarray], point_nm: np.ndarray, radius_nm: float
) -> np.ndarray | None:
    """The same for any labels. `is_wanted` turns a block of them into a mask."""
    box = Box.around(labels.grid.voxel_at(point_nm), (1, 1, 1)).grow(labels.grid.voxels_spanning(radius_nm))
    voxels = np.argwhere(is_wanted(labels.read(box))) + box.start
    if not len(voxels):
        return None
    return np.asarray(voxels[np.linalg.norm(labels.grid.centre_nm(voxels) - point_nm, axis=1).argmin()])
