"""Two replicas behind a real HAProxy, with deploy/haproxy/haproxy.cfg."""

import itertools
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from balancer import CONFIG, NAMES, balance, find_haproxy
from commands import succeed
from harness import PATIENCE_SECONDS, REPOSITORY, wait_until
from tenants import key_hash, write_tenants

TENANTS = ["research", "support", "agents", "ops", "legal", "sales"]
PLAIN_KEY = "a-key-that-keygen-did-not-make"


@pytest.fixture(scope="module")
def keys():
    """Each tenant's two."""
    made = {
        tenant: [json.loads(succeed("keygen", "--json", tenant))["key"] for _ in range(2)]
        for tenant in TENANTS
    }
    return made | {"plain": [PLAIN_KEY, PLAIN_KEY]}


@pytest.fixture
def replicas(start_server, tiny_model, keys, tmp_path):
    tenants = {name: {"keys": sorted(set(map(key_hash, own)))} for name, own in keys.items()}
    config = write_tenants(tmp_path / "ternd.yaml", **tenants)
    return [start_server(*config, "-m", tiny_model, "-t", 1, "--temp", 0) for _ in range(2)]


def complete(balancer, key, **fields):
    reply = balancer.post("/v1/completions", {"x-api-key": key}, prompt="A", **fields)
    return reply.json()["choices"][0]["text"]


def tenants_seen(replica):
    return set(re.findall(r"outcome=(?:stop|length) .* tenant=(\w+)", replica.log()))


def header_forms(own_keys):
    first, second = own_keys
    yield {"Authorization": f"Bearer {first}"}
    yield {"x-api-key": second}
    yield {"Authorization": f"bearer {second}"}
    if first != PLAIN_KEY:
        yield {"Authorization": "Bearer placeholder", "x-api-key": first}
        yield {"Authorization": f"Bearer {first}", "x-api-key": "placeholder"}


def test_a_conversation_keeps_its_cache_whichever_key_and_header_it_uses(replicas, keys, tmp_path):
    with balance(replicas, tmp_path, check_interval="1h") as balancer:
        for own_keys in keys.values():
            messages, previous = [], 0
            for headers in header_forms(own_keys):
                messages.append({"role": "user", "content": f"{len(messages)} and more. " * 14})
                fields = {"messages": messages, "max_tokens": 1}
                usage = balancer.post("/v1/chat/completions", headers, **fields).json()["usage"]
                assert usage["prompt_tokens_details"]["cached_tokens"] == previous // 64 * 64
                previous = usage["prompt_tokens"]
                assert previous > 64
                messages.append({"role": "assistant", "content": "Yes."})
    for replica in replicas:
        assert replica.stop() == 0
    first, second = map(tenants_seen, replicas)
    assert first and second and first.isdisjoint(second) and first | second == set(keys)


def stream_text(body):
    *events, last = re.findall(r"^data: (.*)", body.decode(), re.MULTILINE)
    assert last == "[DONE]"
    return "".join(json.loads(event)["choices"][0]["text"] for event in events)


# Where the check is too rare to notice anything, the retries alone must save every request.
@pytest.mark.parametrize("check_interval", ["1s", "1h"])
def test_draining_a_replica_loses_no_request(replicas, keys, tmp_path, check_interval):
    key = keys["research"][0]
    short = {"max_tokens": 4, "ignore_eos": True, "padding": "x" * 500_000}  # an agent's size
    long = {"prompt": "B", "max_tokens": 600, "ignore_eos": True, "stream": True}

    with (
        balance(replicas, tmp_path, check_interval=check_interval) as balancer,
        ThreadPoolExecutor() as pool,
    ):
        expected = complete(balancer, key, **short)
        [home] = wait_until(lambda: list(filter(tenants_seen, replicas)), "the log")
        [other] = set(replicas) - {home}

        def keep_asking():
            for count in itertools.count(1):
                had_exited = home.process.poll() is not None
                assert complete(balancer, key, **short) == expected
                if had_exited:
                    return count

        with balancer.stream("/v1/completions", {"x-api-key": key}, **long) as stream:
            start = stream.readline()
            clients = [pool.submit(keep_asking) for _ in range(3)]
            home.process.terminate()
            drained = stream_text(start + stream.read())
        asked = sum(client.result() for client in clients)
        assert home.process.wait(PATIENCE_SECONDS) == 0

        with balancer.stream("/v1/completions", {"x-api-key": key}, **long) as stream:
            assert stream_text(stream.read()) == drained
        if check_interval == "1s":
            balancer.wait_for_state(NAMES[replicas.index(home)], "DOWN")

    assert other.stop() == 0
    reports = [succeed("usage", "--json", "--state-dir", each.state_dir) for each in replicas]
    assert sum(json.loads(report)["data"][0]["requests"] for report in reports) == asked + 3


def test_the_form_for_kubernetes_is_valid_and_has_a_line_for_each_pod():
    autoscaler = (REPOSITORY / "deploy/kubernetes/autoscaler.yaml").read_text()
    most = int(re.search(r"maxReplicas: (\d+)", autoscaler)[1])
    assert re.findall(r"server ternd-(\d+)", CONFIG.read_text()) == list(map(str, range(most)))
    # -c only reads the file, and with `init-addr none` it looks up no name.
    program, environment = find_haproxy()
    command = [program, "-c", "-f", CONFIG]
    environment |= {"TERND_DOMAIN": "example.invalid"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
