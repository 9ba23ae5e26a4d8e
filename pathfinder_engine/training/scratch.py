"""Runs pipeline stages on training tissue, in a dataset that lasts only as long as it is needed."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.importing import import_dataset
from pathfinder_engine.core.settings import PipelineSettings
from pathfinder_engine.core.table import Table, take
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.fragments import is_known
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.workspace import Verifier, Workspace


@contextmanager
def scratch_workspace(
    image: np.ndarray,
    fragments: np.ndarray,
    grid: Grid,
    settings: PipelineSettings,
    models: Models,
    verifier: Verifier | None = None,
) -> Iterator[Workspace]:
    """Training tissue has no classes, and no grey levels by which to find dust."""
    changes = {
        "classes": settings.classes.model_copy(update={"source": None}),
        "dust": settings.dust.model_copy(update={"enabled": False}),
    }
    with tempfile.TemporaryDirectory() as folder:
        dataset = import_dataset(Path(folder), Volume.of_array(image, grid), Volume.of_array(fragments, grid))
        yield Workspace(dataset, settings.model_copy(update=changes), models, verifier=verifier)


def judged(pairs: Table, neuron_of: np.ndarray) -> Table:
    """The pairs of which the truth is known, and whether each `is_true`."""
    first, second = neuron_of[pairs["a"]], neuron_of[pairs["b"]]
    return take(pairs | {"is_true": first == second}, is_known(first, second))
