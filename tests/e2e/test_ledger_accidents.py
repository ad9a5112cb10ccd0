"""Rows and spent budgets outlast moves, locks, full disks and damage; and the archive."""

import contextlib
import datetime
import json
import resource
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from commands import refuse, succeed
from harness import REPOSITORY, Server, wait_until
from tenants import bearer, client_of, write_tenants

BUDGET = 1_000_000
TOKENS = 3  # of each request


class Site:
    """A state folder, and servers with one tenant that use it as their default."""

    def __init__(self, model, folder):
        self.folder = folder / "state"
        self.ledger = self.folder / "usage.db"
        self.env = {"STATE_DIRECTORY": str(self.folder)}
        tenant = {"admin": True, "limits": {"tokens_per_day": BUDGET}}
        self.flags = ["-m", model, *write_tenants(folder / "ternd.yaml", a=tenant)]
        self.servers = []

    def start(self):
        log = self.folder.parent / f"log-{len(self.servers)}"
        self.servers.append(Server([*self.flags, "-t", 1], log, env=self.env, key="key-a"))
        return self.servers[-1]

    def usage(self, *flags):
        return succeed("usage", *flags, env=self.env)

    def spent_after_restart(self):
        """In requests. It sends one more."""
        server = self.start()
        create = client_of(server, "a").completions.with_raw_response.create
        headers = create(model="m", prompt=[1, 2], max_tokens=1).headers
        server.stop()
        return (BUDGET - int(headers["x-ratelimit-remaining-tokens"])) / TOKENS

    def fill(self, rows):
        """Writes a ledger of version 1, with that many more rows from 1970."""
        self.folder.mkdir()
        with connect(self.ledger) as ledger:
            ledger.executescript((REPOSITORY / "tests/fixtures/ledger/version-1.sql").read_text())
            ledger.execute("BEGIN")
            ledger.executemany(
                "INSERT INTO requests VALUES"
                "(NULL, ?, 'r', 'a', '', '', 'm', '/', 'stop', 1, 0, 1, 0, 0, 0, 0)",
                [(time,) for time in range(rows)],
            )
            ledger.execute("COMMIT")


@pytest.fixture
def site(tiny_model, tmp_path):
    # A budget is rightly renewed at midnight.
    wait_until(lambda: f"{datetime.datetime.now(datetime.UTC):%H%M%S}" < "235940", "midnight")
    site = Site(tiny_model, tmp_path)
    yield site
    for server in site.servers:
        assert server.stop() in (0, -signal.SIGKILL), server.log()


def connect(path):
    return contextlib.closing(sqlite3.connect(path, isolation_level=None))


def column(path, name="id"):
    with connect(path) as ledger:
        return [value for (value,) in ledger.execute(f"SELECT {name} FROM requests ORDER BY id")]


def ask(server, requests):
    for _ in range(requests):
        server.post("/v1/completions", prompt=[1, 2], max_tokens=1)


@pytest.mark.parametrize("later", [10, 0])
def test_a_moved_ledger_keeps_its_rows_and_the_next_gets_the_rest(site, later):
    server = site.start()
    ask(server, 10)
    old = site.ledger.rename(site.folder / "old.db")
    ask(server, later)
    server.stop()
    assert "the usage ledger was moved" in server.log()
    assert (len(column(old)), len(column(site.ledger))) == (10, later)
    assert site.spent_after_restart() == 10 + later


def test_a_ledger_that_is_a_link_is_not_taken_for_a_moved_one(site, tmp_path):
    site.fill(0)
    target = site.ledger.rename(tmp_path / "elsewhere.db")
    site.ledger.symlink_to(target)
    server = site.start()
    ask(server, 3)
    assert "was moved" not in server.log()
    old = target.rename(tmp_path / "old.db")
    ask(server, 2)
    server.stop()
    assert (len(column(old)), len(column(target))) == (6, 2)


@pytest.mark.parametrize("pattern", ["usage.db", "usage.db-wal", "*", None])
def test_what_is_deleted_under_a_server_is_written_again(site, pattern):
    server = site.start()
    ask(server, 3)
    server.process.send_signal(signal.SIGSTOP)  # or it could refill a folder that is half deleted
    if pattern:
        for file in list(site.folder.glob(pattern)):
            file.unlink(missing_ok=True)
    else:
        shutil.rmtree(site.folder)
    server.process.send_signal(signal.SIGCONT)
    ask(server, 3)
    server.process.kill()
    server.process.wait()
    assert site.spent_after_restart() == 6
    assert len(column(site.ledger)) == 7


def test_a_log_that_was_left_behind_is_not_thrown_away(site):
    server = site.start()
    ask(server, 3)
    server.process.kill()
    server.process.wait()
    old = site.ledger.rename(site.folder / "old.db")
    assert "put it back" in refuse("serve", "--port", 0, *site.flags, env=site.env)
    old.rename(site.ledger)
    assert site.spent_after_restart() == 3


def test_a_lock_that_outlasts_the_server_loses_nothing(site):
    server = site.start()
    with connect(site.ledger) as other:
        other.execute("BEGIN IMMEDIATE")
        ask(server, 20)
        assert server.metric("ternd_ledger_recording") == 0
        server.stop()
        assert site.spent_after_restart() == 20
    server = site.start()
    assert server.metric("ternd_ledger_recording") == 1
    assert column(site.ledger, "outcome") == ["length"] * 21


def test_a_full_disk_and_a_kill_renew_no_budget(site):
    server = site.start()
    size = (site.folder / "usage.db-wal").stat().st_size
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, size))
    requests = size // 100  # more than the backlog's file has room for
    ask(server, requests)
    server.process.kill()
    server.process.wait()
    assert site.spent_after_restart() == requests
    assert "folded" in column(site.ledger, "outcome")
    assert json.loads(site.usage("--json"))["data"][0]["requests"] == requests + 1


def test_one_damaged_page_stops_the_start_until_the_rest_is_recovered(site):
    site.fill(3000)
    server = site.start()
    ask(server, 2)
    server.stop()
    assert "is not damaged" in site.usage("--recover")
    with connect(site.ledger) as ledger:
        page, lost = ledger.execute(
            "SELECT pageno, ncell FROM dbstat WHERE name = 'requests' AND pagetype = 'leaf' "
            "LIMIT 1 OFFSET 5"
        ).fetchone()
    with site.ledger.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"x" * 4096)
    damaged = site.ledger.read_bytes()
    for command in (["serve", "--port", 0], ["check-config"]):
        assert "ternd usage --recover" in refuse(*command, *site.flags, env=site.env)
    assert f"the {3005 - lost} rows" in site.usage("--recover")
    assert (site.folder / "usage.damaged-1.db").read_bytes() == damaged
    assert site.spent_after_restart() == 2


@pytest.mark.parametrize("kept_bytes", [0, 50, 20 * 4096])
def test_a_ledger_that_was_cut_short_is_damaged_too(site, kept_bytes):
    site.fill(3000)
    site.start().stop()
    site.ledger.write_bytes(site.ledger.read_bytes()[:kept_bytes])
    assert "ternd usage --recover" in refuse("serve", "--port", 0, *site.flags, env=site.env)
    site.usage("--recover")
    assert site.spent_after_restart() == 0


def test_a_request_that_a_shutdown_ends_is_recorded_as_such(start_server, tiny_model):
    server = start_server("-m", tiny_model, "--drain-timeout", 0, "-t", 1)
    stream = server.client.completions.create(
        model="m", prompt=[1], n=64, max_tokens=4000, stream=True, extra_body={"ignore_eos": True}
    )
    with stream:
        next(stream)
        server.process.terminate()
        with pytest.raises(Exception, match="shutting down"):
            list(stream)
    server.process.wait()
    assert column(server.state_dir / "usage.db", "outcome") == ["shutdown"]


def test_a_reply_that_passes_a_limit_is_not_recorded_as_cancelled(start_server, tiny_model):
    server = start_server("-m", tiny_model, "-t", 1, env={"TERND_LIMITS_REPLY_LOGPROBS": "999"})
    request = {"prompt": [1], "n": 128, "max_tokens": 4000, "logprobs": 0, "logit_bias": {1: 100}}
    status, reply = server.request("POST", "/v1/completions", request)
    assert status == 400 and "(limits.reply_logprobs)" in reply["error"]["message"]
    server.stop()
    assert column(server.state_dir / "usage.db", "outcome") == ["failed"]


def test_archiving_beside_a_busy_server_loses_nothing(site, tmp_path):
    site.fill(11_000)
    archive = tmp_path / "archive.db"
    server = site.start()
    with ThreadPoolExecutor(1) as pool:
        moved = pool.submit(site.usage, "--archive-before", "2026-01-01", "-o", archive)
        requests = 0
        while not moved.done():
            ask(server, 1)
            requests += 1
    assert "moved 11001 requests" in moved.result()
    wait_until(lambda: len(column(site.ledger)) == 2 + requests, "the rows")
    report = json.loads(site.usage("--ledger", archive, "--json"))["data"]
    assert [(row["requests"], row["prompt_tokens"]) for row in report] == [(11_001, 11_100)]

    site.usage("--archive-before", "2999-01-01", "-o", archive)
    assert server.request("GET", "/v1/usage", headers=bearer("a"))[1]["data"] == []
    server.stop()
    assert site.spent_after_restart() == requests
    assert column(archive) + column(site.ledger) == list(range(1, 11_005 + requests))


def test_an_archive_that_was_cut_short_is_finished_and_other_files_are_refused(site, tmp_path):
    site.fill(10)
    archive = shutil.copy(site.ledger, tmp_path / "archive.db")  # as if nothing was deleted yet
    flags = ["--archive-before", "2026-01-01", "-o"]
    with connect(shutil.copy(archive, tmp_path / "other.db")) as other:
        other.execute("UPDATE requests SET tenant = 'other'")
    with connect(tmp_path / "foreign.db") as foreign:
        foreign.execute("CREATE TABLE notes (text)")
    (tmp_path / "text").write_text("text " * 100)
    for file, cause in [
        (tmp_path / "other.db", "another ledger"),
        (tmp_path / "foreign.db", "not a usage ledger"),
        (tmp_path / "text", "not a database"),
        (tmp_path / "no/folder", "No such file"),
        (site.ledger, "the ledger itself"),
    ]:
        assert cause in refuse("usage", *flags, file, env=site.env)
    assert "go together" in refuse("usage", *flags[:2], env=site.env)
    assert "report's flags" in refuse("usage", *flags, archive, "--tenant", "a", env=site.env)
    assert len(column(site.ledger)) == 13
    site.usage(*flags, archive)
    assert (column(site.ledger), column(archive)) == ([2, 3], list(range(1, 14)))
