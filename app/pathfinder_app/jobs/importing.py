"""Imports what other tools have made of a project's supervoxels: an agglomeration, or proposals for merges."""

import math
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from pathfinder_app.config import Config
from pathfinder_app.jobs.import_plan import (
    ImportPlan,
    check_any_resolved,
    describe_unresolved_rows,
    plan_edges,
    plan_mapping,
)
from pathfinder_app.jobs.imported_ids import IdResolver
from pathfinder_app.names import IMPORTER, Action
from pathfinder_app.project import Project
from pathfinder_app.review.deciding import adopt, permitted
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.workbench import Request, Workbench
from pathfinder_app.storage.edits import Edit, Tie, append_edits
from pathfinder_app.storage.outside import save_outside_proposals
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import float3
from pathfinder_engine.core.graph import Pair, SegmentGraph
from pathfinder_engine.core.meeting import contacts_among, meeting_points
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.proposal import Evidence, Kind, Proposal, expected_gain
from pathfinder_engine.core.tabular.agglomerations import EdgeList, read_agglomeration, read_edges
from pathfinder_engine.core.tabular.verdicts import Verdict
from pathfinder_engine.ranker.lengths import typical_lengths_nm


def import_agglomeration(
    project: Project, config: Config, source: str, progress: Progress, min_probability: float | None = None
) -> str:
    """Store the merges as one edit, which can be undone, and return a summary.

    Like any adoption, it respects rejections and somas. `min_probability` selects rows of a scored list of edges.
    """
    agglomeration = read_agglomeration(source)
    with project.exclusively("serve", "An agglomeration is an edit; stop `pathfinder serve` while it is imported."):
        workbench = Workbench(project, config)
        resolver = IdResolver(project.dataset.index, workbench.ledger.cuts)
        if isinstance(agglomeration, EdgeList):
            plan = plan_edges(agglomeration, resolver, min_probability)
        elif min_probability is None:
            plan = plan_mapping(agglomeration, resolver)
        else:
            raise InputError(f"--min-probability is for a list of edges, but {source} is a mapping.")
        return " ".join([*_apply_plan(plan, workbench, source, progress), *plan.messages])


def _apply_plan(plan: ImportPlan, workbench: Workbench, source: str, progress: Progress) -> list[str]:
    ledger = workbench.ledger
    locate_pairs = partial(_locate_pairs, workbench.project, ledger, progress)
    for split in locate_pairs(plan.splits):
        if ledger.neurons.is_connected(split):
            raise InputError(
                f"{source} splits supervoxels {split.supervoxels[0]} and {split.supervoxels[1]}, which are one neuron "
                "here. An import only merges; import a mapping of the result into a project without merges."
            )
    edges = locate_pairs([*plan.edges, *_find_spanning_pairs(plan.neuron_labels, workbench.dataset, progress)])
    rejections = locate_pairs(plan.rejections)
    if permitted(edges, workbench):
        if plan.needs_base:
            raise InputError(
                f"{source} starts with a split, so it edits an agglomeration that it does not contain; "
                "import a mapping of the result instead."
            )
        edit = workbench.commit(Request(IMPORTER), partial(adopt, edges))
        messages = [f"Imported {len(edit.links):,} merges as edit {edit.id}."]
    else:
        messages = [f"{source} adds no merge to this project."]
    if forbidden_count := sum(not ledger.neurons.is_connected(edge) for edge in edges):
        messages.append(f"Left out {forbidden_count:,} that a rejection, a split or two somas forbid.")
    return messages + _store_rejections(rejections, workbench)


def _store_rejections(rejections: list[Tie], workbench: Workbench) -> list[str]:
    ledger, edits, joined_count = workbench.ledger, {}, 0
    for rejection in rejections:
        if ledger.neurons.is_connected(rejection):
            joined_count += 1
        elif not ledger.neurons.are_parted(*ledger.neurons.ends(rejection)):
            proposal = Proposal(Kind.MERGE, rejection.supervoxels, rejection.points_nm, None, IMPORTER)
            edits[proposal.key] = Edit(Action.REJECT, IMPORTER, proposal)
    messages = [f"Left out {joined_count:,} rejections of pairs that are one neuron here."] if joined_count else []
    if edits:
        append_edits(workbench.project.database, list(edits.values()))
        messages.insert(0, f"Imported {len(edits):,} rejections, as one edit each.")
    return messages


def _locate_pairs(project: Project, ledger: Ledger, progress: Progress, pairs: list[Pair]) -> list[Tie]:
    """Return an edge for each pair of resolved IDs, with a point in each supervoxel where the two meet."""
    cuts = ledger.cuts
    # Two source supervoxels meet in the uncut volume. If one is cut, that point selects its child.
    current_pairs = {pair: (cuts.today(pair[0]), cuts.today(pair[1])) for pair in pairs if cuts.made_by.keys() & pair}
    source_pairs = {pair: pair for pair in pairs if pair not in current_pairs}
    edges = {}
    for dataset, group in ((project.dataset, source_pairs), (ledger.dataset(project.dataset), current_pairs)):
        points_nm = meeting_points(dataset, list(group.values()), progress) if group else ()
        for (pair, endpoints), (a_nm, b_nm) in zip(group.items(), points_nm, strict=True):
            edges[pair] = Tie(endpoints, (float3(a_nm), float3(b_nm)))
    return [edges[pair] for pair in pairs]


def _find_spanning_pairs(neuron_labels: dict[int, int], dataset: Dataset, progress: Progress) -> list[Pair]:
    """Return pairs that connect each neuron's supervoxels.

    The widest contacts come first, so that a later split finds the neuron's real joints. Each component that touches
    no other is then attached to the nearest supervoxel.
    """
    if not neuron_labels:
        return []
    contacts = contacts_among(dataset, list(neuron_labels), progress)
    order = np.argsort(-contacts["faces"], kind="stable")
    touching = zip(contacts["a"][order].tolist(), contacts["b"][order].tolist(), strict=True)
    pairs = [(a, b) for a, b in touching if neuron_labels[a] == neuron_labels[b]]
    graph, components_by_label = SegmentGraph(pairs), defaultdict(set)
    for supervoxel, label in neuron_labels.items():
        components_by_label[label].add(graph.members(supervoxel))
    for components in components_by_label.values():
        attached, *detached = sorted(map(sorted, components), key=lambda members: (-len(members), members[0]))
        for members in detached:
            members_nm, attached_nm = (
                dataset.grid.centre_nm(dataset.index.anchor[dataset.index.rows(ids)]) for ids in (members, attached)
            )
            distances_nm, nearest = KDTree(members_nm).query(attached_nm)
            pairs.append((attached[distances_nm.argmin()], members[nearest[distances_nm.argmin()]]))
            attached += members
    return pairs


def import_proposals(project: Project, source: str, progress: Progress) -> str:
    """Replace the proposals that were imported before, and return a summary."""
    ledger = Ledger.of(project)
    probabilities, messages = _read_proposals(source, IdResolver(project.dataset.index, ledger.cuts))
    edges = _locate_pairs(project, ledger, progress, list(probabilities))
    current_ids = np.array([ledger.neurons.ends(edge) for edge in edges], np.uint64).ravel()
    lengths_nm = typical_lengths_nm(ledger.dataset(project.dataset).volumes_nm3(current_ids)).reshape(-1, 2).round()
    evidence, proposals = Evidence(imported=Path(source).name), []
    for edge, probability, pair_nm in zip(edges, probabilities.values(), lengths_nm, strict=True):
        gain, lengths = float(expected_gain(probability or 0, pair_nm)), tuple(pair_nm.tolist())
        proposals.append(
            Proposal(Kind.MERGE, edge.supervoxels, edge.points_nm, probability, IMPORTER, evidence, gain, lengths)
        )
    save_outside_proposals(project.database, proposals)
    return " ".join([f"Imported {len(proposals):,} proposals into the queue of merges.", *messages])


def _read_proposals(source: str, resolver: IdResolver) -> tuple[dict[Pair, float | None], list[str]]:
    """Return each pair's highest probability, and a sentence for each kind of row that is skipped."""
    edges = read_edges(source)
    if (probabilities := edges.parse_probabilities()) is None:
        probabilities = np.full(len(edges.ids), np.nan)
    ids = resolver.resolve_ids(edges.ids, edges.source_ids)
    if edges.source_ids is not None:  # Where a cut is missing, the proposal is about the whole supervoxel.
        ids = np.where(ids == 0, resolver.resolve_ids(edges.source_ids, edges.source_ids), ids)
    check_any_resolved(edges.table, ids != 0, edges.ids)
    is_open = edges.has_verdict(Verdict.ACCEPT, Verdict.UNDECIDED) & edges.ids.all(axis=1)
    rows = np.flatnonzero(is_open & ids.all(axis=1) & (ids[:, 0] != ids[:, 1]))
    if not len(rows):
        raise InputError(f"No row of {source} proposes a merge of two supervoxels of this project.")
    pair_probabilities: dict[Pair, float | None] = {}
    for (a, b), probability in zip(np.sort(ids[rows]).tolist(), probabilities[rows].tolist(), strict=True):
        previous = pair_probabilities.setdefault((a, b), None)
        if not math.isnan(probability):
            pair_probabilities[a, b] = max(probability, previous or 0.0)
    messages = describe_unresolved_rows(is_open & ~ids.all(axis=1))
    if closed_count := int((~is_open).sum()):
        messages.append(f"Skipped {closed_count:,} rows that are rejected or name no pair.")
    return pair_probabilities, messages
