"""The commands that run no pipeline, on the project and on ten times its volume."""

import statistics
import sys

from pathfinder_app.bench.figures import Figure
from pathfinder_app.bench.running import run_command
from pathfinder_app.bench.setting import COPIES, Setting

REPEATS = 5


def measure(setting: Setting) -> list[Figure]:
    repeats, small = setting.scaled(REPEATS), setting.precomputed.folder
    bare_s = statistics.median(run_command("-c", "", program=(sys.executable,)).seconds for _ in range(repeats))

    def light(name: str, *arguments: object) -> Figure:
        seconds = statistics.median(run_command(*arguments).seconds for _ in range(repeats))
        return Figure(name, seconds, "s", repeats, 0.5, baseline=bare_s, baseline_name="Python alone")

    def heavy(name: str, *arguments: object) -> Figure:
        run = run_command(*arguments, progress=setting.progress)
        return Figure(name, run.seconds, "s", megabytes=run.megabytes)

    figures = [light("--help", "--help")]
    sizes = {"": small} | {
        f", {it} times the volume": setting.fresh(it).folder for it in {setting.scaled(COPIES)} - {1}
    }
    for size, folder in sizes.items():
        out = setting.folder()
        image, labels = out.with_name("image.zarr"), out.with_name("labels.zarr")
        figures += [
            light(f"info{size}", "info", folder),
            heavy(f"export image{size}", "export", folder, "image", image),
            heavy(f"export labels{size}", "export", folder, "labels", labels),
            heavy(f"export mapping{size}", "export", folder, "mapping", out.with_name("mapping.csv")),
            heavy(f"init{size}", "init", out, "--image", image, "--segmentation", labels),
            heavy(f"backup{size}", "backup", folder, out.with_name("backup.tar")),
        ]
    out = setting.folder()
    return [*figures, heavy("export candidates", "export", small, "candidates", out.with_name("candidates.csv"))]
