"""Limits hold across replicas, and serving goes on while the database is away."""

import contextlib
import json
import time

import pytest
from cluster import BUDGET, cluster, kill, refusal, settle  # noqa: F401
from commands import refuse, run, succeed
from harness import wait_until
from postgres import wait_connected
from raw_http import ENDLESS, post
from tenants import reload

# ruff: noqa: F811


@contextlib.contextmanager
def endless_request(server, tenant):
    with server.connect() as connection:
        key = f"x-api-key: key-{tenant}\r\n".encode()
        body = json.dumps(ENDLESS | {"stream": True}).encode()
        connection.sendall(post(b"/v1/completions", body, headers=key))
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
        yield


def spent_today(cluster, server):
    """It spends 3 tokens more."""
    return BUDGET - int(cluster.ask(server, "day")["x-ratelimit-remaining-tokens"])


def test_budgets_and_balances_hold_after_one_round_on_each_side(cluster):
    a, b = cluster.start("a"), cluster.start("b")
    costs = {"small": 50, "requests": 3, "tokens": 60, "day": 40}
    for tenant, tokens in costs.items():
        cluster.ask(a, tenant, tokens)
    settle(a, b)
    late = cluster.start("c")
    for server in (b, late):
        assert "50 tokens a day is spent" in refusal(server, "small")
        assert "1 requests a minute" in refusal(server, "requests")
        assert "10 tokens a minute" in refusal(server, "tokens")
    assert spent_today(cluster, b) == 40
    settle(b, a)
    assert spent_today(cluster, a) == 43


@pytest.mark.full
def test_a_running_request_counts_elsewhere(cluster):
    a, b = cluster.start("a"), cluster.start("b")
    with endless_request(a, "small"):
        wait_until(lambda: refusal(b, "small"), "the tokens of an unfinished reply")
    with endless_request(a, "parallel"):
        settle(a, b)
        assert "1 requests at once" in refusal(b, "parallel")
    wait_until(lambda: not refusal(b, "parallel"), "the request's end")
    assert refusal(b, "small")


@pytest.mark.full
def test_a_dead_replicas_requests_expire(cluster):
    a, b = cluster.start("a"), cluster.start("b")
    with endless_request(a, "parallel"):
        wait_until(lambda: refusal(b, "parallel"), "the request")
        kill(a)
    wait_until(lambda: not refusal(b, "parallel"), "its expiry")
    assert b.metric("ternd_cluster_replicas") == 1


@pytest.mark.full
@pytest.mark.parametrize("skew", ["30 hours", "-30 hours"])
def test_limits_hold_whatever_the_clocks_say(cluster, skew):
    """The replicas and the database are then on different days."""
    cluster.database.rows(
        f"ALTER DATABASE {cluster.database.name} SET search_path = public, pg_catalog;"
        f"CREATE FUNCTION now() RETURNS timestamptz RETURN pg_catalog.now() + interval '{skew}'"
    )
    a, b = cluster.start("a"), cluster.start("b")
    cluster.ask(a, "small", 50)
    cluster.ask(a, "requests")
    settle(a, b)
    assert refusal(b, "small") and refusal(b, "requests")
    assert b.metric("ternd_cluster_replicas") == 2
    [(day,)] = cluster.database.rows("SELECT DISTINCT day FROM ternd_spending")
    assert int(day) != time.time() // 86400


@pytest.mark.parametrize("accident", ["kill", pytest.param("freeze", marks=pytest.mark.full)])
def test_an_outage_holds_up_no_request_no_start_and_no_exit(cluster, postgres, accident):
    a, b = cluster.start("a"), cluster.start("b")
    cluster.ask(a, "day", 40)
    settle(a, b)
    getattr(postgres, accident)()
    cluster.ask(a, "small", 50)
    for server in (a, b):
        wait_connected(server, False)
    assert refusal(a, "small") and not refusal(b, "small")
    assert spent_today(cluster, b) == 40

    status, body = a.request("GET", "/v1/usage")
    assert (status, body["error"]["code"]) == (503, "cluster_unavailable")
    assert "127.0.0.1" not in body["error"]["message"]
    assert a.request("GET", "/v1/usage?scope=replica")[0] == a.request("GET", "/health")[0] == 200
    assert "--scope replica" in refuse("usage", *cluster.database.flags)

    assert a.stop() == 0
    assert "rows wait in the ledger" in a.log()  # so the exit was not the watchdog's
    a = cluster.start("a", wait=False)
    cluster.ask(a)
    postgres.thaw()
    postgres.start()
    cluster.assert_shipped_once()
    settle(a, b)
    assert refusal(b, "small")
    assert b.metric("ternd_cluster_outages_total") == 1
    assert b.metric("ternd_cluster_unshipped_rows") == 0


def test_the_password_comes_from_libpqs_places_or_the_url_and_is_never_shown(cluster, tmp_path):
    database = cluster.database
    password, link = database.password, ["--cluster-database", database.url]
    cluster.write_old_ledger("a")
    cluster.command("a", "--ship")
    pgpass = tmp_path / "pgpass"
    pgpass.write_text(f"127.0.0.1:*:*:ternd:{password}\n")
    pgpass.chmod(0o600)
    notepad = tmp_path / "password.txt"
    notepad.write_bytes(f"\ufeff{password}\r\n".encode())
    succeed("usage", *link, env={"PGPASSWORD": password})
    succeed("usage", *link, env={"PGPASSFILE": str(pgpass)})
    succeed("usage", *link, "--cluster-password-file", notepad)
    wrong = refuse("usage", *link, env={"PGPASSWORD": "not-the-one"})
    assert "authentication failed" in wrong and "not-the-one" not in wrong

    typed = database.url.replace("ternd@", f"ternd:{password}@")
    server = cluster.start("a", ["--cluster-database", typed, "--log-level", "debug"])
    server.wait_for_log(r"connected to postgresql://ternd:\*\*\*@")
    reload(server)
    for path in ("/props", "/metrics", "/v1/status", "/v1/usage"):
        assert password not in str(server.request("GET", path))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://me:hush@/db", "postgresql://me:***@/db"),
        ("postgres://me:a:hush%40@[::1]:1/db", "postgres://me:***@[::1]:1/db"),
        ("postgresql://h:1/db?password=hush&sslmode=require", "1/db?password=***&sslmode=require"),
        ("postgresql://h/db?p%61ssword=hush&sslpassword=hush", "p%61ssword=***&sslpassword=***"),
        ("postgresql://me:a@hush@h/db", "write @ as %40"),
        ("postgresql://me:a/hush@h/db", "write @ as %40"),
        ("postgresql://h?password=a@hush", "write @ as %40"),
        ("postgresql://me:hush/db", "port is not a number"),
        ("postgresql://me:%hush@h/db", "write % as %25"),
        ("postgresql://h/db?password=a&hush", "libpq cannot read"),
        ("host=h password=hush", "expected a URL"),
    ],
)
def test_check_config_hides_a_password_however_it_was_typed(url, shown, tmp_path):
    """It connects to nothing."""
    config = tmp_path / "ternd.yaml"
    config.write_text(f"cluster:\n  database: {json.dumps(url)}\n")
    for flags in (["--config", config], ["--json", "--cluster-database", url]):
        result = run("check-config", *flags)
        said = (result.stdout + result.stderr).decode()
        assert shown in said and "hush" not in said
        assert (result.returncode == 0) == ("***" in shown)


def test_a_replica_needs_a_ledger(tmp_path):
    (tmp_path / "file").touch()
    flags = ["--cluster-database", f"postgresql:///db?host={tmp_path}", "--port", 0, "-m", "m.gguf"]
    for command in ("check-config", "serve"):
        message = refuse(command, *flags, env={"STATE_DIRECTORY": str(tmp_path / "file")})
        assert "cluster.database needs the usage ledger" in message


def test_a_password_file_that_cannot_be_right_stops_the_start(tmp_path, tiny_model):
    flags = ["--cluster-database", f"postgresql:///db?host={tmp_path}", "-m", tiny_model]
    flags += ["--port", 0, "--cluster-password-file", tmp_path / "password"]
    assert "cluster.password_file: cannot read" in refuse("serve", *flags)
    for content in (b"\n", b"hu\0sh", b"hush\nhush"):
        (tmp_path / "password").write_bytes(content)
        assert "the password alone" in refuse("check-config", *flags)
