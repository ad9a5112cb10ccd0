"""What start-up makes of -md and --spec-type."""

import json
import re

import pytest
from commands import refuse, succeed


@pytest.fixture(scope="module")
def mtp_model(make_tiny_model):
    return make_tiny_model("qwen35", "q8_0", "mtp-trained+rotated")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", r"an MTP head \(.+ of weights\) and n-gram lookup, 0 to 31 tokens a step"),
        ("--spec-type none", "off"),
        ("--spec-draft-n-max 0", "off"),
        ("--spec-type ngram-mod --spec-draft-n-max 64", "n-gram lookup, 0 to 31"),
        (
            "--spec-type draft-mtp --spec-draft-n-min 3 --spec-draft-n-max 3",
            r"an MTP [^,]+\), 3 to 3",
        ),
        ("--spec-type ngram-simple,draft-mtp", "an MTP head .+ and n-gram lookup"),
        ("--spec-type ngram -md absent.gguf", "n-gram lookup"),
    ],
)
def test_the_type_chooses_what_is_loaded(mtp_model, arguments, expected):
    report = succeed("check-config", "-m", mtp_model, *arguments.split())
    assert re.search(f"^Speculation: {expected}", report, re.MULTILINE), report


def test_a_draft_model_shares_the_cache_budget(tiny_model, mtp_model, tmp_path):
    (tmp_path / "draft.gguf").symlink_to(mtp_model)
    config = tmp_path / "ternd.yaml"
    config.write_text("speculation:\n  draft_model: draft.gguf\ncache:\n  memory: 16MiB\n")
    plan = json.loads(succeed("check-config", "-m", tiny_model, "--config", config, "--json"))[
        "model"
    ]
    assert plan["draft_weight_bytes"] > 0
    assert plan["draft_cache_bytes"] > 0
    assert 15 << 20 < plan["cache_bytes"] + plan["draft_cache_bytes"] <= 16 << 20


def test_serve_logs_its_drafter(start_server, make_tiny_model, tiny_model):
    padded = make_tiny_model("qwen3", "q8_0", "padded")
    server = start_server("-m", tiny_model, "-md", padded, "-t", 1)
    server.wait_for_log(r"speculation: a draft model \(.+\) and n-gram lookup")


def test_run_gives_the_same_text_with_each_draft_file(make_tiny_model, tiny_model):
    model = make_tiny_model("qwen35", "q8_0", "quiet")
    head = make_tiny_model("qwen35", "q8_0", "mtp-trained+no-trunk")
    command = ["run", "-m", model, "-p", "Hello", "-n", 24, "-t", 1, "--temp", 0]
    plain = succeed(*command, "--spec-type", "none")
    for draft in [head, tiny_model]:
        assert succeed(*command, "-md", draft, "--spec-draft-n-min", 3) == plain


@pytest.mark.parametrize("command", ["check-config", "serve --port 0", "run -p x", "bench"])
def test_another_vocabulary_is_refused(make_tiny_model, tiny_model, command):
    other = make_tiny_model("llama", "q8_0", "vocabulary-523")
    message = refuse(*command.split(), "-m", tiny_model, "-md", other)
    assert "another vocabulary: token 509 is '<|endoftext|>' in the model" in message


def test_mtp_needs_a_head(tiny_model):
    assert "the model has none" in refuse("check-config", "-m", tiny_model, "--spec-type", "mtp")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("auto", r"a DFlash drafter with the MTP head \(.+\) and n-gram lookup"),
        ("draft-dflash", r"a DFlash drafter \(.+ of weights\), 0 to 31"),
        ("dspark,ngram", r"a DFlash drafter \(.+\) and n-gram lookup"),
    ],
)
def test_the_type_chooses_what_drafts_beside_dflash(make_tiny_model, mtp_model, kind, expected):
    dflash = make_tiny_model("dflash", "q8_0", "markov+own-vocabulary")
    report = succeed("check-config", "-m", mtp_model, "-md", dflash, "--spec-type", kind)
    assert re.search(f"^Speculation: {expected}", report, re.MULTILINE), report


def test_a_dflash_file_and_its_type_need_each_other(make_tiny_model, tiny_model):
    dflash = make_tiny_model("dflash", "q8_0")
    assert "cannot run alone; pass it with -md" in refuse("check-config", "-m", dflash)
    command = ["check-config", "-m", tiny_model, "--spec-type"]
    assert "--spec-type dflash needs a DFlash file; pass -md" in refuse(*command, "dflash")
    assert "needs --spec-type dflash or auto" in refuse(*command, "draft", "-md", dflash)
