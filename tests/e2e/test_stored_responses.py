"""previous_response_id, item_reference, and the routes of stored responses."""

import json

import openai
import pytest
from agent_model import ANSWER, PATH_SCHEMA
from harness import wait_until
from tenants import bearer, client_of, write_tenants

PATH = "/v1/responses"
QUESTION = {"role": "user", "content": "Compare a.c and b.c"}
TOOLS = [{"type": "function", "name": "read", "parameters": PATH_SCHEMA}]


@pytest.fixture(scope="module")
def team(start_module_server, agent_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("team") / "ternd.yaml"
    config = write_tenants(path, a={"cache_group": "g"}, b={"cache_group": "g", "admin": True})
    return start_module_server(*config, "-m", agent_model, "-c", 4096, "-t", 1, key="key-a")


def results_for(response):
    calls = [item for item in response["output"] if item["type"] == "function_call"]
    return [
        {"type": "function_call_output", "call_id": call["call_id"], "output": "int main"}
        for call in calls
    ]


def scores(server, **fields):
    """Its length and its cached part, after the same prompt, show that two prompts are equal."""
    usage = server.post(PATH, **fields)["usage"]
    return usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize("way", ["previous_response_id", "item_reference", "bare id"])
def test_stored_items_give_the_prompt_that_sending_them_does(team, way):
    shared = {"tools": TOOLS, "cache_salt": way}
    first = team.post(PATH, input=QUESTION["content"], instructions="Not carried over.", **shared)
    added = [*results_for(first), {"role": "developer", "content": "Enough to fill a page. " * 3}]
    tokens, _ = scores(team, input=[QUESTION, *first["output"], *added], **shared)

    kind = {"type": "item_reference"} if way == "item_reference" else {}
    references = [kind | {"id": item["id"]} for item in first["output"]]
    fields = {"input": [QUESTION, *references, *added]}
    if way == "previous_response_id":
        fields = {"input": added, "previous_response_id": first["id"]}
    assert scores(team, **fields, **shared) == (tokens, (tokens - 1) // 64 * 64)
    assert team.client.responses.input_tokens.count(**fields, tools=TOOLS).input_tokens == tokens


def test_the_official_client_continues_fetches_and_deletes(team):
    responses = team.client.responses
    with responses.stream(model="any", input=[QUESTION], tools=TOOLS) as stream:
        first = stream.get_final_response()
    assert responses.retrieve(first.id).output_text == first.output_text
    second = responses.create(
        model="any", previous_response_id=first.id, input=results_for(first.model_dump())
    )
    assert (second.output_text, second.previous_response_id) == (ANSWER, first.id)
    assert responses.retrieve(second.id) == second

    responses.delete(first.id)
    for route in (responses.retrieve, responses.delete):
        with pytest.raises(openai.NotFoundError, match=first.id):
            route(first.id)
    third = responses.create(model="any", previous_response_id=second.id, input="And?")
    assert third.output_text == ANSWER  # only the history has the cue for it
    assert third.usage.input_tokens > second.usage.input_tokens


def assert_is_absent(server, response, tenant):
    def send(method, path, body=None):
        status, reply = server.request(method, path, body, bearer(tenant))
        return status, reply["error"]["code"], reply["error"]["param"]

    for method in ("GET", "DELETE"):
        assert send(method, f"{PATH}/{response['id']}") == (404, "not_found", None)
    continued = {"input": "Go on", "previous_response_id": response["id"]}
    reference = {"input": [{"type": "item_reference", "id": response["output"][0]["id"]}]}
    for path in (PATH, f"{PATH}/input_tokens"):
        expected = (400, "previous_response_not_found", "previous_response_id")
        assert send("POST", path, continued) == expected
        assert send("POST", path, reference) == (404, "not_found", "input[0].id")


def test_another_tenant_finds_nothing_even_as_an_admin_of_the_same_cache_group(team):
    response = team.post(PATH, input="int main")
    assert_is_absent(team, response, "b")
    assert team.request("GET", f"{PATH}/{response['id']}") == (200, response)


def test_store_false_stores_nothing(team):
    kept = team.post(PATH, input="int main")
    response = team.post(PATH, input="More", previous_response_id=kept["id"], store=False)
    assert (kept["store"], response["store"]) == (True, False)
    assert_is_absent(team, response, "a")


@pytest.fixture
def start_limited(start_server, agent_model, tmp_path):
    def start(**limits):
        flag, path = write_tenants(tmp_path / "ternd.yaml", a={}, b={})
        path.write_text(json.dumps(json.loads(path.read_text()) | {"limits": limits}))
        return start_server(flag, path, "-m", agent_model, "-c", 4096, "-t", 1, key="key-a")

    return start


def test_a_flood_drops_only_its_own_tenants_responses(start_limited):
    server = start_limited(stored_memory="1MiB")
    modest = client_of(server, "b").responses.create(model="any", input="int main")

    def store(size):
        return server.post(PATH, input="int main", metadata={"filler": "x" * size})

    flood = [store(100_000) for _ in range(12)]
    assert_is_absent(server, flood[0], "a")
    too_large = store(1 << 20)
    assert too_large["store"] is False
    assert_is_absent(server, too_large, "a")
    assert server.request("GET", f"{PATH}/{flood[-1]['id']}")[0] == 200
    assert client_of(server, "b").responses.retrieve(modest.id) == modest


def test_a_response_expires(start_limited):
    server = start_limited(stored_seconds=0.05)
    response = server.post(PATH, input="int main")
    assert response["store"] is True
    wait_until(lambda: server.request("GET", f"{PATH}/{response['id']}")[0] == 404, "its end")
    assert_is_absent(server, response, "a")


def test_a_server_may_store_nothing(start_limited):
    server = start_limited(stored_memory="0")
    response = server.post(PATH, input="int main")
    assert response["store"] is False
    assert_is_absent(server, response, "a")


def test_references_count_against_the_limits_of_a_body(start_limited):
    server = start_limited(json_values=2000)
    reference = {"id": server.post(PATH, input="int main")["output"][0]["id"]}
    assert server.request("POST", f"{PATH}/input_tokens", {"input": [reference] * 10})[0] == 200
    status, reply = server.request("POST", PATH, {"input": [reference] * 100})
    assert status == 400 and "stored items" in reply["error"]["message"]


def test_a_stored_response_is_not_streamed_again(team):
    response = team.post(PATH, input="int main")
    status, reply = team.request("GET", f"{PATH}/{response['id']}?stream=true")
    assert (status, reply["error"]["param"]) == (400, "stream")
