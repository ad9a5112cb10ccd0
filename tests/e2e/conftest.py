"""Fixtures for tests of the built program. The build is in $TERND_BUILD_DIR, or else build/."""

import contextlib
import functools
import subprocess

import pytest
from agent_model import agent, agent_model  # noqa: F401
from harness import BUILD_DIR, IS_WINDOWS, REPOSITORY, Server
from postgres import running_postgres
from real_models import pull_model, real_model, smol  # noqa: F401


def pytest_collection_modifyitems(items):
    """Under Wine, skips the tests that need Linux, each for the reason above its line."""
    if not IS_WINDOWS:
        return
    reason = ""
    for line in (REPOSITORY / "tests/windows/linux_only_tests.txt").read_text().splitlines():
        if line.startswith("#"):
            reason = line.removeprefix("# ")
        for item in items:
            if line and item.nodeid.removeprefix("tests/e2e/").startswith(line):
                item.add_marker(pytest.mark.skip(reason))


@pytest.fixture(scope="session", autouse=True)
def _state_dir(tmp_path_factory):
    """Keeps every ternd that a test starts away from the user's own ledger."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STATE_DIRECTORY", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def ternd():
    """The program's path."""
    return BUILD_DIR / "ternd"


@pytest.fixture(scope="session")
def make_tiny_model(tmp_path_factory):
    """Gives the path of a seeded model: make_tiny_model("qwen3", "f16"). Do not change the file."""
    folder = tmp_path_factory.mktemp("models")

    @functools.cache
    def make(architecture, weight_type, variant=None):
        extra = [variant] if variant else []
        path = folder / ("-".join(["tiny", architecture, weight_type, *extra]) + ".gguf")
        writer = BUILD_DIR / "tests" / "write_tiny_model"
        subprocess.run([writer, architecture, weight_type, path, *extra], check=True)
        return path

    return make


@pytest.fixture(scope="session")
def tiny_model(make_tiny_model):
    """It has 512 tokens, of which token b is the byte b, a context of 4,096 and ChatML."""
    return make_tiny_model("llama", "q8_0")


@contextlib.contextmanager
def server_starter(tmp_path_factory):
    def stop(server):
        assert server.stop() == 0, server.log()

    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            server = Server(arguments, tmp_path_factory.mktemp("server") / "log", **options)
            stack.callback(stop, server)
            return server

        yield start


@pytest.fixture
def start_server(tmp_path_factory):
    """start_server("-m", path, env={...}) gives a ready Server, which must exit with 0 later."""
    with server_starter(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_server(tmp_path_factory):
    """Like start_server, for a server that the tests of one file share."""
    with server_starter(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def server(start_module_server, tiny_model):
    """The tiny model, named `tiny`, on one thread."""
    return start_module_server("-m", tiny_model, "--alias", "tiny", "-t", 1)


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as running:
        yield running


@pytest.fixture
def database(postgres):
    """An empty one, on a PostgreSQL that runs, whatever the last test did to it."""
    postgres.thaw()
    postgres.start()
    return postgres.empty_database()
