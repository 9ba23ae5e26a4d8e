"""A folder of precomputed sources and a state file, which any Neuroglancer opens from a plain web server."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import neuroglancer
import numpy as np
from neuroglancer.write_annotations import AnnotationWriter

from pathfinder_app.exports.shapes import surfaces, trees
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.exports.volumes import relabelled, write_volume
from pathfinder_app.precomputed import encode_mesh, encode_skeleton
from pathfinder_app.review.filters import EVERYTHING
from pathfinder_app.review.marks import statuses
from pathfinder_app.review.tips import get_decided_tips, match_tip_keys
from pathfinder_engine.core.morphology import Morphology, summary_of
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.proposal import Proposal
from pathfinder_engine.suspects.finder import SuspectFinder

STATE_FILE = "state.json"
NEURONS_SHOWN = 5
LAYERS = {
    "merges": ("Candidate merges", "#3fcf8e"),
    "mergers": ("Flagged mergers", "#ff6b9d"),
    "suspects": ("Split suspects", "#f2e15c"),
}


def write_site(folder: Path, snapshot: Snapshot, url: str, progress: Progress) -> int:
    dataset, labels = snapshot.dataset, folder / "segmentation"
    for image, supervoxels in zip(dataset.image, dataset.segmentation, strict=True):
        write_volume(folder / "image", "", image, "image", progress)
        write_volume(labels, "", relabelled(supervoxels, snapshot.graph), "labels", progress)
    parts = {"mesh": "mesh", "skeletons": "skeletons", "segment_properties": "properties"}
    _write_json(labels / "info", json.loads((labels / "info").read_bytes()) | parts)
    _write_json(labels / "mesh/info", {"@type": "neuroglancer_legacy_mesh"})
    for neuron, vertices_xyz, faces in surfaces(snapshot, progress):
        _write_json(labels / f"mesh/{neuron}:0", {"fragments": [f"{neuron}.mesh"] if len(faces) else []})
        (labels / f"mesh/{neuron}.mesh").write_bytes(encode_mesh(vertices_xyz, faces))
    radius = {"id": "radius", "data_type": "float32", "num_components": 1}
    identity = np.eye(3, 4).ravel().tolist()
    _write_json(
        labels / "skeletons/info",
        {"@type": "neuroglancer_skeletons", "transform": identity, "vertex_attributes": [radius]},
    )
    for tree in trees(snapshot, progress):
        (labels / "skeletons" / tree.name).write_bytes(encode_skeleton(tree))
    volumes_um3 = {neuron: dataset.volumes_nm3(members).sum() / 1e9 for neuron, members in snapshot.neurons()}
    _write_json(labels / "properties/info", _properties(snapshot, volumes_um3))

    space = neuroglancer.CoordinateSpace(names=list("xyz"), units="nm", scales=dataset.grid.voxel_size_nm[::-1])
    queues = snapshot.queues
    merges = (
        it for it in queues.merges.matching(EVERYTHING) if len({*map(snapshot.graph.neuron_of, it.supervoxels)}) > 1
    )
    for name, items in zip(LAYERS, (merges, queues.mergers.matching(EVERYTHING), _suspects(snapshot)), strict=True):
        _write_annotations(folder / name, items, snapshot, space)
    largest = sorted(volumes_um3, key=volumes_um3.__getitem__)[-NEURONS_SHOWN:]
    _write_json(folder / STATE_FILE, _state(snapshot, space, f"precomputed://{url.rstrip('/')}", largest))
    return len(volumes_um3)


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def _properties(snapshot: Snapshot, volumes_um3: dict[int, float]) -> dict[str, Any]:
    status_of = {neuron: mark.text for neuron, (_, mark) in statuses(snapshot.ledger).items()}
    counts = [len(members) for _, members in snapshot.neurons()]
    properties = [
        {"id": "status", "type": "label", "values": [status_of.get(neuron, "") for neuron in volumes_um3]},
        {"id": "volume_um3", "type": "number", "data_type": "float32", "values": list(volumes_um3.values())},
        {"id": "supervoxels", "type": "number", "data_type": "uint32", "values": counts},
    ]
    return {
        "@type": "neuroglancer_segment_properties",
        "inline": {"ids": [*map(str, volumes_um3)], "properties": properties},
    }


def _suspects(snapshot: Snapshot) -> Iterable[Proposal]:
    dataset, config = snapshot.dataset, snapshot.config
    members = [supervoxel for _, own in snapshot.neurons() for supervoxel in own]
    finder = SuspectFinder(dataset, Morphology(summary_of(config.skeletons, dataset, members)), config.suspects)
    decided_keys = match_tip_keys(finder.morphology, get_decided_tips(snapshot.ledger, frozenset(members)))
    return filter(None, (finder.suspect(own, (), decided_keys) for _, own in snapshot.neurons()))


def _write_annotations(folder: Path, items: Iterable[Proposal], snapshot: Snapshot, space: Any) -> None:
    """Merges are lines and the others points. Each is related to its neurons."""
    box, sizes_nm, is_line = snapshot.dataset.box, snapshot.dataset.grid.voxel_size_nm, folder.name == "merges"
    probability = neuroglancer.AnnotationPropertySpec(id="probability", type="float32")
    writer = AnnotationWriter(space, "line" if is_line else "point", ["neurons"], [probability])
    writer.lower_bound, writer.upper_bound = np.array([box.start[::-1], box.stop[::-1]], np.float32)
    wanted = {*snapshot.neuron_ids}
    for item in items:
        neurons = [snapshot.graph.neuron_of(end) for end in snapshot.ledger.neurons.ends(item)]
        if not wanted.isdisjoint(neurons):
            add = writer.add_line if is_line else writer.add_point
            add(*np.divide(item.points_nm, sizes_nm)[:, ::-1], probability=item.probability or 0, neurons=neurons)
    writer.write(folder)
    for neuron in wanted - writer.related_annotations[0].keys():  # Neuroglancer asks for each.
        (folder / "rel_neurons" / str(neuron)).write_bytes(bytes(8))
    info = json.loads((folder / "info").read_bytes())
    info["spatial"][0]["limit"] = max(len(writer.annotations), 1)  # Neuroglancer refuses a limit of 0.
    _write_json(folder / "info", info)


def _state(snapshot: Snapshot, space: Any, source: str, shown: list[int]) -> dict[str, Any]:
    box, contrast = snapshot.dataset.box, {"normalized": {"range": snapshot.dataset.manifest.display_range}}
    linked = {
        "type": "annotation",
        "linkedSegmentationLayer": {"neurons": "Neurons"},
        "filterBySegmentation": ["neurons"],
    }
    layers = [
        {"type": "image", "name": "EM", "source": f"{source}/image", "shaderControls": contrast},
        {"type": "segmentation", "name": "Neurons", "source": f"{source}/segmentation", "segments": [*map(str, shown)]},
        *(
            linked | {"name": name, "source": f"{source}/{it}", "annotationColor": colour}
            for it, (name, colour) in LAYERS.items()
        ),
    ]
    position = (np.add(box.start, box.stop) / 2)[::-1].tolist()
    return {
        "dimensions": space.to_json(),
        "position": position,
        "layers": layers,
        "layout": "4panel",
        "showSlices": False,
    }
