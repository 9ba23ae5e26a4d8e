"""The file modes and the journal mode of a project's SQLite database."""

import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from pathfinder_app.jobs.backup import back_up, restore
from pathfinder_app.project import Project
from pathfinder_app.storage.accounts import Accounts
from pathfinder_app.storage.copying import copy_project, move_database
from pathfinder_app.storage.sqlite import is_on_local_file_system
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.progress import silent
from tests.support import PASSWORD

RELEASED_BACKUP = Path(__file__).parents[1] / "samples" / "format-1-all-records" / "project.tar.gz"
PRIVATE_WAL_MODES = {"project.db": 0o600, "project.db-wal": 0o600, "project.db-shm": 0o600}


def get_database_file_modes(directory):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in directory.glob("project.db*")}


def get_pragmas(project):
    with project.database.begin() as connection:
        names = ("journal_mode", "synchronous", "fullfsync")
        return tuple(connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in names)


def get_account_names(project):
    return [account.name for account in Accounts(project.database).all()]


@pytest.fixture
def mount(monkeypatch):
    """Return a function that adds a file system to a simulated mount table, whose root is ext4."""
    partitions = [SimpleNamespace(mountpoint="/", fstype="ext4")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: partitions)
    return lambda path, fstype: partitions.append(SimpleNamespace(mountpoint=str(path), fstype=fstype))


def test_new_copied_and_restored_databases_are_private(mount, bars, imported_folder, tmp_path):
    assert get_database_file_modes(imported_folder)["project.db"] == 0o600
    assert get_database_file_modes(copy_project(bars, tmp_path / "copy").folder) == {"project.db": 0o600}
    restore(RELEASED_BACKUP, tmp_path / "restored")
    assert get_database_file_modes(tmp_path / "restored") == {"project.db": 0o600}
    Accounts(Project(tmp_path / "restored").database).add("Ada", "lead", PASSWORD)
    assert get_database_file_modes(tmp_path / "restored") == PRIVATE_WAL_MODES


@pytest.mark.parametrize(("stored_mode", "expected_mode"), [(0o644, 0o600), (0o640, 0o600), (0o664, 0o660)])
def test_opening_a_project_restricts_its_existing_files(mount, bars, stored_mode, expected_mode):
    with closing(sqlite3.connect(bars.folder / "project.db")) as older_process:
        older_process.execute("SELECT * FROM edits")
        names = [*PRIVATE_WAL_MODES, "project.db.moved", ".token"]
        for name in names[-2:]:
            (bars.folder / name).touch()
        for name in names:
            (bars.folder / name).chmod(stored_mode)
        get_account_names(Project(bars.folder))
        assert {stat.S_IMODE((bars.folder / name).stat().st_mode) for name in names} == {expected_mode}


def test_a_move_to_postgresql_leaves_only_private_files(mount, bars, empty_database):
    (bars.folder / "project.db").chmod(0o644)
    move_database(Project(bars.folder), empty_database)
    modes = get_database_file_modes(bars.folder)
    assert {"project.db.moved", "project.db.url"} <= modes.keys() and set(modes.values()) == {0o600}


def test_the_innermost_visible_mount_decides(mount):
    mount("/shared", "autofs")
    mount("/shared", "nfs4")
    mount("/shared/scratch", "xfs")
    mount("/cloud", "fuse.sshfs")
    paths = ("/shared/a", "/shared/scratch/a", "/shared-disk/a", "/cloud/a")
    assert [is_on_local_file_system(Path(path)) for path in paths] == [False, True, True, False]


def test_a_network_file_system_never_gets_a_wal(mount, bars, tmp_path):
    Accounts(bars.database).add("Ada", "lead", PASSWORD)
    assert get_pragmas(bars) == ("wal", 2, 1)
    mount(tmp_path / "nfs", "nfs4")
    shared = Project(shutil.copytree(bars.folder, tmp_path / "nfs" / "bars"))
    assert (shared.folder / "project.db-wal").stat().st_size  # As after a crash: it holds the account.
    Accounts(shared.database).add("Bo", "lead", PASSWORD)
    assert get_pragmas(shared) == ("delete", 3, 1) and get_account_names(shared) == ["Ada", "Bo"]
    assert not (shared.folder / "project.db-wal").exists()

    back_up(shared, tmp_path / "nfs" / "bars.tar", False, silent)
    for directory, journal_mode in ((tmp_path / "nfs", "delete"), (tmp_path, "wal")):
        restore(tmp_path / "nfs" / "bars.tar", directory / "restored")
        assert get_pragmas(Project(directory / "restored"))[0] == journal_mode

    mount(tmp_path / "nfs", "ext4")  # The file server's view of the same directory.
    assert get_pragmas(Project(shared.folder))[0] == "delete"


def test_a_wal_that_the_file_server_has_open_is_refused(mount, bars):
    script = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('SELECT * FROM edits'); input('open')"
    command = [sys.executable, "-c", script, bars.folder / "project.db"]
    mount(bars.folder, "nfs4")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as file_server_process:
        assert file_server_process.stdout.read(4) == b"open"
        with pytest.raises(InputError, match="has it open in WAL mode"):
            get_pragmas(Project(bars.folder))
        file_server_process.communicate(b"\n")
    assert get_pragmas(Project(bars.folder))[0] == "delete"
