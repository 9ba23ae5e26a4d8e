"""Reads the columns that say whether a row's pair was accepted, rejected or left undecided."""

from enum import IntEnum

import numpy as np
import pyarrow as pa

from pathfinder_engine.core.tabular.input_table import InputTable, match_name


class Verdict(IntEnum):
    """Where a table has several verdict columns, the largest value counts."""

    ACCEPT = 0
    UNDECIDED = 1
    REJECT = 2
    SPLIT = 3  # Removes an earlier merge.
    CUT = 4  # Divides one supervoxel.
    IGNORE = 5  # A decision on something other than a merge.


_TRUE = r"true|t|yes|y|1(?:[.,]0*)?"
_FALSE = r"false|f|no|n|(?:0|-1)(?:[.,]0*)?"
_REJECTIONS = "reject(?:ed)?|(?:dont|donot|not?)merged?|incorrect|wrong"
_VALUES = {
    Verdict.ACCEPT: f"{_TRUE}|accept(?:ed|trace)?|adopt|merged?|join(?:ed)?|approved?|confirmed|correct|same",
    Verdict.UNDECIDED: "|unsure|uncertain|maybe|unknown|dontknow|skip(?:ped)?|(?:merge)?later|pending|unreviewed",
    Verdict.REJECT: f"{_FALSE}|{_REJECTIONS}|different|irrelevant",
    Verdict.SPLIT: "split|sever|cleave|unmerge",
    Verdict.CUT: "cut",
}
_NEGATED_VALUES = {Verdict.ACCEPT: f"|{_FALSE}", Verdict.REJECT: _TRUE}
_VERDICT_COLUMN = (
    r"\w*(decision|verdict|answer)|action|operation"
    r"|(is|should|do)?(accept(ed)?|merged?|join(ed)?|approved|confirmed|correct|valid|same(neuron|cell)?|match|keep)"
)
_NEGATED_COLUMN = "(is)?(reject(ed)?|split|wrong|incorrect|dontmerge|deleted|undone)"
# These names have other uses too, so such a column counts only if it holds a verdict.
_POSSIBLE_VERDICT_COLUMN = r"\w*(status|result|outcome|review(ed)?|label|truth)|gt|state|proofread|verified|checked"


def parse_verdicts(table: InputTable, names: list[str]) -> np.ndarray | None:
    """Return each row's `Verdict` from those of the columns `names` that hold verdicts, or None if none does."""
    if is_decisions_export(table):
        return _parse_decisions_export(table)
    verdicts = []
    for name in names:
        if match_name(_NEGATED_COLUMN, name) and not table.match_rows(name, r"\d{4}-?\d\d.*").any():
            verdicts.append(_parse_column(table, name, _NEGATED_VALUES))
        elif _is_verdict_column(table, name):
            verdicts.append(_parse_column(table, name, _VALUES))
    return np.max(verdicts, axis=0) if verdicts else None


def select_valid_rows(table: InputTable) -> InputTable:
    """Drop the rows that CAVE's `valid` column, if it is loaded, marks as deleted or superseded."""
    return table.filter_rows(~table.match_rows("valid", _FALSE)) if "valid" in table.columns.column_names else table


def is_decisions_export(table: InputTable) -> bool:
    return {"edit_id", "decision", "kind"} <= set(table.columns.column_names)


def _is_verdict_column(table: InputTable, name: str) -> bool:
    if match_name(_VERDICT_COLUMN, name):
        return True
    if pa.types.is_nested(data_type := table.columns[name].type):
        return False
    if match_name(_POSSIBLE_VERDICT_COLUMN, name):
        has_verdict = table.match_rows(name, "|".join(_VALUES.values())) & ~table.match_rows(name, "")
        # A numeric column with values other than 0 and 1 holds labels or counts.
        return bool(has_verdict.any() and not table.match_rows(name, r"[2-9]|\d\d+").any())
    return bool(data_type == pa.string() and table.match_rows(name, f"{_REJECTIONS}|unsure|split").any())


def _parse_column(table: InputTable, name: str, patterns: dict[Verdict, str]) -> np.ndarray:
    verdicts = np.full(len(table), -1, np.int8)
    for verdict, pattern in patterns.items():
        verdicts[table.match_rows(name, pattern)] = verdict
    table.check_cells(name, verdicts < 0, "is not a verdict; use accept or reject, or true or false.")
    return verdicts


def _parse_decisions_export(table: InputTable) -> np.ndarray:
    """The rows of a split have the decision `split`, and their kind says whether they add or remove an edge."""
    verdicts, is_merge = _parse_column(table, "decision", _VALUES), table.match_rows("kind", "merge")
    verdicts[is_merge & (verdicts == Verdict.SPLIT)] = Verdict.ACCEPT
    verdicts[~is_merge] = Verdict.IGNORE
    if "severed_by" in table.header:
        verdicts[np.asarray(table.columns["severed_by"].is_valid())] = Verdict.IGNORE
    verdicts[table.match_rows("kind", "sever")] = Verdict.SPLIT
    verdicts[table.match_rows("kind", "cut")] = Verdict.CUT
    return verdicts
