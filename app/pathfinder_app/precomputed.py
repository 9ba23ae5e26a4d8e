"""Neuroglancer's precomputed format, in which the viewer is served and volumes are exported. Its order is x,y,z."""

from typing import Any

import numpy as np
import tensorstore as ts

from pathfinder_engine.core.geometry import Box, Grid
from pathfinder_engine.core.manifest import Manifest
from pathfinder_engine.core.swc import Tracing

_LABEL_ENCODING = {"encoding": "compressed_segmentation", "compressed_segmentation_block_size": [8, 8, 8]}


def scale_metadata(grid: Grid, box: Box, is_labels: bool) -> dict[str, Any]:
    geometry = {"resolution": grid.voxel_size_nm[::-1], "size": box.shape[::-1], "voxel_offset": box.start[::-1]}
    return geometry | (_LABEL_ENCODING if is_labels else {"encoding": "raw"})


def volume_info(manifest: Manifest, is_labels: bool) -> dict[str, Any]:
    scales = [
        scale_metadata(level.grid, level.box, is_labels)
        | {"key": str(number), "chunk_sizes": [level.chunk_shape[::-1]]}
        for number, level in enumerate(manifest.levels)
    ]
    return {
        "@type": "neuroglancer_multiscale_volume",
        "type": "segmentation" if is_labels else "image",
        "data_type": "uint64" if is_labels else manifest.image_dtype,
        "num_channels": 1,
        "scales": scales,
    }


def encode_labels(labels: np.ndarray) -> bytes:
    """One z,y,x chunk as compressed_segmentation."""
    shape_xyz = labels.shape[::-1]
    spec = {
        "driver": "neuroglancer_precomputed",
        "kvstore": "memory://",
        "multiscale_metadata": {"type": "segmentation", "data_type": "uint64", "num_channels": 1},
        "scale_metadata": {"key": "s", "size": shape_xyz, "chunk_size": shape_xyz, **_LABEL_ENCODING},
        "store_data_equal_to_fill_value": True,
    }
    store = ts.open(spec, create=True).result()
    store[..., 0].write(labels.T).result()
    assert store.kvstore is not None
    return store.kvstore.read("s/" + "_".join(f"0-{side}" for side in shape_xyz)).result().value


def encode_mesh(vertices_xyz: np.ndarray, faces: np.ndarray) -> bytes:
    """One fragment of a legacy single-resolution mesh."""
    return (
        len(vertices_xyz).to_bytes(4, "little") + vertices_xyz.astype("<f4").tobytes() + faces.astype("<u4").tobytes()
    )


def encode_skeleton(tree: Tracing) -> bytes:
    """With the radius as its one attribute."""
    counts = np.array([len(tree.nodes_nm), len(tree.edges)], "<u4")
    arrays = (counts, tree.nodes_nm[:, ::-1].astype("<f4"), tree.edges.astype("<u4"), tree.radii_nm.astype("<f4"))
    return b"".join(array.tobytes() for array in arrays)
