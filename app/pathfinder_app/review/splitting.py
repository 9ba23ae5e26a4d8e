"""Plans a split from two colours of seeds, and makes it an edit. A supervoxel that holds both colours is cut."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from safetensors.numpy import load_file

from pathfinder_app.names import Action
from pathfinder_app.review.places import Click, Place, place_of
from pathfinder_app.review.workbench import Request, Workbench
from pathfinder_app.storage.edits import Edit, Tie, TieId
from pathfinder_engine.core.blocks import fingerprint, write_table
from pathfinder_engine.core.cuts import (
    Cut,
    allocate_child_ids,
    compute_partition_digest,
    compute_supervoxel_key,
    partition_at,
)
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import ConflictError, InputError, NotFoundError
from pathfinder_engine.core.files import copy_durably
from pathfinder_engine.core.geometry import Float3, float3
from pathfinder_engine.core.graph import Pair
from pathfinder_engine.core.proposal import Kind, Proposal
from pathfinder_engine.core.stages import AFFINITIES_FILE
from pathfinder_engine.surgery.cutting import partition_between
from pathfinder_engine.surgery.junctions import find_junction
from pathfinder_engine.surgery.splitting import divide

CUTS_FOLDER = "cuts"
BY_HAND_PROBABILITY = 0.95  # What a link that no model has scored weighs in the minimum cut.


@dataclass(frozen=True)
class SplitPlan:
    revision: int
    dataset: Dataset  # As it was then, before any cut.
    seeds: list[list[Place | None]]  # By colour; None for one that is not on the neuron.
    sides: list[frozenset[int]] = field(default_factory=list)  # Empty until the neuron has seeds of both colours.
    severs: dict[TieId, Tie] = field(default_factory=dict)
    links: list[Tie] = field(default_factory=list)
    cut: Cut | None = None  # A draft: its children have provisional IDs, and its file is in the cache.

    @property
    def whole(self) -> frozenset[int]:
        """The neuron's supervoxels, before and after any cut."""
        return frozenset([self.cut.parent] if self.cut else []).union(*self.sides)


def plan_split(workbench: Workbench, clicks: list[list[Click]]) -> SplitPlan:
    """Call this without the lock. It changes nothing."""
    ledger, neurons = workbench.ledger, workbench.ledger.neurons
    with workbench.lock:
        seeds, members = _on_one_neuron(workbench, clicks)
        plan = SplitPlan(ledger.revision, workbench.dataset, seeds)
        kept = [[seed for seed in own if seed] for own in seeds]
        if not all(kept):
            return plan
        links = neurons.links_within(members)
        loops = {tie_id: (tie, neurons.ends(tie)[0]) for tie_id, tie in neurons.loops.items()}
        ties, pairs = [neurons.ties[tie_id] for tie_id in links], list(links.values())
        for candidate, (a, b) in _candidates_within(workbench, members, {*map(frozenset, pairs)}):
            ties.append(Tie.of(candidate))
            pairs.append((a, b))

    probabilities = [tie.probability or BY_HAND_PROBABILITY for tie in ties]
    severs: dict[TieId, Tie] = {}
    if cut := _draft_cut(workbench, plan.dataset, kept):
        partition = partition_at(plan.dataset.folder / cut.file)

        def piece(supervoxel: int, point_nm: Float3) -> int:
            return cut.children[partition.side_at(point_nm)] if supervoxel == cut.parent else supervoxel

        severs = {
            name: tie for name, (tie, within) in loops.items() if len({piece(within, it) for it in tie.points_nm}) == 2
        }
        for row, junction in _locate_links(workbench, plan.dataset, cut.parent, ties[: len(links)], pairs):
            end = pairs[row].index(cut.parent)
            if partition.side_at(junction.points_nm[end]) != partition.side_at(ties[row].points_nm[end]):
                # The stored link leads to the wrong child: make it cheap to remove, and offer the right one instead.
                ties.append(junction)
                pairs.append(pairs[row])
                probabilities.append(probabilities[row])
                probabilities[row] = 0
        members = members - {cut.parent} | {*cut.children}
        pairs = [(piece(a, it.points_nm[0]), piece(b, it.points_nm[1])) for (a, b), it in zip(pairs, ties, strict=True)]
        kept = [[Place(piece(*seed), seed.point_nm) for seed in own] for own in kept]

    seed_ids = [[seed.supervoxel for seed in own] for own in kept]
    division = divide(members, pairs, np.array(probabilities), len(links), seed_ids)
    point_nm, tie_ids = dict(itertools.chain(*kept)), list(links)
    added = [replace(ties[row], supervoxels=pairs[row]) for row in division.recruited]
    added += [Tie((a, b), (point_nm[a], point_nm[b])) for a, b in division.bridges]
    severs |= {tie_ids[row]: ties[row] for row in division.severed}
    return replace(plan, sides=division.sides, severs=severs, links=added, cut=cut)


def _on_one_neuron(workbench: Workbench, clicks: list[list[Click]]) -> tuple[list[list[Place | None]], frozenset[int]]:
    """That is the neuron with both colours or, failing that, with most seeds."""

    def located(click: Click) -> Place | None:
        try:
            return place_of(click, workbench.ledger, workbench.dataset, workbench.lock)
        except NotFoundError:
            return None

    places, neuron_of = [[located(click) for click in own] for own in clicks], workbench.ledger.graph.neuron_of
    first, second = (Counter(neuron_of(place.supervoxel) for place in own if place) for own in places)
    neuron = max(first + second, key=lambda it: (it in first and it in second, first[it] + second[it]), default=0)
    members = workbench.ledger.members(neuron)
    return [[place if place and place.supervoxel in members else None for place in own] for own in places], members


def _candidates_within(
    workbench: Workbench, members: frozenset[int], linked: set[frozenset[int]]
) -> Iterator[tuple[Proposal, tuple[int, ...]]]:
    """Links are mostly a tree. The candidates that they made needless say where else the neuron holds together."""
    merges, ledger = workbench.queues.merges, workbench.ledger
    for candidate in (merges.proposals[rank] for rank in merges.ranks_at(members)):
        ends = frozenset(pair := ledger.neurons.ends(candidate))
        if len(ends) == 2 and ends <= members and ends not in linked and not ledger.answer(candidate.key):
            yield candidate, pair


def _locate_links(
    workbench: Workbench, dataset: Dataset, supervoxel: int, links: list[Tie], pairs: list[Pair]
) -> list[tuple[int, Tie]]:
    """Return the row of each of `links` at `supervoxel` that has no junction stored, and that link at its junction.

    Such a link holds the interior points of its supervoxels, or the origin. Stored logs have them for merges by ID, and
    adoptions for merges without a candidate. `pairs` are the current supervoxels of `links`.
    """
    located = []
    for row, (link, pair) in enumerate(zip(links, pairs, strict=False)):
        if supervoxel in pair:
            anchors_nm = [workbench.ledger.get_anchor_nm(it) for it in link.supervoxels]
            if not np.any(link.points_nm) or np.allclose(link.points_nm, anchors_nm, rtol=0, atol=0.01):
                located.append((row, Tie(pair, find_junction(dataset, pair), link.probability)))
    return located


def _draft_cut(workbench: Workbench, dataset: Dataset, seeds: list[list[Place]]) -> Cut | None:
    shared = {seed.supervoxel for seed in seeds[0]} & {seed.supervoxel for seed in seeds[1]}
    if len(shared) > 1:
        raise InputError(f"{len(shared)} supervoxels hold seeds of both colours; cut them one at a time.")
    if not shared:
        return None
    (parent,) = shared
    points_nm = [[seed.point_nm for seed in own if seed.supervoxel == parent] for own in seeds]
    return workbench.run(_cut_between, dataset, parent, points_nm)


def _cut_between(dataset: Dataset, parent: int, points_nm: list[list[Float3]]) -> Cut:
    membranes = dataset.cache / AFFINITIES_FILE
    parent_key = compute_supervoxel_key(dataset, parent)
    name = fingerprint(dataset.manifest.version, parent_key, points_nm, membranes.exists() and membranes.read_bytes())
    path = dataset.cache / CUTS_FOLDER / f"{name}.safetensors"
    try:
        os.utime(path)  # The least recently modified previews are removed first.
    except FileNotFoundError:
        write_table(path, partition_between(dataset, parent, [np.array(own) for own in points_nm]))
    first, second = (int(fingerprint(name, side), 16) for side in (0, 1))
    return Cut(parent, (first, second), float3(load_file(path)["seam_nm"]), path.relative_to(dataset.folder).as_posix())


def split(plan: SplitPlan, flag: Proposal | None, workbench: Workbench, request: Request) -> Edit:
    """`flag` is a merger flag that this mends."""
    seeds = [seed for own in plan.seeds for seed in own]
    if not all(seeds):
        raise ConflictError(f"{seeds.count(None)} of the seeds are not on the neuron; move or remove them.")
    if not plan.sides:
        raise InputError("A split needs seeds of both colours.")
    ends = [workbench.ledger.cuts.today(*seed) for seed in seeds if seed]
    for revision in (request.seen_revision, plan.revision):
        workbench.check_unchanged(ends, replace(request, seen_revision=revision))
    if flag and (flag.kind is not Kind.MERGER or workbench.ledger.neurons.ends(flag)[0] not in plan.whole):
        raise InputError("Only a merger flag on this neuron can be answered with a split.")
    cut, links = plan.cut, plan.links
    if cut:
        digest = compute_partition_digest(plan.dataset.folder / cut.file)
        file = f"{CUTS_FOLDER}/{digest}.safetensors"
        copy_durably(plan.dataset.folder / cut.file, plan.dataset.folder / file)
        children = allocate_child_ids(
            cut.parent, digest, workbench.project.dataset.index, workbench.ledger.cuts.made_by
        )
        lasting = dict(zip(cut.children, children, strict=True))
        cut = replace(cut, children=children, file=file)
        pairs = ((lasting.get(a, a), lasting.get(b, b)) for a, b in (link.supervoxels for link in links))
        links = [replace(link, supervoxels=pair) for link, pair in zip(links, pairs, strict=True)]
    return Edit(Action.SPLIT, request.author, flag, tuple(links), tuple(plan.severs), cut)
