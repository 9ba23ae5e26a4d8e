"""Meshes and skeletons: ours by tile, in parallel and then from the cache, beside one call of each library."""

import time
from collections.abc import Callable
from functools import partial

from pathfinder_app.bench.figures import Figure
from pathfinder_app.bench.setting import Setting
from pathfinder_app.jobs.precompute import staffed_workspace
from pathfinder_engine.core.meshes import Meshes, mesh_tile
from pathfinder_engine.core.skeletons import Skeletons, skeletonise_tile
from pathfinder_engine.pipeline.staffing import Staffing


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(setting: Setting) -> list[Figure]:
    project, config, figures = setting.fresh(), setting.config, []
    kinds = {
        "Meshes": (Meshes(project.dataset, config.meshes), partial(mesh_tile, config.meshes)),
        "Skeletons": (Skeletons(project.dataset, config.skeletons), partial(skeletonise_tile, config.skeletons)),
    }
    with staffed_workspace(project, config, Staffing("cpu"), setting.progress) as workspace:
        for name, (shapes, make) in kinds.items():
            whole_s = _seconds(partial(make, shapes.labels, shapes.labels.box, None))
            ours_s = _seconds(partial(workspace.fill, shapes.store, shapes.compute_tile, name))
            figures += [
                Figure(name, ours_s, "s", baseline=whole_s, baseline_name="the whole volume in one call"),
                Figure(
                    f"{name}, from the cache", _seconds(partial(shapes.pieces, project.dataset.index.ids.tolist())), "s"
                ),
            ]
    return figures
