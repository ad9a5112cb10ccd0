"""The soak's short form."""

from soak import soak
from soak_clients import BEHAVIOURS


def test_a_short_soak_finds_no_fault(ternd, make_tiny_model, tmp_path):
    # Under ThreadSanitizer, recurrent layers are so slow that the clients would wait for minutes.
    architecture = "llama" if b"__tsan_init" in ternd.read_bytes() else "qwen35"
    findings = soak(tmp_path, make_tiny_model(architecture, "q8_0"), seconds=2)
    assert findings.faults == []
    for what in [
        "answers",
        "reloads",
        "greedy replies",
        "unloaded main",
        "unloaded idles",
        "loaded large-1",
        "loaded large-2",
        *(behaviour.__name__ for behaviour in BEHAVIOURS),
    ]:
        assert findings.counts[what] > 0, what
