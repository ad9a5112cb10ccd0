"""A client that leaves cancels its own work, in whichever phase, and nobody else's."""

import pytest
from harness import wait_until
from raw_http import CONTEXT, ENDLESS, send, wait_for_sequences

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def server(start_module_server, tiny_model):
    return start_module_server("-m", tiny_model, "-c", CONTEXT, "-np", 1, "-t", 1)


class Growth:
    """How far a metric has moved since construction."""

    def __init__(self, server, name):
        self.server, self.name, self.start = server, name, server.metric(name)

    def value(self):
        return self.server.metric(self.name) - self.start

    def wait_for(self, amount):
        wait_until(lambda: self.value() >= amount, f"{self.name} to grow by {amount}")


@pytest.fixture(autouse=True)
def nothing_finishes_and_nothing_is_left(server):
    finished = Growth(server, "vllm:request_success_total")
    yield
    wait_for_sequences(server, 0, 0)
    assert server.metric("ternd_cache_pages", "in_use") == 0
    assert finished.value() == 0


@both_ways
def test_while_generating(server, stream):
    cancelled = Growth(server, "ternd_cancellations_total")
    generated = Growth(server, "vllm:generation_tokens_total")
    with send(server, stream=stream, n=2, **ENDLESS):
        generated.wait_for(3)
    cancelled.wait_for(2)
    server.wait_for_log("outcome=cancelled choices=2")


@both_ways
def test_in_prefill(server, stream):
    cancelled = Growth(server, "ternd_cancellations_total")
    computed = Growth(server, "ternd_computed_tokens_total")
    with send(server, stream=stream, prompt=[1] * (CONTEXT - 1), cache_prompt=False):
        computed.wait_for(1)
        assert server.request("GET", "/health")[0] == 200
    cancelled.wait_for(1)
    assert computed.value() < CONTEXT / 2


@both_ways
def test_while_queued(server, stream):
    cancelled = Growth(server, "ternd_cancellations_total")
    with send(server, **ENDLESS):
        wait_for_sequences(server, 1, 0)
        with send(server, stream=stream, **ENDLESS):
            wait_for_sequences(server, 1, 1)
        cancelled.wait_for(1)
        wait_for_sequences(server, 1, 0)
        Growth(server, "vllm:generation_tokens_total").wait_for(3)
        assert cancelled.value() == 1
