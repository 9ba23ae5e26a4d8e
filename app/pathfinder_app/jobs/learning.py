"""`train all`: gathers a project's proofread neurons and any dense labels, and improves the models on them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pathfinder_app.config import Config
from pathfinder_app.jobs.training import Material, adapter_pupil
from pathfinder_app.jobs.verifying import verifier_for
from pathfinder_app.project import Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.proofread import Proofread
from pathfinder_app.review.states import stored_queues
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box, Grid, int3
from pathfinder_engine.core.labels import grow_labels, renumber
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.volume import finest_needed
from pathfinder_engine.learning.device import choose_device
from pathfinder_engine.learning.tissue import OTHER, UNKNOWN
from pathfinder_engine.learning.trunk import Trunk
from pathfinder_engine.models import Models
from pathfinder_engine.training.holding_out import FEWEST_NEURONS, Block, with_dense
from pathfinder_engine.training.improving import Pupil, Report, improve
from pathfinder_engine.training.lesson import Lesson

BLOCK = (96, 224, 224)  # In the trunk's voxels.
MOST_BLOCKS = 6
SEAM_VOXELS = 2


def learn(
    project: Project | None,
    material: Material,
    config: Config,
    out: Path,
    minutes: float,
    seed: int,
    device: str,
    progress: Progress,
) -> Report:
    """Starts from `config.models` or, without those, from what `out` holds."""
    material.check("all")
    if not (project or material.images):
        raise InputError("Give --project, or an --image with its --labels.")
    models = Models(choose_device(device), config.models or out)
    blocks, names = _proofread_blocks(project, models.best(Trunk).network.grid) if project else ([], ())
    blocks = with_dense(blocks, [material.opened(*pair) for pair in zip(material.images, material.labels, strict=True)])
    if project and not blocks:
        raise InputError(
            f"Learning needs {FEWEST_NEURONS} proofread neurons: marked complete, or with no likely merge open."
        )
    lesson = Lesson([], (*names, *material.names), config, config.training, models, minutes, seed)
    lesson = replace(lesson, morphologies=material.tracings(), progress=progress, verifier=verifier_for(config, models))
    segments = not project or project.description.segmentation_source is None
    kinds = ["trunk", *["ffn"] * segments, "sense", "shape", "ranker"]
    pupils = [Pupil.of(kind, lesson) for kind in kinds] + (
        [adapter_pupil(config.trace)] if config.trace.adapter else []
    )
    return improve(pupils, blocks, lesson, out)


def _proofread_blocks(project: Project, grid: Grid) -> tuple[list[Block], tuple[str, ...]]:
    """Those that hold most of the proofread neurons, and a name for this state of them."""
    project.dataset.require_segmentation()
    proofread = Proofread.of(stored_queues(project, ledger := Ledger.of(project)), ledger.dataset(project.dataset))
    if len(proofread.neurons) < FEWEST_NEURONS:
        return [], ()
    label_of = {member: number for number, members in enumerate(proofread.neurons, 1) for member in members}
    label_of |= dict.fromkeys(proofread.unknown, UNKNOWN)
    name = f"{len(proofread.neurons)} neurons of {project.name} at edit {ledger.revision}"
    return _blocks(ledger.dataset(project.dataset), label_of, grid), (name,)


def _blocks(dataset: Dataset, label_of: dict[int, int], grid: Grid) -> list[Block]:
    supervoxels, image = finest_needed(dataset.segmentation, grid), finest_needed(dataset.image, grid)
    largest = int3(np.ceil(np.multiply(BLOCK, grid.voxel_size_nm) / supervoxels.grid.voxel_size_nm))
    shape, pieces = supervoxels.box.even_tile_shape(largest), dataset.index.pieces
    is_known = np.isin(pieces["id"], np.array([it for it, label in label_of.items() if label > 0], np.uint64))
    anchors = supervoxels.grid.voxel_at(dataset.grid.centre_nm(pieces["anchor"][is_known]))
    _, firsts, cell = np.unique((anchors - supervoxels.box.start) // shape, True, True, axis=0)
    richest = anchors[firsts[np.argsort(-np.bincount(cell, np.sqrt(pieces["voxels"][is_known])))[:MOST_BLOCKS]]]
    blocks = []
    for anchor in richest:
        (box,) = supervoxels.box.tiles(shape, Box.of_shape((1, 1, 1), anchor))
        numbers, ids = renumber(supervoxels.read(box))
        labels = np.array([label_of.get(it, OTHER) for it in ids.tolist()], np.int32)[grow_labels(numbers, SEAM_VOXELS)]
        blocks.append(Block(replace(image, box=box), labels, numbers))
    return blocks


def summary(report: Report, out: Path | str) -> list[str]:
    lines = [
        f"{kind}: held-out loss {trial.before:.4f} before, {trial.after:.4f} after."
        for kind, trial in report.trials.items()
    ]
    if merges := report.merges:
        lines.append(f"Merges of held-out neurons: Brier score {merges.before:.4f} before, {merges.after:.4f} after.")
    if not report.promoted:
        return [*lines, "The new models did not beat the present ones, which stay."]
    return [*lines, f"Promoted {', '.join(report.promoted)} into {out}."]
