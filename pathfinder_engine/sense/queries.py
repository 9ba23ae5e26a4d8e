"""Runs SENSE over one block, at skeleton nodes and likely contacts, and sums what it says of each pair.

A query is a supervoxel and a centre. Its answer gives every other supervoxel in view an overlap: the share of its
voxels in view that the predicted mask covers.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from pathfinder_engine.core.contacts import find_contacts
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.labels import grow_labels, renumber
from pathfinder_engine.core.settings import QuerySettings
from pathfinder_engine.core.table import Table, take
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.device import BYTES_PER_VOXEL, fitting, inference_dtype, on_device, within_memory
from pathfinder_engine.sense.gaps import Gaps
from pathfinder_engine.sense.model import Sense
from pathfinder_engine.sense.pairs import combine_pairs, informative, overlaps, pair_rows

SEAM_VOXELS = 2

Query = tuple[int, np.ndarray]


@dataclass
class Block:
    """A tile with its halo. Supervoxels are renumbered, and voxels count from the halo's corner."""

    head: Sense
    settings: QuerySettings
    tile: Box
    halo: Box
    image: np.ndarray
    affinities: np.ndarray
    numbers: np.ndarray
    ids: np.ndarray
    contacts: Table  # Those in the tile.
    asked: dict[int, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list), init=False)
    answers: list[Table] = field(default_factory=list, init=False)
    leads: list[Query] = field(default_factory=list, init=False)  # Where a mask runs on and has met no partner yet.

    @classmethod
    def read(
        cls,
        head: Sense,
        settings: QuerySettings,
        image: Volume,
        affinities: Volume,
        labels: Volume,
        tile: Box,
        margin: np.ndarray,
    ) -> "Block":
        halo = tile.grow(margin + SEAM_VOXELS)
        numbers, ids = renumber(labels.read(halo))
        block_affinities = affinities.read(halo)
        within = labels.box.intersect(halo).slices_in(halo)
        closed = np.zeros_like(numbers)
        closed[within] = grow_labels(numbers[within], SEAM_VOXELS)
        openness = block_affinities if len(block_affinities) else np.broadcast_to(np.uint8(0), (3, *halo.shape))
        contacts = find_contacts(closed, openness, tile.slices_in(halo))
        return cls(head, settings, tile, halo, image.read(halo), block_affinities, numbers, ids, contacts)

    @cached_property
    def touching(self) -> set[tuple[int, int]]:
        return set(zip(self.contacts["a"].tolist(), self.contacts["b"].tolist(), strict=True))

    def at_likely_contacts(self, sizable: np.ndarray) -> list[Query]:
        """Both sides of each contact that looks open, the widest first."""
        contacts = self.contacts
        likely = np.flatnonzero(contacts["affinity_sum"] / contacts["faces"] >= self.settings.likely_affinity)
        return [
            (int(contacts[side][row]), contacts[f"voxel_{side}"][row])
            for row in likely[np.argsort(-contacts["affinity_sum"][likely], kind="stable")]
            if sizable[contacts["a"][row]] and sizable[contacts["b"][row]]
            for side in "ab"
        ]

    def pairs(self) -> Table:
        return combine_pairs([self.contacts, *self.answers])

    def in_volume(self, pairs: Table) -> Table:
        """The same rows, with the supervoxels' IDs and the volume's voxels."""
        ids = {side: self.ids[pairs[side]] for side in "ab"}
        return pairs | ids | {f"voxel_{side}": pairs[f"voxel_{side}"] + self.halo.start for side in "ab"}

    def ask(self, queries: list[Query]) -> None:
        """Run the queries that no earlier one stands in for."""
        half = np.array(self.head.spec.field_of_view) // 2
        inside = ((number, np.clip(centre, half, self.halo.shape - half - 1)) for number, centre in queries)
        fresh = [query for query in inside if self._claim(*query)]
        size = fitting(
            self.head.device, BYTES_PER_VOXEL * math.prod(self.head.spec.field_of_view), self.settings.batch_size
        )
        for first in range(0, len(fresh), size):
            self._run(fresh[first : first + size])

    def _claim(self, number: int, centre: np.ndarray) -> bool:
        centre_nm = centre * self.head.spec.voxel_size_nm
        earlier = self.asked[number]
        # Nodes are already `spacing_nm` apart along the cable, and less in a straight line. Drop only near duplicates.
        min_distance_nm = self.settings.spacing_nm / (2 if self.settings.places == "nodes" else 1)
        if earlier and np.square(np.array(earlier) - centre_nm).sum(1).min() < min_distance_nm**2:
            return False
        earlier.append(centre_nm)
        return True

    @cached_property
    def _on_device(self) -> tuple[torch.Tensor, torch.Tensor]:
        device = self.head.device
        image, affinities, numbers = (
            on_device(it, device) for it in (self.image, self.affinities, self.numbers.view(np.int32))
        )
        scene = torch.empty((*image.shape, len(affinities) + 2), dtype=inference_dtype(device), device=device)
        for z in range(len(scene)):  # All at once would hold it twice in float32.
            scene[z] = self.head.scene(image[None, z], affinities[None, :, z])[0]
        return scene, numbers

    def _run(self, queries: list[Query]) -> None:
        whole = Box.of_shape(self.numbers.shape)
        views = [Box.around(centre, self.head.spec.field_of_view) for _, centre in queries]
        regions = [view.slices_in(whole) for view in views]
        scenes, numbers = (torch.stack([it[region] for region in regions]) for it in self._on_device)
        prompts = numbers == numbers.new_tensor([number for number, _ in queries])[:, None, None, None]
        masks = within_memory(self.head.masks, scenes, prompts).cpu().numpy()
        for (source, _), view, region, mask in zip(queries, views, regions, masks, strict=True):
            self.answers.append(self._answer(source, view, self.numbers[region].astype(np.intp), mask))

    def _answer(self, source: int, view: Box, numbers: np.ndarray, mask: np.ndarray) -> Table:
        seen = self.head.coverage(numbers, mask)
        partners, covered, weight = (column[seen[0] != source] for column in seen)
        if self.settings.best_partner_only:
            covered = covered * (covered / weight == np.max(covered / weight, initial=0))
        answer = pair_rows(source, partners, covered, weight)
        gaps = Gaps(source, numbers, mask, self.head.spec.voxel_size_nm)
        is_covered = covered >= self.settings.gap_overlap * weight
        for row in np.flatnonzero(is_covered & gaps.is_source.any()):
            if (answer["a"][row], answer["b"][row]) not in self.touching:
                ends, answer["gap_nm"][row], answer["bridge"][row] = gaps.to(partners[row])
                answer["voxel_a"][row], answer["voxel_b"][row] = (
                    ends[:: 1 if source < partners[row] else -1] + view.start
                )
        if (lead := gaps.lead()) is not None:
            self.leads.append((source, lead + view.start))
        return answer


def sense_tile(
    head: Sense, settings: QuerySettings, image: Volume, affinities: Volume, labels: Volume, places: Table, tile: Box
) -> Table:
    """Evidence for the pairs that touch in `tile` or that a query there reaches. `places` has `id` and `point_nm`."""
    at_contacts = settings.places == "contacts"
    # Room for a query and, where not every node gets one, for the reverse query from the edge of its view.
    margin = np.array(head.spec.field_of_view) // (1 if at_contacts else 2)
    block = Block.read(head, settings, image, affinities, labels, tile, margin)
    sizable = np.bincount(block.numbers.ravel()) >= settings.smallest_voxels
    queries = block.at_likely_contacts(sizable) if at_contacts else []
    places = take(
        places, tile.contains(head.grid.voxel_at(places["point_nm"])) & np.isin(places["id"], block.ids[sizable])
    )
    voxels, numbers = (
        head.grid.voxel_at(places["point_nm"]) - block.halo.start,
        np.searchsorted(block.ids, places["id"]),
    )
    there = block.numbers[tuple(voxels.T)]
    is_own = (there == numbers) | (there == 0)  # A tip may have been trimmed off.
    block.ask([*queries, *zip(numbers[is_own].tolist(), voxels[is_own], strict=True)])
    if at_contacts:
        block.ask(block.leads.copy())
        pairs = informative(block.pairs())
        for side, column in (("a", "weight_ab"), ("b", "weight_ba")):  # Look back across each gap from its far side.
            unasked = take(pairs, (pairs["faces"] == 0) & (pairs[column] == 0) & sizable[pairs[side]])
            block.ask(list(zip(unasked[side].tolist(), (unasked["voxel_a"] + unasked["voxel_b"]) // 2, strict=True)))
    return block.in_volume(informative(block.pairs()))


def sense_supervoxel(
    block: Block, supervoxel: int, tips: np.ndarray, sizable: np.ndarray, least_overlap: float
) -> Table:
    """One supervoxel's pairs in a block. Each sizable partner that it covers enough is asked back."""
    block, corner = replace(block), block.halo.start
    number = int(np.searchsorted(block.ids, np.uint64(supervoxel)))
    own = [query for query in block.at_likely_contacts(sizable) if query[0] == number]
    block.ask([*own, *((number, tip - corner) for tip in tips)])

    def own_pairs() -> Table:
        pairs = block.pairs()
        return take(pairs, (pairs["a"] == number) | (pairs["b"] == number))

    pairs, last = informative(own_pairs()), np.subtract(block.tile.stop, 1)
    for column, side in enumerate("ba"):
        wanted = (overlaps(pairs)[:, column] >= least_overlap) & sizable[pairs[side]] & (pairs[side] != number)
        centres = np.clip(pairs[f"voxel_{side}"][wanted] + corner, block.tile.start, last) - corner
        block.ask(list(zip(pairs[side][wanted].tolist(), centres, strict=True)))
    return block.in_volume(own_pairs())
