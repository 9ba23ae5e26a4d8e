"""Converts columns to arrays of numbers, IDs and neuron labels, without Python work for each cell."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pathfinder_engine.core.labels import LARGEST_ID
from pathfinder_engine.core.tabular.input_table import InputTable, match_cells

SPREADSHEET_DIGIT_COUNT = 15
# A column is refused if exact IDs would look rounded to float64 with a probability below 2^-14.
MIN_ROUNDING_EVIDENCE_BITS = 14

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_GROUP_SEPARATORS = " \u00a0\u202f'\u2019"
_DECIMAL_POINT, _DECIMAL_COMMA = (
    rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{separator}{_GROUP_SEPARATORS}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}"
    for mark, separator in (".,", ",.")
)
_SCIENTIFIC = r"\d+(?:\.\d+)?[eE]\+?\d+"
# R writes 100000 as 1e+05, and NumPy's savetxt writes all digits of a float. A spreadsheet writes an upper-case E.
_EXACT_SCIENTIFIC = r"\d(?:\.\d?[1-9])?e\+(?:0\d|1[0-4])|\d\.\d{15,}e\+\d\d"
_UNASSIGNED = r"(?i)-1(?:[.,]0*)?|[-+]?inf|false|unassigned|unknown|unlabell?ed|background"
_NOT_AN_ID = "is not a segment ID, which is a whole number below 2^64."
_ROUNDED_BY_SPREADSHEET = "is not a segment ID, but one that a spreadsheet has rounded; get the IDs again, as text."
_ROUNDED_TO_FLOAT = "is not a segment ID, but one rounded to a float; save the IDs as integers or as text."


def normalize_numbers(table: InputTable, name: str, text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Rewrite the numeric cells of `text` with a decimal point and no digit grouping. Other cells are unchanged.

    A cell such as 1,202 or 1.202 fits both conventions. The column's other cells decide, and then the delimiter.
    """
    fits_point, fits_comma = match_cells(text, _DECIMAL_POINT), match_cells(text, _DECIMAL_COMMA)
    has_point, has_comma = (fits_point & ~fits_comma).any(), (fits_comma & ~fits_point).any()
    if has_point == has_comma:
        # Semicolons go with the locales that write a decimal comma, and commas with those that do not.
        marks = {";": ".,", ",": "," if has_comma else ""}.get(table.delimiter or "", ",")
        is_ambiguous = fits_point & fits_comma & (match_cells(text, f".*[{marks}].*") if marks else False)
        table.check_cells(
            name, is_ambiguous, "could have a decimal mark or a thousands separator; save it without digit grouping."
        )
    uses_comma = fits_comma & (~fits_point | (has_comma and not has_point))
    text = pc.if_else(fits_point & ~uses_comma, pc.replace_substring_regex(text, f"[,+{_GROUP_SEPARATORS}]", ""), text)
    if not uses_comma.any():
        return text
    ungrouped = pc.replace_substring_regex(text, f"[.+{_GROUP_SEPARATORS}]", "")
    return pc.if_else(uses_comma, pc.replace_substring(ungrouped, ",", "."), text)


def parse_numbers(table: InputTable, name: str, message: str, text: pa.ChunkedArray | None = None) -> np.ndarray:
    """Return column `name`, or `text` derived from it, as float64 with NaN for missing cells.

    `message` follows an invalid cell in the error.
    """
    if text is None and _is_numeric(table.columns[name].type):
        return np.asarray(table.columns[name].cast(pa.float64(), safe=False))
    text = table.get_text(name) if text is None else text
    if table.delimiter != ";":
        with suppress(pa.ArrowInvalid):
            return np.asarray(text.cast(pa.float64()))
    text = normalize_numbers(table, name, text)
    table.check_cells(
        name, np.asarray(text.is_valid()) & ~match_cells(text, rf"-?(?:\d+\.?\d*|\.\d+){_EXPONENT}"), message
    )
    return np.asarray(text.cast(pa.float64()))


def parse_probabilities(table: InputTable, name: str, check_range: bool = True) -> np.ndarray:
    """Return fractions, with NaN for missing cells. A cell may be a percentage."""
    message, text = "is not a probability from 0 to 1.", table.get_text(name)
    is_percentage = np.asarray(pc.ends_with(text, "%").fill_null(False))
    values = parse_numbers(table, name, message, pc.utf8_rtrim(text, "% \u00a0")) / np.where(is_percentage, 100, 1)
    table.check_cells(name, check_range & ((values < 0) | (values > 1)), message)
    return np.asarray(values)


def parse_ids(table: InputTable, name: str) -> np.ndarray:
    """Return a column as uint64, with 0 for missing cells. IDs that have lost digits are refused."""
    column = table.columns[name]
    if pa.types.is_floating(column.type):
        return _convert_float_ids(table, name, np.asarray(column))
    if pa.types.is_integer(column.type):
        ids = np.asarray(column.fill_null(0))
        table.check_cells(name, ids < 0, _NOT_AN_ID)
        return _check_precision(table, name, ids.astype(np.uint64))
    return _parse_text_ids(table, name, table.get_text(name))


def parse_neuron_labels(table: InputTable, name: str) -> np.ndarray:
    """Return a uint64 label for each row, equal for rows of one neuron, and 0 for rows without a neuron.

    The column holds either IDs or names.
    """
    column = table.columns[name]
    if _is_numeric(column.type):
        values = np.asarray(column.fill_null(0))
        table.check_cells(name, values < -1, _NOT_AN_ID)
        if values.dtype.kind == "f":
            return _convert_float_ids(table, name, np.maximum(values, 0))
        return _check_precision(table, name, np.maximum(values, 0).astype(np.uint64))
    text = table.get_text(name)
    if _is_all_digits(text):
        return _parse_text_ids(table, name, text)
    text = pc.if_else(match_cells(text, rf"{_UNASSIGNED}|0+(?:[.,]0*)?"), None, text)
    is_number = match_cells(text, f"{_DECIMAL_POINT}|{_DECIMAL_COMMA}")
    if is_number.any():
        # Among IDs, a word such as "orphan" is more likely a remark than the name of one neuron.
        is_name = np.asarray(text.is_valid()) & ~is_number
        table.check_cells(name, is_name, "is text among numeric IDs; leave the cell empty for no neuron.")
        return _parse_text_ids(table, name, text)
    return (np.asarray(text.combine_chunks().dictionary_encode().indices.fill_null(-1)) + 1).astype(np.uint64)


def _is_numeric(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type))


def _is_all_digits(text: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.ascii_is_decimal(text), min_count=0).as_py())


def _parse_text_ids(table: InputTable, name: str, text: pa.ChunkedArray) -> np.ndarray:
    text, float_ids = text.fill_null("0"), np.zeros(len(text), np.uint64)
    if not _is_all_digits(text):
        is_exact = match_cells(text, _EXACT_SCIENTIFIC)
        text = normalize_numbers(table, name, text)
        table.check_cells(name, match_cells(text, _SCIENTIFIC) & ~is_exact, _ROUNDED_BY_SPREADSHEET)
        is_float = is_exact | match_cells(text, r"\d+\.0*")
        float_ids = _convert_float_ids(table, name, np.asarray(pc.if_else(is_float, text, "0").cast(pa.float64())))
        text = pc.if_else(is_float, "0", text)
        table.check_cells(name, ~np.asarray(pc.ascii_is_decimal(text)), _NOT_AN_ID)
    try:
        ids = np.asarray(text.cast(pa.uint64()))
    except pa.ArrowInvalid:
        digits = pc.ascii_lpad(pc.ascii_ltrim(text, "0"), 20, "0")
        is_too_large = pc.or_(pc.greater(pc.binary_length(digits), 20), pc.greater(digits, str(LARGEST_ID)))
        table.check_cells(name, np.asarray(is_too_large), _NOT_AN_ID)
        raise
    return _check_precision(table, name, ids + float_ids)


def _convert_float_ids(table: InputTable, name: str, values: np.ndarray) -> np.ndarray:
    """pandas converts an integer column with a missing value to floats, which are exact only for small IDs."""
    values = np.where(np.isnan(values), 0, values)
    table.check_cells(name, values >= 2.0 ** (np.finfo(values.dtype).nmant + 1), _ROUNDED_TO_FLOAT)
    table.check_cells(name, (values < 0) | (values != np.floor(values)), _NOT_AN_ID)
    return values.astype(np.uint64)


def _check_precision(table: InputTable, name: str, ids: np.ndarray) -> np.ndarray:
    """Return `ids`, unless all long ones look rounded. One exact ID shows that the column is intact."""
    is_long = ids >= 10**SPREADSHEET_DIGIT_COUNT
    powers = np.uint64(10) ** np.arange(20, dtype=np.uint64)
    lost_digit_counts = np.searchsorted(powers, ids[is_long], "right") - SPREADSHEET_DIGIT_COUNT
    if not (ids[is_long] % powers[lost_digit_counts]).any():
        table.check_cells(name, is_long, _ROUNDED_BY_SPREADSHEET)
    # R reads IDs as float64 and writes them back as integers, which are then multiples of the float spacing.
    large_ids = ids[is_large := ids > 2**53]
    spacings = np.spacing(large_ids.astype(np.float64)).astype(np.uint64)
    if not (large_ids % spacings).any():
        # IDs that were built by a bit shift are multiples of far more than the spacing.
        is_evidence = large_ids % (spacings * np.uint64(256)) != 0
        first_rows = np.unique(large_ids[is_evidence], return_index=True)[1]
        if np.log2(spacings[is_evidence][first_rows]).sum() >= MIN_ROUNDING_EVIDENCE_BITS:
            table.check_cells(name, is_large, _ROUNDED_TO_FLOAT)
    return ids
