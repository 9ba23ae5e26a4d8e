"""The tracing loop: advance the search, prune what it accepts, and add the rest to the tree and to the search."""

import time
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.proposal import Kind, Proposal, expected_gain
from pathfinder_engine.core.skeletons import Skeletons
from probe_em.hss.pruning import is_anomalous
from probe_em.hss.search import Tip
from probe_em.picture import evidence_picture
from probe_em.settings import TraceSettings
from probe_em.tree import Ending, Link, Seed, Step, parents_first
from probe_em.verdict import Finding, Outcome

SHORTEST_CABLE_NM = 10.0  # So that the queue takes no traced link for a crumb.


class Decisions(Protocol):
    """What proofreaders have settled. It may change between two steps of a trace."""

    @property
    def revision(self) -> int: ...

    def members(self, supervoxel: int) -> Collection[int]:
        """The supervoxels of its neuron."""

    def ruled_out(self, supervoxel: int) -> Collection[int]:
        """The supervoxels that a rejection keeps apart from its neuron."""


class Search(Protocol):
    """One trace's frontier."""

    @property
    def is_done(self) -> bool: ...

    def add(self, supervoxels: Iterable[int], trust: float) -> None:
        """These have joined the neuron. The most trusted are searched first."""

    def add_tip(self, tip: Tip) -> None: ...

    def advance(self, neuron: Container[int], ruled_out: Container[int]) -> Iterator[Finding]:
        """Do the next piece of work."""


@dataclass(frozen=True)
class Tracer:
    skeletons: Skeletons
    search_from: Callable[[Float3], Search]
    settings: TraceSettings
    source: str  # Names the models, for the proposals.

    def trace(self, seed: Seed, decisions: Decisions) -> Iterator[Step]:
        """The last step has an ending. The same seed gives the same links, unless time runs out first.

        Only the time spent in here counts against the limit, not what passes between steps.
        """
        growth, left_s = _Growth(self, seed, decisions), self.settings.most_seconds
        resumed = time.monotonic()
        for step in growth.steps():
            left_s -= time.monotonic() - resumed
            yield step
            resumed = time.monotonic()
            if not growth.search.is_done and (left_s < 0 or growth.followed >= self.settings.most_segments):
                yield Step(step.verified, ending=Ending.TIME_LIMIT if left_s < 0 else Ending.SEGMENT_LIMIT)
                return
        yield Step(growth.verified, ending=Ending.EXHAUSTED)


class _Growth:
    """One trace's tree."""

    def __init__(self, tracer: Tracer, seed: Seed, decisions: Decisions) -> None:
        self._tracer, self._seed, self._decisions = tracer, seed, decisions
        self._origin_nm = seed.point_nm or tracer.skeletons.dataset.anchor_nm(seed.supervoxel)
        self._links: dict[int, Link] = {}
        # For each supervoxel in the trace, the target of the link that brought it in.
        self._entry: dict[int, int | None] = dict.fromkeys(decisions.members(seed.supervoxel))
        self._ruled_out, self._revision = {*decisions.ruled_out(seed.supervoxel)}, decisions.revision
        self._trust: dict[int | None, float] = {None: 1.0}
        self.search, self.verified = tracer.search_from(self._origin_nm), 0

    @property
    def followed(self) -> int:
        return sum(link.followed for link in self._links.values())

    def steps(self) -> Iterator[Step]:
        if self._seed.one_tip:
            self.search.add_tip(self._nearest_tip())
        else:
            self.search.add(sorted(self._entry), 1.0)
        while not self.search.is_done:
            self._drop_rejected()
            for finding in self.search.advance(self._entry, self._ruled_out):
                self.verified += 1
                if finding.verdict.outcome is not Outcome.REJECTED and (link := self._link(finding)):
                    yield Step(self.verified, link, evidence_picture(finding.verdict.panels))
                    self._drop_rejected()
            yield Step(self.verified)

    def _nearest_tip(self) -> Tip:
        skeletons = self._tracer.skeletons.of(sorted(self._entry))
        tips = (Tip(member, tip_nm) for member, skeleton in skeletons.items() for tip_nm in skeleton.tips_nm)
        return min(tips, key=lambda tip: float(np.linalg.norm(tip.point_nm - self._origin_nm)))

    def _link(self, finding: Finding) -> Link | None:
        """Add a candidate to the tree, unless that would tell the proofreader nothing new."""
        tracer, parent, target, verdict = self._tracer, finding.parent, finding.target, finding.verdict
        if parent not in self._entry or target in self._entry or target in self._ruled_out:
            return None
        skeletons, evidence = tracer.skeletons.of([parent, target]), dict(verdict.evidence)
        followed = verdict.outcome is Outcome.ACCEPTED
        if followed and is_anomalous(skeletons[target].tips_nm, tracer.settings.search):
            followed, evidence["pruned_tips"] = False, len(skeletons[target].tips_nm)
        if not followed and target in self._links:
            return None
        lengths_nm = tuple(skeletons[it].cable_nm + SHORTEST_CABLE_NM for it in (parent, target))
        gain = float(expected_gain(verdict.score, np.array(lengths_nm)))
        proposal = Proposal(
            Kind.MERGE, (parent, target), finding.points_nm, verdict.score, tracer.source, evidence, gain, lengths_nm
        )
        link = self._links[target] = Link(proposal, followed, self._entry[parent])
        if followed:  # Whatever proofreaders have joined to it comes along.
            members = sorted(self._decisions.members(target))
            self._entry |= dict.fromkeys(members, target)
            self._ruled_out.update(self._decisions.ruled_out(target))
            self._trust[target] = self._trust[link.after] * verdict.score
            self.search.add(members, self._trust[target])
        return link

    def _drop_rejected(self) -> None:
        """Cut off each link that a proofreader has rejected since the trace began, with what hangs from it."""
        decisions = self._decisions
        if self._revision == decisions.revision:
            return
        self._revision, self._ruled_out = decisions.revision, {*decisions.ruled_out(self._seed.supervoxel)}
        kept: dict[int, Link] = {}
        # A doubtful link that was later followed keeps its early place, so parents do not always come first.
        for link in parents_first(self._links.values()):
            if link.target not in self._ruled_out and (link.after is None or link.after in kept):
                kept[link.target] = link
                self._ruled_out.update(decisions.ruled_out(link.target) if link.followed else ())
        self._links = kept
        self._entry = {member: entry for member, entry in self._entry.items() if entry is None or entry in kept}
