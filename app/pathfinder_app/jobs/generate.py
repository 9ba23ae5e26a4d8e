"""Writes generated tissue as an HDF5 file that `init`, `train` and `evaluate` read."""

from pathlib import Path

import h5py
import numpy as np

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.files import atomic_path
from pathfinder_engine.core.geometry import Float3, int3
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.synthetic.space import GRID
from pathfinder_engine.synthetic.tissue import generate_tissue

SMALLEST_SIDE_NM = 900
# The block is made in memory, at about 40 bytes for each voxel.
MOST_VOXELS = 10**9


def write_tissue(path: Path, size_nm: Float3, seed: int, overwrite: bool, progress: Progress) -> None:
    shape = np.round(np.divide(size_nm, GRID.voxel_size_nm))
    if min(size_nm) < SMALLEST_SIDE_NM or shape.prod() > MOST_VOXELS:
        most_um3 = MOST_VOXELS * GRID.voxel_volume_nm3 / 1e9
        raise InputError(
            f"Each side must be {SMALLEST_SIDE_NM / 1000} µm or more, and the block {most_um3:,.0f} µm³ at most."
        )
    if path.suffix.lower() not in (".h5", ".hdf5") or path.is_dir():
        raise InputError(f"{path} must name an .h5 file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; add --overwrite to replace it.")
    progress("Generating tissue", 0, 1)
    tissue = generate_tissue(int3(shape), seed, whole_cells=True)
    arrays = {"raw": tissue.image, "labels": tissue.neurons, "fragments": tissue.supervoxels, "classes": tissue.classes}
    with atomic_path(path) as draft, h5py.File(draft, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="lzf").attrs["resolution"] = GRID.voxel_size_nm
    progress("Generating tissue", 1, 1)
