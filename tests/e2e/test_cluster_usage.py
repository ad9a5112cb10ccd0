"""Each ledger's rows reach the cluster's database exactly once, and reports cover all of them."""

import contextlib
import json
import re
import select
import shutil
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from browser import Browser, find_chromium
from cluster import OLD_REQUESTS, cluster, kill, refusal, settle  # noqa: F401
from commands import refuse, run, succeed
from harness import REPOSITORY, wait_until
from postgres import wait_connected
from tenants import bearer

# ruff: noqa: F811

FIXTURE = REPOSITORY / "tests/fixtures/cluster/version-1.sql"
EVERY_GROUP = ["--by", "user,key,model,route,day"]


def history(count):
    return [(time, f"old{time}", "a", "", "m") for time in range(count)]


def test_reports_cover_all_replicas_and_their_old_rows(cluster):
    cluster.write_old_ledger("a")
    a, b = cluster.start("a"), cluster.start("b")
    for server, tenant in [(a, "day"), (b, "day"), (b, "ops")]:
        cluster.ask(server, tenant)
    cluster.assert_shipped_once(*OLD_REQUESTS)

    report = a.request("GET", "/v1/usage")[1]
    assert report == cluster.usage() and report.keys() == {"object", "scope", "data"}
    assert report["scope"] == "cluster"
    totals = {row["tenant"]: (row["requests"], row["charged_tokens"]) for row in report["data"]}
    assert totals == {"a": (2, 78), "b": (1, 9), "day": (2, 6), "ops": (1, 3)}
    own = b.request("GET", "/v1/usage", headers=bearer("day"))[1]
    assert own["data"] == [report["data"][2]]
    part = b.request("GET", "/v1/usage?scope=replica&tenant=day")[1]
    assert (part["scope"], part["data"][0]["requests"]) == ("replica", 1)
    assert a.metric("ternd_cluster_replicas") == 2

    for period in (["--until", "2025-12-31"], ["--since", "2026-01-01", "--until", "2026-01-01"]):
        flags = [*EVERY_GROUP, *period, "--state-dir", cluster.folder / "a"]
        assert cluster.usage(*flags)["data"] == cluster.usage(*flags, "--scope", "replica")["data"]
    assert "have a tenant named 'dai'" in refuse(
        "usage", *cluster.database.flags, "--tenant", "dai"
    )


def test_without_the_key_nothing_changes(server):
    assert server.request("GET", "/v1/usage")[1].keys() == {"object", "data"}
    assert server.request("GET", "/v1/usage?scope=cluster")[0] == 400
    assert "cluster" not in server.request("GET", "/metrics")[1]
    assert not (server.state_dir / "replica-id").exists()


def test_the_frozen_tables_are_todays_and_still_work(cluster, postgres):
    def layout(database):
        return re.sub(r"(?m)^\\.*", "", database.dump("--schema-only"))

    fresh = postgres.new_database()
    cluster.write_old_ledger("a")
    succeed("usage", "--ship", *fresh.flags, "--state-dir", cluster.folder / "a")
    cluster.database.rows(FIXTURE.read_text())
    server = cluster.start("a")
    cluster.assert_shipped_once(*OLD_REQUESTS, "elsewhere")
    assert layout(cluster.database) == layout(fresh)
    assert "1 requests a minute" in refusal(server, "requests")
    assert [row["charged_tokens"] for row in cluster.usage()["data"]] == [78, 20]


def test_any_name_is_shipped_and_reported_as_the_ledger_reports_it(cluster):
    names = [b"a\0b", b"\xff\xfe", b"caf\xe9", b"'; DROP TABLE x; --", b'"\\u0000\\', b"NULL"]
    names += ["模型 😀".encode(), b"{a,b}\n", b"x" * 9000]
    rows = [(9, f"n{i}", name[:64], name, name) for i, name in enumerate(names)]
    cluster.write_old_ledger("a", rows)
    assert "shipped 12 rows" in cluster.command("a", "--ship")
    own = cluster.usage(*EVERY_GROUP, "--ledger", cluster.folder / "a/usage.db")["data"]
    shared = cluster.usage(*EVERY_GROUP)["data"]
    assert sorted(map(json.dumps, shared)) == sorted(map(json.dumps, own))
    texts = {name.decode(errors="replace").replace("\0", "\ufffd") for name in names}
    assert {row["model"] for row in shared} == texts | {"m"}
    assert len(cluster.usage("--tenant", names[3].decode())["data"]) == 1


@pytest.mark.full
def test_a_state_folder_is_copied_restored_and_wiped(cluster):
    def serve(name):
        server = cluster.start(name)
        cluster.ask(server)
        assert server.stop() == 0

    folder = cluster.folder / "a"
    serve("a")
    shutil.copytree(folder, cluster.folder / "copy")
    shutil.copytree(folder, cluster.folder / "backup")
    serve("a")
    serve("copy")
    shutil.rmtree(folder)
    (cluster.folder / "backup").rename(folder)
    serve("a")
    shutil.rmtree(folder)
    serve("a")
    cluster.assert_shipped_once()
    assert cluster.database.rows("SELECT count(DISTINCT ledger_row) FROM ternd_requests") == [
        ("5",)
    ]


def test_rows_with_one_id_and_end_are_told_apart(cluster):
    """A client chooses its x-request-id, and may repeat it."""
    for name in ("a", "b"):
        cluster.write_old_ledger(name, [(5, "mine", name, "", "m")])
        cluster.command(name, "--ship")
    cluster.assert_shipped_once(*OLD_REQUESTS, "mine", "mine")


@pytest.mark.full
def test_a_database_from_an_older_backup_is_filled_in_again(cluster):
    server = cluster.start("a")
    cluster.ask(server)
    settle(server)
    backup = cluster.database.dump("--clean")
    for _ in range(5):
        cluster.ask(server)
    cluster.assert_shipped_once()
    cluster.database.rows(f"BEGIN;\n{backup}\nCOMMIT;")
    cluster.ask(server)
    cluster.assert_shipped_once()


class Relay(threading.Thread):
    """Leads to the database, but hangs up in place of the first answer to a batch with a row."""

    def __init__(self, port):
        super().__init__(daemon=True)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.target, self.has_cut = port, False

    def run(self):
        with contextlib.suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                threading.Thread(target=self.relay, args=[client], daemon=True).start()

    def relay(self, client):
        with client, socket.create_connection(("127.0.0.1", self.target)) as database:
            while data := (ready := select.select([client, database], [], [])[0][0]).recv(1 << 16):
                (database if ready is client else client).sendall(data)
                if b'"request_id":' in data and not self.has_cut:
                    while not database.recv(1 << 16).endswith(b"Z\0\0\0\5I"):  # ReadyForQuery
                        pass
                    self.has_cut = True
                    return


@pytest.mark.full
def test_a_commit_whose_answer_is_lost_counts_once(cluster, postgres):
    relay = Relay(postgres.port)
    with relay.listener:
        relay.start()
        url = cluster.database.url.replace(str(postgres.port), str(relay.listener.getsockname()[1]))
        server = cluster.start("a", [*cluster.database.flags, "--cluster-database", url])
        cluster.ask(server)
        wait_until(lambda: server.metric("ternd_cluster_outages_total") == 1, "the cut")
        cluster.ask(server)
        cluster.assert_shipped_once()
        assert relay.has_cut and server.stop() == 0


def test_many_make_the_tables_and_ship_the_same_rows_at_once(cluster):
    cluster.write_old_ledger("a", history(1200))
    with ThreadPoolExecutor(4) as pool:
        said = list(pool.map(lambda _: cluster.command("a", "--ship"), range(4)))
    assert sum(int(text.split()[1]) for text in said) == 1203
    cluster.assert_shipped_once(*OLD_REQUESTS, *(row[1] for row in history(1200)))


@pytest.mark.full
def test_archives_are_shipped_whether_made_before_or_after_joining(cluster, postgres):
    cluster.write_old_ledger("a")
    archive = ["-o", cluster.folder / "archive.db", "--state-dir", cluster.folder / "a"]
    succeed("usage", "--archive-before", "2026-01-01", *archive)
    postgres.stop()
    later = ["usage", *cluster.database.flags, "--archive-before", "2026-01-02", *archive]
    assert "nothing was archived" in refuse(*later)
    postgres.start()
    assert "moved 2 requests" in succeed(*later)
    cluster.ask(cluster.start("a"))
    assert "shipped 0 rows" in cluster.command("a", "--ship", "--ledger", archive[1])
    cluster.assert_shipped_once(*OLD_REQUESTS)


@pytest.mark.full
def test_a_recovered_ledger_ships_only_what_is_new(cluster):
    cluster.write_old_ledger("a", history(3000))
    cluster.command("a", "--ship")
    with (cluster.folder / "a/usage.db").open("r+b") as ledger:
        for page in range(20, 26):
            ledger.seek(page * 4096)
            ledger.write(b"\xff" * 4096)
    kept = re.search(r"has the (\d+) rows", cluster.command("a", "--recover"))
    assert 0 < int(kept[1]) < 3003
    cluster.ask(cluster.start("a"))
    cluster.assert_shipped_once(*OLD_REQUESTS, *(row[1] for row in history(3000)))


@pytest.mark.full
def test_a_ledger_that_is_moved_during_an_outage_loses_nothing(cluster, postgres):
    server = cluster.start("a")
    cluster.ask(server)
    settle(server)
    postgres.kill()
    for name in ("first.db", "second.db"):
        cluster.ask(server)
        (cluster.folder / "a/usage.db").rename(cluster.folder / name)
        wait_until((cluster.folder / "a/usage.db").exists, "a new ledger")
    cluster.ask(server)
    kill(server)
    with contextlib.closing(sqlite3.connect(cluster.folder / "a/usage.unshipped-1.db")) as kept:
        assert kept.execute("SELECT request_id FROM requests").fetchall() == [
            (cluster.acknowledged[1],)
        ]
    postgres.start()
    cluster.start("a")
    cluster.assert_shipped_once()
    wait_until(lambda: not list(cluster.folder.glob("a/*unshipped*")), "the leftovers to go")


@pytest.mark.full
def test_the_work_of_a_sync_does_not_grow_with_the_history(cluster):
    def rows_touched():
        others = "FROM pg_stat_activity WHERE application_name = 'ternd'"
        wait_until(lambda: cluster.database.rows(f"SELECT count(*) {others}") == [("0",)], "exits")
        sums = "seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes"
        sums += " WHERE relid = own.relid) FROM pg_stat_user_tables AS own"
        return int(cluster.database.rows(f"SELECT {sums} WHERE relname = 'ternd_requests'")[0][0])

    cluster.write_old_ledger("a", history(10_000))
    cluster.command("a", "--ship")
    cluster.database.rows("ANALYZE ternd_requests")
    before = rows_touched()
    server = cluster.start("a")
    for _ in range(5):
        cluster.ask(server)
    assert server.stop() == 0
    assert 0 < rows_touched() - before < 500
    assert cluster.usage("--tenant", "ops")["data"][0]["requests"] == 5


@pytest.mark.full
def test_newer_tables_are_left_alone_and_serving_goes_on(cluster):
    server = cluster.start("a")
    cluster.database.rows("UPDATE ternd_schema SET version = 2")
    cluster.ask(server)
    server.wait_for_log("version 2, and this ternd knows only up to 1; use a newer ternd")
    assert server.metric("ternd_cluster_connected") == 0
    assert server.metric("ternd_cluster_unshipped_rows") == 1
    assert "use a newer ternd" in refuse("usage", *cluster.database.flags)
    assert cluster.database.rows("SELECT count(*) FROM ternd_requests") == [("0",)]


@pytest.mark.full
def test_a_database_that_cannot_hold_every_name_is_refused(cluster, postgres):
    latin = postgres.new_database("ENCODING LATIN1 TEMPLATE template0")
    cluster.write_old_ledger("a")
    flags = [*latin.flags, "--state-dir", cluster.folder / "a"]
    assert "its encoding is LATIN1" in refuse("usage", "--ship", *flags)
    assert "no replica has used it yet" in refuse("usage", *flags)


@pytest.mark.full
def test_a_report_warns_of_a_replica_that_died_until_its_rows_are_in(cluster):
    a, b, c = map(cluster.start, "abc")
    assert c.stop() == 0
    kill(b)
    warning = wait_until(lambda: a.request("GET", "/v1/usage")[1].get("warning"), "the warning")
    assert f"1 replica is silent or still shipping rows ({socket.gethostname()})" in warning
    assert "(" not in a.request("GET", "/v1/usage", headers=bearer("day"))[1]["warning"]
    assert warning in run("usage", "--csv", *cluster.database.flags).stderr.decode()
    assert "warning" not in cluster.usage("--until", "2026-01-01")
    cluster.command("b", "--ship")
    assert "warning" not in cluster.usage()


@pytest.mark.full
def test_the_page_says_whose_usage_it_shows(cluster, postgres, tmp_path):
    if not (program := find_chromium()):
        pytest.skip("there is no Chromium; name one in $CHROMIUM")
    a, b = cluster.start("a"), cluster.start("b")
    cluster.ask(a, "ops")
    cluster.ask(b, "day")
    settle(b)
    with Browser(program, tmp_path) as page:
        page.open(a.url + "/#status")
        page.wait_for_texts("dialog h2")
        page.type("key-ops")
        page.press("Enter")
        assert page.wait_for_texts("#usage-note") == ["All replicas together."]
        assert sorted(page.texts("#usage tbody th")) == ["day", "ops"]
        postgres.stop()
        wait_connected(a, False)
        page.evaluate("period.dispatchEvent(new Event('change'))")
        wait_until(lambda: page.texts("#usage-note")[0].startswith("This replica"), "the note")
        assert page.texts("#usage tbody th") == ["ops"]
