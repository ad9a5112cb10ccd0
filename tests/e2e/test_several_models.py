"""Loading, unloading and replacing the models of one server."""

import contextlib
import json
import os
import shutil
import threading
from concurrent import futures

import pytest
from commands import needed_and_whole_mebibytes, printed_path, refuse, succeed
from emulated_gpu import on_gpu
from greedy_tenant import is_sanitized, mebibytes
from harness import Server, wait_until
from mock_hub import MockHub
from several_models import (
    answer_of,
    model_metric,
    tight_memory,
    wait_until_loaded,
    write_settings,
)
from tenants import bearer, key_hash, reload

ON_DEMAND = {"load": "on_demand"}


@pytest.fixture(scope="module")
def other_model(make_tiny_model):
    return make_tiny_model("qwen3", "q8_0")


@pytest.fixture(scope="module")
def answers(server, start_module_server, other_model):
    """What the tiny model and the other one answer when each has a server to itself."""
    alone = [answer_of(each, "any") for each in (server, start_module_server("-m", other_model))]
    assert alone[0] != alone[1]
    return alone


@pytest.fixture
def settings(tmp_path):
    """settings(models=[...]) writes the file anew, and gives its flag."""
    return lambda **keys: write_settings(tmp_path / "ternd.yaml", keys)


def damaged_copy(model, path):
    """Its header is sound, so its fault shows only once it is loading."""
    path.write_bytes(model.read_bytes()[:-50_000] + b"\xff" * 50_000)
    return path


def completion_status(server, model, headers=None):
    body = {"model": model, "prompt": "a", "max_tokens": 1}
    return server.request("POST", "/v1/completions", body, headers=headers)


def only_ann(**keys):
    return [{"name": "ann", "keys": [key_hash("key-ann")], **keys}]


def listed(server):
    return [model["id"] for model in server.request("GET", "/v1/models")[1]["data"]]


def threads_of(server):
    with open(f"/proc/{server.process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("Threads:"))


@contextlib.contextmanager
def constant_requests(server, *models):
    """A client for each model asks until the block ends. A request that fails is raised then."""
    done = threading.Event()
    seen = {model: [] for model in models}

    def ask(model):
        while not done.is_set():
            seen[model].append(answer_of(server, model))

    with futures.ThreadPoolExecutor(len(models)) as threads:
        clients = [threads.submit(ask, model) for model in models]

        def so_far(model):
            for client in clients:
                assert not client.done(), client.result()
            return seen[model]

        try:
            yield so_far
        finally:
            done.set()
        for client in clients:
            client.result()


def test_each_model_answers_as_it_does_alone_on_one_set_of_threads(
    start_server, settings, tiny_model, other_model, answers
):
    models = [
        {"name": "a", "path": tiny_model, "aliases": ["claude-*"]},
        {"name": "b", "path": other_model, **ON_DEMAND},
    ]
    server = start_server(*settings(models=models), "-t", 24)
    assert [model_metric(server, "loaded", name) for name in "ab"] == [1, 0]
    assert [answer_of(server, name) for name in ("claude-x", "b")] == answers
    assert 24 < threads_of(server) < 48
    for name in "ab":
        assert server.metric("ternd_generation_tokens_total", f'model_name="{name}"') == 2
    status, body = completion_status(server, "c")
    assert (status, body["error"]["message"]) == (404, "There is no model 'c'. You may use a, b.")


def test_models_that_do_not_fit_together_take_turns(
    start_server, settings, tiny_model, other_model, answers
):
    reserve, cache = tight_memory(tiny_model)
    models = [{"name": "a", "path": tiny_model}, {"name": "b", "path": other_model}]
    flags = [*settings(models=[model | ON_DEMAND for model in models]), "-t", 1]
    flags += ["--reserve-memory", reserve, "--cache-memory", cache]
    assert "so the on-demand models take turns" in succeed("check-config", *flags)
    server = start_server(*flags)
    with constant_requests(server, "a", "b") as so_far:
        wait_until(lambda: min(len(so_far(name)) for name in "ab") >= 4, "both to progress")
        assert (
            model_metric(server, "loads_total", "a") + model_metric(server, "loads_total", "b") < 5
        )
        assert server.metric("ternd_model_loaded") <= 1
        assert [so_far(name)[-1] for name in "ab"] == answers


def test_a_reload_replaces_the_single_model_beside_an_open_stream(
    start_server, settings, tiny_model, other_model, answers
):
    # Each event has the name, so no buffer holds the stream: it cannot end before it is read.
    server = start_server(*settings(model={"path": tiny_model, "name": "m" * 20_000}), "-t", 1)
    request = {"prompt": "a", "max_tokens": 1500, "logit_bias": {str(ord("a")): 100}}
    stream = server.client.completions.create(model="any", stream=True, **request)
    with constant_requests(server, "any") as so_far:
        wait_until(lambda: so_far("any"), "an answer")
        settings(model={"path": other_model, "name": "new"})
        reload(server)
        wait_until(lambda: answers[1] in so_far("any"), "the new model's answer")
        assert so_far("any")[0] == answers[0]
    assert listed(server) == ["new"]
    assert server.request("GET", "/health")[0] == 200
    assert "unloaded:" not in server.log()
    assert "".join(event.choices[0].text for event in stream) == "a" * 1500
    server.wait_for_log("unloaded: mmm")
    assert "changed: model new was added" in server.log()


def test_a_reload_adds_and_removes_models_and_leaves_the_others_loaded(
    start_server, settings, tiny_model, other_model, answers
):
    server = start_server(*settings(models=[{"name": "a", "path": tiny_model}]), "-t", 1)
    kept = {"name": "a", "path": tiny_model, "default": True}
    with constant_requests(server, "a"):
        settings(models=[{"name": "b", "path": other_model}, kept])
        reload(server)
        assert answer_of(server, "b") == answers[1]
        settings(models=[kept])
        reload(server)
        assert answer_of(server, "b") == answers[0]
        server.wait_for_log("unloaded: b")
    assert model_metric(server, "loads_total", "a") == 1


def test_a_running_model_gives_back_memory_that_a_new_one_needs(
    start_server, settings, tiny_model, other_model, answers
):
    reserve, cache = tight_memory(tiny_model)
    flags = ["-t", 1, "--reserve-memory", reserve]
    server = start_server(*settings(model={"name": "a", "path": tiny_model}), *flags)
    before = model_metric(server, "memory_bytes", "a")
    large = {"name": "b", "path": other_model, "cache": {"memory": cache}}
    with constant_requests(server, "a"):
        settings(models=[{"name": "a", "path": tiny_model}, large])
        reload(server)
        assert answer_of(server, "b") == answers[1]
        wait_until(lambda: model_metric(server, "memory_bytes", "a") < before / 2, "a smaller a")
    assert "it is loaded again, to leave memory to the others" in server.log()


def test_a_reload_sees_a_changed_file_and_keeps_the_old_model_if_it_is_damaged(
    start_server, tiny_model, other_model, answers, tmp_path
):
    path = shutil.copy(tiny_model, tmp_path / "m.gguf")
    server = start_server("-m", path, "-t", 1)

    def fingerprint():
        return completion_status(server, "m")[1]["system_fingerprint"]

    first = fingerprint()
    with constant_requests(server, "m") as so_far:
        damaged_copy(other_model, path)
        reload(server)
        server.wait_for_log("could not be loaded, so the old one stays: the tensor .* is damaged")
        assert (model_metric(server, "load_failing", "m"), fingerprint()) == (1, first)
        shutil.copy(other_model, path)
        reload(server)
        wait_until(lambda: answers[1] in so_far("m"), "the new model's answer")
    assert model_metric(server, "load_failing", "m") == 0
    assert fingerprint() != first


@pytest.mark.parametrize("fault", ["header", "weights"])
def test_a_model_whose_replacement_fails_keeps_its_part_of_the_memory(
    start_server, settings, tiny_model, other_model, answers, tmp_path, fault
):
    reserve, cache = tight_memory(tiny_model)
    old = {"name": "a", "path": tiny_model, "cache": {"memory": cache}}
    new = {"name": "a", "path": damaged_copy(tiny_model, tmp_path / "new.gguf")}
    if fault == "header":
        new["path"].write_text("not a model")
    # Its cache grows to whatever the other leaves.
    eager = {"name": "b", "path": other_model, "context": 65536, "engine": {"slots": 256}}
    flags = ["-t", 1, "--reserve-memory", reserve]
    server = start_server(*settings(models=[old, eager | ON_DEMAND]), *flags)
    settings(models=[new, eager | ON_DEMAND])
    reload(server)
    server.wait_for_log("so the old one stays")
    assert [answer_of(server, name) for name in "ab"] == answers


def test_a_tenant_that_lists_the_single_model_is_served_until_its_new_name_is(
    start_server, settings, tiny_model, tmp_path
):
    def named(name, path):
        return settings(model={"name": name, "path": path}, tenants=only_ann(models=[name]))

    server = start_server(*named("old", tiny_model), "-t", 1)
    named("new", damaged_copy(tiny_model, tmp_path / "new.gguf"))
    reload(server)
    server.wait_for_log("so the old one stays")
    status, body = completion_status(server, "new", bearer("ann"))
    assert (status, body.get("model")) == (200, "old")


def test_a_tenant_that_has_spent_its_budget_cannot_have_a_model_loaded(
    start_server, settings, tiny_model
):
    models = [{"name": "a", "path": tiny_model}, {"name": "b", "path": tiny_model, **ON_DEMAND}]
    tenants = only_ann(limits={"tokens_per_day": 1})
    server = start_server(*settings(models=models, tenants=tenants), "-t", 1)
    assert completion_status(server, "a", bearer("ann"))[0] == 200
    for name, status in [("a", 200), ("b", 429)]:
        body = {"model": name, "content": "a"}
        assert server.request("POST", "/tokenize", body, headers=bearer("ann"))[0] == status


def test_with_no_folder_for_downloads_only_the_models_that_need_one_fail(
    start_server, settings, tiny_model, answers, tmp_path
):
    models = [{"name": "a", "path": tiny_model}, {"name": "b", "path": "hf:o/b", **ON_DEMAND}]
    with contextlib.closing(MockHub(tmp_path)) as hub:
        env = hub.env | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "CACHE_DIRECTORY"], "")
        server = start_server(*settings(models=models), "-t", 1, env=env)
        assert answer_of(server, "a") == answers[0]
        assert "no home folder" in completion_status(server, "b")[1]["error"]["message"]


def test_a_file_whose_name_is_not_utf8_does_not_spoil_the_metrics(
    start_server, tiny_model, tmp_path
):
    shutil.copy(tiny_model, tmp_path / os.fsdecode(b"caf\xe9.gguf"))
    server = start_server("--models-dir", tmp_path, "-t", 1)
    assert completion_status(server, listed(server)[0])[0] == 200
    assert model_metric(server, "loaded", "caf\ufffd") == 1


def test_a_model_that_cannot_be_loaded_fails_only_its_own_requests(
    start_server, settings, tiny_model, answers, tmp_path
):
    models = [
        {"name": "good", "path": tiny_model},
        {"name": "damaged", "path": damaged_copy(tiny_model, tmp_path / "d.gguf"), **ON_DEMAND},
        {"name": "absent", "path": tmp_path / "absent.gguf", **ON_DEMAND},
        {"name": "huge", "path": tiny_model, "context": 1 << 30, **ON_DEMAND},
    ]
    server = start_server(*settings(models=models), "-t", 1)
    for name, cause in [("damaged", "is damaged"), ("absent", "absent.gguf"), ("huge", "not fit")]:
        status, body = completion_status(server, name)
        assert (status, body["error"]["code"]) == (503, "model_load_failed")
        assert cause in body["error"]["message"]
    assert answer_of(server, "good") == answers[0]
    assert server.request("GET", "/health")[0] == 200
    assert "the model absent: " in refuse("check-config", *settings(models=models))


def test_only_an_admin_is_told_why_a_model_cannot_be_loaded(
    start_server, settings, tiny_model, tmp_path
):
    models = [
        {"name": "good", "path": tiny_model},
        {"name": "absent", "path": tmp_path / "secret.gguf", **ON_DEMAND},
    ]
    tenants = [*only_ann(), {"name": "root", "keys": [key_hash("key-root")], "admin": True}]
    server = start_server(*settings(models=models, tenants=tenants), "-t", 1)
    for tenant in ("ann", "root"):
        status, refusal = completion_status(server, "absent", bearer(tenant))
        assert (status, refusal["error"]["code"]) == (503, "model_load_failed")
        paths = ("/v1/models", "/v1/models/absent")
        listings = [server.request("GET", path, headers=bearer(tenant))[1] for path in paths]
        for body in (refusal, *listings):
            assert ("secret.gguf" in str(body)) == (tenant == "root"), body
    assert "secret.gguf" in server.log()


def test_health_waits_for_a_model_that_is_always_loaded_while_the_others_serve(
    start_server, settings, tiny_model, answers, tmp_path, monkeypatch
):
    late = tmp_path / "late.gguf"
    flag = settings(models=[{"name": "late", "path": late}, {"name": "a", "path": tiny_model}])
    monkeypatch.setattr(Server, "_is_healthy", lambda server: server.wait_for_log("ready:"))
    server = start_server(*flag, "-t", 1)
    assert answer_of(server, "a") == answers[0]
    status, body = server.request("GET", "/health")
    assert (status, body["error"]["code"]) == (503, "model_load_failed")
    shutil.copy(tiny_model, late)
    reload(server)
    wait_until(lambda: server.request("GET", "/health")[0] == 200, "/health")


def test_a_folders_models_are_offered_on_demand_and_a_reload_reads_it_again(
    start_server, tiny_model, other_model, answers, tmp_path
):
    for name in ("one.gguf", "mmproj-one.gguf", "._one.gguf", "notes.txt"):
        shutil.copy(tiny_model, tmp_path / name)
    (tmp_path / "broken.gguf").write_text("not a model")
    assert "broken (on demand) cannot be loaded" in succeed(
        "check-config", "--models-dir", tmp_path
    )
    server = start_server("--models-dir", tmp_path, "-t", 1)
    assert (listed(server), server.metric("ternd_model_loaded")) == (["broken", "one"], 0)
    assert answer_of(server, "one") == answers[0]
    shutil.copy(other_model, tmp_path / "two words.GGUF")
    (tmp_path / "broken.gguf").unlink()
    reload(server)
    assert listed(server) == ["one", "two words"]
    assert answer_of(server, "two words") == answers[1]
    (tmp_path / "empty").mkdir()
    assert "no model to plan for" in succeed("check-config", "--models-dir", tmp_path / "empty")
    assert "cannot read" in refuse("serve", "--port", 0, "--models-dir", tmp_path / "absent")


def test_a_download_holds_up_only_its_own_requests(
    start_server, settings, tiny_model, other_model, answers, tmp_path
):
    with contextlib.closing(MockHub(tmp_path / "cache")) as hub:
        hub.repositories["o/b"] = {"b-Q8_0.gguf": other_model.read_bytes()}
        hub.faults = ["stall"]
        models = [{"name": "a", "path": tiny_model}, {"name": "b", "path": "hf:o/b"}]
        flag = settings(models=[model | ON_DEMAND for model in models])
        assert "b (on demand) has not been pulled" in succeed("check-config", *flag, env=hub.env)
        server = start_server(*flag, "-t", 1, env=hub.env)
        with futures.ThreadPoolExecutor(1) as thread:
            waiting = thread.submit(answer_of, server, "b")
            wait_until(hub.downloads, "the download")
            assert answer_of(server, "a") == answers[0]
            assert model_metric(server, "requests_waiting", "b") == 1
            hub.resume.set()
            assert waiting.result() == answers[1]


def test_pull_fetches_every_model_of_the_settings(settings, tiny_model, tmp_path):
    with contextlib.closing(MockHub(tmp_path / "cache")) as hub:
        for name in "ab":
            hub.repositories[f"o/{name}"] = {f"{name}-Q8_0.gguf": tiny_model.read_bytes()}
        flag = settings(models=[{"path": path} for path in ("hf:o/a", tiny_model, "hf:o/b")])
        paths = list(map(printed_path, succeed("pull", *flag, env=hub.env).split()))
        assert paths == sorted(hub.cached("*.gguf"))
        assert len(paths) == 2


def test_a_projector_that_came_with_one_model_gives_way_to_another_model(
    settings, tiny_model, make_tiny_model, tmp_path
):
    def plan(budget_mebibytes=None):
        reserve = 0 if budget_mebibytes is None else whole - budget_mebibytes
        flags = ["--cache-memory", "100MiB", "--reserve-memory", f"{reserve}MiB", "--json"]
        return json.loads(succeed("check-config", *flag, *flags, env=hub.env))

    with contextlib.closing(MockHub(tmp_path / "cache")) as hub:
        hub.repositories["o/a"] = {
            "a-Q8_0.gguf": make_tiny_model("qwen35", "q8_0", "pictures").read_bytes(),
            "mmproj-F16.gguf": make_tiny_model("qwen3vl_merger", "f16").read_bytes(),
        }
        flag = settings(models=[{"name": "a", "path": "hf:o/a"}, {"name": "b", "path": tiny_model}])
        succeed("pull", *flag, env=hub.env)
        roomy = plan()
        _, whole = needed_and_whole_mebibytes(tiny_model)
        a, b = (model["memory_bytes"]["RAM"] >> 20 for model in roomy["models"])
        # The projector's scratch memory is over 50 MiB.
        tight = [model["memory_bytes"]["RAM"] >> 20 for model in plan(a + b - 20)["models"]]
        assert tight[0] < a - 50 and tight[1] == b


def test_a_command_takes_the_default_model_or_the_one_that_it_is_told_to_use(
    settings, tiny_model, other_model
):
    models = [{"name": "a", "path": tiny_model}, {"name": "b", "path": other_model}]
    bench = ["bench", "-p", 0, "-n", 1, "-r", 1, "-np", 1, "-t", 1, "--json"]
    assert "pass --use with one of a, b" in refuse(*bench, *settings(models=models))
    flag = settings(models=[models[0], models[1] | {"default": True}])
    assert json.loads(succeed(*bench, *flag))["model"] == str(other_model)
    assert json.loads(succeed(*bench, *flag, "--use", "a"))["model"] == str(tiny_model)
    assert "no model 'c'" in refuse("run", *flag, "--use", "c", "-p", "a")
    run = ["run", "-p", "a", "-n", 4, "--temp", 0, "-t", 1]
    assert succeed(*run, *flag, "--use", "a") == succeed(*run, "-m", tiny_model)


def test_check_config_gives_the_plan_that_the_server_follows(
    start_server, settings, tiny_model, make_tiny_model
):
    models = [
        {"name": "chat", "path": tiny_model, "context": 1024, "engine": {"slots": 3}},
        {"name": "embed", "path": make_tiny_model("bert", "f16")},
    ]
    report = json.loads(succeed("check-config", *settings(models=models), "--json"))
    chat, embed = report["models"]
    assert (chat["kind"], chat["cache_tokens"]) == ("chat", 2 * 3 * 1024)
    assert (embed["kind"], embed["cache_tokens"]) == ("embedding", 0)
    assert report["budget"]["holds_all"]
    server = start_server(*settings(models=models), "-t", 1)
    for model in (chat, embed):
        assert model_metric(server, "memory_bytes", model["name"]) == model["memory_bytes"]["RAM"]
    assert server.metric("ternd_kv_cache_capacity_tokens", '"chat"') == chat["cache_tokens"]


def test_a_context_beyond_the_trained_one_is_noted_unless_the_rope_is_scaled(
    start_server, tiny_model
):
    note = "beyond the 4096 that the model was trained on"
    log = start_server("-m", tiny_model, "-c", 8192, "-t", 1).log()
    assert note in log and "--rope-scaling" in log
    scaled = ["--rope-scaling", "yarn", "--rope-scale", 2]
    assert note not in start_server("-m", tiny_model, "-c", 8192, "-t", 1, *scaled).log()


@pytest.mark.parametrize(
    "model", ["tiny_model", pytest.param("real_model", marks=pytest.mark.full)]
)
def test_memory_comes_back_after_fifty_loads_and_unloads(start_server, settings, model, request):
    idle = {
        "name": "idle",
        "path": request.getfixturevalue(model),
        "idle_unload": 0.001,
        **ON_DEMAND,
    }
    server = start_server(*settings(models=[idle]), "-t", 2)

    def resident_after(loads):
        for _ in range(loads):
            unloads = server.log().count("unloaded: idle")
            answer_of(server, "idle")
            wait_until(lambda unloads=unloads: server.log().count("unloaded: idle") > unloads, "it")
        return mebibytes(server)

    before, after = resident_after(2), resident_after(50)
    print(f"{before:.1f} MiB, and then {after:.1f}")
    assert model_metric(server, "loads_total", "idle") == 52
    assert after <= 1.05 * before or is_sanitized(server)


@pytest.mark.full
def test_models_take_turns_in_a_gpus_memory(start_server, settings, tiny_model, other_model):
    models = [
        {"name": "a", "path": tiny_model},
        {"name": "b", "path": other_model, "cache": {"memory": "200MiB"}, **ON_DEMAND},
        {"name": "c", "path": other_model, "cache": {"memory": "200MiB"}, **ON_DEMAND},
    ]
    flags = [*settings(models=models), "-c", 256, "--cache-ram", 0, "-t", 1]
    server = start_server(*flags, **on_gpu(memory_bytes=1 << 30))
    assert answer_of(server, "b") == answer_of(server, "c") != answer_of(server, "a")
    wait_until_loaded(server, "b", False)
    assert server.metric("ternd_model_loaded") == 2
    assert "the CPU computes" not in server.log()
