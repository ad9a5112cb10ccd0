"""Which replica deploy/haproxy/conversations.cfg chooses, with stubs for replicas."""

import contextlib
import gzip
import json
import secrets
from collections import Counter

import pytest
from balancer import NAMES, balance
from harness import wait_until
from stub_replica import StubReplica

CHAT = "/v1/chat/completions"
KEY = {"x-api-key": "ternd-0123abcd-secret"}
BEYOND_BUFFER = "x" * 1_100_000
# To a reader that does not follow the JSON, these would look like the start of a conversation.
DECOY = '\\"}], "messages": [{"role": "user", "content": "no"}], "prompt_cache_key": "no" \\'
TOOLS = [{"examples": [{"role": "user", "content": "no"}], "prompt_cache_key": "no", "input": "no"}]


@pytest.fixture
def stubs():
    with StubReplica() as first, StubReplica() as second, StubReplica() as third:
        yield [first, second, third]


@pytest.fixture
def balancer(stubs, tmp_path):
    with balance(stubs, tmp_path, conversations=True, check_interval="1h") as started:
        yield started


def names(count):
    """They differ in each run, so that no test passes by a lucky hash."""
    return [secrets.token_hex(4) for _ in range(count)]


def user(content, **more):
    return {"role": "user", "content": content} | more


def text(words, **more):
    return {"type": "text", "text": words} | more


def picture(name):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{name}"}}


def place(balancer, name, headers=KEY):
    return balancer.post(CHAT, headers | {"session-id": name}).replica


LATER = [{"role": "assistant", "content": "Yes."}, user("And then?")]
SYSTEM = {"role": "system", "content": DECOY * 2000}
MARK = {"cache_control": {"type": "ephemeral"}}

# Each has a path, and gives two turns' fields for a conversation's name.
FORMS = {
    "chat": (CHAT, lambda n: [{"messages": [user(n)]}, {"messages": [user(n), *LATER]}]),
    "after a system prompt and tools": (
        "/llm/chat/completions/",
        lambda n: [
            {"tools": TOOLS, "n": 1, "prompt": None, "messages": [SYSTEM, user(n)]},
            {"messages": [{"content": n, "role": "user"}, *LATER], "prompt_cache_key": None},
        ],
    ),
    "a string that becomes a marked part": (
        "/v1/messages?beta=true",
        lambda n: [
            {"system": [text(secrets.token_hex())], "messages": [user([text(n, **MARK)])]},
            {"messages": [user(n), *LATER], "system": [text(secrets.token_hex())]},
        ],
    ),
    "parts that differ late": (
        CHAT,
        lambda n: [
            {"messages": [user([text("Same. " * 20_000), picture(n)]), *later]}
            for later in ([], LATER)
        ],
    ),
    "responses": (
        "/v1/responses",
        lambda n: [
            {"instructions": DECOY, "input": n},
            {"input": [{"type": "message"} | user([{"type": "input_text", "text": n}]), *LATER]},
        ],
    ),
    "ollama": (
        "/api/chat",
        lambda n: [{"messages": [user("What is it?", images=[n]), *end]} for end in ([], LATER)],
    ),
    "a raw prompt": (
        "/completion",
        lambda n: [{"prompt": n * 600}, {"prompt": n * 600 + BEYOND_BUFFER}],
    ),
    "prompt_cache_key": (
        CHAT,
        lambda n: [{"messages": [user(m)], "prompt_cache_key": n} for m in ("Same", "Compacted")],
    ),
    "outgrowing the buffer": (
        CHAT,
        lambda n: [
            {"messages": [user(n), *later], "prompt_cache_key": f"key-{n}"}
            for later in ([], [user(BEYOND_BUFFER)])
        ],
    ),
    "a first message beyond the buffer": (
        CHAT,
        lambda n: [{"messages": [user([picture(n + BEYOND_BUFFER)]), *end]} for end in ([], LATER)],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_conversations_are_told_apart_by_their_bodies(balancer, form):
    path, turns_of = FORMS[form]
    turns = [turns_of(name) for name in names(9)]
    homes = [balancer.post(path, KEY, **first).replica for first, _ in turns]
    assert set(homes) == set(NAMES)
    assert [balancer.post(path, KEY, **second).replica for _, second in turns[::-1]] == homes[::-1]


def test_how_a_body_is_written_and_sent_changes_nothing(balancer):
    for name in names(9):
        fields = {"messages": [SYSTEM | {"content": DECOY * 20}, user([text(name)])]}
        body = b"\xef\xbb\xbf" + json.dumps(fields, indent=1, separators=(" , ", " : ")).encode()
        chunks = (body[start : start + 100] for start in range(0, len(body), 100))
        home = balancer.post(CHAT, KEY, **fields).replica
        assert balancer.request("POST", CHAT, KEY, chunks).replica == home


@pytest.mark.parametrize("header", ["X-Claude-Code-Session-Id", "session-id", "x-session-affinity"])
def test_a_header_outranks_the_body(balancer, header):
    homes = set()
    for name in names(9):
        headers = KEY | {header: name}
        home = balancer.post(CHAT, headers, messages=[user("A")], prompt_cache_key="same").replica
        packed = headers | {"Content-Encoding": "gzip"}
        assert balancer.request("POST", CHAT, packed, gzip.compress(b"{}")).replica == home
        homes.add(home)
    assert homes == set(NAMES)


def test_what_names_no_conversation_goes_to_the_tenants_replica(balancer):
    home = balancer.request("GET", "/v1/models", KEY).replica
    for name in names(4):
        packed = gzip.compress(json.dumps({"messages": [user(name)]}).encode())
        headers = KEY | {"Content-Encoding": "gzip"}
        assert balancer.request("POST", CHAT, headers, packed).replica == home
        late = [SYSTEM | {"content": BEYOND_BUFFER}, user(name)]
        assert balancer.post(CHAT, KEY, messages=late).replica == home
    broken = [b"", b"[1]", b'{"messages": [{"role', b'{"messages": 1, "input": [,', b"\0{\xff"]
    for body in [*broken, b'{"messages": ' + b"[" * 500_000]:
        for path in (CHAT, "/v1/responses"):
            assert balancer.request("POST", path, KEY, body).replica == home


def test_embeddings_use_every_replica(balancer):
    assert {balancer.post("/v1/embeddings", KEY, input="A").replica for _ in NAMES} == set(NAMES)


def test_the_bound_holds_after_every_new_conversation_whatever_was_refused(balancer):
    for name in names(60):
        refused = {"x-api-key": "wrong", "x-status": "401", "session-id": name}
        assert balancer.request("POST", CHAT, refused, b"{}").status == 401
    homes = Counter()
    for count, name in enumerate(names(60), 1):
        homes[place(balancer, name)] += 1
        assert max(homes.values()) < 1.25 * count / len(NAMES) + 1


def test_balancers_that_see_the_same_conversations_agree_whichever_key(balancer, stubs, tmp_path):
    conversations = names(12)
    homes = [place(balancer, name) for name in conversations]
    other_key = {"Authorization": "Bearer ternd-0123abcd-another"}
    with balance(stubs, tmp_path, conversations=True) as other:
        assert [place(other, name, other_key) for name in conversations] == homes


@pytest.mark.parametrize("key", ["ternd-4567cdef-secret", "ternd-0123abcd-imitated"])
def test_where_a_conversation_is_does_not_show_to_one_who_guesses_its_name(balancer, key):
    conversations = names(12)
    for name in conversations:
        balancer.post(f"{CHAT}?replica=first", KEY | {"session-id": name})
    guessed = {place(balancer, name, {"x-api-key": key}) for name in conversations}
    assert guessed == set(NAMES) - {"first"}
    assert {place(balancer, name) for name in conversations} == {"first"}


@contextlib.contextmanager
def holding(balancer, count, path, name):
    """Gives the replicas of that many requests, which stay open."""
    headers = KEY | {"x-hold": "1", "session-id": name}
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(balancer.stream(path, headers)) for _ in range(count)]
        yield [response.headers["x-ternd-replica"] for response in held]


def test_a_batch_under_one_name_spills_over_and_the_name_keeps_its_replica(balancer, stubs):
    [name] = names(1)
    home = place(balancer, name)
    with holding(balancer, 24, CHAT, name) as replicas:
        assert replicas[:4] == [home] * 4
        assert max(Counter(replicas).values()) <= 1.25 * 24 / len(NAMES)
    wait_until(lambda: sum(len(stub.left) for stub in stubs) == 24, "their ends")
    assert place(balancer, name) == home


def test_a_busy_replica_keeps_its_conversations_but_gets_no_new_one(balancer):
    for name in names(8):
        balancer.post(f"{CHAT}?replica=first", KEY | {"session-id": name})
    for other in names(32):
        balancer.post(
            f"{CHAT}?replica={NAMES[1 + int(other, 16) % 2]}", KEY | {"session-id": other}
        )
    with holding(balancer, 6, "/tokenize?replica=first", "none"):
        assert place(balancer, name) == "first"
        assert "first" not in {place(balancer, new) for new in names(12)}


def test_only_the_latest_conversations_are_remembered(stubs, tmp_path):
    def pin(conversations):
        for name in conversations:
            balancer.post(f"{CHAT}?replica=first", KEY | {"session-id": name})

    kept = {"TERND_CONVERSATIONS_KEPT": "4"}
    with balance(stubs, tmp_path, conversations=True, env=kept) as balancer:
        pin(["old", *names(4)])
        assert place(balancer, "old") == "first"
        pin(names(8))
        assert place(balancer, "old") != "first"


def test_a_conversation_stays_where_a_retry_took_it(balancer, stubs):
    conversations = names(9)
    before = [place(balancer, name) for name in conversations]
    stubs[0].status = 503
    during = [place(balancer, name) for name in conversations]
    assert "first" in before and "first" not in during
    assert all(old in (new, "first") for old, new in zip(before, during, strict=True))
    stubs[0].status = 200
    assert [place(balancer, name) for name in conversations] == during


def test_a_request_that_may_have_been_recorded_is_not_sent_again(stubs, balancer):
    place(balancer, "started")
    stubs[0].status = None
    assert balancer.request("POST", f"{CHAT}?replica=first", KEY, b"{}").status == 502
    assert sum(stub.posts for stub in stubs) == 2
