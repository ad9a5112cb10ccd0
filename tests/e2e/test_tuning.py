"""The tuner's store and the profile, as the commands show them."""

import json
import re

import commands
import pytest
from emulated_gpu import on_gpu
from harness import Server

SMALL = ["-c", 64, "--kv-cache-tokens", 64, "-np", 1]
TUNES = "tuning the GPU for this model"


@pytest.fixture
def start(tiny_model, tmp_path):
    """Starts a server and gives its log. With most steps skipped, tuning takes a moment."""

    def start_once(*flags, model=tiny_model, cache=tmp_path / "cache", **emulator):
        flags = ["-m", model, "--cache-dir", cache, "--cache-ram", 0, *SMALL, *flags]
        options = on_gpu(tune=True, skips_steps=1, **emulator)
        server = Server(flags, tmp_path / "log", **options)
        server.stop()
        return server.log()

    return start_once


def test_only_the_first_start_of_a_model_on_a_card_tunes(start, make_tiny_model, tmp_path):
    assert TUNES not in start("--no-tune")
    assert not (tmp_path / "cache").exists()
    assert TUNES in start()
    assert TUNES not in start()
    assert TUNES in start(multiprocessors=28)
    assert TUNES in start(model=make_tiny_model("qwen3moe", "f32"))
    assert TUNES not in start()
    assert len(list((tmp_path / "cache/tuning").iterdir())) == 2


def test_a_damaged_store_is_measured_afresh(start, tmp_path):
    start()
    [store] = (tmp_path / "cache/tuning").iterdir()
    store.write_text(store.read_text()[:100])
    log = start()
    assert TUNES in log
    assert f"{store} is damaged" in log
    assert json.loads(store.read_text())["shapes"]
    assert TUNES not in start()


def test_a_store_that_cannot_be_written_does_not_stop_the_server(start, tmp_path):
    (tmp_path / "file").touch()
    assert "tuning could not be kept" in start(cache=tmp_path / "file")


def test_tune_measures_again_and_changes_no_bit(tiny_model, tmp_path):
    flags = ["-m", tiny_model, "--cache-dir", tmp_path, *SMALL]

    def perplexity():
        more = ["-f", __file__, "--chunks", 1, "--json"]
        return json.loads(commands.succeed("perplexity", *flags, *more, **on_gpu()))["perplexity"]

    untuned = perplexity()
    for _ in range(2):
        report = commands.succeed("tune", *flags, "--seconds", 60, **on_gpu(skips_steps=1))
        assert re.findall(r"^ +(\d+) +[\d.]+ +[\d.]+$", report, re.M)[:3] == ["1", "6", "16"]
    [store] = (tmp_path / "tuning").iterdir()
    assert report.endswith(f"Kept in {store}\n")

    stored = json.loads(store.read_text())
    for shape in stored["shapes"]:
        shape["choices"] = {"threads": 384, "tile_tokens": 16, "tile_split": 0, "tile_stages": 2}
    store.write_text(json.dumps(stored))
    assert perplexity() == untuned


def test_the_cpu_has_nothing_to_tune(tiny_model):
    assert "only a GPU has launch shapes" in commands.refuse("tune", "-m", tiny_model)


@pytest.mark.parametrize("options", [{}, on_gpu()], ids=["cpu", "cuda"])
def test_a_profile_accounts_for_a_steps_weights_and_time(make_tiny_model, options):
    flags = ["-m", make_tiny_model("qwen35", "q8_0"), "-p", 20, "-n", 4, "-r", 1, *SMALL]
    report = json.loads(commands.succeed("bench", *flags, "--profile", "--json", **options))
    for result in report["results"]:
        profile = result["profile"]
        operations = profile["operations"]
        kinds = {each["operation"].split()[0] for each in operations}
        assert kinds >= {"embed", "product", "gated_product", "delta_net", "attend", "sample"}
        busy = sum(each["seconds"] + each["seconds_between_launches"] for each in operations)
        assert 0 < busy <= profile["step_seconds"]
        for each in operations:
            assert each["launches"] >= 1
            share = each["bytes"] / each["seconds"] / profile["gigabytes_per_second"] / 1e9
            assert each["bandwidth_share"] == pytest.approx(share)
        # All the weights but the embedding and the vectors.
        products = sum(each["bytes"] for each in operations if "product" in each["operation"])
        assert 0.7 * report["weight_bytes"] < products < report["weight_bytes"]


def test_a_profile_is_printed_as_a_table(tiny_model):
    flags = ["-m", tiny_model, "-p", 0, "-n", 3, "-r", 1, "--profile", *SMALL]
    text = commands.succeed("bench", *flags, **on_gpu())
    assert re.search(r"^operation +launches +ms +of step +MB +bandwidth +ms between$", text, re.M)
    assert re.search(r"^gated_product \d+x\d+ \w+ +2 ", text, re.M)
    assert re.search(r"^all operations ", text, re.M)
