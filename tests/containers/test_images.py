"""The images of deploy/docker, run as the manual says."""

import json
import subprocess
from contextlib import closing
from http.client import HTTPConnection

import pytest
from harness import PATIENCE_SECONDS, REPOSITORY
from mock_hub import MockHub
from podman import (
    chat,
    inspect,
    log_of,
    podman,
    poll,
    recorded_tokens,
    run,
    start_container,
    wait_for_health,
)

pytestmark = pytest.mark.usefixtures("containers")
PUBLISHED = ["--publish", "127.0.0.1:8080:8080"]
VOLUMES = ["--volume", "state:/var/lib/ternd", "--volume", "downloads:/var/cache/ternd"]


@pytest.fixture(params=["cpu", "cuda"])
def image(request):
    return f"localhost/{request.param}"


def start(image, *flags):
    variables = ["--env", "TERND_ENGINE_THREADS=1", "--env", "TERND_ENGINE_DEVICE=cpu"]
    return start_container("--stop-timeout", 90, *variables, *VOLUMES, *flags, image)


def start_tiny(image, folder, *flags):
    model = ["--volume", f"{folder}:/models:ro", "--env", "TERND_MODEL_PATH=/models/tiny.gguf"]
    container = start(image, *PUBLISHED, *model, *flags)
    wait_for_health()
    return container


def key_of(container):
    return podman("exec", container, "cat", "/var/lib/ternd/api-key")


def is_healthy(container):
    """Podman leaves the timing of health checks to systemd, so this asks for one."""
    return subprocess.run(["podman", "healthcheck", "run", container], check=False).returncode == 0


def test_a_rebuilt_image_has_the_latest_program(image, tmp_path):
    (package,) = (REPOSITORY / "build/containers/prebuilt/build/packages").glob("*.deb")
    run("dpkg-deb", "--extract", package, tmp_path / "package")
    podman("cp", f"{podman('create', '--pull=never', image)}:/usr/bin/ternd", tmp_path)
    run("cmp", tmp_path / "ternd", tmp_path / "package/usr/bin/ternd")


def test_the_key_and_the_ledger_outlive_the_container(image, settings_folder):
    first = start_tiny(image, settings_folder)
    key = key_of(first)
    assert podman("exec", first, "stat", "-c", "%u", "/proc/1") == "10001"
    assert [chat(each)[0] for each in (None, "wrong", key)] == [401, 401, 200]
    assert key not in log_of(first)
    podman("stop", first)
    podman("rm", first)

    second = start_tiny(image, settings_folder)
    assert chat(key)[0] == 200
    poll(lambda: recorded_tokens(key) == 8, "both requests in the ledger")
    report = json.loads(podman("exec", second, "ternd", "usage", "--json"))
    assert [row["requests"] for row in report["data"]] == [2]


def test_an_open_server_needs_no_key(settings_folder):
    start_tiny("localhost/cpu", settings_folder, "--env", "TERND_SERVER_OPEN=true")
    assert chat(None)[0] == 200


def test_it_is_healthy_once_it_has_downloaded_and_downloads_only_once(
    image, settings_folder, tmp_path
):
    with closing(MockHub(tmp_path)) as hub:
        hub.repositories["a/tiny"] = {
            "tiny-Q8_0.gguf": (settings_folder / "tiny.gguf").read_bytes()
        }
        hub.faults = ["stall"]
        flags = ["--network", "host", "--env", f"HF_ENDPOINT={hub.url}"]
        flags += ["--env", "TERND_MODEL_PATH=hf:a/tiny:Q8_0"]
        first = start(image, *flags)
        poll(hub.downloads, "the download")
        assert not is_healthy(first)
        hub.resume.set()
        poll(lambda: is_healthy(first), "the health check")
        assert inspect(first)["State"]["Health"]["Status"] == "healthy"
        podman("stop", first)

        second = start(image, *flags)
        poll(lambda: is_healthy(second), "the health check")
        assert len(hub.downloads()) == 1


def test_stopping_lets_a_stream_finish(image, settings_folder):
    container = start_tiny(image, settings_folder)
    # More than the sockets hold, so the reply stays open until it is read.
    body = {"prompt": "a", "n": 8, "max_tokens": 1000, "ignore_eos": True, "stream": True}
    body["logprobs"] = 20
    headers = {"Authorization": f"Bearer {key_of(container)}"}
    with closing(HTTPConnection("127.0.0.1", 8080, PATIENCE_SECONDS)) as connection:
        connection.request("POST", "/v1/completions", json.dumps(body), headers)
        stream = connection.getresponse()
        assert stream.readline().startswith(b"data: ")
        with subprocess.Popen(["podman", "stop", container]):
            poll(lambda: "stopping" in log_of(container), "the signal")
            rest = stream.read()
    assert rest.count(b'"finish_reason":"length"') == 8
    assert inspect(container)["State"]["ExitCode"] == 0
