"""Tables, as CSV or Parquet. Points are voxel coordinates, so that a row can be found again if its IDs get mangled."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pathfinder_app.names import IMPORTER, Action, Decision
from pathfinder_app.review.cut_tree import CutTree
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.marks import marks_of, neuron_at, statuses
from pathfinder_app.storage.edits import Edit, Tie
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.proposal import Kind, Proposal

POINT_PAIR_COLUMNS = ("x_a", "y_a", "z_a", "x_b", "y_b", "z_b")
_PAIR_COLUMNS = ("segment_a", "segment_b", "probability", *POINT_PAIR_COLUMNS)
_SOURCE_ID_COLUMNS = ("source_supervoxel_a", "source_supervoxel_b")
_EVIDENCE_COLUMNS = ("sense_ab", "sense_ba", "shape", "affinity", "gap_nm", "cable_nm")
# In some countries, a spreadsheet starts a new cell at a semicolon.
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t]))(?=\s*[-=+@])")
_TYPED_BY_PEOPLE = ("author", "text", "tags")
# The first pattern that a column's name fits gives its type in Parquet.
_TYPES = {
    "uint64": r"(source_)?supervoxel_\w+|(\w+_)?neuron_id|segment_[ab]",
    "int64": r"(edit|operation)_id|severed_by|[xyz](_[ab])?",
    "float64": r"probability|sense_\w+|shape|affinity|\w+_nm",
    "string": r".*",
}
ROWS_PER_GROUP = 200_000
_LINK_SOURCES = {Action.ADOPT: "auto", Action.ACCEPT_TRACE: "probe-em", Action.SPLIT: "manual"}


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    if path.suffix.lower() == ".parquet":
        return _write_parquet(path, header, rows)
    count, typed = 0, [column for column, name in enumerate(header) if name in _TYPED_BY_PEOPLE]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for row in map(list, rows):
            for column in typed:
                row[column] = _text(str(row[column]))
            writer.writerow(row)
            count += 1
    return count


def _write_parquet(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    import pyarrow as pa  # Slow to import.
    from pyarrow.parquet import ParquetWriter

    schema = pa.schema(
        (name, next(kind for kind, names in _TYPES.items() if re.fullmatch(names, name))) for name in header
    )
    count, waiting = 0, iter(rows)
    with ParquetWriter(path, schema) as writer:
        while batch := list(itertools.islice(waiting, ROWS_PER_GROUP)):
            writer.write_table(pa.table(list(map(list, zip(*batch, strict=True))), schema=schema))
            count += len(batch)
    return count


def _text(typed: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, but not after an apostrophe."""
    return _FORMULA_START.sub("'", typed)


def _format_pair(supervoxels: Sequence[int], item: Proposal | Tie, grid: Grid) -> list[object]:
    """Return the cells of `_PAIR_COLUMNS`, with blanks where `item` has one supervoxel."""
    blank = [None] * (2 - len(supervoxels))
    probability = None if item.probability is None else round(item.probability, 6)
    return [*supervoxels, *blank, probability, *grid.voxel_at(item.points_nm)[:, ::-1].ravel(), *blank * 3]


def _format_source_ids(item: Proposal | Tie, cuts: CutTree) -> list[int | None]:
    """Return the cells of `_SOURCE_ID_COLUMNS`."""
    return [*map(cuts.root, item.supervoxels), None][:2]


def write_mapping(path: Path, dataset: Dataset, graph: SegmentGraph, cuts: CutTree) -> int:
    """Write each supervoxel's neuron and its ID in the source, which differs for the children of a cut."""
    rows = (
        (supervoxel, graph.neuron_of(supervoxel), cuts.root(supervoxel)) for supervoxel in dataset.index.ids.tolist()
    )
    return write_rows(path, ("supervoxel_id", "neuron_id", "source_supervoxel_id"), rows)


def write_candidates(path: Path, grid: Grid, candidates: Iterable[Proposal], cuts: CutTree) -> int:
    """Write `candidates`, which name current supervoxels. Return the row count."""
    rows = (
        [
            *_format_pair(item.supervoxels, item, grid),
            *map(item.evidence.get, _EVIDENCE_COLUMNS),
            item.source,
            *_format_source_ids(item, cuts),
        ]
        for item in candidates
    )
    return write_rows(path, (*_PAIR_COLUMNS, *_EVIDENCE_COLUMNS, "source", *_SOURCE_ID_COLUMNS), rows)


class _DecisionRow(NamedTuple):
    decision: str
    kind: str
    item: Proposal | Tie
    source: str
    severed_by: int | None = None


def write_decisions(path: Path, grid: Grid, ledger: Ledger) -> int:
    """Write the active decisions on current supervoxels, oldest first, one row per link. Return the row count."""
    header = ("edit_id", "time", "author", "decision", "kind", *_PAIR_COLUMNS, "source", "reason", "severed_by")
    rows = (
        [
            *(edit.id, edit.time, edit.author, row.decision, row.kind),
            *_format_pair(ledger.neurons.ends(row.item), row.item, grid),
            *(row.source, edit.reason, row.severed_by),
            *_format_source_ids(row.item, ledger.cuts),
        ]
        for _, edit in sorted(ledger.standing.items())
        for row in _generate_decision_rows(edit, ledger)
    )
    return write_rows(path, (*header, *_SOURCE_ID_COLUMNS), rows)


def _generate_decision_rows(edit: Edit, ledger: Ledger) -> Iterator[_DecisionRow]:
    """Yield the rows of an active `edit` that agree with the current neurons.

    Every active link has a row. A rejection, a removed link and its `sever` row are omitted once their two supervoxels
    are in one neuron, since another merge has then overruled them.
    """
    neurons, subject = ledger.neurons, edit.subject
    is_current_answer = subject is not None and ledger.answer(subject.key) is edit
    is_merge = subject is not None and subject.kind is Kind.MERGE
    if subject and edit.decision and is_current_answer and not (is_merge and edit.decision is Decision.ACCEPT):
        is_overruled = edit.decision is Decision.REJECT and neurons.is_connected(subject)
        if not is_merge or not (is_overruled or len({*neurons.ends(subject)}) == 1):
            yield _DecisionRow(edit.decision, subject.kind, subject, subject.source)
    if edit.cut:
        children = Tie(edit.cut.children, (edit.cut.seam_nm,) * 2)
        yield _DecisionRow(edit.action, "cut", children, f"supervoxel {edit.cut.parent}")
    for tie_id in edit.severs:
        if not neurons.is_connected(neurons.ties[tie_id]):
            yield _DecisionRow(edit.action, "sever", neurons.ties[tie_id], f"edit {tie_id[0]}")
    for index, link in enumerate(edit.links):
        tie_id, is_superseded = (edit.id, index), is_merge and not is_current_answer
        if tie_id in neurons.links or not (is_superseded or neurons.is_connected(link)):
            source = subject.source if subject and is_merge else _LINK_SOURCES[edit.action]
            severed_by = min(neurons.severed_by.get(tie_id, ()), default=None)
            yield _DecisionRow(
                edit.action, Kind.MERGE, link, IMPORTER if edit.author == IMPORTER else source, severed_by
            )


def write_notes(path: Path, grid: Grid, ledger: Ledger) -> int:
    """The notes, and each neuron's latest status."""
    marks = sorted([*marks_of(ledger, Action.NOTE), *statuses(ledger).values()], key=lambda it: it[0].id)
    rows = []
    for edit, mark in marks:
        place = [neuron_at(mark, ledger) or None, *grid.voxel_at(mark.point_nm)[::-1]]
        rows.append(
            [
                edit.id,
                edit.time,
                edit.author,
                edit.action,
                *place,
                mark.text,
                ", ".join(mark.tags),
            ]
        )
    return write_rows(path, ("edit_id", "time", "author", "kind", "neuron_id", "x", "y", "z", "text", "tags"), rows)
