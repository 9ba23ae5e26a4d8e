"""What a network is to learn from, and with what."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import psutil

from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.progress import Progress, silent
from pathfinder_engine.core.settings import Optimisation, PipelineSettings, TrainingSettings
from pathfinder_engine.core.swc import Tracing
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.loading import get_worker_count
from pathfinder_engine.learning.loop import TrainingRun
from pathfinder_engine.learning.tissue import Tissue, tissues_on_grid
from pathfinder_engine.learning.trunk import Trunk
from pathfinder_engine.learning.views import View, degraded_views
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.workspace import Verifier

# One more view of the data for each this many minutes, so that a short run starts soon.
MINUTES_PER_VIEW = 4
MOST_VIEWS = 6
# A GPU would memorize so few views. It gets more, as far as the host's memory allows.
GPU_VIEWS_PER_MINUTE = 2
VIEW_BYTES_PER_VOXEL, VIEW_MEMORY_FRACTION = 32, 0.25
FINE_TUNING_RATE_SHARE = 0.5

LabelledVolume = tuple[Volume, Volume]


@dataclass(frozen=True)
class Lesson:
    volumes: list[LabelledVolume]  # For the semantic model, the labels are classes.
    data_names: tuple[str, ...]
    settings: PipelineSettings
    recipes: TrainingSettings
    models: Models
    minutes: float
    seed: int = 0
    validation: LabelledVolume | None = None
    morphologies: list[list[Tracing]] = field(default_factory=list)
    fine_tune: bool = False  # Start from the checkpoint in use, and not from fresh weights.
    progress: Progress = silent
    verifier: Verifier | None = None
    are_partial: bool = False  # The labels are numbered as a `Tissue` has them, and may leave some of it open.
    supervoxels: dict[int, Volume] = field(default_factory=dict)  # For some of the volumes, by their place.

    @property
    def trunk(self) -> Trunk:
        return self.models.best(Trunk).network

    def run(self, checkpoint: Path, recipe: Optimisation, minutes: float) -> TrainingRun:
        if self.fine_tune:
            recipe = recipe.model_copy(update={"learning_rate": recipe.learning_rate * FINE_TUNING_RATE_SHARE})
        return TrainingRun(checkpoint, recipe, minutes, self.models.device, self.data_names, self.seed, self.progress)

    def tissues(self, grid: Grid, are_classes: bool = False) -> list[Tissue]:
        tissues = []
        for number, (image, labels) in enumerate(self.volumes):
            own = tissues_on_grid(image, labels, grid, are_classes, self.are_partial)
            if given := self.supervoxels.get(number):
                turned = tissues_on_grid(image, given, grid, are_partial=True)
                own = [replace(it, supervoxels=other.labels) for it, other in zip(own, turned, strict=True)]
            tissues += own
        return tissues

    def views(self, grid: Grid, reads_trunk: bool, rng: np.random.Generator) -> Iterator[View]:
        tissues, device = self.tissues(grid), self.models.device
        count = min(1 + int(self.minutes // MINUTES_PER_VIEW), MOST_VIEWS)
        if device.type == "cuda":
            view_bytes = VIEW_BYTES_PER_VOXEL * sum(tissue.labels.size for tissue in tissues)
            max_count = VIEW_MEMORY_FRACTION * psutil.virtual_memory().available / view_bytes
            count = max(count, int(min(GPU_VIEWS_PER_MINUTE * self.minutes, max_count)))
        trunk = self.models.trunk_on(grid).network if reads_trunk else None
        return degraded_views(tissues, trunk, count, rng, self.progress, get_worker_count(device))
