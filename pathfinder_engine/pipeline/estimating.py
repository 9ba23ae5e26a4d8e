"""Predicts a precompute's time and disk by running all of it on a few sample blocks, with the same workers."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import TypeAdapter

from pathfinder_engine.core.classes import is_table
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import EmptyError
from pathfinder_engine.core.files import bytes_in
from pathfinder_engine.core.geometry import Box, Grid, int3
from pathfinder_engine.core.importing import import_dataset, import_supervoxels, publish
from pathfinder_engine.core.proposal import Proposal
from pathfinder_engine.pipeline.reconstruction import checkpoints_used, reconstruct
from pathfinder_engine.pipeline.segmenting import Segmenter
from pathfinder_engine.pipeline.workspace import Verifier, Workspace

SAMPLES = 4
SAMPLE_NM = (1200, 2200, 2200)
NETWORK_STEPS = ("Image trunk", "Classes", "FFN", "SENSE", "SHAPE", "DASV")
AMOUNTS = ("network_s", "other_s", "disk_bytes", "database_bytes", "proposals")


@dataclass(frozen=True)
class Estimate:
    sampled_share: float
    seconds: float
    seconds_range: tuple[float, float]  # If the whole were like the quickest sample, or like the slowest.
    worker_seconds: float
    workers: int
    disk_bytes: float
    database_bytes: float
    proposals: float


def estimate(workspace: Workspace, segments: bool) -> Estimate:
    """For a run from the start, which `segments` the image or takes the dataset's supervoxels."""
    dataset, staff, step = workspace.dataset, workspace.staff, "Sample blocks"
    dataset.model_input.require_tissue()
    imaged = dataset.model_input.region.box
    boxes, rows = sample_boxes(imaged, dataset.grid), []
    workspace.progress(step, 0, len(boxes))
    work = partial(_measured, workspace, workspace.verifier, segments)
    for row in replace(staff.networks, threads=1).run(work, boxes, len(boxes)):
        rows.append([row[name] for name in AMOUNTS])
        workspace.progress(step, len(rows), len(boxes))
    network_s, other_s, *sizes = np.transpose(rows) * (imaged.voxels / boxes[0].voxels)
    seconds = network_s / staff.networks.size() + other_s / staff.general.size()
    share, spread = len(boxes) * boxes[0].voxels / imaged.voxels, (seconds.min(), seconds.max())
    return Estimate(
        share, seconds.mean(), spread, np.mean(network_s + other_s), staff.general.size(), *np.mean(sizes, 1)
    )


def sample_boxes(whole: Box, grid: Grid) -> list[Box]:
    """Equal boxes that do not overlap. On each axis they come from different parts, as in a Latin square."""
    shape = np.minimum(np.ceil(np.divide(SAMPLE_NM, grid.voxel_size_nm)), whole.shape).astype(int)
    counts, rng = np.floor_divide(whole.shape, shape), np.random.default_rng(0)
    shares = np.stack([rng.permutation(SAMPLES) + 0.5 for _ in range(3)], axis=1) / SAMPLES
    cells = np.unique((shares * counts).astype(int), axis=0)
    corners = whole.start + (cells + 0.5) * np.divide(whole.shape, counts) - shape / 2
    return [Box.of_shape(shape, int3(np.floor(corner))) for corner in corners]


class _Stopwatch:
    """A `Progress` that books the time since its last call to the step that was then under way."""

    def __init__(self) -> None:
        self.amounts: Counter[str] = Counter()
        self._since, self._account = time.perf_counter(), "other_s"

    def __call__(self, step: str, done: float, total: float) -> None:
        now = time.perf_counter()
        self.amounts.update({self._account: now - self._since})
        self._since = now
        self._account = "network_s" if step.startswith(NETWORK_STEPS) and done < total else "other_s"


def _measured(workspace: Workspace, verifier: Verifier | None, segments: bool, box: Box) -> Counter[str]:
    """A sample without tissue costs what it took to find that out."""
    import kimimaro  # noqa: F401 -- Loading is paid for once, and must not be multiplied.

    checkpoints_used(workspace)
    whole, settings = workspace.dataset, workspace.settings
    if is_table(settings.classes.source or ""):  # It may name no supervoxel of the sample.
        settings = settings.model_copy(update={"classes": settings.classes.model_copy(update={"source": None})})
    image, labels = replace(whole.image[0], box=box), None if segments else replace(whole.segmentation[0], box=box)
    with TemporaryDirectory(prefix="pathfinder-") as scratch:
        folder, stopwatch, imported = Path(scratch), _Stopwatch(), None
        try:
            dataset = import_dataset(folder, image, labels)
            imported, stopwatch = bytes_in(folder), _Stopwatch()
            sample = Workspace(dataset, settings, workspace.models, stopwatch, verifier=verifier)
            found = reconstruct(replace(sample, dataset=_segmented(sample) if segments else dataset)).proposals
            proposals = [it for it in found if "aim" not in it.evidence]  # Loose ends, mostly at the sample's faces.
        except EmptyError:
            proposals = []
        stopwatch("", 1, 1)
        made = {"disk_bytes": bytes_in(folder) - imported if imported else 0, "proposals": len(proposals)}
    stopwatch.amounts.update(made, database_bytes=len(TypeAdapter(list[Proposal]).dump_json(proposals)))
    return stopwatch.amounts


def _segmented(workspace: Workspace) -> Dataset:
    dataset, segmenter = workspace.dataset, Segmenter(workspace)
    return publish(dataset.folder, import_supervoxels(dataset, segmenter.run(), segmenter.key))
