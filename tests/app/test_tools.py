"""Merging, splitting, cutting and annotating, through the Python client."""

import csv
import json

import numpy as np
import pytest

from pathfinder_app.client import ApiError, Scope
from pathfinder_app.jobs.landmarks import import_landmarks
from pathfinder_app.names import Landmark
from pathfinder_engine.core.errors import InputError
from tests.bars import MEMBRANE_X, at, inside, key, labels
from tests.support import BIG, succeed


def members(client, number):
    return [it - BIG for it in client.select(BIG + number).neuron.supervoxels]


def join(client, *numbers):
    return [client.decide(client.item(key(it, it + 1)), "accept", None, ["shape"]) for it in numbers]


def suspects(client):
    return {it.supervoxels[0] - BIG: it for it in client.queue("suspects").items}


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def import_points(lab, tmp_path, kind, *points):
    (path := tmp_path / "points.csv").write_text("x,y,z\n" + "\n".join(",".join(map(str, it)) for it in points))
    succeed("import-points", lab.services.project.folder, kind, path)
    lab.services.follow_project()


def test_a_split_takes_out_the_least_probable_merge_and_keeps_the_sides_apart(lab):
    client = lab.owner
    join(client, 1, 2, 3, 4)
    preview = client.preview_split([inside(1)], [inside(5)])
    assert [[it - BIG for it in side.supervoxels] for side in preview.sides] == [[1, 2], [3, 4, 5]]
    assert preview.severed_xyz == [(at(79), at(80))] and members(client, 1) == [1, 2, 3, 4, 5]
    client.split([inside(1)], [inside(5)])
    assert (members(client, 1), client.item(key(2, 3)).status) == ([1, 2], "parted")
    client.undo()
    assert members(client, 1) == [1, 2, 3, 4, 5]
    client.redo()
    assert members(client, 5) == [3, 4, 5]


def test_a_cut_follows_the_membrane_and_reaches_every_export(lab, bars, tmp_path):
    client = lab.owner
    client.merge(BIG + 7, BIG + 6, (at(230, 1), at(230)), None)
    client.name_version("uncut")
    left, right = client.split([at(20, 1)], [at(220, 1)]).pieces
    assert client.select(right).neuron.supervoxels == [BIG + 6, right] and client.select(BIG + 7).supervoxel == right
    assert client.select_at(at(20, 1), "uncut").neuron.supervoxels == [BIG + 6, BIG + 7]
    assert client.queue("mergers").items == []

    succeed("export", bars.folder, "labels", tmp_path / "now.npy")
    succeed("export", bars.folder, "labels", tmp_path / "then.npy", "--version", "Uncut")
    now, then = (np.load(tmp_path / name)[6:14, 30:42] for name in ("now.npy", "then.npy"))
    assert (now[..., :MEMBRANE_X] == left).all() and (now[..., MEMBRANE_X + 2 :] == BIG + 6).all()
    assert (then == BIG + 6).all() and (bars.dataset.segmentation[0].read(bars.dataset.box) == labels()).all()
    client.export("decisions", tmp_path / "decisions.csv")
    assert [(row["kind"], row["segment_a"]) for row in table(tmp_path / "decisions.csv")][1:] == [("cut", str(left))]
    np.save(tmp_path / "truth.npy", np.load(tmp_path / "now.npy"))
    states = json.loads(succeed("evaluate", bars.folder, "--truth", tmp_path / "truth.npy", "--json"))["states"]
    assert states["proofread"]["vi"] == pytest.approx(0, abs=1e-9) and states["base"]["vi"] > 0.3


def test_a_flag_proposes_the_cut_at_the_membrane(lab):
    (flag,) = lab.owner.queue("mergers").items
    preview = lab.owner.proposed_cut(flag.key)
    assert preview.cut == BIG + 7 and preview.seam_xyz[0] == pytest.approx(at(MEMBRANE_X)[0], abs=2)
    lab.owner.split(*preview.seeds_xyz, flag.key, preview.revision)
    assert lab.owner.item(flag.key).status == "accept"
    lab.owner.undo()
    assert lab.owner.queue("mergers").items == [flag]


def test_a_decision_on_a_supervoxel_that_a_colleague_has_cut_is_a_conflict(lab):
    first, second = lab.hire("first"), lab.hire("second")
    item = first.take_next()
    near, _ = second.split([at(45)], [at(75)]).pieces
    with pytest.raises(ApiError, match="changed this neuron") as refusal:
        first.decide(item, "accept")
    with pytest.raises(ApiError, match="has been cut"):
        first.merge(*item.supervoxels)
    first.decide(first.item(item.key), "accept")
    assert refusal.value.status == 409 and first.select(BIG + 1).neuron.supervoxels == [BIG + 1, near]


def test_a_failed_split_holds_nothing_up_and_a_stray_seed_is_pointed_out(lab):
    client = lab.owner
    with pytest.raises(ApiError, match="too close"):
        client.split([inside(1)], [inside(1)])
    join(client, 1)
    seeds = [inside(1), inside(8)], [inside(2), at(2, 2)]
    assert client.preview_split(*seeds).strays == [[False, True], [False, True]]
    with pytest.raises(ApiError, match="2 of the seeds are not on the neuron"):
        client.split(*seeds)
    assert members(client, 1) == [1, 2] and len(client.history()) == 1


def test_a_path_follows_the_neurite_and_names_its_links(lab):
    made = join(lab.owner, 1, 2, 3)
    path = lab.owner.path(at(150), at(50))
    assert [(link.supervoxels[0] - BIG, link.edit_id) for link in path.links] == [
        (4, made[2].edit_id),
        (3, made[1].edit_id),
    ]
    assert path.length_nm == pytest.approx(1800, rel=0.25) and path.points_xyz[0] == at(150)
    with pytest.raises(ApiError, match="different neurons"):
        lab.owner.path(at(150), at(230))


def test_each_risk_stops_a_merge_until_it_is_acknowledged(lab, tmp_path):
    client = lab.owner
    import_points(lab, tmp_path, "somas", inside(1), inside(3))
    client.decide(client.item(key(4, 5)), "reject")
    join(client, 1, 3)
    for (a, b), risk in {(2, 3): "two-somas", (3, 5): "rejected", (5, 6): "shape"}.items():
        warnings = client.preview_merge(BIG + a, BIG + b).warnings
        assert risk in warnings
        with pytest.raises(ApiError, match=risk):
            client.merge(BIG + a, BIG + b, acknowledged=list(warnings.keys() - {risk}))
        client.merge(BIG + a, BIG + b, acknowledged=list(warnings))
        client.undo()
    assert client.adoptable().links == 2, "neither the two somas nor the rejected pair"
    assert 0 < client.preview_merge(BIG + 7, BIG + 8).evidence["shape"] < 1


def test_joining_orphans_updates_meshes_tips_and_suspects(lab):
    client, before = lab.owner, lab.owner.select(BIG + 1).neuron.mesh_id
    assert (suspects(client)[2].kind, suspects(client)[1].kind) == ("orphan", "single-face")
    ending = client.item(suspects(client)[3].key)
    assert [it.key for it in ending.partners] == [key(3, 4)] and ending.partner.neuron_id == BIG + 4
    join(client, 1, 2, 3, 4, 5)
    assert client.select(BIG + 1).neuron.mesh_id != before and suspects(client).keys() <= {8, 9}
    assert client.queue("neuron", Scope(neuron=BIG + 3)).items == []


def test_synapses_demote_endings_and_somas_anchor_neurons(lab, tmp_path):
    client = lab.owner
    join(client, 8)
    assert next(iter(suspects(client).values())).evidence["cable_nm"] > 3000
    import_points(lab, tmp_path, "synapses", at(16, 2), at(223, 2))
    last = list(suspects(client).values())[-1]
    assert (last.evidence["at_synapse"], last.kind) == ("yes", "orphan")
    import_points(lab, tmp_path, "somas", inside(8))
    assert list(suspects(client).values())[-1].kind == "single-face"


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z\n{x},{y},{z}",
        "\ufeffSomas;;;\r\n\r\nID;Z;Y;X\r\n;;;\r\n7;{z};{y};{x}\r\n",
        "pt_position_x\tpt_position_y\tpt_position_z\n{x}\t{y}\t{z}",
    ],
)
def test_point_tables_are_read_as_people_save_them(lab, bars, tmp_path, text):
    (path := tmp_path / "somas.csv").write_text(text.format(**dict(zip("xyz", inside(4), strict=True))))
    assert import_landmarks(bars, Landmark.SOMAS, str(path), None) == "Imported 1 somas."
    with pytest.raises(InputError, match="--unit"):
        import_landmarks(bars, Landmark.SOMAS, str(path), (1000, 1000, 1000))
    lab.services.follow_project()
    assert lab.owner.record(BIG + 4).somas == 1


def test_a_neuron_is_worked_through_and_its_status_goes_out_of_date(lab, tmp_path):
    client = lab.owner
    join(client, 8)
    for reason in ("volume-exit", "image-defect"):
        client.decide(client.take_next("neuron", Scope(neuron=BIG + 9)), "reject", reason)
    assert client.take_next("neuron", Scope(neuron=BIG + 9)) is None
    client.set_status(BIG + 9, "complete")
    assert not client.record(BIG + 8).standing.is_outdated and client.dashboard().statuses["complete"] == 1
    client.merge(BIG + 1, BIG + 9, acknowledged=None)
    record = client.record(BIG + 9)
    assert record.standing.is_outdated and [it.action for it in record.history] == [
        "accept",
        "status",
        "reject",
        "reject",
        "accept",
    ]
    lineage = [
        [(it.neuron_id - BIG, it.supervoxels) for it in side]
        for side in (record.history[0].before, record.history[0].after)
    ]
    assert lineage == [[(1, 1), (8, 2)], [(1, 3)]]
    client.export("decisions", tmp_path / "decisions.csv")
    assert [row["reason"] for row in table(tmp_path / "decisions.csv")] == ["", "volume-exit", "image-defect", ""]


def test_a_note_stays_with_its_point_and_stays_text(lab, tmp_path):
    client = lab.hire("=1+1")
    client.note(at(75), "=SUM(A1);+1", ["@glia"])
    join(client, 1)
    assert [it.neuron_id for it in client.notes("GLIA")] == [BIG + 1] and client.notes("axon") == []
    _, far = client.split([at(20), at(45)], [at(75)]).pieces
    assert client.record(BIG + 1).notes == [] and client.record(far).notes[0].text == "=SUM(A1);+1"
    client.export("notes", tmp_path / "notes.csv")
    (row,) = table(tmp_path / "notes.csv")
    assert [row[name] for name in ("author", "neuron_id", "text", "tags")] == [
        "'=1+1",
        str(far),
        "'=SUM(A1);'+1",
        "'@glia",
    ]


@pytest.mark.parametrize(
    ("scope", "firsts"),
    [
        (Scope(least_probability=0.75, most_probability=0.92), [4, 5]),
        (Scope(box_xyz=[0, 0, 0, at(100)[0], 999, 99]), [1, 2]),
        (Scope(neuron=BIG + 4), [3, 4]),
        (Scope(kinds=["orphan"]), []),
    ],
)
def test_filters(lab, scope, firsts):
    assert [it.supervoxels[0] - BIG for it in lab.owner.queue("merges", scope).items] == firsts


def test_a_trace_starts_from_a_piece_of_a_cut_supervoxel(lab):
    _, far = lab.owner.split([at(20, 1)], [at(220, 1)]).pieces
    trace = lab.owner.trace(lab.owner.start_trace(point_xyz=at(200, 1), training_free=True).trace_id, wait=True)
    assert (trace.seed, trace.state) == (far, "done") and all(it.supervoxels[1] != BIG + 7 for it in trace.links)


def test_a_neurons_endings_need_no_precompute(client_of, fresh_project):
    client, ids = client_of(fresh_project), fresh_project.dataset.index.ids.tolist()
    ending = next(it for neuron in ids for it in client.get(f"/api/queues/neuron?neuron={neuron}").json()["items"])
    assert client.post("/api/edits/decide", json={"item": ending["key"], "decision": "reject"}).status_code == 200
    assert ending not in client.get(f"/api/queues/neuron?neuron={ending['supervoxels'][0]}").json()["items"]
