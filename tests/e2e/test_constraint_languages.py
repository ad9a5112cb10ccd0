"""Constraints against Python's re, jsonschema and lark, in both directions: those accept what a
random model writes, and what they accept can be written."""

import json
import random
import re

import jsonschema
import lark
import pytest
import random_languages
from library_schemas import CASES
from random_languages import ALPHABET, texts_near

CHAT = "/v1/chat/completions"
END = 511
# Some of the grammars are so ambiguous that a longer text has more readings than the limit.
SHORT_TEXT = 6
SEEDS = [
    *range(12),
    *(pytest.param(seed, marks=pytest.mark.full) for seed in range(12, 200)),
]


def reply_to(server, start="", **fields):
    messages = [{"role": "user", "content": "a"}, {"role": "assistant", "content": start}]
    return server.request("POST", CHAT, {"messages": messages} | fields)


def written(server, seed, bias, max_tokens=60, **constraint):
    """The replies that ended, or None if nothing fits the constraint."""
    sampling = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "logit_bias": bias}
    status, body = reply_to(server, n=8, seed=seed, max_tokens=max_tokens, **sampling, **constraint)
    if status == 400 and re.search("no (value satisfies|text matches)", body["error"]["message"]):
        return None
    assert status == 200, body
    return [c["message"]["content"] for c in body["choices"] if c["finish_reason"] == "stop"]


def can_write(server, text, **constraint):
    status, body = reply_to(server, text, max_tokens=1, logit_bias={END: 100}, **constraint)
    if status == 400:
        assert re.search("does not fit|no value sat|no text mat", body["error"]["message"]), body
        return False
    [choice] = body["choices"]
    return choice["finish_reason"] == "stop" and not choice["message"]["content"]


def strictly(schema):
    described = {"name": "x", "schema": schema, "strict": True}
    return {"response_format": {"type": "json_schema", "json_schema": described}}


def canonical(value):
    return json.dumps(value, ensure_ascii=False)


def favouring(text, end):
    return dict.fromkeys(text.encode(), 3) | {END: end}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pattern_with_length_limits_is_what_re_searches_for(server, seed):
    rng = random.Random(seed)
    pattern, least = random_languages.regex(rng), rng.randint(0, 4)
    most = least + rng.randint(0, 8)
    schema = strictly({"type": "string", "pattern": pattern, "minLength": least, "maxLength": most})
    replies = written(server, seed, favouring(ALPHABET, 0), 200, **schema)
    assert replies is None or len(replies) == 8
    texts = [json.loads(reply) for reply in replies or []]
    for text in texts:
        assert re.search(pattern, text, re.ASCII), (pattern, text)
        assert least <= len(text) <= most
    exact = pattern.replace("$", r"\Z")  # Python's $ also matches before a last line break
    for text in texts_near(texts or [ALPHABET[:least]], rng, 16):
        fits = bool(re.search(exact, text, re.ASCII)) and least <= len(text) <= most
        assert can_write(server, canonical(text), **schema) == fits, (pattern, text)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_regex_is_what_re_matches_whole(server, seed):
    rng = random.Random(-1 - seed)
    regex = random_languages.regex(rng)
    texts = written(server, seed, favouring(ALPHABET, 7), guided_regex=regex) or []
    for text in texts:
        assert re.fullmatch(regex, text, re.ASCII), (regex, text)
    for text in texts_near(texts or ["a"], rng, 16):
        fits = bool(re.fullmatch(regex, text, re.ASCII))
        assert can_write(server, text, guided_regex=regex) == fits, (regex, text)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_grammar_is_what_lark_parses(server, seed):
    rng = random.Random(seed)
    notations = random_languages.grammar(rng)
    parser = lark.Lark(notations[1], ambiguity="forest")

    def parses(text):
        try:
            parser.parse(text)
        except lark.UnexpectedInput:
            return False
        return True

    for notation in notations:
        texts = written(server, seed, {END: 3}, 16, guided_grammar=notation)
        assert all(map(parses, texts)), (notation, texts)
        for text in texts_near(texts or ["a"], rng, 8, SHORT_TEXT):
            fits = parses(text)
            assert can_write(server, text, guided_grammar=notation) == fits, (notation, text)


@pytest.mark.parametrize("name", CASES)
def test_a_librarys_schema_is_what_jsonschema_validates(server, name):
    schema, values = CASES[name]
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    bias = {ord('"'): 4, ord("}"): 4, ord("@"): 3, ord("."): 2, ord(":"): 2}
    texts = written(server, 1, bias, 120, **strictly(schema))
    assert texts
    for text in texts:
        validator.validate(json.loads(text))
    verdicts = [validator.is_valid(value) for value in values]
    assert set(verdicts) == {True, False}
    assert [can_write(server, canonical(v), **strictly(schema)) for v in values] == verdicts


def test_a_continued_message_that_cannot_fit_is_refused(server):
    status, body = reply_to(server, "Sure! {", **strictly({"type": "object"}))
    assert (status, body["error"]["param"]) == (400, "response_format")
    assert "does not fit from character 1 on: 'Sure! {'" in body["error"]["message"]
