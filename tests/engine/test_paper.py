"""The published architectures and rules, as `paper.yaml` selects them."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pathfinder_app.config import load_config
from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.learning.device import CPU
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.sensing import measure_morphology, sensed_pairs
from pathfinder_engine.sense.candidates import excluded_by_class
from pathfinder_engine.sense.ensemble import select_checkpoints, unasked_pairs, union_of
from pathfinder_engine.sense.queries import Block
from pathfinder_engine.shape.clouds import cloud_of
from pathfinder_engine.synthetic.classes import TissueClass
from pathfinder_engine.training.course import build
from pathfinder_engine.training.scratch import scratch_workspace
from tests.support import changed

PAPER = load_config("paper")


def published(kind, **changes):
    torch.manual_seed(0)
    return build(kind, getattr(PAPER.training, kind).networks[0] | changes, PAPER)


@pytest.mark.parametrize(
    ("kind", "count"), [("ffn", 1_138_081), ("sense", 5_019_185), ("shape", pytest.approx(8.19e6, abs=5000))]
)
def test_parameter_counts(kind, count):
    assert sum(parameter.numel() for parameter in published(kind).parameters()) == count


def test_the_semantic_model_sees_65_voxels():
    image = torch.randn((1, 1, 3, 3, 81), dtype=torch.float64, requires_grad=True)
    published("semantic").stack.double()(image)[0, :, 1, 1, 40].sum().backward()
    assert np.flatnonzero(image.grad.abs().sum((0, 1, 2, 3))).tolist() == list(range(8, 73))


def test_sense_is_told_nothing_outside_the_prompts_sphere():
    network = published("sense", field_of_view=(32, 32, 64)).eval()
    image, affinities = torch.zeros(1, 32, 32, 64), torch.zeros(1, 0, 32, 32, 64, dtype=torch.uint8)

    def logits(length):
        with torch.no_grad():
            return network(image, affinities, (torch.arange(64) < length).expand(image.shape))

    assert torch.equal(logits(49), logits(64)) and not torch.equal(logits(48), logits(64))


@pytest.mark.parametrize("voxel_nm", [16.0, 32.0])
def test_sense_is_queried_every_300_nm_along_an_axon(monkeypatch, voxel_nm):
    grid, labels = Grid((voxel_nm,) * 3), np.zeros((16, 16, 190), np.uint64)
    labels[5:10, 5:10, 2:188] = 1
    image = np.random.default_rng(0).integers(1, 255, labels.shape, np.uint8)
    network = published("sense", voxel_size_nm=grid.voxel_size_nm, field_of_view=(32, 32, 32)).eval()
    query_columns = []
    monkeypatch.setattr(
        Block, "_run", lambda block, queries: query_columns.extend(it[2] + block.halo.start[2] for _, it in queries)
    )
    with scratch_workspace(image, labels, grid, PAPER, Models(CPU)) as workspace:
        sensed_pairs(workspace, SimpleNamespace(network=network, digest="test"), measure_morphology(workspace), "SENSE")
    intervals_nm = np.diff(np.sort(query_columns)) * voxel_nm
    assert intervals_nm.sum() > 180 * voxel_nm and np.median(intervals_nm) == pytest.approx(300, abs=voxel_nm)
    assert intervals_nm.max() <= 450


def test_clouds_are_evenly_spread_and_drop_what_is_not_connected_to_the_centre():
    spec, rng = changed(published("shape").spec, points=100), np.random.default_rng(0)
    line = np.outer(np.r_[np.linspace(0, 500, 200), np.linspace(500, 5000, 150)], (0, 0, 1))
    stray, across_a_gap = np.add(line[:50], (0, 3000, 0)), -line[:3] - (0, 0, 900)
    cloud = cloud_of([np.vstack([line, stray]), across_a_gap], spec, rng) * spec.radius_nm
    assert not cloud[:, 1].any() and cloud[:, 2].min() < -800
    assert 0.05 < np.mean((cloud[:, 2] >= 0) & (cloud[:, 2] < 500)) < 0.2
    assert len(np.unique(cloud_of([line[:7]], spec, rng), axis=0)) == 7


def pairs(*links):
    a, b = np.array(links, np.uint64).T
    return {"a": a, "b": b}


def test_checkpoints_are_chosen_for_what_they_add():
    found = [pairs((1, 2), (2, 3), (1, 3), (3, 4)), pairs((1, 2), (2, 3), (3, 4), (4, 5)), pairs((8, 9))]
    assert select_checkpoints(found, 7) == [(1, 4), (2, 5)] and select_checkpoints(found, 1) == [(1, 4)]


def test_an_ensemble_takes_each_directions_highest_overlap():
    def answer(overlap, is_eligible):
        rows = unasked_pairs(*({"id": np.array([it], np.uint64), "point_nm": np.zeros((1, 3))} for it in (1, 2)))
        return rows | {"overlap": np.array([overlap]), "is_eligible": np.array([is_eligible])}

    joined = union_of([answer((0.9, np.nan), False), answer((0.2, 0.6), True)])
    assert joined["overlap"].tolist() == [[0.9, 0.6]] and joined["is_eligible"].tolist() == [True]


def test_the_class_filters():
    axon, dendrite, soma = TissueClass.AXON, TissueClass.DENDRITE, TissueClass.SOMA
    rows = [(1, axon, 9), (1, dendrite, 5), (2, dendrite, 9), (2, axon, 5), (3, soma, 9), (4, soma, 9), (5, soma, 9)]
    table = dict(zip(("id", "class", "voxels"), np.array([*rows, (5, axon, 1)]).T, strict=True))
    sizes = np.where(table["id"] == 3, 100, 30_000)
    assert excluded_by_class(table, sizes, PAPER.classes, PAPER.candidates).tolist() == [2, 4]
