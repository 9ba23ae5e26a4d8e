"""SAM 2 itself: our loader and video memory against Meta's code, the adapter, and what the shipped one can do."""

import numpy as np
import pytest
import torch

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.learning.tissue import Tissue
from pathfinder_engine.models import Models
from probe_em.neurosam.adapter import Adapter
from probe_em.neurosam.examples import draw_clip
from probe_em.neurosam.network import Sam2Network
from probe_em.neurosam.segmenter import Sam2
from probe_em.neurosam.weights import load_sam2

CPU = torch.device("cpu")


def random_meta_model(size):
    build = pytest.importorskip("sam2.build_sam")
    torch.manual_seed(0)
    overrides = ["++model.image_size=256", "++model.binarize_mask_from_pts_for_mem_enc=true"]
    model = build.build_sam2(f"configs/sam2.1/sam2.1_hiera_{size}.yaml", None, "cpu", hydra_overrides_extra=overrides)
    with torch.no_grad():
        for tensor in model.parameters():  # Many start as constants, which would hide a mix-up.
            tensor += 0.02 * torch.randn_like(tensor)
        model.sam_mask_decoder.pred_obj_score_head.layers[-1].bias += 20
    return model


@pytest.mark.parametrize(
    ("size", "wrapped", "count"), [("t", True, 10), ("s", False, 2), ("b+", False, 2), ("l", True, 2)]
)
@torch.inference_mode()
def test_a_meta_checkpoint_gives_the_masks_that_metas_code_gives(tmp_path, size, wrapped, count):
    meta, path = random_meta_model(size), tmp_path / "sam.PT"
    torch.save({"model": meta.state_dict()} if wrapped else meta.state_dict(), path)
    network = Sam2Network(load_sam2(str(path), 256, CPU))
    path.unlink()
    frames = np.random.default_rng(0).uniform(-2, 2, (count, 256, 256)).astype(np.float32)
    mask, points_yx = np.zeros((2, 256, 256), bool), np.array([[[40, 90], [50, 100], [60, 80], [45, 70]]])
    mask[0, 30:80, 60:120] = mask[1, 150:200, 10:40] = True
    embeddings = network.encode(frames)
    pixels = 0.5 + 0.18 * torch.from_numpy(frames)[:, None] - torch.tensor([0.485, 0.456, 0.406])[:, None, None]
    pixels /= torch.tensor([0.229, 0.224, 0.225])[:, None, None]
    features = [meta._prepare_backbone_features(meta.forward_image(it[None]))[1:] for it in pixels]

    memory = {"cond_frame_outputs": {}, "non_cond_frame_outputs": {}}
    prompt = torch.from_numpy(mask[1:])[None].float()
    memory["cond_frame_outputs"][0] = meta.track_step(0, True, *features[0], None, prompt, memory, 16)
    for number, ours in enumerate(network.track(embeddings, mask), 1):
        theirs = memory["non_cond_frame_outputs"][number] = meta.track_step(
            number, False, *features[number], None, None, memory, 16
        )
        torch.testing.assert_close(ours.chosen[1:], theirs["pred_masks"], atol=2e-3, rtol=0)
    assert number == count - 1 and theirs["pred_masks"].std() > 0.05

    meta.multimask_max_pt_num = 4
    points = {"point_coords": torch.tensor(points_yx).flip(-1).float(), "point_labels": torch.ones(1, 4).int()}
    theirs = meta.track_step(0, True, *features[0], points, None, memory, 16)
    torch.testing.assert_close(
        network.from_points(embeddings[0], points_yx).chosen, theirs["pred_masks"], atol=2e-3, rtol=0
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "does not exist"), (b"text", "not a PyTorch file"), ({"model": {"w": torch.ones(1)}}, "not a SAM 2.1")],
)
def test_a_wrong_checkpoint_is_named(tmp_path, content, cause):
    path = tmp_path / "sam.pt"
    if content:
        path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(InputError, match=cause):
        load_sam2(str(path), 256, CPU)


@torch.no_grad()
def test_an_adapter_acts_the_same_merged_as_in_training_and_fits_only_its_own_weights(config, tissue):
    adapter = Models(CPU).best(Adapter).network
    models = [load_sam2(config.trace.model, 256, CPU) for _ in range(3)]
    adapter.merge_into(models[0])
    adapter.attach_to(models[1])
    frames, prompt = (
        (tissue.image[:2, :64, :64] - 128.0) / 40,
        tissue.neurons[:1, :64, :64] == tissue.neurons[0, 30, 30],
    )
    merged, attached, stock = (next(it.track(it.encode(frames), prompt)).logits for it in map(Sam2Network, models))
    assert (merged - attached).abs().max() < 0.01 and (merged - stock).abs().max() > 1
    with pytest.raises(InputError, match="other weights"):
        adapter.merge_into(models[0])


def test_the_shipped_adapter_segments_and_follows_neurites_better_than_stock_weights(config, tissue):
    standardised = ((tissue.image - tissue.image.mean()) / tissue.image.std()).astype(np.float32)
    rng = np.random.default_rng(0)
    clips = [draw_clip(Tissue(standardised, tissue.neurons.astype(np.int32)), 64, rng) for _ in range(8)]

    def mean_iou(adapter):
        sam, scores = Sam2(load_sam2(config.trace.model, 256, CPU), adapter, 10), []
        for clip in clips:
            pairs = [(next(sam.propagate(clip.frames, clip.first_masks)), clip.tracked[:, 0])]
            pairs += [(sam.masks_from_points([clip.frames[at]], [it[0]])[0], it[1]) for at, it in clip.points.items()]
            for masks, targets in pairs:
                both, either = (masks > 0.5) & (targets == 1), (masks > 0.5) | (targets == 1)
                scores += list(both.sum((1, 2)) / np.maximum(either.sum((1, 2)), 1))
        return np.mean(scores)

    assert mean_iou(Models(CPU).best(Adapter).network) > max(mean_iou(None) + 0.05, 0.5)


def test_each_crop_is_encoded_once_and_its_masks_do_not_depend_on_its_batch(config, tissue):
    model, encoded = load_sam2(config.trace.model, 256, CPU), []
    model.vision_encoder.register_forward_pre_hook(lambda _, pixels: encoded.append(len(pixels[0])))
    sam, points = Sam2(model, None, 2), np.array([[[20, 30]], [[40, 10]]])
    a, b, c = (tissue.image[:3, :64, :64] - 128.0) / 40
    together = sam.masks_from_points([a, b, a], [points, points[:1], points[1:]])
    list(sam.propagate(np.stack([b, a]), together[1] > 0.5))
    assert encoded == [2] and [len(it) for it in together] == [2, 1, 1]
    sam.masks_from_points([c], [points])
    (alone,) = sam.masks_from_points([b], [points[:1]])
    assert encoded == [2, 1, 1]
    np.testing.assert_array_equal(alone, together[1])
