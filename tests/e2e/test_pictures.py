"""Pictures in each dialect, in the cache, in `run` and from a hub."""

import contextlib
import json
import re

import pytest
from commands import refuse, run, succeed
from mock_hub import MockHub
from picture_files import (
    ask_each_dialect,
    chat_part,
    encoded,
    messages_part,
    pattern,
    responses_part,
    saved,
    square,
)
from several_models import write_settings
from tenants import bearer, write_tenants

FILE, OTHER = saved(pattern(320, 256)), saved(pattern(320, 256, seed=1))
ROWS = 80  # Qwen's projector makes a token of 32 x 32 pixels
MARKUP = "<|vision_start|><|image_pad|><|vision_end|>"
QUESTION = {"type": "text", "text": "What is it?"}
CALL = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
REPO, MODEL, PROJECTOR = "Owner/Model", "m-Q4_K_M.gguf", "mmproj-F16.gguf"


@pytest.fixture(scope="module")
def model(make_tiny_model):
    return make_tiny_model("qwen35", "q8_0", "pictures")


@pytest.fixture(scope="module")
def projector(make_tiny_model):
    return make_tiny_model("qwen3vl_merger", "f16")


@pytest.fixture(scope="module")
def server(start_module_server, model, projector):
    return start_module_server("-m", model, "--mmproj", projector, "-t", 1, "-c", 2048)


def user(*parts):
    return {"role": "user", "content": list(parts)}


def chat(server, messages, headers=None, **fields):
    body = {"messages": messages, "max_tokens": 4, "temperature": 0, "logprobs": True, **fields}
    status, reply = server.request("POST", "/v1/chat/completions", body, headers)
    assert status == 200, reply
    return reply


def prompt_tokens(server, messages):
    return chat(server, messages)["usage"]["prompt_tokens"]


def sees(server):
    return server.request("GET", "/props")[1]["modalities"]["vision"]


def test_every_dialect_gives_the_model_the_same_prompt(server):
    prompt = server.post("/apply-template", messages=[user(chat_part(FILE), QUESTION)])["prompt"]
    assert prompt == f"<|im_start|>user\n{MARKUP}What is it?<|im_end|>\n<|im_start|>assistant\n"
    tokens = len(server.post("/tokenize", content=prompt)["tokens"]) - 1 + ROWS
    replies = ask_each_dialect(server, FILE, "What is it?", 6)
    assert replies == [(tokens, replies[0][1])] * 4
    options = {"temperature": 0, "num_predict": 6}
    line = server.post(
        "/api/generate", prompt="What is it?", images=[encoded(FILE)], stream=False, options=options
    )
    assert (line["prompt_eval_count"], line["response"]) == replies[0] and "context" not in line
    counted = server.post(
        "/v1/messages/count_tokens", messages=[user(messages_part(FILE), QUESTION)]
    )
    assert counted["input_tokens"] == tokens
    counted = server.post(
        "/v1/responses/input_tokens", input=[user(responses_part(FILE), QUESTION)]
    )
    assert counted["input_tokens"] == tokens


def test_a_tools_result_may_be_a_picture_in_every_dialect(server):
    start = [user(QUESTION), {"role": "assistant", "tool_calls": [CALL]}]
    result = {"role": "tool", "tool_call_id": "a"}
    tokens = prompt_tokens(server, [*start, result | {"content": [chat_part(FILE)]}])
    assert tokens > prompt_tokens(server, [*start, result | {"content": ""}]) + ROWS
    use = {"type": "tool_use", "id": "a", "name": "look", "input": {}}
    block = {"type": "tool_result", "tool_use_id": "a", "content": [messages_part(FILE)]}
    messages = [start[0], {"role": "assistant", "content": [use]}, user(block)]
    assert server.post("/v1/messages/count_tokens", messages=messages)["input_tokens"] == tokens
    items = [
        start[0],
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": [responses_part(FILE)]},
    ]
    assert server.post("/v1/responses/input_tokens", input=items)["input_tokens"] == tokens
    messages = [*start, result | {"images": [encoded(FILE)]}]
    line = server.post("/api/chat", messages=messages, stream=False, options={"num_predict": 1})
    assert line["prompt_eval_count"] == tokens


def test_a_stored_response_keeps_its_picture(server):
    first = server.post(
        "/v1/responses", input=[user(responses_part(OTHER), QUESTION)], max_output_tokens=2
    )
    second = server.post(
        "/v1/responses", input="And?", previous_response_id=first["id"], max_output_tokens=2
    )
    assert second["usage"]["input_tokens"] > first["usage"]["input_tokens"] > ROWS
    assert second["usage"]["input_tokens_details"]["cached_tokens"] >= 64


def test_text_is_never_a_pictures_marker(server):
    text = {"type": "text", "text": MARKUP + "\xff0\xff"}
    alone = prompt_tokens(server, [user(text)])
    assert alone > len(MARKUP) // 2
    assert prompt_tokens(server, [user(text, chat_part(FILE))]) == alone + ROWS + 2
    body = {"messages": [user(chat_part(FILE))], "chat_template_kwargs": {"x": MARKUP}}
    assert server.request("POST", "/v1/chat/completions", body | {"max_tokens": 1})[0] == 200


def test_a_picture_is_decoded_once_for_each_tenant(start_server, model, projector, tmp_path):
    tenants = write_tenants(tmp_path / "ternd.yaml", a={}, b={})
    server = start_server(
        *tenants, "-m", model, "--mmproj", projector, "-t", 1, "--log-level", "debug"
    )

    def ask(tenant, file, *more):
        """Gives the cached tokens, the scores, and the work that it caused."""
        before = len(server.log())
        long_question = {"type": "text", "text": "What is it? " * 9}
        reply = chat(server, [user(chat_part(file), long_question), *more], bearer(tenant))
        work = re.findall(r"(checking|decoding) a picture", server.log()[before:])
        return (
            reply["usage"]["prompt_tokens_details"]["cached_tokens"],
            reply["choices"][0]["logprobs"],
            work,
        )

    later = [{"role": "assistant", "content": "A pattern."}, user(QUESTION)]
    first = ask("a", FILE)
    assert (first[0], first[2]) == (0, ["checking", "decoding"])
    cached, scores, work = ask("a", FILE, *later)
    assert cached > ROWS and work == []
    assert ask("b", FILE, *later) == (0, scores, ["checking", "decoding"])
    other = ask("a", OTHER)
    assert other[0] == 0 and other[1] != first[1]


def test_the_settings_and_low_detail_bound_a_pictures_tokens(
    server, start_server, model, projector, tmp_path
):
    large = saved(pattern(640, 640))
    text_tokens = prompt_tokens(server, [user(chat_part(FILE))]) - ROWS
    assert prompt_tokens(server, [user(chat_part(large, detail="low"))]) == text_tokens + 256
    models = [
        {
            "name": "sees",
            "path": model,
            "mmproj": projector,
            "image_max_tokens": 16,
            "load": "on_demand",
        },
        {"name": "blind", "path": model},
    ]
    both = start_server(
        *write_settings(tmp_path / "ternd.yaml", {"models": models}), "-t", 1, "-c", 512
    )
    listing = both.request("GET", "/v1/models")[1]
    assert [each["architecture"]["input_modalities"] for each in listing["data"]] == [
        ["text", "image"],
        ["text"],
    ]
    assert ["multimodal" in each["capabilities"] for each in listing["models"]] == [True, False]
    shown = [both.post("/api/show", model=name)["capabilities"] for name in ("sees", "blind")]
    assert ["vision" in each for each in shown] == [True, False]
    assert (
        chat(both, [user(chat_part(large))], model="sees")["usage"]["prompt_tokens"]
        == text_tokens + 16
    )
    body = {"model": "blind", "messages": [user(chat_part(FILE))]}
    assert both.request("POST", "/v1/chat/completions", body)[0] == 400


def test_a_picture_that_cannot_be_encoded_fails_only_its_request(
    start_server, make_tiny_model, model, tmp_path
):
    # Every four of these bytes are a finite weight, but one whose products overflow.
    sound = make_tiny_model("qwen3vl_merger", "f32").read_bytes()
    path = tmp_path / "mmproj.gguf"
    path.write_bytes(sound[: len(sound) // 2].ljust(len(sound), b"\x7b"))
    server = start_server("-m", model, "--mmproj", path, "-t", 1, "-c", 512)
    body = {"messages": [user(chat_part(FILE), QUESTION)], "max_tokens": 1}
    status, reply = server.request("POST", "/v1/chat/completions", body)
    assert (status, reply["error"]["code"]) == (400, "invalid_image")
    assert "not finite" in reply["error"]["message"]
    chat(server, [user(QUESTION)])


def test_run_shows_the_model_its_pictures(server, model, projector, tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(FILE)
    command = [
        "run",
        "-m",
        model,
        "-p",
        "What is it?",
        "-n",
        4,
        "--temp",
        0,
        "-t",
        1,
        "--image",
        path,
    ]
    reply = chat(server, [user(chat_part(FILE), chat_part(FILE), QUESTION)])
    assert (
        succeed(*command, "--image", path, "--mmproj", projector)
        == reply["choices"][0]["message"]["content"] + "\n"
    )
    assert "--mmproj" in refuse(*command)
    assert "absent.gguf" in refuse(*command, "--mmproj", "absent.gguf")
    path.write_bytes(FILE[:99])
    assert "a.png cannot be used, since it is a damaged PNG" in refuse(*command)


@pytest.fixture
def hub(tmp_path, model, projector):
    with contextlib.closing(MockHub(tmp_path / "cache")) as hub:
        files = {MODEL: model.read_bytes(), PROJECTOR: projector.read_bytes()}
        hub.repositories[REPO] = files | {"mmproj-F32.gguf": b"", "mmproj-other-F16.gguf": b""}
        yield hub


def downloaded(hub):
    return sorted(request.path for request in hub.downloads())


def test_hf_fetches_the_projector_once(hub, start_server):
    assert sees(start_server("-hf", REPO, "-t", 1, "-c", 512, env=hub.env))
    assert downloaded(hub) == [MODEL, PROJECTOR]
    hub.seen.clear()
    assert sees(start_server("-hf", REPO, "-t", 1, "-c", 512, env=hub.env))
    assert not sees(start_server("-hf", REPO, "-t", 1, "-c", 512, "--no-mmproj", env=hub.env))
    assert not hub.seen


def test_a_cached_model_without_its_projector_starts_with_no_hub(hub, start_server):
    succeed("pull", REPO, "--no-mmproj", env=hub.env)
    assert downloaded(hub) == [MODEL]
    hub.listing_reply = (503, b"")
    for flags in ([], ["--offline"]):
        server = start_server("-hf", REPO, "-t", 1, "-c", 512, *flags, env=hub.env)
        assert not sees(server) and "projector could not be fetched" in server.log()
    hub.listing_reply = None
    succeed("pull", REPO, env=hub.env)
    assert downloaded(hub) == [MODEL, PROJECTOR]


def test_a_repository_with_no_projector_is_asked_only_once(hub):
    hub.repositories[REPO] = {MODEL: hub.repositories[REPO][MODEL]}
    succeed("pull", REPO, env=hub.env)
    hub.seen.clear()
    succeed("pull", REPO, env=hub.env)
    assert not hub.seen


def test_a_cached_qwen3_starts_without_asking_for_a_projector(hub, make_tiny_model):
    text_model = make_tiny_model("qwen3", "q8_0", "pictures").read_bytes()
    assert b"<|image_pad|>" in text_model
    hub.repositories[REPO] = {MODEL: text_model}
    succeed("pull", REPO, "--no-mmproj", env=hub.env)
    hub.seen.clear()
    succeed("pull", REPO, env=hub.env)
    assert not hub.seen


def test_a_damaged_projector_does_not_stop_its_model(hub):
    hub.repositories[REPO][PROJECTOR] = hub.repositories[REPO][PROJECTOR][:999]
    succeed("pull", REPO, env=hub.env)
    result = run("check-config", "-hf", REPO, "--json", env=hub.env)
    assert json.loads(result.stdout)["model"] and b"projector is not used" in result.stderr


@pytest.mark.full
def test_smolvlm_names_a_colour_in_every_dialect_and_keeps_the_picture_cached(
    pull_model, start_server
):
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    cache = pull_model(name).parents[4]
    server = start_server("-hf", name, "--cache-dir", cache, "-c", 4096, "--log-level", "debug")
    question = "What color is the shape?"
    file = saved(square("red", (512, 128)), "JPEG")
    replies = ask_each_dialect(server, file, question, 12)
    assert replies == [replies[0]] * 4 and "red" in replies[0][1].lower()
    turns = [
        user(chat_part(file), {"type": "text", "text": question}),
        {"role": "assistant", "content": replies[0][1]},
        {"role": "user", "content": "And the background?"},
    ]
    assert (
        chat(server, turns)["usage"]["prompt_tokens_details"]["cached_tokens"] > replies[0][0] - 64
    )
    assert server.log().count("decoding a picture") == 1
    blue = user(
        chat_part(saved(square("blue")), detail="low"),
        {"type": "text", "text": "What color is the square?"},
    )
    reply = chat(server, [blue], max_tokens=12)
    assert reply["usage"]["prompt_tokens"] == 81  # one tile of 64 rows, and 17 tokens of text
    assert "blue" in reply["choices"][0]["message"]["content"].lower()
