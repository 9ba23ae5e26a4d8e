"""A precompute from the project's supervoxels, stage by stage."""

from pathfinder_app.bench.figures import Figure
from pathfinder_app.bench.setting import Setting


def measure(setting: Setting) -> list[Figure]:
    project, run = setting.first_precompute
    name = f"Precompute of {project.dataset.box.voxels:,} voxels"
    return [Figure(name, run.seconds, "s", megabytes=run.megabytes), *run.by_step("From supervoxels")]
