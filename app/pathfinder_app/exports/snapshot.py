"""The neurons of one state or version, and what every export says of where they came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

import numpy as np

from pathfinder_app.api.team import now
from pathfinder_app.config import Config
from pathfinder_app.names import State
from pathfinder_app.project import Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.queues import Queues
from pathfinder_app.review.states import ledger_at, neurons_of, stored_queues
from pathfinder_app.storage.runs import latest_source
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.graph import SegmentGraph


@dataclass(frozen=True)
class Snapshot:
    project: Project
    config: Config
    state: State = State.PROOFREAD
    version: str | None = None
    chosen: tuple[int, ...] = ()  # Any supervoxels of the wanted neurons. Without any, all are wanted.

    @cached_property
    def log(self) -> Ledger:
        """Read once, so that an export shows one moment of a project that people are editing."""
        return ledger_at(self.project, self.version)

    @cached_property
    def ledger(self) -> Ledger:
        """The edits that count in this state."""
        return self.log if self.state is State.PROOFREAD else Ledger()

    @cached_property
    def dataset(self) -> Dataset:
        return self.ledger.dataset(self.project.dataset)

    @cached_property
    def graph(self) -> SegmentGraph:
        return neurons_of(self.project, self.state)[1] if self.state is State.AUTO else self.ledger.graph

    @cached_property
    def queues(self) -> Queues:
        return stored_queues(self.project, self.ledger)

    @cached_property
    def neuron_ids(self) -> list[int]:
        chosen = self.dataset.index.rows([self.ledger.cuts.today(it) for it in self.chosen]) if self.chosen else ...
        return list(np.unique(self.graph.neurons_of(self.dataset.index.ids[chosen])).tolist())

    def neurons(self) -> Iterator[tuple[int, list[int]]]:
        return ((neuron, sorted(self.graph.members(neuron))) for neuron in self.neuron_ids)

    def provenance(self) -> dict[str, object]:
        return {
            "pathfinder": version("pathfinder-proofreader"),
            "exported": now(),
            "project": self.project.name,
            "state": self.state,
            "version": self.version,
            "last_edit": self.log.revision if self.state is State.PROOFREAD else None,
            "models_and_config": latest_source(self.project.database),
            "shapes": {name: getattr(self.config, name).model_dump() for name in ("skeletons", "meshes")},
            **{name: value for name, value in self.project.facts().items() if name.endswith("_xyz")},
        }
