"""Commands that make checkpoints."""

from pathlib import Path
from typing import Annotated

import typer

from pathfinder_app.cli import options
from pathfinder_app.cli.terminal import shown_progress
from pathfinder_app.names import Device, Trainable
from pathfinder_engine.core.errors import InputError

OutOption = Annotated[Path, typer.Option(help="The folder for checkpoints; give it to precompute as --models.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace a finished checkpoint in --out.")]


def train(
    network: Annotated[Trainable, typer.Argument(case_sensitive=False)],
    image: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="A training image; repeat for more.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="For each --image: dense neurons, or classes for `semantic`."),
    ] = None,
    project: Annotated[
        Path | None, typer.Option(help="For `all`: learn from this project's proofread neurons.")
    ] = None,
    models: Annotated[Path | None, typer.Option(help="For `all`: the models to start from and to beat.")] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(metavar="TABLE", help="For `semantic`: the classes of some supervoxels in each --labels."),
    ] = None,
    morphologies: Annotated[
        list[str] | None,
        typer.Option(metavar="SWC", help="For `shape`: a file, folder or tar archive; repeat for more."),
    ] = None,
    swc_unit: Annotated[
        list[str] | None, typer.Option(metavar="NM|X,Y,Z", help="One unit of each --morphologies. [default: 1000]")
    ] = None,
    validation: Annotated[
        tuple[str, str] | None, typer.Option(metavar="IMAGE LABELS", help="Tissue on which to choose checkpoints.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder for checkpoints. [default: models, or the project's own]")
    ] = None,
    minutes: Annotated[float, typer.Option(min=0.01, help="Time to train, not counting preparation.")] = 20,
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help="Start from the checkpoint in use.")] = False,
    voxel_size: options.VoxelSizeOption = None,
    axes: options.AxesOption = None,
    device: options.DeviceOption = Device.AUTO,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    config: options.ConfigOption = "default",
    overwrite: OverwriteOption = False,
) -> None:
    """Train a network on labelled volumes, or fine-tune `all` and keep what gets better. An interrupted run resumes."""
    from pathfinder_app.config import load_config
    from pathfinder_app.jobs.training import Material, train_model
    from pathfinder_engine.core.sources import Placement

    units = [options.parse_unit(text) for text in swc_unit or ["1000"] * len(morphologies or ())]
    placement = Placement(axes, options.parse_voxel_size(voxel_size))
    material = Material(image or [], labels or [], classes or [], morphologies or [], units, validation, placement)
    if network is Trainable.ALL:
        from pathfinder_app.jobs.learning import learn, summary

        opened, settings = (
            options.opened_with_models(project, config, models) if project else (None, load_config(config, models))
        )
        out = out or (opened.promoted_models if opened else Path("models"))
        with shown_progress() as progress:
            report = learn(opened, material, settings, out, minutes, seed, device, progress)
        typer.echo("\n".join(summary(report, out)))
        if report.promoted and opened and out == opened.promoted_models:
            typer.echo(f"The project uses them from now on; run `pathfinder precompute {project}` for new proposals.")
        return
    if project or models:
        raise InputError("--project and --models are for `train all`.")
    with shown_progress() as progress:
        settings, out = load_config(config), out or Path("models")
        kept = train_model(network, material, settings, out, minutes, seed, fine_tune, device, overwrite, progress)
    for path, score in kept:
        typer.echo(f"Wrote {path}{f' ({score})' if score else ''}.")


def import_ffn(
    checkpoint: Annotated[Path, typer.Argument(help="A TensorFlow checkpoint of Google's FFN v1.0, or its folder.")],
    voxel_size: Annotated[str, typer.Option(metavar="X,Y,Z", help="In nm: what images are resampled to for it.")],
    out: OutOption = Path("models"),
    config: options.ConfigOption = "google",
    overwrite: OverwriteOption = False,
) -> None:
    """Convert a checkpoint of Google's FFN, for `precompute --config google`."""
    from pathfinder_app.config import load_config
    from pathfinder_app.jobs.training import import_google_ffn

    voxel_size_nm = options.parse_voxel_size(voxel_size)
    assert voxel_size_nm
    typer.echo(f"Wrote {import_google_ffn(checkpoint, voxel_size_nm, load_config(config), out, overwrite)}.")
