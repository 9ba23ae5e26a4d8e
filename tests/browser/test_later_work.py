"""How the page follows the server's rules for blind checks and for the undo of a rollback."""

from pathfinder_app.client import Client
from tests.bars import key
from tests.support import BIG, PASSWORD


def test_leaving_the_checks_unhides_their_neurons_and_skipped_edits_are_reported(serve, bars, visit):
    server = serve(bars)
    lead = Client(server.link)
    lead.add_account("first", PASSWORD)
    first = Client(server.url, name="first", password=PASSWORD)
    first.decide(first.item(key(8, 9)), "accept")
    lead.draw_checks("decisions")
    first.decide(first.item(key(1, 2)), "accept")
    lead.roll_back("first")
    first.decide(first.item(key(1, 2)), "reject")

    page = visit(server)
    page.press("q")
    page.expect("#toasts", "Not restored, because of later work: 1 edit.")
    page.tab.get_by_role("tab", name="Checks").click()
    page.expect("#card", "Blind check")
    page.go_to(str(BIG + 9))
    page.expect("dialog [role=alert]", "could reveal the answer")
    page.press("Escape")
    with page.tab.expect_response("**/api/leases"):
        page.tab.get_by_role("tab", name="Trace").click()
    assert lead.select(BIG + 9).neuron.supervoxels == [BIG + 8, BIG + 9]
