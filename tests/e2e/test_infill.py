"""Filling in the middle, on its three routes, and /props."""

import json

import pytest
from scripted_model import CHATML, write_scripted_model

BODY = "sum = 0;\n    sum += 1;\n\n    return sum;\n"
FILLING = BODY + "  }\n}"

# A cue is a token, so the markers are found by their spelling. The last one starts the reply.
MARKERS = ["<|fim_prefix|>", "<|fim_suffix|>", "<repo_name>", "<file_sep>", "<|fim_middle|>"]
GAP = {"input_prefix": "int f() {\n", "input_suffix": "\n}\n"}


@pytest.fixture(scope="module")
def coder(start_module_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("coder") / "coder.gguf"
    write_scripted_model(path, dict.fromkeys(MARKERS[:-1], "wrong") | {MARKERS[-1]: FILLING})
    return start_module_server("-m", path, "-c", 1024, "-t", 1, "-np", 3, "--temp", 0.5)


def data_events(text):
    return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]


def cached_of(server, prompt):
    usage = server.post("/v1/completions", prompt=prompt, max_tokens=1)["usage"]
    return usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]


def test_llama_vscode_warms_the_cache_and_then_asks(coder):
    extra = [{"filename": "a.h", "text": "int g();\n" * 20, "time": 1}]
    shared = {"id_slot": 0, "input_extra": extra, "cache_prompt": True, "t_max_prompt_ms": 500}
    empty = {"input_prefix": "", "input_suffix": "", "prompt": "", "samplers": []}
    warmed = coder.post("/infill", **shared, **empty, n_predict=0, t_max_predict_ms=1)
    assert (warmed["content"], warmed["tokens_predicted"]) == ("", 0)

    begun = "    int " + "x" * 64
    reply = coder.post("/infill", **shared, **GAP, prompt=begun, n_predict=128, top_p=0.99)
    assert (reply["content"], reply["stop_type"], reply["truncated"]) == (FILLING, "eos", False)
    assert reply["tokens_cached"] == reply["timings"]["cache_n"] == 192

    spelled = (
        f"<repo_name>project\n<file_sep>a.h\n{extra[0]['text']}<file_sep>file\n"
        f"<|fim_prefix|>int f() {{\n<|fim_suffix|>\n}}\n<|fim_middle|>{begun}"
    )
    assert cached_of(coder, spelled) == (reply["tokens_evaluated"], 256)


@pytest.mark.parametrize(
    ("fields", "content", "stop_type"),
    [
        ({"n_predict": -1}, FILLING, "eos"),
        ({"n_predict": 2}, "sum = ", "limit"),
        ({"n_indent": 4}, BODY, "limit"),
        ({"t_max_predict_ms": 1e-9}, "sum = 0;\n", "limit"),
        ({"t_max_predict_ms": 1e9}, FILLING, "eos"),
        ({"stop": [";"]}, "sum = 0", "word"),
    ],
)
def test_each_limit_ends_a_suggestion_alike_streamed_and_whole(coder, fields, content, stop_type):
    reply = coder.post("/infill", **GAP, **fields)
    assert (reply["content"], reply["stop_type"]) == (content, stop_type)
    *parts, last = data_events(coder.post("/infill", **GAP, **fields, stream=True))
    assert "".join(part["content"] for part in parts) == content
    assert not any(part["stop"] for part in parts)
    assert (last["stop"], last["stop_type"]) == (True, stop_type)
    assert last["tokens_predicted"] == reply["tokens_predicted"]


def test_the_list_of_samplers_decides_which_apply(coder):
    def suggestions(*samplers):
        wild = {"temperature": 10, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 1, "n_predict": 64}
        bias = [[byte, 100] for byte in range(256)]  # still below the reply's tokens
        replies = coder.post("/infill", **GAP, **wild, logit_bias=bias, n_cmpl=8, samplers=samplers)
        return {reply["content"] for reply in replies}

    assert suggestions("temperature") != {FILLING}
    assert suggestions("top_k", "top_p") == {FILLING}
    assert suggestions("infill", "temperature") == {FILLING}
    assert suggestions("top_k", "top_p", "infill") == {FILLING}  # llama.vscode's and llama.vim's


def test_a_marker_ends_a_suggestion(coder):
    separator, middle = coder.post("/tokenize", content="<file_sep><|fim_middle|>")["tokens"]
    bias = [[separator, 100], [middle + 1, False]]  # a reply's first token follows its cue's
    reply = coder.post("/infill", **GAP, n_predict=9, logit_bias=bias)
    assert (reply["stop_type"], reply["tokens_predicted"]) == ("eos", 1)


def test_several_suggestions_come_as_a_list(coder):
    replies = coder.post("/infill", **GAP, n_cmpl=3, n_indent=4)
    assert [(reply["index"], reply["content"]) for reply in replies] == list(enumerate([BODY] * 3))


def test_extra_files_that_do_not_fit_are_dropped_from_the_first(coder):
    old, new = {"filename": "old", "text": "o" * 500}, {"filename": "new", "text": "n" * 400}
    reply = coder.post("/infill", **GAP, input_extra=[old, new])
    assert (reply["content"], reply["truncated"]) == (FILLING, True)
    alone = coder.post("/infill", **GAP, input_extra=[new])
    assert (alone["tokens_evaluated"], alone["truncated"]) == (reply["tokens_evaluated"], False)


def test_a_suffix_makes_a_completion_fill_in(coder):
    for prompt in ("", "p" * 70):
        reply = coder.post("/v1/completions", prompt=prompt, suffix="}", max_tokens=99)
        assert reply["choices"][0]["text"] == FILLING
    spelled = f"<|fim_prefix|>{prompt}<|fim_suffix|>}}<|fim_middle|>"
    assert cached_of(coder, spelled) == (reply["usage"]["prompt_tokens"], 64)


def test_continue_reads_the_filling_as_chat_deltas(coder):
    fields = {"prompt": "int f() {", "suffix": "", "stop": ["\n\n"], "top_p": None}
    chunks = data_events(coder.post("/v1/fim/completions", **fields, stream=True))
    text = "".join(chunk["choices"][0]["delta"]["content"] for chunk in chunks)
    assert text == FILLING.partition("\n\n")[0]
    whole = coder.post("/v1/fim/completions", prompt="int f() {")
    assert whole["choices"][0]["message"]["content"] == FILLING


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        ("/infill", {"input_suffix": ""}, "input_prefix"),
        ("/infill", GAP | {"input_prefix": "a" * 1024}, "input_prefix"),
        ("/infill", GAP | {"input_extra": [{}]}, "input_extra[0].text"),
        ("/infill", GAP | {"n_predict": -2}, "n_predict"),
        ("/infill", GAP | {"n_cmpl": 0}, "n_cmpl"),
        ("/infill", GAP | {"n_indent": "4"}, "n_indent"),
        ("/v1/completions", {"prompt": [1], "suffix": "a"}, "prompt"),
        ("/v1/completions", {"prompt": "a", "suffix": "a", "echo": True}, "echo"),
        ("/v1/completions", {"prompt": "a", "suffix": "a" * 1024}, "prompt"),
        ("/v1/fim/completions", {"prompt": "a", "suffix": 7}, "suffix"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_field_is_named(coder, path, fields, param):
    status, reply = coder.request("POST", path, fields)
    assert (status, reply["error"]["param"]) == (400, param)


@pytest.mark.parametrize("path", ["/infill", "/v1/completions", "/v1/fim/completions"])
def test_a_model_without_the_markers_says_so(server, path):
    status, reply = server.request("POST", path, GAP | {"prompt": "a", "suffix": "b"})
    assert status == 400
    assert "no fill-in-the-middle tokens" in reply["error"]["message"]


def test_props_describe_the_server(coder):
    _, props = coder.request("GET", "/props")
    defaults = props["default_generation_settings"]
    assert (defaults["n_ctx"], defaults["params"]["temperature"]) == (1024, 0.5)
    assert (props["total_slots"], props["model_alias"]) == (3, "coder")
    assert (props["chat_template"], props["eos_token"]) == (CHATML, "<|im_end|>")
    assert props["modalities"]["vision"] is False
