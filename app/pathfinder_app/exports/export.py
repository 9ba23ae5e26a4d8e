"""Picks the writer for an export, and runs it in a work directory."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from pathfinder_app.config import Config
from pathfinder_app.exports import cave, points, shapes, tables
from pathfinder_app.exports.destination import check_destination, install_directory, install_file
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.exports.tiff import MAX_IMAGEJ_LABEL, narrow_labels, rank_labels
from pathfinder_app.exports.volumes import DIRECTORY_SUFFIXES, TIFF_SUFFIXES, relabelled, write_volume
from pathfinder_app.names import DEFAULT_SITE_URL, TABLE_EXPORTS, Export, State
from pathfinder_app.project import Project
from pathfinder_app.review.states import NOT_PRECOMPUTED
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.files import create_work_directory, sync_file
from pathfinder_engine.core.progress import Progress, silent

EXPORTS_FOLDER = "exports"
_SUFFIXES = dict.fromkeys(TABLE_EXPORTS, (".csv", ".parquet")) | {Export.NML: (".nml",)}
_SHAPE_WRITERS: dict[Export, Callable[[Path, Snapshot, Progress], int]] = {
    Export.SWC: shapes.write_swc,
    Export.NML: shapes.write_nml,
    Export.OBJ: partial(shapes.write_meshes, ".obj"),
    Export.PLY: partial(shapes.write_meshes, ".ply"),
}


def export(
    snapshot: Snapshot,
    what: Export,
    out: Path,
    overwrite: bool = False,
    progress: Progress = silent,
    url: str = DEFAULT_SITE_URL,
) -> str:
    """Write the export whole or not at all. Returns a phrase that says what it holds."""
    is_volume = what in (Export.IMAGE, Export.LABELS)
    is_directory = out.suffix.lower() in DIRECTORY_SUFFIXES if is_volume else what not in _SUFFIXES
    check_destination(snapshot.project, out, overwrite, is_directory)
    if what in _SUFFIXES and out.suffix.lower() not in _SUFFIXES[what]:
        raise InputError(f"The name of the {what} export must end in {' or '.join(_SUFFIXES[what])}.")
    if snapshot.version is not None and snapshot.state is not State.PROOFREAD:
        raise InputError(f"A version is a proofread state, so it does not go with the state {snapshot.state}.")
    if snapshot.chosen and what not in _SHAPE_WRITERS:
        raise InputError(f"--neuron is for the exports {', '.join(_SHAPE_WRITERS)}.")
    output_path = out.resolve() if is_directory else out.parent.resolve() / out.name
    # An existing output directory may be a mount point, and files cannot be renamed across file systems.
    with create_work_directory(output_path if output_path.is_dir() else output_path.parent) as work_directory:
        temporary_path = work_directory / (f"export{out.suffix}" if is_directory else out.name)
        summary = _write(snapshot, what, temporary_path, url, progress)
        install = install_directory if is_directory else install_file
        install(temporary_path, output_path, {"export": what} | snapshot.provenance())
    return summary


def _write(snapshot: Snapshot, what: Export, path: Path, url: str, progress: Progress) -> str:
    suffix, state = path.suffix.lower(), snapshot.state
    if what is Export.IMAGE:
        write_volume(path, suffix, snapshot.project.dataset.image[0], "image", progress)
        return "the image"
    if what is Export.LABELS:
        return _write_labels(snapshot, path, progress)
    if what is Export.NEUROGLANCER:
        from pathfinder_app.exports.static_site import write_site  # Its library is slow to import.

        return f"a Neuroglancer site of {write_site(path, snapshot, url, progress):,} neurons, for {url},"
    if what in _SHAPE_WRITERS:
        return f"{_SHAPE_WRITERS[what](path, snapshot, progress):,} {state} neurons as {what.upper()}"
    return _write_table(snapshot, what, path)


def _write_labels(snapshot: Snapshot, path: Path, progress: Progress) -> str:
    """Write neuron IDs. A TIFF with IDs that ImageJ cannot hold gets a renumbered copy and a lookup table."""
    labels, suffix = relabelled(snapshot.dataset.segmentation[0], snapshot.graph), path.suffix.lower()
    summary = f"the {snapshot.state} labels"
    if suffix in TIFF_SUFFIXES:
        neuron_ids = snapshot.neuron_ids
        if neuron_ids[-1] > MAX_IMAGEJ_LABEL:
            copy_path = path.with_name(f"{path.name}.fiji.tif")
            write_volume(copy_path, suffix, rank_labels(labels, np.array(neuron_ids, np.uint64)), "labels", progress)
            tables.write_rows(copy_path.with_suffix(".csv"), ("label", "neuron_id"), enumerate(neuron_ids, 1))
            summary += f" (for Fiji, which cannot hold their IDs, renumbered in {copy_path.name})"
        labels = narrow_labels(labels, neuron_ids[-1])
    write_volume(path, suffix, labels, "labels", progress)
    return summary


def _write_table(snapshot: Snapshot, what: Export, path: Path) -> str:
    grid = snapshot.project.dataset.grid
    if what is Export.MAPPING:
        dataset, count = (
            snapshot.dataset,
            tables.write_mapping(path, snapshot.dataset, snapshot.graph, snapshot.ledger.cuts),
        )
        neurons = count - sum(len(members) - 1 for members in snapshot.graph.joined_neurons())
        pieces = sum(piece in dataset.index for piece in dataset.made_by_cuts)
        cut = f" ({pieces:,} are pieces of cut ones, which only the exported labels show)" if pieces else ""
        return f"the {snapshot.state} mapping of {count:,} supervoxels{cut} to {neurons:,} neurons"
    if what is Export.DECISIONS:
        return f"{tables.write_decisions(path, grid, snapshot.log):,} decisions"
    if what is Export.NOTES:
        return f"{tables.write_notes(path, grid, snapshot.log):,} notes and statuses"
    if what is Export.POINTS:
        return f"{points.write_points(path, snapshot):,} points"
    if what is Export.CAVE:
        return cave.write_cave_edits(path, snapshot)
    if not (snapshot.queues.merges.proposals or snapshot.provenance()["models_and_config"]):
        raise InputError(NOT_PRECOMPUTED)
    return f"{tables.write_candidates(path, grid, snapshot.queues.forecast(), snapshot.ledger.cuts):,} candidates"


def export_table(
    project_directory: Path, config: Config, what: Export, suffix: str, state: State, version: str | None
) -> tuple[bytes, dict[str, object]]:
    """Return the contents of a table's file, and its provenance."""
    snapshot = Snapshot(Project(project_directory), config, state, version)
    with create_work_directory(project_directory / EXPORTS_FOLDER) as work_directory:
        export(snapshot, what, path := work_directory / f"table.{suffix}")
        return path.read_bytes(), {"export": what} | snapshot.provenance()


def export_zipped(snapshot: Snapshot, what: Export, suffix: str, archive: Path, progress: Progress) -> str:
    """Write an export and its provenance to the zip file `archive`, for a download."""
    with create_work_directory(archive.parent) as work_directory:
        summary = export(snapshot, what, work_directory / archive.stem / f"{what}{suffix}", progress=progress)
        temporary_path = Path(shutil.make_archive(str(work_directory / "all"), "zip", work_directory, archive.stem))
        sync_file(temporary_path)
        temporary_path.replace(archive)
    return summary
