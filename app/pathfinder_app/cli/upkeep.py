"""Commands that keep a project safe, and say whether it is."""

from pathlib import Path
from typing import Annotated

import typer

from pathfinder_app.cli import options
from pathfinder_app.cli.terminal import shown_progress
from pathfinder_engine.core.errors import InputError

BackupDirectoryOption = Annotated[
    Path, typer.Option(envvar="PATHFINDER_BACKUP_DIRECTORY", help="The directory of an archive with a relative path.")
]


def backup(
    project: options.ProjectArgument,
    out: Annotated[Path, typer.Argument(help="A .tar or .tar.gz file.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT if it exists.")] = False,
    backup_directory: BackupDirectoryOption = Path(),
) -> None:
    """Write everything that cannot be computed again into one archive. People may go on working meanwhile."""
    from pathfinder_app.jobs.backup import back_up
    from pathfinder_app.project import Project

    out = backup_directory / out
    with shown_progress("Nothing was written.") as progress:
        revision = back_up(Project(project), out, overwrite, progress)
    typer.echo(f"Wrote {out}, with every edit up to number {revision:,}.")


def restore(
    archive: Annotated[Path, typer.Argument(help="From `pathfinder backup`.")],
    project: options.ProjectArgument,
    backup_directory: BackupDirectoryOption = Path(),
) -> None:
    """Make a new project from a backup."""
    from pathfinder_app.jobs.backup import restore

    revision = restore(backup_directory / archive, project)
    typer.echo(f"Restored {project}, with every edit up to number {revision:,}.")


def move_database(
    project: options.ProjectArgument,
    url: Annotated[str, typer.Argument(help="An empty database, as postgresql://user@host/name.")],
) -> None:
    """Move a project's decisions, proposals and accounts from SQLite to PostgreSQL."""
    from pathfinder_app.project import Project
    from pathfinder_app.storage.copying import move_database
    from pathfinder_app.storage.postgres import address_of, parse_url

    rows = move_database(Project(project), parsed := parse_url(url))
    typer.echo(f"Moved {rows:,} rows. The database of {project} is {address_of(parsed)}.")


def claim_database(project: options.ProjectArgument) -> None:
    """Give a PostgreSQL database to this copy of its project. The original directory no longer opens."""
    from pathfinder_app.project import DATABASE_URL_FILE, Project
    from pathfinder_app.storage.database import open_database
    from pathfinder_app.storage.ownership import claim_database
    from pathfinder_app.storage.postgres import address_of

    if not (url := (opened := Project(project)).database_url):
        raise InputError(f"{project} is on SQLite, so it has its own database; there is nothing to claim.")
    claim_database(open_database(url), opened.folder / DATABASE_URL_FILE)
    typer.echo(f"{address_of(url)} now belongs to {opened.folder}.")


def doctor(
    project: Annotated[Path | None, typer.Argument(metavar="[PROJECT]", help="A project to check too.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Do not read every voxel.")] = False,
    config: options.ConfigOption = "default",
    models: options.ModelsOption = None,
) -> None:
    """Report on the device, the weights and a project. The exit status is 1 if anything is wrong."""
    from pathfinder_app.config import load_config
    from pathfinder_app.jobs.doctor import examine

    with shown_progress("Nothing was changed.") as progress:
        findings = list(examine(project, load_config(config, models), quick, progress))
    typer.echo("\n".join(f"{'ok' if it.is_well else 'PROBLEM':<8}{it.subject:<14}{it.text}" for it in findings))
    raise typer.Exit(int(not all(it.is_well for it in findings)))
