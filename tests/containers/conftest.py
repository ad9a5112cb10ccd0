"""Fixtures for the tests of images, Compose and Kubernetes. run.sh starts these tests."""

import os

import pytest
from harness import BUILD_DIR
from podman import log_of, podman, remove_containers, run


@pytest.fixture(scope="session", autouse=True)
def _isolated():
    """These tests remove every container, so they must never see the user's own."""
    links = run("ip", "-brief", "link", "show", "up").splitlines()
    is_ours = os.environ.get("CONTAINERS_STORAGE_CONF", "").endswith(
        "build/containers/storage.conf"
    )
    if len(links) != 1 or not is_ours:
        pytest.exit("start these tests with tests/containers/run.sh")


@pytest.fixture
def containers():
    """A test starts with none. Their logs are shown if it fails."""
    remove_containers()
    yield
    for name in podman("ps", "--all", "--format", "{{.Names}}").split():
        print(f"The log of {name}:\n{log_of(name)[-4000:]}")
    remove_containers()


@pytest.fixture
def settings_folder(tmp_path):
    """To mount at /etc/ternd. It has the tiny model as tiny.gguf."""
    folder = tmp_path / "settings"
    folder.mkdir()
    run(BUILD_DIR / "tests/write_tiny_model", "llama", "q8_0", folder / "tiny.gguf")
    return folder
