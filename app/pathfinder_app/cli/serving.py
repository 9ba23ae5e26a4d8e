"""Commands that open the page."""

from pathlib import Path
from typing import Annotated

import typer

from pathfinder_app.cli import options
from pathfinder_app.cli.terminal import shown_progress
from pathfinder_app.names import Device

DEFAULT_PORT = 8750
LOOPBACK = "127.0.0.1"
PortOption = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")]


def serve(
    project: options.ProjectArgument,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = LOOPBACK,
    port: PortOption = DEFAULT_PORT,
    config: options.ConfigOption = "default",
    device: options.DeviceOption = Device.AUTO,
    models: options.ModelsOption = None,
) -> None:
    """Serve the proofreading page and its API."""
    from pathfinder_app.server.listening import listen, run_server

    opened, settings = options.opened_with_models(project, config, models)
    busy = f"A server is already running on {opened.name}, or `pathfinder precompute` is replacing its supervoxels."
    with opened.exclusively("serve", busy), listen(host, port) as listener:
        run_server(opened, settings, device, listener, typer.echo, open_browser=False)


def demo(
    port: PortOption = DEFAULT_PORT,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    folder: Annotated[
        Path | None, typer.Option(help="Where it is kept. [default: demo-project, or demo-project-raw]")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Start from the image alone, and segment it first.")] = False,
    device: options.DeviceOption = Device.AUTO,
) -> None:
    """Generate a block of tissue, precompute it and open the page."""
    from pathfinder_app.config import load_config
    from pathfinder_app.server.listening import listen, run_server

    config = load_config()
    with listen(LOOPBACK, port) as listener:
        with shown_progress() as progress:
            from pathfinder_app.jobs.demo import demo_project
            from pathfinder_app.jobs.precompute import precompute
            from pathfinder_engine.pipeline.staffing import Staffing

            project = demo_project(folder or Path("demo-project-raw" if raw else "demo-project"), raw, progress)
            precompute(project, config, Staffing(device), progress)
        with project.exclusively("serve"):
            run_server(project, config, device, listener, typer.echo, browser)
