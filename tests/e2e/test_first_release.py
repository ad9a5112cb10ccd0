"""The settings, the ledger and the metrics' names of the first release still work."""

import contextlib
import json
import re
import shutil
import sqlite3

from commands import succeed
from harness import REPOSITORY

FIXTURES = REPOSITORY / "tests/fixtures"


def test_its_settings_and_ledger_are_served_under_its_metrics_names(
    start_server, tiny_model, tmp_path
):
    shutil.copy(FIXTURES / "released/ternd.yaml", tmp_path)
    shutil.copy(tiny_model, tmp_path / "model.gguf")
    (tmp_path / "chat.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    (tmp_path / "state").mkdir()
    with contextlib.closing(sqlite3.connect(tmp_path / "state/usage.db")) as ledger:
        ledger.executescript((FIXTURES / "ledger/version-1.sql").read_text())
        old_rows = ledger.execute("SELECT * FROM requests").fetchall()

    server = start_server("--config", tmp_path / "ternd.yaml", key="key-a")
    messages = [{"role": "user", "content": "a"}]
    reply = server.post("/v1/chat/completions", model="any", messages=messages, max_tokens=2)
    assert reply["model"] == "first"
    assert server.request("GET", "/v1/models", headers={})[0] == 401

    text = server.request("GET", "/metrics")[1]
    for name in (FIXTURES / "released/metrics.txt").read_text().splitlines()[1:]:
        assert re.search(rf'^{name}(_count)?{{.*model_name="first"', text, re.MULTILINE), name

    with contextlib.closing(sqlite3.connect(tmp_path / "state/usage.db")) as ledger:
        *kept, new = ledger.execute("SELECT * FROM requests ORDER BY id").fetchall()
    assert [row[: len(old_rows[0])] for row in kept] == old_rows
    assert (new[3], new[6]) == ("a", "first")
    report = json.loads(succeed("check-config", "--config", tmp_path / "ternd.yaml", "--json"))
    assert report["model"]["context"] == 512
