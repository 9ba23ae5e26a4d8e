"""The shipped models, through the whole pipeline, on generated tissue."""

import numpy as np
import pytest
import torch

from pathfinder_app.jobs.precompute import precompute
from pathfinder_app.storage.runs import latest_run
from pathfinder_engine.core.proposal import Kind
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.reconstruction import reconstruct
from pathfinder_engine.pipeline.staffing import Staffing
from pathfinder_engine.pipeline.workspace import Workspace
from tests.support import ALONE, BIG, GRID, dataset_of

CPU = Models(torch.device("cpu"))


def merges(proposals):
    return {item.supervoxels: item for item in proposals if item.kind is Kind.MERGE}


def true_share(items, neuron_of):
    known = [pair for pair, item in items.items() if item.probability > 0.8 and set(pair) <= neuron_of.keys()]
    assert len(known) > 30
    return np.mean([neuron_of[a] == neuron_of[b] for a, b in known])


def test_confident_candidates_are_true_and_point_inside_their_supervoxels(project, neuron_of):
    candidates = merges(latest_run(project.database, project.dataset).proposals)
    assert true_share(candidates, neuron_of) > 0.9
    points_nm = np.reshape([item.points_nm for item in candidates.values()], (-1, 3))
    found = project.dataset.segmentation[0].values_at(GRID.voxel_at(points_nm))
    assert found.tolist() == [supervoxel for pair in candidates for supervoxel in pair]


def test_candidates_cross_a_gap_of_unlabelled_sections(tmp_path, tissue, config):
    labels = tissue.neurons[8:40, :110, :110].astype(np.uint64)
    labels[18:] = np.where(labels[18:] > 0, labels[18:] + np.uint64(BIG), 0)
    labels[13:18] = 0
    crossing = set(np.unique(labels[12]).tolist()) & {label - BIG for label in np.unique(labels[18]).tolist()}
    dataset = dataset_of(tmp_path, labels, image=tissue.image[8:40, :110, :110])
    found = merges(reconstruct(Workspace(dataset, config, CPU)).proposals)
    bridged = [found[label, label + BIG] for label in crossing if (label, label + BIG) in found]
    assert len(bridged) > 0.6 * len(crossing) > 10
    assert all(item.evidence["gap_nm"] >= 150 for item in bridged)


def test_input_is_resampled_to_the_models_voxel_size(tmp_path, tissue, supervoxels, neuron_of, config):
    image, labels = (array[:, :110].repeat(2, 1).repeat(2, 2) for array in (tissue.image, supervoxels))
    dataset = dataset_of(tmp_path, labels, type(GRID)((30.0, 9.0, 9.0)), image=image.astype(np.uint16) * 16 + 20000)
    assert true_share(merges(reconstruct(Workspace(dataset, config, CPU)).proposals), neuron_of) > 0.9


@pytest.mark.parametrize("shape", [(1, 40, 50), (3, 5, 4)])
def test_a_volume_smaller_than_any_field_of_view(tmp_path, config, shape):
    result = reconstruct(Workspace(dataset_of(tmp_path, np.full(shape, BIG, np.uint64)), config, CPU))
    assert (merges(result.proposals), result.auto_links, result.morphology.summary["id"].tolist()) == ({}, [], [BIG])


def test_an_interrupted_run_resumes_in_parallel_to_the_same_result(fresh_project, project, config):
    def interrupt(step, done, total):
        if step == "SENSE" and 0 < done < total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        precompute(fresh_project, config, ALONE, progress=interrupt)
    assert latest_run(fresh_project.database, fresh_project.dataset) is None
    finished = {path: path.stat().st_mtime_ns for path in fresh_project.dataset.cache.rglob("*.safetensors")}
    resumed = merges(precompute(fresh_project, config, Staffing("cpu", 2)).proposals)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    undisturbed = merges(latest_run(project.database, project.dataset).proposals)
    assert {pair: item.probability for pair, item in resumed.items()} == pytest.approx(
        {pair: item.probability for pair, item in undisturbed.items()}, abs=0.01
    )
