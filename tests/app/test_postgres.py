"""Moving a project to PostgreSQL, and what can go wrong only with a database server."""

import shutil
import socket
import subprocess
import tarfile

import pytest
import sqlalchemy as sa

from pathfinder_app.cli import upkeep
from pathfinder_app.jobs.backup import back_up
from pathfinder_app.project import DATABASE_URL_FILE, Project
from pathfinder_app.review import workbench
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.storage.accounts import Accounts
from pathfinder_app.storage.copying import copy_project, move_database
from pathfinder_app.storage.edits import append_edits
from pathfinder_app.storage.postgres import parse_url
from pathfinder_app.storage.traces import TraceStore
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.progress import silent
from tests.bars import at
from tests.support import BIG, PASSWORD, plant_trace, run, stored_rows, succeed

on_postgres = pytest.mark.parametrize("database_kind", ["postgresql"])


def note(client, key):
    return client.post("/api/edits/note", json={"point_xyz": at(5), "text": "Grüße \0 🧠", "idempotency_key": key})


def test_a_move_keeps_every_row_and_new_ones_follow_on(bars, serve, empty_database, client_of, tmp_path):
    url, server = empty_database.render_as_string(hide_password=False), serve(bars)
    assert note(server.api, "first").json()["edit_id"] == 1
    assert "Another command has bars open" in run("move-database", bars.folder, url).stderr
    server.kill()
    trace_id, _ = plant_trace(bars)
    Accounts(bars.database).add("Zoë", "lead", PASSWORD)
    before = stored_rows(bars)
    bars.database.dispose()
    assert f"Moved {sum(map(len, before.values()))} rows" in succeed("move-database", bars.folder, url)
    moved = Project(bars.folder)
    assert moved.database.dialect.name == "postgresql" and stored_rows(moved) == before
    assert move_database(moved, empty_database) == 0
    assert note(client_of(moved), "second").json()["edit_id"] == 2
    assert TraceStore(moved.database).add(BIG + 1, "owner") == trace_id + 1
    assert stored_rows(copy_project(moved, tmp_path / "copy")) == stored_rows(moved)
    assert Project(tmp_path / "copy").database.dialect.name == "sqlite"


def test_a_move_that_cannot_be_made_changes_nothing(bars, bars_folder, empty_database, tmp_path):
    before = stored_rows(bars)
    move_database(Project(shutil.copytree(bars_folder, tmp_path / "other")), empty_database)
    with pytest.raises(InputError, match="has tables already"):
        move_database(bars, empty_database)
    with pytest.raises(InputError, match="Nothing was moved") as refusal:
        move_database(bars, empty_database.set(database="absent", password="sesame"))
    assert "sesame" not in str(refusal.value) and stored_rows(Project(bars.folder)) == before


@pytest.mark.parametrize(
    "text", ["mysql://u:sesame@h/d", "u:sesame@h", "postgresql://u:open@sesame@h/d", "postgres://h:x"]
)
def test_a_url_that_is_no_postgresql_url_is_refused_without_being_repeated(text):
    with pytest.raises(InputError, match="must be given as") as refusal:
        parse_url(text)
    assert "sesame" not in str(refusal.value)


@on_postgres
def test_the_url_stays_with_its_owner(bars, tmp_path):
    assert (bars.folder / DATABASE_URL_FILE).stat().st_mode & 0o077 == 0
    back_up(bars, tmp_path / "b.tar", False, silent)
    with tarfile.open(tmp_path / "b.tar") as archive:
        assert [name for name in archive.getnames() if name.startswith("project.db")] == ["project.db"]


@on_postgres
def test_two_machines_cannot_serve_one_database(bars):
    other = Project(bars.folder)
    with bars.exclusively("serve"):
        (bars.folder / ".serve.lock").unlink()  # As if the file lock did not reach the other machine.
        with pytest.raises(InputError, match="already running"), other.exclusively("serve"):
            pass
    with other.exclusively("serve"):
        pass


def count_edits(directory):
    return len(Ledger.of(Project(directory)).edits)


def assert_refused_as_copy(directory):
    with pytest.raises(InputError, match="is a copy"):
        count_edits(directory)


@on_postgres
@pytest.mark.parametrize("cp_option", ["-r", "-a", "-al"])
def test_a_copy_cannot_open_the_originals_database(bars, tmp_path, client_of, cp_option):
    subprocess.run(["cp", cp_option, bars.folder, tmp_path / "copy's 100% ü"], check=True)
    assert_refused_as_copy(tmp_path / "copy's 100% ü")
    assert note(client_of(Project(bars.folder)), "first").is_success
    renamed = bars.folder.rename(tmp_path / "original's 100% :ü")
    assert_refused_as_copy(tmp_path / "copy's 100% ü")
    assert_refused_as_copy((tmp_path / "copy's 100% ü").rename(bars.folder))
    assert count_edits(renamed) == 1
    assert_refused_as_copy(bars.folder)


@on_postgres
def test_a_copy_does_not_replace_an_original_that_has_moved_away(bars, tmp_path):
    plain_copy = shutil.copytree(bars.folder, tmp_path / "plain", copy_function=shutil.copy)
    exact_copy = shutil.copytree(bars.folder, tmp_path / "exact")
    (tmp_path / "archive").mkdir()
    with bars.exclusively("serve"):
        moved = bars.folder.rename(tmp_path / "archive" / "bars")
        assert_refused_as_copy(exact_copy)
    assert_refused_as_copy(plain_copy)
    assert count_edits(moved) == 0
    assert_refused_as_copy(exact_copy)


@on_postgres
def test_a_project_opens_after_a_move_to_another_file_system(bars, tmp_path):
    moved = shutil.copytree(bars.folder, tmp_path / "moved")  # What `mv` does across file systems.
    shutil.rmtree(bars.folder)
    assert count_edits(moved) == 0
    assert_refused_as_copy(shutil.copytree(moved, bars.folder))


@on_postgres
def test_another_host_opens_a_shared_directory_but_not_a_copy(bars, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "container")
    assert count_edits(bars.folder) == 0
    (tmp_path / "mount").mkdir()
    mounted = bars.folder.rename(tmp_path / "mount" / "bars")  # The same inode at another path.
    assert count_edits(mounted) == 0
    copy = shutil.copytree(mounted, tmp_path / "copy")
    mounted.rename(bars.folder)  # The next host cannot see the original.
    monkeypatch.setattr(socket, "gethostname", lambda: "laptop")
    assert_refused_as_copy(copy.rename(mounted))


@on_postgres
def test_a_copy_can_claim_the_database_while_no_server_runs(bars, tmp_path):
    copy = shutil.copytree(bars.folder, tmp_path / "copy")
    with bars.exclusively("serve"), pytest.raises(InputError, match="`pathfinder serve` is running"):
        upkeep.claim_database(copy)
    assert "now belongs to" in succeed("claim-database", copy)
    assert count_edits(copy) == 0
    assert_refused_as_copy(bars.folder)


@on_postgres
def test_a_database_without_an_owner_belongs_to_the_first_directory_that_opens_it(bars, tmp_path):
    with bars.database.begin() as connection:  # As release 0.1.0 left it.
        connection.exec_driver_sql("COMMENT ON TABLE alembic_version IS NULL")
    assert count_edits(bars.folder) == 0
    assert_refused_as_copy(shutil.copytree(bars.folder, tmp_path / "copy"))


@on_postgres
def test_work_goes_on_after_the_server_drops_its_connections(bars, client_of):
    client = client_of(bars)
    assert note(client, "first").is_success
    with Project(bars.folder).database.begin() as connection:
        others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        assert connection.exec_driver_sql(f"SELECT pg_terminate_backend(pid, 1000) {others}").all()
    assert note(client, "second").json()["edit_id"] == 2


@on_postgres
def test_an_edit_whose_commit_went_unanswered_counts_once(bars, client_of, monkeypatch):
    def unanswered(database, batch):
        append_edits(database, batch)
        raise sa.exc.OperationalError("COMMIT", None, OSError("connection lost"), connection_invalidated=True)

    client = client_of(bars)
    with monkeypatch.context() as patch:
        patch.setattr(workbench, "append_edits", unanswered)
        assert "may not have been saved" in note(client, "first").json()["detail"]
    assert [note(client, key).json()["edit_id"] for key in ("first", "second")] == [1, 2] == list(Ledger.of(bars).edits)
    assert note(client, "\0").status_code == client.get(f"/api/traces/{2**40}").status_code == 422
