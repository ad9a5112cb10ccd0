"""A real HAProxy on loopback, with the files of deploy/haproxy. $HAPROXY may name the program."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path

from harness import PATIENCE_SECONDS, REPOSITORY, wait_until
from programs import unpacked_environment, unpacked_program

CONFIG = REPOSITORY / "deploy/haproxy/haproxy.cfg"
CONVERSATIONS = CONFIG.with_name("conversations.cfg")
NAMES = ["first", "second", "third_of.3"]  # of the replicas, in order


def find_haproxy():
    """Gives the program and its environment."""
    if "HAPROXY" in os.environ:
        return os.environ["HAPROXY"], {"PATH": os.environ["PATH"]}
    return unpacked_program("haproxy", "haproxy"), unpacked_environment("haproxy")


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def replica(self):
        return self.headers["x-ternd-replica"]

    def json(self):
        return json.loads(self.body)


class Balancer:
    def __init__(self, port, log):
        self.port, self.log = port, log
        self.url = f"http://127.0.0.1:{port}"

    @contextlib.contextmanager
    def open(self, method, path, headers, body=None):
        """A body that is an iterator goes in chunks."""
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port, PATIENCE_SECONDS)) as link:
            link.request(method, path, body, headers)
            with link.getresponse() as response:
                yield response

    def request(self, method, path, headers, body=None):
        with self.open(method, path, headers, body) as response:
            return Reply(response.status, response.headers, response.read())

    @contextlib.contextmanager
    def stream(self, path, headers, **fields):
        """The unread response to a request that must succeed."""
        with self.open("POST", path, headers, json.dumps(fields)) as response:
            assert response.status == 200, (response.read(), self.log.read_text())
            yield response

    def post(self, path, headers, **fields):
        with self.stream(path, headers, **fields) as response:
            return Reply(response.status, response.headers, response.read())

    def wait_for_state(self, name, state):
        """Waits until the last change of that replica's health is to UP or DOWN."""
        change = re.compile(
            rf"Server replicas/{re.escape(name)} (?:\(.*\) )?is (?:going )?(UP|DOWN)"
        )
        wait_until(lambda: change.findall(self.log.read_text())[-1:] == [state], f"{name} {state}")


def adapted_config(replicas, bind, check_interval):
    """The file as it is shipped, but for its addresses."""
    lines = [
        f"    server {NAMES[index]} 127.0.0.1:{replica.port} id {index + 1}\n"
        for index, replica in enumerate(replicas)
    ]
    examples = "    server first 192.0.2.1:8080 id 1\n    server second 192.0.2.2:8080 id 2\n"
    changes = {"bind :8080": f"bind {bind}", "inter 1s": f"inter {check_interval}"}
    text = CONFIG.read_text()
    for old, new in (changes | {examples: "".join(lines)}).items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


@contextlib.contextmanager
def balance(replicas, folder, *, conversations=False, check_interval="1s", env=None):
    """Each replica has a `port`."""
    program, environment = find_haproxy()
    folder = Path(tempfile.mkdtemp(dir=folder))
    config, log = folder / "haproxy.cfg", folder / "haproxy.log"
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        config.write_text(adapted_config(replicas, f"fd@{listener.fileno()}", check_interval))
        process = subprocess.Popen(
            [program, "-db", *(["-f", CONVERSATIONS] if conversations else []), "-f", config],
            env=environment | (env or {}),
            pass_fds=[listener.fileno()],
            stdout=output,
            stderr=output,
        )
        port = listener.getsockname()[1]
    with process:
        try:
            yield Balancer(port, log)
            assert process.poll() is None, log.read_text()
        finally:
            process.kill()
            print(*re.findall(r"^\[.*", log.read_text(), re.MULTILINE), sep="\n", file=sys.stderr)
    # HAProxy goes on without a rule whose Lua has failed.
    assert "Lua " not in log.read_text()
