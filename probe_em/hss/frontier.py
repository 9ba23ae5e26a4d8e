"""The paper's search: take the most trusted tip, find the candidates round it, and have DASV verify them."""

import heapq
import itertools
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

import numpy as np

from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.skeletons import Skeletons
from probe_em.dasv.verifier import Dasv
from probe_em.hss.search import Candidate, Site, SiteFinder, Tip
from probe_em.settings import CautionSettings
from probe_em.verdict import Finding, Outcome

TYPICAL_VOLUME_NM3 = 1e7
ALWAYS_ENOUGH = 0.93


class TipSearch:
    """Implements `Search`."""

    def __init__(self, skeletons: Skeletons, site_at: SiteFinder, dasv: Dasv, origin_nm: Float3) -> None:
        self._site_at = site_at
        self._skeletons, self._dasv, self._origin_nm = skeletons, dasv, origin_nm
        self._tips: list[tuple[float, float, int, Tip]] = []
        self._order = itertools.count()

    @property
    def is_done(self) -> bool:
        return not self._tips

    def add(self, supervoxels: Iterable[int], trust: float) -> None:
        for supervoxel, skeleton in self._skeletons.of(supervoxels).items():
            for tip_nm in skeleton.tips_nm:
                self.add_tip(Tip(supervoxel, tip_nm), trust)

    def add_tip(self, tip: Tip, trust: float = 1.0) -> None:
        distance_nm = float(np.linalg.norm(tip.point_nm - self._origin_nm))
        heapq.heappush(self._tips, (-trust, distance_nm, next(self._order), tip))

    def advance(self, neuron: Container[int], ruled_out: Container[int]) -> Iterator[Finding]:
        *_, tip = heapq.heappop(self._tips)
        if tip.supervoxel in neuron:
            site = self._site_at(tip, neuron, ruled_out)
            for it, verdict in self._dasv.verify(site):
                is_rash = verdict.score < score_needed(site, it, self._dasv.settings.caution)
                outcome = min(verdict.outcome, Outcome.DOUBTFUL) if is_rash else verdict.outcome
                evidence = verdict.evidence | ({"gap_nm": round(it.gap_nm)} if it.gap_nm else {})
                points_nm = float3(it.parent_nm), float3(it.point_nm)
                yield Finding(it.parent, it.supervoxel, points_nm, replace(verdict, outcome=outcome, evidence=evidence))


def score_needed(site: Site, candidate: Candidate, settings: CautionSettings) -> float:
    """Segmenters mostly cut thin neurites across their length. A join of bulky pieces, or to the side, needs more."""
    size = np.log(site.bulk_nm3 * candidate.volume_nm3 / TYPICAL_VOLUME_NM3**2)
    return float(min(settings.score - settings.ahead * candidate.ahead + settings.size * size, ALWAYS_ENOUGH))
