"""Models on several emulated GPUs, which differ in their memory and their multiprocessors."""

import json

import commands
import pytest
from disk_tier import ask, disk_flags, prompt_of, wait_for_pages
from emulated_gpu import on_gpu
from several_models import answer_of, model_metric, wait_until_loaded, write_settings

MIB = 1 << 20
SMALL = ["-c", 192, "--kv-cache-tokens", 192, "-np", 1, "--cache-ram", 0]
CACHE = ["--cache-memory", "1GiB"]


def cards(first, *others, **emulator):
    """The options of a command, for cards of so many MiB."""
    more = ",".join(f"{size * MIB}:{3 + 4 * i}" for i, size in enumerate(others))
    return on_gpu(memory_bytes=first * MIB, more_cards=more, **emulator)


def stages(plan):
    return [(stage["memory"], stage["layers"]) for stage in plan["stages"]]


def check(*flags, sizes):
    return json.loads(commands.succeed("check-config", "--json", *flags, **cards(*sizes)))


@pytest.fixture(scope="module")
def model(make_tiny_model):
    return make_tiny_model("llama", "q8_0", "layers-4")


@pytest.mark.parametrize(
    ("flags", "sizes", "expected"),
    [
        ("", (2000, 8000), [("cuda:0", 4)]),
        ("", (1000, 2000), [("cuda:1", 4)]),
        ("", (1300, 700, 1300), [("cuda:2", 2), ("cuda:0", 2)]),
        ("-mg 1", (2000, 2000), [("cuda:1", 4)]),
        ("-dev CUDA0,CUDA1 -sm layer", (1500, 3500), [("cuda:0", 1), ("cuda:1", 3)]),
        ("-dev cuda:0,cuda:1 -mg 0", (1500, 3500), [("cuda:1", 3), ("cuda:0", 1)]),
        ("-dev cuda:1,cuda:0 -sm none", (2000, 2000), [("cuda:1", 4)]),
        ("-ts 3/2", (2000, 8000), [("cuda:0", 3), ("cuda:1", 1)]),
        ("-ts 1,0,1 -ngl 4", (2000, 2000, 2000), [("RAM", 1), ("cuda:0", 2), ("cuda:2", 1)]),
    ],
)
def test_layers_are_dealt(model, flags, sizes, expected):
    assert stages(check("-m", model, *CACHE, *flags.split(), sizes=sizes)["model"]) == expected


def test_check_config_gives_the_deal_or_the_card_that_is_short(model):
    flags = ["check-config", "-m", model, *CACHE, "-ts", "3,2", "-ngl", "all"]
    text = commands.succeed(*flags, **cards(2000, 2000))
    assert "On the GPUs: 3 layers on cuda:0, 1 on cuda:1." in text
    refusal = commands.refuse(*flags, **cards(1000, 2000))
    assert "does not fit in the memory of cuda:0" in refusal
    assert "without --tensor-split" in refusal
    assert "--tensor-split has a share for 2 GPUs" in commands.refuse(*flags, **cards(2000))


@pytest.fixture
def three_models(model, tmp_path):
    def entry(name, **engine):
        cache = {"memory": "1GiB", "host_memory": 0}
        return {"name": name, "path": model, "context": 64, "cache": cache, "engine": engine}

    models = [
        entry("both", device=["cuda:0", "cuda:1"], tensor_split=[2, 3]),
        entry("second", device="cuda:1"),
        entry("free", device="auto"),
    ]
    return write_settings(tmp_path / "ternd.yaml", {"models": models})


def test_models_name_their_cards_or_find_room(three_models):
    report = check(*three_models, sizes=(2000, 3000, 2000))
    assert [stages(plan) for plan in report["models"]] == [
        [("cuda:0", 2), ("cuda:1", 2)],
        [("cuda:1", 4)],
        [("cuda:2", 4)],
    ]
    assert report["budget"]["holds_all"]


@pytest.mark.full
def test_models_are_loaded_where_they_were_planned(three_models, start_server):
    server = start_server(*three_models, **cards(2000, 3000, 2000, skips_steps=1))
    for name in ("both", "second", "free"):
        wait_until_loaded(server, name)
    assert "on Emulated GPU (cuda:2" in server.wait_for_log("loaded: free .*")[0]
    assert server.metric("ternd_build_info", "(cuda:0, sm_86), 2 on Emulated GPU (cuda:1") == 1
    assert model_metric(server, "memory_bytes", "both") > 1024 * MIB


@pytest.mark.full
def test_each_kind_of_card_is_tuned(model, tmp_path):
    flags = ["-m", model, "-ts", "1,1", "--cache-dir", tmp_path, "-c", 64, "--kv-cache-tokens", 64]
    text = commands.succeed("tune", *flags, "--seconds", 120, **cards(2000, 3000, skips_steps=1))
    assert "on Emulated GPU (cuda:0" in text and "on Emulated GPU (cuda:1" in text
    assert len(list((tmp_path / "tuning").iterdir())) == 2


@pytest.mark.full
def test_pages_come_back_from_disk_to_three_cards(model, tmp_path, start_server):
    def start(shares):
        flags = ["-m", model, *SMALL, "-ts", shares, *disk_flags(tmp_path)]
        return start_server(*flags, **cards(2000, 3000, 1000))

    server = start("1,2,2")
    assert "1 layer on Emulated GPU (cuda:0, sm_86), 2 on Emulated GPU (cuda:1" in server.log()
    prompt = prompt_of(1, 140)
    _, cold = ask(server, prompt)
    scores = answer_of(server, "any")
    server.stop()
    wait_for_pages(tmp_path, 2)
    assert ask(start("1,2,2"), prompt) == (128, cold)
    assert ask(start("2,1,2"), prompt)[0] == 0
    assert scores == pytest.approx(answer_of(start_server("-m", model), "any"), abs=0.1)


@pytest.mark.full
def test_pages_come_back_from_disk_beside_an_expert_cache(make_tiny_model, tmp_path, start_server):
    mixture = make_tiny_model("qwen3moe", "q8_0", "layers-4")

    def start(*flags):
        return start_server("-m", mixture, *SMALL, "-ts", "2,3", *flags, **cards(2000, 3000))

    prompt = prompt_of(1, 140)
    _, resident = ask(start(), prompt)
    flags = ["--expert-cache", "2MiB", *disk_flags(tmp_path)]
    server = start(*flags)
    assert ask(server, prompt) == (0, resident)
    server.stop()
    wait_for_pages(tmp_path, 2)
    server = start(*flags)
    assert ask(server, prompt) == (128, resident)
    assert server.metric("ternd_expert_cache_misses_total") > 0
