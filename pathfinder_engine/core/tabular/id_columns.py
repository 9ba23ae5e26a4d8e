"""The names that tools give to columns of IDs. Patterns match normalized names without their underscores."""

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.tabular.input_table import match_name

SUPERVOXEL_COLUMN = r"(pt)?(supervoxel|fragment|sv)s?(ids?)?"
SEGMENT_COLUMN = r"(segment|seg)s?(ids?)?"
NEURON_COLUMN = r"(pt)?(neuron|body|root|agglomerate|agglomeration|agglo)(ids?)?"
# In a CAVE table, `id` is the annotation's ID.
_CAVE_COLUMN = r"(pre|post|ctr)?pt(position[xyz]?|supervoxelid|rootid)|valid|created|targetid|supercededid"


def find_columns(header: list[str], pattern: str) -> list[str]:
    return [name for name in header if match_name(pattern, name)]


def find_column(header: list[str], source: str, *patterns: str) -> str | None:
    """Return the column that matches the first of `patterns` to match any. Several matches are an error."""
    for pattern in patterns:
        if len(names := find_columns(header, pattern)) > 1:
            raise InputError(f"{source} has both {names[0]} and {names[1]}; keep the column that is meant.")
        if names:
            return names[0]
    return None


def has_annotation_ids(header: list[str]) -> bool:
    """Return whether a column named `id` would number annotations rather than segments."""
    return bool(find_columns(header, f"{_CAVE_COLUMN}|{SUPERVOXEL_COLUMN}|coordinate1"))


def find_id_column(header: list[str], source: str, pattern: str) -> str | None:
    """Return the one column that matches `pattern` or is a plain `id` of segments."""
    names = find_columns(header, pattern if has_annotation_ids(header) else f"{pattern}|ids?")
    if len(names) > 1:
        raise InputError(f"{source} has {len(names)} columns of IDs ({', '.join(names)}); keep the one that is meant.")
    return names[0] if names else None
