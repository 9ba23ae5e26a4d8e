"""Reads a reference, compares a segmentation with it block by block, and scores any grouping of the supervoxels."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pathfinder_engine.core.classes import check_classes, class_number, is_table, read_class_table
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.labels import count_overlaps
from pathfinder_engine.core.progress import Progress, silent
from pathfinder_engine.core.resample import resample_labels
from pathfinder_engine.core.settings import PipelineSettings
from pathfinder_engine.core.sources import open_over
from pathfinder_engine.core.sources.locations import hdf5_location
from pathfinder_engine.core.swc import TYPES, holds_swc, read_swc
from pathfinder_engine.core.table import Table, best_rows, concatenate, group_pairs, take
from pathfinder_engine.core.tiled_shapes import TILE
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.metrics.scores import ReferenceSkeletons, skeleton_scores, voxel_scores
from pathfinder_engine.metrics.skeletons import from_tracings, skeletonise, stored_skeletons

# Skeletons that span less than this share of the volume's longest side were surely read in the wrong unit.
LEAST_SPAN = 0.02


@dataclass(frozen=True)
class Protocol:
    """How the reference is read, and what counts."""

    merge_nodes: int = 10
    axes: str | None = None
    swc_unit_nm: Float3 = (1000.0, 1000.0, 1000.0)
    only_class: str | None = None
    classes: str | None = None  # A class volume, or a table of reference neurons. SWC types serve without it.
    border_nm: float = 0.0
    seed_class: str | None = None  # Traces start in this class.


@dataclass(frozen=True)
class Comparison:
    """One segmentation against the reference."""

    truth: "Reference"
    node_supervoxels: np.ndarray
    overlaps: Table  # `supervoxel`, `neuron` and their shared `voxels`, or nodes if there are no reference labels.

    def main_neurons(self) -> dict[int, int]:
        """For each supervoxel, the reference neuron that holds most of it."""
        supervoxels, neurons, pair = group_pairs(self.overlaps["supervoxel"], self.overlaps["neuron"])
        best = best_rows(supervoxels, np.bincount(pair, self.overlaps["voxels"]))
        return {it: neuron for it, neuron in zip(supervoxels[best].tolist(), neurons[best].tolist(), strict=True) if it}

    def skeleton_score(self, graph: SegmentGraph) -> dict[str, float]:
        truth = self.truth
        return skeleton_scores(
            truth.skeletons, graph.neurons_of(self.node_supervoxels), truth.merge_nodes, truth.inland
        )

    def score(self, graph: SegmentGraph) -> dict[str, float]:
        if self.truth.labels is None:
            return self.skeleton_score(graph)
        segments = graph.neurons_of(self.overlaps["supervoxel"])
        return self.skeleton_score(graph) | voxel_scores(segments, self.overlaps["neuron"], self.overlaps["voxels"])


@dataclass(frozen=True)
class Reference:
    skeletons: ReferenceSkeletons
    labels: Volume | None
    merge_nodes: int
    inland: np.ndarray  # By node: further from every face than the border.
    of_one_class: bool
    is_seedable: np.ndarray  # By node.

    def compare(self, segmentation: Volume, progress: Progress = silent) -> Comparison:
        supervoxels = segmentation.values_at(segmentation.grid.voxel_at(self.skeletons.nodes_nm))
        if self.labels is None:
            parts = [count_overlaps(supervoxels, self.skeletons.neurons)]
        else:
            tiles, parts = list(self.labels.box.tiles(TILE)), []
            resampled = resample_labels(segmentation, self.labels.grid)
            for done, tile in enumerate(tiles, 1):
                parts.append(count_overlaps(resampled.read(tile), self.labels.read(tile)))
                progress("Comparing voxels", done, len(tiles))
        overlaps = concatenate(dict(zip(("supervoxel", "neuron", "voxels"), part, strict=True)) for part in parts)
        neurons = overlaps["neuron"].astype(np.uint64)
        overlaps = take(overlaps, np.isin(neurons, self.skeletons.neurons) if self.of_one_class else neurons != 0)
        if not overlaps["supervoxel"].any():
            raise InputError("The reference labels no voxel that the segmentation covers.")
        return Comparison(self, supervoxels, overlaps)


def read_reference(
    source: str, dataset: Dataset, protocol: Protocol, settings: PipelineSettings, progress: Progress = silent
) -> Reference:
    """SWC files, or labels. An HDF5 file's `/labels` may come with `/skeletons`; other labels are skeletonised here."""
    labels, types = None, None
    if holds_swc(source):
        skeletons, types = _traced(source, dataset, protocol.swc_unit_nm)
    else:
        file, name = hdf5_location(source) or (None, None)
        whole = open_over(
            f"{source}:/labels" if file and not name else source, protocol.axes, dataset.grid, dataset.box
        )
        if whole.grid != dataset.grid:
            raise InputError(f"{source} must hold integer labels at the project's voxel size.")
        labels = replace(whole, box=dataset.box)
        owns_skeletons = file and (name or "labels").strip("/") == "labels" and whole.box == dataset.box
        stored = stored_skeletons(str(file), labels) if owns_skeletons else None
        skeletons = stored or skeletonise(labels, settings.skeletons, progress)
    of_class = partial(_of_class, skeletons, types, dataset, protocol, settings.classes.names)
    if protocol.only_class:
        skeletons = skeletons.only(of_class(protocol.only_class))
        if not len(skeletons.edges):
            raise InputError(f"The reference has no skeleton of the class {protocol.only_class} in this volume.")
    low_nm, high_nm = dataset.grid.corner_nm(dataset.box.start), dataset.grid.corner_nm(dataset.box.stop)
    inland = np.minimum(skeletons.nodes_nm - low_nm, high_nm - skeletons.nodes_nm).min(axis=1) >= protocol.border_nm
    if not inland.any():
        raise InputError(f"A border of {protocol.border_nm:g} nm leaves none of the reference; choose a narrower one.")
    is_seedable = of_class(protocol.seed_class) if protocol.seed_class else np.ones(len(inland), bool)
    return Reference(skeletons, labels, protocol.merge_nodes, inland, bool(protocol.only_class), is_seedable)


def _traced(source: str, dataset: Dataset, unit_nm: Float3) -> tuple[ReferenceSkeletons, np.ndarray]:
    tracings = read_swc(source, unit_nm)
    given_nm, sides_nm = np.vstack([it.nodes_nm for it in tracings]), dataset.grid.corner_nm(dataset.box.shape)
    hint = f"read in units of {unit_nm[2]:g} nm; say what their unit is with --swc-unit"
    if dataset.box.contains(dataset.grid.voxel_at(given_nm)).sum() < 2:
        raise InputError(f"The skeletons lie outside the volume when {hint}.")
    if np.ptp(given_nm, axis=0).max() < LEAST_SPAN * sides_nm.max():
        raise InputError(f"The skeletons span only {np.ptp(given_nm, axis=0).max():.0f} nm when {hint}.")
    skeletons, types = from_tracings(tracings)
    inside = dataset.box.contains(dataset.grid.voxel_at(skeletons.nodes_nm))
    if not len(skeletons.only(inside).edges):
        raise InputError(f"The skeletons barely enter the volume when {hint}.")
    return skeletons.only(inside), types[inside]


def _of_class(
    skeletons: ReferenceSkeletons,
    types: np.ndarray | None,
    dataset: Dataset,
    protocol: Protocol,
    names: tuple[str, ...],
    wanted: str,
) -> np.ndarray:
    source = protocol.classes
    if source is None:
        if types is None or wanted.casefold() not in TYPES:
            raise InputError(f"Say which parts of the reference are of the class {wanted} with --truth-classes.")
        return np.isin(types, TYPES[wanted.casefold()])
    if is_table(source):
        if types is not None:
            raise InputError("SWC skeletons have no IDs for a class table to name; use their types or a class volume.")
        class_of = read_class_table(source, names)
        classes = np.array([class_of.get(neuron, 0) for neuron in skeletons.neurons.tolist()])
    else:
        volume = open_over(source, protocol.axes, dataset.grid, dataset.box)
        check_classes(classes := volume.values_at(volume.grid.voxel_at(skeletons.nodes_nm)), names, source)
    return np.asarray(classes == class_number(wanted, names))
