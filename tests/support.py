"""What several test modules share."""

import itertools
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np

from pathfinder_app.bench.serving import served
from pathfinder_app.storage.tables import metadata
from pathfinder_app.storage.traces import TraceStore
from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.importing import import_dataset
from pathfinder_engine.core.labels import count_overlaps
from pathfinder_engine.core.proposal import Kind, Proposal
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.metrics.scores import voxel_scores
from pathfinder_engine.pipeline.staffing import Staffing
from probe_em.picture import evidence_picture
from probe_em.tree import Ending, Link, Step
from probe_em.verdict import Panel

# Beyond what a JavaScript number or a signed 64-bit column holds.
BIG = 2**63 + 2**53
GRID = Grid((30.0, 18.0, 18.0))
OFFSET = (7, 203, 101)
TOKEN = "test-token"
PASSWORD = "correct horse"
ALONE = Staffing("cpu", workers=1)
COMMAND = (sys.executable, "-m", "pathfinder_app")


def dataset_of(folder, labels, grid=GRID, start=OFFSET, image=None):
    if image is None:
        image = np.random.default_rng(0).integers(1, 255, labels.shape, np.uint8)
    return import_dataset(folder, Volume.of_array(image, grid, start), Volume.of_array(labels, grid, start))


def variation(labels, reference):
    """VI in bits, over the voxels that both label."""
    found, wanted, voxels = count_overlaps(labels, reference)
    return voxel_scores(found[wanted > 0], wanted[wanted > 0], voxels[wanted > 0])["vi"]


def changed(settings, **changes):
    """Nested settings with some values replaced."""
    update = {
        name: changed(getattr(settings, name), **value) if isinstance(value, dict) else value
        for name, value in changes.items()
    }
    return settings.model_copy(update=update)


def plant_trace(project):
    """Stores the tree 0-1-2-3, 1-5, 0-4, and a doubtful 4-6. Returns its ID, and those supervoxels' as text."""
    ids, steps = project.dataset.index.ids[:7].tolist(), []
    grey = np.random.default_rng(0).normal(size=(8, 8))
    picture = evidence_picture([Panel("Planted", grey, grey > 1, grey < -1, grey > 0)])
    for a, b in ((0, 1), (0, 4), (1, 2), (1, 5), (2, 3), (4, 6)):
        pair = (ids[a], ids[b])
        proposal = Proposal(
            Kind.MERGE, pair, tuple(map(project.dataset.anchor_nm, pair)), 0.9, "probe-em", {"method": "PEC"}
        )
        steps.append(Step(b, Link(proposal, b != 6, ids[a] if a else None), picture))
    store = TraceStore(project.database)
    trace_id = store.add(ids[0], "owner")
    for step in (*steps, Step(6, ending=Ending.EXHAUSTED)):
        store.advance(trace_id, step)
    return trace_id, list(map(str, ids))


def stored_rows(project):
    with project.database.begin() as connection:
        return {
            name: connection.execute(it.select().order_by(*it.primary_key)).all()
            for name, it in metadata.tables.items()
        }


def run(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def succeed(*arguments):
    result = run(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Server:
    """`pathfinder serve` in a process of its own, on a free loopback port that it keeps across restarts."""

    def __init__(self, folder: Path, *options):
        self.folder, self.options, self.port = folder, options, 0
        self.start()

    def start(self):
        self._running = ExitStack()
        self.link, self.process = self._running.enter_context(
            served(self.folder, *self.options, port=self.port, token=TOKEN)
        )
        self.port = httpx.URL(self.link).port
        self.url = f"http://127.0.0.1:{self.port}"
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.api = self._running.enter_context(
            httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        )
        self.api.get("/healthz").raise_for_status()

    def kill(self):
        self.process.kill()
        self._running.close()


def reject_likely_merges(api, count=30):
    likely = api.get("/api/queues/merges?least_probability=0.5&limit=5000").json()["items"]
    replies = (api.post("/api/edits/decide", json={"item": item["key"], "decision": "reject"}) for item in likely)
    assert len(list(itertools.islice((it for it in replies if it.is_success), count))) == count
