"""Named versions. Each is a place in the edit log, so it costs nothing and never changes."""

import sqlalchemy as sa

from pathfinder_app.api.team import Version
from pathfinder_app.storage import tables
from pathfinder_app.storage.records import Records
from pathfinder_engine.core.errors import ConflictError, NotFoundError


class Versions(Records[Version]):
    def __init__(self, database: sa.Engine) -> None:
        super().__init__(database, tables.versions, Version)

    def named(self, name: str) -> Version:
        if version := self._find(name):
            return version
        known = ", ".join(repr(version.name) for version in self.all()[-10:]) or "none"
        raise NotFoundError(f"There is no version {name[:80]!r}; the project has {known}.")

    def name(self, version: Version) -> Version:
        if self._find(version.name):
            raise ConflictError(f"There is a version {version.name!r} already; choose another name.")
        return self.add([version])[0]

    def _find(self, name: str) -> Version | None:
        return next((version for version in self.all() if version.name.casefold() == name.strip().casefold()), None)
