"""Real Chromium against a real server."""

import csv
import re

import numpy as np
from playwright.sync_api import expect

from pathfinder_app.jobs.create import create_project
from pathfinder_app.project import Description
from pathfinder_engine.core.volume import Volume
from tests.support import GRID, OFFSET, plant_trace, succeed

DECISIONS = {"f": "accept", "d": "reject", "c": "unsure"}


def edits(server):
    return server.api.get("/api/edits").json()


def test_fifty_answers_survive_a_restart_and_are_exported_exactly(serve, project, visit, tmp_path):
    server = serve(project)
    page = visit(server)
    expect(page.tab.get_by_text("Synthetic tissue")).to_be_visible()
    page.tab.mouse.move(300, 250)  # Over the viewer, which then takes the keyboard's focus.
    skipped, given = page.answer("w"), {}
    for key in "ffdfc" * 10:
        given[page.answer(key)] = DECISIONS[key]
    mistake = page.answer("f")
    expect(page.tab.locator("#connection")).to_have_text("Connected")
    page.tab.keyboard.press("q")
    page.expect_item(mistake)

    server.kill()
    expect(page.tab.locator("#connection")).to_have_text("Reconnecting…")
    server.start()
    page.expect_item(mistake)
    succeed("export", project.folder, "decisions", tmp_path / "decisions.csv")
    with (tmp_path / "decisions.csv").open() as file:
        exported = [(f"merge_{row['segment_a']}_{row['segment_b']}", row["decision"]) for row in csv.DictReader(file)]
    assert page.tab.url == f"{server.url}/"
    assert exported == list(given.items()) and len(given) == 50 and skipped not in given


def test_the_viewer_follows_items_and_edits_in_every_tab(serve, project, visit):
    server = serve(project)
    watcher, worker = visit(server), visit(server)
    item = server.api.get(f"/api/items/{worker.item}").json()
    watcher.wait_until_drawn()
    assert watcher.viewer("state.toJSON().position") == item["points_xyz"][0]
    assert set(watcher.layer("Meshes")["segments"]) == {neuron["mesh_id"] for neuron in item["neurons"]}
    assert item["key"] in [annotation["id"] for annotation in watcher.layer("Candidate merges")["annotations"]]

    worker.answer("f")
    expect(watcher.tab.locator(".outcome")).to_contain_text("Accepted")
    joined = server.api.get(f"/api/supervoxels/{item['supervoxels'][0]}").json()["neuron"]
    assert watcher.layer("Meshes")["segments"] == [joined["mesh_id"]]
    assert watcher.layer("Segments")["segments"] == [joined["neuron_id"]]
    assert watcher.viewer("state.toJSON().position") == item["points_xyz"][0]
    watcher.wait_until_drawn()


def test_picking_an_annotation_opens_its_item(serve, project, visit):
    server = serve(project)
    page = visit(server)
    merges, suspects = (
        server.api.get(f"/api/queues/{name}?limit=999").json()["items"] for name in ("merges", "suspects")
    )
    places = np.array([item["points_xyz"][0] for item in merges + suspects])
    # The one furthest from any other item, which could hide it.
    suspect = max(suspects, key=lambda item: np.sort(np.linalg.norm(places - item["points_xyz"][0], axis=1))[1])
    page.tab.mouse.click(*page.point_at(suspect["points_xyz"][0]))
    page.expect_item(suspect["key"])
    expect(page.tab.get_by_role("tab", selected=True)).to_contain_text("Suspects")


def test_a_held_key_or_one_typed_in_a_dialog_does_not_run_through_the_queue(serve, project, visit):
    server = serve(project)
    page = visit(server)
    page.tab.keyboard.press("?")
    page.tab.keyboard.press("f")
    expect(page.tab.locator("dialog")).to_contain_text("Mark unsure")
    page.tab.keyboard.press("Escape")
    for _ in range(10):
        page.tab.keyboard.down("d")
        page.tab.wait_for_timeout(150)
    page.tab.keyboard.up("d")
    page.press("m", "l", "k", "/", "f", "Escape", ";")  # Those beside the section keys, and then a note's box.
    page.tab.mouse.move(300, 250)
    page.tab.keyboard.type("fdcxq")
    expect(page.tab.locator("dialog textarea")).to_have_value("fdcxq")
    page.expect_saved("Rejected")
    assert [edit["action"] for edit in edits(server)] == ["reject"]


def test_a_slow_reply_does_not_pull_the_view_back(serve, project, visit):
    page, held = visit(serve(project)), []
    page.tab.route("**/api/edits/decide", lambda route: held.append(route))
    page.tab.keyboard.press("f")
    page.answer("j")
    page.answer("j")
    chosen = page.item
    expect(page.tab.locator("#connection")).to_have_text("Saving…")
    held[0].continue_()
    expect(page.tab.locator("#last-edit")).to_contain_text("Accepted")
    page.expect_item(chosen)


def test_an_answer_that_was_not_saved_is_not_shown_as_saved(serve, project, visit):
    server = serve(project)
    page = visit(server)
    item = page.item
    server.kill()
    page.tab.keyboard.press("f")
    expect(page.tab.locator("#toasts")).to_contain_text("Not saved")
    assert page.item == item
    expect(page.tab.locator("#status")).to_contain_text("0 accepted")


def test_click_to_trace_without_precompute(serve, fresh_project, visit, tissue, split_supervoxel):
    server = serve(fresh_project)
    page = visit(server)
    expect(page.tab.locator("#card")).to_contain_text("No proposals yet")
    page.tab.get_by_role("button", name="Pick a segment to trace").click()
    empty = np.argwhere(tissue.supervoxels == 0)
    page.tab.mouse.click(*page.point_at((empty[len(empty) // 2] + OFFSET + 0.5)[::-1].tolist()))
    expect(page.tab.locator(".toast.error")).to_contain_text("background")

    page.tab.mouse.click(*page.point_at(server.api.get(f"/api/supervoxels/{split_supervoxel}").json()["point_xyz"]))
    expect(page.tab.locator("#heading")).to_contain_text(f"from {split_supervoxel}")
    expect(page.tab.locator("#card")).to_contain_text(re.compile("Traced link"), timeout=300_000)
    assert edits(server) == [] and len(page.layer("Meshes")["segments"]) >= 2
    a, b = page.answer("f").split("_")[1:]
    assert server.api.get(f"/api/supervoxels/{a}/neuron").json()["supervoxels"] == [a, b]
    assert edits(server)[0]["item"]["source"].startswith("probe-em")

    succeed("precompute", fresh_project.folder)
    expect(page.tab.locator("#status")).to_contain_text("merges settled")


def test_a_stored_trace_is_ruled_on_as_a_tree(serve, fresh_project, visit):
    _, ids = plant_trace(fresh_project)
    server = serve(fresh_project)
    page = visit(server)
    page.tab.get_by_role("tab", name="Trace").click()
    rows = page.tab.locator("#list li")
    expect(rows).to_contain_text([ids[it] for it in (1, 2, 3, 5, 4, 6)])
    expect(rows.last).to_contain_text("doubtful")
    page.tab.locator(".exhibit").click()
    expect(page.tab.locator("dialog .picture")).to_have_js_property("naturalWidth", 160)
    page.tab.keyboard.press("Escape")

    rows.nth(1).click()
    page.expect_item(f"merge_{ids[1]}_{ids[2]}")
    page.answer("d")
    page.expect_item(f"merge_{ids[1]}_{ids[5]}")
    expect(rows.nth(2)).to_contain_text("Dropped")
    page.tab.get_by_role("button", name="Accept all 3").click()
    page.expect_item(f"merge_{ids[4]}_{ids[6]}")
    expect(page.tab.locator("#card")).to_contain_text("Doubtful, not followed")
    assert server.api.get(f"/api/supervoxels/{ids[0]}/neuron").json()["supervoxels"] == [ids[it] for it in (0, 1, 4, 5)]
    page.tab.keyboard.press("q")
    expect(page.tab.get_by_role("button", name="Accept all 3")).to_be_enabled()


def test_an_image_alone_can_be_viewed_until_precompute_segments_it(serve, visit, tmp_path, tissue):
    name, description = "<img src=x>", Description(image_source="generated", segmentation_source=None)
    project = create_project(tmp_path / name, description, [Volume.of_array(tissue.image[:24, :90, :90], GRID)], None)
    page = visit(serve(project))
    page.wait_until_drawn()
    expect(page.tab.locator("#card")).to_contain_text("There is no segmentation")
    expect(page.tab.locator(".project")).to_have_text(name)

    page.show_project("Jobs")
    page.button("Precompute").click()
    page.button("Cancel: Precompute").click()
    page.expect("#jobs", "cancelled")
    page.button("Precompute").click()
    page.expect("#jobs", "running")
    expect(page.tab.locator("#status")).to_contain_text("merges settled", timeout=300_000)
    page.wait_until_drawn()


def test_adopting_the_automatic_result_and_undoing_it(serve, project, visit):
    page = visit(serve(project))
    first = page.item
    page.show_project("Adopt")
    page.expect("dialog", "has not been audited")
    page.button("Draw 50 checks").click()
    page.press("Escape")
    page.tab.get_by_role("tab", name="Checks").click()
    page.expect("#card", "Blind check")
    for key in "fffd":
        page.answer(key)
    page.show_project("Adopt")
    page.expect("dialog", "found right: 75% of 4")
    page.tab.keyboard.press("Escape")
    page.tab.get_by_role("tab", name="Merges").click()
    page.show_project("Adopt")
    page.button("Adopt").click()
    expect(page.tab.locator("#last-edit")).to_contain_text("automatic merges")
    expect(page.tab.locator("#connection")).to_have_text("Connected")
    expect(page.tab.locator(f'[data-key="{first}"]')).to_have_count(0)
    page.tab.get_by_role("button", name="Undo").click()
    expect(page.tab.locator(f'[data-key="{first}"]')).to_be_visible()
