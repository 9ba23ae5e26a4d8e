"""Each editing tool, in Chromium, on the bars."""

import json
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from pathfinder_app.client import Client
from tests.bars import MEMBRANE_X, at, inside, key
from tests.support import BIG


@pytest.fixture
def server(serve, bars):
    return serve(bars)


@pytest.fixture
def client(server):
    return Client(server.link)


def members(client, number):
    return [it - BIG for it in client.select(BIG + number).neuron.supervoxels]


def join(client, *numbers):
    for number in numbers:
        client.decide(client.item(key(number, number + 1)), "accept")


def shapes(page):
    return {it["id"]: it for it in page.layer("Seeds and paths").get("annotations", [])}


def test_merging_by_hand_warns_of_a_rejection_and_can_be_undone_and_redone(server, client, visit):
    page = visit(server)
    page.answer("d")
    page.press("i")
    page.click_at(at(10))
    page.expect("#card", "Click its partner")
    page.click_at(at(60))
    page.expect("#card", "An earlier rejection")
    page.press("f")
    page.button("Cancel").click()
    assert members(client, 1) == [1]
    page.press("f")
    page.button("Merge anyway").click()
    page.expect_saved("Accepted")
    assert members(client, 1) == [1, 2] and client.history()[0].item.points_xyz[1] == pytest.approx(at(60), abs=1)
    page.press("Control+z")
    page.expect_saved("Rejected")
    assert members(client, 1) == [1]
    page.press("u")
    page.expect_saved("Accepted")
    assert members(client, 1) == [1, 2]


def test_a_three_way_merger_is_split_with_the_kept_sides_seeds_in_place(server, client, visit):
    join(client, 1, 2, 3, 4)
    page = visit(server)
    page.press("p")
    page.click_at(inside(3))
    page.press("p")
    page.click_at(inside(1))
    page.expect("[data-preview]", "Blue side3 supervoxelsOrange side2 supervoxels")
    assert set(page.layer("Meshes")["segmentColors"].values()) == {"#4cb5ff", "#ffb454"} and len(client.history()) == 4
    page.press("f")
    page.expect("#card", "1 blue seedP0 orange seeds")
    page.click_at(inside(2))
    page.expect("#card", "1 seed off the neuron")
    assert shapes(page)["seed-1-0"]["props"] == ["#ff2d2d"]
    page.click_at(inside(2))
    page.expect("#card", "0 orange seeds")
    page.click_at(inside(5))
    page.expect("[data-preview]", "takes out 1 merge")
    page.press("f")
    page.expect("#card", "0 orange seeds")
    assert [members(client, it) for it in (1, 3, 5)] == [[1, 2], [3, 4], [5]]


def test_a_flag_opens_with_a_cut_to_accept_adjust_or_dismiss(server, client, visit):
    page = visit(server)

    def label_at(point):
        page.point_at(point)
        selected = "layerManager.getLayerByName('Segments').layer.displayState.segmentSelectionState.baseValue"
        page.tab.wait_for_timeout(300)
        return int(page.viewer(f"{selected}.toString()"))

    page.tab.get_by_role("tab", name="Mergers").click()
    page.expect("[data-preview]", f"cuts supervoxel {BIG + 7}")
    flag = page.answer("f")
    left, right = (client.select_at(at(MEMBRANE_X + it, 1)).supervoxel for it in (-6, 8))
    assert left != right and label_at(at(MEMBRANE_X - 6, 1)) == left
    page.press("q")
    page.expect_item(flag)
    page.expect("[data-preview]", "cuts supervoxel")
    page.press("p")
    page.expect("[data-tool][aria-busy=false]", "Split")
    page.press(*["Delete"] * 5)
    page.expect("#card", "0 blue seeds")
    page.click_at(at(150, 1))
    page.expect("[data-preview]", "cuts supervoxel")
    page.press("f")
    page.expect_saved("Split")
    assert client.item(flag).status == "accept"
    page.press("Escape", "q")
    page.expect("#card", "Cut as shown")
    page.answer("d")
    assert client.item(flag).status == "reject" and label_at(at(MEMBRANE_X - 6, 1)) == BIG + 7


def test_a_path_shows_its_merges_and_leads_to_a_split(server, client, visit):
    join(client, 1, 2, 3)
    page = visit(server)
    page.press("-")
    page.click_at(inside(1))
    page.expect("#card", "Click its end")
    page.click_at(inside(4))
    page.expect("#card", "across 3 merges")
    assert sum(it["type"] == "line" for it in shapes(page).values()) > 10
    page.button("Split here").click()
    page.expect("[data-preview]", "takes out 1 merge")
    page.press("f")
    page.expect_saved("Split")
    assert members(client, 1) == [1, 2, 3]


def test_one_neuron_is_worked_through_to_its_status(server, client, visit):
    page = visit(server)
    page.tab.mouse.dblclick(*page.point_at(inside(8)))
    page.expect("#card", f"Supervoxel {BIG + 8}")
    page.press("0")
    page.expect("#card", f"With {BIG + 9}70%")
    page.tab.locator("[data-partner]").click()
    page.expect_item(key(8, 9))
    page.answer("f")
    page.expect("#heading", "2 supervoxels")
    page.answer("=")
    page.answer("'")
    page.expect("#card", "Every flag and ending is dealt with")
    page.tab.get_by_label("Status").select_option("complete")
    page.expect("#heading", "status by owner")
    assert [it.reason or it.text for it in client.history()] == ["complete", "image-defect", "volume-exit", None]
    page.button("History and notes").click()
    page.expect("dialog", f"{BIG + 8} (1) + {BIG + 9} (1) → {BIG + 8} (2)")
    page.button("Undo").click()
    page.expect("dialog", "Undid: edit 1")
    assert members(client, 8) == [8]


def test_a_note_is_text_and_is_found_by_its_marker_and_by_its_tag(server, client, visit):
    page, text = visit(server), "<img src=x onerror=alert(1)>"
    page.point_at(inside(4))
    page.press(";")
    page.fill(text=text, tags="glia, ask")
    page.button("Save").click()
    page.expect_saved(text)
    page.click_at(inside(4))
    page.expect("dialog .note", f"{text}gliaask")
    page.press("Escape")
    page.show_project("Notes")
    page.fill(search="nothing")
    page.press("Enter")
    page.expect("dialog", "There are no notes")
    page.fill(search="GLIA")
    page.press("Enter")
    assert client.notes()[0].neuron_id == BIG + 4
    page.button("Remove").click()
    page.expect_saved("Each answer")
    assert client.notes() == []


def test_filters_links_and_whatever_is_pasted(server, client, visit):
    page = visit(server)
    page.button("Filter…").click()
    page.fill(least=75, most=92, region="1:2")
    page.button("Filter").click()
    page.expect("dialog", "three ranges")
    page.fill(region="")
    page.button("Filter").click()
    page.expect_item(key(4, 5))
    expect(page.tab.locator("#list li")).to_have_count(2)

    page.answer("j")
    view = {"position": list(at(190)), "crossSectionScale": 0.5, "layout": "xy-3d"}
    page.viewer(f"state.restoreState({json.dumps(view)})")
    page.button("Share").click()
    link = page.tab.get_by_label("Link").input_value()
    page.tab.close()
    page = visit(server, address=link)
    page.expect_item(key(5, 6))
    page.expect("#heading", "75 to 92%")
    assert page.viewer("state.toJSON()").items() >= view.items() and "token" not in link

    x, y, z = inside(9)
    state = {"dimensions": {"z": [3e-8, "m"], "y": [9e-9, "m"], "x": [9e-9, "m"]}, "position": [z, 2 * y, 2 * x]}
    for text, number in {
        str(BIG + 2): 2,
        "({}, {}, {})".format(*inside(3)): 3,
        f"https://viewer.example/#!{quote(json.dumps(state))}": 9,
    }.items():
        page.go_to(text)
        page.expect("#card", f"Supervoxel {BIG + number}")
        expect(page.tab.locator("dialog")).to_be_hidden()
        assert client.select_at(page.viewer("state.toJSON().position")).supervoxel == BIG + number
    paste = "(text) => { const data = new DataTransfer(); data.setData('text', text);"
    paste += "document.body.dispatchEvent(new ClipboardEvent('paste', {clipboardData: data, bubbles: true})) }"
    page.tab.evaluate(paste, f" {BIG + 6}\n")
    page.expect("#card", f"Supervoxel {BIG + 6}")
    page.go_to("9.23238E+18")
    page.expect("dialog", "spreadsheet has rounded")


def test_a_named_version_is_viewed_and_downloaded_as_it_was(server, client, visit):
    join(client, 1)
    page = visit(server)
    page.show_project("Versions")
    page.fill(name="<b>one</b>")
    page.press("Enter")
    page.expect("dialog table", "<b>one</b>")
    join(client, 2)
    with page.tab.expect_download() as download:
        page.tab.get_by_role("link", name="mapping").last.click()
    rows = download.value.path().read_text().split()
    assert rows[2:4] == [f"{BIG + 2},{BIG + 1},{BIG + 2}", f"{BIG + 3},{BIG + 3},{BIG + 3}"]
    page.button("View").click()
    page.expect("#heading", "Viewing the version")
    page.go_to(str(BIG + 1))
    page.expect("#card", "2 supervoxels")
    expect(page.button("Merge")).to_be_disabled()
    page.button("Back to today").click()
    page.expect("#card", "3 supervoxels")


def test_keys_can_be_changed_but_not_to_neuroglancers(server, client, visit):
    page = visit(server)
    page.press("?")
    page.tab.get_by_label("Change the key for: Reject").click()
    page.press("x")
    page.expect("#toasts", "Neuroglancer uses X")
    page.press("m", "Escape")
    page.tab.reload()
    page.expect("#card", "Keep apartM")
    page.press("d")
    page.answer("m")
    assert [it.action for it in client.history()] == ["reject"]
