"""Binds a PostgreSQL database to one project directory, so that a copy of the directory cannot write to its log.

The database records the host, path and inode of its directory. The inode identifies the directory after a rename, in
a container and on other NFS clients, and a copy has another. The record is the comment on Alembic's version table:
unlike a row, it stays out of backups and of the schema that SQLite shares.
"""

import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa
from pydantic import BaseModel

from pathfinder_app.storage.postgres import address_of, advisory_lock, write_in_turn
from pathfinder_engine.core.errors import InputError

RECORD_TABLE = "alembic_version"
LOCKING_COMMANDS = ("serve", "precompute")


class DirectoryRecord(BaseModel, frozen=True, extra="forbid"):
    host: str
    path: str
    inode: int
    url_file_mtime_ms: int  # `mv` preserves it across file systems, and a plain `cp` does not.

    @classmethod
    def from_url_file(cls, url_path: Path) -> "DirectoryRecord":
        return cls(
            host=socket.gethostname(),
            path=str(url_path.parent),
            inode=url_path.parent.stat().st_ino,
            url_file_mtime_ms=url_path.stat().st_mtime_ns // 10**6,
        )


def check_ownership(database: sa.Engine, url_path: Path) -> None:
    """Raise `InputError` if the directory of `url_path`, the project's URL file, is a copy of the database's owner.

    A directory that has moved becomes the recorded owner, and so does the first to open a database without a record.
    """
    directory, current = url_path.parent, DirectoryRecord.from_url_file(url_path)
    with database.begin() as connection:
        owner = _read_owner(connection)
        if owner and owner.model_dump(exclude={"host"}) == current.model_dump(exclude={"host"}):
            return
        write_in_turn(connection, sa.Table(RECORD_TABLE, sa.MetaData()))
        if (owner := _read_owner(connection)) and not _is_same_project(database, owner, current, url_path):
            raise InputError(
                f"{directory} is a copy: its database {address_of(database.url)} belongs to {owner.path} on "
                f"{owner.host}. For an independent copy, use `pathfinder backup` on the original and then "
                f"`pathfinder restore`. If it replaces the original, run `pathfinder claim-database {directory}`."
            )
        _write_owner(connection, current)


def claim_database(database: sa.Engine, url_path: Path) -> None:
    """Make the directory of `url_path` the database's owner. The previous owner is refused as a copy afterwards."""
    if command := _find_running_command(database):
        raise InputError(f"`pathfinder {command}` is running on {address_of(database.url)}; stop it first.")
    with database.begin() as connection:
        _write_owner(connection, DirectoryRecord.from_url_file(url_path))


def _write_owner(connection: sa.Connection, owner: DirectoryRecord) -> None:
    table = sa.Table(RECORD_TABLE, sa.MetaData(), comment=owner.model_dump_json())
    connection.execute(sa.schema.SetTableComment(table))


def _read_owner(connection: sa.Connection) -> DirectoryRecord | None:
    comment = sa.inspect(connection).get_table_comment(RECORD_TABLE)["text"]
    return DirectoryRecord.model_validate_json(comment) if comment else None


def _is_same_project(database: sa.Engine, owner: DirectoryRecord, current: DirectoryRecord, url_path: Path) -> bool:
    """Return whether `current` is the directory that `owner` recorded, wherever it has been moved or mounted."""
    if original := next(_find_recorded_directories(owner, url_path.name), None):
        return original.samefile(current.path)
    if current.inode == owner.inode:
        return True
    # A move to another file system changes the inode. Only the owner's host can tell that the original is gone.
    if (current.host, current.url_file_mtime_ms) != (owner.host, owner.url_file_mtime_ms):
        return False
    if current.path == owner.path:  # Some file systems assign new inodes at each mount.
        return True
    return not Path(owner.path, url_path.name).exists() and not _find_running_command(database)


def _find_recorded_directories(owner: DirectoryRecord, url_file_name: str) -> Iterator[Path]:
    """Yield the project directories with the owner's inode, at its path or renamed within its parent directory."""
    with suppress(OSError):
        for url_path in Path(owner.path).parent.glob(f"*/{url_file_name}"):
            if url_path.parent.stat().st_ino == owner.inode:
                yield url_path.parent


def _find_running_command(database: sa.Engine) -> str | None:
    for command in LOCKING_COMMANDS:
        with advisory_lock(database, command) as is_free:
            if not is_free:
                return command
    return None
