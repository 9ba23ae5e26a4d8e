"""Each neuron's skeleton or mesh, in the formats that other tools read."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import zmesh

from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_engine.core.blocks import fill
from pathfinder_engine.core.meshes import Meshes
from pathfinder_engine.core.neuron_skeletons import neuron_tree
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.skeletons import Skeletons
from pathfinder_engine.core.swc import Tracing
from pathfinder_engine.core.tiled_shapes import TiledShapes


def _neurons(snapshot: Snapshot, uncut: TiledShapes, step: str, progress: Progress) -> Iterator[tuple[int, list[int]]]:
    """For all neurons, making whole tiles is far quicker than making each supervoxel's share."""
    if not snapshot.chosen:
        fill(uncut.store, uncut.compute_tile, step, progress)
    for done, neuron in enumerate(snapshot.neurons(), 1):
        yield neuron
        progress(f"Writing the {step.lower()}", done, len(snapshot.neuron_ids))


def trees(snapshot: Snapshot, progress: Progress) -> Iterator[Tracing]:
    today, uncut = (Skeletons(it, snapshot.config.skeletons) for it in (snapshot.dataset, snapshot.project.dataset))
    for neuron, members in _neurons(snapshot, uncut, "Skeletons", progress):
        yield neuron_tree(str(neuron), today.of(members), snapshot.graph.links_among(members))


def surfaces(snapshot: Snapshot, progress: Progress) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each neuron's ID, vertices and faces."""
    today, uncut = (Meshes(it, snapshot.config.meshes) for it in (snapshot.dataset, snapshot.project.dataset))
    return ((neuron, *today.joined(members)) for neuron, members in _neurons(snapshot, uncut, "Meshes", progress))


def write_swc(folder: Path, snapshot: Snapshot, progress: Progress) -> int:
    folder.mkdir()
    for tree in trees(snapshot, progress):
        numbers, parents = np.arange(len(tree.types)) + 1, np.r_[-1, tree.edges[:, 1] + 1]
        rows = np.column_stack([numbers, tree.types, tree.nodes_nm[:, ::-1] / 1000, tree.radii_nm / 1000, parents])
        header = f"Neuron {tree.name}, in micrometres\nid type x y z radius parent"
        np.savetxt(folder / f"{tree.name}.swc", rows, "%d %d %.4f %.4f %.4f %.4f %d", header=header)
    return len(snapshot.neuron_ids)


def write_nml(path: Path, snapshot: Snapshot, progress: Progress) -> int:
    """As webKnossos has it: whole voxels, radii in nm, and node IDs that are unique in the file."""
    grid, first = snapshot.dataset.grid, 1

    def xyz(values_zyx: object) -> dict[str, str]:
        return dict(zip("xyz", map(str, np.ravel(values_zyx)[::-1]), strict=True))  # type: ignore[call-overload]

    parameters = ElementTree.Element("parameters")
    ElementTree.SubElement(parameters, "experiment", name=snapshot.project.name)
    ElementTree.SubElement(parameters, "scale", xyz(grid.voxel_size_nm))
    with path.open("wb") as file:
        file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n<things>\n' + ElementTree.tostring(parameters))
        for number, tree in enumerate(trees(snapshot, progress), 1):
            thing = ElementTree.Element("thing", id=str(number), name=tree.name)
            nodes, edges = (ElementTree.SubElement(thing, name) for name in ("nodes", "edges"))
            for row, voxel in enumerate(grid.voxel_at(tree.nodes_nm)):
                ElementTree.SubElement(
                    nodes, "node", xyz(voxel), id=str(first + row), radius=f"{tree.radii_nm[row]:.0f}"
                )
            for child, parent in (tree.edges + first).tolist():
                ElementTree.SubElement(edges, "edge", source=str(parent), target=str(child))
            file.write(b"\n" + ElementTree.tostring(thing))
            first += len(tree.types)
        file.write(b"\n</things>\n")
    return len(snapshot.neuron_ids)


def write_meshes(suffix: str, folder: Path, snapshot: Snapshot, progress: Progress) -> int:
    """A neuron that is too small to have a surface gets no file."""
    folder.mkdir()
    for neuron, vertices_xyz, faces in surfaces(snapshot, progress):
        if len(faces):
            mesh = zmesh.Mesh(vertices_xyz, faces, None)
            (folder / f"{neuron}{suffix}").write_bytes(mesh.to_obj() if suffix == ".obj" else mesh.to_ply())
    return sum(1 for _ in folder.iterdir())
