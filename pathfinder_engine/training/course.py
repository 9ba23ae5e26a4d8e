"""Trains every network that the config lists for one kind of model, and keeps the best checkpoints."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from pathfinder_engine.core.blocks import fingerprint
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.files import atomic_path
from pathfinder_engine.core.settings import PipelineSettings, Recipe
from pathfinder_engine.ffn.model import Ffn
from pathfinder_engine.learning.checkpoint import Network
from pathfinder_engine.learning.loop import TrainingRun, fit
from pathfinder_engine.learning.trunk import Trunk
from pathfinder_engine.models import ranked_path
from pathfinder_engine.ranker.model import Ranker
from pathfinder_engine.semantic.model import Semantic
from pathfinder_engine.sense.model import Sense
from pathfinder_engine.shape.model import ShapeNet
from pathfinder_engine.training.lesson import Lesson
from pathfinder_engine.training.networks import objective
from pathfinder_engine.training.selection import Ranking, by_components, by_edge_accuracy, by_f1

KINDS: dict[str, type[Network]] = {it.kind: it for it in (Trunk, Semantic, Ffn, Sense, ShapeNet, Ranker)}
SELECTIONS = {"ffn": by_edge_accuracy, "sense": by_components, "shape": by_f1}
FFN_CHECKPOINTS_KEPT = 3


def model_name(kind: str, settings: PipelineSettings) -> str:
    named = {"semantic": settings.classes, "ffn": settings.ffn, "sense": settings.sense, "shape": settings.shape}
    return named[kind].model if kind in named else kind  # type: ignore[attr-defined]


def build(kind: str, architecture: dict[str, Any], settings: PipelineSettings) -> Network:
    classes = {"classes": settings.classes.names} if kind == "semantic" else {}
    try:
        return KINDS[kind](KINDS[kind].spec_type.model_validate(architecture | classes))
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, ("training", kind, "networks", *problem["loc"])))
        raise InputError(f"The config has a bad value for {key}: {problem['msg'].lower()}.") from error


@contextmanager
def workshop_for(out: Path, name: str, lesson: Lesson, recipe: object) -> Iterator[Path]:
    """The folder of an unfinished run. It stays after an interruption, so that the same command resumes."""
    folder = out / f".{name}-{fingerprint(lesson.data_names, recipe, lesson.seed, lesson.fine_tune)}.training"
    yield folder
    shutil.rmtree(folder)


def train(kind: str, lesson: Lesson, out: Path) -> Ranking:
    """Returns the checkpoints written to `out`, best first."""
    name, recipe = model_name(kind, lesson.settings), getattr(lesson.recipes, kind)
    networks, runs = starting_points(kind, name, recipe, lesson), []
    with workshop_for(out, name, lesson, recipe) as workshop:
        for number, network in enumerate(networks):
            runs.append(lesson.run(workshop / f"{number}.safetensors", recipe, lesson.minutes / len(networks)))
            if not runs[-1].checkpoint.exists():
                fit(network, objective(network, lesson, runs[-1])(network), runs[-1])
        return publish_best(kind, runs, lesson, out)


def starting_points(kind: str, name: str, recipe: Recipe, lesson: Lesson) -> list[Network]:
    torch.manual_seed(lesson.seed)
    if not lesson.fine_tune:
        return [build(kind, architecture, lesson.settings) for architecture in recipe.networks]
    network = KINDS[kind].load(lesson.models.best(KINDS[kind], name).path, lesson.models.device)
    if isinstance(network, Ffn):  # Training images are standardised by section.
        network.spec = network.spec.model_copy(update={"grey_levels": None})
    if isinstance(network, Ranker):
        network.spec = network.spec.model_copy(update={"shifts": (0, 0)})
    if isinstance(network, Semantic) and network.spec.classes != lesson.settings.classes.names:
        raise InputError(f"classes.names must be the semantic model's: {', '.join(network.spec.classes)}.")
    return [network]


def publish_best(kind: str, runs: list[TrainingRun], lesson: Lesson, out: Path) -> Ranking:
    """Without validation tissue, the latest checkpoints count as the best."""
    settings = lesson.settings
    latest_first = zip(*([run.checkpoint, *reversed(run.snapshots)] for run in runs), strict=True)
    paths = [path for path in itertools.chain(*latest_first) if path.exists()]
    ranking = SELECTIONS[kind](paths, lesson) if lesson.validation else [(path, "") for path in paths]
    most = {"ffn": max(settings.ffn.checkpoints, FFN_CHECKPOINTS_KEPT), "sense": settings.sense.checkpoints}.get(
        kind, 1
    )
    name = model_name(kind, settings)
    remove_runners_up(out, name)
    kept = []
    for rank, (path, score) in enumerate(ranking[:most], 1):
        kept.append((ranked_path(out, name, rank), score))
        with atomic_path(kept[-1][0]) as draft:
            shutil.copyfile(path, draft)
    return kept


def remove_runners_up(folder: Path, name: str) -> None:
    """An earlier run's must not join a new checkpoint's consensus or ensemble."""
    for path in list(itertools.takewhile(Path.exists, (ranked_path(folder, name, it) for it in itertools.count(2)))):
        path.unlink()
