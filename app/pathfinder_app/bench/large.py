"""How the time, memory and disk of a precompute, and of the server after it, grow with the volume."""

import time

import psutil

from pathfinder_app.bench.figures import Figure
from pathfinder_app.bench.running import Run
from pathfinder_app.bench.serving import served
from pathfinder_app.bench.setting import COPIES, Setting
from pathfinder_app.client import Client
from pathfinder_app.project import Project
from pathfinder_engine.core.files import bytes_in


def measure(setting: Setting) -> list[Figure]:
    copies, (first, small) = setting.scaled(COPIES), setting.first_precompute
    project, large = setting.precompute(setting.fresh(copies))
    title, once = f"{copies} times the volume", _costs(first, small)
    return [
        Figure(f"{title}: its time against once", large.seconds / small.seconds, "x", at_most=round(1.1 * copies, 1)),
        Figure(f"{title}: its memory against once", large.megabytes / small.megabytes, "x", at_most=1.5),
        *(
            Figure(f"{title}: {name}", value, unit, baseline=once[name, unit], baseline_name="once")
            for (name, unit), value in _costs(project, large).items()
        ),
        *large.by_step(title),
    ]


def _costs(project: Project, run: Run) -> dict[tuple[str, str], float]:
    folders = project.dataset.cache, project.dataset.folder, project.folder
    cache, volumes, everything = (bytes_in(folder) / 1e6 for folder in folders)
    started = time.perf_counter()
    with served(project.folder) as (link, server), Client(link) as client:
        client.take_next()
        return {
            ("precompute", "s"): run.seconds,
            ("all its processes", "MB"): run.megabytes,
            ("the one that directs", "MB"): run.own_megabytes,
            ("the server, to its first item", "s"): time.perf_counter() - started,
            ("the server", "MB"): psutil.Process(server.pid).memory_info().rss / 1e6,
            ("image and supervoxels", "MB"): volumes - cache,
            ("cache", "MB"): cache,
            ("database", "MB"): everything - volumes,
        }
