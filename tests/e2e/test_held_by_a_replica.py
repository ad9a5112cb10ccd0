"""Stored responses and running requests are found behind balancers that place conversations."""

import contextlib
import gzip
import json

import openai
import pytest
from balancer import NAMES, balance
from browser import Browser, find_chromium
from harness import wait_until
from raw_http import CONTEXT, ENDLESS
from tenants import bearer, write_tenants

PATH = "/v1/responses"
SHORT = {"max_output_tokens": 2, "logit_bias": {"65": 100}}  # it says "AA"


@pytest.fixture(scope="module")
def replicas(start_module_server, tiny_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "ternd.yaml"
    config = write_tenants(path, a={}, b={}, root={"admin": True})
    flags = ["-m", tiny_model, "-t", 1, "-c", CONTEXT, "-np", 2, "--cors-origins", "http://ui.test"]
    return [start_module_server(*config, *flags, key="key-root") for _ in NAMES]


@pytest.fixture(scope="module")
def balancer(replicas, tmp_path_factory):
    with balance(replicas, tmp_path_factory.mktemp("balancer"), conversations=True) as started:
        yield started


@pytest.fixture
def stored(replicas, tmp_path):
    """A response on each replica, made through a balancer that has since been killed."""
    with balance(replicas, tmp_path, conversations=True) as maker:
        paths = {name: f"{PATH}?replica={name}" for name in NAMES}
        return {n: maker.post(paths[n], bearer("a"), input="Hi", **SHORT).json() for n in NAMES}


def continuations(response):
    [item] = response["output"]
    question = {"role": "user", "content": "More"}
    yield {"input": [question], "previous_response_id": response["id"]}
    yield {"input": [question, {"type": "item_reference", "id": item["id"]}, question]}
    yield {"input": [question, {"id": item["id"]}, question]}


def test_another_balancer_finds_a_stored_response(balancer, stored):
    headers = bearer("a") | {"session-id": "elsewhere", "x-ternd-replica": "forged"}
    for name, response in stored.items():
        for fields in continuations(response):
            reply = balancer.post(PATH, headers, **fields, **SHORT)
            assert reply.replica == name and reply.json()["id"].endswith(f"_{name}")
            assert balancer.post(f"{PATH}/input_tokens", headers, **fields).replica == name
        own = f"{PATH}/{response['id']}"
        assert balancer.request("GET", own, bearer("b")).status == 404
        assert balancer.request("GET", own, headers).json() == response
        assert balancer.request("DELETE", own, headers).json()["deleted"]
        assert balancer.request("GET", own, headers).status == 404


def test_an_id_that_the_balancer_cannot_read_is_found_by_a_redirect(balancer, stored):
    http = openai.DefaultHttpxClient(trust_env=False)
    options = {"base_url": f"{balancer.url}/v1", "api_key": "key-a", "max_retries": 0}
    with openai.OpenAI(**options, http_client=http) as client:
        for name, response in stored.items():
            late = {"padding": "x" * 1_100_000, "previous_response_id": response["id"]}
            later = client.responses.create(model="any", input="More", extra_body=SHORT | late)
            assert later.id.endswith(f"_{name}") and later.previous_response_id == response["id"]

    headers = bearer("a") | {"Content-Encoding": "gzip"}
    home = balancer.request("GET", "/v1/models", headers).replica
    other = next(name for name in NAMES if name != home)
    for fields in continuations(stored[other]):
        body = gzip.compress(json.dumps(fields | SHORT).encode())
        reply = balancer.request("POST", PATH, headers, body)
        assert (reply.status, reply.headers["Location"]) == (307, f"?replica={other}")
        assert balancer.request("POST", f"{PATH}?replica={other}", headers, body).status == 200


def test_a_response_of_a_replica_that_is_gone_is_not_found(balancer):
    body = json.dumps({"input": "More", "previous_response_id": f"resp_{'0' * 32}_gone"}).encode()
    packed = bearer("a") | {"Content-Encoding": "gzip"}
    for reply in (
        balancer.request("POST", PATH, bearer("a") | {"x-ternd-unread": "1"}, body),
        balancer.request("POST", f"{PATH}?replica=gone", packed, gzip.compress(body)),
    ):
        assert (reply.status, reply.json()["error"]["code"]) == (400, "previous_response_not_found")


def listed(balancer, tenant, query=""):
    return balancer.request("GET", f"/v1/requests{query}", bearer(tenant)).json()["data"]


@pytest.fixture
def running(balancer):
    """Tenant a has an unfinished request on each replica, named after it."""
    with contextlib.ExitStack() as stack:
        for name in reversed(NAMES):
            headers = bearer("a") | {"x-request-id": f"on/{name}"}
            path = f"/v1/completions?replica={name}"
            stack.enter_context(balancer.stream(path, headers, **ENDLESS | {"stream": True}))
        yield
    wait_until(lambda: listed(balancer, "root") == [], "the requests to end")


@pytest.mark.usefixtures("running")
def test_requests_are_listed_and_cancelled_on_whichever_replica(balancer):
    rows = listed(balancer, "a")
    assert sorted((row["replica"], row["id"]) for row in rows) == [(n, f"on/{n}") for n in NAMES]
    ages = [row["age_seconds"] for row in rows]
    assert ages == sorted(ages, reverse=True)
    assert listed(balancer, "b") == [] == listed(balancer, "root", "?tenant=b")
    assert [row["id"] for row in listed(balancer, "a", "?replica=second")] == ["on/second"]
    assert balancer.request("GET", "/v1/requests?tenant=a", bearer("b")).status == 403
    assert balancer.request("GET", "/v1/requests", {}).status == 401
    for name in NAMES:
        path = f"/v1/requests/on%2F{name}"
        assert balancer.request("DELETE", path, bearer("b")).status == 404
        expected = {"id": f"on/{name}", "object": "request", "cancelled": True}
        assert balancer.request("DELETE", path, bearer("a")).json() == expected
    assert listed(balancer, "root") == []


def test_the_status_is_that_of_all_replicas(balancer, replicas):
    own = replicas[0].request("GET", "/v1/status", headers=bearer("b"))[1]
    reply = balancer.request("GET", "/v1/status", bearer("b") | {"Origin": "http://ui.test"})
    totals = {field: 3 * own[field] for field in ("slots", "cache_capacity_tokens")}
    rows = [own["data"][0] | {"replica": name} for name in NAMES]
    assert reply.json() == own | totals | {"data": rows}
    assert reply.headers["Access-Control-Allow-Origin"] == "http://ui.test"


def test_any_route_can_be_asked_of_one_replica(balancer):
    for name in NAMES:
        for query in (f"replica={name}", f"by=day&replica={name}&tenant=a"):
            reply = balancer.request("GET", f"/v1/usage?{query}", bearer("a"))
            assert (reply.status, reply.replica) == (200, name)


@pytest.mark.full
@pytest.mark.usefixtures("running")
def test_the_page_stops_a_request_on_each_replica(balancer, tmp_path):
    program = find_chromium()
    if not program:
        pytest.skip("there is no Chromium; name one in $CHROMIUM")
    with Browser(program, tmp_path) as page:
        page.open(f"{balancer.url}/#status")
        page.wait_for_texts("dialog[open] h2")
        page.type("key-a")
        page.press("Enter")
        for left in (3, 2, 1):
            wait_until(lambda n=left: len(page.texts("#requests code")) == n, f"{left} rows")
            page.evaluate("document.querySelector('#requests button').click()")
        wait_until(lambda: listed(balancer, "root") == [], "the last to stop")
