"""Reads delimited text: finds the header below any title, then parses the selected columns block by block."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.tabular.input_table import (
    ColumnSelector,
    InputTable,
    clean_text,
    get_column_indices,
    match_cells,
    normalize_name,
)

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
HEADER_SEARCH_LINE_COUNT = 1000
BLOCK_CHARACTER_COUNT = 2**24
_DELIMITERS = ",;\t|"
_BLANK_CHARACTERS = f"{_DELIMITERS} \n"


@dataclass(frozen=True)
class _Header:
    line: str
    line_number: int
    delimiter: str
    names: list[str]


def read_delimited(source: str, select_columns: ColumnSelector) -> InputTable | None:
    """Return the selected columns as text, or None if `select_columns` accepts no line as the header."""
    blocks = read_text_blocks(source)
    first_block = next(blocks, "")
    if (header := _find_header(first_block, select_columns)) is None:
        return None
    indices = get_column_indices(header.names, select_columns(header.names), source)
    tables, line_numbers, line_count = [], [], header.line_number
    for block in itertools.chain([first_block.split("\n", header.line_number)[-1]], blocks):
        lines = pc.split_pattern(pa.array([block]), "\n").flatten()[:-1]
        is_data = _find_data_lines(lines, header)
        table, line_indices = _parse_regular_block(block, len(lines), header, indices) or _parse_irregular_block(
            block, line_count, header, indices, source
        )
        tables.append(pa.table({name: clean_text(table[name]) for name in indices}).filter(is_data[line_indices]))
        line_numbers.append(line_count + 1 + line_indices[is_data[line_indices]])
        line_count += len(lines)
    return InputTable(source, header.names, pa.concat_tables(tables), np.concatenate(line_numbers), header.delimiter)


def read_text_blocks(source: str) -> Iterator[str]:
    """Yield the decompressed text in blocks of whole rows, each line ending in a line feed."""
    path = Path(source).expanduser()
    with path.open("rb") as file:
        stream = pa.input_stream(file, compression=COMPRESSIONS.get(path.suffix.lower()))
        text = io.TextIOWrapper(stream, "utf-8-sig", "replace")
        try:
            while block := _read_block(text):
                if "\0" in block:
                    raise InputError(f"{source} is not UTF-8 text, Parquet or Feather; save it as CSV in UTF-8.")
                yield block if block.endswith("\n") else f"{block}\n"
        except OSError as error:
            raise InputError(f"{source} is damaged or truncated: {error}.") from error


def _find_data_lines(lines: pa.Array, header: _Header) -> np.ndarray:
    """Return a mask without blank lines, a spreadsheet's totals, and the repeated header of concatenated files."""
    is_blank_or_total = match_cells(lines, r'[,;\t| ]*|"?(?i:total|sum)"?[,;\t|].*')
    return ~is_blank_or_total & np.asarray(pc.not_equal(lines, header.line))


def _read_block(text: TextIO) -> str:
    lines = [text.read(BLOCK_CHARACTER_COUNT) + text.readline()]
    quote_count = lines[0].count('"')
    while quote_count % 2 and (line := text.readline()):  # A quoted cell may span lines.
        lines.append(line)
        quote_count += line.count('"')
    return "".join(lines)


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()].strip(" ")], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(block: str, select_columns: ColumnSelector) -> _Header | None:
    """Return the first line that names the columns, or the last of several consecutive ones: a title may match too."""
    numbered_lines = enumerate(block.split("\n", HEADER_SEARCH_LINE_COUNT)[:-1], 1)
    lines = [(number, line) for number, line in numbered_lines if line.strip(_BLANK_CHARACTERS)]
    header = None
    for index, (line_number, line) in enumerate(lines):
        next_line = lines[index + 1][1] if index + 1 < len(lines) else ""
        delimiter, names = _parse_header(line.lstrip("# "), next_line)
        number_count = sum(name[:1].isdigit() for name in names)
        name_count = sum(map(bool, names))
        if header:
            is_candidate = not number_count and name_count >= sum(map(bool, header.names))
        else:
            is_candidate = number_count <= name_count / 2
        if is_candidate and select_columns(names):
            header = _Header(line, line_number, delimiter, names)
        elif header:
            break
    return header


def _parse_header(line: str, next_line: str) -> tuple[str, list[str]]:
    """Return the delimiter and the normalized column names."""
    delimiter = max(_DELIMITERS, key=re.sub(r'"[^"]*"', "", line).count)
    # NumPy's savetxt and R's write.table separate cells with spaces.
    if delimiter not in line and 1 < len(_split_line(line, " ")) <= len(_split_line(next_line, " ")):
        delimiter = " "
    names = [normalize_name(cell) for cell in _split_line(line, delimiter)]
    # R's write.table gives its quoted row names no header cell.
    has_row_names = line[:1] == next_line[:1] == '"' and len(_split_line(next_line, delimiter)) == len(names) + 1
    return delimiter, ["", *names] if has_row_names else names


def _parse_regular_block(
    block: str, line_count: int, header: _Header, indices: dict[str, int]
) -> tuple[pa.Table, np.ndarray] | None:
    """Return the columns and each row's line index, or None unless each line is one row of the header's length."""
    selected = [str(index) for index in indices.values()]
    if header.delimiter == " " and re.search(r"(?m)^ |  | $", block):
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block.encode()),
            pyarrow.csv.ReadOptions(column_names=[str(index) for index in range(len(header.names))]),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(selected, pa.string()), include_columns=selected),
        )
    except pa.ArrowInvalid:
        return None
    return (table.rename_columns(list(indices)), np.arange(line_count)) if len(table) == line_count else None


def _parse_irregular_block(
    block: str, line_offset: int, header: _Header, indices: dict[str, int], source: str
) -> tuple[pa.Table, np.ndarray]:
    """Parse a block with short rows or multi-line cells, which pyarrow can neither pad nor give line numbers for."""
    # Only strict mode reports an unclosed quote, which would otherwise hide every row below it.
    is_strict = block.count('"') % 2 == 1
    reader = csv.reader(io.StringIO(block), delimiter=header.delimiter, skipinitialspace=True, strict=is_strict)
    columns: dict[str, list[str]] = {name: [] for name in indices}
    line_indices = [0]
    try:
        for cells in reader:
            if "".join(cells[len(header.names) :]).strip():
                raise csv.Error(f"it has {len(cells)} cells, but the header has {len(header.names)}")
            for name, index in indices.items():
                columns[name].append(cells[index] if index < len(cells) else "")
            line_indices.append(reader.line_num)
    except csv.Error as error:
        raise InputError(
            f"Line {line_offset + 1 + line_indices[-1]} of {source}: Check its quotes and separators; {error}."
        ) from error
    schema = pa.schema(dict.fromkeys(indices, pa.string()))
    return pa.table(columns, schema), np.array(line_indices[:-1], np.int64)
