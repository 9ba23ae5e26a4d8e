"""The main jobs on real EM, scored against references."""

import json

import numpy as np
import pytest

from tests.support import succeed, variation


def test_the_automatic_result_on_mouse_cortex(real_data, tmp_path):
    """Scores the whole volume, because in a crop one merge error decides nERL."""
    volume, project = real_data / "mouse_val.h5", tmp_path / "cortex"
    succeed("init", project, "--image", f"{volume}:/raw", "--segmentation", f"{volume}:/fragments")
    succeed("precompute", project, "--workers", 1)
    states = json.loads(succeed("evaluate", project, "--truth", volume, "--json"))["states"]
    base, auto = states["base"], states["auto"]
    assert (base["nerl"], base["vi"]) == pytest.approx((0.232, 2.45), abs=0.005)  # From an independent scorer.
    assert auto["nerl"] >= base["nerl"] + 0.15
    assert auto["vi"] <= 0.5 * base["vi"]


def test_googles_weights_give_googles_segmentation(real_data, tmp_path):
    google, project, models = real_data / "google_ffn_fib25", tmp_path / "fly", tmp_path / "models"
    succeed("import-ffn", google, "--voxel-size", "10,10,10", "--out", models)
    succeed("init", project, "--image", f"{real_data}/fly_train.h5:/raw", "--box", "0:96,0:96,0:96")
    succeed("precompute", project, "--config", "google", "--models", models, "--workers", 1)
    succeed("export", project, "labels", tmp_path / "ours.npy", "--state", "base")
    ours, theirs = np.load(tmp_path / "ours.npy"), np.load(google / "fly_train_0_96_reference.npz")["segmentation"]
    assert variation(ours, theirs) <= 0.05 and np.mean(ours > 0) == pytest.approx(np.mean(theirs > 0), rel=0.01)


def test_neurons_from_raw_em_of_the_fly(real_data, tmp_path):
    volume, project = real_data / "fly_val.h5", tmp_path / "fly"
    succeed("init", project, "--image", f"{volume}:/raw")
    succeed("precompute", project)
    auto = json.loads(succeed("evaluate", project, "--truth", volume, "--json"))["states"]["auto"]
    assert auto["vi"] <= 0.8 and auto["omitted_voxels"] <= 0.05
