"""Contacts, surfaces, flags and suspects, each against a planted answer."""

import numpy as np
import pytest
import torch

from pathfinder_engine.core.contacts import find_contacts
from pathfinder_engine.core.geometry import Box
from pathfinder_engine.core.morphology import Morphology, summarise
from pathfinder_engine.core.proposal import Kind
from pathfinder_engine.core.skeletons import Skeletons
from pathfinder_engine.shape.mergers import flag_mergers
from pathfinder_engine.shape.model import farthest_points
from pathfinder_engine.shape.surface import Surfaces, sample_faces
from pathfinder_engine.suspects.finder import Lead, SuspectFinder
from tests.support import BIG, GRID, OFFSET, dataset_of


def test_a_contact_is_placed_where_it_is_open():
    labels = np.full((4, 10, 6), 2, np.uint32)
    labels[..., 3:] = 1
    affinities = np.zeros((3, *labels.shape), np.uint8)
    affinities[2, 1, 8, 2] = 255
    contacts = find_contacts(labels, affinities, (slice(None),) * 3)
    assert [contacts[name].tolist() for name in ("a", "b", "faces", "affinity_sum")] == [[1], [2], [40], [1]]
    assert (contacts["voxel_a"].tolist(), contacts["voxel_b"].tolist()) == ([[1, 8, 3]], [[1, 8, 2]])


def test_the_surface_of_a_union_has_no_inner_wall():
    labels = np.zeros((20, 30, 60), np.uint32)
    labels[2:18, 2:28, 2:30], labels[2:18, 2:28, 30:58] = 1, 2
    rng = np.random.default_rng(0)
    surfaces, centre_nm = (
        Surfaces(sample_faces(labels, Box.of_shape(labels.shape), GRID, 700, rng)),
        GRID.corner_nm((10, 15, 30)),
    )

    def nearest_nm(members):
        return np.linalg.norm(np.vstack(surfaces.around(members, centre_nm, 1000)), axis=1).min()

    assert nearest_nm([1]) < 80 and nearest_nm([1, 2]) >= 13 * 18


def test_farthest_points_spread_out():
    line = torch.tensor([0.0, 0.1, 10, 5, 9.9])[None, :, None] * torch.ones(3)
    assert farthest_points(line, 3).tolist() == [[0, 2, 3]]


def test_only_a_run_of_implausible_nodes_is_flagged(config):
    plausibility = np.full(14, 0.9)
    plausibility[[1, 7, 8, 9, 10]] = 0.01, 0.03, 0.02, 0.01, 0.02
    points_nm = np.outer(np.arange(14), (0, 0, 260.0))
    nodes = {"id": np.full(14, BIG, np.uint64), "point_nm": points_nm, "plausibility": plausibility}
    nodes["deviation"] = np.full(14, 0.2)
    assert not flag_mergers(nodes, config.mergers.model_copy(update={"deviation_below": 0.1}), "test")
    (flag,) = flag_mergers(nodes, config.mergers, "test")
    assert (flag.supervoxels, flag.points_nm, flag.evidence["flagged_nodes"]) == ((BIG,), ((0, 0, 2340),), 4)


@pytest.fixture(scope="module")
def finder(tmp_path_factory, config):
    """One axon across the volume in three pieces, 1 to 3, and a crumb, 4."""
    labels = np.zeros((30, 50, 180), np.uint64)
    labels[13:17, 22:28] = 1 + np.arange(180) // 60
    labels[5, 8, 90:92] = 4
    dataset = dataset_of(tmp_path_factory.mktemp("axon"), labels)
    morphology = Morphology(summarise(Skeletons(dataset, config.skeletons).of([1, 2, 3, 4])))
    return SuspectFinder(dataset, morphology, config.suspects)


def x_of(suspect):
    return GRID.voxel_at(suspect.points_nm[0])[2] - OFFSET[2]


def test_suspects_follow_the_neuron_as_it_grows(finder):
    assert finder.suspect([2]).kind is Kind.ORPHAN
    assert (finder.suspect([1]).kind, x_of(finder.suspect([1]))) == (Kind.SINGLE_FACE, 59)
    assert (finder.suspect([1, 2]).kind, x_of(finder.suspect([1, 2]))) == (Kind.SINGLE_FACE, 119)
    assert finder.suspect([1, 3]).kind is Kind.MULTI_FACE
    assert finder.suspect([1, 2, 3]) is None
    assert finder.suspect([4]) is None


def test_a_suspect_opens_at_its_best_lead_and_then_at_its_other_ending(finder):
    lead = Lead(tuple(GRID.centre_nm(np.add((15, 25, 120), OFFSET))), partner=3, probability=0.8, key="merge_2_3")
    first = finder.suspect([2], [lead])
    assert (x_of(first), first.probability, first.evidence["partner"]) == (119, 0.8, "3")
    second = finder.suspect([2], [lead], {first.key})
    assert (x_of(second), second.probability) == (60, None)
    assert finder.suspect([2], [lead], {first.key, second.key}) is None
