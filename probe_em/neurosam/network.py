"""SAM 2's image encoder, mask decoder and video memory, batched over prompts. Training and tracing both run this.

Images are standardised (y, x) arrays of any size. They are resized to the model's input, and masks come back at
the size of the image.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from transformers.models.sam2_video.modeling_sam2_video import NO_OBJ_SCORE, get_1d_sine_pe

# A standardised image becomes grey levels from 0 to 1, and then the RGB input that SAM 2 was trained on.
GREY_DEVIATION = 0.18
_RGB_MEAN = torch.tensor((0.485, 0.456, 0.406))[:, None, None]
_RGB_DEVIATION = torch.tensor((0.229, 0.224, 0.225))[:, None, None]


@dataclass(frozen=True)
class Embedding:
    """One image, encoded. Each tensor is (1, channel, y, x)."""

    shape: tuple[int, ...]
    details: list[torch.Tensor]  # At a quarter and an eighth of the input's size.
    features: torch.Tensor  # At a sixteenth.
    positions: torch.Tensor


@dataclass(frozen=True)
class Masks:
    """The decoder's alternative answers to each of several prompts."""

    logits: torch.Tensor  # (prompt, alternative, y, x), at a quarter of the input's size.
    quality: torch.Tensor  # (prompt, alternative): the predicted IoU.
    tokens: torch.Tensor  # (prompt, alternative, channel)
    presence: torch.Tensor  # (prompt,): the logit that the object is in the image at all.

    def best_of(self, values: torch.Tensor) -> torch.Tensor:
        return values[torch.arange(len(values), device=values.device), self.quality.argmax(dim=1)]

    @property
    def chosen(self) -> torch.Tensor:
        """(prompt, 1, y, x) logits of the best alternative; empty where the object is absent."""
        return torch.where(self.presence[:, None, None] > 0, self.best_of(self.logits), NO_OBJ_SCORE)[:, None]


@dataclass(frozen=True)
class _Memory:
    features: torch.Tensor  # (token, object, channel), like `positions`.
    positions: torch.Tensor
    pointer: torch.Tensor  # (object, channel)


def resized(planes: torch.Tensor, shape: tuple[int, ...], mode: str = "bilinear") -> torch.Tensor:
    if planes.shape[-2:] == shape:
        return planes.float()
    with torch.autocast(planes.device.type, enabled=False):
        return functional.interpolate(planes.float(), shape, mode=mode, antialias=planes.shape[-1] > shape[-1])


def _as_tokens(planes: torch.Tensor) -> torch.Tensor:
    return planes.flatten(2).permute(2, 0, 1)


class Sam2Network:
    def __init__(self, model: Any) -> None:
        self.model, self._input_shape = model, (model.image_size,) * 2

    def encode(self, images: np.ndarray) -> list[Embedding]:
        model = self.model
        grey = (0.5 + GREY_DEVIATION * self._tensor(images)[:, None]).clamp(0, 1)
        pixels = (resized(grey, self._input_shape, "bicubic") - _RGB_MEAN.to(grey)) / _RGB_DEVIATION.to(grey)
        pyramid = model.vision_encoder(pixels)
        quarter, eighth, features = pyramid.fpn_hidden_states
        levels = (model.mask_decoder.conv_s0(quarter), model.mask_decoder.conv_s1(eighth), features)
        return [
            Embedding(images.shape[1:], details, own, pyramid.fpn_position_encoding[-1][:1])
            for *details, own in zip(*(level.split(1) for level in levels), strict=True)
        ]

    def from_points(self, image: Embedding, points_yx: np.ndarray) -> Masks:
        """`points_yx` is (prompt, point, 2) positive pixel indices."""
        # SAM 2 adds half a pixel itself.
        points = self._tensor((points_yx + 0.5) * self._input_shape / image.shape - 0.5).flip(-1)[None]
        prompts = self.model.prompt_encoder(points, torch.ones_like(points[..., 0], dtype=torch.int), None, None)
        return self._decode(image, image.features + self.model.no_memory_embedding[0, ..., None, None], *prompts)

    def track(self, frames: Iterable[Embedding], first_masks: np.ndarray) -> Iterator[Masks]:
        """Follow (object, y, x) masks of the first frame through the others. Each is computed as it is asked for."""
        frames, count = iter(frames), len(first_masks)
        frame = next(frames)
        masks = (resized(self._tensor(first_masks)[:, None], self._input_shape) > 0.5).float()
        found = self._decode(frame, frame.features.expand(count, -1, -1, -1), *self._no_points(count, masks))
        memories, present = [], torch.ones(count, dtype=torch.bool, device=masks.device)
        for following in frames:
            memories.append(self._remember(frame, masks, present, found))
            frame = following
            found = self._decode(frame, self._recall(frame, memories), *self._no_points(count))
            yield found
            masks, present = resized(found.chosen.detach(), self._input_shape).sigmoid(), found.presence > 0

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(array, np.float32)).to(self.model.device)

    def _no_points(self, count: int, masks: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        points = torch.zeros(count, 1, 1, 2, device=self.model.device)
        dense = None if masks is None else self.model.mask_downsample(masks)
        return self.model.prompt_encoder(points, -torch.ones_like(points[..., 0], dtype=torch.int), None, dense)

    def _decode(self, image: Embedding, features: torch.Tensor, sparse: torch.Tensor, dense: torch.Tensor) -> Masks:
        positions = self.model.get_image_wide_positional_embeddings().expand(len(features), -1, -1, -1)
        details = [level.expand(len(features), -1, -1, -1) for level in image.details]
        logits, quality, tokens, presence = self.model.mask_decoder(features, positions, sparse, dense, True, details)
        return Masks(logits.flatten(0, 1), quality.flatten(0, 1), tokens.flatten(0, 1), presence.flatten())

    def _remember(self, frame: Embedding, masks: torch.Tensor, present: torch.Tensor, found: Masks) -> _Memory:
        model, config = self.model, self.model.config
        scaled = masks * config.sigmoid_scale_for_mem_enc + config.sigmoid_bias_for_mem_enc
        features, positions = map(_as_tokens, model.memory_encoder(frame.features, scaled))
        pointer = model.object_pointer_proj(found.best_of(found.tokens))
        return _Memory(
            features + ~present[:, None] * model.occlusion_spatial_embedding_parameter,
            positions,
            torch.where((found.presence > 0)[:, None], pointer, model.no_object_pointer),
        )

    def _recall(self, frame: Embedding, memories: list[_Memory]) -> torch.Tensor:
        """The frame's features, once for each object, having attended to the prompted frame and the latest ones."""
        model, count = self.model, len(memories[0].pointer)
        aged = list(zip(range(len(memories), 0, -1), memories, strict=True))
        # The prompted frame is always remembered, and has the last temporal encoding to itself.
        spatial = [(model.num_maskmem, memories[0]), *(it for it in aged[1:] if it[0] < model.num_maskmem)]
        most_pointers = model.config.max_object_pointers_in_encoder
        ages, pointed = zip(aged[0], *(it for it in aged[1:] if it[0] < most_pointers), strict=True)
        # A pointer is cut into tokens of the memory's width.
        pointers = torch.cat([part[None] for memory in pointed for part in memory.pointer.split(model.mem_dim, dim=1)])
        times = get_1d_sine_pe(self._tensor(np.divide(ages, most_pointers - 1)), model.hidden_dim)
        times = model.temporal_positional_encoding_projection_layer(times)
        times = times.repeat_interleave(len(pointers) // len(ages), dim=0)[:, None].expand(-1, count, -1)
        places = [memory.positions + model.memory_temporal_positional_encoding[age - 1] for age, memory in spatial]
        attended = model.memory_attention(
            _as_tokens(frame.features).expand(-1, count, -1),
            torch.cat([*(memory.features for _, memory in spatial), pointers]),
            _as_tokens(frame.positions),
            torch.cat([*places, times]),
            len(pointers),
        )
        return attended[0].transpose(1, 2).unflatten(2, frame.features.shape[2:])
