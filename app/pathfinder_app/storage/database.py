"""Opens a project's database, an SQLite file or a PostgreSQL server, and brings its schema up to date."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from pathfinder_app.storage.postgres import address_of, postgres_engine
from pathfinder_app.storage.sqlite import create_sqlite_engine
from pathfinder_engine.core.errors import InputError, first_line

MIGRATIONS = Path(__file__).parent / "migrations"
ROWS_AT_ONCE = 2000


def open_database(place: Path | sa.URL) -> sa.Engine:
    engine, name = (
        (create_sqlite_engine(place), place) if isinstance(place, Path) else (postgres_engine(place), address_of(place))
    )
    try:
        with engine.begin() as connection:
            migrate(connection)
    except CommandError as error:
        raise InputError(f"{name} was written by a newer release of Pathfinder; upgrade to open it.") from error
    except sa.exc.DatabaseError as error:
        raise InputError(f"{name} could not be opened: {first_line(error.orig)}.") from error
    return engine


def migrate(connection: sa.Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
