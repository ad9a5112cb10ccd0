"""Speculation changes no reply, and is reported but not billed."""

import pytest
from tenants import bearer, write_tenants

DRAFTS = 6
FIXED = ("--spec-draft-n-min", DRAFTS, "--spec-draft-n-max", DRAFTS)
# Only letters, so that every token is one character of the text.
REQUEST = {
    "prompt": "the cat sat on the mat",
    "max_tokens": 48,
    "logprobs": 2,
    "temperature": 0.7,
    "seed": 3,
    "logit_bias": dict.fromkeys(range(ord("a"), ord("z") + 1), 100),
}


@pytest.fixture(scope="module")
def target(make_tiny_model):
    return make_tiny_model("qwen35", "q8_0", "quiet")


@pytest.fixture(scope="module")
def plain(start_module_server, target):
    return start_module_server("-m", target, "-t", 1, "--spec-type", "none")


@pytest.fixture(scope="module")
def self_drafting(start_module_server, target):
    """Every draft is right, so tokens come in runs of DRAFTS + 1 after the first."""
    return start_module_server("-m", target, "-md", target, "-t", 1, "--spec-type", "draft", *FIXED)


def complete(server, **fields):
    return server.post("/v1/completions", **REQUEST | fields)


def assert_same_reply(got, expected):
    assert got["choices"] == expected["choices"]
    assert got["usage"] == expected["usage"]


def test_a_stop_string_may_fall_anywhere_in_a_run(plain, self_drafting):
    text = complete(plain)["choices"][0]["text"]
    places = set()
    for end in range(3, 30):
        stop = text[end - 3 : end]
        expected, got = complete(plain, stop=stop), complete(self_drafting, stop=stop)
        assert expected["choices"][0]["finish_reason"] == "stop"
        assert_same_reply(got, expected)
        assert got["timings"]["draft_n_accepted"] > 0
        places.add(got["usage"]["completion_tokens"] % (DRAFTS + 1))
    assert len(places) == DRAFTS + 1


@pytest.mark.parametrize("max_tokens", range(8, 9 + DRAFTS))
def test_max_tokens_may_fall_anywhere_in_a_run(plain, self_drafting, max_tokens):
    got = complete(self_drafting, max_tokens=max_tokens)
    assert_same_reply(got, complete(plain, max_tokens=max_tokens))
    assert got["usage"]["completion_tokens"] == max_tokens
    assert got["timings"]["draft_n_accepted"] == got["timings"]["draft_n"] >= DRAFTS


def test_rejected_drafts_are_counted_but_not_billed(plain, start_server, make_tiny_model, target):
    draft = make_tiny_model("qwen35", "q8_0", "quiet+shallow")
    server = start_server("-m", target, "-md", draft, "-t", 1, *FIXED)
    expected, got = complete(plain), complete(server)
    assert_same_reply(got, expected)
    timings = got["timings"]
    assert 0 < timings["draft_n_accepted"] < timings["draft_n"]
    assert timings["predicted_n"] == REQUEST["max_tokens"]
    assert expected["timings"]["draft_n"] == 0

    assert server.metric("ternd_spec_decode_num_draft_tokens_total") == timings["draft_n"]
    assert (
        server.metric("ternd_spec_decode_num_accepted_tokens_total") == timings["draft_n_accepted"]
    )
    assert server.metric("vllm:generation_tokens_total") == REQUEST["max_tokens"]


def test_the_default_settings_give_the_same_reply(plain, start_server, target):
    server = start_server("-m", target, "-t", 1)
    for temperature in (0, 0.7):
        fields = {"temperature": temperature, "max_tokens": 200}
        assert_same_reply(complete(server, **fields), complete(plain, **fields))


def test_a_reply_drafts_for_later_ones_of_its_scope_alone(start_server, tiny_model, tmp_path):
    tenants = write_tenants(tmp_path / "tenants.yaml", a={}, b={})
    server = start_server("-m", tiny_model, "-t", 1, *tenants, *FIXED)

    def accepted(tenant, **fields):
        status, reply = server.request("POST", "/v1/completions", REQUEST | fields, bearer(tenant))
        assert status == 200, reply
        return reply["timings"]["draft_n_accepted"]

    from_its_own_text = accepted("a")
    assert accepted("a") == 40 > 2 * from_its_own_text  # all but the first and each seventh
    assert accepted("b") == from_its_own_text
    assert accepted("a", cache_salt="other") == from_its_own_text
    assert accepted("a", cache_prompt=False) == from_its_own_text


def test_a_schemas_keys_are_drafted(plain, start_server, target):
    """The vocabulary has one way to spell digits, so a random model writes the expected tokens."""
    keys = ["0123456789", "9876543210"]
    schema = {"properties": {key: {"const": 1} for key in keys}, "required": keys}
    fields = {"json_schema": schema | {"additionalProperties": False}, "max_tokens": 200}
    fields["logit_bias"] = {ord(" "): -100, ord("\n"): -100}
    got = complete(start_server("-m", target, "-t", 1, *FIXED), **fields)
    assert_same_reply(got, complete(plain, **fields))
    assert got["timings"]["draft_n_accepted"] >= 16


def test_dflash_changes_no_reply_cold_or_from_the_disk(
    plain, start_server, make_tiny_model, target, tmp_path
):
    dflash = make_tiny_model("dflash", "q8_0", "selector+long-window")
    flags = ["-m", target, "-md", dflash, "--spec-type", "dflash", "-t", 1, *FIXED]
    flags += ["--cache-dir", tmp_path, "--cache-disk", "256MiB"]
    # With so few tokens to choose from, a drafter of random weights is often right.
    fields = {"prompt": list(range(250)) * 2, "logit_bias": {97: 100, 98: 100}, "max_tokens": 200}
    fields["temperature"] = 8
    replies = []
    for _ in range(2):
        server = start_server(*flags)
        replies.append(complete(server, **fields))
        assert server.stop() == 0
    cold, stored = replies
    assert stored["usage"]["prompt_tokens_details"]["cached_tokens"] == 448
    assert cold["choices"] == stored["choices"] == complete(plain, **fields)["choices"]
    assert min(reply["timings"]["draft_n_accepted"] for reply in replies) > 20
