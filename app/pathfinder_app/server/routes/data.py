"""The image, the supervoxels and the neurons' meshes, as precomputed sources for Neuroglancer."""

import gzip
import re
from typing import Any

from fastapi import APIRouter, Depends, Response

from pathfinder_app.api.values import Id
from pathfinder_app.precomputed import encode_labels, volume_info
from pathfinder_app.server.services import Shared
from pathfinder_engine.core.errors import NotFoundError
from pathfinder_engine.core.geometry import Box

_CHUNK_NAME = re.compile("_".join([r"(-?\d{1,10})-(-?\d{1,10})"] * 3))
_FOR_EVER = {"Cache-Control": "private, max-age=31536000, immutable"}
_BYTES = "application/octet-stream"


async def _this_import(services: Shared, version: str) -> None:
    if version != services.project.manifest.version:
        raise NotFoundError("That data belongs to another project; reload the page.")


router = APIRouter(prefix="/data/{version}", dependencies=[Depends(_this_import)])


@router.get("/meshes/info")
async def mesh_info() -> dict[str, str]:
    return {"@type": "neuroglancer_legacy_mesh"}


@router.get("/meshes/{mesh_id}:0")
async def mesh_manifest(mesh_id: Id) -> dict[str, list[str]]:
    return {"fragments": [f"{mesh_id}.mesh"]}


@router.get("/meshes/{mesh_id}.mesh")
def mesh(services: Shared, mesh_id: Id) -> Response:
    """The mesh whose `mesh_id` came with a neuron."""
    return Response(services.meshes.fragment(mesh_id), headers=_FOR_EVER, media_type=_BYTES)


@router.get("/{layer}/info")
async def info(services: Shared, layer: str) -> dict[str, Any]:
    """The layer is `image`, or the `segmentation` that came with the progress, the surroundings or a preview."""
    dataset = services.project.dataset if layer == "image" else services.overlays.dataset(layer)
    return volume_info(dataset.manifest, layer != "image")


@router.get("/{layer}/{level}/{name}")
def chunk(services: Shared, layer: str, level: int, name: str) -> Response:
    levels, bounds = services.project.manifest.levels, _CHUNK_NAME.fullmatch(name)
    if not bounds or not 0 <= level < len(levels):
        raise NotFoundError("There is no such chunk.")
    x0, x1, y0, y1, z0, z1 = map(int, bounds.groups())
    box = next(levels[level].box.tiles(levels[level].chunk_shape, Box.of_shape((1, 1, 1), (z0, y0, x0))), None)
    if box is None or (box.start, box.stop) != ((z0, y0, x0), (z1, y1, x1)):
        raise NotFoundError("There is no such chunk.")
    if layer == "image":
        return Response(services.project.dataset.image[level].read(box).tobytes(), headers=_FOR_EVER, media_type=_BYTES)
    labels = services.overlays.dataset(layer).segmentation[level].read(box)
    encoded = gzip.compress(encode_labels(labels), compresslevel=1)
    return Response(encoded, headers=_FOR_EVER | {"Content-Encoding": "gzip"}, media_type=_BYTES)
