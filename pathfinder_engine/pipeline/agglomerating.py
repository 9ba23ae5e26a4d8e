"""FFN agglomeration over the volume: decision points, then resegmentation by each checkpoint in turn."""

import math
from functools import partial

import numpy as np

from pathfinder_engine.core.blocks import BlockStore
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.labels import renumber
from pathfinder_engine.core.table import Table, best_rows, take
from pathfinder_engine.ffn.model import Ffn
from pathfinder_engine.ffn.resegmentation import Trial, agree, box_around, decision_points
from pathfinder_engine.ffn.stepping import Job, run_together
from pathfinder_engine.learning.device import BYTES_PER_VOXEL, fitting
from pathfinder_engine.models import Checkpoint
from pathfinder_engine.pipeline.windows import ffn_image
from pathfinder_engine.pipeline.workspace import Affinities, Workspace
from pathfinder_engine.sense.pairs import combine_pairs


def resegmented_pairs(workspace: Workspace, classes: Table) -> Table:
    """The pairs `a`, `b` that every checkpoint joins, and the `point_nm` of each decision."""
    settings, ffn = workspace.settings.agglomeration, workspace.settings.ffn
    checkpoints, trials = workspace.models.ranked(Ffn, ffn.model, settings.checkpoints), settings.resegmentation
    grid = checkpoints[0].network.grid
    affinities = Affinities(workspace, grid, checkpoints[0].network.spec.reads_trunk)
    affinities.make()
    points = workspace.supervoxel_store("decision-points", grid, affinities.store.key, trials.widest_gap_nm)
    workspace.fill(points, partial(_decision_tile, affinities), "Decision points")
    contacts = combine_pairs([points.table()])
    pairs = {"a": contacts["a"], "b": contacts["b"], "voxel": contacts["voxel_a"]}
    if affinities.trunk:
        pairs = take(pairs, contacts["affinity_sum"] >= trials.least_affinity * contacts["faces"])
    if settings.axons_only and len(classes["id"]):
        main = take(classes, best_rows(classes["id"], classes["voxels"]))
        axons = main["id"][np.isin(main["class"], workspace.settings.classes.numbers("axon"))]
        pairs = take(pairs, np.isin(pairs["a"], axons) & np.isin(pairs["b"], axons))
    for number, checkpoint in enumerate(checkpoints, 1):
        asked = workspace.supervoxel_store("resegmentation-pairs", grid, [it.tobytes() for it in pairs.values()])
        asked.scatter(pairs, pairs["voxel"])
        inputs = (
            asked.key,
            affinities.store.key,
            checkpoint.digest,
            trials,
            ffn.flood.bias_above_share,
            ffn.flood.float32,
        )
        tried = workspace.store("resegmentation", grid, *inputs)
        step = f"FFN agglomeration, checkpoint {number}"
        workspace.infer(tried, partial(_trial_tile, checkpoint, affinities, asked), step)
        pairs = take(asked.table(), agree(tried.table(), settings))
    return {"a": pairs["a"], "b": pairs["b"], "point_nm": grid.centre_nm(pairs["voxel"])}


def _decision_tile(affinities: Affinities, tile: Box) -> Table:
    workspace, grid = affinities.workspace, affinities.grid
    gap_nm, labels = workspace.settings.agglomeration.resegmentation.widest_gap_nm, workspace.dataset.labels_on(grid)
    halo = tile.grow(grid.voxels_spanning(gap_nm)).extend(1).intersect(labels.box)
    numbers, ids = renumber(labels.read(halo))
    found = decision_points(numbers, affinities.volume.read(halo), grid, gap_nm, tile.slices_in(halo))
    return (
        found
        | {side: ids[found[side]] for side in "ab"}
        | {f"voxel_{it}": found[f"voxel_{it}"] + halo.start for it in "ab"}
    )


def _trial_tile(checkpoint: Checkpoint[Ffn], affinities: Affinities, asked: BlockStore, tile: Box) -> Table:
    workspace, network, pairs = affinities.workspace, checkpoint.network, asked.load(tile)
    settings, flood = workspace.settings.agglomeration.resegmentation, workspace.settings.ffn.flood
    halo = tile.grow(np.array(box_around(np.zeros(3, int), network.spec, settings).shape) // 2 + 1)
    volumes = ffn_image(workspace.dataset, network.spec), affinities.volume, workspace.dataset.labels_on(network.grid)
    arrays = [volume.read(halo) for volume in volumes]
    ids = zip(pairs["a"].tolist(), pairs["b"].tolist(), strict=True)
    trials = [Trial(network.spec, settings, flood.bias_above_share, pair) for pair in ids]

    def job(trial: Trial, voxel: np.ndarray) -> Job:
        region = box_around(voxel, network.spec, settings).slices_in(halo)
        image, openness, labels = (array[..., *region] for array in arrays)
        return trial.run(image, openness, labels, network.device)

    at_once = fitting(network.device, BYTES_PER_VOXEL * math.prod(network.spec.field_of_view), settings.batch_size)
    run_together(network, map(job, trials, pairs["voxel"]), at_once, flood.float32)
    return {
        "iou": np.array([trial.iou for trial in trials]),
        "shares": np.reshape([trial.shares for trial in trials], (-1, 2, 2)),
        "deleted": np.reshape([trial.deleted for trial in trials], (-1, 2)),
    }
