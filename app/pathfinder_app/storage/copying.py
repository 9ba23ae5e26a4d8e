"""Copies a project's database, as it is at one moment, between SQLite and PostgreSQL."""

import shutil
from pathlib import Path

import sqlalchemy as sa

from pathfinder_app.project import DATABASE_FILE, DATABASE_URL_FILE, Project
from pathfinder_app.storage.database import ROWS_AT_ONCE, migrate
from pathfinder_app.storage.ownership import check_ownership
from pathfinder_app.storage.permissions import PRIVATE_MODE
from pathfinder_app.storage.postgres import address_of, is_postgres, postgres_engine
from pathfinder_app.storage.sqlite import create_sqlite_engine
from pathfinder_app.storage.tables import metadata
from pathfinder_engine.core.errors import InputError, first_line
from pathfinder_engine.core.files import atomic_path

LEFT_BEHIND = f"{DATABASE_FILE}.moved"


def copy_database(project: Project, path: Path) -> None:
    """Into an SQLite file, whoever is writing meanwhile."""
    copy = create_sqlite_engine(path)
    with project.database.connect() as source, copy.begin() as target:
        if is_postgres(source):
            source.execution_options(isolation_level="REPEATABLE READ")
        _copy_tables(source, target)
    copy.dispose()


def copy_project(project: Project, folder: Path) -> Project:
    """One that shares nothing with it."""
    shutil.copytree(project.folder, folder, ignore=shutil.ignore_patterns(f"{DATABASE_FILE}*"))
    copy_database(project, folder / DATABASE_FILE)
    return Project(folder)


def move_database(project: Project, url: sa.URL) -> int:
    """Returns how many rows it moved. The project changes over in one step, once all of them have arrived."""
    if project.database_url == url:
        return 0
    if project.database_url:
        raise InputError(f"{project.name} is in PostgreSQL already. To move it on, back it up and restore it first.")
    project.database.dispose()
    del project.database
    ours, theirs = create_sqlite_engine(project.folder / DATABASE_FILE, timeout_s=2), postgres_engine(url)
    try:
        with ours.connect() as source:
            _shut_others_out(source, project)
            with theirs.begin() as target:
                _check_fit(target)
                rows = _copy_tables(source, target)
            with atomic_path(project.folder / DATABASE_URL_FILE) as draft:
                draft.touch(mode=PRIVATE_MODE)
                draft.write_text(url.render_as_string(hide_password=False), encoding="utf-8")
    except sa.exc.DatabaseError as error:
        raise InputError(f"Nothing was moved, because {address_of(url)} reports: {first_line(error.orig)}.") from error
    finally:
        ours.dispose()
        theirs.dispose()
    (project.folder / DATABASE_FILE).replace(project.folder / LEFT_BEHIND)
    check_ownership(theirs, project.folder / DATABASE_URL_FILE)  # Records this directory before it can be copied.
    theirs.dispose()
    return rows


def _shut_others_out(source: sa.Connection, project: Project) -> None:
    """What another process wrote to the file afterwards would be lost. The lock lasts as long as the connection."""
    try:
        source.exec_driver_sql("PRAGMA locking_mode = EXCLUSIVE")
        source.exec_driver_sql("UPDATE alembic_version SET version_num = version_num")
    except sa.exc.OperationalError as error:
        raise InputError(f"Another command has {project.name} open; stop it, and the server, for the move.") from error


def _check_fit(target: sa.Connection) -> None:
    if sa.inspect(target).get_table_names():
        raise InputError(f"{address_of(target.engine.url)} has tables already; each project needs an empty database.")
    if target.exec_driver_sql("SHOW server_encoding").scalar() != "UTF8":
        raise InputError(f"{address_of(target.engine.url)} must have the encoding UTF8, to hold every name and note.")


def _copy_tables(source: sa.Connection, target: sa.Connection) -> int:
    migrate(target)
    copied = 0
    for table in metadata.sorted_tables:
        for rows in source.execute(table.select().execution_options(yield_per=ROWS_AT_ONCE)).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in rows])
            copied += len(rows)
        if is_postgres(target) and "id" in table.c:
            sequence = sa.func.pg_get_serial_sequence(table.name, "id")
            target.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))
    return copied
