"""What the page asks for when a neuron is opened, one request at a time, beside a request that does nothing."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import httpx
import numpy as np

from pathfinder_app.bench.figures import Figure, timed
from pathfinder_app.bench.serving import served
from pathfinder_app.bench.setting import Setting
from pathfinder_app.bench.tracing import random_seeds
from pathfinder_app.storage.copying import copy_project
from pathfinder_engine.core.geometry import Box

REQUESTS = 100


def measure(setting: Setting) -> list[Figure]:
    project, times_ms = copy_project(setting.precomputed, setting.folder()), defaultdict[str, list[float]](list)
    dataset, level = project.dataset, project.manifest.levels[0]
    with served(project.folder) as (link, _), httpx.Client(follow_redirects=True, trust_env=False, timeout=600) as http:
        base = http.get(link).raise_for_status().url

        def get(name: str, path: str) -> Any:
            with timed(times_ms[name]):
                return http.get(base.join(path)).raise_for_status()

        data = f"data/{project.manifest.version}"
        for supervoxel in random_seeds(dataset, setting.scaled(REQUESTS)):
            get("", "healthz")
            overlay = get("A page of the queue", "api/queues/merges?limit=40").json()["progress"]["segmentation"]
            neuron = get("A neuron", f"api/supervoxels/{supervoxel}").json()["neuron"]
            get("Its mesh", f"{data}/meshes/{neuron['mesh_id']}.mesh")
            chunk = next(
                level.box.tiles(
                    level.chunk_shape, Box.of_shape((1, 1, 1), dataset.index.anchor[dataset.index.row(supervoxel)])
                )
            )
            name = "_".join(f"{low}-{high}" for low, high in zip(chunk.start[::-1], chunk.stop[::-1], strict=True))
            get("A chunk of the image", f"{data}/image/0/{name}")
            get("A chunk of the supervoxels", f"{data}/{overlay}/0/{name}")
    idle_ms = times_ms.pop("")
    return [
        replace(
            Figure.percentile(name, own, rank), baseline=float(np.percentile(idle_ms, rank)), baseline_name="healthz"
        )
        for name, own in times_ms.items()
        for rank in (50, 95)[: len(own)]
    ]
