"""/v1/requests, /slots, and the cap on a reply's tokens."""

import json

import pytest
from harness import wait_until
from raw_http import CONTEXT, ENDLESS, post, read_response, wait_for_sequences
from tenants import bearer, key_hash, write_tenants


@pytest.fixture(scope="module")
def server(start_module_server, tiny_model, tmp_path_factory):
    tenants = write_tenants(
        tmp_path_factory.mktemp("config") / "ternd.yaml",
        root={"admin": True},
        a={"user_header": "x-user"},
        b={},
    )
    flags = ["-m", tiny_model, "-a", "tiny", "-c", CONTEXT, "-np", 1, "-t", 1, *tenants]
    return start_module_server(*flags, "--spec-type", "none", key="key-root")


def begin(server, tenant, request_id, **fields):
    headers = f"x-api-key: key-{tenant}\r\nx-request-id: {request_id}\r\nx-user: ann\r\n"
    body = json.dumps(ENDLESS | {"prompt": "A secret"} | fields).encode()
    connection = server.connect()
    connection.sendall(post(b"/v1/completions", body, headers=headers.encode()))
    return connection


def listed(server, tenant):
    status, reply = server.request("GET", "/v1/requests", headers=bearer(tenant))
    assert status == 200 and "secret" not in json.dumps(reply)
    return reply["data"]


def cancel(server, tenant, rest):
    return server.request("DELETE", f"/v1/requests/{rest}", headers=bearer(tenant))[0]


def wait_for_states(server, *states):
    def have_states():
        return [row["state"] for row in listed(server, "root")] == list(states)

    wait_until(have_states, f"the states {states}")


def test_a_tenant_sees_and_cancels_only_its_own(server):
    with begin(server, "a", "one/1") as first:
        wait_for_states(server, "decode")
        with begin(server, "a", "two", stream=True) as second:
            wait_for_states(server, "decode", "queued")
            running, queued = listed(server, "a")
            assert (running["id"], running["tenant"], running["user"]) == ("one/1", "a", "ann")
            assert (running["model"], running["path"]) == ("tiny", "/v1/completions")
            assert running["completion_tokens"] > queued["completion_tokens"] == 0
            assert running["prompt_tokens"] == queued["prompt_tokens"] > 0
            assert running["age_seconds"] >= queued["age_seconds"]

            assert listed(server, "b") == []
            assert cancel(server, "b", "two") == 404
            assert cancel(server, "b", "two?tenant=a") == 403
            assert cancel(server, "a", "two") == 200
            assert b'"code":"cancelled"' in read_response(second)[1]
        assert cancel(server, "a", "two") == 404
        assert cancel(server, "root", "one%2F1") == 200
        response, body = read_response(first)
        assert (response.status, json.loads(body)["error"]["code"]) == (410, "cancelled")
    wait_for_sequences(server, 0, 0)
    server.wait_for_log(r"id=one/1 .*outcome=cancelled .*completion_tokens=[1-9]")


def test_an_admin_must_say_whose_request_if_two_tenants_chose_one_id(server):
    with begin(server, "a", "same"), begin(server, "b", "same"):
        wait_until(lambda: len(listed(server, "root")) == 2, "both requests")
        assert cancel(server, "root", "same") == 400
        assert cancel(server, "root", "same?tenant=b") == 200
        assert [row["tenant"] for row in listed(server, "root")] == ["a"]
    wait_for_states(server)


def test_slots_show_another_tenant_only_that_they_are_busy(server):
    def slots(tenant, query=""):
        return server.request("GET", f"/slots{query}", headers=bearer(tenant))

    wait_for_sequences(server, 0, 0)
    idle = {"id": 0, "n_ctx": CONTEXT, "speculative": False, "is_processing": False}
    assert slots("a", "?fail_on_no_slot=1") == (200, [idle])
    with begin(server, "a", "slot"):
        wait_for_states(server, "decode")
        assert slots("b") == (200, [idle | {"is_processing": True}])
        assert slots("b", "?fail_on_no_slot=1")[0] == 503
        (own,) = slots("a")[1]
        (progress,) = own["next_token"]
        assert progress["n_decoded"] + progress["n_remain"] == own["params"]["n_predict"] == CONTEXT
        assert "secret" not in json.dumps(own)


def test_a_refused_key_is_logged_with_its_id_and_the_address(server):
    assert server.request("GET", "/v1/models", headers={"x-api-key": "rotated"})[0] == 401
    server.wait_for_log(f"status=401 address=127.0.0.1 key_id={key_hash('rotated')[7:15]} ")
    assert "rotated" not in server.log()


def test_the_lowest_cap_ends_a_reply(start_server, tiny_model, tmp_path):
    caps = {"low": {"limits": {"max_tokens": 3}}, "high": {"limits": {"max_tokens": 9}}, "none": {}}
    server = start_server(
        "-m", tiny_model, "-t", 1, "-n", 5, *write_tenants(tmp_path / "c", **caps)
    )

    def generated(tenant, **fields):
        body = {"messages": [{"role": "user", "content": "Hi"}], "ignore_eos": True} | fields
        reply = server.request("POST", "/v1/chat/completions", body, bearer(tenant))[1]
        assert reply["choices"][0]["finish_reason"] == "length"
        return reply["usage"]["completion_tokens"]

    assert [generated(tenant) for tenant in caps] == [3, 5, 5]
    assert [generated("low", max_tokens=limit) for limit in (2, 4, -1)] == [2, 3, 3]
    props = server.request("GET", "/props", headers=bearer("low"))[1]
    assert props["default_generation_settings"]["params"]["n_predict"] == 3
