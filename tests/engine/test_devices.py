"""Networks as the pipeline runs them agree with plain float32 on a CPU. The `cuda` cases need a GPU."""

import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

from pathfinder_engine.ffn.model import Ffn, FfnSpec
from pathfinder_engine.learning import unet
from pathfinder_engine.learning.device import CPU, inference_dtype
from pathfinder_engine.learning.replay import Recording, padded_length, run_network
from pathfinder_engine.learning.trunk import Trunk
from pathfinder_engine.models import SHIPPED
from pathfinder_engine.sense.model import Sense, SenseSpec
from pathfinder_engine.shape.model import ShapeNet, ShapeSpec, thinned

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
VOXEL = {"voxel_size_nm": (30, 18, 18)}
SHIPPED_KINDS = {"trunk": Trunk, "ffn": Ffn, "sense": Sense, "shape": ShapeNet}
NAMES = [*SHIPPED_KINDS, "paper ffn", "paper sense", "paper shape"]


def network_named(name):
    """A shipped one, or a small one of the published architecture."""
    torch.manual_seed(0)
    if name in SHIPPED_KINDS:
        return SHIPPED_KINDS[name].load(SHIPPED / f"{name}.safetensors", CPU)
    if name == "paper ffn":
        body = {"features": 8, "blocks": 2, "layer_norm": True}
        steps = {"deltas": (2, 3, 4), "pad": 0.5, "move_threshold": 0.6, "seed_spacing": (1, 1, 1)}
        return Ffn(FfnSpec(**VOXEL, **steps, field_of_view=(9, 11, 13), body=body)).eval()
    if name == "paper sense":
        published = {"unet": {"level_widths": (4, 8)}, "reads_trunk": False, "prompt_radius_voxels": 3}
        return Sense(SenseSpec(**VOXEL, **published, field_of_view=(12, 16, 20))).eval()
    sizes = {"points": 64, "anchors": (32, 8), "widths": (8, 16, 32), "neighbours": 4}
    return ShapeNet(ShapeSpec(**VOXEL, **sizes, radius_nm=1000, relative=True, focus=None)).eval()


def call_of(network, count):
    """The name of the method that the pipeline runs, and random inputs for it."""
    spec = network.spec
    if isinstance(network, Trunk):
        return "forward", [torch.randn(count, 8, 24, 32)]
    if isinstance(network, ShapeNet):
        turns = torch.linalg.qr(torch.randn(count, 2, 3, 3))[0]
        return "logits_by_turn", [torch.rand(count, spec.points * (1 if spec.focus else 4), 3) - 0.5, turns]
    image = torch.randn(count, *spec.field_of_view)
    affinities = torch.randint(255, (count, 6 * spec.reads_trunk, *spec.field_of_view), dtype=torch.uint8)
    if isinstance(network, Ffn):
        return "forward", [image, affinities, torch.randn_like(image)]
    return "logits", [network.scene(image, affinities).contiguous(), torch.rand_like(image) > 0.5]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NAMES)
def test_every_batch_agrees_with_plain_float32(name, device):
    plain = network_named(name)
    tuned = copy.deepcopy(plain).to(device).for_inference()
    for count, half in ((5, False), (6, False), (1, True), (5, True), (6, True), (5, True)):
        method, inputs = call_of(plain, count)
        wanted = getattr(plain, method)(*inputs).detach()
        found = run_network(getattr(tuned, method), *(it.to(device) for it in inputs), half=half).cpu()
        # A GPU convolves float32 with the ten bits of TF32.
        tolerance = 0.05 if half else 0.01 if device == "cuda" else 1e-4
        assert found.shape == wanted.shape and (found - wanted).norm() < tolerance * wanted.norm()


@pytest.mark.parametrize("name", NAMES)
def test_what_a_graph_records_never_touches_the_host(name, monkeypatch):
    """Tensors on the meta device have no values to wait for, and do not mix with the CPU's."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    method, inputs = call_of(network := network_named(name), 2)
    with torch.no_grad():
        assert getattr(network.to("meta").for_inference(), method)(*(it.to("meta") for it in inputs)).is_meta


def test_a_recording_serves_shorter_batches_and_its_answers_outlast_the_next():
    held, output = torch.zeros(4), torch.zeros(4)
    recording = Recording(SimpleNamespace(replay=lambda: torch.neg(held, out=output)), [held], output)
    answers = [recording.replay([torch.tensor(batch)]) for batch in ([1.0, 2, 3, 4], [5.0, 6, 7])]
    assert [it.tolist() for it in answers] == [[-1, -2, -3, -4], [-5, -6, -7]]
    assert sorted({*map(padded_length, range(1, 30))}) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32]
    assert all(length <= padded_length(length) < 1.5 * length for length in range(1, 300))


@needs_gpu
def test_threads_share_one_gpu():
    network = network_named("sense")
    batches = [call_of(network, count)[1] for count in (1, 3, 8, 2, 7, 3, 12, 1)]
    network = network.cuda().for_inference()

    def masks(batch):
        return network.masks(batch[0].to("cuda", inference_dtype(network.device)), batch[1].cuda()).cpu()

    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(masks, batches))
    assert all(map(torch.equal, together, map(masks, batches)))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last_3d])
def test_the_unet_pools_and_widens_as_pytorch_does(layout):
    fine, cell = torch.randn(2, 5, 4, 6, 12).contiguous(memory_format=layout), (1, 2, 3)
    assert torch.equal(coarse := unet._pooled(fine, cell), functional.max_pool3d(fine, cell))
    assert torch.equal(
        unet._added_to_each_cell(fine, coarse, cell), fine + functional.interpolate(coarse, scale_factor=cell)
    )


@pytest.mark.parametrize("device", DEVICES)
def test_thinning_spreads_points_and_repeats_too_few_in_turn(device):
    pools = torch.tensor([[0.0, 1, 9, 5, 8, 3], [2, 7, 2, 2, 2, 2]], device=device)[..., None].expand(-1, -1, 3)
    assert thinned(pools, 4)[..., 0].tolist() == [[0, 9, 5, 3], [2, 7, 2, 7]]
