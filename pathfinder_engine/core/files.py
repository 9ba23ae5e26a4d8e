"""Atomic and durable file writes, and the removal of temporary files that a killed process left."""

import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from filelock import FileLock

TEMPORARY_PREFIX = ".partial-"
# The temporary path of `atomic_path` has no lock, so only its age shows that its process has ended.
MAX_TEMPORARY_AGE_S = 24 * 3600
_TEMPORARY_PATH_PATTERN = re.compile(rf"{re.escape(TEMPORARY_PREFIX)}[0-9a-f]{{8}}-.+")
_WORK_DIRECTORY_PATTERN = re.compile(rf"{re.escape(TEMPORARY_PREFIX)}[0-9a-f]{{32}}")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path` to write a file or directory to. It replaces `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary_path
        if temporary_path.is_file():
            sync_file(temporary_path)
        elif path.is_dir():
            shutil.rmtree(path)
        temporary_path.replace(path)
    finally:
        _remove_path(temporary_path)


@contextmanager
def create_work_directory(parent: Path) -> Iterator[Path]:
    """Yield a hidden directory in `parent` for large temporary files, and remove it on exit.

    It is locked while in use. If the process is killed, the next call for the same `parent` removes it.
    """
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_files(parent)
    directory = parent / f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}"
    with _lock_then_remove(directory):
        directory.mkdir()
        yield directory


def remove_abandoned_files(parent: Path) -> None:
    """Remove the temporary files and work directories in `parent` whose process has ended."""
    for path in parent.glob(f"{TEMPORARY_PREFIX}*"):
        # The lock is held (filelock's Timeout is an OSError), or the path is gone or is another user's.
        with suppress(OSError):
            if _WORK_DIRECTORY_PATTERN.fullmatch(path.name):
                with _lock_then_remove(path):
                    pass
            elif _TEMPORARY_PATH_PATTERN.fullmatch(path.name):
                cutoff = time.time() - MAX_TEMPORARY_AGE_S
                if all(entry.lstat().st_mtime < cutoff for entry in chain([path], path.rglob("*"))):
                    _remove_path(path)


@contextmanager
def _lock_then_remove(directory: Path) -> Iterator[None]:
    """Hold the lock of a work directory, and remove both on exit. Raise `filelock.Timeout` if it is in use."""
    lock_path = directory.with_name(f"{directory.name}.lock")
    lock = FileLock(lock_path, blocking=False)
    lock.acquire()
    try:
        yield
    finally:
        _remove_path(directory)
        lock.release()
        lock_path.unlink(missing_ok=True)


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)  # A failed writer may not have stopped yet.
    else:
        path.unlink(missing_ok=True)


def mark_used(path: Path) -> None:
    """Set the modification time of a cache entry, if it exists and is writable. Pruning keeps recently used ones."""
    with suppress(OSError):
        os.utime(path)


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def copy_durably(source: Path, path: Path) -> None:
    """Copy `source` to `path` so that the copy survives a power failure, as a file that the edit log names must."""
    with atomic_path(path) as temporary_path:
        shutil.copyfile(source, temporary_path)
    if sys.platform != "win32":  # Windows cannot open a directory with `os.open`.
        for directory in path.parents[:2]:
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
    if sys.platform == "darwin":
        import fcntl

        # On macOS, fsync leaves data in the drive's cache. This flushes it, on file systems that support the call.
        with path.open("rb+") as file, suppress(OSError):
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
