"""SQLite connections, with the journal mode that is safe on the database's file system.

The write-ahead log (WAL) keeps its index in shared memory, so two machines that open it corrupt the database. On a
network file system the rollback journal is used instead, which needs only file locks.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import sqlalchemy as sa

from pathfinder_app.storage.permissions import PRIVATE_MODE
from pathfinder_engine.core.errors import InputError

# Any other type is treated as a network file system: the rollback journal is slower, but safe on both.
LOCAL_FILE_SYSTEMS = {
    *("bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "jfs", "overlay", "tmpfs", "xfs", "zfs"),
    *("apfs", "hfs", "exfat", "fat32", "ntfs", "ntfs3", "refs", "vfat"),
}
# Marks a database that has been opened over a network, because the file server itself sees a local disk.
NETWORK_MARKER_SUFFIX = ".network"


def create_sqlite_engine(path: Path, timeout_s: float = 30) -> sa.Engine:
    """Return an engine for the database at `path`, which is created with mode 600 if it is missing.

    `timeout_s` is how long a statement waits for another connection's lock.
    """
    if not path.exists():
        path.touch(mode=PRIVATE_MODE)  # SQLite gives its journal, WAL and shared-memory files the same mode.
    marker_path = path.with_name(path.name + NETWORK_MARKER_SUFFIX)
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), connect_args={"timeout": timeout_s})

    @sa.event.listens_for(engine, "do_connect")
    def leave_wal_on_network(*_: object) -> None:
        if not marker_path.exists() and not is_on_local_file_system(path):
            _switch_to_rollback_journal(path, marker_path)

    @sa.event.listens_for(engine, "connect")
    def configure_connection(connection: sqlite3.Connection, _: object) -> None:
        # By default, the driver opens no transaction for reads or schema changes.
        connection.isolation_level = None
        # A commit has reached the disk when it returns. With a rollback journal that takes EXTRA, which also syncs the
        # journal's deletion. On macOS it takes fullfsync, because fsync leaves the data in the drive's cache.
        journal_mode, synchronous = ("DELETE", "EXTRA") if marker_path.exists() else ("WAL", "FULL")
        for pragma in ("fullfsync = ON", f"journal_mode = {journal_mode}", f"synchronous = {synchronous}"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute("PRAGMA foreign_keys = ON")

    @sa.event.listens_for(engine, "begin")
    def begin_transaction(connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    return engine


def is_on_local_file_system(path: Path) -> bool:
    """Return whether the innermost mount that contains `path` has a type in `LOCAL_FILE_SYSTEMS`."""
    path = path.resolve()  # On Windows, this turns a mapped drive into a UNC path, which no mount contains.
    # Of several mounts at one mount point, such as autofs and the NFS share that it mounts, the last is visible.
    type_by_mount_point = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    types = (type_by_mount_point[parent] for parent in (path, *path.parents) if parent in type_by_mount_point)
    return next(types, "").lower() in LOCAL_FILE_SYSTEMS


def _switch_to_rollback_journal(path: Path, marker_path: Path) -> None:
    """Checkpoint and delete any WAL of the database at `path`, and create `marker_path` before unlocking it."""
    with closing(sqlite3.connect(path, timeout=2)) as connection:
        try:
            # In exclusive mode, SQLite locks the file before it reads the WAL, and uses no shared memory.
            for pragma in ("fullfsync = ON", "locking_mode = EXCLUSIVE", "journal_mode = DELETE"):
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise InputError(
                f"{path} is on a network file system, and another process has it open in WAL mode, which is not safe "
                "there. Stop that process, run this command again, and then restart that process."
            ) from error
        marker_path.touch()
