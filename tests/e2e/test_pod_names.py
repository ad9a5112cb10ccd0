"""The form of haproxy.cfg for Kubernetes follows pods by their names, which a mock DNS serves."""

import contextlib
import socket
import socketserver
import struct
import subprocess
import threading

import pytest
from balancer import balance, find_haproxy
from isolation import run_isolated
from stub_replica import StubReplica

DOMAIN = "ternd-replicas.test.svc.cluster.local"
KEY = {"x-api-key": "any"}
TYPE_A, CLASS_IN, NO_SUCH_NAME = 1, 1, 3


class Resolver(socketserver.BaseRequestHandler):
    """Answers from its server's `addresses`, in the form of RFC 1035."""

    def handle(self):
        query, link = self.request
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode())
            at += 1 + length
        address = self.server.addresses.get(".".join(labels))
        record = b""
        if address and query[at + 1 : at + 3] == struct.pack("!H", TYPE_A):
            record = struct.pack("!HHHIH", 0xC00C, TYPE_A, CLASS_IN, 1, 4)
            record += socket.inet_aton(address)
        flags = 0x8580 | (0 if address else NO_SUCH_NAME)
        head = query[:2] + struct.pack("!5H", flags, 1, int(bool(record)), 0, 0)
        link.sendto(head + query[12 : at + 5] + record, self.client_address)


def follow_pods(folder, conversations):
    """Runs where loopback is the only network, and /etc/resolv.conf can be covered."""
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    subprocess.run(["mount", "--bind", folder / "resolv.conf", "/etc/resolv.conf"], check=True)
    dns = socketserver.UDPServer(("127.0.0.1", 53), Resolver)
    dns.addresses = {}
    threading.Thread(target=dns.serve_forever, daemon=True).start()
    options = {"conversations": conversations, "env": {"TERND_DOMAIN": DOMAIN}}
    with balance([], folder, **options) as balancer, contextlib.ExitStack() as stack:
        assert balancer.request("GET", "/v1/models", KEY).status == 503

        # A pod comes, another takes its place, and the first comes back with a new address.
        previous = None
        for name, address in [("ternd-0", 2), ("ternd-3", 3), ("ternd-0", 4)]:
            pod = stack.enter_context(StubReplica((f"127.0.0.{address}", 8080)))
            dns.addresses = {f"{name}.{DOMAIN}": pod.server_address[0]}
            balancer.wait_for_state(name, "UP")
            if previous:
                balancer.wait_for_state(previous, "DOWN")
            for conversation in "abcd":
                balancer.post("/v1/chat/completions", KEY | {"session-id": conversation})
            assert pod.posts == 4
            previous = name


@pytest.mark.full
@pytest.mark.parametrize("conversations", [False, True])
def test_pods_are_found_as_they_come_and_go(tmp_path, conversations):
    find_haproxy()
    run_isolated(follow_pods, tmp_path, conversations)
