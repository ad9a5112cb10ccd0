"""Commands find the installed service's files, which are made up in a mount namespace."""

import contextlib
import json
import os
import sqlite3
import subprocess

import pytest
from harness import PATIENCE_SECONDS, PROGRAM, REPOSITORY

IN_NAMESPACE = [
    "unshare",
    *(["--map-root-user"] if os.geteuid() else []),  # which a chroot would refuse
    *("--mount", "--propagation", "private", "sh", "-ec"),
    'for at in /var/lib /var/cache /etc; do mount --bind "$0$at" $at; done; exec "$@"',
]
SETTINGS = "/etc/ternd/ternd.yaml"


@pytest.fixture
def ternd(tmp_path):
    """Runs a command on a machine whose service has run, and gives all that it prints."""
    for folder in ("var/lib/ternd", "var/cache/ternd/pages", "etc/ternd", "home"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / SETTINGS[1:]).write_text("server: {port: 9000}")
    if subprocess.run([*IN_NAMESPACE, tmp_path, "true"], capture_output=True).returncode != 0:
        pytest.skip("no mount namespace can be made here")

    def run(*arguments, **variables):
        env = {"PATH": os.defpath, "HOME": str(tmp_path / "home"), "TERND_ENGINE_DEVICE": "cpu"}
        return subprocess.run(
            [*IN_NAMESPACE, tmp_path, PROGRAM, *arguments],
            env=env | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_SECONDS,
        ).stdout

    return run


def write_ledger(folder, tenant):
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(folder / "usage.db")) as ledger:
        ledger.executescript((REPOSITORY / "tests/fixtures/ledger/version-1.sql").read_text())
        ledger.execute("UPDATE requests SET tenant = ?", [tenant])
        ledger.commit()


def test_usage_reads_the_services_ledger_unless_the_user_has_or_names_another(ternd, tmp_path):
    write_ledger(tmp_path / "var/lib/ternd", "served")
    assert "served" in ternd("usage")
    assert "no ledger at /absent" in ternd("usage", "--state-dir", "/absent")
    assert "no ledger at /absent" in ternd("usage", STATE_DIRECTORY="/absent")
    (tmp_path / "mine.yaml").write_text("{}")
    assert f"no ledger at {tmp_path}/home" in ternd("usage", "--config", tmp_path / "mine.yaml")

    write_ledger(tmp_path / "home/.local/state/ternd", "personal")
    assert "personal" in (text := ternd("usage")) and f"--config {SETTINGS}" in text
    assert "served" in ternd("usage", "--config", SETTINGS)
    assert "served" in ternd("usage", TERND_CONFIG=SETTINGS)


def test_usage_follows_the_services_settings(ternd, tmp_path):
    write_ledger(tmp_path / "var/lib/ternd/moved", "served")
    (tmp_path / SETTINGS[1:]).write_text("server: {state_dir: /var/lib/ternd/moved}")
    assert "served" in ternd("usage")


def test_cache_finds_the_services_disk_tier(ternd, tmp_path):
    assert json.loads(ternd("cache", "--json"))["folder"] == "/var/cache/ternd/pages"
    (tmp_path / "home/.cache/ternd/pages").mkdir(parents=True)
    assert f"nothing in {tmp_path}/home/.cache/ternd/pages" in ternd("cache")


def test_check_config_checks_the_services_ledger_only_with_its_settings(ternd, tmp_path):
    (tmp_path / "var/lib/ternd/usage.db").write_text("text " * 100)
    assert "/var/lib/ternd/usage.db" in ternd("check-config", "--config", SETTINGS)
    assert "/var/lib/ternd" not in ternd("check-config")
