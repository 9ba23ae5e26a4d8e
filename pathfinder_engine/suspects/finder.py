"""Classes a neuron by what anchors it, and lists its endings, the one most worth a look first.

A whole neurite in a small volume comes in through one face and leaves through another, or ends at its soma. One
with no such anchor (an orphan) or a single one has probably been cut.
"""

from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.morphology import Morphology
from pathfinder_engine.core.proposal import Evidence, Kind, Proposal, place_key
from pathfinder_engine.core.settings import SuspectSettings
from pathfinder_engine.core.table import Table

# A tip this near the skeleton of another of the neuron's supervoxels has already been continued.
CONTINUED_WITHIN_NM = 300.0
LEAD_WITHIN_NM = 400.0
KINDS = (Kind.ORPHAN, Kind.SINGLE_FACE, Kind.MULTI_FACE)  # By the number of anchors.
# Most endings of a neuron that crosses the volume are true ones, such as spines. So are most at a synapse.
_URGENCY = np.array([1.0, 0.7, 0.01])
_AT_SYNAPSE = 0.05


@dataclass(frozen=True)
class Lead:
    """An open merge candidate that leaves a neuron."""

    point_nm: Float3
    partner: int
    probability: float
    key: str


@dataclass(frozen=True)
class SuspectFinder:
    dataset: Dataset
    morphology: Morphology
    settings: SuspectSettings
    synapses: KDTree | None = None

    def suspect(
        self, members: Collection[int], leads: Collection[Lead] = (), answered: Container[str] = (), somas: int = 0
    ) -> Proposal | None:
        """The first ending of a neuron that is long enough to matter."""
        first = next(self.endings(members, leads, answered, somas), None)
        return first if first and float(first.evidence["cable_nm"]) >= self.settings.shortest_cable_nm else None

    def endings(
        self, members: Collection[int], leads: Collection[Lead] = (), answered: Container[str] = (), somas: int = 0
    ) -> Iterator[Proposal]:
        """Those inside the volume whose keys are not `answered`: by their best leads, then by depth, synapses last."""
        ids = np.array(sorted(members), np.uint64)
        cables_nm, (owners, tips_nm) = self.morphology.cables_nm(ids), self.morphology.points_nm("tip", ids)
        is_open = (self._depths_nm(tips_nm) > 0) & ~self._is_continued(ids, cables_nm, owners, tips_nm)
        places = zip(ids[owners[is_open]].tolist(), tips_nm[is_open].tolist(), strict=True)
        tips = [
            (owner, float3(tip_nm)) for owner, tip_nm in places if place_key("ending", owner, tip_nm) not in answered
        ]
        if not tips:
            return
        tips_nm = np.array([tip_nm for _, tip_nm in tips])
        faces, at_synapse = int(self._faces(self.dataset.index.rows(ids)).any(axis=0).sum()), self._at_synapse(tips_nm)
        anchors, cable_nm, lead_at = min(faces + somas, 2), float(cables_nm.sum()), _best_leads(tips_nm, leads)
        shared: Evidence = {"faces": faces, "cable_nm": round(cable_nm), "open_endings": len(tips)}
        chances = np.zeros(len(tips))
        chances[list(lead_at)] = [lead.probability for lead in lead_at.values()]
        for row in np.lexsort((-self._depths_nm(tips_nm), -chances, at_synapse)).tolist():
            (owner, tip_nm), lead = tips[row], lead_at.get(row)
            evidence = shared | ({"somas": somas} if somas else {}) | ({"at_synapse": "yes"} if at_synapse[row] else {})
            evidence |= {"partner": str(lead.partner), "candidate": lead.key} if lead else {}
            priority, probability = (
                float(_priority(anchors, cable_nm, at_synapse[row])),
                lead.probability if lead else None,
            )
            yield Proposal(KINDS[anchors], (owner,), (tip_nm,), probability, "skeletons", evidence, priority)

    def lone_suspects(self) -> Table:
        """The `id`, `anchors` and `priority` of every supervoxel that is a suspect on its own, all at once."""
        ids = self.dataset.index.ids
        cables_nm, (owners, tips_nm) = self.morphology.cables_nm(ids), self.morphology.points_nm("tip", ids)
        is_open = self._depths_nm(tips_nm) > 0
        rows = np.flatnonzero(np.bincount(owners, is_open, len(ids)))
        rows = rows[cables_nm[rows].round() >= self.settings.shortest_cable_nm]
        at_synapse = np.bincount(owners, is_open & ~self._at_synapse(tips_nm), len(ids))[rows] == 0
        anchors = np.minimum(self._faces(rows).sum(axis=1), 2)
        return {"id": ids[rows], "anchors": anchors, "priority": _priority(anchors, cables_nm[rows], at_synapse)}

    @cached_property
    def _face_margin_nm(self) -> np.ndarray:
        """The distance from the edge of the imaged region, along z, y and x, that counts as reaching it."""
        sides_nm, settings = self.dataset.grid.corner_nm(self.dataset.model_input.region.box.shape), self.settings
        return np.asarray(np.minimum(settings.face_margin_nm, settings.largest_margin_share * sides_nm))

    def _compute_face_distances_nm(self, points_nm: np.ndarray) -> np.ndarray:
        """Return (point, 6) distances to the three low and three high faces of the tissue, less the face margin."""
        low_nm, high_nm = self.dataset.model_input.tissue_region.compute_bounds_nm(points_nm)
        return np.hstack([points_nm - (low_nm + self._face_margin_nm), high_nm - self._face_margin_nm - points_nm])

    def _depths_nm(self, points_nm: np.ndarray) -> np.ndarray:
        return np.asarray(self._compute_face_distances_nm(points_nm).min(axis=1))

    def _faces(self, rows: np.ndarray) -> np.ndarray:
        """Which of the six each of these rows of the index reaches."""
        region, index, grid = self.dataset.model_input.tissue_region, self.dataset.index, self.dataset.grid
        low_nm = grid.corner_nm(region.box.start) + self._face_margin_nm
        high_nm = grid.corner_nm(region.box.stop) - self._face_margin_nm
        faces = np.hstack([grid.corner_nm(index.start[rows]) <= low_nm, grid.corner_nm(index.stop[rows]) >= high_nm])
        if region.margins:
            # An oblique edge is near in both y and x, so a tip counts for the nearest side only.
            owners, tips_nm = self.morphology.points_nm("tip", index.ids[rows])
            distances_nm = self._compute_face_distances_nm(tips_nm)
            is_new = (distances_nm.min(axis=1) <= 0) & ~((distances_nm <= 0) & faces[owners]).any(axis=1)
            faces[owners[is_new], distances_nm[is_new].argmin(axis=1)] = True
        return faces

    def _at_synapse(self, tips_nm: np.ndarray) -> np.ndarray:
        if self.synapses is None:
            return np.zeros(len(tips_nm), bool)
        return np.isfinite(self.synapses.query(tips_nm, distance_upper_bound=self.settings.synapse_within_nm)[0])

    def _is_continued(
        self, ids: np.ndarray, cables_nm: np.ndarray, owners: np.ndarray, tips_nm: np.ndarray
    ) -> np.ndarray:
        """Only a longer supervoxel continues a tip; a crumb stuck on its end does not."""
        is_continued = np.zeros(len(tips_nm), bool)
        if len(ids) > 1:
            node_owners, nodes_nm = self.morphology.points_nm("node", ids)
            skeleton = KDTree(np.concatenate([tips_nm, nodes_nm]))
            near = KDTree(tips_nm).sparse_distance_matrix(skeleton, CONTINUED_WITHIN_NM, output_type="ndarray")
            own, other = owners[near["i"]], np.concatenate([owners, node_owners])[near["j"]]
            continues = (own != other) & (cables_nm[other] > np.minimum(cables_nm[own], CONTINUED_WITHIN_NM))
            is_continued[near["i"][continues]] = True
        return is_continued


def _priority(anchors: np.ndarray | int, cable_nm: np.ndarray | float, at_synapse: np.ndarray) -> np.ndarray:
    return np.asarray(_URGENCY[anchors] * cable_nm / 1000 * np.where(at_synapse, _AT_SYNAPSE, 1))


def _best_leads(tips_nm: np.ndarray, leads: Collection[Lead]) -> dict[int, Lead]:
    """By the row of the tip that each is nearest to."""
    if not leads:
        return {}
    rising = sorted(leads, key=lambda lead: (lead.probability, lead.key))
    distances_nm, rows = KDTree(tips_nm).query([lead.point_nm for lead in rising])
    nearest = zip(rising, rows.tolist(), distances_nm, strict=True)
    return {row: lead for lead, row, distance_nm in nearest if distance_nm <= LEAD_WITHIN_NM}
