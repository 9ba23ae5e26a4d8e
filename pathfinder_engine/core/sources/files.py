"""Volumes in one HDF5, NumPy or MRC file."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import h5py
import numpy as np

from pathfinder_engine.core.errors import InputError, SourceError
from pathfinder_engine.core.sources.attributes import Attributes, apply_attributes
from pathfinder_engine.core.sources.locations import local_path, open_file, parse_source
from pathfinder_engine.core.sources.stored import Scales, SourceArray

_IMOD_STAMP = 1146047817
_IMOD_SIGNED_BYTES, _IMOD_STANDARD_ORIGIN = 1, 4


def open_hdf5(source: str) -> Scales:
    """Open a dataset, or a group of the levels s0, s1 and so on."""
    import hdf5plugin  # noqa: F401  Registers Blosc, Zstandard and other filters.

    (location, _, name), file = parse_source(source), h5py.File(open_file(source), "r")
    node = file.get(name) if name else None
    if isinstance(node, h5py.Dataset):
        return {str(name): partial(_open_dataset, source, file, str(name))}
    if levels := sorted(int(key[1:]) for key in node or () if re.fullmatch(r"s(0|[1-9]\d*)", key)):
        return {f"s{level}": partial(_open_dataset, source, file, f"{name}/s{level}") for level in levels}
    names: list[str] = []
    file.visititems(lambda key, item: names.append(f"/{key}") if getattr(item, "ndim", 0) >= 3 else None)
    problem = f"has no array {name}" if name else f"needs an array's name, as in {Path(location).name}:/name"
    if name and isinstance(link := file.get(name, getlink=True), h5py.ExternalLink):
        problem = f"links {name} to {link.filename}:{link.path}, which is missing"
    raise InputError(f"{location} {problem}; its volumes are {', '.join(names[:12]) or 'none'}.")


def _open_dataset(source: str, file: h5py.File, name: str) -> SourceArray:
    path = PurePosixPath("/", name)
    dataset, paths = file[str(path)], [path, *path.parents]
    _check_virtual_sources(dataset, local_path(source) is not None)
    _check_external_storage(dataset)
    lineage = [_read_attributes(file[str(it)]) for it in paths]
    for key in ("voxel_size", "voxel_offset", "global_offset"):  # chunkflow stores these as sibling datasets.
        if getattr(sibling := file.get(str(path.parent / key)), "shape", None) in ((3,), (dataset.ndim,)):
            lineage[1].setdefault(key, sibling[()].tolist())
    array = SourceArray.from_array(dataset)
    # BigDataViewer stores uint16 as int16, unless the setup's group names the type.
    if (setup := re.fullmatch(r"/t\d+(/s\d+)/\d+/cells", str(path))) and setup[1] in file:
        stated_dtype = np.dtype(_read_attributes(file[setup[1]]).get("dataType", "uint16"))
        if dataset.dtype.kind == "i" and stated_dtype.kind == "u" and stated_dtype.itemsize == dataset.dtype.itemsize:
            array = SourceArray(dataset.shape, stated_dtype, lambda slices: dataset[slices].astype(stated_dtype))
    return apply_attributes(array, [it.name for it in paths], lineage, is_n5=False)


def _read_attributes(node: h5py.HLObject) -> Attributes:
    """Return the attributes as JSON would hold them: lists for arrays, and str for bytes."""

    def convert_attribute(value: Any) -> Any:
        value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if isinstance(value, list):
            return [convert_attribute(item) for item in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {key: convert_attribute(value) for key, value in node.attrs.items() if not isinstance(value, h5py.Empty)}


def _check_virtual_sources(dataset: h5py.Dataset, is_local: bool) -> None:
    """Raise if a virtual dataset maps a file or dataset that is missing, which HDF5 would read as the fill value."""
    mappings = dataset.virtual_sources() if dataset.is_virtual else []
    for file_name, name in sorted({(it.file_name, it.dset_name) for it in mappings}):
        file = dataset.file
        if file_name != ".":
            if not is_local:
                raise SourceError(f"it is a virtual dataset, whose file {file_name} cannot be read over a network")
            # HDF5's own search order.
            origin, path = Path(file.filename).parent, Path(file_name)
            prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(origin)).split(os.pathsep)
            relative_path = path.name if path.is_absolute() else str(path)
            candidates = [Path(it, relative_path) for it in (*filter(None, prefixes), str(origin), ".")]
            found = next((it for it in [path] * path.is_absolute() + candidates if it.is_file()), None)
            file = h5py.File(found, "r") if found else {}
        if not isinstance(part := file.get(name), h5py.Dataset):
            raise SourceError(f"its virtual dataset needs {file_name}:{name}, which is missing")
        _check_virtual_sources(part, is_local)


def _check_external_storage(dataset: h5py.Dataset) -> None:
    """Raise if a raw file that holds the dataset is too short. HDF5 would read the rest as zeros."""
    remaining_bytes = dataset.nbytes
    for name, offset, size in dataset.external or ():
        path = Path(os.fsdecode(dataset.id.get_access_plist().get_efile_prefix()), name)
        if remaining_bytes > 0 and path.is_file() and path.stat().st_size < offset + min(size, remaining_bytes):
            raise SourceError(f"its external file {name} is truncated")
        remaining_bytes -= size


def open_npy(source: str) -> SourceArray:
    if isinstance(file := open_file(source), Path):
        return SourceArray.from_array(np.load(file, mmap_mode="r"))
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    return open_raw_array(file, file.tell(), shape, dtype, is_fortran)


def open_npz(source: str) -> SourceArray:
    """Load the named member, the only one, or the `segmentation` of Google's FFN, whose file name is its corner."""
    location, _, name = parse_source(source)
    with np.load(open_file(source)) as archive:
        name = name.strip("/") if name else archive.files[0] if len(archive.files) == 1 else "segmentation"
        if name not in archive.files:
            raise InputError(f"{location} holds {', '.join(archive.files)}; name one, as in file.npz:/name.")
        array = SourceArray.from_array(archive[name])
    corner = re.fullmatch(r"seg-(\d+)_(\d+)_(\d+)", Path(location).stem)
    offset = [int(number) for number in corner.groups()[::-1]] if corner else []
    return replace(array, offset=offset if any(offset) else None)


def open_mrc(source: str) -> SourceArray:
    """Open an MRC2014 file, with IMOD's flags for unsigned bytes and for the origin's sign."""
    from mrcfile.dtypes import HEADER_DTYPE
    from mrcfile.utils import byte_order_from_machine_stamp, data_dtype_from_header

    file = open_file(source)
    content = np.fromfile(file, np.uint8, 1024).tobytes() if isinstance(file, Path) else file.read(1024)
    if content[208:211] != b"MAP":
        raise SourceError("it has no MRC2014 header")
    header_dtype = HEADER_DTYPE.newbyteorder(byte_order_from_machine_stamp(content[212:216]))
    header = np.rec.array(content, header_dtype, shape=())
    stamp, flags = np.frombuffer(content, header.nx.dtype, count=2, offset=152)
    dtype, origin = data_dtype_from_header(header), np.array(header.origin.tolist())
    if stamp == _IMOD_STAMP:
        dtype = np.dtype(np.uint8) if dtype == np.int8 and not flags & _IMOD_SIGNED_BYTES else dtype
        origin = origin if flags & _IMOD_STANDARD_ORIGIN else -origin
    order = [int(header[key]) - 1 for key in ("maps", "mapr", "mapc")]  # The x,y,z index of each array axis.
    if sorted(order) != [0, 1, 2]:
        order = [2, 1, 0]
    size_angstrom = np.divide(header.cella.tolist(), np.maximum([header.mx, header.my, header.mz], 1))[order]
    starts = [int(header[key]) for key in ("nzstart", "nystart", "nxstart")]
    offset = origin[order] / size_angstrom if origin.any() and size_angstrom.all() else np.array(starts)
    shape = int(header.nz), int(header.ny), int(header.nx)
    return replace(
        open_raw_array(file, header.nbytes + int(header.nsymbt), shape, dtype),
        axes="".join("xyz"[axis] for axis in order),
        # Writers that know no voxel size state 0 or 1 angstrom.
        voxel_size_nm=None if (size_angstrom == 1).all() else size_angstrom / 10,
        offset=offset if offset.any() else None,
    )


def open_raw_array(
    file: Path | IO[bytes], start: int, shape: tuple[int, ...], dtype: np.dtype, is_fortran: bool = False
) -> SourceArray:
    """Open uncompressed voxels at byte `start`. A remote read fetches the requested rows of each requested plane."""
    size = file.stat().st_size if isinstance(file, Path) else file.seek(0, os.SEEK_END)
    if size < (expected_size := start + int(np.prod(shape)) * dtype.itemsize):
        raise SourceError(f"it is truncated to {size:,} of {expected_size:,} bytes")
    if isinstance(file, Path):
        return SourceArray.from_array(np.memmap(file, dtype, "r", start, shape, "F" if is_fortran else "C"))
    step = -1 if is_fortran else 1
    *planes, height, width = shape[::step]

    def read(slices: tuple[slice, ...]) -> np.ndarray:
        *outer, rows, columns = slices[::step]
        voxels = np.empty([part.stop - part.start for part in slices[::step]], dtype)
        row_count = rows.stop - rows.start
        for index in np.ndindex(voxels.shape[:-2]):
            plane = int(np.ravel_multi_index([at + part.start for at, part in zip(index, outer, strict=True)], planes))
            file.seek(start + (plane * height + rows.start) * width * dtype.itemsize)
            content = file.read(row_count * width * dtype.itemsize)
            voxels[index] = np.frombuffer(content, dtype).reshape(row_count, width)[:, columns]
        return voxels.T if is_fortran else voxels

    return SourceArray(shape, dtype, read)
