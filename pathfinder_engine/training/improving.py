"""Fine-tunes each model in turn, and promotes only those that beat the present ones on held-out neurons."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from pathfinder_engine.core.files import atomic_path, copy_durably
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.loop import TrainingRun, fit, mean_loss
from pathfinder_engine.models import Models, ranked_path
from pathfinder_engine.training.course import KINDS, model_name, remove_runners_up, starting_points, workshop_for
from pathfinder_engine.training.exam import merge_errors
from pathfinder_engine.training.holding_out import Block, hold_out, lesson_on
from pathfinder_engine.training.lesson import Lesson
from pathfinder_engine.training.networks import Objective, objective

# In order: later ones read what earlier ones make.
TIME_SHARES = {"trunk": 35, "ffn": 15, "sense": 35, "shape": 10, "ranker": 0.5, "sam2": 15}
EXAM_BATCHES_PER_MINUTE, EXAM_BATCHES = 40, (10, 100)
PREVIOUS_FOLDER = "previous"
CHECKPOINTS = "*.safetensors"


@dataclass(frozen=True)
class Pupil:
    kind: str
    name: str  # Of its checkpoint.
    load: Callable[[Lesson], Network]
    objective: Callable[[Network, Lesson, TrainingRun], Objective]

    @classmethod
    def of(cls, kind: str, lesson: Lesson) -> "Pupil":
        name, recipe = model_name(kind, lesson.settings), getattr(lesson.recipes, kind)
        return cls(kind, name, lambda own: starting_points(kind, name, recipe, own)[0], objective)


@dataclass(frozen=True)
class Trial:
    """Losses on the held-out neurons. Lower is better."""

    before: float
    after: float

    @property
    def is_better(self) -> bool:
        return self.after < self.before


@dataclass(frozen=True)
class Report:
    trials: dict[str, Trial]
    merges: Trial | None  # Of the whole pipeline, if any of its models got better and there were merges to judge.
    promoted: list[str]


def improve(pupils: list[Pupil], blocks: list[Block], lesson: Lesson, out: Path) -> Report:
    """`lesson.models` are the present ones. `out` changes only if something is promoted."""
    learning, held_out = hold_out(blocks)
    lesson = replace(lesson, fine_tune=True)
    present = sorted(lesson.models.folder.glob(CHECKPOINTS)) if lesson.models.folder else []
    digests = [lesson.models.at(Network, path).digest for path in present]
    with workshop_for(out, "all", lesson, (lesson.recipes, lesson.minutes, digests)) as workshop:
        if not (best := workshop / "best").exists():
            with atomic_path(best) as draft:
                _copy(present, draft)
        challenger, trials = Models(lesson.models.device, best), {}
        for pupil in pupils:
            minutes = lesson.minutes * TIME_SHARES[pupil.kind] / sum(TIME_SHARES[it.kind] for it in pupils)
            own = replace(lesson, models=challenger, minutes=minutes)
            taught, exam = (lesson_on(part, own) for part in (learning, held_out))
            trials[pupil.kind] = _tried(pupil, taught, exam, workshop)
        winners = [pupil for pupil in pupils if trials[pupil.kind].is_better]
        is_changed = any(pupil.kind in KINDS for pupil in winners)
        errors = merge_errors(held_out, [lesson.models, challenger], lesson) if is_changed else None
        if not ((merges := Trial(*errors) if errors else None) and merges.is_better):
            # The pipeline's models stand or fall together, since each was trained on the others' output.
            winners = [pupil for pupil in winners if pupil.kind not in KINDS]
        if winners:
            _promote(present, {it.name: ranked_path(best, it.name, 1) for it in winners}, workshop / "promoted", out)
    return Report(trials, merges, [pupil.kind for pupil in winners])


def _tried(pupil: Pupil, lesson: Lesson, exam: Lesson, workshop: Path) -> Trial:
    """A winner takes its place among the lesson's models."""
    stored = workshop / f"{pupil.kind}.json"
    run = lesson.run(workshop / f"{pupil.kind}.safetensors", getattr(lesson.recipes, pupil.kind), lesson.minutes)
    if not stored.exists():
        network, batches = pupil.load(lesson), int(np.clip(EXAM_BATCHES_PER_MINUTE * lesson.minutes, *EXAM_BATCHES))
        examined = pupil.objective(network, replace(exam, minutes=0), run)
        before = mean_loss(network, examined(network), batches, run)
        fit(network, pupil.objective(network, lesson, run)(network), run)
        trial = Trial(before, mean_loss(network, examined(network), batches, run))
        with atomic_path(stored) as draft:
            draft.write_bytes(TypeAdapter(Trial).dump_json(trial))
    if (trial := TypeAdapter(Trial).validate_json(stored.read_bytes())).is_better:
        _place(run.checkpoint, workshop / "best", pupil.name)
    return trial


def _promote(present: list[Path], winners: dict[str, Path], staging: Path, out: Path) -> None:
    """`out` gets the present checkpoints with the winners in their places. What it held moves to a subfolder."""
    _copy(present, staging)
    for name, path in winners.items():
        _place(path, staging, name)
    if replaced := sorted(out.glob(CHECKPOINTS)):
        with atomic_path(out / PREVIOUS_FOLDER) as draft:
            _copy(replaced, draft)
    for path in staging.glob(CHECKPOINTS):
        copy_durably(path, out / path.name)
    for path in replaced:
        if not (staging / path.name).exists():
            path.unlink()


def _place(checkpoint: Path, folder: Path, name: str) -> None:
    remove_runners_up(folder, name)
    copy_durably(checkpoint, ranked_path(folder, name, 1))


def _copy(paths: list[Path], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for path in paths:
        shutil.copy(path, folder)
