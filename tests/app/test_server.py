"""Access, durability and the viewer's data, mostly against a real server process."""

import itertools
import threading

import httpx
import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from pathfinder_app.storage.postgres import is_postgres
from pathfinder_app.storage.tables import metadata
from tests.support import OFFSET, TOKEN, run

pytestmark = pytest.mark.both_databases


def test_nothing_but_the_health_check_answers_without_the_token(serve, project):
    server = serve(project)
    version = server.api.get("/api/project").json()["data_version"]
    paths = ["/", "/api/project", "/openapi.json", f"/data/{version}/image/info", "/viewer/v/app/", "/static/icon.svg"]
    with httpx.Client(base_url=server.url, trust_env=False) as stranger:
        assert stranger.get("/healthz").status_code == 200
        assert {stranger.get(path).status_code for path in [*paths, "/?token=wrong"]} == {401}
        assert stranger.get("/api/project", headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert stranger.post("/api/edits/adopt", json={}).status_code == 401
        with pytest.raises(InvalidStatus, match="401"):
            connect(f"ws://127.0.0.1:{server.port}/api/events", proxy=None)

        cookie = stranger.get(server.link).headers["set-cookie"]
        assert "HttpOnly" in cookie and TOKEN not in cookie
        assert {stranger.get(path).status_code for path in paths} == {200}
        from_another_port = {"Origin": "http://127.0.0.1:1"}
        assert stranger.post("/api/edits/adopt", json={}, headers=from_another_port).status_code == 403
    assert server.api.get("/api/edits").json() == []


def test_a_second_server_on_one_project_is_refused(serve, project):
    serve(project)
    assert "already running" in run("serve", project.folder, "--port", 0, timeout=60).stderr


def test_every_acknowledged_edit_survives_kill_9_once(serve, fresh_project):
    server, rng = serve(fresh_project), np.random.default_rng(0)
    pairs = itertools.pairwise(map(str, fresh_project.dataset.index.ids.tolist()))
    bodies = ({"a": a, "b": b, "idempotency_key": a} for a, b in pairs)
    acknowledged, body = {}, next(bodies)
    for _ in range(3):
        killer = threading.Timer(rng.uniform(0.03, 0.1), server.process.kill)
        killer.start()
        with pytest.raises(httpx.TransportError):
            while True:  # The request that the kill cuts off is sent again after the restart.
                acknowledged[server.api.post("/api/edits/merge", json=body).json()["edit_id"]] = [body["a"], body["b"]]
                body = next(bodies, body)
        server.kill()
        server.start()
    acknowledged[server.api.post("/api/edits/merge", json=body).json()["edit_id"]] = [body["a"], body["b"]]
    stored = server.api.get("/api/edits?limit=10000").json()
    assert {edit["edit_id"]: edit["item"]["supervoxels"] for edit in stored} == acknowledged


def test_an_edit_that_cannot_be_written_is_not_taken_in(client, project):
    item = client.get("/api/queues/merges").json()["items"][0]

    @sa.event.listens_for(project.database, "begin")
    def refuse_writes(connection):
        connection.exec_driver_sql("SET TRANSACTION READ ONLY" if is_postgres(connection) else "PRAGMA query_only = ON")

    reply = client.post("/api/edits/decide", json={"item": item["key"], "decision": "accept"})
    assert reply.status_code == 503 and "Nothing was saved" in reply.json()["detail"]
    assert client.get("/api/queues/merges").json()["items"][0] == item


def test_the_migrations_build_the_schema_that_the_code_uses(fresh_project):
    with fresh_project.database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_chunks_and_meshes_are_served_in_global_coordinates(client_of, fresh_project, tissue):
    client = client_of(fresh_project)
    root = f"/data/{client.get('/api/project').json()['data_version']}"
    assert client.get(f"{root}/image/info").json()["scales"][0]["voxel_offset"] == list(OFFSET[::-1])
    chunk = client.get(f"{root}/image/0/165-229_203-267_39-55")
    assert chunk.content == tissue.image[32:48, :64, 64:128].tobytes()
    assert client.get(f"{root}/image/0/101-301_203-353_7-55").status_code == 404

    def mesh_of(supervoxel):
        mesh_id = client.get(f"/api/supervoxels/{supervoxel}").json()["neuron"]["mesh_id"]
        (fragment,) = client.get(f"{root}/meshes/{mesh_id}:0").json()["fragments"]
        return mesh_id, int.from_bytes(client.get(f"{root}/meshes/{fragment}").content[:4], "little")

    a, b = map(str, fresh_project.dataset.index.ids[:2].tolist())
    (id_a, vertices_a), (id_b, vertices_b) = mesh_of(a), mesh_of(b)
    client.post("/api/edits/merge", json={"a": a, "b": b})
    joined_id, vertices = mesh_of(a)
    assert joined_id not in (id_a, id_b) and vertices == vertices_a + vertices_b > 0
