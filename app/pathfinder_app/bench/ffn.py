"""Segments the project's image with Google's FFN, in plain float32 and as fast as we run it, and with the default."""

import copy
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pathfinder_app.bench.figures import Figure
from pathfinder_app.bench.setting import Setting
from pathfinder_app.config import load_config
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.labels import count_overlaps
from pathfinder_engine.core.resample import resample_labels
from pathfinder_engine.core.sources import open_over
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.ffn.flood import Window, flood_window
from pathfinder_engine.ffn.google import import_checkpoint
from pathfinder_engine.ffn.model import Ffn
from pathfinder_engine.ffn.stepping import Job, run_together
from pathfinder_engine.learning.device import choose_device
from pathfinder_engine.metrics.scores import voxel_scores
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.segmenting import Segmenter
from pathfinder_engine.pipeline.windows import ffn_image
from pathfinder_engine.pipeline.workspace import Workspace

BASELINE = "Google's in float32"


class Segmented(NamedTuple):
    labels: np.ndarray
    seconds: float
    steps: int = 0


def measure(setting: Setting) -> list[Figure]:
    assert setting.google
    dataset, device = setting.fresh(raw=True).dataset, choose_device(setting.device)
    network = import_checkpoint(setting.google, dataset.grid.voxel_size_nm).to(device)
    setting.progress("FFN runs", 0, 3)
    plain = _flooded(network, dataset, float32=True)
    setting.progress("FFN runs", 1, 3)
    fast = _flooded(copy.deepcopy(network).for_inference(), dataset, float32=False)
    setting.progress("FFN runs", 2, 3)
    segmenter = Segmenter(Workspace(dataset, setting.config, Models(device, setting.config.models)))
    started = time.perf_counter()
    found = segmenter.run()
    default = Segmented(
        replace(resample_labels(found, dataset.grid), box=dataset.box).read(), time.perf_counter() - started
    )

    plain_ms, fast_ms = (1000 * it.seconds / it.steps for it in (plain, fast))
    plain_rate, rate = (dataset.box.voxels / it.seconds for it in (plain, default))
    figures = [
        Figure("Google's FFN, a step", fast_ms, "ms", fast.steps, baseline=plain_ms, baseline_name="plain float32"),
        Figure("Google's FFN, against plain float32", plain_ms / fast_ms, "x", at_least=2),
        Figure("Google's FFN, VI from plain float32", _scores(fast.labels, plain.labels)["vi"], "bits", at_most=0.1),
        Figure(
            "Google's FFN, voxels that only one labels", 100 * np.mean((fast.labels > 0) != (plain.labels > 0)), "%"
        ),
        Figure(
            "The default FFN, with its trunk and consensus",
            rate,
            "voxels/s",
            baseline=plain_rate,
            baseline_name=BASELINE,
        ),
        Figure(f"The default FFN, against {BASELINE}", rate / plain_rate, "x", at_least=20),
    ]
    if setting.truth:
        truth = open_over(setting.truth, None, dataset.grid, dataset.box).read(dataset.box)
        theirs, ours = (_scores(it.labels, truth) for it in (plain, default))
        for name, key, factor, unit in (("VI", "vi", 1, "bits"), ("omitted voxels", "omitted_voxels", 100, "%")):
            figures.append(
                Figure(
                    f"The default FFN, {name}",
                    factor * ours[key],
                    unit,
                    baseline=factor * theirs[key],
                    baseline_name=BASELINE,
                )
            )
    return figures


def _scores(labels: np.ndarray, reference: np.ndarray) -> dict[str, float]:
    found, wanted, voxels = count_overlaps(labels, reference)
    return voxel_scores(found[wanted > 0], wanted[wanted > 0], voxels[wanted > 0])


def _flooded(network: Ffn, dataset: Dataset, float32: bool) -> Segmented:
    """As Google's program would."""
    config, box, steps = load_config("google"), dataset.box, []
    window = Window(box, np.zeros(box.shape, np.uint32), np.ones(box.shape, bool))
    image, nothing = (
        ffn_image(dataset, network.spec),
        Volume.of_array(np.zeros((0, *box.shape), np.uint8), dataset.grid, box.start),
    )

    def counted() -> Job:
        for growths in flood_window(
            network, config.ffn.flood, image, nothing, window, config.segmentation.smallest_voxels
        ):
            steps.append(len(growths))
            yield growths

    started = time.perf_counter()
    run_together(network, [counted()], 1, float32)
    return Segmented(window.labels, time.perf_counter() - started, max(sum(steps), 1))
