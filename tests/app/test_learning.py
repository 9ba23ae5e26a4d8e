"""The queue follows growth and answers, and the models learn from proofread neurons."""

import json
from dataclasses import replace

import numpy as np
import pytest

from pathfinder_app.config import load_config
from pathfinder_app.jobs.create import create_project
from pathfinder_app.jobs.precompute import precompute
from pathfinder_app.project import Description, Project
from pathfinder_app.review.proofread import Proofread
from pathfinder_app.storage.runs import latest_run, read_auto_links, save_run
from pathfinder_engine.core.volume import Volume
from tests.bars import key
from tests.support import ALONE, BIG, GRID, reject_likely_merges, run, succeed


def replan(project, lengths_nm):
    """Store the same run again, with these lengths for the supervoxels."""
    stored = latest_run(project.database, project.dataset)
    proposals = [
        replace(it, lengths_nm=tuple(lengths_nm.get(end - BIG, 1000) for end in it.supervoxels))
        for it in stored.proposals
    ]
    save_run(
        project.database, project.dataset, "planted", proposals, read_auto_links(project.database), stored.morphology
    )


def queue(client, **query):
    return client.get("/api/queues/merges", params={"limit": 5000, **query}).json()


def keys(client, **query):
    return [item["key"] for item in queue(client, **query)["items"]]


def answer(client, item, decision):
    reply = client.post("/api/edits/decide", json={"item": item, "decision": decision})
    assert reply.status_code == 200, reply.text
    return reply.json()["edit_id"]


def test_a_merge_rises_when_its_neuron_grows_and_falls_back_after_an_undo(client_of, bars):
    replan(bars, {1: 9000, 2: 100, 3: 9000})
    client = client_of(bars)
    before = keys(client)
    assert before[-1] == key(2, 3)
    edit = answer(client, key(1, 2), "accept")
    assert keys(client)[0] == keys(client_of(bars))[0] == key(2, 3)
    client.post(f"/api/edits/{edit}/undo")
    assert keys(client) == before


def test_crumbs_stay_out_of_the_queue_and_can_be_adopted_alone(client_of, bars):
    replan(bars, {2: 0, 6: 0})
    client = client_of(bars)
    assert {*keys(client)} == {key(3, 4), key(4, 5), key(8, 9)} and key(5, 6) in keys(client, neuron=BIG + 5)
    assert queue(client)["progress"]["queues"]["merges"] == {"open": 3, "total": 3}
    assert client.post("/api/edits/adopt", json={"crumbs_only": True}).json()["links"] == 2
    neurons = [client.get(f"/api/supervoxels/{BIG + it}/neuron").json()["neuron_id"] for it in range(1, 7)]
    assert [int(it) - BIG for it in neurons] == [1, 1, 3, 4, 5, 5] and key(2, 3) in keys(client)


def test_rejections_lower_the_probabilities_and_show_that_the_models_do_not_suit(client):
    first = queue(client)
    assert not first["progress"]["suitability"]["is_poor"]
    reject_likely_merges(client)
    given, later = {item["key"]: item["probability"] for item in first["items"]}, queue(client)
    assert np.mean([given[it["key"]] - it["probability"] for it in later["items"] if given[it["key"]] > 0.8]) > 0.4
    assert later["progress"]["suitability"]["is_poor"]
    client.post("/api/edits/rollback", json={"author": "owner"})
    assert queue(client)["items"] == first["items"]


def test_only_neurons_that_people_have_finished_count_as_proofread(lab):
    def proofread():
        found = Proofread.of(lab.services.workbench.queues, lab.services.workbench.dataset)
        return [sorted(it - BIG for it in members) for members in found.neurons], {it - BIG for it in found.unknown}

    adoption = lab.owner.adopt()
    assert proofread() == ([], {7})
    lab.owner.undo(adoption.edit_id)
    lab.owner.decide(lab.owner.item(key(1, 2)), "accept")
    assert proofread() == ([], {7})
    lab.owner.set_status(BIG + 1, "complete")
    assert proofread() == ([[1, 2]], {3, 7})
    lab.owner.decide(lab.owner.item(key(2, 3)), "reject")
    lab.owner.decide(lab.owner.item(key(8, 9)), "accept")
    assert proofread() == ([[1, 2], [8, 9]], {7})
    lab.owner.set_status(BIG + 8, "needs-review")
    assert proofread() == ([[1, 2]], {7})


def test_train_all_learns_from_a_simulated_proofreading(tmp_path, tissue, supervoxels, config):
    part, description = np.s_[8:36, :100, :100], Description(image_source="generated", segmentation_source="generated")
    volumes = [Volume.of_array(array[part], GRID) for array in (tissue.image, supervoxels)]
    precompute(project := create_project(tmp_path / "small", description, volumes, None), config, ALONE)
    assert "10 proofread neurons" in run("train", "all", "--project", project.folder).stderr
    np.save(truth := tmp_path / "neurons.npy", tissue.neurons[part])
    report = json.loads(succeed("simulate", project.folder, "--truth", truth, "--keep", tmp_path / "done", "--json"))
    live, listed = (list(report["orders"][it]["curve"].values()) for it in ("queue", "exported list"))
    assert live[-1]["nerl"] == pytest.approx(listed[-1]["nerl"], abs=0.02)
    assert "new folder" in run("simulate", project.folder, "--truth", truth, "--keep", tmp_path / "done").stderr
    (tmp_path / "quick.yaml").write_text("trace: {adapter: null}")
    said = succeed(
        "train", "all", "--project", tmp_path / "done", "--minutes", 0.1, "--config", tmp_path / "quick.yaml"
    )
    assert [line.split(":")[0] for line in said.splitlines()[:4]] == ["trunk", "sense", "shape", "ranker"]
    done = Project(tmp_path / "done")
    assert (load_config().for_project(done).models == done.promoted_models) == ("Promoted" in said)


def test_flags_and_cuts_find_planted_mergers(tmp_path, project, tissue):
    np.save(tmp_path / "neurons.npy", tissue.neurons)
    said = succeed("evaluate-mergers", project.folder, "--truth", tmp_path / "neurons.npy", "--plant", 10, "--json")
    planted = json.loads(said)["planted"]
    assert planted["mergers"] == 10 and planted["real"] >= 8 and planted["mended"] >= 7
