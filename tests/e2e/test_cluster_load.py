"""One tenant's 24 conversations, on three replicas behind HAProxy that share a PostgreSQL.

Names and kills are drawn afresh in each run. `pytest -s` prints the figures.
"""

import contextlib
import http.client
import json
import random
import secrets
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from balancer import NAMES, balance
from harness import Server, wait_until
from postgres import wait_connected
from tenants import bearer, write_tenants

CHAT = "/v1/chat/completions"
CONVERSATIONS = 24
PAGE_TOKENS = 64
BUDGETS = {"small": 4000, "large": 40_000}


class Replica:
    """It keeps its port and its state folder when it is started again."""

    def __init__(self, flags, folder):
        self._flags, self._log, self.port = flags, folder / "log", 0
        self.start()

    def start(self):
        self.server = Server(self._flags, self._log, key="key-root", port=self.port)
        self.port = self.server.port

    def kill(self):
        self.server.process.kill()
        self.server.stop()


@pytest.fixture
def replicas(database, tiny_model, tmp_path_factory):
    limited = {name: {"limits": {"tokens_per_day": tokens}} for name, tokens in BUDGETS.items()}
    path = tmp_path_factory.mktemp("config") / "ternd.yaml"
    config = write_tenants(path, team={}, root={"admin": True}, **limited)
    flags = [*config, *database.flags, "-m", tiny_model, "-t", 1, "--kv-cache-tokens", 32768]
    with contextlib.ExitStack() as stack:
        started = []
        for _ in NAMES:
            started.append(Replica(flags, tmp_path_factory.mktemp("replica")))
            stack.callback(started[-1].kill)
        for replica in started:
            wait_connected(replica.server)
        yield started


def converse(balancers, number, turns):
    """Gives each turn's replica and usage. The balancers take turns."""
    name = secrets.token_hex(8)
    header, fields = [
        ({"X-Claude-Code-Session-Id": name}, {}),
        ({"session-id": name}, {}),
        ({}, {"prompt_cache_key": name}),
        ({}, {}),
    ][number % 4]
    messages, results = [], []
    for turn in range(turns):
        # No two conversations have a page in common, so only a conversation's own turns are hits.
        messages.append({"role": "user", "content": f"{name} asks more. " * 3})
        balancer = balancers[(number + turn) % len(balancers)]
        headers = bearer("team") | header
        reply = balancer.post(CHAT, headers, messages=messages, max_tokens=1, **fields)
        results.append((reply.replica, reply.json()["usage"]))
        messages.append({"role": "assistant", "content": "Yes."})
    return results


def measure_conversations(balancers, at_once, turns):
    """Gives the most computed tokens on a replica over the mean, and the later turns' hit rate."""
    with ThreadPoolExecutor(at_once) as pool:
        conversations = list(
            pool.map(lambda number: converse(balancers, number, turns), range(CONVERSATIONS))
        )
    load, hits = Counter(), []
    for results in conversations:
        pages = None
        for replica, usage in results:
            cached = usage["prompt_tokens_details"]["cached_tokens"]
            load[replica] += usage["total_tokens"] - cached
            if pages is None:
                assert cached == 0
            else:
                hits.append(cached >= pages * PAGE_TOKENS > 0)
            pages = usage["prompt_tokens"] // PAGE_TOKENS
    return max(load.values()) / (load.total() / len(NAMES)), sum(hits) / len(hits)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("at_once", "turns", "rounds"), [(24, 3, 1), long(24, 6, 10), long(1, 6, 10)]
)
def test_conversations_are_spread_and_keep_their_caches(replicas, tmp_path, at_once, turns, rounds):
    for _ in range(rounds):
        with balance(replicas, tmp_path, conversations=True) as balancer:
            load, hits = measure_conversations([balancer], at_once, turns)
        print(f"{load:.2f} times the mean load; {hits:.0%} of later turns hit")
        assert load <= 1.5 and hits >= 0.9


@pytest.mark.full
def test_two_balancers_that_take_turns_keep_most_caches(replicas, tmp_path):
    rates = []
    for _ in range(10):
        with (
            balance(replicas, tmp_path, conversations=True) as one,
            balance(replicas, tmp_path, conversations=True) as other,
        ):
            load, hits = measure_conversations([one, other], CONVERSATIONS, 6)
        print(f"{load:.2f} times the mean load; {hits:.0%} of later turns hit")
        assert load <= 1.5
        rates.append(hits)
    assert sum(rates) / len(rates) > 0.5  # by chance, a third would


def ask(balancer, tenant, conversation, request_id, **fields):
    headers = bearer(tenant) | {"session-id": conversation, "x-request-id": request_id}
    body = {"prompt": "A", "max_tokens": 4, "ignore_eos": True} | fields
    return balancer.request("POST", "/v1/completions", headers, json.dumps(body))


def cluster_usage(balancer, tenant):
    reply = balancer.request("GET", "/v1/usage", bearer(tenant))
    return reply.json()["data"][0] if reply.status == 200 and reply.json()["data"] else {}


@pytest.mark.parametrize("tenant", ["small", long("large")])
def test_a_budget_is_overdrawn_by_little(replicas, tmp_path, tenant):
    wait_until(lambda: time.time() % 86400 < 86400 - 120, "midnight, which renews a budget")
    budget, cost, pause_seconds = BUDGETS[tenant], 25, 0.3

    def spend(conversation):
        """Gives each reply's replica and time. All have one id, which must not merge their rows."""
        replies = []
        while True:
            reply = ask(balancer, tenant, conversation, "spending", prompt=[7] * (cost - 4))
            if reply.status != 200:
                assert reply.json()["error"]["code"] == "insufficient_quota"
                return replies
            assert reply.json()["usage"]["total_tokens"] == cost
            replies.append((reply.replica, time.monotonic()))
            time.sleep(pause_seconds)

    with balance(replicas, tmp_path, conversations=True) as balancer:
        start = time.monotonic()
        with ThreadPoolExecutor(CONVERSATIONS) as pool:
            each = pool.map(spend, [secrets.token_hex() for _ in range(CONVERSATIONS)])
            used, times = zip(*(reply for replies in each for reply in replies), strict=True)
        spent = cost * len(times)
        wait_until(lambda: cluster_usage(balancer, tenant).get("charged_tokens") == spent, "usage")
    assert set(used) == set(NAMES)
    assert spent >= budget
    rate = budget / (sorted(times)[budget // cost - 1] - start)
    allowed = CONVERSATIONS * cost + 2 * rate
    print(f"{spent - budget} over {budget}, at {rate:.0f} tokens a second; {allowed:.0f} allowed")
    # The pauses keep the allowance below what replicas that shared nothing would overdraw.
    assert spent - budget <= allowed < 2 * budget


def kill_at_random(victims, rounds, acknowledged):
    """Each round kills every victim once, with up to two of them dead together."""

    def let_requests_pass():
        wanted = len(acknowledged) + random.randrange(1, 30)
        wait_until(lambda: len(acknowledged) >= wanted, "more replies")

    for _ in range(rounds):
        order = random.sample(victims, len(victims))
        while order:
            dead = [order.pop() for _ in range(min(random.randint(1, 2), len(order)))]
            for victim in dead:
                let_requests_pass()
                victim.kill()
            for victim in dead:
                let_requests_pass()
                victim.start()


@pytest.mark.parametrize("rounds", [1, long(15)])
def test_kills_leave_each_acknowledged_request_in_the_usage_once(
    replicas, database, tmp_path, rounds
):
    acknowledged, cut, is_over = {}, [], threading.Event()

    def keep_asking(conversation):
        while not is_over.is_set():
            request_id, tokens = secrets.token_hex(), random.randint(1, 4)
            fields = {"max_tokens": tokens, "stream": random.random() < 0.5}
            try:
                reply = ask(balancer, "team", conversation, request_id, **fields)
            except (http.client.HTTPException, ConnectionError):
                reply = None
            end = b"data: [DONE]" if fields["stream"] else b"}"
            if reply and reply.status == 200 and reply.body.rstrip().endswith(end):
                acknowledged[request_id] = tokens
            else:
                cut.append(request_id)
            is_over.wait(random.uniform(0, 0.2))

    # With frequent checks, a replica that is back is used before the next ones are killed.
    with balance(replicas, tmp_path, conversations=True, check_interval="100ms") as balancer:
        with ThreadPoolExecutor(CONVERSATIONS) as pool:
            clients = [pool.submit(keep_asking, secrets.token_hex()) for _ in range(CONVERSATIONS)]
            try:
                kill_at_random([*replicas, database.server], rounds, acknowledged)
            finally:
                is_over.set()
        for client in clients:
            client.result()

        def all_rows():
            rows = database.rows("SELECT request_id, completion_tokens FROM ternd_requests")
            is_whole = acknowledged.keys() <= dict(rows).keys()
            return (
                is_whole and cluster_usage(balancer, "team").get("requests") == len(rows) and rows
            )

        rows = wait_until(all_rows, "every acknowledged request, in the table and in /v1/usage")
    recorded = {request_id: int(tokens) for request_id, tokens in rows}
    print(f"{4 * rounds} kills: {len(acknowledged)} acknowledged, {len(cut)} cut, {len(rows)} rows")
    assert len(recorded) == len(rows)
    assert recorded.items() >= acknowledged.items()
    assert recorded.keys() <= acknowledged.keys() | set(cut)
