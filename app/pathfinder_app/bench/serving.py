"""`pathfinder serve` in a process of its own, on a loopback port."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pathfinder_engine.core.errors import InputError


@contextmanager
def served(folder: Path, *options: str, port: int = 0, token: str = "") -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Yields the owner's link and the process, which is stopped afterwards."""
    command = [sys.executable, "-m", "pathfinder_app", "serve", str(folder), "--port", str(port), *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"PATHFINDER_TOKEN": token}
    ) as server:
        try:
            links = (found[0] for line in server.stdout or () if (found := re.search(r"http://\S+", line)))
            if not (link := next(links, None)):
                raise InputError("The server did not start.")
            yield link, server
        finally:
            server.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
