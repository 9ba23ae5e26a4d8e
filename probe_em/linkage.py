"""The search with trained models beside DASV. It looks along a supervoxel's whole length, not only at its tips.

A candidate's linkage to the neuron is the mean probability of all their meetings, weighted by contact. Contacts
across a membrane count as zero, so a neighbour that runs alongside is not let in by one mistaken place.
The models are handed in, so that this package depends on none of them.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit, logit

from pathfinder_engine.core.geometry import Box, Float3
from pathfinder_engine.core.proposal import Proposal
from probe_em.dasv.verifier import Dasv
from probe_em.hss.search import SiteFinder, Tip
from probe_em.verdict import Finding, Outcome, Verdict

# A candidate is surveyed this far round the place where it meets the neuron.
EXAMINED_WITHIN_NM = 1000.0


class Surveyor(Protocol):
    def tiles(self, supervoxel: int) -> dict[Box, np.ndarray]:
        """The tiles that may hold part of a supervoxel, each with its middle in nm."""

    def survey(self, supervoxel: int, tile: Box) -> tuple[list[Proposal], dict[int, int]]:
        """Scored merges that start with this supervoxel, and how many voxel faces it shares with each neighbour."""


@dataclass(frozen=True)
class _Meeting:
    """Two supervoxels in one tile, as one of them sees it."""

    weight: float
    proposal: Proposal | None  # None where SENSE sees nothing to score.

    @property
    def probability(self) -> float:
        return (self.proposal and self.proposal.probability) or 0.0


class Linkages:
    """What the surveys so far say of each pair."""

    def __init__(self, surveyor: Surveyor) -> None:
        self.surveyor = surveyor
        self._surveyed: set[tuple[int, Box]] = set()
        self._meetings: dict[int, dict[int, list[_Meeting]]] = defaultdict(lambda: defaultdict(list))

    def survey(self, supervoxel: int, tile: Box) -> list[Proposal]:
        proposals, faces = self.surveyor.survey(supervoxel, tile)
        if (supervoxel, tile) not in self._surveyed:
            self._surveyed.add((supervoxel, tile))
            scored = {proposal.supervoxels[1]: proposal for proposal in proposals}
            for other in (other for other, count in faces.items() if count or other in scored):
                meeting = _Meeting((faces[other] + 1) ** 0.5, scored.get(other))
                self._meetings[supervoxel][other].append(meeting)
                self._meetings[other][supervoxel].append(meeting)
        return proposals

    def survey_round(self, supervoxel: int, point_nm: Float3) -> None:
        for tile, middle_nm in self.surveyor.tiles(supervoxel).items():
            if np.abs(middle_nm - point_nm).max() <= EXAMINED_WITHIN_NM:
                self.survey(supervoxel, tile)

    def between(self, group: Collection[int], others: Container[int]) -> list[_Meeting]:
        return [
            it for member in group for other, own in self._meetings[member].items() if other in others for it in own
        ]

    def mean(self, group: Collection[int], others: Container[int]) -> float:
        meetings = self.between(group, others)
        return sum(it.weight * it.probability for it in meetings) / (sum(it.weight for it in meetings) or 1)

    def best(self, group: Collection[int], others: Container[int]) -> Proposal | None:
        """The most probable merge between the two, from the side of `others` if that has seen one."""
        proposals = [it.proposal for it in self.between(group, others) if it.proposal]
        return max(proposals, key=lambda it: (it.supervoxels[0] in others, it.probability), default=None)

    def closer_company(self, first: int, neuron: Container[int], above: float, most: int) -> list[int]:
        """A candidate, and the supervoxels that it would join sooner than the neuron."""
        group = [first]
        while len(group) < most:
            outside = (other for member in group for other in self._meetings[member] if other not in neuron)
            means = {other: self.mean([other], group) for other in outside if other not in group}
            if not means or means[closest := max(means, key=means.__getitem__)] <= above:
                break
            if place := self.best([closest], group):
                self.survey_round(closest, place.points_nm[0])
            group.append(closest)
        return group


class LinkageSearch:
    """Implements `Search`."""

    def __init__(self, surveyor: Surveyor, site_at: SiteFinder, dasv: Dasv, origin_nm: Float3) -> None:
        self._site_at = site_at
        self._linkages, self._dasv, self._origin_nm = Linkages(surveyor), dasv, origin_nm
        self._settings = dasv.settings.evidence
        self._tiles: list[tuple[float, float, int, int, Box, Tip | None]] = []
        self._order = itertools.count()
        self._waiting: dict[int, Proposal] = {}  # Candidates yet to be examined, each with its best merge.

    @property
    def is_done(self) -> bool:
        return not (self._tiles or self._waiting)

    def add(self, supervoxels: Iterable[int], trust: float) -> None:
        for supervoxel in supervoxels:
            for tile, middle_nm in self._linkages.surveyor.tiles(supervoxel).items():
                distance_nm = float(np.linalg.norm(middle_nm - self._origin_nm))
                heapq.heappush(self._tiles, (-trust, distance_nm, next(self._order), supervoxel, tile, None))

    def add_tip(self, tip: Tip) -> None:
        for tile, middle_nm in self._linkages.surveyor.tiles(tip.supervoxel).items():
            if (distance_nm := float(np.abs(middle_nm - tip.point_nm).max())) <= EXAMINED_WITHIN_NM:
                heapq.heappush(self._tiles, (-1.0, distance_nm, next(self._order), tip.supervoxel, tile, tip))

    def advance(self, neuron: Container[int], ruled_out: Container[int]) -> Iterator[Finding]:
        """Sure candidates are examined at once. The others wait until the neuron so far has been surveyed."""
        self._waiting = {
            target: merge
            for target, merge in self._waiting.items()
            if merge.supervoxels[0] in neuron and target not in neuron and target not in ruled_out
        }
        means = {target: self._linkages.mean([target], neuron) for target in self._waiting}
        best = max(means, key=means.__getitem__, default=None)
        if best is not None and (means[best] >= self._settings.sure_above or not self._tiles):
            yield self._examine(self._waiting.pop(best), neuron)
        elif self._tiles:
            *_, supervoxel, tile, tip = heapq.heappop(self._tiles)
            for merge in self._linkages.survey(supervoxel, tile) if supervoxel in neuron else ():
                target, probability = merge.supervoxels[1], merge.probability or 0
                if target in neuron or target in ruled_out or not self._is_near(merge, tip):
                    continue
                if probability < self._settings.doubt_above:
                    yield _finding(merge, Verdict(Outcome.REJECTED, probability, merge.evidence))
                else:
                    self._waiting[target] = max(
                        self._waiting.get(target, merge), merge, key=lambda it: it.probability or 0
                    )

    def _is_near(self, merge: Proposal, tip: Tip | None) -> bool:
        radius_nm = self._dasv.settings.search.radius_nm
        return tip is None or bool(np.linalg.norm(merge.points_nm[1] - tip.point_nm) <= radius_nm)

    def _examine(self, merge: Proposal, neuron: Container[int]) -> Finding:
        """Look back from the candidate, and from where it leads. Then DASV has its say."""
        settings, linkages, target = self._settings, self._linkages, merge.supervoxels[1]
        linkages.survey_round(target, merge.points_nm[1])
        linkage = linkages.mean([target], neuron)
        if settings.doubt_above <= linkage < settings.sure_above:
            linkage = min(
                linkage, linkages.mean(linkages.closer_company(target, neuron, linkage, settings.look_ahead), neuron)
            )
        if linkage < settings.doubt_above:
            return _finding(merge, Verdict(Outcome.REJECTED, linkage, merge.evidence))
        site = self._site_at(Tip(merge.supervoxels[0], np.array(merge.points_nm[0])), neuron, ())
        seen = self._dasv.verify_merge(site, target)
        panels = seen.panels or tuple(self._dasv.sections_at(merge.supervoxels, merge.points_nm))
        support = settings.dasv_weight * (seen.score - 0.5) if seen.evidence else 0
        probability = float(expit(logit(linkage) + support))
        confirmed = (
            {"confirmed": "yes" if seen.outcome is Outcome.ACCEPTED else "no"} if seen.evidence else {"method": "SENSE"}
        )
        outcome = Outcome.ACCEPTED if probability >= settings.accept_above else Outcome.DOUBTFUL
        return _finding(merge, Verdict(outcome, probability, merge.evidence | seen.evidence | confirmed, panels))


def _finding(merge: Proposal, verdict: Verdict) -> Finding:
    parent, target = merge.supervoxels
    return Finding(parent, target, merge.points_nm, verdict)
