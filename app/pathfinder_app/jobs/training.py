"""Opens what the user gives `train` and `import-ffn`, and hands it to the engine."""

from dataclasses import dataclass
from pathlib import Path

import fastremap
import numpy as np
import torch

from pathfinder_app.config import Config
from pathfinder_app.jobs.verifying import verifier_for
from pathfinder_engine.core.classes import check_classes, read_class_table
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.sources import Placement, open_sources
from pathfinder_engine.core.swc import Tracing, read_swc
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.ffn.google import import_checkpoint
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.device import choose_device
from pathfinder_engine.learning.loop import TrainingRun, fit
from pathfinder_engine.models import Models, ranked_path
from pathfinder_engine.training.course import SELECTIONS, model_name, remove_runners_up, train, workshop_for
from pathfinder_engine.training.improving import Pupil
from pathfinder_engine.training.lesson import LabelledVolume, Lesson
from pathfinder_engine.training.networks import Objective
from pathfinder_engine.training.selection import Ranking
from probe_em.settings import TraceSettings


@dataclass(frozen=True)
class Material:
    images: list[str]
    labels: list[str]
    class_tables: list[str]
    morphologies: list[str]
    swc_units_nm: list[Float3]
    validation: tuple[str, str] | None
    placement: Placement

    def check(self, kind: str) -> None:
        if len(self.images) != len(self.labels):
            raise InputError("Give one --labels for each --image.")
        if self.class_tables and (kind != "semantic" or len(self.class_tables) != len(self.labels)):
            raise InputError("--classes is for `train semantic`, once for each --labels.")
        if self.validation and kind not in SELECTIONS:
            raise InputError(f"Validation chooses among checkpoints of {', '.join(SELECTIONS)}, not of {kind}.")
        if len(self.swc_units_nm) != len(self.morphologies) or (self.morphologies and kind not in ("shape", "all")):
            raise InputError(
                "--morphologies is for `train shape` and `all`, with one --swc-unit for each or none at all."
            )

    @property
    def names(self) -> tuple[str, ...]:
        """Only the files' names go into a checkpoint, which may be shared."""
        sources = (*self.labels, *self.class_tables, *self.morphologies)
        return tuple("/".join(Path(source).parts[-2 if ":/" in source else -1 :]) for source in sources)

    def tracings(self) -> list[list[Tracing]]:
        return [read_swc(*pair) for pair in zip(self.morphologies, self.swc_units_nm, strict=True)]

    def opened(self, image: str, labels: str) -> LabelledVolume:
        em, neurons = open_sources((image, labels), self.placement)
        return em, neurons


def train_model(
    kind: str,
    material: Material,
    config: Config,
    out: Path,
    minutes: float,
    seed: int,
    fine_tune: bool,
    device: str,
    overwrite: bool,
    progress: Progress,
) -> Ranking:
    material.check(kind)
    if not material.images:
        raise InputError("Give an --image with its --labels.")
    name = config.trace.adapter if kind == "sam2" and config.trace.adapter else model_name(kind, config)
    path = _free_path(out, name, overwrite)
    volumes = [material.opened(*pair) for pair in zip(material.images, material.labels, strict=True)]
    if material.class_tables:
        tables = [read_class_table(source, config.classes.names) for source in material.class_tables]
        volumes = [(image, _classed(labels, table)) for (image, labels), table in zip(volumes, tables, strict=True)]
    elif kind == "semantic":
        for (_, classes), source in zip(volumes, material.labels, strict=True):
            check_classes(classes.read(), config.classes.names, source)
    models = Models(choose_device(device), out)
    lesson = Lesson(
        volumes,
        material.names,
        config,
        config.training,
        models,
        minutes,
        seed,
        material.validation and material.opened(*material.validation),
        material.tracings(),
        fine_tune,
        progress,
        verifier_for(config, models),
    )
    return _train_sam2(lesson, config.trace, path) if kind == "sam2" else train(kind, lesson, out)


def _train_sam2(lesson: Lesson, settings: TraceSettings, path: Path) -> Ranking:
    pupil, recipe = adapter_pupil(settings), lesson.recipes.sam2
    with workshop_for(path.parent, path.stem, lesson, (recipe, settings.model, settings.input_px)) as workshop:
        adapter, run = pupil.load(lesson), lesson.run(workshop / path.name, recipe, lesson.minutes)
        fit(adapter, pupil.objective(adapter, lesson, run)(adapter), run)
        run.checkpoint.replace(path)
    return [(path, "")]


def adapter_pupil(settings: TraceSettings) -> Pupil:
    # Only this kind needs `transformers`, which is slow to import.
    from probe_em.neurosam.adapter import Adapter
    from probe_em.neurosam.training import adapted_network, adapter_loss
    from probe_em.neurosam.weights import load_sam2

    name, networks = settings.adapter or "sam2", {}

    def load(lesson: Lesson) -> Network:
        device = lesson.models.device
        model = load_sam2(settings.model, settings.input_px, device)
        torch.manual_seed(lesson.seed)
        if lesson.fine_tune:
            adapter = Adapter.load(lesson.models.best(Adapter, name).path, device)
        else:
            adapter = Adapter.untrained(model, lesson.recipes.sam2.rank)
        networks[id(adapter)] = adapted_network(adapter, model, device)
        return adapter

    def objective(adapter: Network, lesson: Lesson, run: TrainingRun) -> Objective:
        """Whatever is not a known neuron is background to it."""
        known = [(image, Volume.of_array(np.maximum(it.read(), 0), it.grid)) for image, it in lesson.volumes]
        batch_loss = adapter_loss(networks[id(adapter)], known, settings, run)
        return lambda _: batch_loss

    return Pupil("sam2", name, load, objective)


def _classed(supervoxels: Volume, class_of: dict[int, int]) -> Volume:
    labels = fastremap.mask_except(supervoxels.read().astype(np.uint64), list(class_of))
    return Volume.of_array(fastremap.remap(labels, class_of | {0: 0}), supervoxels.grid)


def import_google_ffn(checkpoint: Path, voxel_size_nm: Float3, config: Config, out: Path, overwrite: bool) -> Path:
    path = _free_path(out, config.ffn.model, overwrite)
    network = import_checkpoint(checkpoint, voxel_size_nm)
    remove_runners_up(out, config.ffn.model)
    network.save(path, {"imported_from": checkpoint.name}, torch.float32)
    return path


def _free_path(out: Path, name: str, overwrite: bool) -> Path:
    if (path := ranked_path(out, name, 1)).exists() and not overwrite:
        raise InputError(f"{path} already exists; add --overwrite to replace it.")
    return path
