"""A proofreader answers merges in headless Chromium: how soon the next one is drawn, and whether memory grows."""

import time

from pathfinder_app.bench.chromium import chromium_tab
from pathfinder_app.bench.figures import Figure
from pathfinder_app.bench.serving import served
from pathfinder_app.bench.setting import Setting
from pathfinder_app.storage.copying import copy_project
from pathfinder_engine.core.errors import InputError

TIMED, DECISIONS = 100, 500
LOOK_S = 1.0  # Before each timed answer. The rest come as fast as the page draws.

# Resolves with the time from the next key to the end of the first frame that holds another item, whole.
_WATCH = """{
  const { viewer } = document.getElementById("viewer").contentWindow;
  const open = () => document.querySelector("[data-item]")?.dataset.item;
  const frame = () => new Promise(requestAnimationFrame);
  const answered = open();
  window.drawn = new Promise((resolve) => addEventListener("keydown", async ({ timeStamp }) => {
    while (open() === answered || !viewer.isReady()) {
      await frame();
      document.querySelector("dialog[open] .primary")?.click();
    }
    await frame();
    const { gl } = viewer.display;
    gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
    resolve(performance.now() - timeStamp);
  }, { once: true, capture: true }));
}"""


def measure(setting: Setting) -> list[Figure]:
    project, scratch, scale, progress = setting.precomputed, setting.folder(), setting.scale, setting.progress
    timed, decisions = max(round(TIMED * scale), 1), max(round(DECISIONS * scale), 2)
    times_ms: list[float] = []
    memory: dict[int, tuple[float, float]] = {}
    copy = copy_project(project, scratch / "project").folder
    with served(copy) as (link, _), chromium_tab(scratch / "profile", 1366, 768) as tab:
        tab.send("Page.navigate", url=link)
        while not tab.evaluate("document.querySelector('[data-item], #card h2') !== null"):
            time.sleep(0.1)
        for done in range(1, decisions + 1):
            time.sleep(LOOK_S if done <= timed else 0)
            if not tab.evaluate("document.querySelector('[data-item]') !== null"):
                raise InputError(f"The queue ran out after {done - 1} answers; lower --scale.")
            tab.evaluate(f"{_WATCH}; null")
            tab.press("f" if done % 4 else "d")
            times_ms.append(tab.evaluate("window.drawn"))
            if done % timed == 0:
                memory[done] = tab.megabytes()
            progress("Answering in the page", done, decisions)
    return [
        Figure.percentile("From a key to the next item, drawn", times_ms[:timed], 50, 200),
        Figure.percentile("From a key to the next item, drawn", times_ms[:timed], 95),
        Figure.percentile("The same with no pause between keys", times_ms[timed:], 50),
        *(Figure(f"The page's heap after {done} decisions", heap, "MB") for done, (heap, _) in memory.items()),
        *(Figure(f"Chromium's memory after {done} decisions", whole, "MB") for done, (_, whole) in memory.items()),
    ]
