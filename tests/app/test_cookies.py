"""The session cookie is `Secure` exactly when the browser uses HTTPS, whatever the proxy's address."""

from pathfinder_app.storage.accounts import Accounts
from tests.support import PASSWORD, TOKEN


def test_the_cookie_is_secure_over_https(bars, client_of):
    Accounts(bars.database).add("Ada", "lead", PASSWORD)
    client = client_of(bars)
    for headers, expected in (
        ({}, False),
        ({"X-Forwarded-Proto": "http", "Origin": "http://testserver"}, False),
        ({"X-Forwarded-Proto": "https"}, True),
        ({"X-Forwarded-Proto": "HTTPS, http"}, True),
        ({"Forwarded": 'for=client;proto="https"'}, True),
        ({"Origin": "https://testserver"}, True),
    ):
        responses = (
            client.get(f"/?token={TOKEN}", headers=headers, follow_redirects=False),
            client.post("/login", headers=headers, json={"name": "Ada", "password": PASSWORD}),
        )
        assert ["; Secure" in response.headers["set-cookie"] for response in responses] == [expected] * 2, headers
