"""Merges by hand as items, and what a proofreader is warned of before any merge."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import KDTree

from pathfinder_app.config import Config
from pathfinder_app.names import Risk
from pathfinder_app.review.workbench import Workbench
from pathfinder_app.storage.edits import Tie
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import ConflictError, InputError
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.graph import Pair
from pathfinder_engine.core.proposal import Evidence, Kind, Proposal, merge_key
from pathfinder_engine.core.skeletons import Skeletons
from pathfinder_engine.surgery.junctions import find_junction

if TYPE_CHECKING:
    from pathfinder_engine.shape.model import ShapeNet

BY_HAND = "manual"
_ITSELF = "A supervoxel cannot be merged with itself."


def risks_of(item: Proposal, workbench: Workbench) -> dict[Risk, str]:
    """With the lock held."""
    if item.kind is not Kind.MERGE or workbench.queues.is_joined(item):
        return {}
    risks = _joining_risks(Tie.of(item), workbench)
    if float(item.evidence.get("shape", 1)) < workbench.config.warnings.shape_below:
        risks[Risk.SHAPE] = "SHAPE finds the joined surface implausible."
    if "apart_nm" in item.evidence:
        risks[Risk.SHAPE] = f"Their skeletons come no nearer than {float(item.evidence['apart_nm']) / 1000:.1f} µm."
    return risks


def _joining_risks(link: Tie, workbench: Workbench) -> dict[Risk, str]:
    """Those that depend on today's neurons."""
    risks, ledger = {}, workbench.ledger
    a, b = map(ledger.graph.neuron_of, ledger.neurons.ends(link))
    if a != b and workbench.somas.count(a) and workbench.somas.count(b):
        risks[Risk.TWO_SOMAS] = "Both neurons have a soma."
    if ledger.neurons.are_parted(a, b):
        risks[Risk.REJECTED] = "An earlier rejection or split keeps these two neurons apart."
    return risks


def by_hand(workbench: Workbench, pair: Pair, points_nm: tuple[Float3, Float3] | None, with_shape: bool) -> Proposal:
    """Call this without the lock. SHAPE runs only where no candidate has its score already."""
    if pair[0] == pair[1] and not points_nm:
        raise InputError(_ITSELF)
    with workbench.lock:
        a, b = (workbench.today(*end) for end in zip(pair, points_nm or (None, None), strict=True))
        if not points_nm and (gone := workbench.ledger.cuts.standing.keys() & pair):
            raise ConflictError(f"Supervoxel {min(gone)} has been cut; name one of its pieces, or give points.")
        dataset, known = workbench.dataset, workbench.queues.find(merge_key(a, b))
        if known and known.source != BY_HAND and not points_nm:
            points_nm = known.points_nm[known.supervoxels.index(a)], known.points_nm[known.supervoxels.index(b)]
    if a == b:
        raise InputError(_ITSELF)
    item = Proposal(Kind.MERGE, (a, b), points_nm or find_junction(dataset, (a, b)), None, BY_HAND)
    if not with_shape:
        return item
    if known and "shape" in known.evidence:
        return replace(item, evidence={"shape": known.evidence["shape"]})
    return replace(item, evidence=workbench.run(_shape_evidence, dataset, workbench.config, (a, b)))


def load_shape(config: Config) -> None:
    _shape_network(config)


def _shape_network(config: Config) -> "ShapeNet":
    import torch  # Only a worker ever gets here.

    from pathfinder_engine.models import Models
    from pathfinder_engine.shape.model import ShapeNet

    return Models(torch.device("cpu"), config.models).best(ShapeNet, config.shape.model).network


def _shape_evidence(dataset: Dataset, config: Config, pair: Pair) -> Evidence:
    """SHAPE's score where the two skeletons come nearest."""
    from pathfinder_engine.shape.probing import ShapeProbe

    network = _shape_network(config)
    first_nm, second_nm = (it.nodes_nm for it in Skeletons(dataset, config.skeletons).of(pair).values())
    distances_nm, rows = KDTree(first_nm).query(second_nm)
    nearest = distances_nm.argmin()
    if distances_nm[nearest] > 2 * network.spec.radius_nm:
        return {"apart_nm": round(distances_nm[nearest])}
    centre_nm = float3((first_nm[rows[nearest]] + second_nm[nearest]) / 2)
    probe = ShapeProbe(network, config.shape, dataset.labels_on(network.grid))
    return {"shape": round(float(probe(pair[0], [pair[1]], np.array([centre_nm]))[0]), 3)}
