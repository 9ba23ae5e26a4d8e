"""The way from one point of a neuron to another, and the links that it crosses."""

import itertools
from dataclasses import dataclass

from pathfinder_app.review.places import Place
from pathfinder_app.review.workbench import Workbench
from pathfinder_app.storage.edits import Edit, Tie
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.surgery.paths import path_through


@dataclass(frozen=True)
class Way:
    points_nm: list[Float3]
    links: list[tuple[Tie, Edit]]  # Each faces along the way, beside the edit that made it.


def find_way(workbench: Workbench, start: Place, end: Place) -> Way:
    """Call this without the lock."""
    ledger, links = workbench.ledger, []
    with workbench.lock:
        if end.supervoxel not in ledger.members(start.supervoxel):
            raise InputError("Those two points lie in different neurons, so no path joins them.")
        dataset, route = workbench.dataset, ledger.graph.route(start.supervoxel, end.supervoxel)
        tie_between = {pair: tie_id for tie_id, pair in ledger.neurons.links_within(frozenset(route)).items()}
        for pair in itertools.pairwise(route):
            tie = ledger.neurons.ties[tie_id := tie_between.get(pair) or tie_between[pair[::-1]]]
            points_nm = tie.points_nm if pair in tie_between else tie.points_nm[::-1]
            links.append((Tie(pair, points_nm, tie.probability), ledger.edits[tie_id[0]]))
    stops_nm = [start.point_nm, *(point_nm for tie, _ in links for point_nm in tie.points_nm), end.point_nm]
    legs = list(zip(route, stops_nm[::2], stops_nm[1::2], strict=True))
    return Way(workbench.run(path_through, dataset, workbench.config.skeletons, legs), links)
