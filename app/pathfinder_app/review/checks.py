"""Blind checks: random samples of merges, put to a proofreader with no sign of where they came from.

A check's answer changes no neuron. It measures agreement, the errors that remain, and the automatic result.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from pathfinder_app.names import Action, Decision, Purpose
from pathfinder_app.review.blinding import AuditBlinding
from pathfinder_app.review.deciding import automatic_links, permitted
from pathfinder_app.review.filters import EVERYTHING
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.workbench import Request, Workbench
from pathfinder_app.storage import tables
from pathfinder_app.storage.edits import Edit, Tie
from pathfinder_app.storage.records import Records
from pathfinder_engine.core.errors import ConflictError, ForbiddenError, InputError
from pathfinder_engine.core.proposal import Kind, Proposal

KEY_PREFIX = "check_"


@dataclass(frozen=True, slots=True)
class Check(Proposal):
    sample: int = 0

    @property
    def key(self) -> str:
        return f"{KEY_PREFIX}{self.sample}"


@dataclass(frozen=True)
class Sample:
    purpose: Purpose
    tie: Tie
    edit: int | None  # The answer or the link under review.
    order: float  # Random, so that the purposes are mixed in the queue.
    draw: int  # Samples that were drawn together share this.
    least_probability: float
    id: int = 0

    @property
    def item(self) -> Check:
        return Check(Kind.MERGE, self.tie.supervoxels, self.tie.points_nm, None, "check", sample=self.id)


def population(workbench: Workbench, purpose: Purpose, least_probability: float = 0) -> list[tuple[Tie, int | None]]:
    """With the lock held. Two neurons count as one open pair, however many candidates lie between them."""
    ledger, neurons = workbench.ledger, workbench.ledger.neurons
    if purpose is Purpose.DECISIONS:
        answers = (own[-1] for own in ledger.answers.values() if own[-1].decision is not Decision.UNSURE)
        return [(Tie.of(it.subject), it.id) for it in answers if it.subject and it.subject.kind is Kind.MERGE]
    if purpose is Purpose.JOINED:
        return [(neurons.ties[tie_id], tie_id[0]) for tie_id in neurons.links]
    if purpose is Purpose.AUTOMATIC:
        return [(tie, None) for tie in permitted(automatic_links(workbench, least_probability), workbench)]
    best: dict[frozenset[int], Proposal] = {}
    for merge in workbench.queues.merges.matching(EVERYTHING):
        best.setdefault(frozenset(map(ledger.graph.neuron_of, neurons.ends(merge))), merge)
    return [(Tie.of(merge), None) for merge in best.values()]


class Checks:
    """Hold the workbench's lock."""

    def __init__(self, workbench: Workbench, blinding: AuditBlinding) -> None:
        self._workbench, self._ledger, self._blinding = workbench, workbench.ledger, blinding
        self.samples = Records(workbench.project.database, tables.samples, Sample)

    def draw(self, purpose: Purpose, count: int, least_probability: float, rng: random.Random) -> list[Sample]:
        earlier = self.samples.all()
        reviewed = {it.edit for it in earlier if it.purpose is purpose is Purpose.DECISIONS}
        drawn_from = [it for it in population(self._workbench, purpose, least_probability) if it[1] not in reviewed]
        if not drawn_from:
            raise InputError("There is nothing of that kind to check yet.")
        return self.samples.add(
            Sample(purpose, tie, edit, rng.random(), len(earlier), least_probability)
            for tie, edit in rng.sample(drawn_from, min(count, len(drawn_from)))
        )

    def find(self, key: str) -> Check | None:
        number = key.removeprefix(KEY_PREFIX)
        return self.samples.get(int(number)).item if number != key and number.isascii() and number.isdigit() else None

    def count(self, name: str) -> int:
        return sum(1 for _ in self._unanswered(name))

    def waiting(self, name: str) -> Iterator[Check]:
        return (sample.item for sample in sorted(self._unanswered(name), key=lambda it: it.order))

    def _unanswered(self, name: str) -> Iterator[Sample]:
        unanswered = (it for it in self.samples.all() if it.id not in self._ledger.checks)
        return (it for it in unanswered if not (self._is_own(it, name) or self._blinding.is_unblinded(name, it.id)))

    def answer(self, item: Check, decision: Decision, workbench: Workbench, request: Request) -> Edit:
        if item.sample in workbench.ledger.checks:
            raise ConflictError("This check has been answered already.")
        if self._is_own(self.samples.get(item.sample), request.author):
            raise ForbiddenError("Someone else must check your own work.")
        if self._blinding.is_unblinded(request.author, item.sample):
            raise ForbiddenError(f"You have looked up the neurons of {item.key}, so someone else must answer it.")
        return Edit(Action.CHECK, request.author, check=(item.sample, decision))

    def _is_own(self, sample: Sample, name: str) -> bool:
        """Adopting a merge is not judging it."""
        edit = self._ledger.edits.get(sample.edit or 0)
        return edit is not None and edit.author == name and edit.action is not Action.ADOPT


def answer_to(sample: int, ledger: Ledger) -> Decision | None:
    answers = ledger.checks.get(sample)
    return answers[-1].check[1] if answers and answers[-1].check else None
