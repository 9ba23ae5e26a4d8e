"""Accounts, roles, leases, assignments and the lead's work."""

import json
import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from pathfinder_app.api.dashboard import Rate
from pathfinder_app.client import ApiError, Client, Scope
from pathfinder_app.names import Queue
from pathfinder_app.review.desk import LEASE_S, Desk
from pathfinder_app.review.filters import EVERYTHING
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.workbench import Workbench
from pathfinder_app.storage.database import MIGRATIONS, open_database
from pathfinder_app.storage.edits import read_edits
from pathfinder_app.storage.tables import PROPOSAL
from pathfinder_engine.core.proposal import Kind, Proposal
from tests.bars import at, inside, key
from tests.support import BIG, PASSWORD, TOKEN, run, stored_rows, succeed

pytestmark = pytest.mark.both_databases

# Any other route that is not a GET needs a proofreader.
VIEWERS_WRITES = {"/login", "/logout", "/password", "/api/previews/merge", "/api/previews/split", "/api/previews/path"}
LEADS_ONLY = re.compile(
    r"\w+ /api/(accounts|jobs|dashboard|checks|edits/adopt|edits/rollback)|(POST|DELETE) /api/(assignments|versions)"
)


def size(client, number):
    return len(client.select(BIG + number).neuron.supervoxels)


def answer(client, *decisions):
    return [client.decide(client.take_next(), decision, None, ["shape"]) for decision in decisions]


def test_every_route_checks_the_account_the_role_and_the_origin(lab):
    tokens = {role: lab.hire(role, role)._http.headers["Authorization"] for role in ("viewer", "proofreader", "lead")}
    routes = [(method.upper(), path) for path, methods in lab.app.openapi()["paths"].items() for method in methods]
    with httpx.Client(base_url=lab.url) as http:

        def status(method, path, **headers):
            return http.request(
                method, re.sub(r"{\w+}", "1", path), json={"no": "such field"}, headers=headers
            ).status_code

        for method, path in (it for it in routes if it[1] not in ("/healthz", "/logout")):
            is_write = method != "GET" and path not in VIEWERS_WRITES
            needed = 2 if LEADS_ONLY.match(f"{method} {path}") else int(is_write)
            refused = [status(method, path, Authorization=token) == 403 for token in tokens.values()]
            assert refused == [rank < needed for rank in range(3)], (method, path)
            assert status(method, path) == (422 if path == "/login" else 401)
            assert status(method, path, Authorization=tokens["lead"], Origin="http://127.0.0.1:1") == 403
    assert len(routes) > 50 and lab.owner.history() == []
    with pytest.raises(InvalidStatus, match="403"):
        connect(
            f"ws{lab.url[4:]}/api/events",
            origin="http://127.0.0.1:1",
            additional_headers={"Authorization": f"Bearer {TOKEN}"},
        )


def test_a_tunnel_on_another_port_is_not_taken_for_another_site(lab):
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "localhost:9999", "Origin": "http://localhost:9999"}
    assert httpx.post(f"{lab.url}/api/edits/adopt", json={}, headers=headers).status_code == 200


def test_accounts_by_command_take_effect_in_a_running_server(lab, bars):
    assert run("users", "add", bars.folder, "Zoë / lab", input=f"{PASSWORD}\n").returncode == 0
    assert "8 to 200" in run("users", "add", bars.folder, "other", input="short\n").stderr
    assert "taken" in run("users", "add", bars.folder, "Owner", input=PASSWORD).stderr
    client = Client(lab.url, name="zoë / LAB", password=PASSWORD)
    answer(client, "accept")
    succeed("users", "role", bars.folder, "Zoë / lab", "viewer")
    time.sleep(1)
    with pytest.raises(ApiError, match="needs the role proofreader"):
        client.undo()
    assert succeed("users", "list", bars.folder).split(None, 1) == ["viewer", "Zoë / lab\n"]
    dump = str(stored_rows(bars))
    assert "$argon2id$" in dump and PASSWORD not in dump and client._http.headers["Authorization"][7:] not in dump

    with connect(
        f"ws{lab.url[4:]}/api/events",
        additional_headers=dict(
            client._http.headers.items() & {("authorization", client._http.headers["Authorization"])}
        ),
    ) as events:
        lab.owner.remove_account("Zoë / lab")
        answer(lab.owner, "accept")
        with pytest.raises(ConnectionClosed):
            events.recv(timeout=30)
    with pytest.raises(ApiError, match="Sign in"):
        client.me()
    assert lab.owner.history()[-1].author == "Zoë / lab"


def test_a_new_password_signs_other_places_out_and_guessing_is_slowed(lab):
    client = lab.hire("first")
    elsewhere = Client(lab.url, name="first", password=PASSWORD)
    client.change_password(PASSWORD, "battery staple")
    assert client.me().name == "first"
    client.sign_out()
    for signed_out in (client, elsewhere):
        with pytest.raises(ApiError, match="Sign in"):
            signed_out.me()
    statuses = [
        httpx.post(f"{lab.url}/login", json={"name": "first", "password": PASSWORD}).status_code for _ in range(11)
    ]
    assert statuses == [401] * 10 + [429]


def test_people_who_ask_at_once_get_different_items(lab):
    people = [lab.hire(f"person {number}") for number in range(6)]
    with ThreadPoolExecutor(6) as threads:
        items = list(threads.map(lambda person: person.take_next(), people))
    assert len({item.key for item in items}) == 6 and lab.owner.take_next() is None
    with pytest.raises(ApiError, match="person 0 has this item open"):
        people[1].decide(items[0], "reject")
    people[0].release()
    assert lab.owner.take_next().key == items[0].key


def test_a_lease_runs_out_and_colleagues_are_kept_off_each_others_neurons(bars, config):
    now = [0.0]
    desk = Desk(Workbench(bars, config), lambda: now[0])
    assert [desk.hand_out(Queue.MERGES, EVERYTHING, name, ()).key for name in "ab"] == [key(1, 2), key(3, 4)]
    now[0] += LEASE_S + 1
    assert desk.hand_out(Queue.MERGES, EVERYTHING, "c", ()).key == key(1, 2)


def test_assigned_items_come_first_for_one_person_and_leave_the_others(lab):
    first, second = lab.hire("first"), lab.hire("second")
    lab.owner.assign("first", Scope(neuron=BIG + 9))
    region = lab.owner.assign("first", Scope(box_xyz=[at(150)[0], 0, 0, 999, at(0, 1)[1], 99]))
    lab.owner.assign("second", Scope(kinds=["merger"]))

    def firsts(client, queue="merges"):
        return [it.supervoxels[0] - BIG for it in client.queue(queue).items]

    assert (firsts(first), firsts(second)) == ([8, 4, 5, 1, 2, 3], [1, 2, 3])
    assert (firsts(first, "mergers"), firsts(second, "mergers")) == ([], [7])
    lab.owner.unassign(region.id)
    lab.owner.remove_account("second")
    assert [it.scope.neuron for it in first.assignments()] == [BIG + 9] and firsts(first, "mergers") == [7]


def test_undo_and_redo_are_each_persons_own(lab):
    first, second = lab.hire("first"), lab.hire("second")
    (mine,), (theirs,) = answer(first, "accept"), answer(second, "accept")
    assert first.undo().undoes == mine.edit_id and first.queue().items[0].key == key(1, 2)
    assert (size(first, 1), size(first, 2)) == (1, 2)
    with pytest.raises(ApiError, match="Only a lead"):
        first.undo(theirs.edit_id)
    assert first.redo().redoes == mine.edit_id and size(first, 1) == 3
    first.undo()
    first.note(inside(1), "A new edit ends what can be redone")
    with pytest.raises(LookupError):
        first.redo()


def test_a_redo_does_not_overrule_a_colleagues_later_rejection(lab):
    first, second = lab.hire("first"), lab.hire("second")
    first.merge(BIG + 1, BIG + 3, acknowledged=None)
    first.undo()
    answer(second, "accept", "reject")
    with pytest.raises(ApiError, match="keeps these two neurons apart"):
        first.redo()


def test_a_rollback_takes_one_persons_work_or_one_batch_and_can_be_undone(lab):
    first, second = lab.hire("first"), lab.hire("second")
    answer(first, "accept", "accept")
    answer(second, "accept")
    first.split([at(20, 1)], [at(220, 1)])
    assert lab.owner.roll_back("first").withdraws == 3
    assert (size(first, 1), size(first, 3), first.select_at(at(20, 1)).supervoxel) == (1, 2, BIG + 7)
    lab.owner.undo()
    assert size(first, 1) == 4 and first.select_at(at(20, 1)).supervoxel != BIG + 7
    lab.owner.adopt(0.75)
    batch = lab.owner.dashboard().batches[0]
    assert (batch.action, size(first, 1)) == ("adopt", 6)
    lab.owner.roll_back(batch.author, batch.first_edit, batch.last_edit)
    assert size(first, 1) == 4


def test_blind_checks_measure_agreement_and_errors_and_change_nothing(lab):
    first, second, owner = lab.hire("first"), lab.hire("second"), lab.owner
    answer(first, "accept", "accept", "reject", "reject")
    assert owner.draw_checks("decisions") == 4 and first.take_next("checks") is None
    assert (owner.draw_checks("open"), owner.draw_checks("joined")) == (2, 2)
    while check := second.take_next("checks"):
        assert (check.status, check.probability, check.evidence) == ("open", None, {})
        assert [it.supervoxels for it in check.neurons] == [[it] for it in check.supervoxels]
        second.decide(check, "accept" if check.supervoxels[0] - BIG in (1, 8) else "reject")
    figures = owner.dashboard()
    assert (figures.agreement.rate.hits, figures.agreement.kappa) == (3, 0.5)
    assert [(it.item, it.checker) for it in figures.agreement.disputes] == [(key(2, 3), "second")]
    for estimate in (figures.missing_joins, figures.wrong_joins):
        assert (estimate.population, estimate.rate.hits, estimate.rate.total) == (2, 1, 2)
    # The first rejection has lowered the next item's probability below 0.9.
    assert [(it.hits, it.total) for it in figures.by_probability[6:]] == [(1, 1), (0, 0), (0, 1), (1, 2)]
    assert [(it.name, it.decisions) for it in figures.people] == [("first", 4), ("second", 8)]
    assert sum(it.decisions for it in figures.hours) == 12 and (size(owner, 1), size(owner, 8)) == (3, 1)


def test_an_audit_from_a_high_probability_does_not_vouch_for_lower_ones(lab):
    for _ in range(2):  # A merge that is drawn twice counts once.
        lab.owner.draw_checks("automatic", least_probability=0.85)
    while check := lab.owner.take_next("checks"):
        lab.owner.decide(check, "accept")
    assert [lab.owner.adoptable(it).precision.total for it in (0.92, 0.85, 0.5)] == [2, 3, 0]
    assert (Rate.of(8, 10).low, Rate.of(8, 10).high) == pytest.approx((0.490, 0.943), abs=0.001)


def test_a_training_job_makes_models_that_a_precompute_uses(client_of, project):
    client = client_of(project)

    def finished(route, **body):
        assert client.post(f"/api/jobs/{route}", json=body).status_code == 202
        assert client.post("/api/jobs/precompute", json={}).status_code == 409
        while (job := client.get("/api/jobs").json()["jobs"][0])["state"] == "running":
            time.sleep(0.1)
        return job

    client.post("/api/edits/adopt", json={})
    region = [[101, 203, 7], [229, 331, 47]]
    trained = finished("train", network="trunk", models="ours", minutes=0.02, box_xyz=region)
    assert trained["state"] == "done", trained["message"]
    assert client.get("/api/jobs").json()["models"] == ["ours"]
    (project.folder / "models/ours/trunk.safetensors").write_bytes(b"damaged")
    failed = finished("precompute", models="ours")
    assert failed["state"] == "failed" and "ours/trunk.safetensors" in failed["message"]


def test_edits_of_the_second_schema_keep_their_effect(tmp_path):
    settings = Config()
    settings.set_main_option("script_location", str(MIGRATIONS))
    with sa.create_engine(f"sqlite:///{tmp_path / 'old.db'}").begin() as settings.attributes["connection"]:
        command.upgrade(settings, "2")
    item = Proposal(Kind.MERGE, (BIG + 1, BIG + 2), ((1, 2, 3), (4, 5, 6)), 0.9, "old")
    rows = [
        (1, "accept", PROPOSAL.dump_json(item).decode(), None),
        (2, "adopt", None, None),
        (3, "adopt", None, None),
        (4, "undo", None, 3),
    ]
    with sqlite3.connect(tmp_path / "old.db") as old:
        old.executemany(
            "INSERT INTO edits (id, action, subject, undoes, author, time) VALUES (?, ?, ?, ?, 'owner', 'then')", rows
        )
        links = [(it, BIG + it - 2**64, BIG + it + 1 - 2**64) for it in (1, 2, 3)]
        old.executemany("INSERT INTO edit_links (edit_id, a, b) VALUES (?, ?, ?)", links)
    ledger = Ledger(read_edits(open_database(tmp_path / "old.db")))
    assert ledger.members(BIG + 1) == {BIG + 1, BIG + 2, BIG + 3}
    assert (ledger.answer(item.key).subject, ledger.answer(item.key).time) == (item, "then")


def test_the_team_benchmark_runs():
    figures = {it["name"]: it for it in json.loads(succeed("bench", "--only=team", "--scale", 0.004, "--json"))}
    assert figures["After 400 edits: a decision is acknowledged, p95"]["samples"] >= 10
