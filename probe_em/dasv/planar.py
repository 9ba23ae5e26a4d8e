"""Planar Ensemble Consensus: do masks prompted from either of two profiles in a section cover the other?"""

from dataclasses import dataclass

import numpy as np

from pathfinder_engine.core.proposal import Evidence
from probe_em.dasv.prompts import centre_point, prompt_points
from probe_em.segmenter import Segmenter
from probe_em.settings import PlanarSettings
from probe_em.verdict import Outcome, Panel, Verdict

LEAST_AREA_RATIO = 0.03  # PEC cannot judge a speck beside a large profile.
LEAKED_SHARE = 0.9  # Of the crop.
# With guards, a mask must keep this much of its own profile, and have this much of itself on the two profiles.
LEAST_KEPT = 0.5
LEAST_ON_PAIR = 0.3


@dataclass(frozen=True)
class Pair:
    """Two profiles in one crop."""

    image: np.ndarray
    own: np.ndarray
    other: np.ndarray
    seed: tuple[int, ...]
    prompt_margin_px: float | None = None  # See `prompt_points`.

    @property
    def is_comparable(self) -> bool:
        areas = self.own.sum(), self.other.sum()
        return bool(min(areas) > LEAST_AREA_RATIO * max(areas))


def planar_consensus(segmenter: Segmenter, pairs: list[Pair], settings: PlanarSettings, guards: bool) -> list[Verdict]:
    """The first few prompts settle most pairs: one that fails them can no longer gather enough votes."""
    points = [_prompts(pair, settings) for pair in pairs]
    opening = settings.trials - settings.passes + 1
    masks = segmenter.masks_from_points([pair.image for pair in pairs], [own[:opening] for own, _ in points])
    hopeful = [
        row
        for row, pair in enumerate(pairs)
        if _overlaps(masks[row], pair.own, pair.other, guards).max() > settings.low_overlap
    ]
    remaining = [np.concatenate((points[row][0][opening:], points[row][1])) for row in hopeful]
    verdicts = [
        Verdict(Outcome.REJECTED, 0.0, {"method": "PEC"}, (_panel("A", pair, mask[0], own[0]),))
        for pair, mask, (own, _) in zip(pairs, masks, points, strict=True)
    ]
    for row, more in zip(
        hopeful, segmenter.masks_from_points([pairs[it].image for it in hopeful], remaining), strict=True
    ):
        verdicts[row] = _vote(
            pairs[row], points[row], np.split(np.concatenate((masks[row], more)), 2), settings, guards
        )
    return verdicts


def _prompts(pair: Pair, settings: PlanarSettings) -> list[np.ndarray]:
    rng, sides = np.random.default_rng(pair.seed), ((pair.own, pair.other), (pair.other, pair.own))
    if settings.prompts == "centre":
        return [centre_point(own) for own, _ in sides]
    return [prompt_points(own, other, settings.trials, rng, pair.prompt_margin_px) for own, other in sides]


def _overlaps(probabilities: np.ndarray, own: np.ndarray, other: np.ndarray, guards: bool) -> np.ndarray:
    """The share of `other` under each mask prompted from `own`; zero for one that has leaked or slipped."""
    masks = probabilities > 0.5
    areas = masks.sum(axis=(1, 2))
    sound = areas <= LEAKED_SHARE * own.size
    if guards:
        sound &= (masks[:, own].mean(axis=1) >= LEAST_KEPT) & (
            masks[:, own | other].sum(axis=1) >= LEAST_ON_PAIR * areas
        )
    return np.asarray(masks[:, other].mean(axis=1) * sound)


def _vote(
    pair: Pair, points: list[np.ndarray], masks: list[np.ndarray], settings: PlanarSettings, guards: bool
) -> Verdict:
    sides = ((pair.own, pair.other), (pair.other, pair.own))
    overlaps = np.array([_overlaps(mask, *side, guards) for mask, side in zip(masks, sides, strict=True)])
    passed = (overlaps.max(axis=0) > settings.high_overlap) & (overlaps.min(axis=0) > settings.low_overlap)
    votes = round(passed.mean() * settings.trials)  # A centre prompt gives the same answer in every trial.
    forward, backward = overlaps.mean(axis=1).tolist()
    score = (forward * backward) ** 0.5
    if votes >= settings.passes:
        outcome = Outcome.ACCEPTED
    else:
        outcome = Outcome.DOUBTFUL if 2 * votes > settings.trials else Outcome.REJECTED
    evidence: Evidence = {"method": "PEC", "votes": f"{votes} of {settings.trials}"}
    evidence |= {"overlap_ab": round(forward, 3), "overlap_ba": round(backward, 3)}
    panels = (_panel(side, pair, mask[0], prompts[0]) for side, mask, prompts in zip("AB", masks, points, strict=True))
    return Verdict(outcome, score, evidence, tuple(panels))


def _panel(side: str, pair: Pair, mask: np.ndarray, points_yx: np.ndarray) -> Panel:
    return Panel(f"PEC from {side}", pair.image, pair.own, pair.other, mask, points_yx)
