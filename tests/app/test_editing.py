import numpy as np
import pytest

from pathfinder_app.jobs.create import create_project
from pathfinder_app.jobs.precompute import precompute
from pathfinder_app.names import State
from pathfinder_app.project import Description
from pathfinder_app.review.states import neurons_of
from pathfinder_engine.core.volume import Volume
from tests.support import ALONE, GRID

pytestmark = pytest.mark.both_databases


def queue(client, name="merges"):
    return client.get(f"/api/queues/{name}?limit=5000").json()["items"]


def keys(client, name="merges"):
    return [item["key"] for item in queue(client, name)]


def decide(client, item, decision, **more):
    return client.post("/api/edits/decide", json={"item": item["key"], "decision": decision, **more})


def merge(client, a, b, **more):
    return client.post("/api/edits/merge", json={"a": a, "b": b, **more})


def undo(client, reply):
    return client.post(f"/api/edits/{reply.json()['edit_id']}/undo")


def members(client, supervoxel):
    return client.get(f"/api/supervoxels/{supervoxel}/neuron").json()["supervoxels"]


def two_that_share_a_supervoxel(client):
    items = queue(client)
    return next((a, b) for a in items for b in items if a["supervoxels"][1] == b["supervoxels"][0])


def test_undoing_one_merge_leaves_a_later_one_and_reopens_its_item(client):
    first, second = two_that_share_a_supervoxel(client)
    (a, b), (_, c) = first["supervoxels"], second["supervoxels"]
    before, accepted = keys(client), decide(client, first, "accept")
    decide(client, second, "accept")
    assert members(client, a) == [a, b, c] and first["key"] not in keys(client)
    assert undo(client, accepted).status_code == 200
    assert (members(client, a), members(client, b)) == ([a], [b, c])
    assert keys(client) == [key for key in before if key != second["key"]]
    assert undo(client, accepted).status_code == 409


def test_extreme_ids_stay_exact_across_a_restart(tmp_path, client_of):
    ids = [2**53, 2**53 + 1, 2**63, 2**64 - 1]
    labels = np.broadcast_to(np.repeat(np.array(ids, np.uint64), 4), (3, 5, 16))
    volumes = [Volume.of_array(array, GRID) for array in (np.ones(labels.shape, np.uint8), labels)]
    project = create_project(tmp_path / "p", Description(image_source="a", segmentation_source="b"), volumes, None)
    client = client_of(project)
    assert [client.get(f"/api/point?x={4 * n}&y=1&z=1").json()["supervoxel"] for n in range(4)] == list(map(str, ids))
    merge(client, str(ids[1]), str(ids[3]))
    merge(client, ids[3], ids[2])
    restarted = client_of(project)
    assert restarted.get(f"/api/supervoxels/{ids[3]}/neuron").json() == {
        "neuron_id": str(ids[1]),
        "supervoxels": list(map(str, ids[1:])),
    }
    assert members(restarted, ids[0]) == [str(ids[0])]
    assert restarted.get("/api/exports/mapping.csv").text.split()[1:] == [f"{it},{min(it, ids[1])},{it}" for it in ids]


def test_a_retry_with_the_same_key_makes_one_edit(client):
    first, second = queue(client)[:2]
    replies = [decide(client, first, "reject", idempotency_key="k").json() for _ in range(2)]
    assert replies[0] == replies[1] and len(client.get("/api/edits").json()) == 1
    assert decide(client, second, "reject", idempotency_key="k").status_code == 409
    assert decide(client, first, "accept").status_code == 409


def test_a_decision_on_a_neuron_that_has_since_changed_is_refused(client):
    first, second = two_that_share_a_supervoxel(client)
    unrelated = next(item for item in queue(client) if not set(item["supervoxels"]) & set(first["supervoxels"]))
    revision = decide(client, first, "accept", seen_revision=0).json()["edit_id"]
    assert decide(client, second, "accept", seen_revision=0).status_code == 409
    assert decide(client, unrelated, "unsure", seen_revision=0).status_code == 200
    assert decide(client, second, "accept", seen_revision=revision).status_code == 200


def test_an_unsure_item_waits_in_its_own_queue_until_it_is_answered(client):
    item = queue(client)[0]
    decide(client, item, "unsure")
    assert keys(client, "unsure") == [item["key"]] and item["key"] not in keys(client)
    accepted = decide(client, item, "accept")
    assert keys(client, "unsure") == []
    undo(client, accepted)
    assert keys(client, "unsure") == [item["key"]]


def test_a_rejection_settles_other_pairs_between_the_same_neurons(client):
    first, second = two_that_share_a_supervoxel(client)
    rejected = decide(client, first, "reject")
    merge(client, first["supervoxels"][0], second["supervoxels"][1])
    assert second["key"] not in keys(client) and decide(client, second, "accept").status_code == 409
    undo(client, rejected)
    assert second["key"] in keys(client)


def test_adoption_is_one_edit_and_a_rejection_outlives_it_and_a_rerun(client, client_of, project, config):
    item = max(queue(client), key=lambda item: item["probability"])
    a, b = item["supervoxels"]
    assert int(b) in neurons_of(project, State.AUTO)[1].members(int(a))
    decide(client, item, "reject")
    precompute(project, config, ALONE)
    client = client_of(project)
    before = keys(client)
    adopted = client.post("/api/edits/adopt", json={})
    assert adopted.json()["links"] > 30 and b not in members(client, a) and item["key"] not in before
    undo(client, adopted)
    assert keys(client) == before and not list(neurons_of(project, State.PROOFREAD)[1].joined_neurons())


def test_suspects_change_as_edits_land(client):
    suspect = next(item for item in queue(client, "suspects") if "partner" in item["evidence"])
    merged = merge(client, suspect["supervoxels"][0], suspect["evidence"]["partner"])
    assert suspect not in queue(client, "suspects")
    undo(client, merged)
    assert suspect in queue(client, "suspects")


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/api/supervoxels/12/neuron", None, 404, "no supervoxel 12"),
        ("/api/supervoxels/0/neuron", None, 404, "background"),
        ("/api/supervoxels/7.2e17/neuron", None, 422, "not a segment ID"),
        (f"/api/supervoxels/{2**64}/neuron", None, 422, "not a segment ID"),
        ("/api/point?x=0&y=0&z=0", None, 404, "outside the volume"),
        ("/api/point?x=nan&y=0&z=0", None, 422, "query.x"),
        ("/api/items/merge_1_2", None, 404, "no longer"),
        ("/api/edits/merge", {"a": "12", "b": "13"}, 404, "no supervoxel 12"),
        ("/api/edits/merge", {"a": "12", "b": "12"}, 400, "itself"),
        ("/api/edits/merge", {"a": 7.2e17, "b": "12"}, 422, "not a segment ID"),
        ("/api/edits/split", {"seeds": [[], []]}, 400, "both colours"),
        ("/api/edits/split", {"seeds": [[{"point_xyz": [1, 1, 1]}] * 101, []]}, 422, "at most 100"),
        ("/api/edits/note", {"point_xyz": [0, 0, 0], "text": "x"}, 404, "outside the volume"),
        ("/api/edits/note", {"point_xyz": [110, 210, 9], "text": " "}, 400, "needs some text"),
        ("/api/edits/rollback", {"author": "nobody"}, 409, "no edit"),
        ("/api/queues/merges?box_xyz=1&box_xyz=2", None, 422, "six numbers"),
        ("/api/queues/neuron", None, 400, "Name the neuron"),
        ("/api/items/check_7", None, 404, "no sample 7"),
        ("/api/supervoxels/12?version=x", None, 404, "no version 'x'"),
        ("/api/checks", {"purpose": "decisions"}, 400, "nothing of that kind"),
        ("/api/jobs/precompute", {"models": "../x"}, 422, "pattern"),
        ("/api/jobs/train", {"network": "shape", "models": "m", "volumes": ["../x.h5"]}, 404, "no training volume"),
        ("/api/edits/99/undo", {}, 404, "no edit 99"),
        ("/api/traces", {"seed": "12"}, 404, "no supervoxel 12"),
        ("/api/traces", {}, 400, "needs a seed"),
    ],
)
def test_a_bad_request_gets_one_sentence_and_changes_nothing(client_of, fresh_project, path, body, status, words):
    client = client_of(fresh_project)
    reply = client.get(path) if body is None else client.post(path, json=body)
    assert reply.status_code == status and words in reply.json()["detail"]
    assert client.get("/api/edits").json() == client.get("/api/traces").json() == []
