"""Learning from labels that leave tissue open, and promoting only what is better."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.augment import with_myelin
from pathfinder_engine.learning.tissue import OTHER, UNKNOWN, Tissue
from pathfinder_engine.learning.trunk_training import affinity_targets
from pathfinder_engine.models import Models
from pathfinder_engine.ranker.model import Ranker
from pathfinder_engine.training.holding_out import Block, hold_out, with_dense
from pathfinder_engine.training.improving import Pupil, improve
from pathfinder_engine.training.lesson import Lesson
from tests.support import GRID

CPU = torch.device("cpu")


def test_only_edges_at_a_known_neuron_teach_the_trunk():
    row = torch.tensor([1, 1, OTHER, OTHER, UNKNOWN, 2, 3, 0]).expand(1, 3, 5, 8)
    targets, weights = (it[0, 2, 0, 0, :-1] for it in affinity_targets(row))
    assert targets.tolist() == [1, 0, 0, 0, 0, 0, 0] and (weights > 0).tolist() == [1, 1, 0, 0, 0, 1, 1]


def test_painted_myelin_is_dark_and_belongs_to_no_neuron():
    labels = np.zeros((6, 40, 40), np.int32) + np.where(np.arange(40) < 20, 1, 2).astype(np.int32)
    painted = with_myelin(Tissue(np.zeros(labels.shape, np.float32), labels), 1, np.random.default_rng(0))
    assert painted.image[painted.labels == 0].mean() < -1 < painted.image[painted.labels > 0].mean()


def test_a_held_out_neuron_is_hidden_in_every_block():
    labels = np.arange(21, dtype=np.int32).repeat(np.arange(21) + 1)[None, None]
    blocks = [Block(Volume.of_array(it, GRID), it) for it in (labels, labels[..., ::-1])]
    learning, held_out = hold_out(blocks)
    for block, taught, examined in zip(blocks, learning, held_out, strict=True):
        assert np.unique(examined.labels).tolist() == [OTHER, 0, 3, 8, 13, 18]
        assert np.array_equal(taught.labels, np.where(examined.labels > 0, UNKNOWN, block.labels))
    with pytest.raises(InputError, match="at least 10"):
        hold_out([Block(blocks[0].image, labels % 9)])


def test_a_model_is_promoted_only_if_it_beats_the_present_one(tmp_path, tissue, config, monkeypatch):
    # Training is bounded by time. With this clock it takes 600 steps on any machine.
    monkeypatch.setattr("pathfinder_engine.learning.loop.time", SimpleNamespace(monotonic=count(step=0.005).__next__))
    torch.manual_seed(0)
    part = np.s_[8:32, :70, :70]
    blocks = with_dense([], [tuple(Volume.of_array(it[part], GRID) for it in (tissue.image, tissue.neurons))])
    contrary = Ranker.load(Models(CPU).best(Ranker).path, CPU)
    contrary.linear.bias.data -= 12
    contrary.save(path := tmp_path / "ranker.safetensors", {})
    first = path.read_bytes()

    def improved(objective=None):
        lesson = Lesson([], ("test",), config, config.training, Models(CPU, tmp_path), 0.05)
        pupil = Pupil.of("ranker", lesson)
        return improve([Pupil("ranker", "ranker", pupil.load, objective or pupil.objective)], blocks, lesson, tmp_path)

    report = improved()
    assert report.promoted == ["ranker"] and report.merges.after < report.merges.before / 2
    assert (tmp_path / "previous/ranker.safetensors").read_bytes() == first != (second := path.read_bytes())

    # Its own loss falls, but the pipeline's merges get worse.
    report = improved(lambda *_: lambda ranker: lambda rng: ranker(torch.randn(64, ranker.spec.features)).mean())
    assert report.trials["ranker"].is_better and not report.promoted and path.read_bytes() == second
    assert {it.name for it in tmp_path.iterdir()} == {"previous", "ranker.safetensors"}
