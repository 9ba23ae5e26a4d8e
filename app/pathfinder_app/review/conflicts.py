"""Finds what deactivating or reactivating edits would contradict, without changing the ledger.

A conflict is a pair of points that must stay apart, by an active separation constraint or because each is a soma, and
that would be in one neuron. Only the neurons that the toggled edits touch are searched.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from pathfinder_app.names import Action, Risk
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.somas import Somas
from pathfinder_app.storage.edits import Tie, TieId
from pathfinder_engine.core.cuts import Cut
from pathfinder_engine.core.geometry import Float3

Endpoint = tuple[int, Float3]  # A supervoxel ID of any age, and a point in it.


@dataclass(frozen=True)
class Conflict:
    risk: Risk
    toggled_edit_id: int  # Leaving this edit as it is avoids the conflict.
    separating_edit_id: int | None  # The rejection or split. None for two somas.
    is_preexisting: bool  # It also held just before that edit was last toggled, so the toggle only restores it.


def _get_endpoints(edge: Tie) -> tuple[Endpoint, Endpoint]:
    return (edge.supervoxels[0], edge.points_nm[0]), (edge.supervoxels[1], edge.points_nm[1])


@dataclass(frozen=True)
class _Step:
    edge_id: TieId
    start: Endpoint
    end: Endpoint


class _HypotheticalGraph:
    """The neurons that would exist if `is_active` chose the edits. Each is traversed when it is first needed."""

    def __init__(self, ledger: Ledger, is_active: Callable[[int], bool], active_cuts: Iterable[Cut]) -> None:
        self.is_active, self._neurons = is_active, ledger.neurons
        self._resolve = cache(ledger.cuts.with_active_cuts(active_cuts).today)
        self._component_ids: dict[int, int] = {}
        self._tree_steps: dict[int, _Step] = {}  # How the traversal reached each supervoxel but a component's first.
        self.separation_ids: set[TieId] = set()  # The active separation constraints at the traversed neurons.

    def traverse_component(self, endpoint: Endpoint) -> int:
        """Return the ID of the component that contains `endpoint`, after traversing it if that is still to do."""
        if (first := self._resolve(*endpoint)) not in self._component_ids:
            self._component_ids[first], frontier = first, deque([first])
            while frontier:
                for step in self._generate_steps(frontier.popleft()):
                    if (neighbor := self._resolve(*step.end)) not in self._component_ids:
                        self._component_ids[neighbor], self._tree_steps[neighbor] = first, step
                        frontier.append(neighbor)
        return self._component_ids[first]

    def get_component_id(self, endpoint: Endpoint) -> int | None:
        """Return the ID of the component that contains `endpoint`, or None if it has not been traversed."""
        return self._component_ids.get(self._resolve(*endpoint))

    def is_connected(self, first: Endpoint, second: Endpoint) -> bool:
        return self.traverse_component(first) == self.get_component_id(second)

    def find_path(self, first: Endpoint, second: Endpoint) -> list[_Step]:
        """Return the edges from `first` to `second`, which must be in one traversed component."""
        from_first, from_second = self._trace_to_root(first), self._trace_to_root(second)
        while from_first and from_second and from_first[-1] is from_second[-1]:
            del from_first[-1], from_second[-1]
        return [*(_Step(it.edge_id, it.end, it.start) for it in from_first), *reversed(from_second)]

    def _trace_to_root(self, endpoint: Endpoint) -> list[_Step]:
        steps = []
        while step := self._tree_steps.get(self._resolve(*endpoint)):
            steps.append(step)
            endpoint = step.start
        return steps

    def _generate_steps(self, supervoxel: int) -> Iterator[_Step]:
        neurons = self._neurons
        for edge_id in neurons.ties_at.get(neurons.cuts.root(supervoxel), ()):
            edit_id, index = edge_id
            if not self.is_active(edit_id):
                continue
            if index < 0:
                self.separation_ids.add(edge_id)
            elif not any(map(self.is_active, neurons.severing_edit_ids.get(edge_id, ()))):
                for start, end in itertools.permutations(_get_endpoints(neurons.ties[edge_id])):
                    if self._resolve(*start) == supervoxel:
                        yield _Step(edge_id, start, end)


class _ConflictSearch:
    def __init__(self, ledger: Ledger, toggled_ids: frozenset[int]) -> None:
        self._ledger, self._toggled_ids = ledger, toggled_ids
        self._toggled_cuts = {cut: edit_id for edit_id in toggled_ids if (cut := ledger.edits[edit_id].cut)}
        self._get_earlier_graph = cache(self._create_earlier_graph)
        self._graph = _HypotheticalGraph(
            ledger,
            lambda edit_id: (edit_id in ledger.standing) != (edit_id in toggled_ids),
            {*ledger.cuts.standing.values()} ^ self._toggled_cuts.keys(),
        )

    def generate_conflicts(self, somas: Somas) -> Iterator[Conflict]:
        ledger, graph = self._ledger, self._graph
        for edit in map(ledger.edits.__getitem__, sorted(self._toggled_ids)):
            # Of all deactivations, only that of a split can join neurons.
            if edit.action is Action.SPLIT or edit.id not in ledger.standing:
                for edge in (*edit.links, *ledger.neurons.create_separations(edit)):
                    graph.traverse_component(_get_endpoints(edge)[0])
        for separation_id in sorted(graph.separation_ids):
            first, second = _get_endpoints(ledger.neurons.ties[separation_id])
            if graph.get_component_id(first) is not None:
                yield from self._check_pair(first, second, separation_id[0])
        somas_by_component: dict[int | None, list[Endpoint]] = defaultdict(list)
        for soma in somas.points:
            somas_by_component[graph.get_component_id(soma)].append(soma)
        somas_by_component.pop(None, None)
        for first, *others in somas_by_component.values():
            for second in others:
                yield from self._check_pair(first, second, None)

    def _check_pair(self, first: Endpoint, second: Endpoint, separating_edit_id: int | None) -> Iterator[Conflict]:
        """Yield the conflict of two points that must stay apart, unless they would, or are already in conflict."""
        if not self._graph.is_connected(first, second):
            return
        if self._get_neuron_id(first) != self._get_neuron_id(second):
            cause_ids = {*self._generate_joining_edit_ids(first, second)}
        elif separating_edit_id is not None and separating_edit_id in self._toggled_ids:
            cause_ids = {separating_edit_id}
        else:
            return
        earlier_graphs = (self._get_earlier_graph(self._ledger.get_last_toggle(it).id - 1) for it in cause_ids)
        is_preexisting = any(
            (separating_edit_id is None or graph.is_active(separating_edit_id)) and graph.is_connected(first, second)
            for graph in earlier_graphs
        )
        risk = Risk.TWO_SOMAS if separating_edit_id is None else Risk.REJECTED
        yield Conflict(risk, max(cause_ids), separating_edit_id, is_preexisting)

    def _generate_joining_edit_ids(self, first: Endpoint, second: Endpoint) -> Iterator[int]:
        """Yield the toggled edits that let the path from `first` to `second` cross between current neurons."""
        cuts, steps = self._ledger.cuts, self._graph.find_path(first, second)
        for step in steps:
            if self._get_neuron_id(step.start) != self._get_neuron_id(step.end):
                severing_ids = self._ledger.neurons.severing_edit_ids.get(step.edge_id, ())
                yield from self._toggled_ids.intersection([step.edge_id[0], *severing_ids])
        # Between two edges the path is inside one supervoxel, which may be two now.
        entry_points, exit_points = [first, *(it.end for it in steps)], [*(it.start for it in steps), second]
        for entry, exit_point in zip(entry_points, exit_points, strict=True):
            if self._get_neuron_id(entry) != self._get_neuron_id(exit_point):
                children = frozenset([cuts.today(*entry), cuts.today(*exit_point)])
                yield from (self._toggled_cuts[cut] for cut in cuts.behind(children) if cut in self._toggled_cuts)

    def _get_neuron_id(self, endpoint: Endpoint) -> int:
        return self._ledger.graph.neuron_of(self._ledger.cuts.today(*endpoint))

    def _create_earlier_graph(self, revision: int) -> _HypotheticalGraph:
        ledger = self._ledger
        return _HypotheticalGraph(ledger, lambda it: ledger.was_active(it, revision), ledger.cuts.standing_at(revision))


def find_conflicts(ledger: Ledger, somas: Somas, toggled_ids: Collection[int]) -> list[Conflict]:
    """Return the new conflicts that toggling the edits `toggled_ids` would cause. All are active, or all inactive."""
    return list(_ConflictSearch(ledger, frozenset(toggled_ids)).generate_conflicts(somas))
