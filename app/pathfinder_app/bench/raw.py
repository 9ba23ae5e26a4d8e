"""A precompute from the project's image alone, stage by stage. A GPU is fed by one worker, and then by several."""

from pathfinder_app.bench.figures import Figure
from pathfinder_app.bench.setting import COPIES, Setting
from pathfinder_engine.learning.device import CPU, choose_device

SEVERAL_WORKERS = 4


def measure(setting: Setting) -> list[Figure]:
    on_gpu, figures = choose_device(setting.device) != CPU, []
    for workers in (1, SEVERAL_WORKERS) if on_gpu else (1,):
        fresh = setting.fresh(setting.scaled(COPIES) if on_gpu else 1, raw=True)
        project, run = setting.precompute(fresh, "--workers-per-gpu", str(workers))
        title = f"From raw EM{f', {workers} for each GPU' * on_gpu}"
        rate, target = project.dataset.box.voxels / run.seconds, 2_000_000 if on_gpu else None
        figures += [
            Figure(title, run.seconds, "s", megabytes=run.megabytes),
            Figure(f"{title}, end to end", rate, "voxels/s", at_least=target),
            *run.by_step(title),
        ]
    return figures
