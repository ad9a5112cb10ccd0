"""The package under real systemd, from the first release's to a purge: the stage `systemd`.

The tests share one virtual machine and run in order. Each leaves the service running, whether it
passes or not, so that one boot reports every fault.
"""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from commands import succeed
from virtual_machine import Machine

pytestmark = pytest.mark.full

SETTINGS = "/etc/ternd/ternd.yaml"
OVERRIDE = "/etc/systemd/system/ternd.service.d/test.conf"
MODEL = {"name": "tiny", "path": "/srv/ternd/models/tiny.gguf"}
ERROR, WARNING, INFO = "3", "4", "6"
AS_NOBODY = "HOME=/nonexistent setpriv --reuid=nobody --regid=nogroup --clear-groups"
MIB = 1 << 20


class Service:
    """The unit in the machine. Each tenant's key is made by the ternd that is installed then."""

    def __init__(self, machine):
        self.run, self.attempt = machine.run, machine.attempt
        self.keys = {}

    def install(self, package):
        confold = "-o Dpkg::Options::=--force-confold"  # the answer that dpkg offers by default
        self.run(f"DEBIAN_FRONTEND=noninteractive apt-get install -y {confold} /root/{package}")

    def write(self, path, text):
        self.run(f"install -D -m 644 <(printf %s {shlex.quote(text)}) {path}")

    def configure(self, *names, **more):
        for name in set(names) - self.keys.keys():
            self.keys[name] = json.loads(self.run(f"ternd keygen --json {name}"))
        tenants = [
            {"name": name, "keys": [self.keys[name]["hash"]], "admin": True} for name in names
        ]
        self.write(SETTINGS, json.dumps({"model": MODEL, "tenants": tenants} | more, indent=1))

    def restart(self, *lines):
        """With these lines added to the unit."""
        self.write(OVERRIDE, "\n".join(["[Service]", *lines, ""]))
        self.run("systemctl daemon-reload; systemctl reset-failed; systemctl restart ternd")

    def show(self, name):
        return self.run(f"systemctl show ternd --value --property {name}")

    def call(self, tenant, arguments):
        key = f"'Authorization: Bearer {self.keys[tenant]['key']}'"
        return self.run(f"curl -sS -H {key} 127.0.0.1:8080{arguments}")

    def ask(self, tenant, **fields):
        """The name of the model that answers, or else the error's code."""
        body = shlex.quote(json.dumps({"prompt": "a", "max_tokens": 2} | fields))
        reply = json.loads(self.call(tenant, f"/v1/completions -d {body}"))
        return reply.get("model") or reply["error"]["code"]

    def requests(self, flags=""):
        rows = json.loads(self.run(f"ternd usage --json {flags}"))["data"]
        return {row["tenant"]: row["requests"] for row in rows}

    def journal(self):
        """The priority and the text of each line since the last call, systemd's own included."""
        text = self.run(
            "journalctl --sync; journalctl --unit ternd --cursor-file /run/cursor --all --quiet "
            "--output json --output-fields PRIORITY,MESSAGE"
        )
        return [(each["PRIORITY"], each["MESSAGE"]) for each in map(json.loads, text.splitlines())]

    def await_replacement(self, pid):
        self.run(
            f"timeout 600 tail --pid {pid} -f /dev/null; timeout 600 sh -c 'until "
            f'[ "$(systemctl show ternd --value -p MainPID)" != {pid} ] && '
            "systemctl --quiet is-active ternd; do sleep 2; done'"
        )


def priorities(journal, text):
    return {priority for priority, message in journal if text in message}


@pytest.fixture(scope="module")
def machine(tmp_path_factory, tiny_model):
    if "SYSTEMD_MACHINE" not in os.environ:
        pytest.skip("the virtual machine is made and named by `tests/run.sh systemd`")
    system = Path(os.environ["SYSTEMD_MACHINE"])
    files = {"old.deb": system / "old.deb", "new.deb": system / "new.deb", "tiny.gguf": tiny_model}
    with Machine(system, files, tmp_path_factory.mktemp("machine")) as booted:
        yield Service(booted)


@pytest.fixture
def service(machine):
    """Afterwards it has its usual settings again. If it is not running, the journal says why."""
    machine.journal()
    yield machine
    print(*machine.journal(), sep="\n")  # shown if the test fails
    machine.configure("ann")
    machine.run("systemctl reload ternd || systemctl restart ternd")


def test_the_first_release_installs_and_serves(machine):
    machine.install("old.deb")
    assert machine.show("ActiveState") == "inactive"
    machine.run(f"install -D -m 644 /root/tiny.gguf {MODEL['path']}")
    machine.configure("ann")
    machine.run("systemctl enable --now ternd")
    assert [machine.ask("ann"), machine.ask("ann")] == ["tiny"] * 2
    machine.write("/var/cache/ternd/download", "kept")


def test_an_upgrade_restarts_it_with_its_settings_keys_ledger_and_downloads(service):
    settings, pid = service.run(f"cat {SETTINGS}"), service.show("MainPID")
    service.install("new.deb")
    service.await_replacement(pid)
    running = service.run(f"/proc/{service.show('MainPID')}/exe --version")
    assert running.split(",")[0] == succeed("--version").split(",")[0]
    assert (service.run(f"cat {SETTINGS}"), service.show("UnitFileState")) == (settings, "enabled")
    assert service.ask("ann") == "tiny"
    assert service.requests("--state-dir /var/lib/ternd") == {"ann": 3}
    assert service.run("cat /var/cache/ternd/download") == "kept"


def test_commands_find_its_ledger_and_tell_other_users_to_be_root(machine):
    assert machine.requests() == machine.requests(f"--config {SETTINGS}") == {"ann": 3}
    for command in ("usage", "cache", "reload"):
        status, output = machine.attempt(f"{AS_NOBODY} ternd {command}")
        assert status == 1 and re.search(r"\broot\b", output), output
    assert "the model fits" in machine.run(f"ternd check-config --config {SETTINGS}")
    assert machine.run("find /var/lib/ternd/ /var/cache/ternd/ -user root ! -name download") == ""


def test_a_reload_returns_once_the_new_settings_hold(service):
    pid = service.show("MainPID")
    service.configure("bob", model=MODEL | {"name": "renamed"})
    service.run("systemctl reload ternd")
    assert [service.ask("bob"), service.ask("ann")] == ["renamed", "invalid_api_key"]
    assert (service.show("MainPID"), service.show("SubState")) == (pid, "running")


def test_a_refused_reload_fails_and_says_why(service):
    pid = service.show("MainPID")
    service.configure("bob", tenant=[])
    assert service.attempt("systemctl reload ternd")[0] == 1
    cause = f"the old settings stay: {SETTINGS}:"
    assert cause in service.show("StatusText")
    assert priorities(service.journal(), cause) == {ERROR}
    assert (service.show("MainPID"), service.show("SubState")) == (pid, "running")
    assert service.ask("ann") == "tiny"


def test_the_journal_has_priorities_that_no_client_can_choose_and_no_second_timestamp(service):
    service.call("ann", "/%0A%3C0%3Eforged -H 'X-Request-Id: <0>forged'")
    service.configure("ann", server={"drain_timeout": 7})
    assert service.attempt("systemctl reload ternd")[0] == 1
    journal = service.journal()
    assert priorities(journal, "forged") == {INFO}
    assert (WARNING, "only a restart changes server.drain_timeout") in journal
    assert (INFO, "reloaded: 1 tenant with 1 key") in journal
    assert [message for _, message in journal if re.search(r"\d\d:\d\d:\d\d", message)] == []


def test_it_comes_back_after_a_kill_and_has_lost_no_usage(service):
    before = service.requests()["ann"]
    assert service.ask("ann") == "tiny"
    pid = service.show("MainPID")
    service.run(f"kill -KILL {pid}")
    service.await_replacement(pid)
    assert service.ask("ann") == "tiny"
    assert service.requests()["ann"] == before + 2


def test_the_watchdog_replaces_a_server_whose_network_thread_hangs(service):
    assert service.show("WatchdogUSec") == "3min"
    service.configure("ann", server={"stuck_timeout": 10})
    service.restart("WatchdogSec=30")
    try:
        pid, fed_at = service.show("MainPID"), service.show("WatchdogTimestampMonotonic")
        service.run("sleep 35")
        assert service.show("MainPID") == pid
        assert service.show("WatchdogTimestampMonotonic") != fed_at
        # The network thread is the one in epoll_wait (232). A debugger's attach (ptrace is 101,
        # PTRACE_ATTACH 16) stops it alone. The tracer must then reap it (__WALL), or it lingers.
        thread = service.run(f"grep -l '^232 ' /proc/{pid}/task/*/syscall").split("/")[4]
        tracer = f"syscall(101, 16, {thread}, 0, 0) and die; 1 while waitpid(-1, 1 << 30) > 0"
        service.run(f"timeout 600 perl -e '{tracer}'")
        service.await_replacement(pid)
        journal = service.journal()
        assert priorities(journal, "the network thread has made no progress") == {ERROR}
        assert priorities(journal, "Watchdog timeout")
        assert service.ask("ann") == "tiny"
    finally:
        service.configure("ann")
        service.restart()


def test_the_cache_is_sized_within_memory_max(service):
    def planned_bytes():
        text = service.call("ann", "/metrics | grep memory_bytes")
        return float(re.search(r"(?m)^ternd_model_memory_bytes\S* (\S+)", text)[1])

    assert planned_bytes() > 700 * MIB
    service.restart("MemoryMax=700M")
    assert planned_bytes() < 700 * MIB
    assert service.ask("ann", prompt=[7] * 200) == "tiny"
    assert "oom_kill 0" in service.run(
        "cat /sys/fs/cgroup/system.slice/ternd.service/memory.events"
    )

    service.configure("ann", cache={"memory": "800MiB"})
    assert service.attempt("systemctl reload ternd")[0] == 1
    assert "could not be loaded" in service.show("StatusText")


def test_a_purge_stops_it_and_keeps_only_the_ledger_and_the_models(machine):
    pid = machine.show("MainPID")
    machine.journal()
    machine.run("dpkg --purge ternd")
    print(*(journal := machine.journal()), sep="\n")
    assert priorities(journal, "Deactivated successfully")
    gone = [f"/proc/{pid}", "/usr/bin/ternd", "/etc/ternd", "/run/ternd", "/var/cache/ternd"]
    gone += ["/var/cache/private/ternd", "/etc/systemd/system/*.wants/ternd.service"]
    kept = ["/srv/ternd/models/tiny.gguf", "/var/lib/ternd/usage.db"]
    assert machine.attempt(f"ls -d {' '.join(gone + kept)} 2>/dev/null")[1].split() == kept
