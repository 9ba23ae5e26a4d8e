"""Small tables whose rows are dataclasses, each stored as JSON beside its `id`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import sqlalchemy as sa
from pydantic import TypeAdapter

from pathfinder_engine.core.errors import NotFoundError


class _Record(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def id(self) -> int: ...


Record = TypeVar("Record", bound=_Record)


class Records(Generic[Record]):
    """Read once and written through, so only the process that serves the project may change them."""

    def __init__(self, database: sa.Engine, table: sa.Table, kind: type[Record]) -> None:
        self._database, self._table, self._json = database, table, TypeAdapter(kind)
        with database.begin() as connection:
            rows = connection.execute(table.select().order_by(table.c.id))
            self._by_id = {row.id: replace(self._json.validate_json(row.body), id=row.id) for row in rows}

    def all(self) -> list[Record]:
        """Oldest first."""
        return list(self._by_id.values())

    def get(self, record_id: int) -> Record:
        if record_id not in self._by_id:
            raise NotFoundError(f"There is no {self._table.name.removesuffix('s')} {record_id}.")
        return self._by_id[record_id]

    def add(self, records: Iterable[Record]) -> list[Record]:
        inserting = self._table.insert().returning(self._table.c.id)
        with self._database.begin() as connection:
            added = [replace(it, id=connection.execute(inserting, self._row(it)).scalar_one()) for it in records]
        self._by_id |= {record.id: record for record in added}
        return added

    def update(self, record: Record) -> None:
        with self._database.begin() as connection:
            connection.execute(self._table.update().where(self._table.c.id == record.id), self._row(record))
        self._by_id[record.id] = record

    def remove(self, record_id: int) -> None:
        with self._database.begin() as connection:
            connection.execute(self._table.delete().where(self._table.c.id == self.get(record_id).id))
        self._by_id.pop(record_id, None)

    def _row(self, record: Record) -> dict[str, str]:
        return {"body": self._json.dump_json(record).decode()}
