"""Trimming, merger flags and cuts, on affinities that are made from a known answer."""

import numpy as np
import pytest
import torch

from pathfinder_engine.core.blocks import BlockStore, write_table
from pathfinder_engine.core.cuts import Partition
from pathfinder_engine.core.proposal import Kind, Proposal
from pathfinder_engine.core.stages import save_affinities
from pathfinder_engine.learning.parts import Parts
from pathfinder_engine.learning.trunk_training import affinity_targets
from pathfinder_engine.metrics.mergers import cut_scores
from pathfinder_engine.sense.gaps import Gaps
from pathfinder_engine.surgery.cutting import partition_between
from pathfinder_engine.surgery.flags import membrane_flags
from pathfinder_engine.surgery.seeding import proposed_seeds
from tests.support import BIG, GRID, OFFSET, dataset_of

AXON, SWALLOWED = np.s_[3:8, 20:25], np.s_[3:8, 20:25, 20:40]


@pytest.fixture
def swallowed():
    """Supervoxel 1 is a dendrite that has taken the middle of the axon beside it. The axon's ends are 2 and 3."""
    neurons = np.zeros((12, 30, 60), np.int64)
    neurons[1:11, 2:20], neurons[AXON] = 1, 2
    supervoxels = neurons.astype(np.uint32)
    supervoxels[SWALLOWED], supervoxels[(*AXON, slice(40, None))] = 1, 3
    return supervoxels, (255 * affinity_targets(torch.from_numpy(neurons)[None])[0][0]).byte().numpy()


def test_a_swallowed_stretch_goes_back_to_its_own_neurite(swallowed):
    supervoxels, affinities = swallowed
    parts = Parts.of(supervoxels, affinities)
    seams, trimmed = parts.seams(), parts.trimmed()
    assert parts.owner[seams["b"]].tolist() == [1] and seams["voxel_b"][0, 1] == 20
    assert (trimmed[4:7, 21:24, 20:40] > 1).all() and (trimmed[1:11, 2:19] == 1).all()
    supervoxels[SWALLOWED] = 0
    assert (Parts.of(supervoxels, affinities).trimmed()[4:7, 21:24, 20:40] > 1).all()


def test_a_proposed_cut_follows_the_trunks_membrane_in_a_blank_image(tmp_path, swallowed):
    supervoxels, affinities = swallowed
    labels = np.where(supervoxels > 0, supervoxels + np.uint64(BIG), np.uint64(0))
    dataset = dataset_of(tmp_path, labels, image=np.full(labels.shape, 128, np.uint8))
    store = BlockStore(dataset.cache / "affinities", dataset.box, dataset.box.shape)
    write_table(store.path(dataset.box), {"affinities": affinities})
    save_affinities(dataset, store, GRID)
    seeds_nm = proposed_seeds(dataset, BIG + 1, tuple(GRID.centre_nm(np.add(OFFSET, (5, 20, 30)))))
    partition = Partition(partition_between(dataset, BIG + 1, [np.array(own) for own in seeds_nm]))
    voxels = np.argwhere(supervoxels == 1)
    assert np.array_equal(partition.sides_at(GRID.centre_nm(voxels + OFFSET)), voxels[:, 1] >= 20)


def test_flags_need_a_clear_membrane_or_a_very_sure_shape(config):
    def by_shape(supervoxel, plausibility):
        return Proposal(Kind.MERGER, (supervoxel,), ((0, 0, 0),), 1 - plausibility, "test", {"shape": plausibility})

    rows = [
        (1, 0, 0.1, 9e6),
        (1, 100, 0.2, 9e6),
        (1, 2000, 0.2, 9e6),
        (2, 0, 0.58, 9e6),
        (3, 0, 0.1, 1e5),
        (4, 0, 0.1, 9e6),
    ]
    ids, x_nm, affinity, stray_nm3 = map(np.array, zip(*rows, strict=True))
    seams = {"id": ids, "point_nm": np.outer(x_nm, (0, 0, 1)), "affinity": affinity, "stray_nm3": stray_nm3}
    flags = membrane_flags(seams, [by_shape(4, 0.2), by_shape(5, 0.2), by_shape(6, 0.01)], config.mergers, "test")
    flags.sort(key=lambda it: -it.priority)
    assert [(it.supervoxels[0], it.points_nm[0][2]) for it in flags] == [(4, 0), (1, 0), (1, 2000), (6, 0)]


def test_a_mask_is_followed_only_where_no_supervoxel_carries_it_on():
    numbers, mask = np.full((20, 40, 40), 9), np.zeros((20, 40, 40), np.float32)
    numbers[8:12, 18:23, :20], mask[8:12, 18:23] = 1, 0.9
    assert Gaps(1, numbers, mask, GRID.voxel_size_nm).lead().tolist() == [10, 20, 32]
    numbers[8:12, 18:23, 30:] = 2
    gaps = Gaps(1, numbers, mask, GRID.voxel_size_nm)
    ends, gap_nm, bridge = gaps.to(2)
    assert gaps.lead() is None and (ends[:, 2].tolist(), gap_nm, bridge) == ([19, 30], 11 * 18, 0.8)
    mask[..., 25] = 0
    assert Gaps(1, numbers, mask, GRID.voxel_size_nm).to(2)[2] == 0


def test_cuts_are_scored_by_what_each_side_holds():
    sides = {1: [[90, 2], [1, 20]], 2: [[90, 12], [1, 8]], 3: [[50, 5], [40, 0]], 4: None}
    flags = [Proposal(Kind.MERGER, (it,), ((0, 0, 0),), 1, "test") for it in sides]
    scores = cut_scores(flags, {1, 2, 4}, lambda flag: (own := sides[flag.supervoxels[0]]) and np.array(own))
    assert scores == {"cuts": 3, "right": 2, "clean": 1, "mended": 1}
