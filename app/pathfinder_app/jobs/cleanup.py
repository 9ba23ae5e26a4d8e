"""Bounds the derived files of a project: split previews, superseded caches and the remains of killed exports.

A cache entry's modification time is that of its last use (`mark_used`).
"""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pathfinder_app.exports.export import EXPORTS_FOLDER
from pathfinder_app.project import Project
from pathfinder_app.review.splitting import CUTS_FOLDER
from pathfinder_app.storage.runs import latest_source
from pathfinder_engine.core.blocks import fingerprint
from pathfinder_engine.core.dataset import SEGMENTED_FOLDER, Dataset
from pathfinder_engine.core.files import create_work_directory, mark_used, remove_abandoned_files
from pathfinder_engine.core.stages import AFFINITIES_FILE

MAX_PREVIEW_COUNT = 64
MIN_PREVIEW_AGE_S = 60  # A request may still be reading a newer one.
PRECOMPUTE_MARKER_FILE = ".precompute-started"  # Modified when the last successful precompute started.
_CACHE_ENTRY_PATTERN = re.compile(r"(?P<stage>.+)-[0-9a-f]{16}(?P<suffix>\.\w+)?")
# What is in the unlocked work directory of an export job of release 0.1.0.
_EXPORT_JOB_ENTRY_PATTERN = re.compile(r"all\.zip|\d{8}-\d{9}-\w+-\w+")


def prune_previews(dataset: Dataset) -> None:
    """Remove the least recently used split previews beyond `MAX_PREVIEW_COUNT`, with their meshes."""
    previews = sorted((path.stat().st_mtime, path) for path in (dataset.cache / CUTS_FOLDER).glob("[!.]*"))
    for used_at, path in previews[:-MAX_PREVIEW_COUNT]:
        if used_at < time.time() - MIN_PREVIEW_AGE_S:
            for directory in dataset.cache.glob(f"*/{CUTS_FOLDER}/{path.stem}"):
                shutil.rmtree(directory)
            path.unlink(missing_ok=True)


def remove_killed_exports(project: Project) -> None:
    """Remove the work directories of export jobs and downloads whose process has ended."""
    remove_abandoned_files(project.folder / EXPORTS_FOLDER)
    for directory in (project.folder / EXPORTS_FOLDER).glob(".????????/"):
        names = [path.name for path in directory.glob("*")]
        if names and all(map(_EXPORT_JOB_ENTRY_PATTERN.fullmatch, names)):
            shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def prune_cache_on_success(project: Project) -> Iterator[None]:
    """Wrap a precompute, under its lock. If it succeeds, remove the cache entries that it has superseded.

    Entries that were used since the previous precompute started are kept, so a return to the previous settings is
    free, and so are those of a stage that this precompute did not run.
    """
    cache = project.dataset.cache
    marker = cache / PRECOMPUTE_MARKER_FILE
    with create_work_directory(cache) as work_directory:
        # Times come from the file system, whose clock may differ from this machine's.
        (new_marker := work_directory / marker.name).touch()
        if key := project.manifest.segmented_by:
            mark_used(project.dataset.folder / SEGMENTED_FOLDER / key)
        yield
        if marker.exists():
            expired = _find_expired_entries(project, marker.stat().st_mtime_ns, new_marker.stat().st_mtime_ns)
            for index, path in enumerate(expired):
                # A rename is atomic, so a kill cannot leave part of a store to be taken for a whole one.
                with suppress(OSError):  # It is another user's or, on Windows, open.
                    path.rename(work_directory / str(index))
        new_marker.replace(marker)
    for directory in cache.glob("[!.]*/"):
        remove_abandoned_files(directory)


def _find_expired_entries(project: Project, previous_start_ns: int, start_ns: int) -> list[Path]:
    """Return the superseded paths that the current results do not name, last used before `previous_start_ns`."""
    dataset, segmentation_key = project.dataset, project.manifest.segmented_by
    stages = {
        path: match.group("stage", "suffix")
        for path in dataset.cache.glob("[!.]*")
        if (match := _CACHE_ENTRY_PATTERN.fullmatch(path.name))
    }
    current_stages = {stage for path, stage in stages.items() if path.stat().st_mtime_ns >= start_ns}
    superseded = [path for path, stage in stages.items() if stage in current_stages]
    superseded += (dataset.folder / SEGMENTED_FOLDER).glob("[!.]*")

    run_key = fingerprint(latest_source(project.database))
    indexes = [dataset.cache / name for name in (AFFINITIES_FILE, f"segmentations-{segmentation_key}.json")]
    current_names = {segmentation_key, f"morphology-{run_key}.safetensors", f"joins-{run_key}.safetensors"}
    for index in filter(Path.exists, indexes):
        current_names |= {index.name, *re.findall(r'"folder":\s*"([^"]+)"', index.read_text())}
    return [
        path for path in superseded if path.name not in current_names and path.stat().st_mtime_ns < previous_start_ns
    ]
