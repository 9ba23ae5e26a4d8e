"""Plays a proofreader through the real queue of merges and the real edit log, on a scratch copy of a project."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pathfinder_app.config import Config
from pathfinder_app.names import Decision, Queue, Risk, State
from pathfinder_app.project import DATABASE_FILE, PROJECT_FILE, VOLUMES_FOLDER, Project
from pathfinder_app.review.deciding import decide
from pathfinder_app.review.desk import Desk
from pathfinder_app.review.filters import EVERYTHING
from pathfinder_app.review.states import neurons_of
from pathfinder_app.review.workbench import Request, Workbench
from pathfinder_app.storage import tables
from pathfinder_app.storage.copying import copy_database
from pathfinder_app.storage.database import open_database
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.files import atomic_path
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.proposal import Proposal
from pathfinder_engine.metrics.plot import check_plot_path, plot_review
from pathfinder_engine.metrics.reference import Comparison, Protocol, read_reference
from pathfinder_engine.metrics.review import Oracle, calibration_error

PLOT_FILE = "simulation.png"
AUTHOR = "simulated"
SCORED_EVERY = 50
CALIBRATED_OVER = 2000

Order = Callable[[Workbench], Iterator[Proposal]]


@dataclass(frozen=True)
class Player:
    decisions: int
    error_rate: float  # The share of answers that are turned round.
    seed: int


def simulate(
    project: Project,
    truth: str,
    protocol: Protocol,
    player: Player,
    config: Config,
    plot: Path | None,
    progress: Progress,
    keep: Path | None = None,
) -> dict[str, Any]:
    """The project's own decisions are neither used nor changed. `keep` becomes a copy with the queue's answers."""
    if keep and (keep.exists() or keep.resolve().is_relative_to(project.folder)):
        raise InputError(f"{keep} exists or lies in the project; --keep needs a new folder.")
    check_plot_path(plot := plot or project.folder / PLOT_FILE)
    dataset, automatic = neurons_of(project, State.AUTO)
    comparison = read_reference(truth, dataset, protocol, config, progress).compare(dataset.segmentation[0], progress)
    oracle = Oracle(comparison)
    graphs = {"base": SegmentGraph(), "auto": automatic, "oracle": oracle.graph()}
    levels = {name: comparison.skeleton_score(graph)["nerl"] for name, graph in graphs.items()}
    shuffler = np.random.default_rng(player.seed)
    orders: dict[str, Order] = {
        "queue": _as_handed_out,
        "exported list": lambda workbench: _unsettled(list(workbench.queues.forecast()), workbench),
        "by probability": partial(_sorted_by, lambda item: -(item.probability or 0)),
        "at random": partial(_sorted_by, lambda _: shuffler.random()),
    }
    runs = {}
    for name, order in orders.items():
        with _without_decisions(project) as copy:
            workbench = Workbench(copy, config)
            runs[name] = _play(
                workbench, order(workbench), comparison, oracle, player, partial(progress, f"Answering {name}")
            )
            if keep and order is _as_handed_out:
                with atomic_path(keep) as draft:
                    shutil.copytree(project.folder / VOLUMES_FOLDER, draft / VOLUMES_FOLDER)
                    shutil.copy(project.folder / PROJECT_FILE, draft)
                    copy_database(copy, draft / DATABASE_FILE)
    plot_review({name: run["curve"] for name, run in runs.items()}, levels, project.name, plot)
    return {"error_rate": player.error_rate, "nerl": levels, "orders": runs, "plot": str(plot)}


def _as_handed_out(workbench: Workbench) -> Iterator[Proposal]:
    return iter(partial(Desk(workbench).hand_out, Queue.MERGES, EVERYTHING, AUTHOR, ()), None)


def _sorted_by(key: Callable[[Proposal], float], workbench: Workbench) -> Iterator[Proposal]:
    return _unsettled(sorted(workbench.queues.merges.matching(EVERYTHING), key=key), workbench)


def _unsettled(items: list[Proposal], workbench: Workbench) -> Iterator[Proposal]:
    return (item for item in items if not workbench.queues.is_settled(item))


def _play(
    workbench: Workbench,
    items: Iterator[Proposal],
    comparison: Comparison,
    oracle: Oracle,
    player: Player,
    progress: Callable[[float, float], None],
) -> dict[str, Any]:
    rng, graph = np.random.default_rng(player.seed), workbench.ledger.graph
    probabilities: list[float] = []
    are_true: list[bool] = []
    curve = {0: {"nerl": comparison.skeleton_score(graph)["nerl"], "true": 0.0}}

    def score() -> None:
        curve[len(are_true)] = {"nerl": comparison.skeleton_score(graph)["nerl"], "true": float(np.mean(are_true))}
        progress(len(are_true), player.decisions)

    for done, item in zip(range(1, player.decisions + 1), items, strict=False):
        probabilities.append(item.probability or 0)
        are_true.append(oracle.is_true(*item.supervoxels))
        decision = Decision.ACCEPT if are_true[-1] != (rng.random() < player.error_rate) else Decision.REJECT
        request = Request(AUTHOR, acknowledged=frozenset({Risk.TWO_SOMAS, Risk.SHAPE}))
        workbench.commit(request, partial(decide, item, decision, None))
        if done % SCORED_EVERY == 0:
            score()
    if not are_true:
        raise InputError("The project has no candidate merges to answer.")
    score()
    first = (np.array(values[:CALIBRATED_OVER]) for values in (probabilities, are_true))
    return {"curve": curve, "calibration_error": calibration_error(*first)}


@contextmanager
def _without_decisions(project: Project) -> Iterator[Project]:
    """It shares the project's volumes, to which answers on merges write nothing."""
    with TemporaryDirectory(prefix="pathfinder-") as scratch:
        copy_database(project, database_path := Path(scratch, DATABASE_FILE))
        copy = Project(project.folder)
        copy.database = open_database(database_path)
        with copy.database.begin() as connection:
            for table in (tables.edits, tables.assignments):
                connection.execute(table.delete())
        yield copy
        copy.database.dispose()
