"""Notes and neurons' statuses. A note follows its point through every edit, and a status the bulk of its neuron."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from pathfinder_app.names import Action, Status
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.places import Click, place_of
from pathfinder_app.review.workbench import Request, Workbench
from pathfinder_app.storage.edits import Edit, Mark
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError, NotFoundError


def note_at(workbench: Workbench, click: Click, text: str, tags: list[str]) -> Mark:
    dataset = workbench.dataset
    if not text and not tags:
        raise InputError("A note needs some text or a tag.")
    dataset.require_segmentation()
    try:
        supervoxel, point_nm = place_of(click, workbench.ledger, dataset, workbench.lock)
    except NotFoundError:
        if not dataset.box.contains(dataset.grid.voxel_at(click.point_nm)):
            raise
        supervoxel, point_nm = 0, click.point_nm
    return Mark(supervoxel, point_nm, text, tuple(dict.fromkeys(tags)))


def status_of(workbench: Workbench, neuron: int, status: Status) -> Mark:
    """Return the annotation for the status of `neuron`, at the interior point of its largest supervoxel."""
    with workbench.lock:
        members, dataset = workbench.ledger.members(workbench.today(neuron)), workbench.dataset
    return _create_status_mark(sorted(members), dataset, status.value)


def _create_status_mark(supervoxels: list[int], dataset: Dataset, status: str) -> Mark:
    largest = supervoxels[dataset.volumes_nm3(supervoxels).argmax()]
    return Mark(largest, dataset.anchor_nm(largest), status)


def leave_mark(action: Action, mark: Mark, workbench: Workbench, request: Request) -> Edit:
    if action is Action.STATUS:
        workbench.check_unchanged([workbench.ledger.cuts.today(mark.supervoxel, mark.point_nm)], request)
    return Edit(action, request.author, mark=mark)


def neuron_at(mark: Mark, ledger: Ledger) -> int:
    """0 on the background."""
    return ledger.graph.neuron_of(ledger.cuts.today(mark.supervoxel, mark.point_nm))


def marks_of(ledger: Ledger, action: Action, among: Collection[int] | None = None) -> Iterator[tuple[Edit, Mark]]:
    """Those that stand, oldest first. `among` are IDs of edits."""
    edits = (ledger.marks[it] for it in sorted(ledger.marks if among is None else ledger.marks.keys() & among))
    return ((edit, edit.mark) for edit in edits if edit.action is action and edit.mark)


def statuses(ledger: Ledger, among: Collection[int] | None = None) -> dict[int, tuple[Edit, Mark]]:
    """Return the latest status of each neuron, by neuron ID, with an annotation that lies in that neuron."""
    located = ((edit, _locate_status(edit, mark, ledger)) for edit, mark in marks_of(ledger, Action.STATUS, among))
    return {neuron_at(mark, ledger): (edit, mark) for edit, mark in located}


def _locate_status(edit: Edit, mark: Mark, ledger: Ledger) -> Mark:
    """Return `mark`, moved if need be to the neuron that has the most volume of the one that was given the status."""
    marked_neuron, original_members = neuron_at(mark, ledger), ledger.status_members[edit.id]
    if original_members <= ledger.members(marked_neuron):
        return mark
    cuts, dataset = ledger.cuts, ledger.dataset(ledger.base_dataset)
    current_ids: set[int] = set()
    for member in original_members:
        if member in cuts.standing or cuts.exists(member):
            current_ids.update(cuts.get_current_supervoxels(member))
        else:  # A child of a cut that has been undone.
            current_ids.add(cuts.today(member, ledger.get_anchor_nm(member)))
    parts: dict[int, list[int]] = defaultdict(list)
    for supervoxel in sorted(current_ids):
        parts[ledger.graph.neuron_of(supervoxel)].append(supervoxel)
    largest_neuron = max(parts, key=lambda it: (dataset.volumes_nm3(parts[it]).sum(), it == marked_neuron))
    return mark if largest_neuron == marked_neuron else _create_status_mark(parts[largest_neuron], dataset, mark.text)
