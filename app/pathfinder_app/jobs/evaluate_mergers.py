"""Scores merger flags and their proposed cuts: on a project's own supervoxels, and with mergers planted among them."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import fastremap
import numpy as np

from pathfinder_app.config import Config
from pathfinder_app.project import Project
from pathfinder_engine.core.cuts import Partition
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.importing import import_dataset
from pathfinder_engine.core.meeting import contacts_among
from pathfinder_engine.core.progress import Progress
from pathfinder_engine.core.proposal import Proposal
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.device import choose_device
from pathfinder_engine.metrics.mergers import cut_scores, merger_scores, pairs_to_plant, real_mergers
from pathfinder_engine.metrics.reference import Comparison, Protocol, read_reference
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.flagging import merger_flags
from pathfinder_engine.pipeline.sensing import measure_morphology
from pathfinder_engine.pipeline.workspace import Workspace
from pathfinder_engine.surgery.cutting import partition_between
from pathfinder_engine.surgery.seeding import proposed_seeds

Scores = dict[str, int]


def evaluate_mergers(
    project: Project, truth: str, protocol: Protocol, planted: int, config: Config, device: str, progress: Progress
) -> dict[str, Scores]:
    dataset = project.dataset
    reference = read_reference(truth, dataset, protocol, config, progress)
    if reference.labels is None:
        raise InputError("Cuts are scored by voxels, so the reference must be labels, not skeletons.")
    workspace = Workspace(dataset, config, Models(choose_device(device), config.models), progress)
    comparison = reference.compare(dataset.segmentation[0], progress)
    report = {"real": _scores(workspace, comparison, reference.labels, None)}
    contacts = contacts_among(dataset, dataset.index.ids.tolist() if planted else [], progress)
    if pairs := pairs_to_plant(comparison, contacts, planted, np.random.default_rng(0)):
        labels, fused = dataset.segmentation[0], {b: a for a, b in pairs}
        merged = replace(
            labels, fetch=lambda box: fastremap.remap(labels.fetch(box), fused, preserve_missing_labels=True)
        )
        with TemporaryDirectory(prefix="pathfinder-") as scratch:
            copy = import_dataset(Path(scratch), dataset.image[0], merged, progress)
            comparison = reference.compare(copy.segmentation[0], progress)
            report["planted"] = _scores(
                replace(workspace, dataset=copy), comparison, reference.labels, {*fused.values()}
            )
    return report


def _scores(workspace: Workspace, comparison: Comparison, neurons: Volume, among: set[int] | None) -> Scores:
    flags, mergers = merger_flags(workspace, measure_morphology(workspace), ""), real_mergers(comparison)
    if among:
        flags, mergers = [flag for flag in flags if flag.supervoxels[0] in among], among
    workspace.progress("Cutting", 0, 1)
    cuts = cut_scores(flags, mergers, partial(_cut_overlaps, workspace.dataset, neurons))
    workspace.progress("Cutting", 1, 1)
    return merger_scores(comparison, flags) | {"mergers": len(mergers)} | cuts


def _cut_overlaps(dataset: Dataset, neurons: Volume, flag: Proposal) -> np.ndarray | None:
    (supervoxel,), labels = flag.supervoxels, dataset.segmentation[0]
    if not (seeds_nm := proposed_seeds(dataset, supervoxel, flag.points_nm[0])):
        return None
    try:
        partition = Partition(partition_between(dataset, supervoxel, [np.array(own) for own in seeds_nm]))
    except InputError:  # The seeds are too close together.
        return None
    boxes = dataset.index.piece_boxes(supervoxel)
    voxels = np.concatenate([np.argwhere(labels.read(box) == np.uint64(supervoxel)) + box.start for box in boxes])
    ids, neuron = np.unique(neurons.values_at(voxels), return_inverse=True)
    overlaps = np.zeros((2, len(ids)))
    np.add.at(overlaps, (partition.sides_at(dataset.grid.centre_nm(voxels)).astype(int), neuron), ids[neuron] != 0)
    return overlaps
