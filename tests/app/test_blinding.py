"""Blind checks stay blind through the API."""

import json
import random

import httpx
import pytest

from pathfinder_app.client import ApiError
from pathfinder_app.names import Purpose, Queue
from pathfinder_app.review.desk import LEASE_S, Desk
from pathfinder_app.review.filters import EVERYTHING
from pathfinder_app.review.workbench import Workbench
from pathfinder_engine.core.errors import ForbiddenError
from tests.app.editors import Editor
from tests.bars import inside, key
from tests.support import BIG, plant_trace


@pytest.fixture
def checker(lab):
    """A proofreader for whom one audit waits, of the merge of 2 and 3 in the neuron of 1 to 3."""
    lab.owner.merge(BIG + 2, BIG + 3, acknowledged=None)
    lab.owner.draw_checks("decisions")
    lab.owner.merge(BIG + 1, BIG + 2, acknowledged=None)
    lab.owner.name_version("earlier")
    return lab.hire("checker")


@pytest.mark.parametrize("is_leased", [True, False])
def test_no_route_reveals_the_neurons_of_an_open_audit(lab, bars, checker, is_leased):
    trace_id, _ = plant_trace(bars)
    audit = checker.take_next("checks") if is_leased else checker.queue("checks").items[0]
    point = "x={}&y={}&z={}".format(*inside(2))
    pair, clicks = {"a": str(BIG + 2), "b": str(BIG + 3)}, [{"point_xyz": inside(it)} for it in (2, 3)]
    seeds = {"seeds": [[click] for click in clicks]}
    requests = {
        **{f"supervoxels/{BIG + it}{suffix}": None for it in (1, 3) for suffix in ("", "/neuron?version=earlier")},
        **dict.fromkeys([f"point?{point}", f"neurons/{BIG + 2}", f"items/{key(2, 3)}", f"items/{key(3, 4)}"]),
        **dict.fromkeys(["edits", "notes", "exports/points.csv", "exports/decisions.csv", f"traces/{trace_id}"]),
        f"surroundings?{point}&version=earlier": None,
        f"items/{key(2, 3)}/lease": {},
        "previews/merge": pair,
        "previews/split": seeds,
        "previews/path": {"start": clicks[0], "end": clicks[1]},
        "edits/merge": pair,
        "edits/split": seeds,
        "edits/decide": {"item": key(2, 3), "decision": "reject"},
        "traces": {"seed": str(BIG + 2)},
    }
    with httpx.Client(base_url=f"{lab.url}/api/", headers=checker._http.headers) as http:
        for path, body in requests.items():
            response = http.get(path) if body is None else http.post(path, json=body)
            assert response.status_code == 403 and audit.key in response.json()["detail"], path
        for path in (f"surroundings?{point}", "queues/merges", "queues/suspects"):
            content = json.dumps(http.get(path).raise_for_status().json())
            assert [it for it in (1, 2, 3, 8) if str(BIG + it) in content] == [8], path
    assert checker.select(BIG + 8).neuron.supervoxels == [BIG + 8]
    assert len(lab.owner.select(BIG + 2).neuron.supervoxels) == 3
    checker.decide(audit, "accept")
    assert len(checker.select(BIG + 2).neuron.supervoxels) == 3


def test_a_lookup_after_releasing_an_audit_passes_it_to_someone_else(lab, checker):
    audit = checker.take_next("checks")
    checker.release()
    assert checker.take_next("checks").key == audit.key
    checker.release()
    checker.select(BIG + 2)
    assert checker.take_next("checks") is None
    with pytest.raises(ApiError, match="someone else must answer"):
        checker.decide(audit, "accept")
    assert lab.hire("colleague").take_next("checks").key == audit.key


def test_taking_other_work_closes_listed_audits(checker):
    (audit,) = checker.queue("checks").items
    assert checker.take_next("merges").key == key(3, 4)
    assert checker.take_next("checks").key == audit.key


def test_an_audit_closes_when_its_lease_expires(bars, config):
    now_s, workbench = [0.0], Workbench(bars, config)
    Editor(workbench).merge(2, 3)
    desk = Desk(workbench, lambda: now_s[0])
    desk.checks.draw(Purpose.JOINED, 1, 0, random.Random(0))
    desk.hand_out(Queue.CHECKS, EVERYTHING, "checker", ())
    with pytest.raises(ForbiddenError):
        desk.blinding.check_lookup("checker")
    now_s[0] += LEASE_S + 1
    desk.blinding.check_lookup("checker")
    assert desk.checks.count("checker") == 0
