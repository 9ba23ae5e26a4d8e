"""Runs a `pathfinder` command as a user would, and watches its time, its memory and the steps that it reports."""

import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from pathfinder_app.bench.figures import Figure
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.progress import Progress, silent

PATHFINDER = (sys.executable, "-m", "pathfinder_app")
LOOK_EVERY_S = 0.1
_STEP = re.compile(r"\[ *\d+ s\] (.+?): (\d+)%")


@dataclass
class Step:
    name: str
    started_s: float
    megabytes: float = 0


@dataclass
class Run:
    seconds: float = 0
    own_megabytes: float = 0  # Without its workers.
    steps: list[Step] = field(default_factory=lambda: [Step("Starting", 0)])

    @property
    def megabytes(self) -> float:
        return max(step.megabytes for step in self.steps)

    def by_step(self, title: str) -> list[Figure]:
        """A step lasts until the next one begins."""
        ends_s = [*(step.started_s for step in self.steps[1:]), self.seconds]
        return [
            Figure(f"{title}: {step.name}", end_s - step.started_s, "s", megabytes=step.megabytes)
            for step, end_s in zip(self.steps, ends_s, strict=True)
        ]


def run_command(*arguments: object, program: tuple[str, ...] = PATHFINDER, progress: Progress = silent) -> Run:
    run, started, ended, line = Run(), time.perf_counter(), threading.Event(), ""
    command = [*program, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        threading.Thread(target=_watch_memory, args=(process.pid, run, ended), daemon=True).start()
        for line in process.stderr or ():
            if found := _STEP.match(line):
                progress(f"{arguments[0]}\t{found[1]}", int(found[2]), 100)
                if all(step.name != found[1] for step in run.steps):
                    run.steps.append(Step(found[1], time.perf_counter() - started))
    run.seconds = time.perf_counter() - started
    ended.set()
    if process.returncode:
        raise InputError(f"`{arguments[0]}` failed: {line.strip()}")
    return run


def _watch_memory(pid: int, run: Run, ended: threading.Event) -> None:
    """Resident sizes are summed, so libraries that the processes share count several times."""
    while not ended.wait(LOOK_EVERY_S):
        with suppress(psutil.Error):
            family = [parent := psutil.Process(pid), *parent.children(recursive=True)]
            step, megabytes = run.steps[-1], [it.memory_info().rss / 1e6 for it in family]
            step.megabytes = max(step.megabytes, sum(megabytes))
            run.own_megabytes = max(run.own_megabytes, megabytes[0])
