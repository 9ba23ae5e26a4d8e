"""Fine-tunes SAM 2 on labelled EM: point prompts within a section, and mask prompts through the video memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.volume import Volume
from pathfinder_engine.learning.loop import BatchLoss, TrainingRun
from pathfinder_engine.learning.tissue import Tissue, pick_by_size, tissues_on_grid
from probe_em.neurosam.adapter import Adapter
from probe_em.neurosam.examples import IGNORED, Clip, draw_clip
from probe_em.neurosam.network import Masks, Sam2Network, resized
from probe_em.neurosam.weights import store_in_bfloat16
from probe_em.settings import TraceSettings

CROSS_ENTROPY_WEIGHT = 5.0
MOST_EMPTY_CROPS = 1000


@dataclass(frozen=True)
class _Stack:
    tissue: Tissue
    stride: int  # Sections from one frame to the next.
    side: int  # Of a crop, in pixels.

    @property
    def weight(self) -> int:
        """Larger stacks are drawn more often, but do not crowd the others out."""
        return int((self.tissue.labels.size / self.side**2 / self.stride) ** 0.75) + 1

    def clip(self, rng: np.random.Generator) -> Clip | None:
        sections = slice(rng.integers(self.stride), None, self.stride)
        return draw_clip(Tissue(self.tissue.image[sections], self.tissue.labels[sections]), self.side, rng)


def _stacks(image: Volume, labels: Volume, settings: TraceSettings) -> list[_Stack]:
    section_nm, *sides_nm = image.grid.voxel_size_nm
    pixel_nm = max(*sides_nm, settings.finest_pixel_nm)
    tissues = tissues_on_grid(image, labels, Grid((section_nm, pixel_nm, pixel_nm)))
    return [_Stack(it, settings.axial.stride(section_nm), round(settings.crop_nm / pixel_nm)) for it in tissues]


def _mask_loss(found: Masks, targets: np.ndarray) -> torch.Tensor:
    """A neurite is unambiguous, so every alternative learns it, and learns to predict its own IoU."""
    logits = resized(found.logits, targets.shape[1:])
    counted, wanted = (torch.from_numpy(it)[:, None].to(logits) for it in (targets != IGNORED, targets == 1))
    present = wanted.flatten(1).any(dim=1)

    def area(planes: torch.Tensor) -> torch.Tensor:
        return (planes * counted).sum(dim=(2, 3))

    entropy = functional.binary_cross_entropy_with_logits(logits, wanted.expand_as(logits), counted)
    soft, hard = logits.sigmoid(), logits > 0
    dice = 1 - (2 * area(soft * wanted) + 1) / (area(soft) + area(wanted) + 1)
    iou = area(hard * wanted) / area(torch.maximum(hard, wanted)).clamp(min=1)
    presence = functional.binary_cross_entropy_with_logits(found.presence.float(), present.float(), 0.3 + 0.7 * present)
    quality = functional.l1_loss(found.quality.float(), iou)
    return CROSS_ENTROPY_WEIGHT * entropy + (dice * present[:, None]).mean() + 0.2 * (quality + presence)


def clip_loss(network: Sam2Network, clip: Clip) -> torch.Tensor:
    frames = network.encode(clip.frames)
    tracked = zip(network.track(frames, clip.first_masks), clip.tracked.swapaxes(0, 1), strict=True)
    loss = torch.stack([_mask_loss(found, targets) for found, targets in tracked]).mean()
    for number, (points, targets) in clip.points.items():
        loss = loss + 0.4 * _mask_loss(network.from_points(frames[number], points), targets)
    return loss


def adapted_network(adapter: Adapter, model: Any, device: torch.device) -> Sam2Network:
    """`model` is used up: it stays tied to the adapter."""
    adapter.to(device).attach_to(model)
    store_in_bfloat16(model)
    if device.type == "cpu":  # The fused kernel's backward pass is the slower there.
        model.set_attn_implementation("eager")
    return Sam2Network(model)


def adapter_loss(
    network: Sam2Network, volumes: list[tuple[Volume, Volume]], settings: TraceSettings, run: TrainingRun
) -> BatchLoss:
    stacks = [stack for image, labels in volumes for stack in _stacks(image, labels, settings)]

    def draw(rng: np.random.Generator) -> Clip:
        for _ in range(MOST_EMPTY_CROPS):
            if clip := stacks[pick_by_size([stack.weight for stack in stacks], rng)].clip(rng):
                return clip
        raise InputError("The training labels are too sparse: crop after crop holds no neuron.")

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        return torch.stack([clip_loss(network, draw(rng)) for _ in range(run.batch_size)]).mean()

    return batch_loss
