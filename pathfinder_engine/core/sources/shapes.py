"""Copies the meshes and skeletons that come with a precomputed segmentation, as far as they lie in the dataset."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.sources.formats import is_single_file, translate_source_errors
from pathfinder_engine.core.sources.locations import KeyValueStore, get_gcs_url, get_s3_endpoint
from pathfinder_engine.core.sources.precomputed import read_info
from pathfinder_engine.core.swc import Tracing
from pathfinder_engine.core.table import Table
from pathfinder_engine.core.tiled_shapes import GIVEN_FOLDER, WORKING_GRID, GivenShapes
from pathfinder_engine.core.volume import finest_needed

BATCH = 500
THREADS = 8
LONGEST_EDGE_NM = 100.0
SLACK_NM = 200.0


def copy_shapes(source: str, dataset: Dataset, progress: Progress) -> None:
    """Any that is absent, unreadable or not where its supervoxel is will be made from the voxels."""
    if is_single_file(source):
        return
    with translate_source_errors(source, "read"):
        store, info = read_info(KeyValueStore.from_source(source))
    if store.query:  # CloudVolume cannot add a signature to its requests.
        return
    kinds = {"meshes": (info.get("mesh"), _mesh), "skeletons": (info.get("skeletons"), _skeleton)}
    for kind, (subfolder, fetch) in kinds.items():
        if subfolder:
            from cloudvolume import CloudVolume  # Slow to import.

            with translate_source_errors(source, "asked for its shapes (--no-shapes leaves them out)"):
                volume = CloudVolume(f"precomputed://{_get_public_url(store.url)}", progress=False, use_https=True)
            batches = _batches(partial(fetch, volume, dataset), dataset, partial(progress, f"Copying the {kind}"))
            GivenShapes(dataset.folder / GIVEN_FOLDER / kind).store(batches)


def _get_public_url(url: str) -> str:
    """Return `url` on the server from which the voxels came. CloudVolume ignores endpoints in the environment."""
    if url.startswith("s3://") and (endpoint := get_s3_endpoint()):
        return f"{endpoint.rstrip('/')}/{url.removeprefix('s3://')}"
    return get_gcs_url(url) if url.startswith("gs://") else url


def _batches(
    fetch: Callable[[int], Table | None], dataset: Dataset, progress: Callable[[int, int], None]
) -> Iterator[dict[int, Table]]:
    def fetched(supervoxel: int) -> Table | None:
        try:
            return fetch(supervoxel)
        except Exception:  # Each kind of store has its own error for a shape that it lacks.
            return None

    ids = dataset.index.ids
    with ThreadPoolExecutor(THREADS) as threads:
        for first in range(0, len(ids), BATCH):
            batch = ids[first : first + BATCH].tolist()
            yield {it: shape for it, shape in zip(batch, threads.map(fetched, batch), strict=True) if shape}
            progress(first + len(batch), len(ids))


def _within(
    dataset: Dataset, supervoxel: int, points_nm: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points of the faces or edges that lie round this supervoxel, and those cells renumbered."""
    index, row = dataset.index, dataset.index.row(supervoxel)
    low_nm, high_nm = dataset.grid.corner_nm(index.start[row]), dataset.grid.corner_nm(index.stop[row])
    is_near = ((points_nm >= low_nm - SLACK_NM) & (points_nm <= high_nm + SLACK_NM)).all(axis=1)
    kept, renumbered = np.unique(cells[is_near[cells].all(axis=1)], return_inverse=True)
    return kept, renumbered.reshape(-1, cells.shape[1])


def _mesh(volume: Any, dataset: Dataset, supervoxel: int) -> Table | None:
    mesh = volume.mesh.get(supervoxel)
    mesh = mesh[supervoxel] if isinstance(mesh, dict) else mesh
    kept, faces = _within(dataset, supervoxel, mesh.vertices[:, ::-1], mesh.faces)
    return (
        {"vertices_xyz": mesh.vertices[kept].astype(np.float32), "faces": faces.astype(np.uint32)}
        if len(kept)
        else None
    )


def _skeleton(volume: Any, dataset: Dataset, supervoxel: int) -> Table | None:
    given, labels = volume.skeleton.get(supervoxel), finest_needed(dataset.segmentation, WORKING_GRID)
    radii_nm = np.maximum(getattr(given, "radius", np.zeros(len(given.vertices))), 0)
    coarse = Tracing(
        "", given.vertices[:, ::-1].astype(float), radii_nm, np.zeros(len(radii_nm)), given.edges.astype(int)
    )
    fine = coarse.subdivided(LONGEST_EDGE_NM)
    # kimimaro puts a node on its voxel's corner.
    voxels = labels.grid.voxel_at(fine.nodes_nm + 0.01)
    kept, edges = _within(
        dataset, supervoxel, fine.nodes_nm, fine.edges[labels.box.contains(voxels)[fine.edges].all(axis=1)]
    )
    shape = {"voxels": voxels[kept].astype(np.int32), "edges": edges.astype(np.int32)}
    return shape | {"radii_nm": fine.radii_nm[kept].astype(np.float32)} if len(kept) else None
