"""SAM 2 as the tracer's `Segmenter`: it stays loaded, and encodes each crop once."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from pathfinder_engine.core.table import rows_by_key
from pathfinder_engine.learning.device import mixed_precision
from probe_em.neurosam.adapter import Adapter
from probe_em.neurosam.network import Embedding, Masks, Sam2Network, resized
from probe_em.neurosam.weights import store_in_bfloat16


class Sam2:
    def __init__(self, model: Any, adapter: Adapter | None, cached_crops: int) -> None:
        if adapter:
            adapter.merge_into(model)
        store_in_bfloat16(model)
        self._network, self._device, self._cached_crops = Sam2Network(model), model.device, cached_crops
        self._cache: OrderedDict[bytes, Embedding] = OrderedDict()

    @torch.inference_mode()
    def masks_from_points(self, images: Sequence[np.ndarray], points_yx: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Crops are encoded in one batch, and all the prompts on one crop are decoded in one."""
        masks: dict[int, np.ndarray] = {}
        with mixed_precision(self._device):
            embeddings = self._embed(images)
            for rows in rows_by_key(np.array([id(it) for it in embeddings])).values():
                embedding, prompts = embeddings[rows[0]], [points_yx[row] for row in rows]
                found = self._network.from_points(embedding, np.concatenate(prompts))
                together = _probabilities(found.best_of(found.logits)[:, None], embedding.shape)
                masks |= dict(zip(rows, np.split(together, np.cumsum([len(it) for it in prompts[:-1]])), strict=True))
        return [masks[row] for row in range(len(images))]

    def propagate(self, frames: np.ndarray, first_masks: np.ndarray) -> Iterator[np.ndarray]:
        tracked: Iterator[Masks] = self._network.track((self._embed([frame])[0] for frame in frames), first_masks)
        for _ in frames[1:]:
            with torch.inference_mode(), mixed_precision(self._device):
                masks = _probabilities(next(tracked).chosen, frames.shape[1:])
            yield masks

    def _embed(self, images: Sequence[np.ndarray]) -> list[Embedding]:
        cache, keys = self._cache, [hashlib.sha1(image.tobytes()).digest() for image in images]
        if missing := {key: image for key, image in zip(keys, images, strict=True) if key not in cache}:
            cache |= zip(missing, self._network.encode(np.stack(list(missing.values()))), strict=True)
        found = [cache[key] for key in keys]
        for key in keys:
            cache.move_to_end(key)
        while len(cache) > self._cached_crops:
            cache.popitem(last=False)
        return found


def _probabilities(logits: torch.Tensor, shape: tuple[int, ...]) -> np.ndarray:
    return resized(logits, shape)[:, 0].sigmoid().cpu().numpy()
