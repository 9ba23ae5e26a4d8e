"""Moves a finished export to its destination, replacing only the files that an earlier export wrote there.

An export's provenance record lists its `files`, as POSIX paths relative to the directory that holds the record.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from pathfinder_app.project import DATABASE_FILE, MODELS_FOLDER, PROJECT_FILE, TOKEN_FILE, VOLUMES_FOLDER, Project
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.files import TEMPORARY_PREFIX, atomic_path, sync_file
from pathfinder_engine.core.sources.locations import local_path

PROVENANCE_FILE = "provenance.json"

# The records of release 0.1.0 have no `files`. These are the paths that it wrote for each kind of export.
_PRECOMPUTED = r"info|[\d.]+_[\d.]+_[\d.]+/-?\d+--?\d+(_-?\d+--?\d+){2}"
_VOLUME = rf"zarr\.json|c/\d+/\d+/\d+|{_PRECOMPUTED}"
_SITE = (
    rf"state\.json|(image|segmentation)/({_PRECOMPUTED})"
    r"|segmentation/(mesh|skeletons|properties)/(info|\d+(:0|\.mesh)?)"
    r"|(merges|mergers|suspects)/(info|spatial0/0_0_0|(by_id|rel_neurons)/\d+)"
)
_UNLISTED_LAYOUTS = {"labels": _VOLUME, "image": _VOLUME, "neuroglancer": _SITE}


def check_destination(project: Project, output_path: Path, overwrite: bool, is_directory: bool = False) -> None:
    """Raise `InputError` unless a file, or with `is_directory` a directory, may be written at `output_path`."""
    target, description = output_path.resolve(), project.description
    sources = (local_path(source) for source in (description.image_source, description.segmentation_source) if source)
    # The names of the database's journals and markers start with its own.
    database_name = target.name if target.name.startswith(DATABASE_FILE) else DATABASE_FILE
    project_names = (PROJECT_FILE, database_name, TOKEN_FILE, VOLUMES_FOLDER, MODELS_FOLDER)
    project_paths = (project.folder / name for name in project_names)
    # The source of a synthetic project is a description, which reads as a relative path.
    for protected in (path.resolve() for path in (*sources, *project_paths) if path and path.is_absolute()):
        if target.is_relative_to(protected) or protected.is_relative_to(target):
            raise InputError(
                f"{output_path} would overwrite part of the project or of its sources; choose another name."
            )
    if not target.exists():
        return
    if not overwrite:
        raise InputError(f"{output_path} already exists; add --overwrite to replace it.")
    if target.is_dir() != is_directory:
        actual, expected = ("file", "directory") if is_directory else ("directory", "file")
        raise InputError(f"{output_path} is a {actual}, but the output is a {expected}; choose another name.")
    has_entries = is_directory and any(not path.name.startswith(TEMPORARY_PREFIX) for path in target.iterdir())
    if has_entries and not _read_record(target / PROVENANCE_FILE):
        raise InputError(f"{output_path} is a directory that is not empty and holds no export; choose another name.")


def get_record_path(output_path: Path) -> Path:
    """Return the path of the provenance record of an export that is one file."""
    return output_path.with_name(f"{output_path.name}.{PROVENANCE_FILE}")


def install_directory(temporary_directory: Path, output_directory: Path, provenance: Mapping[str, object]) -> None:
    """Move the export in `temporary_directory` to `output_directory`, which may hold an earlier export."""
    record_path, names = output_directory / PROVENANCE_FILE, _list_files(temporary_directory)
    if not output_directory.exists():
        _write_record(temporary_directory / PROVENANCE_FILE, provenance, names)
        temporary_directory.rename(output_directory)
        return
    record = _read_record(record_path)
    earlier_names = _get_listed_files(record, output_directory)
    if record and "files" not in record:
        earlier_names = _find_unlisted_files(record["export"], output_directory)
    _replace_files(temporary_directory, names, record_path, earlier_names, provenance)


def install_file(temporary_path: Path, output_path: Path, provenance: Mapping[str, object]) -> None:
    """Move `temporary_path` to `output_path`, with the sidecar files that are beside it."""
    record_path, names = get_record_path(output_path), _list_files(temporary_path.parent)
    for name in names:
        sync_file(temporary_path.parent / name)
    listed_names = _get_listed_files(_read_record(record_path), output_path.parent)
    earlier_sidecars = {name for name in listed_names if name.startswith(f"{output_path.name}.")}
    _replace_files(temporary_path.parent, names, record_path, earlier_sidecars, provenance, output_path.name)


def _replace_files(
    temporary_directory: Path,
    names: set[str],
    record_path: Path,
    earlier_names: set[str],
    provenance: Mapping[str, object],
    main_name: str | None = None,
) -> None:
    """Remove `earlier_names` from the record's directory, and move `names` there. `main_name` may already exist."""
    directory = record_path.parent
    conflicts = [name for name in names - earlier_names - {main_name} if os.path.lexists(directory / name)]
    conflicts += [
        name
        for name in _get_parents(names)
        if (directory / name).is_symlink() or ((directory / name).is_file() and name not in earlier_names)
    ]
    if conflicts:
        raise InputError(
            f"{directory / min(conflicts)} was not written by an earlier export, and this export would replace it; "
            "move it or choose another name."
        )
    # If the process is killed from here on, this record lets the next export remove the files of both.
    _write_record(record_path, {**provenance, "incomplete": True}, earlier_names | names)
    # A volume's metadata is above its chunks. It goes first and arrives last, so that a partial volume does not open.
    for name in sorted(earlier_names, key=_get_depth):
        (directory / name).unlink(missing_ok=True)
    for name in sorted(_get_parents(earlier_names), key=_get_depth, reverse=True):
        with suppress(OSError):  # It holds other files.
            (directory / name).rmdir()
    for name in sorted(names, key=_get_depth, reverse=True):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (temporary_directory / name).replace(directory / name)
    _write_record(record_path, provenance, names)


def _get_depth(name: str) -> int:
    return name.count("/")


def _get_parents(names: Iterable[str]) -> set[str]:
    return {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}


def _list_files(directory: Path) -> set[str]:
    return {
        Path(parent, name).relative_to(directory).as_posix()
        for parent, _, names in os.walk(directory)
        for name in names
    }


def _write_record(path: Path, provenance: Mapping[str, object], names: set[str]) -> None:
    with atomic_path(path) as temporary_path:
        temporary_path.write_text(json.dumps({**provenance, "files": sorted(names)}, indent=2))


def _read_record(path: Path) -> dict[str, Any]:
    """Return the provenance record at `path`, or an empty one if it is missing, damaged or another program's."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return record if isinstance(record, dict) and {"export", "pathfinder"} <= record.keys() else {}


def _get_listed_files(record: Mapping[str, Any], directory: Path) -> set[str]:
    """Return the record's files that exist inside `directory` and are not reached through a symbolic link."""
    paths = {name: directory / name for name in record.get("files", ())}
    return {
        name
        for name, path in paths.items()
        if path.is_file() and path.is_relative_to(directory) and path.resolve() == path
    }


def _find_unlisted_files(kind: str, directory: Path) -> set[str]:
    """Return the files in `directory` that release 0.1.0 wrote for an export of `kind`."""
    if pattern := _UNLISTED_LAYOUTS.get(kind):
        return {name for name in _list_files(directory) if re.fullmatch(pattern, name)}
    # A user's skeleton or mesh may also be named after its neuron. The record was written after the export's files.
    exported_ns = (directory / PROVENANCE_FILE).stat().st_mtime_ns
    return {
        path.name
        for path in directory.iterdir()
        if path.stem.isdigit() and path.suffix == f".{kind}" and path.is_file()
        if (_has_swc_header(path) if kind == "swc" else path.stat().st_mtime_ns <= exported_ns)
    }


def _has_swc_header(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline().rstrip() == f"# Neuron {path.stem}, in micrometres".encode()
