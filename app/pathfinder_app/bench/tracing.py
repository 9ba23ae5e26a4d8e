"""How soon a trace's first verdict comes, with the models loaded."""

import time

import numpy as np

from pathfinder_app.bench.figures import Figure, timed
from pathfinder_app.bench.serving import served
from pathfinder_app.bench.setting import Setting
from pathfinder_app.client import Client
from pathfinder_app.names import TraceState
from pathfinder_app.storage.copying import copy_project
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError

SEEDS = 30
SMALLEST_NM3 = 1e7  # People click on something that they can see.
POLL_S, PAUSE_S = 0.05, 2.0


def random_seeds(dataset: Dataset, count: int) -> list[int]:
    ids = dataset.index.ids
    return list(np.random.default_rng(0).choice(ids[dataset.volumes_nm3(ids) >= SMALLEST_NM3], count).tolist())


def measure(setting: Setting) -> list[Figure]:
    project, progress = copy_project(setting.precomputed, setting.folder()), setting.progress
    seeds = random_seeds(project.dataset, 1 + setting.scaled(SEEDS))
    times_ms: dict[bool, list[float]] = {False: [], True: []}
    with served(project.folder, *setting.options) as (link, _), Client(link) as client:
        for training_free, own in times_ms.items():
            for done, seed in enumerate(seeds, 1):
                with timed(own):
                    trace = client.start_trace(seed, training_free=training_free)
                    while not trace.verified and trace.state in (TraceState.LOADING, TraceState.RUNNING):
                        time.sleep(POLL_S)
                        trace = client.trace(trace.trace_id)
                if trace.state is TraceState.FAILED:
                    raise InputError(trace.message)
                client.cancel_trace(trace.trace_id)
                time.sleep(PAUSE_S)  # For the step that was under way.
                progress(f"Tracing{', training-free' * training_free}", done, len(seeds))
    return [
        Figure("The first verdict, with the models to load", times_ms[False][0], "ms"),
        Figure.percentile("The first verdict", times_ms[False][1:], 50, 2000),
        Figure.percentile("The first verdict", times_ms[False][1:], 95),
        Figure.percentile("The first verdict, training-free", times_ms[True][1:], 50, 2000),
        Figure.percentile("The first verdict, training-free", times_ms[True][1:], 95),
    ]
