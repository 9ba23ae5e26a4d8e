"""Supervoxels as the trunk sees them: each falls into parts, between which it finds membranes.

A seam is where two parts of one supervoxel meet, and the smaller is a stray: a neurite that the segmenter has let
the supervoxel swallow. Arrays hold small numbers for supervoxels, with 0 for unlabelled voxels.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pathfinder_engine.core.agglomeration import agglomerate
from pathfinder_engine.core.contacts import find_contacts
from pathfinder_engine.core.labels import components
from pathfinder_engine.core.table import Table, connected_groups, take
from pathfinder_engine.learning.watershed import SMALLEST_SEED_VOXELS, flooded, interior

SEED_AFFINITY = 190
MEMBRANE_BELOW = 0.6  # Mean affinity.
ADOPTED_ABOVE = 0.4
DOUBTING_FACES = 2  # Added to a contact as if closed, so that a few open voxels do not carry a stray off.
EVERYWHERE = (slice(None),) * 3


@dataclass(frozen=True)
class Parts:
    labels: np.ndarray
    owner: np.ndarray  # By part: its supervoxel.
    voxels: np.ndarray  # By part.
    affinities: np.ndarray

    @classmethod
    def of(cls, supervoxels: np.ndarray, affinities: np.ndarray) -> "Parts":
        seeds = components((supervoxels + 1) * (interior(affinities) > SEED_AFFINITY), SMALLEST_SEED_VOXELS)
        basins = flooded(seeds, affinities, within=supervoxels)
        unreached = components(supervoxels * (basins == 0))
        basins = np.where(unreached > 0, unreached + basins.max(), basins)
        owner = np.zeros(basins.max() + 1, np.uint32)
        owner[basins] = supervoxels
        contacts = find_contacts(basins, affinities, EVERYWHERE)
        inner = take(contacts, owner[contacts["a"]] == owner[contacts["b"]])
        openness = {"probability": inner["affinity_sum"] / inner["faces"], "weight": inner["faces"]}
        joins, each = [row for row, _ in agglomerate(inner | openness, MEMBRANE_BELOW)], np.arange(len(owner))
        part_of = connected_groups(np.r_[each, inner["a"][joins]], np.r_[each, inner["b"][joins]])[1].astype(np.uint32)
        labels = part_of[basins]
        return cls(labels, owner[np.unique(part_of, return_index=True)[1]], np.bincount(labels.ravel()), affinities)

    def seams(self, core: tuple[slice, ...] = EVERYWHERE) -> Table:
        """Those in `core`, as contacts whose `a` is the body and whose `b` is the stray."""
        return self._seams_among(find_contacts(self.labels, self.affinities, core))

    def trimmed(self) -> np.ndarray:
        """The supervoxels, with each stray and each unlabelled neurite handed to the one that it continues, if any.

        So two supervoxels touch even where a third has swallowed the neurite between them.
        """
        contacts = find_contacts(self.labels, self.affinities, EVERYWHERE)
        is_placed, owner = self.owner > 0, self.owner.copy()
        is_placed[self._seams_among(contacts)["b"]] = False
        openness = contacts["affinity_sum"] / (contacts["faces"] + DOUBTING_FACES)
        offers = defaultdict(list)
        for giver, taker in (("a", "b"), ("b", "a")):
            for row in np.flatnonzero((openness > ADOPTED_ABOVE) & ~is_placed[contacts[taker]]):
                offers[contacts[giver][row]].append((-openness[row], contacts[taker][row], contacts[giver][row]))
        heap = sorted(offer for part, own in offers.items() if is_placed[part] for offer in own)
        while heap:
            _, stray, neighbour = heapq.heappop(heap)
            if not is_placed[stray]:
                is_placed[stray], owner[stray] = True, owner[neighbour]
                for offer in offers[stray]:
                    heapq.heappush(heap, offer)
        return np.asarray(owner[self.labels])

    def _seams_among(self, contacts: Table) -> Table:
        owner = self.owner[contacts["a"]]
        seams = take(contacts, (owner == self.owner[contacts["b"]]) & (owner > 0))
        turned = self.voxels[seams["a"]] < self.voxels[seams["b"]]
        for first, second in (("a", "b"), ("voxel_a", "voxel_b")):
            seams[first][turned], seams[second][turned] = seams[second][turned], seams[first][turned]
        return seams
