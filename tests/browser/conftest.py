import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from pathfinder_app.bench.chromium import NO_BACKGROUND_TRAFFIC, SOFTWARE_WEBGL
from tests.browser.page import Page
from tests.support import PASSWORD

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=SOFTWARE_WEBGL + NO_BACKGROUND_TRAFFIC
        )


@pytest.fixture
def visit(browser):
    """Opens a new tab: as the owner, or signed in by name. The test fails if one throws, or asks another host."""
    contexts, problems = {}, []

    def open_tab(server, name=None, address=None):
        if name not in contexts:
            contexts[name] = browser.new_context(viewport={"width": 1366, "height": 768})
        tab = contexts[name].new_page()
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("request", lambda request: server.url in request.url or problems.append(request.url))
        with tab.expect_websocket():  # The page opens it once its first item is shown. Until then, keys do nothing.
            tab.goto(address or (f"{server.url}/" if name else server.link))
            if name:
                tab.get_by_label("Name").fill(name)
                tab.get_by_label("Password").fill(PASSWORD)
                tab.keyboard.press("Enter")
        expect(tab.locator("#connection")).to_have_text("Connected")
        return Page(tab)

    yield open_tab
    for context in contexts.values():
        context.close()
    assert problems == []
