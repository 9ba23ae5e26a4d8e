"""Loads the models that tracing needs, and puts a tracer together from them."""

from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from pathfinder_app.config import Config
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.skeletons import Skeletons
from pathfinder_engine.core.volume import finest_needed
from pathfinder_engine.learning.device import choose_device
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.surveying import Surveyor
from pathfinder_engine.pipeline.workspace import Workspace
from probe_em.dasv.verifier import Dasv
from probe_em.hss.frontier import TipSearch
from probe_em.hss.search import SiteFinder, Tip, search_at
from probe_em.linkage import LinkageSearch
from probe_em.neurosam.adapter import Adapter
from probe_em.neurosam.segmenter import Sam2
from probe_em.neurosam.weights import load_sam2
from probe_em.tracer import Tracer
from probe_em.verdict import Verdict


class Tracers:
    """Both modes share one SAM 2. Each model is loaded when it is first needed, and outlasts a cut."""

    def __init__(self, config: Config, device: str) -> None:
        self._config, self._device = config, device
        self._dasv, self._surveyor = lru_cache(1)(self._dasv_on), lru_cache(1)(self._surveyor_on)

    def get(self, dataset: Dataset, training_free: bool = False) -> Tracer:
        settings, dasv, source = self._config.trace, self._dasv(dataset), self._segmenter[1]
        skeletons = Skeletons(dataset, self._config.skeletons)
        site_at = self._site_finder(dataset)
        if training_free or settings.training_free:
            return Tracer(skeletons, partial(TipSearch, skeletons, site_at, dasv), settings, source)
        surveyor = self._surveyor(dataset)
        return Tracer(
            skeletons, partial(LinkageSearch, surveyor, site_at, dasv), settings, f"{source} {surveyor.source}"
        )

    def prepare(self, dataset: Dataset, supervoxel: int | None) -> None:
        """Load the models and, where there has been no precompute, skeletonise a supervoxel that may be traced."""
        self.get(dataset).skeletons.of([] if supervoxel is None else [supervoxel])

    def verify(self, dataset: Dataset, source: int, target: int, point_nm: np.ndarray) -> Verdict:
        """DASV alone, on one merge."""
        return self._dasv(dataset).verify_merge(self._site_finder(dataset)(Tip(source, point_nm), {source}, ()), target)

    def _site_finder(self, dataset: Dataset) -> SiteFinder:
        return partial(search_at, self._dasv(dataset).sections.labels, dataset.volumes_nm3, self._config.trace.search)

    @cached_property
    def _models(self) -> Models:
        return Models(choose_device(self._device), self._config.models)

    @cached_property
    def _segmenter(self) -> tuple[Sam2, str]:
        """And the name of its model."""
        settings = self._config.trace
        adapter = self._models.best(Adapter, settings.adapter) if settings.adapter else None
        model = load_sam2(settings.model, settings.input_px, self._models.device)
        source = f"probe-em:{Path(settings.model).name}@{settings.input_px} {adapter.label if adapter else 'stock'}"
        return Sam2(model, adapter.network if adapter else None, settings.cached_crops), source

    def _surveyor_on(self, dataset: Dataset) -> Surveyor:
        settings, workspace = self._config.trace, Workspace(dataset, self._config, self._models)
        return Surveyor(workspace, settings.evidence.least_overlap, settings.search.smallest_volume_nm3)

    def _dasv_on(self, dataset: Dataset) -> Dasv:
        dataset.model_input.require_tissue()
        settings = self._config.trace
        grid = finest_needed(dataset.segmentation, Grid((settings.finest_pixel_nm,) * 3)).grid
        return Dasv(self._segmenter[0], dataset.standardised_image(grid), dataset.labels_on(grid), settings)
