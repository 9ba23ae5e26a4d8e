"""Padding and inverted contrast change no result of precompute or of tracing."""

import h5py
import numpy as np
import pytest
from scipy import ndimage

from pathfinder_app.jobs.create import create_project
from pathfinder_app.jobs.precompute import CONTRAST_INVERTED, PADDING_FOUND, precompute
from pathfinder_app.jobs.tracer_loading import Tracers
from pathfinder_app.project import Description
from pathfinder_engine.core.errors import EmptyError
from pathfinder_engine.core.graph import SegmentGraph
from pathfinder_engine.core.labels import count_overlaps
from pathfinder_engine.core.morphology import Morphology, summary_of
from pathfinder_engine.core.proposal import Kind
from pathfinder_engine.core.table import best_rows, group_pairs
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.device import CPU
from pathfinder_engine.models import Models
from pathfinder_engine.pipeline.segmenting import Segmenter
from pathfinder_engine.pipeline.surveying import Surveyor
from pathfinder_engine.pipeline.trimming import Trimming
from pathfinder_engine.pipeline.workspace import Workspace
from pathfinder_engine.suspects.finder import SuspectFinder
from probe_em.dasv.sections import Sections
from tests.support import ALONE, GRID, OFFSET, changed, dataset_of

BLOCK = np.s_[8:24, 20:92, 30:110]
PAD_WIDTHS = ((3, 2), (32, 7), (13, 32))
SHIFT = np.array(PAD_WIDTHS)[:, 0]


def create_test_project(directory, image, labels=None):
    description = Description(image_source="generated", segmentation_source=None if labels is None else "generated")
    volumes = [Volume.of_array(array, GRID, OFFSET) for array in (image, labels) if array is not None]
    return create_project(directory, description, volumes, None)


def pad_and_invert(image):
    return np.pad(255 - image, PAD_WIDTHS, constant_values=255)


def get_probabilities(proposals):
    return {proposal.supervoxels: proposal.probability for proposal in proposals if proposal.kind is Kind.MERGE}


@pytest.fixture
def projects(tmp_path, tissue, supervoxels):
    """The same tissue as it is, and inverted within white padding."""
    image, labels = tissue.image[BLOCK], supervoxels[BLOCK]
    return (
        create_test_project(tmp_path / "plain", image, labels),
        create_test_project(tmp_path / "padded", pad_and_invert(image), np.pad(labels, PAD_WIDTHS)),
    )


def test_precompute_gives_the_same_proposals_and_suspects(projects, config):
    messages = []
    expected, actual = (precompute(project, config, ALONE, notify=messages.append) for project in projects)
    assert messages == [PADDING_FOUND, CONTRAST_INVERTED]
    assert len(get_probabilities(expected.proposals)) > 10
    assert get_probabilities(actual.proposals) == pytest.approx(get_probabilities(expected.proposals), abs=1e-3)
    assert {link[:2] for link in actual.auto_links} == {link[:2] for link in expected.auto_links}
    expected_suspects, actual_suspects = (
        SuspectFinder(project.dataset, result.morphology, config.suspects).lone_suspects()
        for project, result in zip(projects, (expected, actual), strict=True)
    )
    assert len(expected_suspects["id"])
    np.testing.assert_equal(actual_suspects, expected_suspects)


def test_tracing_reads_the_same_crops_and_scores(projects, config):
    frames, probabilities = [], []
    for project, shift in zip(projects, (0, SHIFT), strict=True):
        dataset = project.dataset
        sections = Sections.across(0, dataset.standardised_image(GRID), dataset.labels_on(GRID))
        voxels = np.add([(0, 2, 3), (8, 40, 41), (15, 70, 50)], OFFSET) + shift
        frames.append([sections.frames(sections.window(voxel, 600, 1)) for voxel in voxels])
        surveyor, scores = Surveyor(Workspace(dataset, config, Models(CPU)), 0.05, 0), {}
        for supervoxel in dataset.index.ids[np.argsort(-dataset.index.voxels)[:6]].tolist():
            for tile in surveyor.tiles(supervoxel):
                scores |= get_probabilities(surveyor.survey(supervoxel, tile)[0])
        probabilities.append(scores)
    np.testing.assert_array_equal(*frames)
    assert probabilities[0] and probabilities[1] == pytest.approx(probabilities[0], abs=1e-3)


def test_raw_em_gives_the_same_supervoxels(tmp_path, tissue, config):
    image, settings = tissue.image[8:20, 20:70, 30:90], changed(config, ffn={"both_seed_orders": False})
    expected, actual = (
        Segmenter(Workspace(create_test_project(tmp_path / name, array).dataset, settings, Models(CPU))).run().read()
        for name, array in (("plain", image), ("padded", pad_and_invert(image)))
    )
    assert expected.max() > 5
    np.testing.assert_array_equal(actual, np.pad(expected, PAD_WIDTHS))


@pytest.mark.parametrize("padding", ["rotated", "hole"])
def test_no_affinity_and_no_trimmed_supervoxel_enters_irregular_padding(tmp_path, tissue, config, padding):
    image, neurons = tissue.image[BLOCK], tissue.neurons[BLOCK].astype(np.uint64)
    y, x = np.indices(image.shape)[1:] - np.reshape(image.shape[1:], (2, 1, 1, 1)) / 2
    is_padding = abs(y) + abs(x) > 44 if padding == "rotated" else np.maximum(abs(y), abs(x)) < 20
    dataset = dataset_of(tmp_path, neurons * ~is_padding, image=np.where(is_padding, 255, image))
    (trimming := Trimming(Workspace(dataset, config, Models(CPU)))).make()
    affinities = trimming.affinities.clear_holes(trimming.affinities.volume).read(dataset.box)
    assert not affinities[:, is_padding].any() and affinities[:, ~is_padding].mean() > 50
    assert not trimming.volume.read(dataset.box)[ndimage.minimum_filter(is_padding, (1, 7, 7))].any()


def test_a_rotated_stack_of_real_tissue_has_few_wrong_joins(tmp_path, real_data, config):
    with h5py.File(real_data / "mouse_val.h5") as file:
        image, fragments, neurons = (file[name][20:52, 150:262, 60:172] for name in ("raw", "fragments", "labels"))
    is_imaged = np.abs(np.indices(image.shape)[1:] - 56).sum(axis=0) < 58
    project = create_test_project(tmp_path / "rotated", image * is_imaged, fragments * is_imaged)
    links = precompute(project, config, ALONE).auto_links
    ids, labels, counts = count_overlaps(fragments[is_imaged & (neurons > 0)], neurons[is_imaged & (neurons > 0)])
    ids, labels, counts = (column[ids > 0] for column in (ids, labels, counts))

    def compute_purity(graph):
        """Return the fraction of the voxels that belong to the main neuron of their segment."""
        segments, _, groups = group_pairs(graph.neurons_of(ids.astype(np.uint64)), labels)
        voxel_counts = np.bincount(groups, counts)
        return voxel_counts[best_rows(segments, voxel_counts)].sum() / counts.sum()

    assert len(links) > 50
    assert compute_purity(SegmentGraph()) - compute_purity(SegmentGraph(link[:2] for link in links)) < 0.05


def test_raw_em_leaves_ragged_padding_unlabelled(tmp_path, tissue, config):
    image = tissue.image[8:20, 20:70, 30:90].copy()
    is_padding = np.indices(image.shape)[2] < np.random.default_rng(0).integers(0, 14, (len(image), 1, 1))
    dataset = create_test_project(tmp_path / "ragged", np.where(is_padding, 255, image)).dataset
    labels = Segmenter(Workspace(dataset, changed(config, segmentation={"method": "watershed"}), Models(CPU))).run()
    assert not labels.read()[is_padding].any() and labels.read()[:, :, 16:].astype(bool).mean() > 0.9


def test_a_neurite_that_crosses_a_rotated_stack_is_no_suspect(tmp_path, config):
    y, x = np.indices((120, 120)) - 60
    is_imaged = np.broadcast_to(abs(y) + abs(x) < 60, (40, 120, 120))
    labels = np.zeros(is_imaged.shape, np.uint64)
    labels[17:23, 30:36], labels[17:23, 80:86, :60] = 1, 2
    image = np.random.default_rng(0).integers(1, 255, labels.shape, np.uint8) * is_imaged
    dataset = dataset_of(tmp_path, labels * is_imaged, image=image)
    finder = SuspectFinder(dataset, Morphology(summary_of(config.skeletons, dataset, [1, 2])), config.suspects)
    assert finder.suspect([1]) is None and finder.suspect([2]).kind is Kind.SINGLE_FACE


def test_a_constant_image_is_refused_with_and_without_supervoxels(tmp_path, supervoxels, config):
    image = np.full(supervoxels[BLOCK].shape, 128, np.uint8)
    for name, labels in (("raw", None), ("segmented", supervoxels[BLOCK])):
        project = create_test_project(tmp_path / name, image, labels)
        with pytest.raises(EmptyError, match="constant in every section"):
            precompute(project, config, ALONE)
    with pytest.raises(EmptyError, match="constant in every section"):
        Tracers(config, "cpu").get(project.dataset)
