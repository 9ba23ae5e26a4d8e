"""A project as one tar archive, and back again."""

import sqlite3
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from pathfinder_app.exports.destination import check_destination
from pathfinder_app.jobs.job_service import EXPORTS_FOLDER
from pathfinder_app.project import DATABASE_FILE, VOLUMES_FOLDER, Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.storage.copying import copy_database
from pathfinder_app.storage.permissions import PRIVATE_MODE
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.files import atomic_path, create_work_directory, sync_file
from pathfinder_engine.core.manifest import MANIFEST_FILE
from pathfinder_engine.core.progress import Progress


def back_up(project: Project, out: Path, overwrite: bool, progress: Progress) -> int:
    """Returns the last edit that it holds. The log is copied first, so every cut that it names is on disk already."""
    if not out.name.lower().endswith((".tar", ".tar.gz")):
        raise InputError("The name of a backup must end in .tar or .tar.gz.")
    check_destination(project, out, overwrite)
    with create_work_directory(out.parent) as work_directory:
        copy_database(project, database := work_directory / DATABASE_FILE)
        with closing(sqlite3.connect(database)) as copy:
            (revision,) = copy.execute("SELECT coalesce(max(id), 0) FROM edits").fetchone()
        files = [path for path in _lasting_files(project.folder) if path != out.resolve()]
        archive_path = work_directory / "backup"
        archive_path.touch(mode=PRIVATE_MODE)  # It holds the hashes of passwords.
        with tarfile.open(archive_path, "w:gz" if out.suffix.lower() == ".gz" else "w", dereference=True) as archive:
            archive.add(database, DATABASE_FILE, filter=_anonymous)
            for done, path in enumerate(files, 1):
                archive.add(path, path.relative_to(project.folder), filter=_anonymous)
                progress("Backing up", done, len(files))
        if project.reload():
            raise InputError(f"A precompute changed {MANIFEST_FILE} meanwhile; run the backup again.")
        sync_file(archive_path)
        archive_path.replace(out)
    return int(revision)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _lasting_files(folder: Path) -> Iterator[Path]:
    """Hidden files are locks, drafts and the owner's token. Of the cache, only what suspects need is kept."""
    cache = folder / VOLUMES_FOLDER / "cache"
    yield from cache.glob("morphology-*.safetensors")
    waiting = [folder]
    while waiting:
        for path in sorted(waiting.pop().iterdir()):
            if path.name.startswith((".", DATABASE_FILE)) or path in (cache, folder / EXPORTS_FOLDER):
                continue
            if path.is_dir():
                waiting.append(path)
            else:
                yield path


def _filter_member(member: tarfile.TarInfo, directory: str) -> tarfile.TarInfo:
    """Apply tarfile's `data` filter, and make the database private whatever mode the archive gives it."""
    member = tarfile.data_filter(member, directory)
    return member.replace(mode=PRIVATE_MODE) if Path(member.name).name.startswith(DATABASE_FILE) else member


def restore(archive: Path, folder: Path) -> int:
    """Returns the last edit. The project appears only when it is whole and opens."""
    if folder.exists():
        raise InputError(f"{folder} already exists; choose a new name for the project.")
    with atomic_path(folder) as draft:
        try:
            with tarfile.open(archive) as stored:
                stored.extractall(draft, filter=_filter_member)
                # A tar that is cut off between two files looks whole, but for its closing block.
                if not (stored.fileobj and len(stored.fileobj.read(tarfile.BLOCKSIZE)) == tarfile.BLOCKSIZE):
                    raise EOFError
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise InputError(f"{archive} is not a whole backup.") from error
        try:
            project = Project(draft)
            revision = Ledger.of(project).revision
        except InputError as error:
            raise InputError(
                str(error).replace(str(draft.resolve()), str(archive)).replace(str(draft), str(archive))
            ) from error
        project.database.dispose()
    return revision
