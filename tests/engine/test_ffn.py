"""Flood filling, consensus, stitching and resegmentation, with a stand-in network that reads the answer."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from pathfinder_engine.core.blocks import BlockStore, fill
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.labels import components
from pathfinder_engine.core.stitching import Mosaic, matching_labels, trimmed
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.ffn.compartments import consensus_holding_back, partitioned
from pathfinder_engine.ffn.consensus import consensus
from pathfinder_engine.ffn.flood import Window, flood_window
from pathfinder_engine.ffn.google import import_checkpoint
from pathfinder_engine.ffn.growth import Growth, Scene, logit, room_for_view
from pathfinder_engine.ffn.model import FfnSpec
from pathfinder_engine.ffn.resegmentation import Trial, agree, decision_points
from pathfinder_engine.ffn.seeds import edges_of, find_seeds
from pathfinder_engine.ffn.stepping import Step, run_together
from pathfinder_engine.learning.device import CPU
from pathfinder_engine.synthetic.classes import TissueClass
from tests.support import GRID, OFFSET, changed, variation

SPEC = FfnSpec(
    voxel_size_nm=GRID.voxel_size_nm,
    field_of_view=(7, 12, 15),
    deltas=(2, 3, 4),
    body={"features": 1, "blocks": 1},
    pad=0.5,
    move_threshold=0.9,
    seed_spacing=(1, 2, 2),
)


class Oracle:
    """The image holds the neurons' IDs."""

    spec, device = SPEC, CPU

    def __init__(self):
        self.batches = []

    def predict(self, image, affinities, mask_logits, float32):
        self.batches.append(len(image))
        centres = image[:, 3:4, 6:7, 7:8]
        inside = (image == centres) & (image > 0)
        # Like a trained network, it is surest away from the membrane, and moves go there.
        return torch.where(inside, 3 + torch.from_numpy(ndimage.uniform_filter(inside.float(), (1, 3, 5, 5))), -3)


@pytest.fixture(scope="module")
def neurons(tissue):
    return components(tissue.neurons[10:30, 20:80, 30:100], 200)


def flood(neurons, settings, network, copies=1, initial=None, descending=False):
    interior = ndimage.minimum_filter(neurons, (1, 3, 3)) == ndimage.maximum_filter(neurons, (1, 3, 3))
    affinities = np.stack([(interior & (neurons > 0)) * np.uint8(255)] * 3)
    image, affinities = (Volume.of_array(array, GRID, OFFSET) for array in (neurons.astype(np.float32), affinities))
    start = np.zeros(neurons.shape, np.uint32) if initial is None else initial
    windows = [Window(image.box, start.copy(), np.ones(neurons.shape, bool)) for _ in range(copies)]
    jobs = [flood_window(network, settings, image, affinities, window, 20, descending) for window in windows]
    run_together(network, jobs, copies, float32=True)
    return [window.labels for window in windows]


@pytest.mark.parametrize(("objects", "windows", "descending"), [(1, 1, False), (1, 1, True), (5, 2, False)])
def test_flooding_recovers_the_neurons_in_any_batch(neurons, config, objects, windows, descending):
    oracle, settings = Oracle(), changed(config.ffn.flood, objects_per_window=objects)
    for labels in flood(neurons, settings, oracle, windows, descending=descending):
        assert all(len(np.unique(neurons[labels == label])) == 1 for label in np.unique(labels[labels > 0]))
        assert variation(labels, neurons) < 0.1 and np.mean((labels > 0) == (neurons > 0)) > 0.98
    assert max(oracle.batches) == objects * windows


def test_earlier_segments_stay_and_the_view_can_be_kept_inside(neurons, config):
    initial = np.zeros(neurons.shape, np.uint32)
    initial[:, :, :20] = 77
    (labels,) = flood(neurons, config.ffn.flood, Oracle(), initial=initial)
    assert np.array_equal(labels == 77, initial == 77) and labels[labels > 0].min() == 77 < labels.max()
    thin = neurons[:5]
    assert flood(thin, config.ffn.flood, Oracle())[0].any()
    assert not flood(thin, changed(config.ffn.flood, to_the_faces=False), Oracle())[0].any()


@pytest.mark.parametrize(("share", "risen"), [(0.0, -1), (0.5, 3), (None, 3)])
def test_a_disconnected_voxel_may_fall_but_not_rise(share, risen):
    shape = SPEC.field_of_view
    scene = Scene(np.zeros(shape), np.zeros((0, *shape)), room_for_view(SPEC, shape), CPU)
    growth = Growth(SPEC, scene, (3, 6, 7), scene.blank_canvas(), share)
    growth.canvas.logits[0, 0, :4] = torch.tensor([-1, -1, 2, np.nan])
    predicted = np.full(shape, -3, np.float32)
    predicted[0, 0, :4], predicted[3, 6, 7] = (3, -2, -1, 3), 3
    Step([growth]).finish(torch.from_numpy(predicted)[None])
    assert growth.canvas.logits[0, 0, :4].tolist() == [risen, -2, -1, 3] and growth.deleted == [1]


def test_moves_go_to_the_highest_voxel_of_each_face_best_first_until_the_seed_is_lost():
    shape = (21, 30, 35)
    scene = Scene(np.zeros(shape), np.zeros((0, *shape)), room_for_view(SPEC, shape), CPU)
    growth = Growth(SPEC, scene, (10, 15, 17), scene.blank_canvas(), None)
    assert growth.advance()
    predicted = np.full(SPEC.field_of_view, -3, np.float32)
    predicted[3, 6, 7], predicted[3, 7, 11], predicted[3, 5, 11], predicted[1, 6, 7] = 3, 4, 3, 5
    predicted[3, 9, 7] = logit(0.89)
    Step([growth]).finish(torch.from_numpy(predicted)[None])
    assert list(growth.queue) == [(8, 15, 17), (10, 16, 21)]
    Step([growth]).finish(torch.zeros(1, *SPEC.field_of_view))
    assert not growth.advance()


def test_seeds_lie_midway_between_membranes_in_ascending_order():
    image = np.ones((9, 41, 41), np.float32)
    image[:, ::20], image[:, :, ::20] = 0, 0
    seeds = find_seeds(SPEC, edges_of(ndimage.gaussian_filter(image, 1), np.zeros(0)))
    assert {(y, x) for _, y, x in seeds.tolist()} >= {(10, 10), (10, 30), (30, 10), (30, 30)}
    assert seeds.tolist() == sorted(seeds.tolist())


def test_consensus_splits_and_keeps_only_the_first_background():
    first, second = np.array([[[1, 1, 1, 1, 1, 1, 1, 0, 0]], [[5, 5, 6, 6, 0, 0, 7, 7, 7]]], np.uint32)[:, None]
    assert consensus([first, second], 2).ravel().tolist() == [1, 1, 2, 2, 3, 3, 0, 0, 0]


def test_somas_and_myelinated_axons_are_held_back_from_the_consensus(config):
    classes = np.repeat([TissueClass.SOMA, TissueClass.MYELINATED_AXON, TissueClass.AXON], 8).reshape(1, 3, 8)
    whole = np.repeat(np.arange(1, 4, dtype=np.uint32), 8).reshape(1, 3, 8)
    halves, quarters = (whole * 10 + np.arange(8, dtype=np.uint32) // side for side in (4, 2))
    labels = consensus_holding_back([[whole, halves], [quarters, quarters]], classes, config.classes, 1)
    assert [len(np.unique(row)) for row in labels[0]] == [2, 1, 4] and len(np.unique(labels)) == 7


def test_a_myelinated_stretch_is_cut_off_but_a_speck_of_wrong_class_is_not(config):
    labels = np.zeros((12, 20, 200), np.uint32)
    labels[2:10, 4:16] = 1
    classes = labels.astype(np.uint8) * np.uint8(TissueClass.AXON)
    classes[2:10, 4:16, 120:] = classes[5:7, 8:12, 30:34] = TissueClass.MYELINATED_AXON
    along = components(partitioned(labels, classes, config.classes, config.skeletons, GRID))[6, 10]
    (cut,) = np.flatnonzero(np.diff(along))
    assert abs(cut - 120) < 14


@pytest.mark.parametrize("tile_shape", [(7, 25, 31), (20, 60, 9), (99, 99, 99)])
def test_windows_stitch_into_the_whole(tmp_path, neurons, tile_shape):
    whole = Volume.of_array(neurons, GRID, OFFSET)

    def segment(tile):
        window = tile.grow(3).intersect(whole.box)
        return trimmed(components(whole.read(window)), window, tile)

    mosaic = Mosaic(BlockStore(tmp_path, whole.box, tile_shape), GRID)
    fill(mosaic.tiles, segment, "windows")
    fill(mosaic.seams, mosaic.seam_tile, "seams")
    stitched = mosaic.volume().read()
    assert variation(stitched, neurons) < 1e-9 and np.array_equal(stitched > 0, neurons > 0)


def test_a_merger_in_one_window_joins_only_one_neuron_across_the_seam():
    near, far = np.array([[[[4, 4, 4, 4, 4, 0, 5, 5, 5, 0, 0]]], [[[1, 1, 1, 2, 2, 0, 0, 0, 3, 3, 3]]]], np.uint32)
    assert [side.tolist() for side in matching_labels(near, far)] == [[4], [1]]


def test_resegmentation_joins_two_halves_of_a_neurite_and_not_its_neighbour(config):
    neurons = np.zeros((19, 32, 45), np.uint32)
    neurons[6:13, 10:16], neurons[6:13, 17:23] = 1, 2
    numbers = np.where((neurons == 1) & (np.arange(45) > 22), np.uint32(3), neurons)
    settings, none = config.agglomeration, np.zeros((0, *neurons.shape), np.uint8)
    points = decision_points(numbers, none, GRID, 60, (slice(None),) * 3)
    pairs = list(zip(points["a"].tolist(), points["b"].tolist(), strict=True))
    assert pairs == [(1, 2), (1, 3), (2, 3)] and points["voxel_a"][1, 2] == 22
    trials = [Trial(SPEC, settings.resegmentation, 0.0, pair) for pair in pairs]
    run_together(Oracle(), (trial.run(neurons.astype(np.float32), none, numbers, CPU) for trial in trials), 2, True)
    scores = {name: np.array([getattr(trial, name) for trial in trials]) for name in ("iou", "shares", "deleted")}
    assert agree(scores, settings).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("iou", "share", "deleted", "joined"),
    [(0.85, 0.85, 0.01, True), (0.85, 0.85, 0.03, False), (0.95, 0.95, 0.5, True), (0.95, 0.79, 0, False)],
)
def test_the_agglomeration_criteria(config, iou, share, deleted, joined):
    scores = {"iou": np.array([iou]), "shares": np.array([[[1, 1], [share, 1]]]), "deleted": np.array([[1, deleted]])}
    assert agree(scores, config.agglomeration).tolist() == [joined]


def test_googles_network_gives_independently_computed_logits(real_data):
    network = import_checkpoint(real_data / "google_ffn_fib25" / "model.ckpt-27465036", (10, 10, 10))
    assert sum(parameter.numel() for parameter in network.parameters()) == 638_433
    image, mask = np.full((33, 33, 33), 160, np.float32), np.full((1, 33, 33, 33), logit(0.05), np.float32)
    image[..., np.isin(abs(np.arange(33) - 16), (7, 8, 9))] = 60
    mask[0, 16, 16, 16] = logit(0.95)
    scaled = (ndimage.gaussian_filter(image, 1)[None] - 128) / 33
    inputs = (scaled, np.zeros((1, 0, 33, 33, 33), np.uint8), mask)
    (logits,) = network.for_inference().predict(*map(torch.from_numpy, inputs), float32=True).numpy()
    assert logits[[16, 24, 16], 16, [16, 16, 28]] == pytest.approx([5.752, 3.016, -2.801], abs=0.01)


def test_a_file_that_is_no_tensorflow_checkpoint_is_refused(tmp_path):
    for suffix in (".index", ".data-00000-of-00001"):
        torch.save({}, tmp_path / f"model.ckpt-1{suffix}")
    with pytest.raises(InputError, match="not a whole TensorFlow checkpoint"):
        import_checkpoint(tmp_path, (8, 8, 8))
