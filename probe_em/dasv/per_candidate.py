"""DASV as published: each candidate is routed to PEC or to a propagation of its own."""

from collections.abc import Iterator

import numpy as np

from pathfinder_engine.core.geometry import Box
from probe_em.dasv.axial import Clip, axial_propagation
from probe_em.dasv.planar import Pair, planar_consensus
from probe_em.dasv.sections import Sections, profile_near
from probe_em.hss.search import Candidate
from probe_em.segmenter import Segmenter
from probe_em.settings import TraceSettings
from probe_em.verdict import Outcome, Verdict

PROMPT_MARGIN_NM = 25.0  # The authors' program keeps PEC prompts 5 pixels of 5 nm inside their profile.


def verify_per_candidate(
    segmenter: Segmenter, sections: Sections, candidates: list[Candidate], settings: TraceSettings
) -> Iterator[tuple[Candidate, Verdict]]:
    """Yield the verdicts on the `candidates` at one tip, in their order.

    A candidate goes to PEC if its parent appears in the contact's section, and otherwise to ASP. Each propagation
    scores every candidate in its frames, so a candidate is yielded again if a later propagation accepts it.
    """
    verdicts: dict[int, Verdict] = {}
    candidate_ids = {candidate.supervoxel for candidate in candidates}
    unaccepted = []
    for candidate in candidates:
        results: dict[int, Verdict] = {}
        # A candidate across a gap needs its own propagation only if no earlier one has scored it.
        needs_propagation = not candidate.gap_nm or candidate.supervoxel not in verdicts
        if pair := _read_pair(sections, candidate, settings):
            if settings.planar.enabled and candidate.gap_nm <= settings.planar.widest_gap_nm and pair.is_comparable:
                (results[candidate.supervoxel],) = planar_consensus(segmenter, [pair], settings.planar, settings.guards)
        elif settings.axial.enabled and needs_propagation and (clip := _read_clip(sections, candidate, settings)):
            results = axial_propagation(segmenter, clip, candidate_ids, settings.axial, settings.guards)
        for supervoxel, result in results.items():
            verdicts[supervoxel] = max(verdicts.get(supervoxel, result), result, key=lambda verdict: verdict.strength)
        verdict = verdicts.get(candidate.supervoxel)
        if verdict:
            yield candidate, verdict
        if not verdict or verdict.outcome is not Outcome.ACCEPTED:
            unaccepted.append(candidate)
    for candidate in unaccepted:
        if (verdict := verdicts.get(candidate.supervoxel)) and verdict.outcome is Outcome.ACCEPTED:
            yield candidate, verdict


def _read_pair(sections: Sections, candidate: Candidate, settings: TraceSettings) -> Pair | None:
    """Return the profiles of `candidate` and its parent in the contact's section, or None if the parent has none."""
    voxel, supervoxels = sections.voxel_at(candidate.point_nm), (candidate.parent, candidate.supervoxel)
    box = sections.window(voxel, settings.crop_nm)
    (labels,) = sections.labels.read(box)
    parent_profile, candidate_profile = (
        profile_near(labels == np.uint64(supervoxel), (voxel - box.start)[1:]) for supervoxel in supervoxels
    )
    if not parent_profile.any():
        return None
    margin_px = PROMPT_MARGIN_NM / min(sections.labels.grid.voxel_size_nm[1:])
    return Pair(sections.frames(box)[0], parent_profile, candidate_profile, supervoxels, margin_px)


def _read_clip(sections: Sections, candidate: Candidate, settings: TraceSettings) -> Clip | None:
    """Return the frames from the parent's nearest section toward `candidate`, or None if it is in none of them."""
    voxel, parent_voxel = sections.voxel_at(candidate.point_nm), sections.voxel_at(candidate.parent_nm)
    stride = settings.axial.stride(sections.spacing_nm)
    span, direction = stride * (settings.axial.frames - 1), 1 if voxel[0] > parent_voxel[0] else -1
    crop = sections.window(parent_voxel, settings.axial.crop_nm or settings.crop_nm)
    box = Box.of_shape((span + 1, *crop.shape[1:]), (parent_voxel[0] - span * (direction < 0), *crop.start[1:]))
    labels = sections.labels.read(box)[:: direction * stride]
    if not (labels[1:] == np.uint64(candidate.supervoxel)).any():
        return None
    is_parent = labels == np.uint64(candidate.parent)
    prompt = profile_near(is_parent[0], (parent_voxel - box.start)[1:])
    pixel_area_nm2 = sections.labels.grid.voxel_volume_nm3 / sections.spacing_nm
    return Clip(sections.frames(box)[:: direction * stride], labels, is_parent, prompt, pixel_area_nm2)
