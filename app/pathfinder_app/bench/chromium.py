"""One tab of headless Chromium, driven over the DevTools protocol.

Playwright would turn on network inspection, for which the page's process keeps hundreds of megabytes of replies.
"""

import itertools
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from websockets.sync.client import ClientConnection, connect

from pathfinder_engine.core.errors import InputError

SOFTWARE_WEBGL = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
NO_BACKGROUND_TRAFFIC = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
# The sandbox cannot start as root, and the only page is our own.
_HEADLESS = ["--headless", "--no-sandbox", "--no-first-run", "--disable-dev-shm-usage", "--remote-debugging-port=0"]
PATIENCE_S = 120


class Tab:
    def __init__(self, socket: ClientConnection, browser: psutil.Process) -> None:
        self._socket, self._browser, self._numbers = socket, browser, itertools.count(1)
        self._session: dict[str, str] = {}
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)

    def send(self, method: str, **params: object) -> Any:
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params, **self._session}))
        while (reply := json.loads(self._socket.recv(PATIENCE_S))).get("id") != number:
            pass
        if "error" in reply or "exceptionDetails" in reply["result"]:
            raise RuntimeError(f"{method} failed: {reply}")
        return reply["result"]

    def evaluate(self, expression: str) -> Any:
        return self.send("Runtime.evaluate", expression=expression, awaitPromise=True)["result"].get("value")

    def press(self, letter: str) -> None:
        for kind in ("keyDown", "keyUp"):
            self.send("Input.dispatchKeyEvent", type=kind, key=letter, code=f"Key{letter.upper()}")

    def megabytes(self) -> tuple[float, float]:
        """The page's JavaScript heap, and the memory that the browser's processes share with no other."""
        self.send("HeapProfiler.collectGarbage")
        processes = [self._browser, *self._browser.children(recursive=True)]
        return self.send("Runtime.getHeapUsage")["usedSize"] / 1e6, sum(
            it.memory_full_info().uss for it in processes
        ) / 1e6


@contextmanager
def chromium_tab(profile: Path, width: int, height: int) -> Iterator[Tab]:
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        raise InputError("Timing the page needs Chromium or Chrome on the path.")
    command = [program, f"--user-data-dir={profile}", *_HEADLESS, *SOFTWARE_WEBGL, *NO_BACKGROUND_TRAFFIC]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as browser:
        try:
            found = (re.search(r"ws://\S+", line) for line in browser.stderr or ())
            if not (address := next(filter(None, found), None)):
                raise InputError(f"{program} did not start.")
            with connect(address[0], proxy=None) as socket:
                tab = Tab(socket, psutil.Process(browser.pid))
                tab.send(
                    "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False
                )
                yield tab
        finally:
            browser.terminate()
            browser.communicate()
