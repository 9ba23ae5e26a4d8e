"""Several people in Chromium, and the lead's pages."""

import asyncio
import json
import shutil
import threading
import zipfile
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from pathfinder_app.client import Client
from tests.bars import at, key
from tests.browser.page import VIEWER
from tests.support import BIG, PASSWORD, TOKEN, reject_likely_merges, succeed

PREFIX = b"/lab/cortex"
SEGMENTS = "layerManager.getLayerByName('Segments').layer.displayState.segmentationGroupState.value"
JOINED = f"{SEGMENTS}.segmentEquivalences.size"


@contextmanager
def proxied(server):
    """A reverse proxy on another port, which takes a prefix off each path and changes the Host. Yields its port."""

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def forward(reader, writer):
        with suppress(asyncio.IncompleteReadError):
            method, _, head = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")
            if head.startswith(PREFIX + b"/"):
                head = head.removeprefix(PREFIX).replace(b"\nHost:", b"\nHost: inside\r\nX-Forwarded-Host:")
                behind_reader, behind_writer = await asyncio.open_connection("127.0.0.1", server.port)
                behind_writer.write(method + b" " + head.replace(b"Connection: keep-alive", b"Connection: close"))
                await asyncio.gather(pipe(reader, behind_writer), pipe(behind_reader, writer))
        writer.close()

    started, state = threading.Event(), SimpleNamespace()

    async def run():
        state.loop, state.stop = asyncio.get_running_loop(), asyncio.Event()
        proxy = await asyncio.start_server(forward, "127.0.0.1", 0)
        state.port = proxy.sockets[0].getsockname()[1]
        started.set()
        await state.stop.wait()
        proxy.close()

    threading.Thread(target=lambda: asyncio.run(run()), daemon=True).start()
    started.wait()
    yield state.port
    state.loop.call_soon_threadsafe(state.stop.set)


def test_two_people_get_different_items_and_a_stale_answer_is_refused(serve, bars, visit):
    server = serve(bars)
    owner = Client(server.link)
    for name in ("first", "second"):
        owner.add_account(name, PASSWORD)
    first = visit(server, "first")
    first.expect_item(key(1, 2))
    second = visit(server, "second")
    assert second.item not in (key(1, 2), key(2, 3))
    second.go_to(f"#view={json.dumps({'view': {}, 'item': key(1, 2)})}")
    second.expect("#card", "first has this item open")

    held = []
    first.tab.route("**/api/edits/decide", lambda route: held.append(route), times=1)
    first.press("f")
    second.press("p")
    second.click_at(at(45))
    second.press("p")
    second.click_at(at(75))
    second.expect("[data-preview]", "cuts supervoxel")
    second.press("f")
    second.expect_saved("Split")
    first.expect("#card", "Another edit has just changed")
    held[0].continue_()
    first.expect("#toasts", "look again")
    first.expect_item(key(1, 2))
    assert [it.author for it in owner.history()] == ["second"]

    first.tab.wait_for_timeout(1500)
    first.answer("f")
    near = owner.select_at(at(45)).supervoxel
    assert owner.select(BIG + 1).neuron.supervoxels == [BIG + 1, near]
    second.press("Escape", "q")
    second.expect_saved("Each answer")
    assert owner.select(BIG + 1).neuron.supervoxels == [BIG + 1, BIG + 2]


def test_a_duplicated_tab_and_a_restart_lose_and_double_nothing(serve, bars, visit):
    server = serve(bars)
    one, two = visit(server), visit(server)
    two.answer("j")
    answered = [one.answer("d"), two.answer("d")]
    server.kill()
    one.expect("#connection", "Reconnecting")
    server.start()
    owner = Client(server.link)
    owner.merge(BIG + 8, BIG + 9)
    for page in (one, two):
        page.expect("#status", "1 accepted2 rejected")
    assert [it.item.key for it in owner.history()] == [key(8, 9), *answered[::-1]]


def test_a_lead_hires_assigns_audits_and_rolls_back(serve, bars, visit):
    server, name = serve(bars), "<i>new</i>"
    lead = visit(server)
    lead.show_project("People")
    lead.fill(name=name, password=PASSWORD)
    lead.button("Add").click()
    lead.expect("dialog table", name)
    lead.show_project("Assignments")
    lead.fill(neuron=BIG + 9)
    lead.button("Assign").click()
    lead.expect("dialog table", f"neuron {BIG + 9}")

    worker = visit(server, name)
    assert worker.answer("f") == key(8, 9)
    lead.show_project("Dashboard")
    lead.tab.locator("[data-tile=Agreement] button").click()
    lead.press("Escape")
    lead.tab.wait_for_function(f"() => {VIEWER}.{JOINED} > 0")
    lead.tab.get_by_role("tab", name="Checks").click()
    lead.expect("#card", "Blind check")
    assert lead.viewer(JOINED) == 0 and len(lead.layer("Meshes")["segments"]) == 2
    lead.answer("d")
    lead.show_project("Dashboard")
    lead.expect("[data-tile=Agreement]", "0% of 1")
    lead.expect("dialog table", f"Accepted by {name}owner")
    expect(lead.tab.get_by_label("Accepted, by person").locator("title").first).to_contain_text(f"{name}: 100% of 1")

    lead.show_project("Batches")
    lead.tab.get_by_role("row", name=name).get_by_role("button", name="Roll back all").click()
    lead.expect("dialog", f"1 edit by {name}")
    lead.button("Roll back").click()
    worker.expect("#status", "0 accepted")
    lead.show_project("People")
    lead.tab.get_by_label("Role of").select_option("viewer")
    lead.show_project("Assignments")
    worker.tab.reload()
    worker.expect("#last-edit", "not edit")
    expect(worker.button("Keep apart")).to_be_disabled()
    worker.button(name).click()
    worker.button("Sign out").click()
    worker.expect("h1", "Sign in")


def test_the_page_works_behind_a_proxy_with_a_prefix_and_fits_a_laptop(serve, bars, visit):
    server = serve(bars)
    Client(server.link).add_account("first", PASSWORD)
    with proxied(server) as port:
        url = f"http://127.0.0.1:{port}{PREFIX.decode()}"
        outside = SimpleNamespace(url=url, link=f"{url}/?token={TOKEN}")
        owner, worker = visit(outside), visit(outside, "first")
        worker.answer("f")
        owner.expect("#status", "1 accepted")
        owner.wait_until_drawn()
        assert {it["path"] for it in owner.tab.context.cookies()} == {PREFIX.decode()}
        for tab in ("Merges", "Mergers", "Suspects"):
            owner.tab.get_by_role("tab", name=tab).click()
            expect(owner.button("Skip")).to_be_in_viewport(ratio=1)
            expect(owner.tab.locator("#last-edit")).to_be_in_viewport(ratio=0.95)
        assert owner.tab.evaluate("document.documentElement.scrollWidth") == 1366
        assert Client(url, name="first", password=PASSWORD).history()[0].author == "first"


@pytest.mark.skipif(not shutil.which("chromium"), reason="the benchmark needs Chromium on the path")
def test_the_page_and_tracing_benchmarks_run(project):
    figures = json.loads(
        succeed("bench", "--project", project.folder, "--only=page", "--only=tracing", "--scale", 0.02, "--json")
    )
    assert {"The page's heap after 10 decisions", "The first verdict, median"} <= {it["name"] for it in figures}


def test_the_page_says_when_the_models_do_not_suit_and_offers_learning_and_exports(serve, visit, project):
    server = serve(project)
    reject_likely_merges(server.api)
    page = visit(server)
    page.expect("#poor-models", "of the last 30 answers overruled them")
    page.button("Retrain…").click()
    page.expect("dialog", "Minutes of learning")
    page.show_project("Export")
    page.button("Export").click()
    with page.tab.expect_download() as download:
        page.tab.locator("#exports a").click()
    assert any(name.endswith("/mapping.csv") for name in zipfile.ZipFile(download.value.path()).namelist())
