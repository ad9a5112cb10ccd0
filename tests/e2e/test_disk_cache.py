"""The disk tier: what outlives a server, what must not be reused, and `ternd cache`."""

import json
import os
import re
import shutil
import stat
import subprocess
import time
from hashlib import sha256

import pytest
from commands import refuse, succeed
from disk_tier import (
    ask,
    ask_of_picture,
    bytes_on_disk,
    disk_flags,
    page_files,
    prompt_of,
    stored_pages,
    wait_for_pages,
)
from emulated_gpu import EMULATED
from harness import PROGRAM, wait_until
from several_models import wait_until_loaded, write_settings
from tenants import write_tenants

PROMPT = prompt_of(0)
CACHED = 384  # its whole pages


@pytest.fixture
def ask_once(start_server, tmp_path):
    """Asks a server that is started for it, and stopped at once with SIGTERM."""

    def ask_new_server(*flags, prompt=PROMPT, **options):
        server = start_server(*disk_flags(tmp_path), *flags, **options)
        answer = ask(server, prompt)
        assert server.stop() == 0
        return answer

    return ask_new_server


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (("llama", "q8_0"), ()),
        pytest.param(("qwen3", "q8_0"), ("--kv-cache-type", "turbo3"), marks=pytest.mark.full),
        (("qwen35", "q8_0"), ("--kv-cache-type", "turbo3")),
        (("gemma4", "q8_0"), ("--kv-cache-type", "turbo3")),
        pytest.param(("gpt-oss", "q8_0"), (), marks=pytest.mark.full),
        (("qwen35", "q8_0", "mtp"), ("--spec-draft-n-min", 2, "--spec-draft-n-max", 2)),
    ],
    ids=["dense", "turbo", "hybrid", "gemma4", "gpt-oss", "mtp"],
)
def test_the_next_turn_after_a_restart_has_the_cold_bits(
    start_server, ask_once, make_tiny_model, tmp_path, model, flags
):
    flags = ("-m", make_tiny_model(*model), *flags)
    assert ask_once(*flags)[0] == 0
    # Neither the threads nor the sizes of the pool and the context decide any bit.
    server = start_server(*disk_flags(tmp_path), *flags, "-t", 2, "-c", 1024, "-np", 2)
    cached, reply = ask(server, prompt_of(0, 500))
    assert cached == server.metric("ternd_cache_disk_hit_tokens_total") == CACHED
    assert ask(server, prompt_of(0, 500), cache_prompt=False) == (0, reply)


@pytest.mark.full
def test_pages_are_bound_to_a_drafter_that_writes_in_them(ask_once, make_tiny_model):
    def with_drafter(weight_type):
        drafter = make_tiny_model("dflash", weight_type, "selector+long-window")
        return ask_once("-m", make_tiny_model("qwen35", "q8_0"), "-md", drafter)

    _, cold = with_drafter("q8_0")
    assert with_drafter("f16") == (0, cold)
    assert with_drafter("q8_0") == (CACHED, cold)


@pytest.mark.parametrize(
    ("architecture", "projector"),
    [
        ("qwen35", "qwen3vl_merger"),
        pytest.param("gemma3", "gemma3-projector", marks=pytest.mark.full),
    ],
)
def test_a_picture_is_not_encoded_again_after_a_restart(
    start_server, make_tiny_model, tmp_path, architecture, projector
):
    def start(projector_type, *flags):
        model = make_tiny_model(architecture, "q8_0", "pictures")
        mmproj = make_tiny_model(projector, projector_type)
        return start_server("-m", model, "--mmproj", mmproj, *disk_flags(tmp_path), *flags)

    server = start("f16")
    ask_of_picture(server, 0, turn=0)
    assert server.stop() == 0
    server = start("f16")
    cached, reply = ask_of_picture(server, 0, turn=1)
    assert cached >= 128 and server.metric("ternd_image_parts_encoded_total") == 0
    assert ask_of_picture(server, 1, turn=1)[0] == 0
    assert server.stop() == 0
    server = start("f32")
    assert ask_of_picture(server, 0, turn=1)[0] == 0
    assert ask_of_picture(start("f16", "--no-cache-prompt"), 0, turn=1) == (0, reply)


def test_it_is_off_unless_asked_for(start_server, tiny_model, tmp_path):
    server = start_server("-m", tiny_model, "--cache-dir", tmp_path, "-t", 1)
    ask(server, PROMPT)
    assert server.stop() == 0
    assert not list(tmp_path.iterdir())


def test_files_are_private_and_written_once(start_server, ask_once, tiny_model, tmp_path):
    mask = os.umask(0)
    try:
        ask_once("-m", tiny_model)
    finally:
        os.umask(mask)
    for path in [tmp_path / "pages", *tmp_path.glob("pages/**/*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    server = start_server("-m", tiny_model, *disk_flags(tmp_path))
    ask(server, prompt_of(0, 470))
    wait_until(lambda: server.metric("ternd_cache_disk_saved_pages_total"), "the new page")
    assert server.metric("ternd_cache_disk_saved_pages_total") == 1
    assert len(page_files(tmp_path)) == 7


@pytest.mark.parametrize(
    ("flags", "variables"),
    [
        (("--kv-cache-type", "q8_0"), {}),
        (("--rope-freq-base", 5000), {}),
        pytest.param((), {"TERND_CPU_KERNELS": "scalar"}, marks=pytest.mark.full),
    ],
    ids=["type", "override", "kernels"],
)
def test_pages_of_other_bits_are_not_reused(ask_once, tiny_model, flags, variables):
    ask_once("-m", tiny_model)
    assert ask_once("-m", tiny_model, *flags, env=variables)[0] == 0
    assert ask_once("-m", tiny_model)[0] == CACHED


def test_an_edit_of_the_weights_is_noticed_though_it_keeps_their_time(
    ask_once, tiny_model, tmp_path
):
    model = shutil.copy(tiny_model, tmp_path / "model.gguf")
    ask_once("-m", model)
    before = model.stat()
    weights = bytearray(model.read_bytes())
    weights[-101] ^= 1
    model.write_bytes(weights)
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ask_once("-m", model)[0] == 0


@pytest.mark.full
def test_a_gpu_keeps_pages_of_its_own_for_each_placement(ask_once, tiny_model):
    def cached(*flags):
        flags = ("-m", tiny_model, "-c", 128, "--no-tune", "--cache-ram", 16, *flags)
        return ask_once(*flags, prompt=PROMPT[:70], program=EMULATED)

    ask_once("-m", tiny_model)
    assert cached("--device", "cpu")[0] == 0  # it is another program
    for placement in [("--device", "cuda"), ("--device", "cuda", "-ngl", 2)]:
        count, cold = cached(*placement)
        assert count == 0
        assert cached(*placement) == (64, cold)


def test_a_damaged_page_is_a_miss(start_server, ask_once, tiny_model, tmp_path):
    _, cold = ask_once("-m", tiny_model)
    third = sorted(page_files(tmp_path), key=lambda path: -path.stat().st_mtime_ns)[2]
    content = bytearray(third.read_bytes())
    content[1000] ^= 1
    third.write_bytes(content)
    server = start_server("-m", tiny_model, *disk_flags(tmp_path))
    assert ask(server, PROMPT) == (128, cold)
    assert server.metric("ternd_cache_disk_damaged_pages_total") == 1
    assert server.stop() == 0
    assert ask_once("-m", tiny_model) == (CACHED, cold)


def test_scopes_go_by_name_and_not_by_place(start_server, tiny_model, tmp_path):
    def start(**tenants):
        config = write_tenants(tmp_path / "ternd.yaml", **tenants)
        return start_server(*config, "-m", tiny_model, *disk_flags(tmp_path))

    group = {"cache_group": "team"}
    server = start(a={}, b={}, c=group)
    ask(server, PROMPT, "a")
    ask(server, prompt_of(1), "c")
    assert server.stop() == 0
    server = start(b={}, d=group, a={}, team={})
    assert ask(server, PROMPT, "b")[0] == 0
    assert ask(server, PROMPT, "a", cache_salt="other")[0] == 0
    assert ask(server, prompt_of(1), "team")[0] == 0
    assert ask(server, PROMPT, "a")[0] == CACHED
    assert server.stop() == 0  # after one slow read, it would rather compute
    server = start(d=group)
    assert ask(server, prompt_of(1), "d")[0] == CACHED


@pytest.mark.parametrize(
    "model",
    [("qwen35", "q8_0", "mtp"), pytest.param(("gemma4", "q8_0"), marks=pytest.mark.full)],
    ids=["hybrid", "windows"],
)
def test_a_tenants_files_hold_nothing_of_anothers(start_server, make_tiny_model, tmp_path, model):
    config = write_tenants(tmp_path / "ternd.yaml", a={}, b={})
    flags = ("-m", make_tiny_model(*model), "--kv-cache-type", "turbo3", "-c", 512, "-np", 1)

    def files_of_b(folder, seeds_of_a):
        server = start_server(*config, *flags, "--kv-cache-tokens", 512, *disk_flags(folder))
        for seed in seeds_of_a:
            ask(server, prompt_of(seed), "a")
        ask(server, PROMPT, "b")
        assert server.stop() == 0
        succeed("cache", "--cache-dir", folder, "--clear", "--tenant", "a")
        return {path.name: sha256(path.read_bytes()).digest() for path in page_files(folder)}

    # Each time, a's prompts have been through all of the small pool.
    files = files_of_b(tmp_path / "first", range(1, 5))
    assert len(files) > CACHED // 64
    assert files_of_b(tmp_path / "second", range(5, 9)) == files


def test_pages_outlive_eviction_and_unloading(start_server, make_tiny_model, tmp_path):
    small = {"context": 512, "cache": {"tokens": 512}, "load": "on_demand"}
    models = [
        {"name": "one", "path": make_tiny_model("llama", "q8_0"), **small},
        {"name": "two", "path": make_tiny_model("llama", "f16"), "idle_unload": 0.01, **small},
    ]
    config = write_settings(tmp_path / "ternd.yaml", {"models": models})
    server = start_server(*config, *disk_flags(tmp_path))
    _, first = ask(server, PROMPT, model="one")
    ask(server, prompt_of(1, 500), model="one")
    wait_for_pages(tmp_path, 6 + 7)
    assert ask(server, PROMPT, model="one") == (CACHED, first)
    count, second = ask(server, PROMPT, model="two")
    wait_until_loaded(server, "two", False)
    assert (count, ask(server, PROMPT, model="two")) == (0, (CACHED, second))
    assert stored_pages(tmp_path) == {("default", "one"): 13, ("default", "two"): 6}


def test_a_flood_stays_within_the_size_and_leaves_another_tenants_share(
    start_server, tiny_model, tmp_path
):
    config = write_tenants(tmp_path / "ternd.yaml", quiet={}, busy={"admin": True})
    flags = (*config, "-m", tiny_model, *disk_flags(tmp_path, "2MiB"))
    server = start_server(*flags, key="key-busy")
    ask(server, PROMPT, "quiet")
    seed = 0
    while server.metric("ternd_cache_disk_evicted_pages_total") < 20:
        ask(server, prompt_of(seed := seed + 1), "busy")
    assert server.stop() == 0
    assert 1.5 * 2**20 < bytes_on_disk(tmp_path) <= 2 * 2**20
    assert ask(start_server(*flags), PROMPT, "quiet")[0] == CACHED


def test_old_pages_expire(ask_once, tiny_model, tmp_path):
    def age_pages(days):
        for path in page_files(tmp_path):
            os.utime(path, (0, time.time() - days * 86400))

    ask_once("-m", tiny_model)
    age_pages(6.9)
    assert ask_once("-m", tiny_model)[0] == CACHED
    assert all(path.stat().st_mtime > time.time() - 86400 for path in page_files(tmp_path))
    age_pages(7.1)
    assert ask_once("-m", tiny_model)[0] == 0
    age_pages(0.6)
    assert ask_once("-m", tiny_model, env={"TERND_CACHE_DISK_MAX_AGE": "12h"})[0] == 0


def test_the_command_shows_and_clears_beside_a_running_server(start_server, tiny_model, tmp_path):
    config = write_tenants(tmp_path / "ternd.yaml", alice={"admin": True}, bob={}, carol={})
    flags = (*config, "-m", tiny_model, "-a", "tiny", *disk_flags(tmp_path))
    server = start_server(*flags, key="key-alice")
    ask(server, PROMPT, "alice")
    ask(server, PROMPT[:200], "bob")
    wait_for_pages(tmp_path, 9)
    command = ("cache", *config, "--cache-dir", tmp_path)
    assert re.fullmatch(
        r"tenant  model  pages +size\nalice   tiny +6 .*\nbob     tiny +3 .*\n.*B in /.*\n",
        succeed(*command),
    )
    assert "did you mean 'alice'" in refuse(*command, "--clear", "--tenant", "alise")
    assert "cleared nothing" in succeed(*command, "--clear", "--tenant", "carol")
    assert stored_pages(tmp_path, "--clear", "--tenant", "alice") == {("alice", "tiny"): 6}
    assert stored_pages(tmp_path) == {("bob", "tiny"): 3}
    wait_until(lambda: not server.metric("ternd_cache_disk_held_bytes", "alice"), "the clearing")
    ask(server, prompt_of(1, 100), "alice")
    wait_for_pages(tmp_path, 4)
    assert server.metric("ternd_cache_disk_outages_total") == 0
    succeed(*command, "--clear")
    assert [path.name for path in (tmp_path / "pages").iterdir()] == ["lock"]
    assert "there is no disk tier at" in refuse("cache", "--clear", "--cache-dir", tmp_path / "x")


def test_a_vanished_folder_or_a_second_server_fails_no_request(start_server, tiny_model, tmp_path):
    first = start_server("-m", tiny_model, *disk_flags(tmp_path))
    second = start_server("-m", tiny_model, *disk_flags(tmp_path))
    second.wait_for_log("the disk tier is off.*another server is using")
    assert ask(second, PROMPT) == ask(first, PROMPT)
    assert [server.metric("ternd_cache_disk_on") for server in (first, second)] == [1, 0]
    (tmp_path / "pages").rename(tmp_path / "elsewhere")
    assert ask(first, prompt_of(1)) == ask(second, prompt_of(1))
    first.wait_for_log("the disk tier is off")
    assert first.metric("ternd_cache_disk_outages_total") == 1


def test_a_full_disk_turns_the_tier_off(start_server, tiny_model, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True, check=False).returncode:
        pytest.skip("a small disk needs a mount namespace, which unshare cannot make here")
    disk, program = tmp_path / "disk", tmp_path / "ternd"
    disk.mkdir()
    program.write_text(
        "#!/bin/sh\nexec unshare -rm sh -c "
        f"""'mount -t tmpfs -o size=8m none "$0" && exec "$@"' "{disk}" "{PROGRAM}" "$@"\n"""
    )
    program.chmod(0o700)
    server = start_server("-m", tiny_model, *disk_flags(disk, "4MiB"), program=program)
    assert server.metric("ternd_cache_disk_on") == 1
    with open(f"/proc/{server.process.pid}/root{disk}/other", "wb", buffering=0) as other:
        other.write(bytes(8 << 20))
    _, reply = ask(server, PROMPT)
    server.wait_for_log("the disk tier is off.*(No space left|is full)")
    assert server.metric("ternd_cache_disk_on") == 0
    assert ask(server, PROMPT, cache_prompt=False) == (0, reply)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cache": {"disk": 100}}, "expected a size with a unit"),
        ({"cache": {"disk": "5KiB"}}, "at least 1.0 MiB"),
        ({"cache": {"disk_max_age": "a week"}}, "such as 3600, 90m, 12h or 7d, not 'a week'"),
        ({"cache": {"disk_max_age": 0}}, "from 1s to 3650d"),
        ({"models": [{"path": "a.gguf", "cache": {"disk": "1GB"}}]}, "goes at the top level"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, message):
    (tmp_path / "ternd.yaml").write_text(json.dumps(settings))
    assert message in refuse("check-config", "--config", tmp_path / "ternd.yaml")
