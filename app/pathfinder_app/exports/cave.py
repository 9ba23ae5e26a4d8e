"""The operations that turn the imported agglomeration into the exported neurons in CAVE's PyChunkedGraph.

They are computed from the difference between the two, because PyChunkedGraph would refuse a replay of the edit log:

- A merge needs two supervoxels of different roots.
- A split is a minimum cut between disjoint sources and sinks of one root. It must leave the sources connected, and
  the sinks too.
- A supervoxel is indivisible. One that was cut goes to the neuron that holds most of its voxels.

All splits come first. They divide each root into components that each lie in one neuron, and the merges join those.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.exports.tables import POINT_PAIR_COLUMNS, write_rows
from pathfinder_app.names import IMPORTER, State
from pathfinder_app.review.deciding import ties_of
from pathfinder_app.storage.edits import Tie
from pathfinder_app.storage.runs import read_auto_links
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.graph import Pair, SegmentGraph
from pathfinder_engine.core.meeting import contacts_among, meeting_points
from pathfinder_engine.core.progress import silent
from pathfinder_engine.core.snapping import points_inside

_POINT_COLUMNS = tuple(f"{name}_nm" for name in POINT_PAIR_COLUMNS)
_COLUMNS = ("edit_id", "operation", "supervoxel_a", "supervoxel_b", *_POINT_COLUMNS, "operation_id")
_OMITTED_COLUMNS = (
    "edit_id",
    "supervoxel_id",
    "source_supervoxel_id",
    "neuron_id",
    "assigned_neuron_id",
    "x_nm",
    "y_nm",
    "z_nm",
)


@dataclass(frozen=True)
class _Edge:
    supervoxels: Pair
    points_nm: tuple[Float3, Float3] | None  # None if they are yet to be found.
    edit_id: int | None  # The edit that accounts for adding or removing it.

    def swap_endpoints(self) -> "_Edge":
        return replace(self, supervoxels=self.supervoxels[::-1], points_nm=self.points_nm and self.points_nm[::-1])


@dataclass(frozen=True)
class _Operation:
    kind: Literal["merge", "split"]
    edges: list[_Edge]  # In a split, each goes from a source to a sink.


class _TargetNeurons:
    """The exported neurons, as a partition of the source's supervoxels."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._graph, cuts, index = snapshot.graph, snapshot.ledger.cuts, snapshot.dataset.index
        self.get_original = cuts.root
        self.cut_edit_ids = {
            child: edit.id for edit in snapshot.ledger.standing.values() if edit.cut for child in edit.cut.children
        }
        children = sorted(filter(cuts.exists, self.cut_edit_ids))
        voxel_counts: dict[int, Counter[int]] = defaultdict(Counter)
        for child in children:
            voxel_counts[cuts.root(child)][self._graph.neuron_of(child)] += int(index.voxels[index.row(child)])
        self._assigned = {original: counts.most_common(1)[0][0] for original, counts in voxel_counts.items()}
        # The children of cuts that are not in the neuron to which their original supervoxel is assigned.
        self.omitted_children = {
            child for child in children if self._graph.neuron_of(child) != self._assigned[cuts.root(child)]
        }

    def get_neuron_id(self, original: int) -> int:
        return self._assigned.get(original) or self._graph.neuron_of(original)


def write_cave_edits(path: Path, snapshot: Snapshot) -> str:
    """Write the operations to `path`, and the cuts that they cannot express beside it. Return a summary."""
    base, target = snapshot.project.dataset, _TargetNeurons(snapshot)
    imported_edges = list(_get_imported_edges(snapshot, target))
    components = SegmentGraph(
        edge.supervoxels for edge in imported_edges if len({*map(target.get_neuron_id, edge.supervoxels)}) == 1
    )
    operations = [
        *_plan_splits(imported_edges, components, target, base),
        *_plan_merges(_get_target_edges(snapshot, target), components),
    ]
    points_nm = iter(_find_points(base, [edge for operation in operations for edge in operation.edges]))
    rows = (
        [edge.edit_id, operation.kind, *edge.supervoxels, *next(points_nm)[:, ::-1].ravel().tolist(), operation_id]
        for operation_id, operation in enumerate(operations, 1)
        for edge in operation.edges
    )
    write_rows(path, _COLUMNS, rows)
    omitted_path = path.with_name(f"{path.name}.omitted{path.suffix}")
    omitted_count = write_rows(omitted_path, _OMITTED_COLUMNS, _generate_omitted_rows(snapshot, target))
    summary = f"{len(operations):,} operations"
    if omitted_count:
        summary += f" ({omitted_path.name} lists {omitted_count:,} parts of cut supervoxels that they cannot separate)"
    return summary


def _generate_omitted_rows(snapshot: Snapshot, target: _TargetNeurons) -> Iterator[list[object]]:
    for child in sorted(target.omitted_children):
        original = target.get_original(child)
        neuron_ids = snapshot.graph.neuron_of(child), target.get_neuron_id(original)
        yield [target.cut_edit_ids[child], child, original, *neuron_ids, *snapshot.dataset.anchor_nm(child)[::-1]]


def _get_imported_edges(snapshot: Snapshot, target: _TargetNeurons) -> Iterator[_Edge]:
    """Yield the edges of the active imports, between original supervoxels, each with any edit that removes it."""
    ledger = snapshot.ledger
    removed_by = {edge_id: edit.id for _, edit in sorted(ledger.standing.items()) for edge_id in edit.severs}
    for _, edit in sorted(snapshot.log.standing.items()):
        for index, edge in enumerate(edit.links if edit.author == IMPORTER else ()):
            omitted = target.omitted_children.intersection(ledger.neurons.ends(edge))
            edit_id = removed_by.get((edit.id, index)) or max(
                map(target.cut_edit_ids.__getitem__, omitted), default=None
            )
            a, b = map(snapshot.log.cuts.root, edge.supervoxels)
            if a != b:
                yield _Edge((a, b), edge.points_nm, edit_id)


def _get_target_edges(snapshot: Snapshot, target: _TargetNeurons) -> Iterator[_Edge]:
    """Yield edges between original supervoxels whose connected components are the target neurons."""
    project, neurons = snapshot.project, snapshot.ledger.neurons
    if snapshot.state is State.AUTO:
        automatic: Iterable[Tie] = ties_of(read_auto_links(project.database), snapshot.queues.merges, project.dataset)
        yield from (_Edge(edge.supervoxels, edge.points_nm, None) for edge in automatic)
    omitted = target.omitted_children
    omitted_groups = SegmentGraph(pair for pair in neurons.links.values() if omitted.issuperset(pair))
    first_neighbors: dict[int, int] = {}
    bypasses = []
    for edge_id, pair in sorted(neurons.links.items()):
        a, b = sorted(pair, key=omitted.__contains__)
        if b not in omitted:
            originals = target.get_original(pair[0]), target.get_original(pair[1])
            yield _Edge(originals, neurons.ties[edge_id].points_nm, edge_id[0])
        elif a not in omitted:
            # Supervoxels that are connected only through omitted children must be merged directly.
            first_neighbor = first_neighbors.setdefault(omitted_groups.neuron_of(b), target.get_original(a))
            bypasses.append(_Edge((first_neighbor, target.get_original(a)), None, edge_id[0]))
    yield from bypasses


def _select_spanning_edges(edges: Iterable[_Edge], components: SegmentGraph) -> Iterator[_Edge]:
    """Yield each edge that connects two groups of `components` which the edges before it have not connected."""
    groups = DisjointSet()
    for edge in edges:
        a, b = map(components.neuron_of, edge.supervoxels)
        groups.add(a)
        groups.add(b)
        if groups.merge(a, b):
            yield edge


def _plan_merges(target_edges: Iterable[_Edge], components: SegmentGraph) -> list[_Operation]:
    return [_Operation("merge", [edge]) for edge in _select_spanning_edges(target_edges, components)]


def _plan_splits(
    imported_edges: list[_Edge], components: SegmentGraph, target: _TargetNeurons, base: Dataset
) -> list[_Operation]:
    """Return the splits that divide the imported agglomeration into `components`.

    Each removes one edge of a spanning forest of the components, so both of its sides stay connected. It also names
    every other imported edge and every contact between its sides. CAVE's graph may hold any of those as an edge, and
    with both ends as seeds the minimum cut has no choice.
    """
    forest = sorted(_select_spanning_edges(imported_edges, components), key=lambda edge: edge.edit_id or 0)
    divided = {components.neuron_of(supervoxel) for edge in forest for supervoxel in edge.supervoxels}
    supervoxels = [supervoxel for component in divided for supervoxel in components.members(component)]
    edges_by_pair = {
        frozenset(edge.supervoxels): edge for edge in (*_find_contacts(base, supervoxels), *imported_edges)
    }
    outgoing_edges: dict[int, list[_Edge]] = defaultdict(list)
    for edge in edges_by_pair.values():
        a, b = map(components.neuron_of, edge.supervoxels)
        if a != b and {a, b} <= divided:
            outgoing_edges[a].append(edge)
            outgoing_edges[b].append(edge.swap_endpoints())

    # In reverse order, each split joins its two sides.
    sides, splits = DisjointSet(divided), []
    for forest_edge in reversed(forest):
        source, sink = map(components.neuron_of, sorted(forest_edge.supervoxels, key=target.get_neuron_id))
        smaller, larger = sorted((source, sink), key=sides.subset_size)
        edges = [
            replace(edge if smaller == source else edge.swap_endpoints(), edit_id=forest_edge.edit_id)
            for component in sides.subset(smaller)
            for edge in outgoing_edges[component]
            if sides.connected(components.neuron_of(edge.supervoxels[1]), larger)
        ]
        splits.append(_Operation("split", sorted(edges, key=lambda edge: edge.supervoxels)))
        sides.merge(source, sink)
    return splits[::-1]


def _find_contacts(base: Dataset, supervoxels: list[int]) -> Iterator[_Edge]:
    if supervoxels:
        contacts = contacts_among(base, supervoxels, silent)
        for a, b, point_nm in zip(contacts["a"].tolist(), contacts["b"].tolist(), contacts["point_nm"], strict=True):
            yield _Edge((a, b), (float3(point_nm),) * 2, None)


def _find_points(base: Dataset, edges: list[_Edge]) -> np.ndarray:
    """Return an (edge, 2, 3) array of z,y,x points in nm, each inside its supervoxel, as CAVE's lookup requires."""
    points_nm = np.array([edge.points_nm or np.zeros((2, 3)) for edge in edges], float).reshape(-1, 2, 3)
    if missing := [index for index, edge in enumerate(edges) if edge.points_nm is None]:
        points_nm[missing] = meeting_points(base, [edges[index].supervoxels for index in missing], silent)
    supervoxels = np.array([edge.supervoxels for edge in edges], np.uint64).ravel()
    return points_inside(base, supervoxels, points_nm.reshape(-1, 3)).reshape(-1, 2, 3)
