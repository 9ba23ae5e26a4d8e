"""The selected columns of an imported table, with the line number of each row for error messages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Float3

# Maps normalized column names to the names to load. An empty result means that the line is not the header.
ColumnSelector = Callable[[list[str]], Sequence[str]]

# Spreadsheet users write ="123" or '123 to keep a long ID as text.
CELL_PADDING = " \t\u00a0\"'="
# How pandas, R, SQL dumps and spreadsheet formulas spell a missing value, in lower case.
MISSING_VALUES = (
    *("", "na", "n/a", "<na>", "nan", "-nan", "nat", "null", "none", "nil", "missing", "undefined", "\\n"),
    *("-", "--", "\u2013", "\u2014", "?", "#n/a", "#na", "#nv", "#ref!", "#value!", "#name?", "#null!", "#div/0!"),
)


@dataclass(frozen=True)
class InputTable:
    source: str
    header: list[str]  # The normalized names of all columns in the file, loaded or not.
    columns: pa.Table  # Text cells are trimmed, and missing values are null.
    line_numbers: np.ndarray  # 1-based. In a binary format they count rows.
    delimiter: str | None = None  # None for a binary format.
    unit_nm: Float3 | None = None  # The z,y,x length of one coordinate unit, if the file's metadata states it.

    def __len__(self) -> int:
        return len(self.line_numbers)

    def filter_rows(self, mask: np.ndarray) -> "InputTable":
        if mask.all():
            return self
        return replace(self, columns=self.columns.filter(mask), line_numbers=self.line_numbers[mask])

    def get_text(self, name: str) -> pa.ChunkedArray:
        try:
            return self.columns[name].cast(pa.string())
        except pa.ArrowException as error:
            raise InputError(
                f"Column {name} of {self.source} has type {self.columns[name].type}; expected numbers or text."
            ) from error

    def get_categories(self, name: str) -> tuple[list[str], np.ndarray]:
        """Return a column's distinct values, with "" for a missing one, and each row's index in them."""
        encoded = self.get_text(name).fill_null("").combine_chunks().dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def match_rows(self, name: str, pattern: str) -> np.ndarray:
        """Return a mask of the rows whose value, in lower case and without word separators, matches `pattern`."""
        encoded = self.get_text(name).fill_null("").combine_chunks().dictionary_encode()
        values = pc.replace_substring_regex(pc.utf8_lower(encoded.dictionary), "[ _'\u2019]|\\b-", "")
        return match_cells(values, pattern)[encoded.indices.to_numpy()]

    def create_error(self, row: int, message: str) -> InputError:
        return InputError(f"{'Line' if self.delimiter else 'Row'} {self.line_numbers[row]} of {self.source}: {message}")

    def check_cells(self, name: str, is_invalid: np.ndarray, message: str) -> None:
        """Raise an error that quotes the first invalid cell of column `name`, followed by `message`."""
        if is_invalid.any():
            row = int(is_invalid.argmax())
            value = self.columns[name][row].as_py()
            cell = "A missing value" if value is None else repr(str(value)[:40])
            raise self.create_error(row, f"{cell} in column {name} {message}")

    def check_unique_values(self, keys: np.ndarray, values: np.ndarray, message: str) -> None:
        """Raise `message`, formatted with the key, at the first row that gives a key a second value."""
        _, first_rows, key_indices = np.unique(keys, return_index=True, return_inverse=True)
        if len(rows := np.flatnonzero(values != values[first_rows][key_indices])):
            raise self.create_error(int(rows[0]), message.format(keys[rows[0]]))


def normalize_name(name: str) -> str:
    """Return `name` in lower snake case: "Segment ID" gives segment_id."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def match_name(pattern: str, name: str) -> re.Match[str] | None:
    """Match a normalized name without its underscores, so that `bodyid` matches both body_id and bodyId."""
    return re.fullmatch(pattern, name.replace("_", ""))


def match_cells(text: pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Return a mask of the cells that match the RE2 `pattern` in full."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def clean_text(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trim each cell, and replace missing values by null."""
    trimmed = pc.utf8_trim(text, CELL_PADDING)
    return pc.if_else(pc.is_in(pc.ascii_lower(trimmed), pa.array(MISSING_VALUES)), None, trimmed)


def get_column_indices(header: list[str], names: Sequence[str], source: str) -> dict[str, int]:
    for name in names:
        if header.count(name) > 1:
            raise InputError(f"{source} has {header.count(name)} columns named {name}; keep the one that is meant.")
    return {name: header.index(name) for name in names}


def create_table(
    source: str, table: pa.Table, select_columns: ColumnSelector, unit_nm: Float3 | None = None
) -> InputTable | None:
    """Wrap a typed Arrow table. Return None if `select_columns` selects none of its columns."""
    header = [normalize_name(name) for name in table.column_names]
    columns = {}
    for name, index in get_column_indices(header, select_columns(header), source).items():
        column = table.column(index)
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        is_text = column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null())
        columns[name] = clean_text(column.cast(pa.string())) if is_text else column
    if not columns:
        return None
    return InputTable(source, header, pa.table(columns), np.arange(1, len(table) + 1), unit_nm=unit_nm)
