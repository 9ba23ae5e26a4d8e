"""What a PostgreSQL server needs that an SQLite file does not."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from pathfinder_engine.core.errors import InputError

CONNECT_TIMEOUT_S = 10


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # A bare @ in a password would pass the rest of it off as the host, which errors name.
    if url is None or url.get_backend_name().lower() not in ("postgres", "postgresql") or "@" in (url.host or ""):
        raise InputError("The database must be given as postgresql://user@host/name, with %40 for an @ in a password.")
    return url.set(drivername="postgresql")


def address_of(url: sa.URL) -> str:
    """Without the password, which may also be among the options."""
    return sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database).render_as_string()


def is_postgres(database: sa.Engine | sa.Connection) -> bool:
    return database.dialect.name == "postgresql"


def postgres_engine(url: sa.URL) -> sa.Engine:
    options = {"connect_timeout": str(CONNECT_TIMEOUT_S), **url.query, "client_encoding": "utf8"}
    engine = sa.create_engine(url.set(drivername="postgresql+psycopg", query=options), pool_pre_ping=True)

    @sa.event.listens_for(engine, "connect")
    def acknowledge_only_what_is_on_disk(connection: Any, _: object) -> None:
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        )
        connection.commit()

    return engine


def write_in_turn(connection: sa.Connection, table: sa.Table) -> None:
    """Make the table's rows appear in the order of their IDs, as they do in SQLite. Readers rely on that."""
    if is_postgres(connection):
        connection.exec_driver_sql(f"LOCK TABLE {table.name} IN EXCLUSIVE MODE")


@contextmanager
def advisory_lock(database: sa.Engine, name: str) -> Iterator[bool]:
    """Yields whether it was free. It holds across machines and copies of the folder, and dies with its process."""
    connection = database.connect().execution_options(isolation_level="AUTOCOMMIT")
    try:
        key = (sa.func.hashtext(sa.func.current_schema()), sa.func.hashtext(name))
        yield bool(connection.scalar(sa.select(sa.func.pg_try_advisory_lock(*key))))
    finally:
        try:
            connection.scalar(sa.select(sa.func.pg_advisory_unlock_all()))
        except sa.exc.OperationalError:
            connection.invalidate()  # The server has restarted, and the lock is gone already.
        connection.close()
