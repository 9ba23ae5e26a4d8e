"""The command that measures speed."""

import json
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from pathfinder_app.cli import options
from pathfinder_app.cli.terminal import shown_progress
from pathfinder_app.names import Device
from pathfinder_engine.core.errors import InputError


class Part(StrEnum):
    COMMANDS = "commands"
    API = "api"
    PAGE = "page"
    TRACING = "tracing"
    TEAM = "team"
    NETWORKS = "networks"
    FFN = "ffn"
    RECIPE = "recipe"
    SHAPES = "shapes"
    PIPELINE = "pipeline"
    RAW = "raw"
    LARGE = "large"
    DASK = "dask"


def bench(
    project: Annotated[
        Path | None, typer.Option(help="A precomputed project, copies of which are timed. [default: generated tissue]")
    ] = None,
    only: Annotated[
        list[Part] | None, typer.Option(case_sensitive=False, help="Run just this part; repeatable.")
    ] = None,
    team: Annotated[bool, typer.Option(help="Time ten people editing a large generated project.")] = True,
    tracing: Annotated[bool, typer.Option(help="Time traces, and the published recipe.")] = True,
    google: Annotated[Path | None, typer.Option(help="A checkpoint of Google's FFN, for the part ffn.")] = None,
    truth: Annotated[str | None, typer.Option(metavar="SOURCE", help="Labels by which the part ffn is scored.")] = None,
    config: options.ConfigOption = "default",
    device: options.DeviceOption = Device.AUTO,
    scale: Annotated[float, typer.Option(min=0.001, max=4, help="Shrinks or grows every count.")] = 1,
    as_json: options.JsonOption = False,
) -> None:
    """Time every stage and interface on this machine, each beside its baseline. All of it takes about an hour."""
    from tempfile import TemporaryDirectory

    from pathfinder_app.bench.figures import table_of
    from pathfinder_app.bench.setting import Setting

    if not google and Part.FFN in (only or ()):
        raise InputError("The part ffn needs --google.")
    wanted = {Part.TEAM: team, Part.TRACING: tracing, Part.RECIPE: tracing, Part.FFN: bool(google)}
    figures = []
    with shown_progress("Nothing was changed.") as progress, TemporaryDirectory(prefix="pathfinder-") as scratch:
        setting = Setting(Path(scratch), project, config, device, scale, progress, google, truth)
        for part in only or (it for it in Part if wanted.get(it, True)):
            # A part imports only what it needs: `networks` runs where little but PyTorch is installed.
            figures += (found := import_module(f"pathfinder_app.bench.{part}").measure(setting))
            if not as_json:
                typer.echo(f"{part}\n{table_of(found)}\n")
    if as_json:
        typer.echo(json.dumps([vars(figure) for figure in figures], indent=2))
