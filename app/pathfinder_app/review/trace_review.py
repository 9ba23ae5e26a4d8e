"""What the answers so far mean for a trace's tree. Links come in depth-first order."""

from collections.abc import Callable, Collection, Container
from dataclasses import dataclass

from pathfinder_app.names import Action
from pathfinder_app.review.deciding import permitted
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.review.queues import Queues
from pathfinder_app.review.workbench import Request, Workbench
from pathfinder_app.storage.edits import Edit, Tie
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import ConflictError
from probe_em.tree import Link


@dataclass(frozen=True)
class DecisionsOn:
    """Today's decisions, for a trace that began before the latest cuts. It meets no piece that its dataset lacks."""

    dataset: Dataset
    ledger: Ledger

    @property
    def revision(self) -> int:
        return self.ledger.revision

    def members(self, supervoxel: int) -> set[int]:
        return self._known(self.ledger.members(supervoxel))

    def ruled_out(self, supervoxel: int) -> set[int]:
        return self._known(self.ledger.ruled_out(supervoxel))

    def _known(self, supervoxels: Collection[int]) -> set[int]:
        return {it for it in supervoxels if it in self.dataset.index}


def hanging_from(links: list[Link], is_cut: Callable[[Link], bool]) -> set[int]:
    """The targets of the links below any link that is cut."""
    cut: set[int | None] = set()
    for link in links:
        if link.after in cut or is_cut(link):
            cut.add(link.target)
    return {link.target for link in links if link.after in cut}


def dropped_links(links: list[Link], queues: Queues) -> set[int]:
    return hanging_from(links, lambda link: queues.is_parted(link.proposal))


def acceptable_links(links: list[Link], workbench: Workbench, seen_keys: Container[str] | None) -> list[Tie]:
    """The followed links that nobody has answered, as far as they stay connected to the seed."""

    def is_waiting(link: Link) -> bool:
        key = link.proposal.key
        return link.followed and not workbench.ledger.answer(key) and (seen_keys is None or key in seen_keys)

    ties = permitted((Tie.of(link.proposal) for link in links if is_waiting(link)), workbench)
    pairs, is_joined = {tie.supervoxels for tie in ties}, workbench.queues.is_joined
    stranded = hanging_from(links, lambda link: link.pair not in pairs and not is_joined(link.proposal))
    return [tie for tie in ties if tie.supervoxels[1] not in stranded]


def accept_trace(links: list[Link], seen_keys: Container[str] | None, workbench: Workbench, request: Request) -> Edit:
    if not (ties := acceptable_links(links, workbench, seen_keys)):
        raise ConflictError("This trace has no followed link left to accept.")
    workbench.check_unchanged((end for tie in ties for end in workbench.ledger.neurons.ends(tie)), request)
    return Edit(Action.ACCEPT_TRACE, request.author, links=tuple(ties))
