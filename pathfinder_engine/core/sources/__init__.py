"""Opens the user's volumes, read-only, and computes where their voxels lie.

A source is a path or URL: `file.h5:/name`, a NumPy, TIFF or MRC file, a directory of slices, or a precomputed, Zarr,
OME-Zarr or N5 volume. Triples are z,y,x.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box, Float3, Grid, Int3, float3, int3
from pathfinder_engine.core.resample import resample_labels
from pathfinder_engine.core.sources.formats import format_source, open_scales, select_scale, translate_source_errors
from pathfinder_engine.core.sources.stored import SourceArray
from pathfinder_engine.core.volume import Volume

# Outside these, a voxel size is in another unit or is a writer's default, such as 1 micrometer.
MIN_VOXEL_SIZE_NM = 0.5
MAX_VOXEL_SIZE_NM = 2000.0
MAX_STATED_VOXEL_SIZE_NM = 999.0
_TOLERANCE_VOXELS = 1e-3


@dataclass(frozen=True)
class Placement:
    """What the user says of a volume's geometry. It overrides what the file says."""

    axes: str | None = None
    voxel_size_nm: Float3 | None = None
    offset: Int3 | None = None
    scale: str | None = None  # The index or name of one scale of a multiscale source.


@dataclass(frozen=True)
class _Source:
    name: str
    array: SourceArray
    order: list[int]  # The indices of the array's z, y and x axes.
    is_labels: bool

    @classmethod
    def open(cls, source: str, placement: Placement, is_labels: bool, target_nm: Float3 | None = None) -> "_Source":
        """Open `placement.scale`. The default is the coarsest scale within `target_nm`, if given, or the finest."""
        name, scales = format_source(source), open_scales(source, is_labels)

        def wrap(array: SourceArray) -> "_Source":
            return cls(name, array, _get_axis_order(name, array, placement.axes), is_labels)

        if target_nm and placement.scale is None:
            with translate_source_errors(source, "opened"):
                sizes_nm = [wrap(array).voxel_size_nm if (array := it()) else None for it in scales.values()]
            fitting = [index for index, size in enumerate(sizes_nm) if size and np.less_equal(size, target_nm).all()]
            scales = dict(list(scales.items())[max(fitting, default=0) :])
        return wrap(select_scale(source, scales, placement.scale))

    @property
    def shape(self) -> Int3:
        return int3(np.take(self.array.shape, self.order))

    def _select_zyx(self, values: Any) -> np.ndarray | None:
        """Return the z,y,x values of one of the array's vectors, or None if any is unknown."""
        if values is None:
            return None
        with translate_source_errors(self.name, "opened"):
            vector = np.array(values, float).ravel()
        indices: dict[int, Any] = {
            1: [0, 0, 0],
            3: np.argsort(np.argsort(self.order)),
            len(self.array.shape): self.order,
        }
        if len(vector) not in indices:
            raise InputError(f"{self.name} states {vector.tolist()} as a voxel size or offset, but needs 3 numbers.")
        vector = vector[indices[len(vector)]]
        return vector if np.isfinite(vector).all() else None

    @property
    def voxel_size_nm(self) -> Float3 | None:
        """The stated voxel size. Writers that know none state 0, or 1 on every axis."""
        size = self._select_zyx(self.array.voxel_size_nm)
        if size is None or not size.all() or (size == 1).all():
            return None
        if size.min() < 0:
            raise InputError(f"{self.name} states the voxel size {_xyz(size)} nm; flip the negative axis first.")
        return float3(size.round(4) if size.min() >= MIN_VOXEL_SIZE_NM else size)

    def get_corner(self, voxel_size_nm: Float3) -> np.ndarray | None:
        """Return the stated corner of the first voxel, in voxels, which need not be whole."""
        corner_nm = self._select_zyx(self.array.offset_nm)
        return self._select_zyx(self.array.offset) if corner_nm is None else corner_nm / voxel_size_nm

    def get_offset(self, voxel_size_nm: Float3) -> Int3 | None:
        corner = self.get_corner(voxel_size_nm)
        return None if corner is None else _round_half_up(corner)

    def resolve_voxel_size(self, override: Float3 | None, default: Float3 | None, flag: str) -> Float3:
        """Return `override`, else the stated voxel size, else `default`. Refuse none, or an implausible one."""
        size = override or self.voxel_size_nm or default
        if size is None:
            raise InputError(f"{self.name} does not state its voxel size; give it in nm with {flag} X,Y,Z.")
        max_nm = MAX_STATED_VOXEL_SIZE_NM if not override and self.voxel_size_nm else MAX_VOXEL_SIZE_NM
        if min(size) < MIN_VOXEL_SIZE_NM or max(size) > max_nm:
            raise InputError(
                f"The voxel size of {self.name}, {_xyz(size)} nm, is implausible: each side must be from "
                f"{MIN_VOXEL_SIZE_NM:g} to {max_nm:g} nm. Check its unit, and give it in nm with {flag} X,Y,Z."
            )
        return size

    def create_volume(self, voxel_size_nm: Float3, offset: Int3 | None) -> Volume:
        array, box = self.array, Box.of_shape(self.shape, offset or (0, 0, 0))
        has_float_ids = self.is_labels and array.dtype.kind == "f"
        dtype = np.dtype(np.int64) if has_float_ids else array.dtype.newbyteorder("=")
        if not box.voxels:
            raise InputError(f"{self.name} holds no voxels.")

        def fetch(requested: Box) -> np.ndarray:
            slices = dict(zip(self.order, requested.slices_in(box), strict=True))
            with translate_source_errors(self.name, "read"):
                voxels = array.read(tuple(slices.get(axis, slice(0, 1)) for axis in range(len(array.shape))))
            if has_float_ids:
                _check_float_ids(self.name, voxels)
            return np.ascontiguousarray(np.moveaxis(voxels, self.order, (0, 1, 2)).reshape(requested.shape), dtype)

        return Volume(Grid(voxel_size_nm), box, dtype, fetch)


def _check_float_ids(name: str, voxels: np.ndarray) -> None:
    """Raise unless every value is an integer that its floating-point type cannot have rounded."""
    limit = 2 ** (np.finfo(voxels.dtype).nmant + 1)
    if (invalid := voxels[(voxels != np.floor(voxels)) | (np.abs(voxels) >= limit)]).size:
        raise InputError(
            f"{name} holds the {voxels.dtype.name} value {invalid[0]}, but IDs must be integers, "
            f"and that type holds them exactly only below {limit:,}."
        )


def _round_half_up(voxels: np.ndarray) -> Int3:
    """Round so that a first voxel's center at N or at N + 0.5 voxels both give the offset N."""
    return int3(np.floor(voxels + 0.5 + _TOLERANCE_VOXELS))


def _xyz(triple: Sequence[float] | np.ndarray) -> str:
    return "x".join(f"{number:g}" for number in triple[::-1])


def open_sources(sources: Sequence[str], placement: Placement) -> list[Volume]:
    """Open an image and any label volumes on the same voxels. One that states no geometry takes another's."""
    opened = [_Source.open(source, placement, is_labels=index > 0) for index, source in enumerate(sources)]
    return _create_congruent_volumes(opened, placement)


def _create_congruent_volumes(sources: list[_Source], placement: Placement) -> list[Volume]:
    def get_common(quantity: str, stated: list[Any]) -> Any:
        if len({*(values := list(filter(None, stated)))}) > 1:
            names, shown = " and ".join(it.name for it in sources), " and ".join(map(_xyz, values))
            raise InputError(f"{names} have different {quantity}: {shown} (x,y,z).")
        return values[0] if values else None

    get_common("shapes", [it.shape for it in sources])
    stated_nm = placement.voxel_size_nm or get_common("voxel sizes", [it.voxel_size_nm for it in sources])
    stating = next((it for it in sources if not placement.voxel_size_nm and it.voxel_size_nm), sources[0])
    size_nm = stating.resolve_voxel_size(placement.voxel_size_nm, stated_nm, "--voxel-size")
    offset = placement.offset or get_common("offsets", [it.get_offset(size_nm) for it in sources])
    return [it.create_volume(size_nm, offset) for it in sources]


def open_overlaid(image: str, segmentation: str, placement: Placement, own: Placement) -> list[Volume]:
    """An image and its segmentation where they overlap, on the finer of their voxels. `own` places the segmentation."""
    em = _Source.open(image, placement, is_labels=False)
    target_nm = placement.voxel_size_nm or em.voxel_size_nm if placement.scale else None
    labels = _Source.open(segmentation, replace(own, axes=own.axes or placement.axes), True, target_nm)
    if em.shape == labels.shape and not (own.voxel_size_nm or own.offset):
        return _create_congruent_volumes([em, labels], placement)
    image_nm = em.resolve_voxel_size(placement.voxel_size_nm, None, "--voxel-size")
    gray = em.create_volume(image_nm, placement.offset or em.get_offset(image_nm))
    if sorted(em.shape) == sorted(labels.shape) and em.shape != labels.shape and not (labels.array.axes or own.axes):
        raise InputError(f"{labels.name} has the image's sides in another order; give that with --segmentation-axes.")
    default_nm = image_nm if em.shape == labels.shape else None
    labels_nm = labels.resolve_voxel_size(own.voxel_size_nm, default_nm, "--segmentation-voxel-size")
    grid = Grid(float3(np.minimum(image_nm, labels_nm)))
    offset = own.offset or labels.get_offset(labels_nm)
    ids = labels.create_volume(labels_nm, offset)
    if offset is None:
        covering = ids.grid.cover(gray.box, gray.grid)
        if np.abs(np.subtract(covering.shape, labels.shape)).max() <= 1:
            ids = ids.moved(covering.start)
        elif not labels.array.is_centered:  # In OME-Zarr, no translation means the origin.
            raise InputError(
                f"{labels.name} covers another extent than the image and states no offset; "
                "give that, in its own voxels, with --segmentation-offset X,Y,Z."
            )
    ids = resample_labels(ids, grid)
    if offset is not None and own.offset is None:
        corner_nm = _align_corner_nm(labels, labels_nm, None if placement.offset else em, image_nm, grid)
        shift = _round_half_up((corner_nm - np.multiply(offset, labels_nm)) / grid.voxel_size_nm)
        ids = ids.moved(int3(np.add(ids.box.start, shift)))
    gray = resample_labels(gray, grid)
    if not (shared := gray.box.intersect(ids.box)).voxels:
        starts = " and ".join(_xyz(it.box.start) for it in (gray, ids))
        raise InputError(f"The image and the segmentation do not overlap: they start at {starts} (x,y,z).")
    return [replace(gray, box=shared), replace(ids, box=shared)]


def _align_corner_nm(
    labels: _Source, labels_nm: Float3, image: _Source | None, image_nm: Float3, grid: Grid
) -> np.ndarray:
    """Return the stated corner of `labels` in the project's coordinates, in which `image` starts on a whole voxel."""

    def is_on_grid(point_nm: np.ndarray) -> bool:
        voxels = point_nm / grid.voxel_size_nm
        return bool(np.allclose(voxels, voxels.round(), rtol=0, atol=_TOLERANCE_VOXELS))

    corner_nm = np.asarray(labels.get_corner(labels_nm)) * labels_nm
    center_nm = corner_nm + np.divide(labels_nm, 2)
    shares_convention = image is not None and image.array.is_centered == labels.array.is_centered
    if image and shares_convention:
        image_corner = image.get_corner(image_nm)
        image_corner = np.full(3, -0.5 * image.array.is_centered) if image_corner is None else image_corner
        corner_nm = corner_nm + (_round_half_up(image_corner) - image_corner) * image_nm
    # Many writers put the corner in a translation. That shows where the voxels would otherwise straddle the image's.
    is_consistent = is_on_grid(corner_nm) and (shares_convention or center_nm.any())
    return center_nm if labels.array.is_centered and not is_consistent and is_on_grid(center_nm) else corner_nm


def open_over(source: str, axes: str | None, grid: Grid, box: Box) -> Volume:
    """Integer labels that cover `box` of `grid`. One of just that shape is taken to lie on it, whatever its offset."""
    labels = _Source.open(source, Placement(axes), is_labels=True)
    size_nm = labels.voxel_size_nm or grid.voxel_size_nm
    # A class mask may be very coarse, but then has fewer voxels than the project.
    is_too_coarse = max(size_nm) > MAX_STATED_VOXEL_SIZE_NM and np.greater_equal(labels.shape, box.shape).all()
    if size_nm != grid.voxel_size_nm and (min(size_nm) < MIN_VOXEL_SIZE_NM or is_too_coarse):
        raise InputError(f"The voxel size of {labels.name}, {_xyz(size_nm)} nm, is implausible; check its unit.")
    volume = labels.create_volume(size_nm, labels.get_offset(size_nm))
    if volume.dtype.kind not in "ui":
        raise InputError(f"{labels.name} must hold integers, not {volume.dtype} values.")
    needed = volume.grid.cover(box, grid)
    if volume.box.shape == needed.shape:
        return volume.moved(needed.start)
    # A coarser volume may lack the last, partly filled, voxel.
    if volume.box.grow(int(volume.grid != grid)).intersect(needed) != needed:
        sizes = ("x".join(map(str, extent.shape[::-1])) for extent in (volume.box, needed))
        raise InputError("{}, of {} voxels, does not cover the project's {}.".format(labels.name, *sizes))
    return volume


def _get_axis_order(name: str, array: SourceArray, override: str | None) -> list[int]:
    """Return the indices of the array's z, y and x axes. All other axes must have length 1."""
    axes, shape = (override or array.axes or "zyx").lower(), array.shape
    if sorted(axis for axis in axes if axis in "xyz") != ["x", "y", "z"]:
        if override:
            raise InputError(f"The axes must name x, y and z once each, as in zyx, not {axes!r}.")
        raise InputError(
            f"{name} has the axes {axes} and the shape {shape}, but a 3-D volume with one channel is needed; "
            "if those axes are mislabeled, give the right ones with --axes, as in --axes zyx."
        )
    # Unnamed axes have length 1. The last axis is the likeliest, and then the first ones.
    singletons = [index % len(shape) for index in range(-1, len(shape) - 1) if shape[index] == 1]
    unnamed = singletons[: max(len(shape) - len(axes), 0)]
    named = [index for index in range(len(shape)) if index not in unnamed]
    if len(named) != len(axes) or any(shape[at] != 1 for at, it in zip(named, axes, strict=True) if it not in "xyz"):
        raise InputError(f"{name} has shape {shape}, but a 3-D volume with one channel is needed.")
    return [named[axes.index(axis)] for axis in "zyx"]
