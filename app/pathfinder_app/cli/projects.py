"""Commands that create a project or the data for one, and describe it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pathfinder_app.cli import options
from pathfinder_app.cli.terminal import shown_progress

if TYPE_CHECKING:
    from pathfinder_app.project import Project


def init(
    project: options.ProjectArgument,
    image: Annotated[
        str, typer.Option(metavar="SOURCE", help="file.h5:/name, NumPy, TIFF, MRC, slices, precomputed, Zarr or N5.")
    ],
    segmentation: Annotated[str | None, typer.Option(metavar="SOURCE", help="Its supervoxels.")] = None,
    voxel_size: options.VoxelSizeOption = None,
    axes: options.AxesOption = None,
    offset: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="The first voxel's coordinates.")] = None,
    box: Annotated[str | None, typer.Option(metavar="X0:X1,Y0:Y1,Z0:Z1", help="Import only these voxels.")] = None,
    scale: Annotated[
        str | None,
        typer.Option(metavar="INDEX|NAME", help="Of a multiscale image; by default, the finest that holds data."),
    ] = None,
    segmentation_voxel_size: Annotated[
        str | None, typer.Option(metavar="X,Y,Z", help="If it is not the image's.")
    ] = None,
    segmentation_axes: Annotated[str | None, typer.Option(help="If they are not the image's.")] = None,
    segmentation_offset: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="In its own voxels.")] = None,
    segmentation_scale: Annotated[
        str | None, typer.Option(metavar="INDEX|NAME", help="By default, the one that matches --scale.")
    ] = None,
    shapes: Annotated[bool, typer.Option(help="Copy the meshes and skeletons of a precomputed segmentation.")] = True,
) -> None:
    """Create a project from an EM volume and, if there is one, its segmentation."""
    from pathfinder_app.jobs.create import create_from_sources
    from pathfinder_engine.core.geometry import Box
    from pathfinder_engine.core.sources import Placement

    placement = Placement(axes, options.parse_voxel_size(voxel_size), options.parse_offset(offset), scale)
    own = Placement(
        segmentation_axes,
        options.parse_voxel_size(segmentation_voxel_size),
        options.parse_offset(segmentation_offset),
        segmentation_scale,
    )
    wanted = Box(*options.parse_box(box)) if box else None
    with shown_progress() as progress:
        created = create_from_sources(project, image, segmentation, (placement, own), wanted, shapes, progress)
    _describe(created.facts())
    _describe_import(created)


def info(project: options.ProjectArgument, as_json: options.JsonOption = False) -> None:
    """Describe a project."""
    from pathfinder_app.project import Project

    facts = Project(project).facts()
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
    else:
        _describe(facts)


def _describe(facts: dict[str, Any]) -> None:
    def triple(name: str) -> str:
        return ", ".join(f"{value:.10g}" for value in facts[name])

    supervoxels = f"{facts['segmentation_source'] or 'made by precompute'} ({facts['supervoxels']:,} supervoxels)"
    lines = {
        "Project": facts["name"] + (" (synthetic tissue)" if facts["synthetic"] else ""),
        "Image": f"{facts['image_source']} ({facts['image_dtype']})",
        "Segmentation": supervoxels if facts["supervoxels"] else "none",
        "Size": f"{triple('shape_xyz')} voxels (x, y, z)",
        "Voxel size": f"{triple('voxel_size_nm_xyz')} nm",
        "Offset": f"{triple('offset_xyz')} voxels",
    }
    typer.echo("\n".join(f"{name:<13} {value}" for name, value in lines.items()))


def _describe_import(project: "Project") -> None:
    from pathfinder_app.project import PREVIEW_FILE
    from pathfinder_engine.core.tiled_shapes import GIVEN_FOLDER, GivenShapes

    for kind in ("meshes", "skeletons"):
        if (folder := project.dataset.folder / GIVEN_FOLDER / kind).exists():
            typer.echo(f"{kind.title():<13} {len(GivenShapes(folder).ids):,} copied from the source")
    typer.echo(f"Check the axes, the proportions and the overlay in {project.folder / PREVIEW_FILE}.")


def generate(
    out: Annotated[Path, typer.Argument(help="An .h5 file.")],
    size: Annotated[str, typer.Option(metavar="X,Y,Z", help="In micrometres.")] = "8,8,1.5",
    seed: Annotated[int, typer.Option(min=0)] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT if it exists.")] = False,
) -> None:
    """Generate tissue with neurites, somas, glia, vessels, myelin and dust, and its reference."""
    from pathfinder_app.jobs.generate import write_tissue

    with shown_progress("Nothing was written.") as progress:
        write_tissue(out, options.parse_size(size), seed, overwrite, progress)
    typer.echo(f"Wrote /raw, /labels, /fragments and /classes to {out}.")
