"""Between the API's points, x,y,z in voxels, and the project's, z,y,x in nm."""

from pathfinder_app.api import requests
from pathfinder_app.review.filters import ALL_KINDS, Filter
from pathfinder_app.review.places import Click
from pathfinder_app.server.services import Services
from pathfinder_engine.core.geometry import Float3, float3


def to_xyz(services: Services, point_nm: Float3) -> Float3:
    z, y, x = (
        round(nm / size, 2) for nm, size in zip(point_nm, services.project.dataset.grid.voxel_size_nm, strict=True)
    )
    return x, y, z


def to_nm(services: Services, point_xyz: Float3) -> Float3:
    return float3(services.project.dataset.grid.corner_nm(point_xyz[::-1]))


def click_of(services: Services, click: requests.Click) -> Click:
    return Click(to_nm(services, click.point_xyz), click.neuron)


def filter_of(services: Services, scope: requests.Scope) -> Filter:
    box = scope.box_xyz
    corners_nm = (to_nm(services, float3(box[:3])), to_nm(services, float3(box[3:]))) if box else None
    if scope.neuron is not None:
        services.workbench.today(scope.neuron)
    probabilities = (scope.least_probability, scope.most_probability)
    return Filter(frozenset(scope.kinds) or ALL_KINDS, probabilities, corners_nm, scope.neuron)


def scope_of(services: Services, wanted: Filter) -> requests.Scope:
    return requests.Scope(
        kinds=[] if wanted.kinds == ALL_KINDS else sorted(wanted.kinds),
        least_probability=wanted.probabilities[0],
        most_probability=wanted.probabilities[1],
        box_xyz=[value for corner_nm in wanted.corners_nm or () for value in to_xyz(services, corner_nm)],
        neuron=wanted.neuron,
    )
