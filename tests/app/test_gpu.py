"""Whole runs on a GPU give nearly what they give on a CPU."""

import numpy as np
import pytest
import torch

from pathfinder_app.jobs.create import create_project
from pathfinder_app.jobs.precompute import precompute
from pathfinder_app.jobs.tracer_loading import Tracers
from pathfinder_app.project import Description
from pathfinder_app.review.ledger import Ledger
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.pipeline.staffing import Staffing
from probe_em.tree import Seed, tree_of
from tests.crashes import result
from tests.support import GRID, OFFSET, variation

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_proposals(fresh_project, precomputed_folder, config):
    precompute(fresh_project, config, Staffing("cuda"))
    folders = (fresh_project.folder, precomputed_folder)
    ours, theirs = ({it.key: it.probability for it in result(folder)[0]} for folder in folders)
    shared = ours.keys() & theirs.keys()
    assert len(shared) > 0.9 * max(len(ours), len(theirs))
    assert np.mean([abs(ours[key] - theirs[key]) for key in shared]) < 0.02


def test_supervoxels_from_raw_em(tissue, config, tmp_path):
    labels = []
    for device in ("cuda", "cpu"):
        description, image = (
            Description(image_source="", segmentation_source=None),
            Volume.of_array(tissue.image, GRID, OFFSET),
        )
        precompute(project := create_project(tmp_path / device, description, [image], None), config, Staffing(device))
        labels.append(project.dataset.segmentation[0].read())
    assert variation(*labels) < 0.3


def test_a_trace(project, config, split_supervoxel):
    tracers = (Tracers(config, device).get(project.dataset) for device in ("cuda", "cpu"))
    trees = (tree_of(list(it.trace(Seed(split_supervoxel), Ledger()))) for it in tracers)
    ours, theirs = ({link.target for link in tree if link.followed} for tree in trees)
    assert ours == theirs != set()
