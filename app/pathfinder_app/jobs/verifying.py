"""Lends Probe-EM's verifier to the pipeline, which cannot import it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import torch

from pathfinder_app.config import Config
from pathfinder_engine.core.blocks import fingerprint
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.models import Models

if TYPE_CHECKING:
    from pathfinder_app.jobs.tracer_loading import Tracers


@dataclass(frozen=True)
class DasvVerifier:
    config_json: str
    device: torch.device
    label: str

    def score(self, dataset: Dataset, source: int, target: int, point_nm: np.ndarray) -> float:
        verdict = _loaded_once(self).verify(dataset, source, target, point_nm)
        return verdict.score if verdict.evidence else np.nan


def verifier_for(config: Config, models: Models) -> DasvVerifier | None:
    if not (config.verification.enabled and config.ranking.enabled):
        return None
    from probe_em.neurosam.adapter import Adapter

    adapter = config.trace.adapter and models.best(Adapter, config.trace.adapter).digest
    config_json = config.model_copy(update={"models": models.folder}).model_dump_json()
    return DasvVerifier(config_json, models.device, f"dasv:{fingerprint(config.trace, adapter)[:8]}")


@lru_cache(maxsize=1)
def _loaded_once(verifier: DasvVerifier) -> "Tracers":
    from pathfinder_app.jobs.tracer_loading import Tracers  # `transformers` is slow to import.

    return Tracers(Config.model_validate_json(verifier.config_json), verifier.device.type)
