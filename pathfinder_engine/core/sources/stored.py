"""A source array in its file's own axis order, with the geometry that the file states."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

NM_PER_UNIT = {
    **dict.fromkeys(("å", "angstrom", "ångström"), 0.1),
    **dict.fromkeys(("pm", "picometer", "picometre"), 1e-3),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1.0),
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1e3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e6),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e7),
    **dict.fromkeys(("m", "meter", "metre"), 1e9),
}
_AXIS_LETTERS = {"x": "x", "y": "y", "z": "z", "width": "x", "height": "y", "depth": "z", "c": "c", "channel": "c"}


@dataclass(frozen=True)
class SourceArray:
    """An array as stored. Each vector has one value per axis or per spatial axis, in array order, or one for all.

    Attributes:
        read: Returns the voxels for one slice per axis.
        axes: One letter per axis, if the file names them.
        voxel_size_nm: NaN on an axis whose unit is not a length.
        offset: The first voxel's corner, in voxels, which need not be whole.
        offset_nm: The same in nm, for a file that states no voxel size.
        is_centered: Whether the format locates voxels by their centers. `offset` is the corner even so.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple[slice, ...]], np.ndarray]
    axes: str | None = None
    voxel_size_nm: Sequence[float] | np.ndarray | None = None
    offset: Sequence[float] | np.ndarray | None = None
    offset_nm: Sequence[float] | np.ndarray | None = None
    is_centered: bool = False

    @classmethod
    def from_array(cls, array: Any) -> "SourceArray":
        return cls(array.shape, array.dtype, array.__getitem__)


# A source's scales by name, finest first. A function returns None if its scale is listed but was never created.
Scales = dict[str, Callable[[], SourceArray | None]]


def get_nm_per_unit(units: Any) -> np.ndarray:
    """Return the length in nm of one unit name or of each in a list, and NaN for a name that is not a length."""
    return np.array([NM_PER_UNIT.get(str(unit).strip().lower().removesuffix("s"), np.nan) for unit in np.ravel(units)])


def parse_axis_names(names: Iterable[Any]) -> str | None:
    """Return one letter per axis, with "." for an unknown name, or None unless `names` identifies x and y.

    Without a z axis, a single unknown axis, such as "section", is z.
    """
    axes = "".join(_AXIS_LETTERS.get(str(name).strip(" ^").lower(), ".") for name in names)
    if "z" not in axes and axes.count(".") == 1:
        axes = axes.replace(".", "z")
    return axes if "x" in axes and "y" in axes else None
