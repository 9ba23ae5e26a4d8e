"""What routes call so that blind checks stay blind. The caller may or may not hold the workbench's lock."""

from collections.abc import Iterable

from pathfinder_app.api.team import Account
from pathfinder_app.names import Role
from pathfinder_app.review.checks import Check
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.server.services import Services
from pathfinder_engine.core.proposal import Proposal


def check_lookup(
    services: Services, caller: Account, supervoxels: Iterable[int] | None = None, ledger: Ledger | None = None
) -> None:
    """Call `AuditBlinding.check_lookup`. Every route that reveals the state of neurons must, before it responds."""
    with services.workbench.lock:
        services.desk.blinding.check_lookup(caller.name, supervoxels, ledger)


def open_audits(services: Services, caller: Account, proposals: Iterable[Proposal]) -> None:
    """Open the audits among `proposals`, which `caller` is shown without a lease.

    This applies to proofreaders only: a viewer cannot answer, and a lead lists audits to supervise them.
    """
    with services.workbench.lock:
        for proposal in proposals:
            if isinstance(proposal, Check) and caller.role is Role.PROOFREADER:
                services.desk.blinding.open_audit(caller.name, proposal.sample, proposal, is_leased=False)
