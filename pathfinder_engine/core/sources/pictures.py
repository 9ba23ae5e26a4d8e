"""Volumes in a multi-page TIFF, or in a directory of TIFF or PNG slices."""

import io
import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import PngImagePlugin

from pathfinder_engine.core.errors import InputError, SourceError
from pathfinder_engine.core.sources.files import open_raw_array
from pathfinder_engine.core.sources.locations import KeyValueStore, open_file
from pathfinder_engine.core.sources.stored import SourceArray, get_nm_per_unit

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
# More than an imported block is deep, so that each section is decoded once. They are cached on disk.
SECTION_CACHE_SIZE = 72
# tifffile labels the first axis of any stack as channels unless it is told otherwise. More than this are sections.
MAX_CHANNEL_COUNT = 4
_RGB_WEIGHTS = np.array([2**16, 2**8, 1], np.uint32)


def open_tiff(source: str, is_labels: bool) -> SourceArray:
    """Open a stack of one series, or of several that were appended section by section or in slabs."""
    tiff = tifffile.TiffFile(file := open_file(source))
    all_series = [series for series in tiff.series if not series.keyframe.is_reduced] or tiff.series
    _check_tiff_is_complete(tiff, all_series)
    if len(all_series) > 1 and tiff.is_ome:
        raise SourceError(f"it holds {len(all_series)} OME images, but one is needed")
    series, page = all_series[0], all_series[0].keyframe
    axes = [_get_tiff_axes(it) for it in all_series]
    # In concatenated files, the first one's metadata describes only its own pages.
    is_one_series = len(all_series) == 1 and len(tiff.pages) <= series.size // page.size
    if is_one_series and series.dataoffset is not None and page.samplesperpixel == 1:
        shape = (series.size // page.size * page.imagedepth, page.imagelength, page.imagewidth)
        raw = open_raw_array(file, series.dataoffset, shape, series.dtype.newbyteorder(tiff.byteorder))
        array = replace(raw, read=lambda slices: _apply_photometry(raw.read(slices), page, is_labels))
    else:
        # tifffile groups pages into series by their encoding, so only the file's own order is that of the sections.
        pages: list[Any] = list(series) if is_one_series else [it for it in _read_pages(tiff) if not it.is_reduced]
        if sum(it.keyframe.size for it in pages) < sum(it.size for it in all_series):
            raise SourceError("it has fewer pages than its metadata describes")
        sections = [(it, index) for it in pages for index in range(_count_planes(it.keyframe))]

        def decode(z: int) -> np.ndarray:
            return np.asarray(_decode_page(sections[z][0], is_labels)[sections[z][1]])

        array = _stack_sections(len(sections), decode, lambda z: f"Section {z + 1} of the TIFF", is_labels)
    voxel_size_nm, offset = _get_tiff_geometry(tiff)
    array = replace(array, axes=next((it for it in axes if it != "cyx"), "cyx"))
    order = ["zyx".index(axis) for axis in (array.axes or "zyx").replace("c", "z")]
    return replace(array, voxel_size_nm=voxel_size_nm[order], offset=offset[order] if offset.any() else None)


def _read_pages(tiff: tifffile.TiffFile) -> list[Any]:
    """Return every page with its own tags. tifffile otherwise lets a page share those of an earlier one."""
    return [page.aspage() for page in tiff.pages]


def _check_tiff_is_complete(tiff: tifffile.TiffFile, all_series: list[tifffile.TiffPageSeries]) -> None:
    """Raise for lost pages, which tifffile only logs, and then omits or fills with zeros."""
    section_count = sum(it.size // it.keyframe.size for it in all_series)
    if section_count < (expected_count := (tiff.imagej_metadata or {}).get("images", 0)):
        raise SourceError(f"it is truncated to {section_count} of {expected_count} sections")
    if tiff.is_ome and any(page is None for series in all_series for page in series):
        raise SourceError("some of the sections that its OME metadata lists are missing")
    if not (tiff.is_imagej or tiff.is_ome):  # The last page must not point to another.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise SourceError(f"it is truncated after page {len(tiff.pages)}")


def _get_tiff_axes(series: tifffile.TiffPageSeries) -> str | None:
    """Return the axes of the stacked planes: "cyx" for channels, and None unless the file names them."""
    axes, shape = series.axes, series.shape
    if axes.endswith("S"):  # Interleaved color, which `_stack_sections` converts or refuses.
        axes, shape = axes[:-1], shape[:-1]
    long_axes = [(axis, side) for axis, side in zip(axes, shape, strict=True) if side > 1]
    if len(long_axes) > 3:
        raise SourceError(f"it has the axes {series.axes} and the shape {series.shape}, but one channel is needed")
    if any(axis in "CS" and side <= MAX_CHANNEL_COUNT for axis, side in long_axes):
        return "cyx"
    spatial_axes = "".join(axis for axis in axes if axis in "XYZ").lower()
    return spatial_axes if sorted(spatial_axes) == ["x", "y", "z"] else None


def _count_planes(page: tifffile.TiffPage) -> int:
    return page.shaped[0] * page.shaped[1]


def _is_inverted(page: tifffile.TiffPage) -> bool:
    """Return whether viewers show 0 as white, by MinIsWhite or by a descending gray palette."""
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and (palette := page.colormap) is not None:
        return bool((palette == palette[0]).all() and palette[0, 0] > palette[0, -1])
    return page.photometric == tifffile.PHOTOMETRIC.MINISWHITE


def _decode_page(page: Any, is_labels: bool) -> np.ndarray:
    """Return the page as (plane, y, x, sample), with gray levels as viewers show them."""
    return _apply_photometry(page.asarray().reshape(-1, *page.keyframe.shaped[2:]), page.keyframe, is_labels)


def _apply_photometry(pixels: np.ndarray, header: tifffile.TiffPage, is_labels: bool) -> np.ndarray:
    if is_labels or not _is_inverted(header):
        return pixels
    if pixels.dtype.kind != "u":
        raise SourceError(f"it is inverted (MinIsWhite), which is defined for unsigned integers, not {pixels.dtype}")
    return np.asarray(pixels.dtype.type(2**header.bitspersample - 1) - pixels)


def _get_tiff_geometry(tiff: tifffile.TiffFile) -> tuple[np.ndarray, np.ndarray]:
    """Return the z,y,x voxel size in nm (NaN if unstated) and offset in voxels, from OME or ImageJ metadata."""
    if tiff.ome_metadata:
        pixels = np.ravel(tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"])[0]["Pixels"]

        def get_lengths_nm(element: dict[str, Any], prefix: str, default_unit: str) -> np.ndarray:
            units = [element.get(f"{prefix}{axis}Unit", default_unit) for axis in "ZYX"]
            return np.array([element.get(prefix + axis, np.nan) for axis in "ZYX"], float) * get_nm_per_unit(units)

        size_nm = get_lengths_nm(pixels, "PhysicalSize", "µm")
        position_nm = get_lengths_nm(np.ravel(pixels.get("Plane", {}))[0], "Position", "reference frame")
        return size_nm, np.nan_to_num(position_nm / np.where(size_nm > 0, size_nm, np.nan))
    metadata, page = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0], tiff.pages.first
    units = [metadata.get(key, metadata.get("unit")) for key in ("zunit", "yunit", "unit")]
    if page.resolutionunit == tifffile.RESUNIT.CENTIMETER:
        units[1:] = "cm", "cm"
    sizes = [metadata.get("spacing", np.nan), *(1 / count if count else np.nan for count in page.resolution[::-1])]
    # ImageJ's origin is the pixel at which its coordinates are 0.
    return np.array(sizes, float) * get_nm_per_unit(units), -np.array([metadata.get(f"{it}origin", 0) for it in "zyx"])


def open_slices(source: str, store: KeyValueStore, is_labels: bool) -> SourceArray | None:
    """Stack the slices in `store` by the number in their names. Return None if there are none."""
    if store.url.startswith("http"):  # A web server cannot list a directory.
        return None
    listed = (key.decode() for key in store.kvstore.list().result())
    names = [it for it in listed if re.fullmatch(r"[^./][^/]*\.(tiff?|png)", it, re.IGNORECASE)]
    if not names:
        return None
    names = _in_order(names, source)

    def decode(z: int) -> np.ndarray:
        if (result := store.kvstore.read(names[z]).result()).state != "value":
            raise SourceError(f"{names[z]} has disappeared")
        try:
            return (_decode_png if names[z].lower().endswith(".png") else _decode_tiff)(result.value, is_labels)
        except Exception as error:  # Each codec has its own exception type.
            raise SourceError(f"its slice {names[z]} is unreadable ({error})") from error

    return _stack_sections(len(names), decode, lambda z: f"{source}/{names[z]}", is_labels)


def _decode_tiff(content: bytes, is_labels: bool) -> np.ndarray:
    """Return one slice as (y, x, sample)."""
    series = tifffile.TiffFile(io.BytesIO(content)).series[0]
    if series.size > series.keyframe.size or series.keyframe.imagedepth > 1:
        raise ValueError(f"it has the shape {series.shape}, but a slice must be one section")
    return np.concatenate(_decode_page(series.keyframe, is_labels), axis=-1)


def _decode_png(content: bytes, is_labels: bool) -> np.ndarray:
    """Return one slice as (y, x, sample). The IDs of a label image with a palette are its indices."""
    image = PngImagePlugin.PngImageFile(io.BytesIO(content))
    return np.atleast_3d(np.asarray(image) if is_labels and image.mode == "P" else imagecodecs.png_decode(content))


def _in_order(names: list[str], source: str) -> list[str]:
    """The names must differ in one number, which rises evenly: a gap would shift every section after it."""
    parts = {name: re.split(r"(\d+)", Path(name).stem.casefold()) for name in names}
    if len({tuple(own[::2]) for own in parts.values()}) > 1:
        odd = next(name for name in names if parts[name][::2] != parts[names[0]][::2])
        raise InputError(
            f"{source} holds pictures of several series, such as {names[0]} and {odd}; keep only the slices."
        )
    numbers = np.array([[int(digits) for digits in parts[name][1::2]] for name in names], object)
    varying = [column for column in numbers.T if len({*column}) > 1]
    if len(names) == 1:
        return names
    if len(varying) != 1 or len({*varying[0]}) < len(names):
        raise InputError(f"The names of the slices in {source} must differ in one number, which gives their order.")
    order = np.argsort(varying[0])
    steps = np.diff(varying[0][order])
    if (gaps := np.flatnonzero(steps != steps.min())).size:
        before, after = (names[order[gaps[0] + it]] for it in (0, 1))
        raise InputError(
            f"{source} lacks a slice between {before} and {after}; put a copy of one of them in its place."
        )
    return [names[row] for row in order]


def _stack_sections(
    depth: int, decode: Callable[[int], np.ndarray], get_name: Callable[[int], str], is_labels: bool
) -> SourceArray:
    """Stack (y, x, sample) sections. Gray saved as color has one value; labels in color are VAST's 24-bit IDs."""

    def is_color(pixels: np.ndarray) -> bool:
        return pixels.shape[2] > 2 and bool((pixels[..., 1:3] != pixels[..., :1]).any())

    first = decode(0)
    is_rgb = first.shape[2] in (3, 4) and first.dtype == np.uint8
    has_packed_ids = is_labels and is_rgb and any(is_color(decode(z)) for z in range(depth))
    dtype = np.dtype(np.uint32) if has_packed_ids else first.dtype

    @lru_cache(SECTION_CACHE_SIZE)
    def load_section(z: int) -> Any:
        pixels = decode(z)
        if (pixels.shape[:2], pixels.dtype) != (first.shape[:2], first.dtype):
            raise InputError(f"{get_name(z)} differs from {get_name(0)} in its size or its bit depth.")
        if has_packed_ids:
            section = (pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., [0, 0, 0]]) @ _RGB_WEIGHTS
        elif is_color(pixels) or pixels.shape[2] > MAX_CHANNEL_COUNT:
            raise InputError(f"{get_name(z)} is in color, with {pixels.shape[2]} channels, but one channel is needed.")
        else:
            section = pixels[..., 0]
        with tempfile.TemporaryFile() as file:
            section.tofile(file)
            file.flush()
            return np.memmap(file, dtype, "r", shape=section.shape)

    def read(slices: tuple[slice, ...]) -> np.ndarray:
        return np.stack([load_section(z)[slices[1:]] for z in range(depth)[slices[0]]])

    return SourceArray((depth, *first.shape[:2]), dtype, read)
