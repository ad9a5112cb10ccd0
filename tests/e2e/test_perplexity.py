"""`ternd perplexity`, on a model of 2 layers with 2 key heads of 64, and on real ones."""

import json
import math
import random

import numpy as np
import pytest
from commands import refuse, run, succeed
from harness import REPOSITORY

WINDOW = 256
WIKITEXT = REPOSITORY.parent / "shared/data/text/wikitext-2-test-head.txt"


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """A token for each digit: two windows and a part of a third."""
    path = tmp_path_factory.mktemp("text") / "digits.txt"
    path.write_text("".join(random.Random(1).choices("0123456789", k=2 * WINDOW + 100)))
    return path


@pytest.fixture(scope="module")
def command(tiny_model, text):
    def arguments(*flags, model=tiny_model, text=text, window=WINDOW):
        return ["perplexity", "-m", model, "-f", text, "-c", window, "-t", 1, *flags]

    return arguments


@pytest.fixture(scope="module")
def report(command):
    return lambda *flags, **options: json.loads(succeed(*command("--json", *flags, **options)))


def second_halves(server, text):
    """The server's log-probability of each scored token, and the likeliest one in its place."""
    tokens = server.post("/tokenize", content=text.read_text(), add_special=True)["tokens"]
    opening = server.post("/tokenize", content="", add_special=True)["tokens"]
    scores, likeliest = [], []
    for start in (0, WINDOW):
        prompt = opening + tokens[start + len(opening) : start + WINDOW]
        reply = server.post("/v1/completions", prompt=prompt, echo=True, logprobs=1, max_tokens=0)
        logprobs = reply["choices"][0]["logprobs"]
        scores += logprobs["token_logprobs"][WINDOW // 2 + 1 :]
        likeliest += [max(top, key=top.get) for top in logprobs["top_logprobs"][WINDOW // 2 + 1 :]]
    return np.array(scores), np.array(likeliest)


def test_the_figures_follow_from_the_servers_logprobs(report, start_server, tiny_model, text):
    (f16, f16_tops), (turbo, turbo_tops) = (
        second_halves(start_server("-m", tiny_model, "-t", 1, "--kv-cache-type", cache), text)
        for cache in ("f16", "turbo3")
    )
    result = report("--kv-cache-type", "turbo3")
    assert (result["windows"], result["scored_tokens"]) == (2, len(turbo))
    assert result["perplexity"] == pytest.approx(math.exp(-turbo.mean()), rel=1e-5)
    error = result["perplexity"] * turbo.std(ddof=1) / math.sqrt(len(turbo))
    assert result["perplexity_error"] == pytest.approx(error, rel=1e-4)
    against = result["against_f16"]
    assert against["f16_perplexity"] == pytest.approx(math.exp(-f16.mean()), rel=1e-5)
    assert against["top_token_agreement"] == pytest.approx((f16_tops == turbo_tops).mean())
    assert against["kl_divergence_error"] < against["kl_divergence"] < against["kl_divergence_p99"]


def test_fewer_bits_diverge_more(report, tmp_path):
    flags = ["--baseline", tmp_path / "f16", "--chunks", 1, "--kv-cache-type"]
    f16, *others = (report(*flags, c) for c in ("f16", "q8_0", "turbo4", "turbo3", "turbo2"))
    assert (f16["windows"], f16["bits_per_value"], f16["against_f16"]) == (1, 16, None)
    divergences = [result["against_f16"]["kl_divergence"] for result in others]
    assert divergences[0] > 0 and divergences == sorted(set(divergences))
    q8_0, _, turbo3, _ = (result["bits_per_value"] for result in others)
    assert q8_0 == 8.5
    # Beside the window's four pages: one for the first tokens, and three for one page in 8 bits.
    assert turbo3 == 3.25 * (4 + 1 + 3) / 4


def test_a_baseline_serves_only_the_same_model_tokens_and_windows(
    command, tiny_model, text, tmp_path
):
    def compare(*flags, **options):
        flags = ["--baseline", tmp_path / "f16", "--kv-cache-type", "q8_0", *flags]
        result = run(*command(*flags, **({"window": 32} | options)))
        assert result.returncode == 0, result.stderr
        return b"already in" in result.stderr, result.stdout

    def changed(path, place):
        content = bytearray(path.read_bytes())
        content[place] ^= 1
        (tmp_path / path.name).write_bytes(content)
        return tmp_path / path.name

    reused, table = compare("--chunks", 1)
    assert not reused and b"mean KL divergence" in table
    assert compare("--chunks", 1) == (True, table)
    assert compare("--chunks", 1, text=changed(text, 100)) == (True, table)
    # Each run differs from the one before it in one respect.
    options = {}
    for change in ({"text": changed(text, 5)}, {"model": changed(tiny_model, -1)}, {"window": 33}):
        options |= change
        assert not compare("--chunks", 1, **options)[0]
    assert not compare("--chunks", 2, **options)[0]
    (tmp_path / "f16").write_bytes((tmp_path / "f16").read_bytes()[:-1])
    assert not compare("--chunks", 2, **options)[0]


def test_a_baseline_that_was_not_asked_for_leaves_no_file(command, tmp_path):
    arguments = command("--kv-cache-type", "q8_0", "--chunks", 1, window=32)
    succeed(*arguments, env={"TMPDIR": str(tmp_path)})
    assert not list(tmp_path.iterdir())
    assert "absent" in refuse(*arguments, env={"TMPDIR": str(tmp_path / "absent")})


def test_bad_input_gets_one_line(command, tiny_model, text, tmp_path):
    assert "--file" in refuse("perplexity", "-m", tiny_model)
    assert "absent.txt: No such file" in refuse(*command(text=tmp_path / "absent.txt"))
    assert "a window takes 4096" in refuse("perplexity", "-m", tiny_model, "-f", text)
    (tmp_path / "empty.txt").touch()
    assert "give a longer text" in refuse(*command(text=tmp_path / "empty.txt"))
    assert "at least 4 tokens" in refuse(*command(window=2))
    assert "--chunks" in refuse(*command("--chunks", 0))
    content = text.read_text()
    assert "is not a baseline" in refuse(*command("--baseline", text))
    assert text.read_text() == content


@pytest.mark.full
@pytest.mark.skipif(not WIKITEXT.exists(), reason="there is no ../shared/data")
@pytest.mark.parametrize(("size", "bound"), [("135M", 0.018), ("360M", 0.018), ("1.7B", 0.023)])
def test_turbo3_on_a_real_model_is_as_good_as_a_4_bit_cache(pull_model, capsys, size, bound):
    model = pull_model(f"HuggingFaceTB/SmolLM2-{size}-Instruct")
    flags = ["-c", 4096, "--chunks", 1, "--kv-cache-type", "turbo3", "--json"]
    result = json.loads(succeed("perplexity", "-m", model, "-f", WIKITEXT, *flags, timeout=3600))
    with capsys.disabled():  # docs/kv-cache.md quotes these
        print(f"\nSmolLM2-{size}: {result}")
    assert result["bits_per_value"] <= 3.5
    assert result["against_f16"]["kl_divergence"] <= bound
