"""What the parts of a benchmark work with. Each is made when a part first needs it, and shared."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pathfinder_app.config import Config, load_config
from pathfinder_app.project import Project
from pathfinder_engine.core.progress import Progress

if TYPE_CHECKING:
    from pathfinder_app.bench.running import Run

COPIES = 10


@dataclass
class Setting:
    scratch: Path
    project_folder: Path | None
    config_name: str
    device: str
    scale: float
    progress: Progress
    google: Path | None = None
    truth: str | None = None

    @cached_property
    def config(self) -> Config:
        return load_config(self.config_name)

    @property
    def options(self) -> tuple[str, ...]:
        """For a command that runs networks."""
        return "--config", self.config_name, "--device", self.device

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 1)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch), "work")

    @cached_property
    def project(self) -> Project:
        """It is only ever read."""
        from pathfinder_app.jobs.demo import demo_project

        return (
            Project(self.project_folder) if self.project_folder else demo_project(self.folder(), False, self.progress)
        )

    @cached_property
    def precomputed(self) -> Project:
        from pathfinder_app.storage.runs import latest_run_id

        return self.project if latest_run_id(self.project.database) else self.first_precompute[0]

    @cached_property
    def first_precompute(self) -> tuple[Project, "Run"]:
        return self.precompute(self.fresh())

    def fresh(self, copies: int = 1, raw: bool = False) -> Project:
        """The project's voxels, side by side with their mirror images, and nothing computed."""
        from pathfinder_app.bench.mirroring import mirrored_project

        return mirrored_project(self.project, self.folder(), copies, raw, self.progress)

    def precompute(self, project: Project, *options: str) -> tuple[Project, "Run"]:
        from pathfinder_app.bench.running import run_command

        run = run_command("precompute", project.folder, *self.options, *options, progress=self.progress)
        return Project(project.folder), run
