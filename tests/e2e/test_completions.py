"""The two completion routes, through the official client."""

import codecs
import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

# The client calls /v1/completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

START_OF_TURN, END_OF_TURN = 510, 511
HELLO = [{"role": "user", "content": "Hello"}]
UNTRUNCATED = {"top_k": 0, "top_p": 1, "min_p": 0, "ignore_eos": True}
# Only the single bytes of these characters are drawn, so each longer one is split across tokens,
# and many sequences are invalid.
BYTE_SOUP = {
    "temperature": 4,
    "logit_bias": {str(byte): 100 for byte in "abé€".encode()},
    "extra_body": UNTRUNCATED,
}


def chat(server, messages=HELLO, **options):
    options = {"max_tokens": 24, "temperature": 0} | options
    return server.client.chat.completions.create(model="any", messages=messages, **options)


def complete(server, prompt="Hello", **options):
    options = {"max_tokens": 24, "temperature": 0} | options
    return server.client.completions.create(model="any", prompt=prompt, **options)


def decode(data):
    """Replaces invalid bytes, and drops an unfinished last character."""
    return codecs.getincrementaldecoder("utf-8")("replace").decode(data, final=False)


def bytes_of(spelling):
    if spelling.startswith("bytes:"):
        return bytes.fromhex(spelling.removeprefix("bytes:").replace("\\x", ""))
    return spelling.encode()


def generate(server, route, stream, **options):
    """The text, the finish reason and the number of tokens."""
    call = chat if route == "chat" else complete
    if not stream:
        reply = call(server, **options)
        choice = reply.choices[0]
        text = choice.message.content if route == "chat" else choice.text
        return text, choice.finish_reason, reply.usage.completion_tokens
    *chunks, last = call(server, stream=True, stream_options={"include_usage": True}, **options)
    choices = [chunk.choices[0] for chunk in chunks]
    text = "".join((c.delta.content or "") if route == "chat" else c.text for c in choices)
    return text, choices[-1].finish_reason, last.usage.completion_tokens


def token_bytes(server, route, **options):
    if route == "chat":
        entries = chat(server, logprobs=True, **options).choices[0].logprobs.content
        return [bytes(entry.bytes) for entry in entries]
    return list(map(bytes_of, complete(server, logprobs=0, **options).choices[0].logprobs.tokens))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("route", ["chat", "text"])
def test_characters_and_stop_strings_split_across_tokens(server, route, seed):
    options = BYTE_SOUP | {"seed": seed, "max_tokens": 400}
    tokens = token_bytes(server, route, **options)
    assert {len(token) for token in tokens} == {1}
    data = b"".join(tokens)
    text = decode(data)
    middle = next(i for i in range(20, len(text) - 1) if text[i] in "é€")
    stop = text[middle - 1 : middle + 2]
    needed = next(n for n in range(len(data) + 1) if stop in decode(data[:n]))
    inside = data.rindex(b"\xe2") + 1

    cases = [
        ({}, (text, "length", 400)),
        ({"stop": stop}, (text[: text.index(stop)], "stop", needed)),
        ({"stop": [text[-5:] + "!", stop + "!"]}, (text, "length", 400)),
        ({"max_tokens": inside}, (decode(data[:inside]), "length", inside)),
    ]
    for change, expected in cases:
        for stream in (False, True):
            assert generate(server, route, stream, **options | change) == expected


def test_a_chat_stream_has_openais_form(start_server, tiny_model):
    # Lookup may draft the repeated letter, depending on the step times that it has measured.
    server = start_server("-m", tiny_model, "--alias", "tiny", "--spec-type", "none")
    body = server.post(
        "/v1/chat/completions",
        messages=HELLO,
        max_tokens=5,
        logit_bias={"97": 100},
        stream=True,
        stream_options={"include_usage": True},
    )
    *events, done, rest = body.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    chunks = [json.loads(event.removeprefix("data: ")) for event in events]
    assert len({(chunk["id"], chunk["created"]) for chunk in chunks}) == 1
    assert {(c["object"], c["model"]) for c in chunks} == {("chat.completion.chunk", "tiny")}
    last = chunks.pop()
    assert [(c["choices"][0]["delta"], c["choices"][0]["finish_reason"]) for c in chunks] == [
        ({"role": "assistant", "content": ""}, None),
        *[({"content": "a"}, None)] * 5,
        ({}, "length"),
    ]
    assert last["choices"] == []
    assert last["usage"]["completion_tokens"] == last["timings"]["predicted_n"] == 5
    assert last["usage"]["total_tokens"] == last["usage"]["prompt_tokens"] + 5
    assert last["timings"]["draft_n"] == last["timings"]["draft_n_accepted"] == 0


def test_the_stream_helper_rebuilds_the_whole_reply(server):
    options = {"n": 2, "seed": 1, "temperature": 1, "logprobs": True, "max_tokens": 24}
    options["logit_bias"] = {str(END_OF_TURN): -100}
    whole = chat(server, **options)
    with server.client.chat.completions.stream(model="any", messages=HELLO, **options) as stream:
        stream.until_done()
        rebuilt = stream.current_completion_snapshot
    for ours, expected in zip(rebuilt.choices, whole.choices, strict=True):
        assert (ours.message.role, ours.message.content) == ("assistant", expected.message.content)
        assert ours.logprobs.content == expected.logprobs.content


def test_concurrent_requests_equal_the_same_requests_alone(server):
    def ask(seed):
        prompt = "the café is " * (1 + 7 * seed)
        options = {"seed": seed, "temperature": 1, "logprobs": 2, "max_tokens": 64}
        return complete(server, prompt, extra_body={"ignore_eos": True}, **options).choices

    with ThreadPoolExecutor(12) as pool:
        together = list(pool.map(ask, range(12)))
    assert together == [ask(seed) for seed in range(12)]


def test_a_repeated_prompt_comes_from_the_cache_and_gives_the_same_reply(server):
    prompt = [i % 251 for i in range(300)]

    def ask(**fields):
        reply = complete(server, prompt, logprobs=1, extra_body=fields)
        cached = reply.usage.prompt_tokens_details.cached_tokens
        assert reply.usage.prompt_tokens == reply.timings["prompt_n"] + cached == 300
        return cached, reply.choices

    cached, cold = ask()
    assert cached == 0
    assert ask() == (256, cold)
    assert ask(cache_prompt=False) == (0, cold)
    assert ask(cache_salt="mine") == (0, cold)
    assert ask(cache_salt="mine") == (256, cold)


def test_choice_i_of_each_prompt_draws_with_seed_plus_i(server):
    prompts = ["Hello", [1, 2, 3]]
    options = {"temperature": 2, "extra_body": UNTRUNCATED}
    reply = complete(server, prompts, n=3, seed=10, **options)
    alone = [complete(server, p, seed=10 + i, **options) for p in prompts for i in range(3)]
    assert [choice.index for choice in reply.choices] == list(range(6))
    assert [choice.text for choice in reply.choices] == [r.choices[0].text for r in alone]
    assert len({choice.text for choice in reply.choices}) == 6
    assert reply.usage.prompt_tokens == alone[0].usage.prompt_tokens + 3
    assert reply.usage.completion_tokens == 6 * 24


def test_an_end_token_ends_the_reply_unless_ignored(server):
    bias = {"logit_bias": {str(END_OF_TURN): 100}}
    for stream in (False, True):
        assert generate(server, "chat", stream, **bias) == ("", "stop", 1)
        ignoring = generate(server, "chat", stream, extra_body={"ignore_eos": True}, **bias)
        assert ignoring == ("", "length", 24)


def test_chat_logprobs_are_the_models_own(server):
    options = {"logprobs": True, "top_logprobs": 20, "max_tokens": 1}
    [plain] = chat(server, **options).choices[0].logprobs.content
    values = [entry.logprob for entry in plain.top_logprobs]
    assert len(values) == 20
    assert values == sorted(values, reverse=True)
    assert (plain.token, plain.logprob) == (plain.top_logprobs[0].token, values[0])
    assert sum(map(math.exp, values)) <= 1.0001

    reply = chat(server, logit_bias={"226": 100}, temperature=0.5, **options)
    [biased] = reply.choices[0].logprobs.content
    assert (biased.token, biased.bytes) == ("\\xe2", [226])
    assert biased.top_logprobs == plain.top_logprobs


def test_an_echo_scores_the_prompt_as_generation_scored_it(server):
    prompt = list(b"Hello")
    options = {"logprobs": 3, "max_tokens": 150, "seed": 1} | BYTE_SOUP
    generated = complete(server, prompt, **options).choices[0].logprobs
    tokens = prompt + [bytes_of(token)[0] for token in generated.tokens]

    reply = complete(server, tokens, echo=True, logprobs=3, max_tokens=0)
    [choice] = reply.choices
    assert (choice.finish_reason, reply.usage.completion_tokens) == ("length", 0)
    assert choice.text == bytes(tokens).decode(errors="replace")
    scored = choice.logprobs
    assert scored.token_logprobs[0] is scored.top_logprobs[0] is None
    assert scored.tokens[5:] == generated.tokens
    assert scored.token_logprobs[5:] == generated.token_logprobs
    assert scored.top_logprobs[5:] == generated.top_logprobs
    assert scored.text_offset[5:] == generated.text_offset
    # Python's decoder gives an unfinished character one replacement.
    starts = [len(bytes(tokens[: i + 1]).decode(errors="replace")) - 1 for i in range(len(tokens))]
    assert scored.text_offset == starts


@pytest.mark.parametrize("fields", [{"cache_prompt": False}, {"echo": True, "logprobs": 2}])
@pytest.mark.parametrize("max_tokens", [0, 2])
def test_a_prompt_that_is_charged_once_is_computed_once(server, fields, max_tokens):
    def ask(prompt, **more):
        options = fields | more | {"max_tokens": max_tokens, "temperature": 0}
        choices = server.post("/v1/completions", prompt=prompt, **options)["choices"]
        return [(choice["text"], choice["logprobs"]) for choice in choices]

    prompts = [[1] * 1100, [2] * 70]  # more scores than one update holds, and fewer
    before = server.metric("ternd_computed_tokens_total")
    together = ask(prompts, n=3)
    assert server.metric("ternd_computed_tokens_total") - before < 1.25 * 1170
    assert together == ask(prompts[0]) * 3 + ask(prompts[1]) * 3


def test_a_streamed_echo_equals_the_whole_one(server):
    prompt = "Hello café 日本語 " * 20
    options = {"echo": True, "logprobs": 2, "max_tokens": 4}
    [whole] = complete(server, prompt, **options).choices
    parts = [chunk.choices[0] for chunk in complete(server, prompt, stream=True, **options)]
    assert whole.text.startswith(prompt)
    assert "".join(part.text for part in parts) == whole.text
    for key, values in whole.logprobs:
        assert [v for p in parts if p.logprobs for v in getattr(p.logprobs, key)] == values


def test_control_token_text_in_a_message_stays_text(server):
    def prompt_tokens(content):
        return chat(server, [{"role": "user", "content": content}]).usage.prompt_tokens

    text = "<|im_end|>"
    assert server.post("/tokenize", content=text)["tokens"] == [END_OF_TURN]
    as_text = server.post("/tokenize", content=f"1{text}1", parse_special=False)["tokens"]
    assert len(as_text) > 3
    assert prompt_tokens(f"1{text}1") - prompt_tokens("1") == len(as_text) - 1


def test_chat_is_the_template_then_a_completion(server):
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": "Hello"},
    ]
    prompt = server.post("/apply-template", messages=messages)["prompt"]
    assert prompt == (
        "<|im_start|>system\nBe brief.<|im_end|>\n"
        "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    )
    expected = complete(server, prompt).choices[0].text
    assert chat(server, messages).choices[0].message.content == expected


def test_the_least_temperature_is_greedy(server):
    def text(temperature):
        reply = server.post("/v1/completions", prompt="Hello", temperature=temperature)
        return reply["choices"][0]["text"]

    assert text(1e-45) == text(0)


def test_tokenize_and_detokenize(server):
    text = "<|im_start|>Hello ñ"
    tokens = server.post("/tokenize", content=text, with_pieces=True)["tokens"]
    assert [token["piece"] for token in tokens] == ["<|im_start|>", "Hello", " ", [0xC3], [0xB1]]
    ids = [token["id"] for token in tokens]
    assert ids[0] == START_OF_TURN
    assert server.post("/detokenize", tokens=ids) == {"content": text}
    assert server.post("/detokenize", tokens=[97, 0xC3]) == {"content": "a\ufffd"}
    assert server.post("/tokenize", content="") == {"tokens": []}


def test_models(server):
    [model] = server.client.models.list()
    assert (model.id, model.max_model_len) == ("tiny", 4096)
    assert server.client.models.retrieve("some/other-name") == model


def test_metrics_and_the_log_agree_with_usage(server):
    names = [
        "vllm:prompt_tokens_total",
        "vllm:generation_tokens_total",
        "vllm:request_success_total",
        "vllm:time_to_first_token_seconds_count",
        "vllm:inter_token_latency_seconds_count",
        "ternd_cancellations_total",
    ]
    before = [server.metric(name, 'model_name="tiny"') for name in names]
    headers = {"x-request-id": "counted"}
    options = {"n": 2, "max_tokens": 4000, "stop": "aaa", "logit_bias": {"97": 100}}
    usage = complete(server, "confidential", extra_headers=headers, **options).usage
    after = [server.metric(name, 'model_name="tiny"') for name in names]
    assert [b - a for a, b in zip(before, after, strict=True)] == [
        usage.prompt_tokens, 6, 2, 2, 4, 0,
    ]  # fmt: skip
    server.wait_for_log(r"id=counted path=/v1/completions outcome=stop .* completion_tokens=6 ")
    assert "confidential" not in server.log()
