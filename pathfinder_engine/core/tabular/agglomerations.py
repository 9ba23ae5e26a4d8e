"""Reads a mapping or a list of edges. IDs are those of the file: no project has been consulted yet."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.table import group_pairs
from pathfinder_engine.core.tabular.formats import read_table
from pathfinder_engine.core.tabular.id_columns import (
    NEURON_COLUMN,
    SEGMENT_COLUMN,
    SUPERVOXEL_COLUMN,
    find_column,
    find_columns,
    has_annotation_ids,
)
from pathfinder_engine.core.tabular.input_table import InputTable, create_table
from pathfinder_engine.core.tabular.lookup_tables import read_lookup_table
from pathfinder_engine.core.tabular.values import parse_ids, parse_neuron_labels, parse_probabilities
from pathfinder_engine.core.tabular.verdicts import Verdict, is_decisions_export, parse_verdicts, select_valid_rows

# The first pair that a header has is used: our own exports also have a column named source.
_ENDPOINT_COLUMNS = [
    *(
        (f"({noun})(id)?(a|1)(id)?", f"({noun})(id)?(b|2)(id)?")
        for noun in ("supervoxel|fragment|sv", "segment|seg|node|equivalent", "id", "label|body", "")
    ),
    tuple(f"({end})(supervoxel|segment|node)?(id)?" for end in ("source|src|from|u", "target|dst|to|v")),
]
_SOURCE_ID_COLUMN = "source_supervoxel_id"
_SOURCE_ID_COLUMNS = ("source_supervoxel_a", "source_supervoxel_b")
_PROBABILITY_COLUMNS = ("(merge)?(probability|prob)|p", "score|confidence|(mean)?affinity")
# Columns that show a table of pairs to be something other than accepted merges.
_CANDIDATE_COLUMNS = "senseab|mergescore"
_CONNECTIVITY_COLUMNS = "(syn|synapse)count|n(um)?syn(apses)?|synapses|neuropil"
# Below this, a pair is more likely to be two neurons than one.
LIKELY_PROBABILITY = 0.5


@dataclass(frozen=True)
class SupervoxelMapping:
    table: InputTable
    ids: np.ndarray
    source_ids: np.ndarray | None  # They differ from `ids` for the child supervoxels of a cut.
    neuron_labels: np.ndarray  # 0 for no neuron.


@dataclass(frozen=True)
class EdgeList:
    table: InputTable
    ids: np.ndarray  # (row, 2)
    source_ids: np.ndarray | None
    verdicts: np.ndarray | None

    def has_verdict(self, *verdicts: Verdict) -> np.ndarray:
        """Return a mask of rows. Without a verdict column, every row is accepted."""
        return np.isin(np.full(len(self.ids), Verdict.ACCEPT) if self.verdicts is None else self.verdicts, verdicts)

    def parse_probabilities(self, check_range: bool = True) -> np.ndarray | None:
        name = find_column(self.table.header, self.table.source, *_PROBABILITY_COLUMNS)
        is_cost = name == "score" and {"id_a", "xa"} <= set(self.table.header)  # In neuclease's merge tables.
        return None if name is None or is_cost else parse_probabilities(self.table, name, check_range)


def read_agglomeration(source: str) -> SupervoxelMapping | EdgeList:
    select_columns = partial(_select_columns, source)
    lookup_table = read_lookup_table(source)
    table = (
        read_table(source, select_columns)
        if lookup_table is None
        else create_table(source, lookup_table, select_columns)
    )
    if table is None:
        raise InputError(
            f"{source} needs a header with the columns supervoxel_id and neuron_id (a mapping), "
            "or segment_a and segment_b (a list of edges)."
        )
    if names := _find_mapping_columns(table.header, source):
        return _parse_mapping(table, *names)
    return _parse_edges(table)


def read_edges(source: str) -> EdgeList:
    table = read_table(source, partial(_select_edge_columns, source))
    if table is None or not len(table):
        raise InputError(f"{source} needs a header with the columns segment_a and segment_b, and rows below it.")
    return _parse_edges(table)


def _select_columns(source: str, header: list[str]) -> list[str]:
    if names := _find_mapping_columns(header, source):
        return [*names, *(name for name in (_SOURCE_ID_COLUMN, "valid") if name in header)]
    return _select_edge_columns(source, header)


def _select_edge_columns(source: str, header: list[str]) -> list[str]:
    """Any column may hold verdicts."""
    return [name for name in header if name] if _find_endpoint_columns(header, source) else []


def _find_endpoint_columns(header: list[str], source: str) -> list[str]:
    for patterns in _ENDPOINT_COLUMNS:
        if all(find_columns(header, pattern) for pattern in patterns):
            return [str(find_column(header, source, pattern)) for pattern in patterns]
    return []


def _find_mapping_columns(header: list[str], source: str) -> list[str]:
    """Return the supervoxel and neuron columns. `segment` is either, depending on the other column."""
    has_supervoxels = bool(find_columns(header, SUPERVOXEL_COLUMN))
    if not has_supervoxels and _find_endpoint_columns(header, source):
        return []
    neuron_patterns = [NEURON_COLUMN, "(cell|group)(id)?", *([SEGMENT_COLUMN] if has_supervoxels else [])]
    id_patterns = [SUPERVOXEL_COLUMN, SEGMENT_COLUMN, "id"]
    if not all(find_columns(header, "|".join(patterns)) for patterns in (id_patterns, neuron_patterns)):
        return []
    names = [str(find_column(header, source, *patterns)) for patterns in (id_patterns, neuron_patterns)]
    if names[0] == "id" and has_annotation_ids(header):
        raise InputError(f"Column id of {source} numbers CAVE annotations; a mapping needs pt_supervoxel_id.")
    return names


def _parse_mapping(table: InputTable, id_column: str, neuron_column: str) -> SupervoxelMapping:
    if "assigned_neuron_id" in table.header:
        raise InputError(f"{table.source} lists what a CAVE export omits; import a mapping of the result instead.")
    table = select_valid_rows(table)
    ids = parse_ids(table, id_column)
    table, ids = table.filter_rows(ids != 0), ids[ids != 0]
    source_ids = _parse_source_ids(table, _SOURCE_ID_COLUMN, ids) if _SOURCE_ID_COLUMN in table.header else None
    return SupervoxelMapping(table, ids, source_ids, parse_neuron_labels(table, neuron_column))


def _parse_source_ids(table: InputTable, name: str, ids: np.ndarray) -> np.ndarray:
    source_ids = parse_ids(table, name)
    return np.where(source_ids == 0, ids, source_ids)


def _parse_edges(table: InputTable) -> EdgeList:
    if names := find_columns(table.header, _CONNECTIVITY_COLUMNS):
        raise InputError(f"{table.source} has the column {names[0]}, so it lists synaptic partners and not merges.")
    endpoint_columns = _find_endpoint_columns(table.header, table.source)
    ids, source_ids = np.stack([parse_ids(table, name) for name in endpoint_columns], axis=1), None
    if set(_SOURCE_ID_COLUMNS) <= set(table.header):
        columns = [_parse_source_ids(table, name, ids[:, side]) for side, name in enumerate(_SOURCE_ID_COLUMNS)]
        source_ids = np.stack(columns, axis=1)
    other_columns = [name for name in table.columns.column_names if name not in endpoint_columns]
    edges = EdgeList(table, ids, source_ids, parse_verdicts(table, other_columns))
    if source_ids is None and is_decisions_export(table) and "source" in table.header:
        return replace(edges, source_ids=_derive_source_ids(edges))
    return edges


def _derive_source_ids(edges: EdgeList) -> np.ndarray:
    """Follow the `cut` rows of a decisions export, which name each child's parent, back to the source."""
    source_ids = edges.ids.copy()
    cuts = zip(edges.ids[edges.has_verdict(Verdict.CUT)], find_cut_ids(edges), strict=True)
    for child_ids, parent_id in reversed(list(cuts)):  # A child is cut after its parent.
        source_ids[np.isin(source_ids, child_ids)] = parent_id
    return source_ids


def select_merges(edges: EdgeList, min_probability: float | None) -> np.ndarray:
    """Return a mask of the rows that are merges, after the table's own rejections and splits."""
    is_merge = edges.has_verdict(Verdict.ACCEPT) & edges.ids.all(axis=1)
    if min_probability is not None:
        if (probabilities := edges.parse_probabilities()) is None:
            raise InputError(f"--min-probability needs a column named probability, which {edges.table.source} lacks.")
        is_merge &= probabilities >= min_probability
    elif edges.verdicts is None:
        _check_not_candidates(edges)
    if not edges.has_verdict(Verdict.REJECT, Verdict.SPLIT).any():
        return is_merge
    pair_indices = group_pairs(edges.ids.min(axis=1), edges.ids.max(axis=1))[2]
    is_merge &= ~_find_split_merges(edges, pair_indices)
    is_contradicted = is_merge & np.isin(pair_indices, pair_indices[edges.has_verdict(Verdict.REJECT)])
    if is_contradicted.any() and not is_decisions_export(edges.table):
        row = int(is_contradicted.argmax())
        pair = " and ".join(map(str, edges.ids[row]))
        raise edges.table.create_error(row, f"The merge of {pair} is accepted here and rejected in another row.")
    return is_merge


def _check_not_candidates(edges: EdgeList) -> None:
    table = edges.table
    remedy = "Use import-proposals to review them, or --min-probability to merge the likely ones."
    if names := find_columns(table.header, _CANDIDATE_COLUMNS):
        raise InputError(f"{table.source} has the column {names[0]}, so it lists unreviewed candidates. {remedy}")
    probabilities = edges.parse_probabilities(check_range=False)
    if probabilities is not None and (is_unlikely := probabilities < LIKELY_PROBABILITY).any():
        row = int(is_unlikely.argmax())
        raise table.create_error(
            row, f"A probability of {probabilities[row]:g} shows that these are candidates, not merges. {remedy}"
        )


def _find_split_merges(edges: EdgeList, pair_indices: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that a split removes: those of the edit that it names, or else all earlier ones."""
    split_rows = np.flatnonzero(edges.has_verdict(Verdict.SPLIT))
    if is_decisions_export(edges.table) and "source" in edges.table.header:
        edit_ids = parse_ids(edges.table, "edit_id").copy()
        edit_ids[split_rows] = _parse_source_references(edges, "edit")[split_rows]
        keys = group_pairs(pair_indices, edit_ids)[2]
        return np.isin(keys, keys[split_rows])
    last_split_rows = np.full(len(pair_indices), -1)
    np.maximum.at(last_split_rows, pair_indices[split_rows], split_rows)
    return np.asarray(np.arange(len(pair_indices)) < last_split_rows[pair_indices])


def find_cut_ids(edges: EdgeList) -> np.ndarray:
    """Return the IDs of the supervoxels that the table's rows say were cut."""
    is_cut = edges.has_verdict(Verdict.CUT)
    if is_decisions_export(edges.table) and "source" in edges.table.header:
        return np.asarray(_parse_source_references(edges, "supervoxel")[is_cut])
    return np.asarray(edges.ids[is_cut & (edges.ids[:, 0] == edges.ids[:, 1]), 0])


def _parse_source_references(edges: EdgeList, noun: str) -> np.ndarray:
    """Return N for each row of a decisions export whose source is "`noun` N", and 0 for the others."""
    fields = pc.extract_regex(edges.table.get_text("source"), rf"^{noun} (?P<id>1?\d{{1,19}})$")
    return np.asarray(pc.struct_field(fields, "id").cast(pa.uint64()).fill_null(0))
