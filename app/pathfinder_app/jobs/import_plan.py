"""Turns an imported mapping or list of edges into the merges and separations that it means for one project."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pathfinder_app.jobs.imported_ids import IdResolver
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.graph import Pair
from pathfinder_engine.core.tabular.agglomerations import EdgeList, SupervoxelMapping, find_cut_ids, select_merges
from pathfinder_engine.core.tabular.input_table import InputTable
from pathfinder_engine.core.tabular.verdicts import Verdict, is_decisions_export

LISTED_ID_COUNT = 5


@dataclass(frozen=True)
class ImportPlan:
    """All IDs are resolved."""

    neuron_labels: dict[int, int]  # By current supervoxel, for neurons whose edges must be found from the voxels.
    messages: list[str]  # One sentence for each kind of row that is skipped.
    edges: list[Pair] = field(default_factory=list)
    rejections: list[Pair] = field(default_factory=list)  # To be stored as decisions.
    splits: list[Pair] = field(default_factory=list)  # These must not be in one neuron already.
    needs_base: bool = False  # The rows edit an agglomeration that the table does not contain.


def plan_mapping(mapping: SupervoxelMapping, resolver: IdResolver) -> ImportPlan:
    table, labels = mapping.table, mapping.neuron_labels
    ids, missing_cut_ids = resolver.resolve_members(mapping.ids, mapping.source_ids, labels)
    check_any_resolved(table, ids != 0, mapping.ids)
    is_member = (ids != 0) & (labels != 0)
    if not is_member.any():
        raise InputError(f"{table.source} joins no supervoxels: it gives no supervoxel of this project a neuron.")
    table.filter_rows(is_member).check_unique_values(
        ids[is_member], labels[is_member], "Supervoxel {} is given a second neuron."
    )
    messages = [*describe_unresolved_rows(ids == 0), *_describe_missing_cuts(missing_cut_ids)]
    return ImportPlan(_get_current_labels(ids[is_member], labels[is_member], resolver), messages)


def plan_edges(edges: EdgeList, resolver: IdResolver, min_probability: float | None) -> ImportPlan:
    is_merge, cut_ids = select_merges(edges, min_probability), find_cut_ids(edges)
    # A row that names a cut supervoxel means one of its children, so no neuron extends through that ID.
    is_cut = np.isin(edges.ids, cut_ids)
    labels = _label_components(edges.ids, is_merge & ~is_cut.any(axis=1))
    source_ids = None if edges.source_ids is None else edges.source_ids.ravel()
    ids, missing_cut_ids = resolver.resolve_members(edges.ids.ravel(), source_ids, labels.ravel())
    ids = ids.reshape(-1, 2)
    check_any_resolved(edges.table, ids != 0, edges.ids)
    lacks_cut = is_cut & (ids != 0) & ~np.isin(ids, np.array(list(resolver.cuts.standing), np.uint64))
    missing_cut_ids.update(ids[lacks_cut].tolist())
    ids[lacks_cut] = 0

    is_resolved, is_separated = ids.all(axis=1), labels[:, 0] != labels[:, 1]
    is_split = edges.has_verdict(Verdict.SPLIT)
    _check_splits_applied(edges, is_merge, is_split & ~is_separated, labels[:, 0])
    is_rejection = edges.has_verdict(Verdict.REJECT, Verdict.SPLIT) & is_decisions_export(edges.table)
    # Two supervoxels that are joined through one that the project lacks are still one neuron.
    needs_edges = np.isin(labels, labels[is_merge & ~is_resolved]) & (ids != 0) & ~is_cut
    messages = [
        *_describe_unmerged_rows(edges, is_merge),
        *describe_unresolved_rows(is_merge & ~is_resolved),
        *_describe_missing_cuts(missing_cut_ids),
    ]

    def get_pairs(mask: np.ndarray) -> list[Pair]:
        return list(dict.fromkeys((a, b) for a, b in ids[mask & is_resolved].tolist() if a != b))

    return ImportPlan(
        _get_current_labels(ids[needs_edges], labels[needs_edges], resolver),
        messages,
        get_pairs(is_merge),
        get_pairs(is_rejection & is_separated),
        get_pairs(is_split & is_separated),
        bool(is_split[0]) and not is_decisions_export(edges.table),
    )


def check_any_resolved(table: InputTable, is_resolved: np.ndarray, table_ids: np.ndarray) -> None:
    if not table_ids.any():
        raise InputError(f"{table.source} joins no supervoxels: it has no row with an ID.")
    if not is_resolved.any():
        position = tuple(np.argwhere(table_ids)[0])
        raise table.create_error(
            position[0],
            f"This project has no supervoxel {table_ids[position]}, and no row matches it; "
            "check that the table belongs to this segmentation.",
        )


def describe_unresolved_rows(is_skipped: np.ndarray) -> list[str]:
    row_count = int(is_skipped.sum())
    return [f"Skipped {row_count:,} rows with a supervoxel that is not in this project."] if row_count else []


def _describe_unmerged_rows(edges: EdgeList, is_merge: np.ndarray) -> list[str]:
    row_count = int((~is_merge).sum())
    if not row_count or is_decisions_export(edges.table):
        return []
    return [f"Skipped {row_count:,} rows that are not accepted merges of two supervoxels."]


def _describe_missing_cuts(source_ids: set[int]) -> list[str]:
    if not source_ids:
        return []
    listed = ", ".join(map(str, sorted(source_ids)[:LISTED_ID_COUNT])) + ", ..." * (len(source_ids) > LISTED_ID_COUNT)
    return [
        f"The table divides {len(source_ids):,} supervoxels ({listed}) by cuts that this project lacks, so they "
        "were joined to nothing; to keep those cuts, create a project from `export labels`."
    ]


def _label_components(ids: np.ndarray, is_edge: np.ndarray) -> np.ndarray:
    """Return the connected component of each of the (row, 2) `ids`, numbered from 1."""
    distinct_ids, indices = np.unique(ids, return_inverse=True)
    graph = coo_array((np.ones(is_edge.sum()), tuple(indices[is_edge].T)), (len(distinct_ids),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][indices] + 1)


def _check_splits_applied(
    edges: EdgeList, is_merge: np.ndarray, is_joined_split: np.ndarray, labels: np.ndarray
) -> None:
    """Refuse a split whose sides only earlier rows join: it names two points, and not the edges to remove."""
    if is_decisions_export(edges.table):
        return
    last_merge_rows = np.full(labels.max() + 1, -1)
    np.maximum.at(last_merge_rows, labels[is_merge], np.flatnonzero(is_merge))
    for row in np.flatnonzero(is_joined_split & (last_merge_rows[labels] < np.arange(len(labels))))[:1]:
        raise edges.table.create_error(
            row, "This split does not name the merges that it removes; import a mapping of the result instead."
        )


def _get_current_labels(ids: np.ndarray, labels: np.ndarray, resolver: IdResolver) -> dict[int, int]:
    """Return the label of each current supervoxel, for the neurons that list several supervoxels."""
    ids, first_rows = np.unique(ids, return_index=True)
    _, label_indices, member_counts = np.unique(labels[first_rows], return_inverse=True, return_counts=True)
    is_joined = member_counts[label_indices] > 1
    members = zip(ids[is_joined].tolist(), label_indices[is_joined].tolist(), strict=True)
    return {current_id: label for member, label in members for current_id in resolver.get_current_ids(member)}
