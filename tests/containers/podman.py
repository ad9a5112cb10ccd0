"""Runs containers from the images that run.sh made, and calls the servers in them."""

import http.client
import json
import subprocess
import time
from contextlib import closing

import pytest
from harness import PATIENCE_SECONDS, REPOSITORY, wait_until

# As a container's parent, it keeps the container within the limits of whoever runs the tests.
OWN_CGROUP = "."


def run(*command, **options):
    """The output of a command that must succeed."""
    words = list(map(str, command))
    result = subprocess.run(
        words, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False, **options
    )
    assert result.returncode == 0, f"{' '.join(words)}\n{result.stdout}{result.stderr}"
    return result.stdout.strip()


def conda_program(folder, name):
    path = REPOSITORY / "build" / folder / "bin" / name
    if not path.exists():
        pytest.skip(f"there is no {name}; tests/run.sh containers installs it with micromamba")
    return path


def podman(*arguments):
    return run("podman", *arguments)


def start_container(*arguments):
    flags = ["--detach", "--pull=never", "--http-proxy=false", "--cgroup-parent", OWN_CGROUP]
    return podman("run", *flags, *arguments)


def inspect(container):
    return json.loads(podman("container", "inspect", container))[0]


def log_of(container):
    return run("sh", "-c", 'podman logs "$0" 2>&1', container)


def remove_containers():
    podman("rm", "--all", "--force", "--time", 0)
    podman("volume", "rm", "--all", "--force")


def poll(condition, what):
    """Like wait_until, for a condition that is costly to ask."""
    return wait_until(lambda: condition() or time.sleep(0.5), what)


def call(path, body=None, key=None, headers=None, host="127.0.0.1", port=8080):
    """The status, the JSON and the headers of a reply. The status is 0 if nobody answers."""
    headers = (headers or {}) | ({"Authorization": f"Bearer {key}"} if key else {})
    with closing(http.client.HTTPConnection(host, port, timeout=PATIENCE_SECONDS)) as connection:
        try:
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read()
        except OSError:
            return 0, None, {}
    is_json = reply.getheader("Content-Type", "").startswith("application/json")
    return reply.status, json.loads(text) if is_json else text, reply.headers


def wait_for_health(**address):
    poll(lambda: call("/health", **address)[0] == 200, "/health")


def chat(key, text="Hello", **options):
    body = {"messages": [{"role": "user", "content": text}], "max_tokens": 4, "ignore_eos": True}
    return call("/v1/chat/completions", body, key, **options)


def recorded_tokens(key, **address):
    """What /v1/usage says was generated, or None while it cannot say."""
    status, usage, _ = call("/v1/usage", key=key, **address)
    return sum(row["completion_tokens"] for row in usage["data"]) if status == 200 else None
