"""Checks the device, the weights and a project, and changes none of them."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import sqlalchemy as sa
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file

from pathfinder_app.config import Config
from pathfinder_app.project import Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.storage.postgres import address_of
from pathfinder_app.storage.runs import latest_run
from pathfinder_engine.core.dataset import SECTIONS_FILE, Dataset
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.pyramids import TILE
from pathfinder_engine.learning.device import choose_device, has_bfloat16, usable_cores
from pathfinder_engine.models import Models
from pathfinder_engine.training.course import KINDS, model_name

LEAST_FREE_BYTES = 200 * 2**20


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    is_well: bool = True


def examine(folder: Path | None, config: Config, quick: bool, progress: Progress) -> Iterator[Finding]:
    """Each check gives a sentence, or raises one."""
    project = Project(folder) if folder else None
    config = config.for_project(project) if project else config
    checks: dict[str, Callable[[], str]] = {"Pathfinder": partial(version, "pathfinder-proofreader"), "Device": _device}
    kinds = (kind for kind in KINDS if kind != "semantic" or config.classes.source == "model")
    checks |= {kind: partial(_weights, kind, config) for kind in kinds} | {"SAM 2": partial(_sam2, config)}
    if project:
        own = {"Database": _database, "Edit log": _log, "Proposals": _proposals, "Disk": _disk}
        checks |= {subject: partial(check, project) for subject, check in own.items()}
        checks |= {} if quick else {"Voxels": partial(_voxels, project.dataset, progress)}
    for subject, check in checks.items():
        try:
            yield Finding(subject, check())
        except (InputError, OSError, SafetensorError, ValueError, sa.exc.DatabaseError) as error:
            yield Finding(subject, str(error).partition("\n")[0], False)


def _device() -> str:
    device = choose_device("auto")
    precision = f"in {'bfloat16' if has_bfloat16(device) else 'float32'}, with PyTorch {torch.__version__}"
    if device.type == "cpu":
        return f"No GPU; {usable_cores()} CPU threads, {precision}"
    return f"{torch.cuda.get_device_name(device)}, {torch.cuda.mem_get_info(device)[0] / 1e9:.0f} GB free, {precision}"


def _weights(kind: str, config: Config) -> str:
    checkpoint = Models(torch.device("cpu"), config.models).best(KINDS[kind], model_name(kind, config))
    parameters = sum(it.numel() for it in checkpoint.network.parameters())
    return f"{checkpoint.digest}, {parameters:,} parameters, {checkpoint.path}"


def _sam2(config: Config) -> str:
    from huggingface_hub import try_to_load_from_cache

    from probe_em.neurosam.adapter import Adapter

    model, adapter = config.trace.model, config.trace.adapter
    checkpoint = Models(torch.device("cpu"), config.models).best(Adapter, adapter) if adapter else None
    adapted = f"adapter {checkpoint.digest}" if checkpoint and checkpoint.network else "no adapter"
    is_here = Path(model).exists() or isinstance(try_to_load_from_cache(model, "model.safetensors"), str)
    return f"{model}, {adapted}; {'on this machine' if is_here else 'the first trace will download it'}"


def _database(project: Project) -> str:
    with project.database.begin() as connection:
        if url := project.database_url:
            return f"PostgreSQL {connection.exec_driver_sql('SHOW server_version').scalar()} at {address_of(url)}"
        if (verdict := connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar()) != "ok":
            raise InputError(f"Damaged ({' '.join(str(verdict).split())}); restore a backup.")
    return f"Whole, in format {project.description.format_version}"


def _log(project: Project) -> str:
    ledger = Ledger.of(project)
    for edit in ledger.edits.values():
        if edit.cut:
            load_file(project.dataset.folder / edit.cut.file)
    return f"{len(ledger.edits):,} edits, of which {len(ledger.standing):,} stand; every cut is readable"


def _proposals(project: Project) -> str:
    if (run := latest_run(project.database, project.dataset)) is None:
        return "None yet; run `pathfinder precompute`"
    if run.morphology is None:
        raise InputError("The cache has been deleted, so there are no suspects; run `pathfinder precompute`.")
    return f"{len(run.proposals):,}, from {run.source}"


def _disk(project: Project) -> str:
    if (free := shutil.disk_usage(project.folder).free) < LEAST_FREE_BYTES:
        raise InputError(f"Only {free / 1e6:.0f} MB are free; edits are refused once the disk is full.")
    return f"{free / 1e9:,.1f} GB free"


def _voxels(dataset: Dataset, progress: Progress) -> str:
    """Read every chunk. The totals show a loss that reading an array without all-zero chunks cannot detect."""
    is_segmented = bool(dataset.manifest.supervoxels)
    layers = [dataset.image, *([dataset.segmentation] if is_segmented else [])]
    tiles = [
        (number, level, tile)
        for number, layer in enumerate(layers)
        for level in layer
        for tile in level.box.tiles(TILE)
    ]
    filled = [0, 0]
    for done, (number, level, tile) in enumerate(tiles, 1):
        filled[number] += int(np.count_nonzero(level.read(tile))) * (level is layers[number][0])
        progress("Reading the volumes", done, len(tiles))
    stored = [
        load_file(dataset.folder / SECTIONS_FILE)["sums"][:, 0].sum(),
        dataset.index.voxels.sum() if is_segmented else 0,
    ]
    for name, found, expected in zip(("image", "segmentation"), filled, stored, strict=True):
        if found != expected:
            raise InputError(f"The {name} has lost {expected - found:,.0f} voxels; restore a backup.")
    return f"All {dataset.box.voxels:,} are there and readable"
