"""Ten people edit a large project at once, with the requests that the page makes, while splits are previewed."""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from pathfinder_app.bench.figures import Figure, timed
from pathfinder_app.bench.lattice import CUBE_VOXELS, Lattice
from pathfinder_app.bench.serving import served
from pathfinder_app.bench.setting import Setting
from pathfinder_app.client import ApiError, Client
from pathfinder_app.names import Decision, Role
from pathfinder_app.storage.accounts import Accounts

SUPERVOXELS, PROPOSALS, EDITS = 1_000_000, 50_000, 100_000
PEOPLE, DECISIONS_EACH = 10, 60
LOOK_S = 1.0  # The mean time that a person looks at an item. Real people take several times as long.
PREVIEW_EVERY_S = 3.0
PASSWORD = "only for this run"

Times = dict[str, list[float]]


def measure(setting: Setting) -> list[Figure]:
    folder, scale, progress = setting.folder(), setting.scale, setting.progress
    rng, lattice = np.random.default_rng(0), Lattice(round((SUPERVOXELS * scale) ** (1 / 3)))
    project = lattice.create(folder, round(PROPOSALS * scale), rng, progress)
    names = [f"proofreader {number}" for number in range(PEOPLE)]
    for name in names:
        Accounts(project.database).add(name, Role.PROOFREADER, PASSWORD)
    figures, decisions, edits = [], max(round(DECISIONS_EACH * min(scale, 1)), 2), round(EDITS * scale)
    for done, stage in enumerate(("New", f"After {edits:,} edits")):
        progress("Ten people editing", done, 2)
        if done:
            lattice.add_edits(project, edits, names, rng)
        times, megabytes = _run(folder, lattice, names, decisions)
        figures += [
            Figure.percentile(f"{stage}: a decision is acknowledged", times["decide"], 50),
            Figure.percentile(f"{stage}: a decision is acknowledged", times["decide"], 95, 50),
            Figure.percentile(f"{stage}: the next item arrives", times["next"], 95),
            Figure.percentile(f"{stage}: split preview of {lattice.side**2:,} supervoxels", times["split"], 50),
            Figure.percentile(f"{stage}: split preview of {lattice.side**2:,} supervoxels", times["split"], 95, 1000),
            Figure(f"{stage}: the server starts", times["start"][0] / 1000, "s"),
            Figure(f"{stage}: the server's memory", megabytes, "MB"),
        ]
    return figures


def _run(folder: Path, lattice: Lattice, names: list[str], decisions: int) -> tuple[Times, float]:
    times: Times = defaultdict(list)
    started = time.perf_counter()
    with served(folder) as (link, server), Client(link) as owner, ThreadPoolExecutor(len(names)) as threads:
        owner.me()
        times["start"].append(1000 * (time.perf_counter() - started))
        people = [Client(link, name=name, password=PASSWORD) for name in names]
        working = [threads.submit(_work, person, decisions, seed, times) for seed, person in enumerate(people)]
        rng = np.random.default_rng(0)
        while not all(it.done() for it in working):
            corners = np.add(rng.random((2, 2)), [[0], [2]]) * lattice.side * CUBE_VOXELS / 3
            with timed(times["split"]):
                owner.preview_split(*([(x, y, 0.5)] for x, y in corners))
            time.sleep(PREVIEW_EVERY_S)
        for work in working:
            work.result()
        return times, psutil.Process(server.pid).memory_info().rss / 1e6


def _work(person: Client, decisions: int, seed: int, times: Times) -> None:
    rng = np.random.default_rng(seed)
    with person:
        for _ in range(decisions):
            with timed(times["next"]):
                item = person.take_next()
            if item is None:
                return
            person.queue(limit=40)
            person.surroundings(item.points_xyz[0])
            person.take_next(skipped=[item.key])
            time.sleep(rng.uniform(0, 2 * LOOK_S))
            item = person.item(item.key)  # As the page does when a colleague has edited.
            try:
                with timed(times["decide"]):
                    person.decide(
                        item, Decision.ACCEPT if rng.random() < 0.7 else Decision.REJECT, None, list(item.warnings)
                    )
            except ApiError as error:
                if error.status != 409:
                    raise
