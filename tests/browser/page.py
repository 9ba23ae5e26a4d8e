"""The page as a test sees it."""

from playwright.sync_api import expect

VIEWER = "document.getElementById('viewer').contentWindow.viewer"


class Page:
    def __init__(self, tab):
        self.tab = tab

    @property
    def item(self):
        return self.tab.locator("[data-item]").get_attribute("data-item")

    def expect_item(self, key):
        expect(self.tab.locator("[data-item]")).to_have_attribute("data-item", key)
        expect(self.tab.locator("#connection")).to_have_text("Connected")

    def answer(self, key):
        """Press a key, wait until the page has moved on, and return the item that was open."""
        item = self.item
        self.tab.keyboard.press(key)
        try:
            expect(self.tab.locator(f'[data-item="{item}"]')).to_have_count(0)
        except AssertionError as error:
            raise AssertionError(f"The page stayed at: {self.tab.locator('body').inner_text()}") from error
        return item

    def viewer(self, expression):
        return self.tab.evaluate(f"{VIEWER}.{expression}")

    def layer(self, name):
        return self.viewer(f"state.toJSON().layers.find((layer) => layer.name === '{name}')")

    def wait_until_drawn(self):
        for _ in range(600):
            self.tab.wait_for_timeout(100)
            if self.viewer("isReady()"):
                return
        raise TimeoutError("the viewer did not finish loading")

    def point_at(self, point_xyz):
        """Centre the view on a point, and put the mouse on it in the first cross-section."""
        self.viewer(f"state.restoreState({{position: {list(point_xyz)}}})")
        self.tab.wait_for_timeout(350)
        self.wait_until_drawn()
        panel = self.tab.frame_locator("#viewer").locator(".neuroglancer-rendered-data-panel").first.bounding_box()
        place = (panel["x"] + panel["width"] / 2, panel["y"] + panel["height"] / 2)
        self.tab.mouse.move(*place)
        return place

    def click_at(self, point_xyz):
        self.tab.mouse.click(*self.point_at(point_xyz))

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def button(self, name):
        """In the dialog, if that is open."""
        within = self.tab.locator("dialog[open], body:not(:has(dialog[open]))")
        return within.get_by_role("button", name=name, exact=True).last

    def expect(self, selector, text):
        expect(self.tab.locator(selector)).to_contain_text(text)

    def expect_saved(self, text):
        self.expect("#last-edit", text)
        self.expect("#connection", "Connected")

    def go_to(self, text):
        self.press("/")
        self.tab.locator("dialog input").fill(text)
        self.press("Enter")

    def show_project(self, name):
        if not self.tab.locator("dialog[open]").count():
            self.button("Project").click()
        self.tab.locator("dialog").get_by_role("tab", name=name).click()
        expect(self.tab.locator("dialog").get_by_role("tab", selected=True)).to_have_text(name)

    def fill(self, **values):
        for name, value in values.items():
            self.tab.locator(f"dialog [name={name}]").fill(str(value))
