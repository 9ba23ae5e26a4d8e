"""Probe-EM as `paper.yaml` configures it must reject nothing that a perfect segmenter finds."""

import numpy as np
import pytest

from pathfinder_app.config import load_config
from pathfinder_app.jobs.evaluate_tracing import variant_settings
from pathfinder_app.names import Variant
from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.skeletons import Skeletons
from probe_em.dasv.prompts import prompt_points
from probe_em.dasv.sections import profile_under
from tests.probe_em.test_tracer import ByGrey, summary, traced
from tests.support import BIG, GRID, changed, dataset_of

PAPER = load_config("paper")


class ConnectedSegmenter(ByGrey):
    """Ignores the mirror images that fill a crop wider than the volume."""

    def propagate(self, frames, first_masks):
        return (profile_under(mask, first_masks[0])[None] for (mask,) in super().propagate(frames, first_masks))


def create_skeletons(directory, labels, grid=GRID, is_neurite=None):
    """Return the skeletons of a dataset whose image has one gray level in `is_neurite` and another outside it."""
    image = np.where(labels > 0 if is_neurite is None else is_neurite, 200, 30).astype(np.uint8)
    supervoxels = np.where(labels > 0, labels.astype(np.uint64) + np.uint64(BIG), np.uint64(0))
    return Skeletons(dataset_of(directory, supervoxels, grid, image=image), PAPER.skeletons)


@pytest.mark.parametrize("width_px", [2, 4, 8])
def test_thin_neurites_are_accepted_across_and_within_sections(tmp_path, width_px):
    labels = np.zeros((50, 40, 90), np.uint8)
    rows, columns = slice(20, 20 + width_px), slice(10, 10 + width_px)
    labels[2:22, rows, columns], labels[22:44, rows, columns] = 1, 2
    labels[42:44, rows, columns.stop : 80] = 3
    assert summary(traced(create_skeletons(tmp_path, labels), PAPER.trace)) == [(1, 2, "ASP"), (2, 3, "PEC")]


def test_the_guards_accept_a_thin_neurite_in_a_large_crop(tmp_path, config):
    labels = np.zeros((50, 40, 40), np.uint8)
    labels[2:22, 20:24, 10:14], labels[22:44, 20:24, 10:14] = 1, 2
    settings = changed(config.trace, axial={"crop_nm": 8000})
    assert summary(traced(create_skeletons(tmp_path, labels), settings, 1, ConnectedSegmenter())) == [(1, 2, "ASP")]


@pytest.mark.parametrize(("grid", "gap_sections"), [(GRID, 3), (Grid((10.0, 10.0, 10.0)), 10)])
def test_asp_crosses_an_unlabeled_gap_whatever_the_section_thickness(tmp_path, grid, gap_sections):
    labels = np.zeros((80, 40, 40), np.uint8)
    labels[2:30, 20:26, 10:16], labels[30 + gap_sections : 78, 20:26, 10:16] = 1, 2
    is_neurite = np.broadcast_to(labels.any(axis=0), labels.shape)
    skeletons = create_skeletons(tmp_path, labels, grid, is_neurite)
    assert summary(traced(skeletons, PAPER.trace)) == [(1, 2, "ASP")]
    assert summary(traced(skeletons, PAPER.trace, seed=2)) == [(2, 1, "ASP")]


def test_a_propagation_accepts_every_candidate_that_it_covers(tmp_path):
    """Supervoxel 2 belongs to another neuron and interrupts the labels of 1 and 3, but not their image."""
    labels = np.zeros((50, 40, 40), np.uint8)
    labels[22:24, 5:35, 2:30] = 2
    labels[2:22, 20:24, 10:14], labels[24:44, 20:24, 10:14] = 1, 3
    skeletons = create_skeletons(tmp_path, labels, is_neurite=np.broadcast_to(labels[2] > 0, labels.shape))
    assert summary(traced(skeletons, changed(PAPER.trace, search={"widest_gap_nm": 100}))) == [(1, 3, "ASP")]


def test_probe_points_approach_the_other_profile_to_the_margin():
    own, other = np.zeros((2, 50, 90), bool)
    own[5:45, 5:45], other[5:45, 45:85] = True, True
    probe_columns = prompt_points(own, other, 5, np.random.default_rng(0), margin_px=2)[:, 2:, 1]
    assert probe_columns.min() >= 39 and probe_columns.max() <= 42


def test_the_recipe_variants_differ_from_the_paper_only_in_scale_and_weights(config):
    recipe, scaled, adapted = (
        variant_settings(variant, config.trace)
        for variant in (Variant.RECIPE, Variant.RECIPE_SCALED, Variant.RECIPE_ADAPTER)
    )
    assert recipe == PAPER.trace
    assert scaled == changed(
        recipe,
        input_px=256,
        cached_crops=400,
        most_segments=60,
        axial={"crop_nm": None},
        search={"smallest_volume_nm3": 1e6},
    )
    assert adapted == changed(scaled, adapter="sam2")
