"""Crashes, full disks, damage, backups and limits."""

import json
import random
import resource
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import pytest
import schemathesis
import torch
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error

from pathfinder_app.jobs.backup import back_up, restore
from pathfinder_app.jobs.doctor import examine
from pathfinder_app.jobs.precompute import precompute
from pathfinder_app.project import Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.progress import silent
from pathfinder_engine.learning import loop
from pathfinder_engine.learning.device import within_memory
from pathfinder_engine.ranker.model import Ranker, RankerSpec
from tests.bars import at, edited, key
from tests.crashes import crash_servers, story
from tests.support import ALONE, BIG, TOKEN, run

SAMPLES = Path(__file__).parents[1] / "samples"


def problems(project, config):
    return {it.subject: it.text for it in examine(project.folder, config, False, silent) if not it.is_well}


def test_no_acknowledged_edit_is_lost_or_doubled_by_a_kill(tmp_path):
    assert crash_servers(tmp_path, 3, random.Random(3))["edits"] > 3


def test_a_full_disk_refuses_edits_and_loses_none(serve, bars):
    server, statuses = serve(bars), []
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2**16, resource.RLIM_INFINITY))
    for _ in range(30):
        statuses.append(server.api.post("/api/edits/note", json={"point_xyz": at(5), "text": "x" * 2000}).status_code)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    last = server.api.post("/api/edits/note", json={"point_xyz": at(5), "text": "again"}).json()["edit_id"]
    assert {*statuses} == {200, 503} and last == statuses.count(200) + 1 == len(Ledger.of(bars).edits)


def test_commands_on_a_full_disk_say_so_and_leave_nothing_half_written(bars, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000,) * 2)

    np.save(tmp_path / "em.npy", bars.dataset.image[0].read())
    init = ("init", tmp_path / "new", "--image", tmp_path / "em.npy", "--voxel-size", "18,18,30")
    for command in (
        init,
        ("export", bars.folder, "image", tmp_path / "new"),
        ("backup", bars.folder, tmp_path / "new.tar"),
    ):
        said = run(*command, preexec_fn=small_disk).stderr
        assert "Traceback" not in said and ("too large" in said or "disk" in said), said
        assert not list(tmp_path.glob("new*"))
    assert run(*init).returncode == 0


def test_damage_is_reported_and_a_damaged_cache_heals(project, config, client_of):
    assert not problems(project, config)
    tile = next(project.dataset.cache.glob("sense-[0-9a-f]*/*"))
    tile.write_bytes(tile.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged and has been removed"):
        precompute(project, config, ALONE)
    assert not tile.exists()
    chunk = project.folder / "volumes/image/0/c/0/0/0"
    chunk.write_bytes(chunk.read_bytes()[:500] + bytes(8) + chunk.read_bytes()[508:])
    reply = client_of(Project(project.folder)).get(f"/data/{project.manifest.version}/image/0/101-165_203-267_7-39")
    assert reply.status_code == 503 and "image is damaged" in problems(project, config)["Voxels"]
    chunk.unlink()
    assert "has lost" in problems(project, config)["Voxels"]


def test_a_second_precompute_is_refused(bars, config):
    with bars.exclusively("precompute"), pytest.raises(InputError, match="already running"):
        precompute(Project(bars.folder), config, ALONE)


def test_batches_shrink_when_the_gpu_runs_out_of_memory(tmp_path, config):
    def at_most(size, batch):
        if len(batch) > size:
            raise torch.OutOfMemoryError
        return batch

    values = torch.arange(11)
    assert within_memory(lambda a, b: at_most(2, a) + b, values, values).tolist() == (2 * values).tolist()
    with pytest.raises(InputError, match="--device cpu"):
        within_memory(lambda a: at_most(0, a), values)
    ranker = Ranker(RankerSpec(hidden=2))
    training = loop.TrainingRun(tmp_path / "ranker.safetensors", config.training.ranker, 0.002, torch.device("cpu"), ())
    loop.fit(
        ranker, lambda _: ranker(at_most(200, torch.randn(training.batch_size, ranker.spec.features))).mean(), training
    )
    assert training.batch_size == 128 and training.checkpoint.exists()


@pytest.mark.both_databases
def test_a_backup_of_a_busy_project_restores_and_moves(lab, bars, config, tmp_path):
    edited(lab.owner)
    writer = threading.Thread(target=lambda: [lab.owner.note(at(5), str(it)) for it in range(40)])
    writer.start()
    revision = back_up(bars, archive := tmp_path / "b.tar", False, silent)
    writer.join()
    assert restore(archive, tmp_path / "copy") == revision >= 7
    moved = Project(shutil.move(tmp_path / "copy", tmp_path / "elsewhere"))
    assert story(moved) == story(bars)[:revision] and not problems(moved, config)
    for size in (archive.stat().st_size // 2, 700):
        archive.write_bytes(archive.read_bytes()[:size])
        with pytest.raises(InputError, match="not a whole backup"):
            restore(archive, tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_the_stored_sample_of_format_1_opens_whole(client_of, config, tmp_path):
    restore(SAMPLES / "format-1.tar.gz", tmp_path / "sample")
    client = client_of(project := Project(tmp_path / "sample"))
    assert client.get(f"/api/supervoxels/{BIG + 5}/neuron").json()["supervoxels"] == [str(BIG + it) for it in (3, 4, 5)]
    assert client.get("/api/point", params=dict(zip("xyz", at(220, 1), strict=True))).json()["supervoxel"] == str(
        BIG + 11
    )
    assert {it["key"] for it in client.get("/api/queues/merges").json()["items"]} == {key(5, 6), key(8, 9)}
    assert [it["name"] for it in client.get("/api/versions").json()] == ["first"] and not problems(project, config)


def test_a_project_from_a_newer_release_is_refused(bars):
    bars.database.dispose()
    with closing(sqlite3.connect(bars.folder / "project.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(InputError, match="newer release"):
        Ledger.of(Project(bars.folder))
    (bars.folder / "project.json").write_text(json.dumps({"format_version": 999}))
    with pytest.raises(InputError, match="newer release"):
        Project(bars.folder)


def test_requests_past_a_limit_or_naming_a_path_are_refused(lab):
    with httpx.Client(base_url=lab.url, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as api:
        assert api.post("/login", content=b" " * (2**21 + 1)).status_code == 413
        assert api.post("/api/edits/note", content=iter([b" " * 2**20] * 2 + [b" "])).status_code == 413
        assert api.post("/api/edits/split", json={"seeds": [[{"point_xyz": at(1)}] * 101, []]}).status_code == 422
        assert api.get("/api/jobs/exports/..%2Fproject.db").status_code == 404
        named = {"network": "sense", "models": "ours", "volumes": ["../project.db"]}
        assert api.post("/api/jobs/train", json=named).status_code == 404


@pytest.mark.both_databases
def test_no_generated_request_makes_the_api_fail(lab, monkeypatch):
    edited(lab.owner)

    def refuse(*_):
        raise InputError("Not now.")

    # The routes still check their requests. The processes that would follow are tested elsewhere.
    for service, method in (("jobs", "start"), ("traces", "start"), ("traces", "prepare")):
        monkeypatch.setattr(getattr(lab.services, service), method, refuse)
    schema = schemathesis.openapi.from_dict(lab.app.openapi())
    for operation in (it.ok() for it in schema.get_all_operations()):

        @settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy() | operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE))
        def check(case):
            case.call_and_validate(
                base_url=lab.url, headers={"Authorization": f"Bearer {TOKEN}"}, checks=[not_a_server_error]
            )

        check()
