"""Traces through the API and the command: running them, storing them, and ruling on their trees."""

import csv
import json
import sqlite3
import threading
import time

import numpy as np
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from websockets.sync.client import connect

from pathfinder_app.jobs.seeds import read_seeds
from pathfinder_app.storage.database import MIGRATIONS, open_database
from pathfinder_app.storage.tables import PROPOSAL
from pathfinder_app.storage.traces import TraceStore
from pathfinder_engine.core.blocks import BlockStore, fill
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.precedence import precedence
from pathfinder_engine.core.proposal import Kind, Proposal
from tests.support import BIG, OFFSET, TOKEN, plant_trace, succeed


def waited_for(client, trace_id, is_ready=lambda trace: trace["state"] not in ("loading", "running")):
    for _ in range(2400):
        if is_ready(trace := client.get(f"/api/traces/{trace_id}").json()):
            return trace
        time.sleep(0.05)
    pytest.fail("the trace did not get there")


def found(trace):
    return {(*link["supervoxels"], link["probability"]) for link in trace["links"]}


def test_traces_stream_take_turns_repeat_and_can_be_cancelled(serve, fresh_project, tissue, split_supervoxel):
    server, seed = serve(fresh_project), {"seed": str(split_supervoxel)}
    api, headers = server.api, {"Authorization": f"Bearer {TOKEN}"}
    with connect(f"ws://127.0.0.1:{server.port}/api/events", additional_headers=headers, proxy=None) as events:
        ids = [api.post("/api/traces", json=seed | {"training_free": it}).json()["trace_id"] for it in (0, 0, 1)]
        assert json.loads(events.recv(timeout=60)) == {"type": "trace", "trace_id": ids[0]}
    waited_for(api, ids[2], lambda trace: trace["verified"])
    cancelled = api.post(f"/api/traces/{ids[2]}/cancel").json()
    assert cancelled["state"] == "cancelled" and api.get(f"/api/traces/{ids[0]}").json()["state"] == "running"
    first, second = (waited_for(api, trace_id) for trace_id in ids[:2])
    assert first["state"] == "done" and found(first) == found(second) != set()
    assert waited_for(api, ids[2]) == cancelled and api.get("/api/edits").json() == []
    assert api.get(f"/api/traces/{ids[0]}/pictures/{first['links'][0]['supervoxels'][1]}").content[1:4] == b"PNG"
    assert api.get("/api/queues/merges").json()["items"] == []

    background = (np.argwhere(tissue.supervoxels == 0)[0] + OFFSET)[::-1].tolist()
    assert "background" in api.post("/api/traces", json={"point_xyz": background}).json()["detail"]
    assert "needs a point" in api.post("/api/traces", json=seed | {"one_tip": True}).json()["detail"]
    unfinished = api.post("/api/traces", json=seed).json()["trace_id"]
    server.kill()
    server.start()
    assert waited_for(server.api, ids[0]) == first and waited_for(server.api, unfinished)["state"] == "failed"


def test_missing_sam2_weights_fail_the_trace_and_nothing_else(
    client_of, project, config, monkeypatch, split_supervoxel
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(project.folder / "empty"))
    client = client_of(project, config)
    assert client.post("/api/traces/prepare", json={}).status_code == 202
    trace = waited_for(client, client.post("/api/traces", json={"seed": str(split_supervoxel)}).json()["trace_id"])
    assert trace["state"] == "failed" and "hf download" in trace["message"]
    assert client.get("/api/queues/merges").json()["items"]


def test_rejecting_a_link_drops_its_branch_and_accepting_all_takes_the_rest(client_of, fresh_project):
    trace_id, ids = plant_trace(fresh_project)
    client, route = client_of(fresh_project), f"/api/traces/{trace_id}"

    def statuses():
        return {ids.index(link["supervoxels"][1]): link["status"] for link in client.get(route).json()["links"]}

    def neuron():
        return [ids.index(it) for it in client.get(f"/api/supervoxels/{ids[0]}/neuron").json()["supervoxels"]]

    def decide(a, b, decision):
        body = {"item": f"merge_{ids[a]}_{ids[b]}", "decision": decision, "trace_id": trace_id}
        return client.post("/api/edits/decide", json=body).json()["edit_id"]

    assert list(statuses()) == [1, 2, 3, 5, 4, 6]
    rejection = decide(1, 2, "reject")
    assert statuses() == {1: "open", 2: "reject", 3: "dropped", 5: "open", 4: "open", 6: "open"}
    seen = {"items": [f"merge_{ids[0]}_{ids[1]}"], "idempotency_key": "once"}
    accepted, again = (client.post(f"{route}/accept", json=seen).json() for _ in range(2))
    assert accepted == again and neuron() == [0, 1]
    assert client.post(f"{route}/accept", json={"seen_revision": rejection}).status_code == 409
    rest = client.post(f"{route}/accept", json={}).json()
    assert (rest["action"], rest["links"], neuron(), statuses()[6]) == ("accept-trace", 2, [0, 1, 4, 5], "open")
    assert client.post(f"{route}/accept", json={}).status_code == 409

    for edit_id in (rest["edit_id"], rejection):
        client.post(f"/api/edits/{edit_id}/undo")
    assert neuron() == [0, 1] and statuses()[3] == "open"
    decide(1, 2, "unsure")
    assert client.get(route).json()["acceptable"] == 2


def test_a_batch_trace_feeds_the_queue_of_a_running_server(
    client_of, fresh_project, split_supervoxel, neuron_of, tmp_path
):
    client, folder = client_of(fresh_project), fresh_project.folder
    point = client.get(f"/api/supervoxels/{split_supervoxel}").json()["point_xyz"]
    (tmp_path / "seeds.csv").write_text(f"Seed\n{split_supervoxel}\n")
    starts = ("--seeds", tmp_path / "seeds.csv", "--point", ",".join(map(str, point)))
    trace, same = json.loads(succeed("trace", folder, *starts, "--json"))["traces"]
    assert trace["segments"] == same["segments"] == [str(split_supervoxel), *(link["b"] for link in trace["links"])]
    assert [neuron_of.get(int(it)) for it in trace["segments"]] == [neuron_of[split_supervoxel]] * 4

    pairs = sorted([link["a"], link["b"]] for link in trace["links"] + trace["doubtful"])
    client.app.state.services.workbench.take_new_proposals()
    items = client.get("/api/queues/merges").json()["items"]
    assert sorted(item["supervoxels"] for item in items) == pairs and items[0]["trace_id"] == trace["trace_id"]
    assert client.post("/api/edits/decide", json={"item": items[0]["key"], "decision": "accept"}).json()["links"] == 1
    succeed("export", folder, "candidates", tmp_path / "queue.csv")
    with (tmp_path / "queue.csv").open() as file:
        assert [row[:2] for row in csv.reader(file)][1:] == [item["supervoxels"] for item in items[1:]]


def test_batch_work_pauses_while_a_trace_has_precedence(tmp_path):
    store, computed = BlockStore.keyed(tmp_path, "stage", (), Box.of_shape((1, 1, 2)), (1, 1, 1)), []
    batch = threading.Thread(target=fill, args=(store, lambda tile: computed.append(tile) or {"x": np.ones(1)}, ""))
    with precedence(tmp_path):
        batch.start()
        batch.join(0.3)
        assert computed == []
    batch.join()
    assert len(computed) == 2


@pytest.mark.parametrize(
    "text",
    [
        "{a}\n{b}",
        "My neurons\r\n\r\n{a}\r\n{b}\r\n",
        "{a}, {b}",
        '\ufeffSeeds for May;;\n\nName;Segment ID;Note\n"x;y";{a};\n;;\nz;{b};thin\n',
        "Z\tY\tX\n{za}\t{ya}\t{xa}\n{zb}\t{yb}\t{xb}",
        "x;y;z\n{xa},5;{ya};{za}\n{xb};{yb},25;{zb}",
        "id,x,y,z\n{a},,,\n,{xb},{yb},{zb}",
        "({xa}, {ya}, {za})\n({xb}, {yb}, {zb})",
    ],
)
def test_seed_lists_are_read_as_people_save_them(fresh_project, tmp_path, text):
    index = fresh_project.dataset.index
    values = {axis + name: index.anchor[row, at] for row, name in enumerate("ab") for at, axis in enumerate("zyx")}
    (tmp_path / "seeds.csv").write_text(text.format(a=index.ids[0], b=index.ids[1], **values))
    seeds = read_seeds(str(tmp_path / "seeds.csv"), fresh_project.dataset, False)
    assert [seed.supervoxel for seed in seeds] == index.ids[:2].tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id\n\n9.23238E+18", "Line 3 .* not a segment ID"),
        ("12", "Line 1 .* no supervoxel 12"),
        ("x,y,z\n1,2,3", "Line 2 .* outside the volume"),
        ("x,y,z\n1,nan,3", "not a coordinate"),
        ("1,2,3", "IDs or points"),
        ("root,size,score\n1,2,3\n4,5,6", "IDs or points"),
        ("id,segment_id\n1,2", "2 columns of IDs"),
        ("id\n", "lists no seed"),
    ],
)
def test_a_bad_seed_list_names_its_fault(fresh_project, tmp_path, text, cause):
    (tmp_path / "seeds.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_seeds(str(tmp_path / "seeds.csv"), fresh_project.dataset, False)


def test_traces_of_the_first_schema_become_trees(tmp_path):
    settings = Config()
    settings.set_main_option("script_location", str(MIGRATIONS))
    with sa.create_engine(f"sqlite:///{tmp_path / 'old.db'}").begin() as settings.attributes["connection"]:
        command.upgrade(settings, "1")
    links = [Proposal(Kind.MERGE, (BIG + it, BIG + it + 1), ((0, 0, 0),) * 2, 0.9, "probe-em") for it in range(2)]
    with sqlite3.connect(tmp_path / "old.db") as old:
        text = json.dumps([PROPOSAL.dump_python(link, mode="json") for link in links])
        old.execute("INSERT INTO traces VALUES (1, 5, 'owner', 'done', '', 7, ?)", (text,))
    store = TraceStore(open_database(tmp_path / "old.db"))
    assert [(link.pair, link.after) for link in store.links(1)] == [
        ((BIG, BIG + 1), None),
        ((BIG + 1, BIG + 2), BIG + 1),
    ]
    assert store.get(1).verified == 7 and store.queued_links() == []


def test_an_adapter_trains_by_command_and_evaluation_traces_with_it(tmp_path, tissue, fresh_project):
    np.save(tmp_path / "em.npy", tissue.image)
    np.save(tmp_path / "neurons.npy", tissue.neurons)
    data = ("--image", tmp_path / "em.npy", "--labels", tmp_path / "neurons.npy", "--voxel-size", "18,18,30")
    succeed("train", "sam2", *data, "--minutes", 0.04, "--fine-tune", "--out", tmp_path / "models")
    assert [path.name for path in (tmp_path / "models").iterdir()] == ["sam2.safetensors"]
    trial = ("--truth", tmp_path / "neurons.npy", "--neurons", 1, "--models", tmp_path / "models", "--json")
    report = json.loads(
        succeed("evaluate-tracing", fresh_project.folder, *trial, "--variant=default", "--variant=no-asp")
    )
    assert report["default"]["f1"] > 0.6 and report["no-asp"]["verified"] > 0
    assert TraceStore(fresh_project.database).newest(1) == []
