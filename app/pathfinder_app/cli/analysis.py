"""The command that runs the pipeline on a project."""

import shutil
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pathfinder_app.cli import options
from pathfinder_app.cli.terminal import shown_progress
from pathfinder_app.names import Device
from pathfinder_engine.core.errors import InputError

if TYPE_CHECKING:
    from pathfinder_engine.pipeline.estimating import Estimate


def precompute(
    project: options.ProjectArgument,
    config: options.ConfigOption = "default",
    device: options.DeviceOption = Device.AUTO,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes. [default: one for each core and 2 GB]")] = None,
    workers_per_gpu: Annotated[int, typer.Option(min=1, max=16, help="Processes that feed each GPU.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on Dask: an address or a .json scheduler file.")
    ] = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Only predict time and disk, from sample blocks.")
    ] = False,
    models: options.ModelsOption = None,
    classes: Annotated[
        str | None, typer.Option(metavar="model|SOURCE|TABLE", help="The semantic model, a class volume or a .csv.")
    ] = None,
    no_models: Annotated[bool, typer.Option("--no-models", help="Only meshes, skeletons and split suspects.")] = False,
) -> None:
    """Segment the image if need be, find candidate merges and mergers, and make the automatic result."""
    from pathfinder_engine.core.precedence import run_as_batch

    if scheduler and (workers or workers_per_gpu > 1):
        raise InputError("With --scheduler, the workers are Dask's; leave out --workers and --workers-per-gpu.")
    if estimate and no_models:
        raise InputError("--estimate predicts a whole precompute; leave out --no-models.")
    run_as_batch()

    opened, settings = options.opened_with_models(project, config, models, classes)
    with shown_progress() as progress:
        from pathfinder_app.jobs.precompute import estimate_precompute, precompute, precompute_shapes, usual_scheduler
        from pathfinder_engine.pipeline.staffing import Staffing

        staffing = Staffing(device, workers, workers_per_gpu, scheduler or (None if workers else usual_scheduler()))
        if estimate:
            typer.echo(_worded(estimate_precompute(opened, settings, staffing, progress), opened.folder))
            return
        if no_models:
            precompute_shapes(opened, settings, staffing, progress)
            typer.echo("Made the meshes and skeletons. The suspects and all the tools are ready.")
            return
        result = precompute(opened, settings, staffing, progress, typer.echo)
    kinds, supervoxels = Counter(proposal.kind.value for proposal in result.proposals), opened.manifest.supervoxels
    typer.echo(f"Found {kinds['merge']:,} candidate merges and flagged {kinds['merger']:,} possible mergers.")
    typer.echo(f"The automatic result joins {supervoxels:,} supervoxels into {supervoxels - len(result.auto_links):,}.")


def _worded(it: "Estimate", folder: Path) -> str:
    from rich.filesize import decimal

    def duration(seconds: float) -> str:
        units = (("days", 86_400), ("hours", 3600), ("minutes", 60))
        return next(
            (f"{seconds / size:,.1f} {name}" for name, size in units if seconds >= 2 * size), f"{seconds:.0f} s"
        )

    quickest, slowest = map(duration, it.seconds_range)
    return (
        f"Sampled   {100 * it.sampled_share:.3g}% of the volume\n"
        f"Workers   {it.workers:,}\n"
        f"Time      {duration(it.seconds)}; the samples range from {quickest} to {slowest}\n"
        f"Work      {duration(it.worker_seconds)} of one worker\n"
        f"Disk      {decimal(int(it.disk_bytes))} more; {decimal(shutil.disk_usage(folder).free)} is free\n"
        f"Database  {decimal(int(it.database_bytes))}, for {it.proposals:,.0f} proposals"
    )
