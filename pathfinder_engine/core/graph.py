"""The segment graph: neurons are the connected components of links between supervoxels."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

Pair = tuple[int, int]


class SegmentGraph:
    """Links can be added and removed, and join two different supervoxels. A neuron's ID is its smallest one's."""

    def __init__(self, links: Iterable[Pair] = ()) -> None:
        self._links: dict[int, dict[int, int]] = defaultdict(dict)  # The copies of each.
        self._neuron_of: dict[int, int] = {}
        self._members: dict[int, frozenset[int]] = {}
        self.link(links)

    def neuron_of(self, supervoxel: int) -> int:
        return self._neuron_of.get(supervoxel, supervoxel)

    def members(self, supervoxel: int) -> frozenset[int]:
        return self._members.get(self.neuron_of(supervoxel)) or frozenset((supervoxel,))

    def joined_neurons(self) -> Iterator[frozenset[int]]:
        """The neurons that hold more than one supervoxel."""
        return iter(self._members.values())

    def links_among(self, members: Iterable[int]) -> list[Pair]:
        """Each link of a whole neuron, once."""
        return [(a, b) for a in members for b in self._links.get(a, ()) if a < b]

    def neurons_of(self, supervoxels: np.ndarray) -> np.ndarray:
        return np.array([self._neuron_of.get(member, member) for member in supervoxels.tolist()], np.uint64)

    def link(self, pairs: Iterable[Pair]) -> None:
        joining: dict[int, set[int]] = defaultdict(set)
        for a, b in pairs:
            for near, far in ((a, b), (b, a)):
                self._links[near][far] = self._links[near].get(far, 0) + 1
                joining[self.neuron_of(near)].add(self.neuron_of(far))
        for neurons in _components(set(joining), joining):
            parts = [self._members.pop(neuron, frozenset((neuron,))) for neuron in sorted(neurons)]
            self._members[lowest := min(neurons)] = parts[0].union(*parts[1:])
            self._neuron_of.update((member, lowest) for part in parts[1:] for member in part)

    def unlink(self, pairs: Iterable[Pair]) -> None:
        """Remove one copy of each link. Supervoxels stay together while any other path joins them."""
        stale: set[int] = set()
        for a, b in pairs:
            for near, far in ((a, b), (b, a)):
                self._links[near][far] -= 1
                if not self._links[near][far]:
                    del self._links[near][far]
                self._members.pop(self.neuron_of(near), None)
                stale.add(near)
        for members in _components(stale, self._links):
            self._neuron_of.update(dict.fromkeys(members, min(members)))
            if len(members) > 1:
                self._members[min(members)] = frozenset(members)

    def route(self, start: int, end: int) -> list[int]:
        """The supervoxels on a way of fewest links between two of one neuron."""
        following, waiting = {end: end}, deque([end])
        while start not in following:
            near = waiting.popleft()
            fresh = sorted(other for other in self._links[near] if other not in following)
            following.update(dict.fromkeys(fresh, near))
            waiting.extend(fresh)
        way = [start]
        while way[-1] != end:
            way.append(following[way[-1]])
        return way


def _components(seeds: set[int], neighbours: Mapping[int, Iterable[int]]) -> Iterator[set[int]]:
    while seeds:
        reached = {seeds.pop()}
        frontier = list(reached)
        while frontier:
            for other in neighbours[frontier.pop()]:
                if other not in reached:
                    reached.add(other)
                    frontier.append(other)
        seeds -= reached
        yield reached
