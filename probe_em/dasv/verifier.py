"""Routes the candidates at a tip to PEC or to ASP, and cuts the crops that they need."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.table import best_rows
from pathfinder_engine.core.volume import Volume
from probe_em.dasv.axial import Clip, axial_propagation
from probe_em.dasv.per_candidate import verify_per_candidate
from probe_em.dasv.planar import Pair, planar_consensus
from probe_em.dasv.sections import Sections, mask_of, profile_near, profile_under
from probe_em.hss.search import GAP_COST, Candidate, Site
from probe_em.segmenter import Segmenter
from probe_em.settings import TraceSettings
from probe_em.verdict import Outcome, Panel, Verdict

END_WITHIN_NM = 180.0  # A supervoxel that runs on further than this does not end at the tip.
BESIDE_WITHIN_NM = 90.0  # PEC looks at sections this near the tip.
SLIVER_SHARE = 0.5


class Dasv:
    def __init__(self, segmenter: Segmenter, image: Volume, labels: Volume, settings: TraceSettings) -> None:
        self._segmenter, self.settings = segmenter, settings
        self._stacks = [Sections.across(axis, image, labels) for axis in range(3 if labels.grid.is_isotropic else 1)]
        self.sections = self._stacks[0]  # As they were cut.

    def verify(self, site: Site) -> Iterator[tuple[Candidate, Verdict]]:
        if self.settings.routing == "per_tip":
            verdicts = self._all_at_once(site) if site.candidates else {}
            yield from ((it, verdicts[it.supervoxel]) for it in site.candidates if it.supervoxel in verdicts)
        else:
            yield from verify_per_candidate(self._segmenter, self.sections, site.candidates, self.settings)

    def verify_merge(self, site: Site, target: int) -> Verdict:
        """A second opinion on one candidate. Where neither PEC nor ASP can look, it has no evidence."""
        alone = replace(site, candidates=[it for it in site.candidates if it.supervoxel == target])
        return next((verdict for _, verdict in self.verify(alone)), Verdict(Outcome.REJECTED, 0.0, {}))

    def sections_at(self, supervoxels: tuple[int, ...], points_nm: tuple[Float3, ...]) -> Iterator[Panel]:
        """The two sides of a link, without a mask."""
        for side, point_nm in zip("AB", points_nm, strict=True):
            box = self.sections.window(self.sections.voxel_at(np.array(point_nm)), self.settings.crop_nm)
            own, other = (mask_of(self.sections.labels.read(box)[0], [it]) for it in supervoxels)
            yield Panel(f"Section at {side}", self.sections.frames(box)[0], own, other, np.zeros_like(own))

    def _all_at_once(self, site: Site) -> dict[int, Verdict]:
        """ASP judges whatever lies beyond the neuron's end, and PEC whatever shares a section and is still open."""
        settings, wanted = self.settings, {candidate.supervoxel for candidate in site.candidates}
        # ASP runs along the neurite, and PEC in the plane that holds most of it.
        along = np.abs(site.direction[: len(self._stacks)])
        verdicts: dict[int, Verdict] = {}

        def note(supervoxel: int, verdict: Verdict) -> None:
            verdicts[supervoxel] = max(verdicts.get(supervoxel, verdict), verdict, key=lambda it: it.strength)

        for clip in self._clips(self._stacks[along.argmax()], site) if settings.axial.enabled else ():
            if mask_of(clip.labels[1:], list(wanted)).any():
                for found in axial_propagation(self._segmenter, clip, wanted, settings.axial, settings.guards).items():
                    note(*found)
        wanted -= {supervoxel for supervoxel, verdict in verdicts.items() if verdict.outcome is Outcome.ACCEPTED}
        if settings.planar.enabled and wanted:
            pairs = self._pairs(self._stacks[along.argmin()], site, wanted)
            judged = planar_consensus(self._segmenter, list(pairs.values()), settings.planar, settings.guards)
            for found in zip(pairs, judged, strict=True):
                note(*found)
        return verdicts

    def _clips(self, sections: Sections, site: Site) -> Iterator[Clip]:
        """One for each direction in which the neuron ends near the tip."""
        axial, tip = self.settings.axial, sections.voxel_at(site.tip.point_nm)
        stride, slack = axial.stride(sections.spacing_nm), int(np.ceil(END_WITHIN_NM / sections.spacing_nm))
        reach = slack + stride * axial.frames
        box = sections.window(tip, axial.crop_nm or self.settings.crop_nm, reach)
        stack = sections.labels.read(box)
        for direction in (1, -1):
            labels = stack[::direction]
            is_source = labels == np.uint64(site.tip.supervoxel)
            last, profile = reach, profile_near(is_source[reach], (tip - box.start)[1:])
            while last <= reach + slack and (onward := profile_under(is_source[last + 1], profile)).any():
                last, profile = last + 1, onward
            own = mask_of(labels, site.own)
            if last > reach + slack or not profile.any() or own[last + 1][profile].mean() > 0.5:
                continue
            prompt = profile_under(own[last], profile)
            # The last profile is often a sliver of the neurite; the one before it is then the better prompt.
            if SLIVER_SHARE * (wider := profile_under(own[last - stride], prompt)).sum() > prompt.sum():
                last, prompt = last - stride, wider
            numbers = np.arange(box.start[0], box.stop[0])[::direction]
            rows = last + stride * np.arange(axial.frames)
            rows = rows[(numbers[rows] >= sections.labels.box.start[0]) & (numbers[rows] < sections.labels.box.stop[0])]
            pixel_area_nm2 = sections.labels.grid.voxel_volume_nm3 / sections.spacing_nm
            yield Clip(sections.frames(box)[::direction][rows], labels[rows], own[rows], prompt, pixel_area_nm2)

    def _pairs(self, sections: Sections, site: Site, wanted: set[int]) -> dict[int, Pair]:
        """The nearest candidates that lie beside the neuron, each in the section where it best faces the tip."""
        planar, tip = self.settings.planar, sections.voxel_at(site.tip.point_nm)
        box = sections.window(tip, self.settings.crop_nm, int(BESIDE_WITHIN_NM / sections.spacing_nm))
        labels, sizes_nm = sections.labels.read(box), np.array(sections.labels.grid.voxel_size_nm)
        own = mask_of(labels, site.own)
        if not own.any():
            return {}
        gaps_nm = ndimage.distance_transform_edt(~own, (self.settings.crop_nm, *sizes_nm[1:]))
        voxels = np.argwhere(mask_of(labels, list(wanted)) & (gaps_nm <= planar.widest_gap_nm + sizes_nm[1:].max()))
        from_tip_nm = np.linalg.norm((voxels + box.start - tip) * sizes_nm, axis=1)
        cost = from_tip_nm + GAP_COST * gaps_nm[tuple(voxels.T)]
        best = best_rows(labels[tuple(voxels.T)], -cost)
        frames = sections.frames(box)
        pairs: dict[int, Pair] = {}
        for voxel in voxels[best[np.argsort(cost[best], kind="stable")]]:
            section, supervoxel = voxel[0], int(labels[tuple(voxel)])
            ours, theirs = (
                profile_near(it, voxel[1:]) for it in (own[section], labels[section] == np.uint64(supervoxel))
            )
            pair = Pair(frames[section], ours, theirs, (site.tip.supervoxel, supervoxel))
            if pair.is_comparable and len(pairs) < planar.candidates_per_tip:
                pairs[supervoxel] = pair
        return pairs
