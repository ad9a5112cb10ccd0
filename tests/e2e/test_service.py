"""Life as a service: the drain, what systemd is told, and the units."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest
from commands import command_line
from harness import PATIENCE_SECONDS, REPOSITORY, clean_environment
from raw_http import CONTEXT, ENDLESS, post, read_response, send, wait_for_sequences
from tenants import write_tenants

BRIEF = {"prompt": "Hi", "max_tokens": 8, "temperature": 0}


@pytest.fixture
def start_one_slot(start_server, tiny_model):
    def start(*flags):
        return start_server("-m", tiny_model, "-c", CONTEXT, "-np", 1, "-t", 1, *flags)

    return start


def begin_drain(server, how=signal.SIGTERM):
    server.process.send_signal(how)
    server.wait_for_log("stopping")


def test_a_drain_refuses_what_is_new_and_finishes_what_was_admitted(start_one_slot):
    server = start_one_slot("--drain-timeout", 3600)
    expected = server.post("/v1/completions", **BRIEF)["choices"]
    body = json.dumps(BRIEF).encode()
    request = post(b"/v1/completions", body, headers=b"Expect: 100-continue\r\n")
    with server.connect() as idle, server.connect() as kept, server.connect() as half_sent:
        with send(server, stream=True, **ENDLESS):
            wait_for_sequences(server, 1, 0)
            queued = send(server, **BRIEF)
            wait_for_sequences(server, 1, 1)
            half_sent.sendall(request.removesuffix(body))
            assert b"100 Continue" in half_sent.recv(100)
            begin_drain(server)

            kept.sendall(post(b"/v1/completions", body))
            response, text = read_response(kept)
            assert (response.status, response.getheader("Connection")) == (503, "close")
            assert response.getheader("Retry-After") and b"shutting_down" in text
            status, health = server.request("GET", "/health")
            assert (status, health["error"]["code"]) == (503, "shutting_down")
            wait_for_sequences(server, 1, 1)  # /metrics still answers

        half_sent.sendall(body)
        with queued:
            for connection in (queued, half_sent):
                response, text = read_response(connection)
                assert (json.loads(text)["choices"], response.will_close) == (expected, True)
        assert server.process.wait(PATIENCE_SECONDS) == 0
        assert idle.recv(1) == b""


def test_at_the_deadline_requests_get_an_error_and_are_charged(start_one_slot, ternd):
    server = start_one_slot("--drain-timeout", 0.1)
    with send(server, stream=True, **ENDLESS) as streamed, send(server, **ENDLESS) as whole:
        wait_for_sequences(server, 1, 1)
        begin_drain(server)
        last_event = read_response(streamed)[1].rpartition(b"data: ")[2]
        assert json.loads(last_event)["error"]["code"] == "shutting_down"
        assert read_response(whole)[0].status == 503
        assert server.process.wait(PATIENCE_SECONDS) == 0
    usage = subprocess.check_output([ternd, "usage", "--json", "--state-dir", server.state_dir])
    assert json.loads(usage)["data"][0]["requests"] == 2


def test_a_second_signal_ends_the_drain_at_once(start_one_slot):
    server = start_one_slot("--drain-timeout", 3600)
    with send(server, **ENDLESS):
        wait_for_sequences(server, 1, 0)
        begin_drain(server, signal.SIGINT)
        assert server.process.poll() is None
        assert server.stop() == 0


def test_systemd_hears_of_each_stage(start_server, tiny_model, tmp_path):
    config = write_tenants(tmp_path / "ternd.yaml", team={})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(PATIENCE_SECONDS)

        def next_with(name):
            while True:
                message = dict(
                    line.split("=", 1) for line in systemd.recv(4096).decode().split("\n")
                )
                if name in message:
                    return message

        env = {"NOTIFY_SOCKET": systemd.getsockname(), "WATCHDOG_USEC": "800000"}
        server = start_server("-m", tiny_model, "-a", "tiny", "-t", 1, *config, env=env)
        assert next_with("EXTEND_TIMEOUT_USEC")["STATUS"].startswith("loading: ")
        assert next_with("READY")["STATUS"] == f"serving tiny on {server.url}"
        assert next_with("WATCHDOG") == next_with("WATCHDOG") == {"WATCHDOG": "1"}
        for is_broken in (False, True):
            if is_broken:
                config[1].write_text("tenants: 5")
            server.process.send_signal(signal.SIGHUP)
            assert int(next_with("RELOADING")["MONOTONIC_USEC"]) > 0
            status = next_with("READY")["STATUS"]
            assert ("reload failed: the old settings stay: " in status) == is_broken
        server.process.terminate()
        assert int(next_with("STOPPING")["EXTEND_TIMEOUT_USEC"]) > 60e6
        assert server.process.wait(PATIENCE_SECONDS) == 0


def journal_of(*flags, is_named=True):
    """The lines of a start that fails late, written to a socket as they are to journald's."""
    reader, writer = socket.socketpair()
    with reader, writer:
        stream = os.fstat(writer.fileno())
        env = {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino + (not is_named)}"}
        command = command_line("serve", "--port", 0, *flags)
        subprocess.run(command, stderr=writer, env=clean_environment(env), timeout=PATIENCE_SECONDS)
        writer.close()
        *lines, cause = reader.makefile().read().splitlines()
    assert cause.startswith("ternd: ") and lines
    return lines


def test_the_journal_gets_priorities_and_no_second_timestamp(tmp_path):
    flags = ["-m", tmp_path / "absent.gguf", "--state-dir", tmp_path / "a\n<0>b"]
    lines = journal_of(*flags)
    assert any(line.startswith("<6>listening on ") for line in lines)
    assert lines[lines.index(f"<6>usage: recorded in {tmp_path}/a") + 1] == "<6><0>b/usage.db"
    for line in journal_of(*flags, "--log-format", "json"):
        assert line[:3] == {"info": "<6>", "warning": "<4>"}[json.loads(line[3:])["level"]]
    assert re.match(r"\d{4}-\S+ \S+ info: ", journal_of(*flags, is_named=False)[0])


def analyze(*arguments):
    if not shutil.which("systemd-analyze"):
        pytest.skip("there is no systemd-analyze")
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def test_the_units_verify_cleanly(ternd, tmp_path):
    """systemd wants the program to exist, so the copies name the one that was built."""
    for unit in (REPOSITORY / "systemd").glob("*.service"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/usr/bin/ternd", str(ternd)))
    result = analyze("verify", tmp_path / "ternd.service", tmp_path / "ternd-nvidia.service")
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_the_sandbox_scores_2_5_or_better():
    unit = REPOSITORY / "systemd/ternd.service"
    result = analyze("security", "--offline=true", "--threshold=25", unit)
    assert result.returncode == 0 and "Overall exposure level" in result.stdout, result


def test_the_unit_allows_intel_and_amd_gpus():
    lines = (REPOSITORY / "systemd/ternd.service").read_text().splitlines()
    assert {"DeviceAllow=char-drm rw", "SupplementaryGroups=render"} <= set(lines)


def test_the_unit_allows_the_gpu_under_wsl2():
    """There it is no device of NVIDIA's driver, and the policy is closed."""
    assert "DeviceAllow=/dev/dxg rw" in (REPOSITORY / "systemd/ternd.service").read_text().split(
        "\n"
    )
