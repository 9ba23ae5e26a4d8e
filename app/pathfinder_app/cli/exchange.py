"""Commands that take tables into a project, and results out of it."""

from pathlib import Path
from typing import Annotated

import typer

from pathfinder_app.cli import options
from pathfinder_app.cli.terminal import shown_progress
from pathfinder_app.names import DEFAULT_SITE_URL, Export, Landmark, State

TableArgument = Annotated[str, typer.Argument(help="A CSV, Parquet or Feather file.")]


def export(
    project: options.ProjectArgument,
    what: Annotated[Export, typer.Argument(case_sensitive=False)],
    out: Annotated[Path, typer.Argument(help=".csv or .parquet; .npy, .h5, .zarr or .tif; .nml; or a folder.")],
    state: Annotated[State, typer.Option(case_sensitive=False, help="Which neurons to write.")] = State.PROOFREAD,
    version: Annotated[str | None, typer.Option(metavar="NAME", help="A named version, in place of today.")] = None,
    neuron: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this one's shape; repeat for more.")
    ] = None,
    url: Annotated[str, typer.Option(help="For `neuroglancer`: where the folder will be served.")] = DEFAULT_SITE_URL,
    config: options.ConfigOption = "default",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT if it exists.")] = False,
) -> None:
    """Write a table, a volume, skeletons, meshes or a static Neuroglancer site."""
    from pathfinder_app.exports.export import export
    from pathfinder_app.exports.snapshot import Snapshot
    from pathfinder_engine.core.labels import parse_id

    snapshot = Snapshot(
        *options.opened_with_models(project, config, None), state, version, tuple(map(parse_id, neuron or ()))
    )
    with shown_progress("Nothing was written.") as progress:
        written = export(snapshot, what, out, overwrite, progress, url)
    typer.echo(f"Wrote {written} to {out}.")


def import_agglomeration(
    project: options.ProjectArgument,
    table: Annotated[str, typer.Argument(help="A table, or a mapping from funlib, webKnossos or Neuroglancer.")],
    min_probability: Annotated[
        float | None, typer.Option(min=0, max=1, help="Of scored candidates, merge those at or above this.")
    ] = None,
) -> None:
    """Join supervoxels as a mapping or a list of edges says, in one edit that can be undone."""
    from pathfinder_app.jobs.importing import import_agglomeration

    with shown_progress("Nothing was changed.") as progress:
        opened_project, config = options.opened_with_models(project, "default", None)
        message = import_agglomeration(opened_project, config, table, progress, min_probability)
    typer.echo(message)


def import_proposals(project: options.ProjectArgument, table: TableArgument) -> None:
    """Add another tool's candidate merges to the queue, in place of any imported before."""
    from pathfinder_app.jobs.importing import import_proposals
    from pathfinder_app.project import Project

    with shown_progress("Nothing was changed.") as progress:
        said = import_proposals(Project(project), table, progress)
    typer.echo(said)


def import_points(
    project: options.ProjectArgument,
    kind: Annotated[Landmark, typer.Argument(case_sensitive=False)],
    table: Annotated[str, typer.Argument(help="A table with the columns x, y and z, or with positions.")],
    unit: Annotated[
        str | None, typer.Option(metavar="NM|X,Y,Z", help="One unit, in nm. [default: the file's, or a voxel]")
    ] = None,
) -> None:
    """Import soma or synapse points, in place of any earlier ones of that kind."""
    from pathfinder_app.jobs.landmarks import import_landmarks
    from pathfinder_app.project import Project

    unit_nm = None if unit is None else options.parse_unit(unit, "--unit")
    typer.echo(import_landmarks(Project(project), kind, table, unit_nm))
