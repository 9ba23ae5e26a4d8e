"""Steps many growing objects in one batch. Only what decides their next moves leaves the device."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cache, partial

import numpy as np
import torch

from pathfinder_engine.core.geometry import Int3
from pathfinder_engine.ffn.growth import Growth, logit
from pathfinder_engine.ffn.model import Ffn, FfnSpec
from pathfinder_engine.learning.device import within_memory

# A voxel that falls from this to below one half counts as deleted.
HELD_LOGIT = logit(0.8)
FACES = list(itertools.product(range(3), (0, -1)))

# Yields the objects that are ready for a step, and goes on once they have had it.
Job = Iterator[list[Growth]]


class Step:
    """Run the network on `inputs`, and hand its answer to `finish`. The objects share their spec and their bias."""

    def __init__(self, growths: list[Growth]) -> None:
        self._growths, self._spec = growths, growths[0].spec
        image, affinities, self._before = (
            torch.stack(part) for part in zip(*(it.in_view() for it in growths), strict=True)
        )
        self.inputs = image, affinities, self._before.nan_to_num(logit(self._spec.pad))

    def finish(self, predicted: torch.Tensor, move: bool = True) -> None:
        before, threshold = self._before, logit(self._spec.move_threshold)
        if (share := self._growths[0].bias_above_share) is not None:
            is_large = (predicted >= threshold).flatten(1).count_nonzero(1) > share * predicted[0].numel()
            # What has once been ruled out may fall further, but never rise.
            ceiling = torch.where((before < 0) & is_large[:, None, None, None], before, torch.inf)
            predicted = torch.minimum(predicted, ceiling)
        deleted = ((before >= HELD_LOGIT) & (predicted < 0)).flatten(1).count_nonzero(1).tolist()
        held, (scores, offsets) = (predicted >= threshold).cpu().numpy(), _face_maxima(predicted, self._spec)
        for row, growth in enumerate(self._growths):
            faces = zip(scores[row], offsets[row], strict=True)
            moves = sorted({(score, tuple(offset)) for score, offset in faces if move and score >= threshold})
            growth.update(predicted[row], held[row], deleted[row], [offset for _, offset in reversed(moves)])


def _face_maxima(logits: torch.Tensor, spec: FfnSpec) -> tuple[list[list[float]], list[list[list[int]]]]:
    """By object, the highest logit on each face of the box that reaches a delta from the centre, and its offset."""
    sides = zip(spec.field_of_view, spec.deltas, strict=True)
    box = logits[:, *(slice(side // 2 - delta, side // 2 + delta + 1) for side, delta in sides)]
    maxima = [box.select(axis + 1, end).flatten(1).max(dim=1) for axis, end in FACES]
    scores, places = (torch.stack(part).cpu().numpy() for part in zip(*maxima, strict=True))
    offsets = [face[own] for face, own in zip(_face_offsets(spec.deltas), places, strict=True)]
    return scores.T.tolist(), np.stack(offsets, axis=1).tolist()


@cache
def _face_offsets(deltas: Int3) -> list[np.ndarray]:
    offsets = np.moveaxis(np.indices([2 * delta + 1 for delta in deltas]), 0, -1) - deltas
    return [offsets.take(end, axis).reshape(-1, 3) for axis, end in FACES]


def run_together(network: Ffn, jobs: Iterable[Job], at_once: int, float32: bool) -> None:
    """Run jobs to their ends, with the steps of `at_once` of them in each batch."""
    waiting = iter(jobs)
    running: list[Job] = []
    while running := running + list(itertools.islice(waiting, at_once - len(running))):
        ready = {job: growths for job in running if (growths := next(job, None))}
        running = list(ready)
        if batch := [growth for growths in ready.values() for growth in growths]:
            step = Step(batch)
            step.finish(within_memory(partial(network.predict, float32=float32), *step.inputs))
