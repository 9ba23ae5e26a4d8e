"""Runs the pipeline on a project and stores what it proposes. Decisions are never touched."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from pathfinder_app.config import Config
from pathfinder_app.jobs.cleanup import prune_cache_on_success
from pathfinder_app.jobs.verifying import verifier_for
from pathfinder_app.project import Project
from pathfinder_app.storage.runs import delete_runs, has_user_records, save_morphology, save_run
from pathfinder_engine.core.blocks import fingerprint
from pathfinder_engine.core.classes import is_table
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.importing import import_supervoxels, publish
from pathfinder_engine.core.model_input import ModelInput
from pathfinder_engine.core.progress import Progress, silent
from pathfinder_engine.core.sources.locations import absolute_source, local_path
from pathfinder_engine.learning.device import CPU
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.estimating import Estimate, estimate
from pathfinder_engine.pipeline.reconstruction import Reconstruction, checkpoints_used, making_meshes, reconstruct
from pathfinder_engine.pipeline.segmenting import Segmenter
from pathfinder_engine.pipeline.sensing import measure_morphology
from pathfinder_engine.pipeline.staffing import Staffing
from pathfinder_engine.pipeline.workspace import Workspace

SUPERVOXELS_KEPT = (
    "The supervoxels were kept, because decisions, traces, assignments, audits, versions or imported proposals refer "
    "to them. To segment with these settings, create a new project."
)
PADDING_FOUND = "The image is padded; the models read only the imaged region."
CONTRAST_INVERTED = "The image has bright membranes; the models read it with inverted contrast."


def usual_scheduler() -> str | None:
    """A deployment names it once, for commands and for the page's jobs."""
    return os.environ.get("PATHFINDER_SCHEDULER") or None


def precompute(
    project: Project,
    config: Config,
    staffing: Staffing,
    progress: Progress = silent,
    notify: Callable[[str], None] = lambda message: None,
) -> Reconstruction:
    database = project.database
    with (
        project.exclusively("precompute"),
        prune_cache_on_success(project),
        staffed_workspace(project, config, staffing, progress) as workspace,
    ):
        checkpoints_used(workspace)
        _inspect_image(project.dataset.model_input, progress, notify)
        if project.description.segmentation_source is None and not _segment(project, workspace):
            notify(SUPERVOXELS_KEPT)
        result = reconstruct(replace(workspace, dataset=project.dataset))
        save_run(database, project.dataset, result.source, result.proposals, result.auto_links, result.morphology)
    return result


def precompute_shapes(project: Project, config: Config, staffing: Staffing, progress: Progress) -> None:
    """Meshes, skeletons and so the split suspects, for tissue that no model suits. Earlier proposals are kept."""
    project.dataset.require_segmentation()
    on_cpus = replace(staffing, device="cpu")
    with (
        project.exclusively("precompute"),
        prune_cache_on_success(project),
        staffed_workspace(project, config, on_cpus, progress) as workspace,
    ):
        with making_meshes(workspace):
            morphology = measure_morphology(workspace)
        source = f"no-models config:{fingerprint(config.skeletons)[:8]}"
        save_morphology(project.database, project.dataset, source, morphology)


def estimate_precompute(project: Project, config: Config, staffing: Staffing, progress: Progress) -> Estimate:
    with staffed_workspace(project, config, staffing, progress) as workspace:
        return estimate(workspace, segments=project.description.segmentation_source is None)


@contextmanager
def staffed_workspace(project: Project, config: Config, staffing: Staffing, progress: Progress) -> Iterator[Workspace]:
    models = Models(CPU, config.models and config.models.resolve())  # Workers may stand in another directory.
    if (source := config.classes.source) and source != "model" and local_path(source):
        config = config.model_copy(
            update={"classes": config.classes.model_copy(update={"source": absolute_source(source)})}
        )
    with staffing.hired(project.dataset.folder, progress) as staff:
        yield Workspace(project.dataset, config, models, progress, staff, verifier_for(config, models))


def _inspect_image(model_input: ModelInput, progress: Progress, notify: Callable[[str], None]) -> None:
    """Refuse a constant image, and measure any other once, before the workers read it."""
    progress("Inspecting the image", 0, 1)
    model_input.cache_measurements()
    progress("Inspecting the image", 1, 1)
    if model_input.is_padded:
        notify(PADDING_FOUND)
    if model_input.is_inverted:
        notify(CONTRAST_INVERTED)


def _segment(project: Project, workspace: Workspace) -> bool:
    """Bring the supervoxels up to date with the settings, unless people have worked on the present ones."""
    segmenter = Segmenter(workspace)
    if segmenter.key == project.manifest.segmented_by:
        return True
    if _is_segmentation_in_use(project):
        return False
    if is_table(workspace.settings.classes.source or ""):
        raise InputError("A class table names supervoxels, and these settings make new ones; give a class volume.")
    with _unserved(project):
        if _is_segmentation_in_use(project):  # A record was added just before the server stopped.
            return False
        manifest = import_supervoxels(project.dataset, segmenter.run(), segmenter.key, workspace.progress)
        if _is_segmentation_in_use(project):  # `pathfinder trace` and the imports run without the server.
            return False
        delete_runs(project.database)
        publish(project.dataset.folder, manifest)
    project.reload()
    return True


def _is_segmentation_in_use(project: Project) -> bool:
    return bool(project.manifest.supervoxels) and has_user_records(project.database)


@contextmanager
def _unserved(project: Project) -> Iterator[None]:
    """Nobody can decide on supervoxels that are being replaced. An image alone may be viewed meanwhile."""
    if not project.manifest.supervoxels:
        yield
        return
    with project.exclusively("serve", "These settings replace the supervoxels; stop `pathfinder serve` first."):
        yield
