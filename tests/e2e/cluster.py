"""Replicas that share a database, and ledgers to give them."""

import collections
import contextlib
import datetime
import json
import signal
import sqlite3

import pytest
from commands import succeed
from harness import REPOSITORY, Server, wait_until
from postgres import wait_connected
from raw_http import CONTEXT
from tenants import bearer, write_tenants

BUDGET = 1_000_000
TENANTS = {
    "ops": {"admin": True},
    "day": {"limits": {"tokens_per_day": BUDGET}},
    "small": {"limits": {"tokens_per_day": 50}},
    "requests": {"limits": {"requests_per_minute": 1}},
    "tokens": {"limits": {"tokens_per_minute": 10}},
    "parallel": {"limits": {"concurrent_requests": 1}},
}
OLD_REQUESTS = ["r1", "r2", "r3"]  # of the frozen ledger


class Cluster:
    """Its replicas are named after their state folders."""

    def __init__(self, database, model, folder):
        self.database, self.folder = database, folder
        self.config = write_tenants(folder / "ternd.yaml", **TENANTS)
        self.flags = [*self.config, "-m", model, "-t", 1, "-c", CONTEXT, "-np", 1]
        self.servers = []
        self.acknowledged = []

    def start(self, name, link=None, env=None, wait=True):
        """`link` takes the place of the flags that name the database."""
        link = self.database.flags if link is None else link
        flags = [*self.flags, *link, "--state-dir", self.folder / name]
        log = self.folder / f"log-{len(self.servers)}"
        self.servers.append(Server(flags, log, env=env, key="key-ops"))
        if wait and link:
            wait_connected(self.servers[-1])
        return self.servers[-1]

    def ask(self, server, tenant="ops", tokens=3):
        """Costs that many tokens. Gives the reply's headers."""
        create = server.client.completions.with_raw_response.create
        fields = {"prompt": [1] * (tokens - 1), "max_tokens": 1, "extra_headers": bearer(tenant)}
        headers = create(model="m", **fields, extra_body={"ignore_eos": True}).headers
        self.acknowledged.append(headers["x-request-id"])
        return headers

    def usage(self, *flags):
        return json.loads(succeed("usage", "--json", *self.database.flags, *flags))

    def command(self, name, *flags):
        return succeed("usage", *self.database.flags, "--state-dir", self.folder / name, *flags)

    def assert_shipped_once(self, *more):
        """The database comes to have each acknowledged request and `more`, and then no other."""
        wanted = collections.Counter([*self.acknowledged, *more])

        def shipped():
            rows = self.database.rows("SELECT request_id FROM ternd_requests")
            return collections.Counter(row[0] for row in rows)

        wait_until(lambda: shipped() >= wanted, "the rows")
        for server in self.servers:
            if server.process.poll() is None:
                settle(server)
        assert shipped() == wanted
        totals = self.database.rows(
            "SELECT sum(prompt_tokens - cached_tokens + completion_tokens) FROM ternd_requests;"
            "SELECT sum(charged_tokens) FROM ternd_spending"
        )
        assert totals[0] == totals[1]

    def write_old_ledger(self, name, rows=()):
        """Of version 1, with its fixture's rows, and then these: (end, id, tenant, user, model)."""
        (self.folder / name).mkdir()
        with contextlib.closing(sqlite3.connect(self.folder / name / "usage.db")) as ledger:
            ledger.executescript((REPOSITORY / "tests/fixtures/ledger/version-1.sql").read_text())
            ledger.executemany(
                "INSERT INTO requests VALUES (NULL, ?, ?, CAST(? AS TEXT), '', CAST(? AS TEXT),"
                "CAST(? AS TEXT), '/', 'stop', 1, 0, 1, 0, 0, 0, 0)",
                rows,
            )
            ledger.commit()


def settle(*servers):
    """A report waits for a whole round, so each server then knows what the earlier ones spent."""
    for server in servers:
        wait_until(lambda own=server: own.request("GET", "/v1/usage")[0] == 200, "a round")


def refusal(server, tenant):
    """Gives the message of the limit that the tenant is at, or None. It costs nothing."""
    status, body = server.request("POST", "/v1/completions", b"not JSON", bearer(tenant))
    assert status in (400, 429), body
    return body["error"]["message"] if status == 429 else None


def kill(server):
    server.process.kill()
    server.process.wait()


@pytest.fixture
def cluster(database, tiny_model, tmp_path):
    # A budget is rightly renewed at midnight.
    wait_until(lambda: f"{datetime.datetime.now(datetime.UTC):%H%M%S}" < "235930", "midnight")
    made = Cluster(database, tiny_model, tmp_path)
    yield made
    for server in made.servers:
        assert server.stop() in (0, -signal.SIGKILL), server.log()
        assert database.password not in server.log()
