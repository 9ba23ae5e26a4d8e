"""A trace as its callers see it: a seed, and steps that add links to a tree."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.graph import Pair
from pathfinder_engine.core.proposal import Proposal


class Ending(StrEnum):
    EXHAUSTED = "Every tip was searched."
    SEGMENT_LIMIT = "Stopped at the limit on segments; accept what is right and trace again to go on."
    TIME_LIMIT = "Stopped at the time limit; accept what is right and trace again to go on."


@dataclass(frozen=True)
class Seed:
    supervoxel: int
    point_nm: Float3 | None = None  # Tips nearest to this are searched first.
    one_tip: bool = False  # Of the neuron as it is, search only the nearest.


@dataclass(frozen=True)
class Link:
    """A branch of the trace's tree. A later link to the same supervoxel takes the place of an earlier one."""

    proposal: Proposal  # From a supervoxel of the trace to the new one.
    followed: bool  # False for a doubtful one.
    after: int | None  # The target of the link that it hangs from; None if that is the seed's neuron.

    @property
    def pair(self) -> Pair:
        parent, target = self.proposal.supervoxels
        return parent, target

    @property
    def target(self) -> int:
        return self.pair[1]


@dataclass(frozen=True)
class Step:
    """Reported after every link and every tip, so that a caller can show progress, take turns or stop."""

    verified: int = 0
    link: Link | None = None
    picture: bytes = b""  # The link's evidence, as a PNG.
    ending: Ending | None = None


def parents_first(links: Collection[Link]) -> Iterator[Link]:
    """A trace's links in depth-first order."""
    children: dict[int | None, list[Link]] = {}
    for link in reversed(list(links)):
        children.setdefault(link.after, []).append(link)
    waiting = children.pop(None, [])
    while waiting:
        yield (link := waiting.pop())
        waiting += children.pop(link.target, [])


def tree_of(steps: Iterable[Step]) -> list[Link]:
    return list(parents_first({step.link.target: step.link for step in steps if step.link}.values()))
