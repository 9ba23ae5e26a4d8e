"""Temporary and derived files are bounded, and failures of background work do not stop the server."""

import os
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import httpx
import pytest
from sqlalchemy.exc import OperationalError

from pathfinder_app.client import ApiError, Client
from pathfinder_app.exports.export import export
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.jobs import cleanup, job_service
from pathfinder_app.names import Export
from pathfinder_app.server import app
from pathfinder_engine.core import files
from pathfinder_engine.core.blocks import BlockStore
from pathfinder_engine.core.stages import save_affinities
from tests.bars import at
from tests.support import GRID, TOKEN

HOLD_WORK_DIRECTORY = """
import pathlib, sys
from pathfinder_engine.core.files import create_work_directory
with create_work_directory(pathlib.Path(sys.argv[1])) as directory:
    (directory / "labels.h5").write_bytes(b"partial")
    print(directory, flush=True)
    input()
"""


def list_names(directory):
    return {path.name for path in directory.iterdir()}


def set_age(path, age_s):
    os.utime(path, (time.time() - age_s,) * 2)


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_an_export_removes_the_work_directory_of_a_killed_process_only(bars, config, tmp_path):
    command = [sys.executable, "-c", HOLD_WORK_DIRECTORY, output_directory := tmp_path / "output"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        work_directory = output_directory / process.stdout.readline().strip()
        export(Snapshot(bars, config), Export.MAPPING, output_directory / "mapping.csv")
        assert list_names(work_directory) == {"labels.h5"}
        process.kill()
    export(Snapshot(bars, config), Export.MAPPING, output_directory / "mapping.csv", overwrite=True)
    assert list_names(output_directory) == {"mapping.csv", "mapping.csv.provenance.json"}


def test_unlocked_temporary_paths_are_removed_once_they_are_stale(tmp_path):
    (tmp_path / ".partial-0000000a-active").mkdir()
    (tmp_path / ".partial-0000000a-active/chunk").touch()
    for name in (".partial-0000000b-stale.h5", ".partial-notes"):
        (tmp_path / name).touch()
    for path in tmp_path.iterdir():
        set_age(path, files.MAX_TEMPORARY_AGE_S + 60)
    files.remove_abandoned_files(tmp_path)
    assert list_names(tmp_path) == {".partial-0000000a-active", ".partial-notes"}


def test_a_server_removes_what_killed_export_jobs_left(bars, client_of):
    exports = bars.folder / "exports"
    for name in (f".partial-{'a' * 32}/a", ".x1_y2z3w/20260101-120000123-labels-auto", ".snapshot/hourly"):
        (exports / name).mkdir(parents=True)
    (exports / "finished.zip").touch()
    client_of(bars)
    assert list_names(exports) == {".snapshot", "finished.zip"}


def test_old_previews_are_pruned_with_their_meshes(bars, client_of, monkeypatch):
    client, cache = client_of(bars), bars.dataset.cache

    def request_split(route, x):
        seeds = [[{"point_xyz": at(x, 1)}], [{"point_xyz": at(220, 1)}]]
        return client.post(f"/api/{route}/split", json={"seeds": seeds}).raise_for_status().json()

    def get_mesh(preview):
        return client.get(f"/data/{bars.manifest.version}/meshes/{preview['sides'][0]['mesh_id']}.mesh")

    def list_meshes():
        return set(cache.glob("meshes-*/**/*.safetensors"))

    previews = [request_split("previews", x) for x in (10, 20, 30)]
    assert get_mesh(previews[0]).is_success
    first_meshes = list_meshes()
    monkeypatch.setattr(cleanup, "MAX_PREVIEW_COUNT", 1)
    cleanup.prune_previews(bars.dataset)
    assert len(list_names(cache / "cuts")) == 3  # They are too recent.

    request_split("edits", 30)
    for path in (cache / "cuts").iterdir():
        set_age(path, 3600)
    assert get_mesh(previews[1]).is_success  # This use makes it the most recent one.
    cleanup.prune_previews(bars.dataset)
    assert len(list_names(cache / "cuts")) == 1
    assert first_meshes and first_meshes.isdisjoint(list_meshes())
    assert get_mesh(previews[1]).is_success
    assert "expired" in get_mesh(previews[0]).json()["detail"]
    assert client.get("/api/point", params=dict(zip("xyz", at(30, 1), strict=True))).is_success
    assert request_split("previews", 150)["cut"]


def test_a_precompute_removes_only_superseded_cache_entries(bars):
    dataset = bars.dataset

    def open_store(stage, setting):
        store = BlockStore.keyed(dataset.cache, stage, (setting,), dataset.box, dataset.box.shape)
        store.folder.mkdir(exist_ok=True)
        return store

    def advance_time():
        for path in (*dataset.cache.iterdir(), *dataset.folder.glob("segmented/*")):
            os.utime(path, ns=(path.stat().st_mtime_ns - 100 * 10**9,) * 2)

    def run_precompute(setting):
        advance_time()
        with cleanup.prune_cache_on_success(bars):
            open_store("affinities", setting)
            (dataset.cache / f"morphology-{setting:016x}.safetensors").touch()
            return open_store("sense", setting).folder

    current_results = set(dataset.cache.iterdir())
    affinities, other_stage = open_store("affinities", "named"), open_store("dasv", 0)
    save_affinities(dataset, affinities, GRID)
    served = open_store("sense", "served")
    (replaced_supervoxels := dataset.folder / "segmented" / ("0" * 16)).mkdir(parents=True)
    stores = []
    for setting in range(4):
        stores.append(run_precompute(setting))
        open_store("sense", "served")
    assert [path.exists() for path in stores] == [False, False, True, True]
    assert len(list(dataset.cache.glob("morphology-0000*"))) == 2 and not replaced_supervoxels.exists()
    assert all(path.exists() for path in (*current_results, affinities.folder, other_stage.folder, served.folder))

    advance_time()
    with pytest.raises(KeyboardInterrupt), cleanup.prune_cache_on_success(bars):
        open_store("sense", 4)
        raise KeyboardInterrupt
    assert stores[2].exists()


def test_the_watcher_survives_errors_and_logs_each_once(bars, client_of, monkeypatch, caplog):
    monkeypatch.setattr(app, "RUN_POLL_S", 0.01)
    services, prune_count = client_of(bars).app.state.services, threading.Semaphore(0)

    def fail():
        raise ValueError("unexpected")

    monkeypatch.setattr(services, "follow_project", fail)
    monkeypatch.setattr(services, "prune_cache", prune_count.release)
    assert all(prune_count.acquire(timeout=60) for _ in range(5))
    assert [record.exc_info[0] for record in caplog.records if "new proposals" in record.message] == [ValueError]
    monkeypatch.setattr(services, "follow_project", (recovered := threading.Event()).set)
    assert recovered.wait(60)


def test_a_job_ends_after_database_errors(lab, monkeypatch):
    store, failures = lab.services.jobs.store, iter(range(3))
    update = store.update

    def update_unreliably(job):
        if next(failures, None) is not None:
            raise OperationalError("UPDATE", {}, Exception("database is locked"))
        update(job)

    monkeypatch.setattr(store, "update", update_unreliably)
    monkeypatch.setattr(job_service, "STORE_RETRY_DELAY_S", 0.01)
    lab.owner.export_job("mapping")
    wait_until(lambda: lab.owner.jobs().jobs[0].state != "running")
    assert lab.owner.jobs().jobs[0].state == "done"


@pytest.mark.parametrize("method", [Client.download, Client.export])
def test_a_failed_download_leaves_no_file(tmp_path, method):
    def generate_truncated_body():
        yield b"first part"
        raise httpx.ReadError("connection lost")

    responses = [
        httpx.Response(404, json={"detail": "There is no such export."}),
        httpx.Response(200, content=generate_truncated_body()),
        httpx.Response(200, content=b"complete"),
    ]
    client, output_path = Client("http://127.0.0.1", TOKEN), tmp_path / "output.csv"
    client._http = httpx.Client(base_url="http://127.0.0.1", transport=httpx.MockTransport(lambda _: responses.pop(0)))
    for error in (ApiError, httpx.ReadError):
        with pytest.raises(error):
            method(client, "mapping", output_path)
        assert not list_names(tmp_path)
    method(client, "mapping", output_path)
    with pytest.raises(FileExistsError):
        method(client, "mapping", output_path)
    assert list_names(tmp_path) == {"output.csv"} and output_path.read_bytes() == b"complete"


def test_a_durable_copy_opens_no_directory_on_windows(tmp_path, monkeypatch):
    def refuse_open(path, *_):
        raise PermissionError(path)

    (tmp_path / "source").write_bytes(b"cut")
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(files, "os", SimpleNamespace(**vars(os) | {"open": refuse_open}))
    files.copy_durably(tmp_path / "source", tmp_path / "cuts/copy")
    assert (tmp_path / "cuts/copy").read_bytes() == b"cut"


def test_a_durable_copy_flushes_the_drive_on_macos(tmp_path, monkeypatch):
    (tmp_path / "source").write_bytes(b"cut")
    commands = []
    fcntl = SimpleNamespace(F_FULLFSYNC="full", fcntl=lambda _, command: commands.append(command))
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", fcntl)
    files.copy_durably(tmp_path / "source", tmp_path / "cuts/copy")
    assert commands == ["full"]
