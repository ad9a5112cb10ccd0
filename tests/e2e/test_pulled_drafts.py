"""Repositories that hold drafters beside their model: what -hf and -md hf: take from a mock hub."""

import contextlib
import json
import re
import struct

import pytest
from commands import printed_path, refuse, run, succeed
from mock_hub import MockHub
from test_pull import gguf

REPO = "Owner/Model"
MODEL, HEAD = "m-Q4_K_M.gguf", "mtp-m-Q8_0.gguf"
GENERATE = ["run", "-p", "Hello", "-n", 12, "-t", 1, "--temp", 0]


@pytest.fixture(scope="module")
def model(make_tiny_model):
    return make_tiny_model("qwen35", "q8_0", "quiet")


@pytest.fixture
def hub(tmp_path, model, make_tiny_model):
    head = make_tiny_model("qwen35", "q8_0", "mtp-trained+no-trunk").read_bytes()
    with contextlib.closing(MockHub(tmp_path / "cache")) as hub:
        hub.repositories[REPO] = {
            "dflash-m-Q4_K_M.gguf": gguf(bytes(1024), {"general.architecture": "dflash"}),
            MODEL: model.read_bytes(),
            "m-Q8_0.gguf": model.read_bytes(),
            "mtp-m-BF16.gguf": head,
            HEAD: head,
            "mtp-other-Q4_K_M.gguf": head,
        }
        yield hub


def downloaded(hub):
    return sorted(request.path for request in hub.downloads())


def drafter(hub, *flags):
    """Runs the model, and then gives what check-config says of speculation, with no network."""
    succeed(*GENERATE, *flags, env=hub.env)
    requests = len(hub.seen)
    report = succeed("check-config", *flags, env=hub.env)
    assert len(hub.seen) == requests
    return re.search(
        r"^Speculation: (an MTP head|a DFlash|a draft model|n-gram|off)", report, re.M
    )[1]


def with_width(content, change):
    key = b"qwen35.embedding_length" + struct.pack("<I", 4)
    at = content.index(key) + len(key)
    [width] = struct.unpack_from("<I", content, at)
    return content[:at] + struct.pack("<I", width + change) + content[at + 4 :]


def test_the_head_comes_with_its_model_and_is_used(hub, start_server, model):
    server = start_server("-hf", REPO, "-t", 1, env=hub.env)
    server.wait_for_log("speculation: an MTP head")
    assert downloaded(hub) == [MODEL, HEAD]
    hub.seen.clear()
    plain = succeed(*GENERATE, "-m", model, "--spec-type", "none")
    assert succeed(*GENERATE, "-hf", REPO, "--spec-draft-n-min", 3, env=hub.env) == plain
    assert not hub.seen


@pytest.mark.parametrize(
    ("kind", "expected"), [("auto", "an MTP head"), ("mtp", "an MTP head"), ("ngram", "n-gram")]
)
def test_a_pull_is_enough_for_each_type(hub, kind, expected):
    succeed("pull", f"{REPO}:Q4_K_M", env=hub.env)
    hub.repositories.clear()
    assert drafter(hub, "-hf", f"{REPO}:Q4_K_M", "--spec-type", kind) == expected


def test_the_head_of_the_models_quant_is_preferred(hub):
    hub.repositories[REPO]["MTP/mtp-m-Q4_K_M.gguf"] = hub.repositories[REPO][HEAD]
    succeed("pull", REPO, env=hub.env)
    assert downloaded(hub) == ["MTP/mtp-m-Q4_K_M.gguf", MODEL]


def test_a_model_with_a_head_of_its_own_needs_no_other(hub, make_tiny_model):
    hub.repositories[REPO][MODEL] = make_tiny_model("qwen35", "q8_0", "mtp-trained").read_bytes()
    assert drafter(hub, "-hf", REPO) == "an MTP head"
    assert downloaded(hub) == [MODEL]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda head: with_width(head, 32),
        lambda _: gguf(bytes(1024), {"general.architecture": "gemma4-assistant"}),
        lambda _: gguf(bytes(1024), {"general.architecture": "dflash"}),
    ],
    ids=["width", "architecture", "dflash"],
)
def test_a_head_that_cannot_be_used_is_not_fetched(hub, spoil):
    hub.repositories[REPO][HEAD] = spoil(hub.repositories[REPO][HEAD])
    result = run("pull", REPO, env=hub.env)
    assert result.returncode == 0 and f"not fetched: {HEAD}" in result.stderr.decode()
    assert downloaded(hub) == [MODEL]


@pytest.mark.parametrize(
    "spoil", [lambda head: head[:100], lambda head: head.replace(b"nextn.enorm", b"nextn.xnorm")]
)
def test_a_damaged_head_does_not_stop_its_model(hub, spoil):
    succeed("pull", REPO, env=hub.env)
    [head] = hub.cached(HEAD)
    head.write_bytes(spoil(head.read_bytes()))
    result = run(*GENERATE, "-hf", REPO, env=hub.env)
    assert result.returncode == 0 and "is not used" in result.stderr.decode()


def test_a_head_is_not_lost_to_a_failed_pull(hub):
    hub.faults = [None, "corrupt"]
    assert f"{HEAD} arrived damaged" in refuse("pull", REPO, env=hub.env)
    assert drafter(hub, "-hf", REPO) == "an MTP head"
    assert downloaded(hub) == [MODEL, HEAD, HEAD]


def test_nor_to_a_hub_that_goes_away(hub):
    hub.header_faults = [None, (429, {"Retry-After": "86400"})]
    assert "too many requests" in refuse("pull", REPO, env=hub.env)
    assert drafter(hub, "-hf", REPO) == "an MTP head"


@pytest.mark.parametrize(("quant", "head"), [("", HEAD), (":BF16", "mtp-m-BF16.gguf")])
def test_md_takes_the_head_for_a_file_of_ones_own(hub, model, tmp_path, quant, head):
    (tmp_path / MODEL).symlink_to(model)
    assert drafter(hub, "-m", tmp_path / MODEL, "-md", f"hf:{REPO}{quant}") == "an MTP head"
    assert downloaded(hub) == [head]


def test_md_takes_the_head_from_the_models_repository(hub):
    assert drafter(hub, "-hf", REPO, "-md", f"hf:{REPO}") == "an MTP head"
    assert downloaded(hub) == [MODEL, HEAD]


@pytest.mark.parametrize(
    "flags", [[f"hf:{REPO}:m-Q8_0.gguf"], [f"hf:{REPO}:Q8_0", "--spec-type", "draft"]]
)
def test_md_can_still_name_a_model(hub, model, flags):
    assert drafter(hub, "-m", model, "-md", *flags) == "a draft model"
    assert downloaded(hub) == ["m-Q8_0.gguf", HEAD]  # whole, in case -hf names it later


def test_md_takes_a_small_model_whose_head_is_for_itself(hub, model):
    files = hub.repositories[REPO]
    hub.repositories[REPO] = {MODEL: files[MODEL], HEAD: with_width(files[HEAD], -32)}
    assert drafter(hub, "-m", model, "-md", f"hf:{REPO}") == "a draft model"
    assert downloaded(hub) == [MODEL]


@pytest.mark.parametrize("quant", ["", ":Q8_0"])
def test_a_model_is_not_its_own_draft(hub, quant):
    files = hub.repositories[REPO]
    hub.repositories[REPO] = {path: files[path] for path in files if "mtp" not in path}
    error = refuse(*GENERATE, "-hf", f"{REPO}:Q8_0", "-md", f"hf:{REPO}{quant}", env=hub.env)
    assert "names the model itself" in error
    assert downloaded(hub) == ["m-Q8_0.gguf"]


def test_a_mistyped_quant_of_the_draft_is_named(hub, model):
    error = refuse(*GENERATE, "-m", model, "-md", f"hf:{REPO}:Q9_0", env=hub.env)
    assert "no Q9_0 file" in error and "BF16" in error


def test_a_repository_of_heads_is_no_model(hub, model):
    hub.repositories[REPO] = {HEAD: hub.repositories[REPO][HEAD]}
    assert "only MTP heads" in refuse(*GENERATE, "-hf", REPO, env=hub.env)
    assert not hub.downloads()
    assert drafter(hub, "-m", model, "-md", f"hf:{REPO}") == "an MTP head"


def test_a_repositorys_dflash_drafter_is_fetched_only_when_asked_for(hub, make_tiny_model):
    dflash = make_tiny_model("dflash", "q8_0", "markov+own-vocabulary").read_bytes()
    hub.repositories[REPO] |= {"dflash2-m-Q8_0.gguf": dflash, "dflash2-other-Q4_K_M.gguf": dflash}
    assert drafter(hub, "-hf", REPO) == "an MTP head"
    assert downloaded(hub) == [MODEL, HEAD]
    assert drafter(hub, "-hf", REPO, "--spec-type", "draft-dflash") == "a DFlash"
    assert downloaded(hub) == ["dflash2-m-Q8_0.gguf", MODEL, HEAD]


@pytest.mark.parametrize("name", ["", ":Q8_0", ":m-DFlash-Q8_0.gguf"])
def test_md_takes_a_repository_that_has_only_a_dflash_drafter(hub, model, make_tiny_model, name):
    dflash = make_tiny_model("dflash", "q8_0", "markov+own-vocabulary").read_bytes()
    hub.repositories[REPO] = {"m-DFlash-Q8_0.gguf": dflash}
    assert drafter(hub, "-m", model, "-md", f"hf:{REPO}{name}") == "a DFlash"


def test_a_repository_without_a_dflash_drafter_says_so(hub):
    hub.repositories[REPO] = {MODEL: hub.repositories[REPO][MODEL]}
    error = refuse(*GENERATE, "-hf", REPO, "--spec-type", "dflash", env=hub.env)
    assert "has no DFlash drafter" in error


def fill_cache(hub, path, *refs):
    """As version 0.1.0 left it."""
    folder = hub.cache_dir / "models/owner/model"
    for name, content in [
        (f"files/{path}", hub.repositories[REPO][path]),
        *((f"refs/{ref}", f"{path}\n".encode()) for ref in refs),
    ]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_a_cache_without_the_head_needs_no_network_until_md_asks_for_it(hub):
    fill_cache(hub, MODEL, "q4_k_m", "@default")
    assert drafter(hub, "-hf", REPO) == "n-gram"
    assert not hub.seen
    assert drafter(hub, "-hf", REPO, "-md", f"hf:{REPO}") == "an MTP head"
    assert downloaded(hub) == [HEAD]


def test_a_cache_that_holds_a_head_as_the_model_is_mended(hub):
    fill_cache(hub, HEAD, "q8_0")
    assert drafter(hub, "-hf", f"{REPO}:Q8_0") == "an MTP head"
    report = json.loads(succeed("check-config", "-hf", f"{REPO}:Q8_0", "--json", env=hub.env))
    assert printed_path(report["model"]["path"]).match("files/m-Q8_0.gguf")
    assert downloaded(hub) == ["m-Q8_0.gguf"]
