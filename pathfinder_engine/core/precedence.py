"""Work that a person waits for comes first: while it holds a project's lock, batch work pauses between blocks."""

from pathlib import Path

import psutil
from filelock import FileLock

BATCH_NICENESS = 10
MAX_NICENESS = 19


def precedence(cache: Path) -> FileLock:
    """The lock dies with its process."""
    return FileLock(cache / ".precedence.lock")


def give_way(cache: Path) -> None:
    with precedence(cache):
        pass


def run_as_batch() -> None:
    """Lower the CPU priority of this process and its children, for the blocks that are already under way."""
    process = psutil.Process()
    # Windows has priority classes instead of niceness, and psutil defines their names only there.
    process.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", min(process.nice() + BATCH_NICENESS, MAX_NICENESS)))
