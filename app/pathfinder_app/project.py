"""A project is a folder: `project.json`, the database, and the imported volumes with their cache.

Opening one imports no heavy library, so that `info` answers at once.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from pydantic import BaseModel

from pathfinder_app.storage.permissions import restrict_permissions
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.manifest import MANIFEST_FILE, Manifest

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

    from pathfinder_engine.core.dataset import Dataset

FORMAT_VERSION = 1
PROJECT_FILE = "project.json"
DATABASE_FILE = "project.db"
DATABASE_URL_FILE = "project.db.url"  # Only in a project whose database is in PostgreSQL.
TOKEN_FILE = ".token"
VOLUMES_FOLDER = "volumes"
PREVIEW_FILE = "preview.png"
MODELS_FOLDER = "models"
PROMOTED_MODELS = "promoted"


class Description(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    image_source: str
    segmentation_source: str | None
    synthetic: bool = False


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder.resolve(), folder.resolve().name
        self.promoted_models = self.folder / MODELS_FOLDER / PROMOTED_MODELS
        if not (folder / PROJECT_FILE).is_file():
            raise InputError(f"{folder} is not a project; create one with `pathfinder init`.")
        try:
            stored = json.loads((folder / PROJECT_FILE).read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{folder} was made by a newer release of Pathfinder; upgrade to open it.")
            self.description = Description.model_validate(stored)
            self.manifest = Manifest.model_validate_json((folder / VOLUMES_FOLDER / MANIFEST_FILE).read_bytes())
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{folder} is damaged: {PROJECT_FILE} or {MANIFEST_FILE} cannot be understood.") from error

    @cached_property
    def dataset(self) -> "Dataset":
        from pathfinder_engine.core.dataset import Dataset

        return Dataset(self.folder / VOLUMES_FOLDER)

    @property
    def database_url(self) -> "URL | None":
        from pathfinder_app.storage.postgres import parse_url

        path = self.folder / DATABASE_URL_FILE
        return parse_url(path.read_text(encoding="utf-8")) if path.exists() else None

    @cached_property
    def database(self) -> "Engine":
        from pathfinder_app.storage.database import open_database
        from pathfinder_app.storage.ownership import check_ownership

        # A project that was stored by release 0.1.0, or unpacked from an archive, may be readable by everyone.
        for suffix in ("", "-wal", "-shm", "-journal", ".moved", ".url"):
            restrict_permissions(self.folder / f"{DATABASE_FILE}{suffix}")
        restrict_permissions(self.folder / TOKEN_FILE)
        if url := self.database_url:
            database = open_database(url)
            check_ownership(database, self.folder / DATABASE_URL_FILE)
            return database
        if not (self.folder / DATABASE_FILE).is_file():
            raise InputError(f"{self.folder} has lost {DATABASE_FILE}, which holds its decisions; restore it.")
        return open_database(self.folder / DATABASE_FILE)

    def reload(self) -> bool:
        """Take up the supervoxels that a precompute has made since the project was opened, if there are any."""
        manifest = Project(self.folder).manifest
        if changed := manifest != self.manifest:
            self.manifest = manifest
            vars(self).pop("dataset", None)
        return changed

    @contextmanager
    def exclusively(self, command: str, when_busy: str | None = None) -> Iterator[None]:
        """Keep a second copy of a command off this project. The lock dies with its process."""
        from pathfinder_app.storage.postgres import advisory_lock

        busy = InputError(when_busy or f"Another `pathfinder {command}` is already running on {self.name}.")
        with ExitStack() as locks:
            try:
                locks.enter_context(FileLock(self.folder / f".{command}.lock", blocking=False))
            except Timeout as error:
                raise busy from error
            if self.database_url and not locks.enter_context(advisory_lock(self.database, command)):
                raise busy
            self.reload()
            yield

    def facts(self) -> dict[str, object]:
        level = self.manifest.levels[0]
        return {
            "name": self.name,
            "shape_xyz": level.box.shape[::-1],
            "voxel_size_nm_xyz": level.voxel_size_nm[::-1],
            "offset_xyz": level.start[::-1],
            "image_dtype": self.manifest.image_dtype,
            "display_range": self.manifest.display_range,
            "pyramid_levels": len(self.manifest.levels),
            "supervoxels": self.manifest.supervoxels,
            **self.description.model_dump(),
        }
