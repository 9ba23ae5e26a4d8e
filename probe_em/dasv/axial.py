"""Axial Spatio-Temporal Propagation: follow the neuron's last profile through the next sections, as through a video.

Occupancy is the share of a candidate's profile under the mask. Precision is the share of the mask on that profile:
without it, a leaking mask would accept every small profile that it covers.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from pathfinder_engine.core.labels import renumber
from pathfinder_engine.core.proposal import Evidence
from probe_em.dasv.sections import profile_under
from probe_em.segmenter import Segmenter
from probe_em.settings import AxialSettings
from probe_em.verdict import Outcome, Panel, Verdict

# The guards. The paper has neither. Areas are physical, so that they do not depend on `crop_nm`.
# A mask that grows faster than this, from SMALL_MASK_NM2 or more, has jumped to another object.
LARGEST_GROWTH = 5.0
SMALL_MASK_NM2 = 13_250.0
MIN_COVER_NM2 = 1_325.0  # A smaller intersection of mask and candidate, a disc of 41 nm, counts as none.
# A candidate whose occupancy stays below this share of the threshold is not worth a second look.
DOUBT_SHARE = 0.5


@dataclass(frozen=True)
class Clip:
    """(frame, y, x) arrays, from the prompted frame onwards."""

    frames: np.ndarray
    labels: np.ndarray
    own: np.ndarray
    prompt: np.ndarray  # (y, x)
    pixel_area_nm2: float


@dataclass(frozen=True)
class _Hit:
    frame: int
    occupancy: float
    precision: float

    def strength(self, settings: AxialSettings) -> tuple[bool, float]:
        """Whether it passes, and by how much."""
        passes = self.occupancy > settings.occupancy and self.precision >= settings.precision
        return passes, self.occupancy * self.precision


def axial_propagation(
    segmenter: Segmenter, clip: Clip, candidates: Collection[int], settings: AxialSettings, guards: bool
) -> dict[int, Verdict]:
    """One propagation judges every candidate that lies in its frames, each by its best frame."""
    masks, hits = _follow(segmenter, clip, candidates, settings, guards)
    return {candidate: _judge(segmenter, clip, masks, candidate, hit, settings) for candidate, hit in hits.items()}


def _follow(
    segmenter: Segmenter, clip: Clip, candidates: Collection[int], settings: AxialSettings, guards: bool
) -> tuple[list[np.ndarray], dict[int, _Hit]]:
    masks, area = [clip.prompt], clip.prompt.sum()
    min_cover_px = MIN_COVER_NM2 / clip.pixel_area_nm2 if guards else 0
    hits: dict[int, _Hit] = {}
    for frame, (probabilities,) in enumerate(segmenter.propagate(clip.frames, clip.prompt[None]), 1):
        mask = probabilities > 0.5
        if guards and mask.sum() > LARGEST_GROWTH * max(area, SMALL_MASK_NM2 / clip.pixel_area_nm2):
            break
        masks.append(mask)
        area = max(area, mask.sum())
        profiles, ids = renumber(clip.labels[frame])
        covers, areas = np.bincount(profiles.ravel(), mask.ravel()), np.bincount(profiles.ravel())
        for candidate, covered, whole in zip(ids.tolist(), covers.tolist(), areas.tolist(), strict=True):
            if candidate in candidates:
                counted = covered * (covered >= min_cover_px)
                hit = _Hit(frame, counted / whole, counted / max(int(mask.sum()), 1))
                hits[candidate] = max(hits.get(candidate, hit), hit, key=lambda it: it.strength(settings))
        # Further frames only drift. One empty mask may be a lost section; two are an ending.
        arrived = any(it.strength(settings)[0] and it.precision > 0.5 for it in hits.values())
        rejoined = frame > 1 and 2 * (mask & clip.own[frame]).sum() > mask.sum()
        if guards and (arrived or rejoined or not (masks[-1].any() or masks[-2].any())):
            break
    return masks, hits


def _judge(
    segmenter: Segmenter, clip: Clip, masks: list[np.ndarray], candidate: int, hit: _Hit, settings: AxialSettings
) -> Verdict:
    """A neurite followed back from the candidate must arrive at the prompt again."""

    def get_profiles(frame: int) -> np.ndarray:
        return np.asarray(clip.labels[frame] == np.uint64(candidate))

    def panel(caption: str, frame: int, mask: np.ndarray) -> Panel:
        return Panel(caption, clip.frames[frame], clip.own[frame], get_profiles(frame), mask)

    panels = [panel("ASP prompt", 0, clip.prompt), panel(f"ASP frame +{hit.frame}", hit.frame, masks[hit.frame])]
    evidence: Evidence = {"method": "ASP", "sections": hit.frame}
    evidence |= {"occupancy": round(hit.occupancy, 3), "precision": round(hit.precision, 3)}
    if hit.occupancy <= DOUBT_SHARE * settings.occupancy or hit.precision < DOUBT_SHARE * settings.precision:
        return Verdict(Outcome.REJECTED, 0.0, evidence, tuple(panels))
    passes, returned = hit.strength(settings)[0], 1.0
    if settings.return_share:
        start = profile_under(get_profiles(hit.frame), masks[hit.frame])
        *_, (back,) = segmenter.propagate(clip.frames[hit.frame :: -1], start[None])
        evidence["returned"] = round(returned := float((back > 0.5)[clip.prompt].mean()), 3)
        panels.append(panel("ASP back from B", 0, back))
    votes = passes + (returned >= settings.return_share > 0)
    outcome = Outcome.ACCEPTED if passes and returned >= settings.return_share else Outcome(min(votes, 1))
    return Verdict(outcome, (hit.occupancy * returned) ** 0.5, evidence, tuple(panels))
