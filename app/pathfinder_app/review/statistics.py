"""The figures of the lead's dashboard."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from pathfinder_app.api.dashboard import Agreement, Batch, Dashboard, Dispute, Estimate, Hour, Person, Rate
from pathfinder_app.names import Action, Decision, Purpose, Status
from pathfinder_app.review.checks import Checks, Sample, answer_to, population
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.marks import statuses
from pathfinder_app.review.workbench import Workbench
from pathfinder_app.storage.edits import Edit
from pathfinder_engine.core.proposal import Kind

PAUSE = timedelta(minutes=30)  # A longer one ends a batch.
BATCHES_LISTED = 100
PROBABILITY_BINS = 10
_ALONE = (Action.ADOPT, Action.ROLLBACK)  # Each of these is a batch of its own.


def dashboard(workbench: Workbench, checks: Checks) -> Dashboard:
    """Call this without the lock."""
    ledger = workbench.ledger
    with workbench.lock:
        standing, complete = list(ledger.standing.values()), statuses(ledger).values()
        agreement = _agreement(checks, ledger)
        missing, wrong = (_estimate(workbench, checks, purpose) for purpose in (Purpose.OPEN, Purpose.JOINED))
    standing.sort(key=lambda edit: edit.id)
    by_author: dict[str, list[Edit]] = defaultdict(list)
    for edit in standing:
        by_author[edit.author].append(edit)
    batches = {name: [_batch(run) for run in _runs(edits)] for name, edits in sorted(by_author.items())}
    by_bin: dict[int, list[Edit]] = defaultdict(list)
    for edit in standing:
        if edit.subject and edit.subject.probability is not None:
            by_bin[min(int(edit.subject.probability * PROBABILITY_BINS), PROBABILITY_BINS - 1)].append(edit)
    hours = Counter(edit.time[:13] for edit in standing if _is_decision(edit))
    counted = Counter(mark.text for _, mark in complete)
    return Dashboard(
        statuses={status: counted[status] for status in Status},
        hours=[Hour(start=f"{hour}:00:00+00:00", decisions=count) for hour, count in sorted(hours.items())],
        by_probability=[_accept_rate(by_bin[number]) for number in range(PROBABILITY_BINS)],
        people=[_person(name, by_author[name], own) for name, own in batches.items()],
        batches=sorted(itertools.chain(*batches.values()), key=lambda it: -it.last_edit)[:BATCHES_LISTED],
        agreement=agreement,
        missing_joins=missing,
        wrong_joins=wrong,
    )


def audited_precision(checks: Checks, ledger: Ledger, least_probability: float) -> Rate:
    """Of the automatic merges from a probability up. A sample drawn from a higher one would flatter them."""
    samples = (it for it in checks.samples.all() if it.purpose is Purpose.AUTOMATIC)
    fair = (it for it in samples if it.least_probability <= least_probability <= (it.tie.probability or 0))
    once_each = {it.tie.supervoxels: it for it in fair if answer_to(it.id, ledger)}
    return _share_answered(Decision.ACCEPT, once_each.values(), ledger)


def _is_decision(edit: Edit) -> bool:
    return edit.subject is not None or edit.action in (Action.SPLIT, Action.CHECK)


def _accept_rate(edits: Iterable[Edit]) -> Rate:
    """Of the candidate merges that were called one way or the other."""
    subjects = ((edit.subject, edit.action) for edit in edits)
    counts = Counter(action for it, action in subjects if it and it.kind is Kind.MERGE and it.probability is not None)
    return Rate.of(counts[Action.ACCEPT], counts[Action.ACCEPT] + counts[Action.REJECT])


def _runs(edits: list[Edit]) -> list[list[Edit]]:
    runs = [edits[:1]]
    for last, edit in itertools.pairwise(edits):
        pause = datetime.fromisoformat(edit.time) - datetime.fromisoformat(last.time)
        if pause > PAUSE or last.action in _ALONE or edit.action in _ALONE:
            runs.append([])
        runs[-1].append(edit)
    return runs


def _batch(edits: list[Edit]) -> Batch:
    first, last = edits[0], edits[-1]
    return Batch(
        author=first.author,
        action=first.action if first.action in _ALONE else None,
        first_edit=first.id,
        last_edit=last.id,
        start=first.time,
        hours=(datetime.fromisoformat(last.time) - datetime.fromisoformat(first.time)) / timedelta(hours=1),
        edits=len(edits),
        accepted=_accept_rate(edits),
    )


def _person(name: str, edits: list[Edit], batches: list[Batch]) -> Person:
    """A batch counts as a minute at least, so that a few quick answers do not make a huge rate."""
    decisions, hours = sum(map(_is_decision, edits)), sum(max(batch.hours, 1 / 60) for batch in batches)
    return Person(
        name=name, edits=len(edits), decisions=decisions, per_hour=decisions / hours, accepted=_accept_rate(edits)
    )


def _share_answered(decision: Decision, samples: Iterable[Sample], ledger: Ledger) -> Rate:
    counts = Counter(answer_to(sample.id, ledger) for sample in samples)
    return Rate.of(counts[decision], counts[Decision.ACCEPT] + counts[Decision.REJECT])


def _agreement(checks: Checks, ledger: Ledger) -> Agreement:
    pairs, disputes = Counter[tuple[bool, bool]](), []
    for sample in checks.samples.all():
        second = answer_to(sample.id, ledger)
        if sample.purpose is not Purpose.DECISIONS or not sample.edit or second in (None, Decision.UNSURE):
            continue
        first = ledger.edits[sample.edit]
        pairs[first.decision is Decision.ACCEPT, second is Decision.ACCEPT] += 1
        if first.subject and first.decision and first.decision is not second and first.id in ledger.standing:
            names = {"author": first.author, "checker": ledger.checks[sample.id][-1].author}
            disputes.append(Dispute(item=first.subject.key, edit_id=first.id, decision=first.decision, **names))
    total, agreed = pairs.total(), pairs[True, True] + pairs[False, False]
    by_chance = sum((pairs[it, True] + pairs[it, False]) * (pairs[True, it] + pairs[False, it]) for it in (True, False))
    kappa = (agreed * total - by_chance) / (total**2 - by_chance) if by_chance < total**2 else None
    return Agreement(rate=Rate.of(agreed, total), kappa=kappa, disputes=disputes)


def _estimate(workbench: Workbench, checks: Checks, purpose: Purpose) -> Estimate:
    """From the latest draw, less the pairs that work since has taken out of the population."""
    samples = [it for it in checks.samples.all() if it.purpose is purpose]
    latest = [it for it in samples if it.draw == samples[-1].draw]
    queues, is_open = workbench.queues, purpose is Purpose.OPEN
    left = [it for it in latest if (not queues.is_settled(it.item) if is_open else queues.is_joined(it.item))]
    rate = _share_answered(Decision.ACCEPT if is_open else Decision.REJECT, left, workbench.ledger)
    size = len(population(workbench, purpose) if is_open else workbench.ledger.neurons.links)
    return Estimate(population=size, rate=rate)
