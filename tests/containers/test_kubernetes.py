"""A real API server takes the manifests, its controllers make the pods, and Podman runs those."""

import re
import shutil
import subprocess

import pytest
from control_plane import ControlPlane
from harness import REPOSITORY
from isolation import run_isolated
from podman import (
    call,
    chat,
    conda_program,
    inspect,
    podman,
    poll,
    recorded_tokens,
    run,
    wait_for_health,
)
from pods import NETWORK, selects, start_pod
from tenants import key_hash

FIRST_RELEASE = "8cd9a8a"
KINDS = ["pods", "services", "configmaps", "secrets", "networkpolicies", "poddisruptionbudgets"]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def refusal(cluster, manifests, old, new):
    """What the API server says to replicas.yaml with a mistake in it."""
    edit(manifests / "replicas.yaml", old, new)
    with pytest.raises(AssertionError) as error:
        cluster.kubectl("apply", "--dry-run=server", "--validate=strict", "-k", manifests)
    edit(manifests / "replicas.yaml", new, old)
    return str(error.value)


def remade_objects(cluster, pod_count):
    """No pod becomes ready without a node, so a rollout would wait for ever. This starts anew."""
    cluster.kubectl("delete", "replicasets", "--all")
    cluster.kubectl("delete", "pods", "--all")
    poll(lambda: len(cluster.get("pods")) == pod_count, f"{pod_count} pods")
    return {kind: cluster.get(kind) for kind in KINDS}


def follow_the_manual(folder):
    """Upgrades the first release in place, and then adds the database."""
    cluster = ControlPlane(folder)
    if (folder / "deploy").exists():
        cluster.apply(folder / "deploy/kubernetes")
    manifests = shutil.copytree(REPOSITORY / "deploy", folder / "today") / "kubernetes"
    edit(manifests / "ternd.yaml", "keys: []", f"keys: ['{key_hash('key-ops')}']")
    seen = {"upgrade": cluster.apply(manifests), "plain": remade_objects(cluster, 4)}
    seen["misspelt"] = refusal(cluster, manifests, "minReadySeconds", "minReadySecs")
    seen["lax"] = refusal(cluster, manifests, "Escalation: false", "Escalation: true")

    secret = ["secret", "generic", "ternd-database", "--from-file=password=/dev/stdin"]
    cluster.kubectl("create", *secret, input=run("openssl", "rand", "-hex", 24) + "\n")
    edit(manifests / "kustomization.yaml", "# components:", "components:")
    cluster.apply(manifests)
    return seen | {"cluster": remade_objects(cluster, 5)}


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    conda_program("kubernetes", "kube-apiserver")
    folder = tmp_path_factory.mktemp("kubernetes")
    command = ["git", "-C", REPOSITORY, "archive", FIRST_RELEASE, "deploy"]
    if archive := subprocess.run(command, capture_output=True, check=False).stdout:
        subprocess.run(["tar", "--extract", "--directory", folder], input=archive, check=True)
    return run_isolated(follow_the_manual, folder) | {"has_release": bool(archive)}


@pytest.fixture(scope="module")
def network():
    podman("network", "create", NETWORK)


@pytest.fixture
def start(network, containers, tmp_path, settings_folder):
    """Runs the pods with the tiny model on the CPU, and gives the address of a balancer."""

    def start_all(objects):
        flags = [f"--volume={settings_folder}:/models:ro", "--env=TERND_ENGINE_THREADS=1"]
        flags += ["--env=TERND_MODEL_PATH=/models/tiny.gguf", "--env=TERND_ENGINE_DEVICE=cpu"]
        for pod in objects["pods"].values():
            start_pod(pod, objects, tmp_path, *flags)
        for pod in objects["pods"].values():
            poll(lambda pod=pod: is_ready(pod), f"{pod['metadata']['name']} to be ready")
        balancer = address_of(next(name for name in objects["pods"] if "balancer" in name))
        wait_for_health(host=balancer)
        return balancer

    return start_all


def address_of(name):
    return inspect(name)["NetworkSettings"]["Networks"][NETWORK]["IPAddress"]


def is_ready(pod):
    name, container = pod["metadata"]["name"], pod["spec"]["containers"][0]
    probe = container["readinessProbe"]
    assert inspect(name)["State"]["Running"], name
    if "exec" in probe:
        command = ["podman", "exec", name, *probe["exec"]["command"]]
        return subprocess.run(command, check=False).returncode == 0
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    target = probe.get("httpGet") or probe["tcpSocket"]
    status = call(target.get("path", "/health"), host=address_of(name), port=ports[target["port"]])
    return status[0] == 200


def test_the_first_release_is_upgraded_in_place(seen):
    if not seen["has_release"]:
        pytest.skip(f"this checkout lacks the commit {FIRST_RELEASE}")
    assert "statefulset.apps/ternd configured" in seen["upgrade"]
    assert set(re.findall(r"(\S+)/\S+ created", seen["upgrade"])) == {"configmap"}


def test_the_api_server_would_have_refused_a_mistake(seen):
    assert 'unknown field "spec.minReadySecs"' in seen["misspelt"]
    assert 'would violate PodSecurity "restricted' in seen["lax"]


def test_the_selectors_find_their_pods(seen):
    objects = seen["cluster"]

    def chosen(selector):
        return [name for name, pod in objects["pods"].items() if selects(selector, pod)]

    policy = objects["networkpolicies"]["ternd-database"]["spec"]
    budget = objects["poddisruptionbudgets"]["ternd"]["spec"]
    assert chosen(policy["podSelector"]["matchLabels"]) == ["ternd-database-0"]
    for selector in (policy["ingress"][0]["from"][0]["podSelector"], budget["selector"]):
        assert chosen(selector["matchLabels"]) == ["ternd-0", "ternd-1"]
    assert len(chosen(objects["services"]["ternd"]["spec"]["selector"])) == 2


def test_the_pods_serve_and_a_tenant_outlives_its_replica(seen, start):
    balancer = start(seen["plain"])
    assert [chat(key, host=balancer)[0] for key in (None, "key-ops")] == [401, 200]
    (home,) = poll(
        lambda: [
            n for n in ("ternd-0", "ternd-1") if recorded_tokens("key-ops", host=address_of(n))
        ],
        "the row",
    )
    podman("stop", home)
    poll(lambda: chat("key-ops", host=balancer)[0] == 200, "the other replica")


def test_with_the_database_one_tenant_uses_both_replicas_and_has_one_usage(seen, start):
    balancer = start(seen["cluster"])
    replicas = []

    def has_used_both():
        status, _, headers = chat("key-ops", f"Conversation {len(replicas)}", host=balancer)
        assert status == 200
        replicas.append(headers["x-ternd-replica"])
        return set(replicas) == {"ternd-0", "ternd-1"}

    poll(has_used_both, "both replicas")
    poll(lambda: recorded_tokens("key-ops", host=balancer) == 4 * len(replicas), "the usage")
