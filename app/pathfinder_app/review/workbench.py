"""A project's live state. Each edit is checked against it, written to the log, and only then taken in."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from scipy.spatial import KDTree

from pathfinder_app.config import Config
from pathfinder_app.names import Landmark, Risk
from pathfinder_app.project import Project
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.queues import Queues
from pathfinder_app.review.somas import Somas
from pathfinder_app.review.suspects import Suspects
from pathfinder_app.storage.edits import Edit, append_edits, read_edits
from pathfinder_app.storage.landmarks import latest_import_id, read_landmarks
from pathfinder_app.storage.outside import latest_outside_id, read_outside_proposals
from pathfinder_app.storage.runs import Run, latest_run, latest_run_id
from pathfinder_app.storage.traces import TraceStore
from pathfinder_app.workers import Runner, run_here
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import ConflictError, NotFoundError
from pathfinder_engine.core.geometry import Float3
from pathfinder_engine.core.labels import parse_id
from pathfinder_engine.core.morphology import Morphology, summarise, summary_of
from pathfinder_engine.core.proposal import Proposal
from pathfinder_engine.suspects.finder import SuspectFinder

# SHAPE's score is a model's opinion, which a caller asks for. Somas and separations are data, and always protected.
DEFAULT_ACKNOWLEDGED = frozenset({Risk.SHAPE})


@dataclass(frozen=True)
class Request:
    author: str
    key: str | None = None  # Sending the same key again gets the first reply, and makes no second edit,
    digest: str = ""  # provided that the rest of the request is the same too.
    seen_revision: int | None = None
    acknowledged: frozenset[Risk] = DEFAULT_ACKNOWLEDGED  # A merge with any other risk is refused.
    is_lead: bool = False


Make = Callable[["Workbench", Request], Edit]


class Workbench:
    """Hold `lock` while reading `ledger`, `queues` or `suspects`; the methods take it themselves."""

    def __init__(
        self, project: Project, config: Config, run: Runner = run_here, on_edit: Callable[[Edit], None] | None = None
    ) -> None:
        """`run` calls the functions that work on voxels."""
        self.project, self.config, self.run, self._on_edit = project, config, run, on_edit
        self.lock = threading.RLock()
        self.ledger = Ledger.of(project)
        self.dataset: Dataset = self.ledger.dataset(project.dataset)  # With today's cuts.
        self._last_trace_id = 0
        self._is_in_doubt = False  # A write has failed, and a database server may have stored it all the same.
        self._take_run()
        self.take_new_proposals()

    def take_new_proposals(self) -> bool:
        """Take up what a precompute, an import or a batch trace has stored since the last call, if anything."""
        database = self.project.database
        if is_new := (latest_run_id(database), self._latest_imports()) != (self.run_id, self._import_id):
            self._take_run()
        if traced := TraceStore(database).queued_links(self._last_trace_id):
            with self.lock:
                self.queues.add_merges(traced)
                self.suspects.doubt(self.ledger.graph.neuron_of(end) for it in traced for end in it.supervoxels)
            self._last_trace_id = int(traced[-1].evidence["trace_id"])
        return is_new or bool(traced)

    def _latest_imports(self) -> tuple[int | None, int | None]:
        return latest_import_id(self.project.database), latest_outside_id(self.project.database)

    def _take_run(self) -> None:
        database, base = self.project.database, self.project.dataset
        import_id = self._latest_imports()
        run = latest_run(database, base, self.config.skeletons) or Run(None, "", [], None)
        synapses_nm = read_landmarks(database, Landmark.SYNAPSES)
        synapses = KDTree(synapses_nm, balanced_tree=False) if len(synapses_nm) else None
        finder = SuspectFinder(base, run.morphology or Morphology(summarise({})), self.config.suspects, synapses)
        somas = Somas(self.ledger, base, read_landmarks(database, Landmark.SOMAS))
        skeletonise = partial(self.run, summary_of, self.config.skeletons)
        suspects = Suspects(finder, self.ledger, somas, lambda: self.queues.merges, skeletonise, self.lock)
        proposals = [*run.proposals, *read_outside_proposals(database)]
        with self.lock:
            self.queues, self.suspects, self.somas = Queues(self.ledger, proposals), suspects, somas
            self.run_id, self._import_id, self._last_trace_id = run.id, import_id, 0
            suspects.start()

    def item(self, key: str) -> Proposal:
        """Call this without the lock: an ending may have to be looked for."""
        question, _, place = key.partition("_")
        supervoxel = parse_id(place.partition("_")[0]) if question == "ending" else 0
        with self.lock:
            if item := self.queues.find(key):
                return item
            exists = bool(supervoxel) and supervoxel in self.dataset.index
            first = self.suspects.of(self.ledger.graph.neuron_of(supervoxel)) if exists else None
        if first and first.key == key:
            return first
        if exists and (ending := next((it for it in self.suspects.endings(supervoxel) if it.key == key), None)):
            return ending
        raise NotFoundError("That item is no longer in any queue.")

    def today(self, supervoxel: int, point_nm: Float3 | None = None) -> int:
        """Any ID that the project has ever had leads to one that it has now."""
        with self.lock:
            self.dataset.index.row(current := self.ledger.cuts.today(supervoxel, point_nm))
        return current

    def repeated(self, request: Request) -> Edit | None:
        earlier = self.ledger.by_request_key.get(request.key or "")
        if earlier and (earlier.author, earlier.request_digest) != (request.author, request.digest):
            raise ConflictError("That idempotency key has already been used for another edit.")
        return earlier

    def commit(self, request: Request, make: Make) -> Edit:
        """`make` runs under the lock. It returns a new edit, or a stored one that has the same effect already."""
        with self.lock:
            for edit in read_edits(self.project.database, self.ledger.revision) if self._is_in_doubt else ():
                self._take_in(edit)
            self._is_in_doubt = False
            if (edit := self.repeated(request) or make(self, request)).id:
                return edit
            edit = replace(edit, request_key=request.key, request_digest=request.digest if request.key else "")
            self._is_in_doubt = True
            (edit,) = append_edits(self.project.database, [edit])
            self._is_in_doubt = False
            self._take_in(edit)
            return edit

    def _take_in(self, edit: Edit) -> None:
        change, ledger = self.ledger.apply(edit), self.ledger
        if ledger.cuts.revision == edit.id:
            self.dataset = ledger.dataset(self.project.dataset)
        flipped = [ledger.edits[it] for it in (edit.id, *edit.withdraws, *edit.restores)]
        self.suspects.follow(change)
        self.suspects.doubt(self.queues.follow(change, (it.subject.key for it in flipped if it.subject)))
        recut = self.queues.merges.at(frozenset(it.cut.parent for it in flipped if it.cut))
        self.suspects.doubt(ledger.graph.neuron_of(end) for merge in recut for end in ledger.neurons.ends(merge))
        if self._on_edit:
            self._on_edit(edit)

    def check_unchanged(self, supervoxels: Iterable[int], request: Request) -> None:
        neurons, seen = {self.ledger.graph.neuron_of(it) for it in supervoxels}, request.seen_revision
        if seen is not None and any(self.ledger.neurons.changed_since(neuron, seen) for neuron in neurons):
            raise ConflictError("Another edit has changed this neuron since it was shown; look again before deciding.")
