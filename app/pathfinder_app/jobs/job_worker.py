"""The process that runs one job for a server."""

import time
import traceback
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path

from pathfinder_app.config import Config
from pathfinder_app.exports.export import export_zipped
from pathfinder_app.exports.snapshot import Snapshot
from pathfinder_app.exports.volumes import relabelled, write_volume
from pathfinder_app.names import Export, State, Trainable
from pathfinder_app.project import Project
from pathfinder_app.review.states import neurons_of
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.files import atomic_path
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.precedence import run_as_batch
from pathfinder_engine.core.processes import serve_parent
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.sources import Placement

REPORT_EVERY_S = 0.5


@dataclass(frozen=True)
class Precomputing:
    models: Path | None


@dataclass(frozen=True)
class Training:
    network: Trainable
    minutes: float
    out: Path
    volumes: list[Path]  # HDF5 files with /raw and /labels.
    box: Box | None  # A part of the project that is proofread throughout.


@dataclass(frozen=True)
class Learning:
    minutes: float


@dataclass(frozen=True)
class Exporting:
    what: Export
    suffix: str
    state: State
    version: str | None
    archive: Path


Task = Precomputing | Training | Learning | Exporting


def run_job(pipe: Connection, task: Task, folder: Path, config: Config, device: str) -> None:
    """Sends `(step, share)` as it goes, and last `(sentence, whether it succeeded)`."""
    serve_parent()
    run_as_batch()
    reported_at = 0.0

    def progress(step: str, done: float, total: float) -> None:
        nonlocal reported_at
        if time.monotonic() > reported_at + REPORT_EVERY_S:
            reported_at = time.monotonic()
            pipe.send((step.replace("\t", ": "), float(done / total)))

    try:
        pipe.send((_outcome(task, Project(folder), config, device, progress), True))
    except (InputError, OSError) as error:
        pipe.send((str(error), False))
    except Exception as error:
        traceback.print_exc()
        pipe.send((f"The job failed with {type(error).__name__}; the server's log has the details.", False))


def _outcome(task: Task, project: Project, config: Config, device: str, progress: Progress) -> str:
    match task:
        case Training():
            return _train(task, project, config, device, progress)
        case Learning():
            return _learn(task, project, config, device, progress)
        case Exporting():
            snapshot = Snapshot(project, config, task.state, task.version)
            written = export_zipped(snapshot, task.what, task.suffix, task.archive, progress)
            return f"Wrote {written} to {task.archive.name}."
    return _precompute(task, project, config, device, progress)


def _precompute(task: Precomputing, project: Project, config: Config, device: str, progress: Progress) -> str:
    from pathfinder_app.jobs.precompute import precompute, usual_scheduler  # The server itself needs no torch.
    from pathfinder_engine.pipeline.staffing import Staffing

    notices: list[str] = []
    config = config.model_copy(update={"models": task.models or config.models}).for_project(project)
    result = precompute(project, config, Staffing(device, scheduler=usual_scheduler()), progress, notices.append)
    return " ".join([f"Made {len(result.proposals):,} proposals.", *notices])


def _learn(task: Learning, project: Project, config: Config, device: str, progress: Progress) -> str:
    from pathfinder_app.jobs.learning import learn, summary
    from pathfinder_app.jobs.training import Material

    material, out = Material([], [], [], [], [], None, Placement()), project.promoted_models
    report = learn(project, material, config.for_project(project), out, task.minutes, 0, device, progress)
    sentences = summary(report, f"the models {out.name!r}")[len(report.trials) :]
    if report.promoted:
        sentences.append(_precompute(Precomputing(out), project, config, device, progress))
    return " ".join(sentences)


def _train(task: Training, project: Project, config: Config, device: str, progress: Progress) -> str:
    from pathfinder_app.jobs.training import Material, train_model

    images, labels = ([f"{path}:/{name}" for path in task.volumes] for name in ("raw", "labels"))
    if task.box:
        dataset, graph = neurons_of(project, State.PROOFREAD)
        volumes = {"image": dataset.image[0], "labels": relabelled(dataset.segmentation[0], graph)}
        for (name, volume), sources in zip(volumes.items(), (images, labels), strict=True):
            with atomic_path(path := dataset.cache / "training" / f"proofread-{name}.h5") as draft:
                write_volume(draft, ".h5", replace(volume, box=task.box), name, progress)
            sources.append(f"{path}:/{name}")
    material = Material(images, labels, [], [], [], None, Placement())
    train_model(task.network, material, config, task.out, task.minutes, 0, True, device, True, progress)
    return f"Trained {task.network} into the models {task.out.name!r}. Precompute with them to see the effect."
