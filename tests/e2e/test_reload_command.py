"""`ternd reload`, which is what `systemctl reload` runs."""

import contextlib
import shutil
import stat
from concurrent import futures
from pathlib import Path

import pytest
from commands import refuse, succeed
from harness import wait_until
from mock_hub import MockHub
from several_models import write_settings
from tenants import bearer, key_hash


@pytest.fixture
def env(tmp_path_factory):
    """The command finds its server by the first on Linux, and by the second on Windows."""
    names = ["RUNTIME_DIRECTORY", "STATE_DIRECTORY"]
    return {name: str(tmp_path_factory.mktemp("run")) for name in names}


@pytest.fixture
def start_service(start_server, env):
    def start(*flags, **variables):
        server = start_server(*flags, env=env | variables)
        server.wait_for_log("ready: ")
        return server

    return start


@pytest.fixture
def settings(tmp_path, tiny_model):
    def write(tenant="ann", path=tiny_model, name="old", **more):
        tenants = [{"name": tenant, "keys": [key_hash(f"key-{tenant}")]}]
        model = {"name": name, "path": path, "context": 256}
        content = {"model": model, "engine": {"threads": 1}, "tenants": tenants}
        return write_settings(tmp_path / "ternd.yaml", content | more)

    return write


def served_to(server, tenant):
    """The name of the model that answers, or else the status."""
    body = {"prompt": "a", "max_tokens": 1}
    status, reply = server.request("POST", "/v1/completions", body, bearer(tenant))
    return reply["model"] if status == 200 else status


def test_it_succeeds_once_the_new_settings_hold(start_service, settings, env):
    server = start_service(*settings())
    settings("bob", name="new")
    assert succeed("reload", env=env) == ""
    assert [served_to(server, tenant) for tenant in ("bob", "ann")] == ["new", 401]


def test_it_fails_and_says_which_settings_do_not_hold(start_service, settings, env, tmp_path):
    server = start_service(*settings())
    settings("bob", tenants=5)
    assert f"the old settings stay: {tmp_path}/ternd.yaml:" in refuse("reload", env=env)
    assert served_to(server, "ann") == "old"

    settings(path=tmp_path / "absent.gguf", name="new")
    message = refuse("reload", env=env)
    assert "could not be loaded: " in message and "absent.gguf" in message
    assert served_to(server, "ann") == "old"

    settings("bob", server={"drain_timeout": 7})
    assert refuse("reload", env=env).endswith("only a restart changes server.drain_timeout")
    assert served_to(server, "bob") == "old"

    settings()
    succeed("reload", env=env)


def test_a_stray_file_among_the_models_fails_no_reload(start_service, env, tiny_model, tmp_path):
    shutil.copy(tiny_model, tmp_path / "good.gguf")
    server = start_service("--models-dir", tmp_path, "-t", 1)
    (tmp_path / "stray.gguf").write_text("not a model")
    succeed("reload", env=env)
    assert "the model stray could not be loaded" in server.log()


@pytest.mark.parametrize("ending", ["download", "stop"])
def test_it_waits_for_a_download(start_service, settings, env, tiny_model, tmp_path, ending):
    with (
        contextlib.closing(MockHub(tmp_path / "cache")) as hub,
        futures.ThreadPoolExecutor(1) as thread,
    ):
        hub.repositories["o/b"] = {"b-Q8_0.gguf": tiny_model.read_bytes()}
        hub.faults = ["stall"]
        server = start_service(*settings(), **hub.env)
        settings(path="hf:o/b", name="new")
        reloading = thread.submit(succeed if ending == "download" else refuse, "reload", env=env)
        wait_until(hub.downloads, "the download")
        assert (served_to(server, "ann"), reloading.done()) == ("old", False)
        if ending == "download":
            hub.resume.set()
            assert (reloading.result(), served_to(server, "ann")) == ("", "new")
        else:
            server.process.terminate()
            assert "the server stopped before" in reloading.result()
            hub.resume.set()
            server.process.wait()


def test_the_socket_is_private_and_belongs_to_the_first_server(start_service, settings, env):
    assert "no server listens on" in refuse("reload", env=env)
    first = start_service(*settings())
    socket = Path(env["RUNTIME_DIRECTORY"], "reload")
    assert stat.S_IMODE(socket.stat().st_mode) == 0o600
    second = start_service(*settings())
    second.wait_for_log("only SIGHUP can reload this server: another server listens")
    second.stop()
    succeed("reload", env=env)
    assert "reloaded: " in first.log()
