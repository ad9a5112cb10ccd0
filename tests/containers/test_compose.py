"""Docker's own Compose runs the files of deploy/docker, with Podman as its engine."""

import json
import os
import shutil
import subprocess

import pytest
from harness import REPOSITORY, wait_until
from podman import (
    OWN_CGROUP,
    call,
    chat,
    conda_program,
    inspect,
    log_of,
    podman,
    poll,
    recorded_tokens,
    run,
    wait_for_health,
)
from tenants import key_hash

SOCKET = "/run/podman.sock"
CLUSTER = "compose.cluster.yaml"
SETTINGS = "model: {path: tiny.gguf}\nengine: {threads: 1}\n"
TENANTS = f"tenants:\n  - {{name: ops, admin: true, keys: ['{key_hash('key-ops')}']}}\n"
STAND_INS = {
    "haproxy:3.0": "haproxy",
    "postgres:17": "postgres",
    "prom/prometheus:v3.5.0": "prometheus",
    "ternd-ternd": "cpu",
    "ternd-ternd-1": "cpu",
}


class Project:
    """A copy of deploy/, as a user has it."""

    def __init__(self, folder, settings_folder):
        self.folder = shutil.copytree(REPOSITORY / "deploy", folder / "deploy") / "docker"
        self.settings = self.folder / "settings/ternd.yaml"
        shutil.copy(settings_folder / "tiny.gguf", self.settings.parent)
        self.files = []

    def compose(self, *arguments):
        files = [word for name in ("compose.yaml", *self.files) for word in ("--file", name)]
        env = {"DOCKER_HOST": f"unix://{SOCKET}", "GRAFANA_PASSWORD": "any"}
        env |= {"HOME": str(self.folder), "PATH": os.defpath}
        program = conda_program("compose", "docker-compose")
        return run(program, *files, *arguments, cwd=self.folder, env=env)

    def services(self, *overlays):
        self.files = overlays
        return json.loads(self.compose("config", "--format", "json"))["services"]

    def up(self, *overlays):
        """All but Grafana, which has no stand-in."""
        services = {name: {"cgroup_parent": OWN_CGROUP} for name in self.services(*overlays)}
        services["grafana"] = {"profiles": ["absent"]}
        (self.folder / "test.yaml").write_text(json.dumps({"services": services}))
        self.files = [*overlays, "test.yaml"]
        self.compose("up", "--detach", "--no-build", "--pull", "never")

    def exec(self, service, *command):
        return self.compose("exec", "-T", service, *command)


@pytest.fixture(scope="module")
def engine():
    for name, stand_in in STAND_INS.items():
        podman("tag", f"localhost/{stand_in}", f"docker.io/{name}")
    with subprocess.Popen(["podman", "system", "service", "--time=0", f"unix://{SOCKET}"]) as api:
        wait_until(lambda: os.path.exists(SOCKET), "Podman's socket")
        yield
        api.terminate()


@pytest.fixture
def project(engine, containers, tmp_path, settings_folder):
    return Project(tmp_path, settings_folder)


def ask_prometheus(path):
    networks = inspect("ternd-prometheus-1")["NetworkSettings"]["Networks"]
    status, body, _ = call(
        f"/api/v1/{path}", host=networks["ternd_default"]["IPAddress"], port=9090
    )
    return body["data"] if status == 200 else {}


def wait_for_scrapes(expression, count):
    poll(lambda: len(ask_prometheus(f"query?query={expression}").get("result", [])) == count, "it")
    assert ask_prometheus("rules")["groups"][0]["rules"]


@pytest.mark.parametrize(("overlays", "dockerfile"), [([], "cpu"), (["compose.cuda.yaml"], "cuda")])
def test_compose_builds_the_image_from_the_top_folder(project, overlays, dockerfile):
    services = project.services(*overlays)
    assert set(services) == {"ternd", "prometheus", "grafana"}
    assert services["ternd"]["build"] == {
        "context": str(project.folder.parents[1]),
        "dockerfile": f"deploy/docker/{dockerfile}.Dockerfile",
    }


def test_one_server_is_scraped_and_takes_tenants_at_a_reload(project):
    project.settings.write_text(SETTINGS)
    project.up()
    wait_for_health()
    key = project.exec("ternd", "cat", "/var/lib/ternd/api-key")
    assert [chat(each)[0] for each in (None, key)] == [401, 200]
    wait_for_scrapes("ternd_generation_tokens_total==4", 1)

    # Editors replace a file, and do not write into it.
    project.settings.unlink()
    project.settings.write_text(SETTINGS + TENANTS)
    project.exec("ternd", "sh", "-c", "kill -HUP 1")
    poll(lambda: chat("key-ops")[0] == 200, "the reload")
    project.compose("stop")
    assert inspect("ternd-ternd-1")["State"]["ExitCode"] == 0


def test_a_cluster_without_tenants_is_refused(project):
    with pytest.raises(AssertionError, match="prepare"):
        project.up(CLUSTER)
    assert "needs tenants" in log_of("ternd-prepare-1")


def test_one_server_grows_into_a_cluster_and_keeps_its_usage(project):
    project.settings.write_text(SETTINGS + TENANTS)
    project.up()
    wait_for_health()
    assert chat("key-ops")[0] == 200

    project.up(CLUSTER)
    wait_for_scrapes("ternd_cluster_replicas==2", 2)
    wait_for_health()
    replies = [chat("key-ops", f"Conversation {number}") for number in range(12)]
    assert {status for status, _, _ in replies} == {200}
    assert {headers["x-ternd-replica"] for _, _, headers in replies} == {"ternd-0", "ternd-1"}
    poll(lambda: recorded_tokens("key-ops") == 4 * 13, "the cluster's usage")

    password = project.exec("ternd", "cat", "/run/database/password")
    assert len(password) == 32
    assert password not in project.compose("config") + project.compose("logs")

    project.compose("stop", "database")
    assert chat("key-ops")[0] == 200
    project.compose("down")
    project.up(CLUSTER)
    poll(lambda: recorded_tokens("key-ops") == 4 * 14, "the row that the database missed")
