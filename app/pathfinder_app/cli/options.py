"""Arguments that several commands take. People type coordinates as x,y,z."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pathfinder_app.names import Device
from pathfinder_engine.core.errors import InputError

if TYPE_CHECKING:
    from pathfinder_app.config import Config
    from pathfinder_app.project import Project

ProjectArgument = Annotated[Path, typer.Argument(metavar="PROJECT", help="The project's folder.")]
ConfigOption = Annotated[str, typer.Option(metavar="NAME|FILE", help="A preset, or a YAML file of changed settings.")]
DeviceOption = Annotated[Device, typer.Option(case_sensitive=False, help="Where networks run.")]
ModelsOption = Annotated[
    Path | None, typer.Option(help="A folder from `pathfinder train`, in place of those that the project uses.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AxesOption = Annotated[str | None, typer.Option(help="The arrays' axis order, if the files do not say. [default: zyx]")]
VoxelSizeOption = Annotated[str | None, typer.Option(metavar="X,Y,Z", help="In nm, if the files do not say.")]


def opened_with_models(
    folder: Path, config: str, models: Path | None, classes: str | None = None
) -> tuple["Project", "Config"]:
    from pathfinder_app.config import load_config
    from pathfinder_app.project import Project

    project = Project(folder)
    return project, load_config(config, models, classes).for_project(project)


def _numbers(text: str, count: int, hint: str, whole: bool) -> list[float]:
    try:
        numbers = [float(part) for part in re.split(r"[,:x\s]+", text.lower().strip(" ()[]"))]
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(math.isfinite(n) and abs(n) < 2**30 and not (whole and n % 1) for n in numbers):
        raise InputError(f"{hint}, not {text!r}.")
    return numbers


def parse_voxel_size(text: str | None) -> tuple[float, float, float] | None:
    if text is None:
        return None
    x, y, z = _numbers(text, 3, "--voxel-size takes three lengths in nm, as in 8,8,40", whole=False)
    if min(x, y, z) <= 0:
        raise InputError(f"--voxel-size must be positive, not {text!r}.")
    return z, y, x


def parse_unit(text: str, option: str = "--swc-unit") -> tuple[float, float, float]:
    """One length, or one for each axis."""
    hint = f"{option} takes the nm in one unit of the files, as in 1000 or 8,8,40"
    x, y, z = _numbers(text, 3, hint, whole=False) if text.count(",") else _numbers(text, 1, hint, whole=False) * 3
    if min(x, y, z) <= 0:
        raise InputError(f"{hint}, not {text!r}.")
    return z, y, x


def parse_size(text: str) -> tuple[float, float, float]:
    """z,y,x in nm."""
    x, y, z = _numbers(text, 3, "--size takes three lengths in micrometres, as in 20,20,1.5", whole=False)
    return 1000 * z, 1000 * y, 1000 * x


def parse_offset(text: str | None) -> tuple[int, int, int] | None:
    if text is None:
        return None
    x, y, z = map(int, _numbers(text, 3, "--offset takes three whole numbers of voxels, as in 100,200,7", whole=True))
    return z, y, x


def parse_point(text: str) -> tuple[float, float, float]:
    """x,y,z, as it was typed."""
    x, y, z = _numbers(text, 3, "--point takes three coordinates in voxels, as in 100,200,7", whole=False)
    return x, y, z


def parse_box(text: str) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """The z,y,x start and stop."""
    hint = "--box takes three rising ranges of voxels, as in 0:512,0:512,10:90"
    x0, x1, y0, y1, z0, z1 = map(int, _numbers(text, 6, hint, whole=True))
    if text.count(":") != 3 or x0 >= x1 or y0 >= y1 or z0 >= z1:
        raise InputError(f"{hint}, not {text!r}.")
    return (z0, y0, x0), (z1, y1, x1)
