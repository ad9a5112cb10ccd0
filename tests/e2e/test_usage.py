"""The ledger, `ternd usage` and /v1/usage."""

import contextlib
import csv
import io
import json
import resource
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote_plus

import pytest
from commands import refuse, run, succeed
from harness import wait_until
from tenants import bearer, client_of, write_tenants


@pytest.fixture(scope="module")
def server(start_module_server, tiny_model, tmp_path_factory):
    config = write_tenants(
        tmp_path_factory.mktemp("config") / "ternd.yaml",
        root={"admin": True},
        web={"user_header": "X-User"},
        **{name: {} for name in ("a", "b", "gone", "held", "x y")},
    )
    return start_module_server("-m", tiny_model, "-t", 1, *config, key="key-root")


def usage(server, name, query=""):
    status, body = server.request("GET", f"/v1/usage{query}", headers=bearer(name))
    assert status == 200, body
    return body["data"]


def open_ledger(folder):
    return contextlib.closing(sqlite3.connect(folder / "usage.db", isolation_level=None))


def test_totals_equal_what_the_clients_saw(server):
    def ask(number):
        name = "ab"[number % 2]
        client = client_of(server, name)
        fields = {"model": "m", "max_tokens": 3 + number, "n": 1 + number % 3}
        text = "confidential " * 20
        if number % 4 < 2:
            return name, client.completions.create(prompt=[text, "b"], stop="e", **fields).usage
        stream = client.chat.completions.create(
            messages=[{"role": "user", "content": text}],
            stream=True,
            stream_options={"include_usage": True},
            **fields,
        )
        return name, list(stream)[-1].usage

    seen = {"a": Counter(), "b": Counter()}
    with ThreadPoolExecutor(4) as pool:
        for name, used in pool.map(ask, range(12)):
            seen[name].update(
                requests=1,
                prompt_tokens=used.prompt_tokens,
                cached_tokens=used.prompt_tokens_details.cached_tokens,
                completion_tokens=used.completion_tokens,
            )
    for name, totals in seen.items():
        (row,) = usage(server, name)
        assert {column: row[column] for column in totals} == totals and totals["cached_tokens"] > 0
    report = succeed("usage", "--state-dir", server.state_dir, "--json")
    assert json.loads(report)["data"] == usage(server, "root")
    assert not any(b"confidential" in file.read_bytes() for file in server.state_dir.iterdir())


def test_a_cancelled_request_is_recorded(server):
    stream = client_of(server, "gone").completions.create(
        model="m",
        prompt=[1, 2],
        n=64,
        max_tokens=4000,
        stream=True,
        extra_body={"ignore_eos": True},
    )
    next(stream)
    stream.close()
    (row,) = wait_until(lambda: usage(server, "gone"), "the row")
    assert (row["requests"], row["prompt_tokens"]) == (1, 2) and row["completion_tokens"] > 0
    with open_ledger(server.state_dir) as ledger:
        rows = ledger.execute("SELECT outcome, request_id FROM requests WHERE tenant = 'gone'")
        assert rows.fetchall() == [("cancelled", stream.response.headers["x-request-id"])]


def test_a_reply_waits_for_its_row_and_nothing_else_does(server):
    create = client_of(server, "held").completions.create
    with ThreadPoolExecutor(1) as pool, open_ledger(server.state_dir) as ledger:
        ledger.execute("BEGIN IMMEDIATE")
        reply = pool.submit(create, model="m", prompt="a", max_tokens=1)
        server.wait_for_log("tenant=held")
        assert usage(server, "held") == []
        # The server gives up on the lock after a second, and says so first.
        assert not reply.done() or "cannot write the usage ledger" in server.log()
        ledger.execute("COMMIT")
        reply.result()
    wait_until(lambda: usage(server, "held"), "the row")


def test_only_an_admin_sees_other_tenants(server):
    client_of(server, "x y").completions.create(model="m", prompt="a", max_tokens=1)
    assert [row["tenant"] for row in usage(server, "root", "?tenant=%78+y&by=day,key")] == ["x y"]
    assert [row["tenant"] for row in usage(server, "x y")] == ["x y"]
    assert usage(server, "x y", "?until=2020-01-01") == []
    assert server.request("GET", "/v1/usage?tenant=x+y", headers=bearer("a"))[0] == 403
    for query in ("since=yesterday", "by=colour", "tennant=a"):
        status, body = server.request("GET", f"/v1/usage?{query}")
        assert (status, body["error"]["param"]) == (400, query.split("=")[0])


def test_a_query_may_leave_characters_unescaped(server):
    for sent in ["a%20[b]|", "100%", "100%+sure", "a%20b%", "%%41%4"]:
        refusal = server.request("GET", f"/v1/usage?{sent}=1")[1]
        assert refusal["error"]["param"] == unquote_plus(sent)


def test_end_users_in_a_table_and_in_csv(server):
    for user in ("=1+1", "u1", "u1"):
        client_of(server, "web").completions.create(
            model="m", prompt=[1], max_tokens=1, extra_headers={"X-User": user}
        )
    flags = ["usage", "--state-dir", server.state_dir, "--tenant", "web", "--by", "user"]
    rows = csv.DictReader(io.StringIO(succeed(*flags, "--csv")))
    assert [(row["user"], row["charged_tokens"]) for row in rows] == [("'=1+1", "2"), ("u1", "4")]
    table = [line.split()[:3] for line in succeed(*flags).splitlines()]
    assert table == [["tenant", "user", "requests"], ["web", "=1+1", "1"], ["web", "u1", "2"]]


def test_an_unknown_tenant_is_an_error_but_an_idle_one_is_not(server):
    client_of(server, "web").completions.create(model="m", prompt=[1], max_tokens=1)
    flags = ["usage", "--state-dir", server.state_dir, "--json", "--tenant"]
    assert "a tenant named 'webb'; did you mean 'web'?" in refuse(*flags, "webb")
    assert json.loads(succeed(*flags, "web", "--until", "2000-01-01"))["data"] == []
    new = {"TERND_TENANTS": '[{"name": "new"}]'}
    assert json.loads(succeed(*flags, "new", env=new))["data"] == []
    rows = json.loads(succeed(*flags, "web", "--by", "route"))["data"]
    assert "/v1/completions" in [row["route"] for row in rows]


def test_serving_goes_on_when_the_ledger_cannot_grow(start_server, tiny_model):
    server = start_server("-m", tiny_model)
    _, most = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    size = (server.state_dir / "usage.db-wal").stat().st_size
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, most))
    for _ in range(2):
        server.post("/v1/completions", prompt="a", max_tokens=1)
    assert server.log().count("cannot write the usage ledger") == 1
    assert server.metric("ternd_ledger_write_failures_total") == 2
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))
    server.post("/v1/completions", prompt="a", max_tokens=1)
    server.wait_for_log("the usage ledger is written again")
    assert [(row["tenant"], row["requests"]) for row in usage(server, "")] == [("default", 3)]


def test_a_state_folder_must_work_if_named_or_for_tenants(start_server, tiny_model, tmp_path):
    home = tmp_path / "file"
    home.touch()
    variables = {"HOME": str(home), "STATE_DIRECTORY": "", "XDG_STATE_HOME": ""}
    server = start_server("-m", tiny_model, env=variables)
    assert f"cannot create {home}/.local/state/ternd" in server.log()
    server.post("/v1/completions", prompt="a", max_tokens=1)
    assert server.request("GET", "/v1/usage")[1]["error"]["code"] == "no_ledger"
    assert server.metric("ternd_ledger_recording") == 0
    assert b"usage is not recorded" in run("check-config", env=variables).stderr
    for command in (["serve", "--port", 0], ["check-config"]):
        assert "server.state_dir: " in refuse(*command, "-m", tiny_model, "--state-dir", home)
        message = refuse(*command, "-m", tiny_model, "--api-key", "k", env=variables)
        assert "tenants need the usage ledger" in message and "--state-dir" in message


def test_a_ledger_that_is_absent_damaged_or_newer(tiny_model, tmp_path):
    variables = {"STATE_DIRECTORY": str(tmp_path)}
    succeed("check-config", env=variables)
    assert "there is no ledger at" in refuse("usage", env=variables)
    with open_ledger(tmp_path) as ledger:
        ledger.execute("PRAGMA user_version = 999")
    for command in (["serve", "-m", tiny_model, "--port", 0], ["check-config"], ["usage"]):
        assert "ledger of version 999" in refuse(*command, env=variables)
    (tmp_path / "usage.db").write_text("text " * 100)
    assert "usage.db: file is not a database" in refuse("usage", env=variables)


def test_damaged_rows_stop_only_a_server_that_asked_for_them(start_server, tiny_model, tmp_path):
    variables = {"STATE_DIRECTORY": str(tmp_path)}
    start_server("-m", tiny_model, env=variables).stop()
    ledger = tmp_path / "usage.db"
    sound = ledger.read_bytes()
    ledger.write_bytes(sound[:4096].ljust(len(sound), b"x"))  # the first page has the schema
    for command in (["serve", "--port", 0], ["check-config"]):
        assert "malformed" in refuse(*command, "-m", tiny_model, "--state-dir", tmp_path)
    assert "usage is not recorded" in start_server("-m", tiny_model, env=variables).log()
