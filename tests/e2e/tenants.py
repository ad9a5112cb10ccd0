"""Configuration files with tenants. Tenant NAME has the key `key-NAME`."""

import hashlib
import json
import signal

from harness import wait_until


def key_hash(key):
    return "sha256:" + hashlib.sha256(key.encode()).hexdigest()


def write_tenants(path, **tenants):
    """write_tenants(path, a={"weight": 2}) gives the flag that names the file."""
    entries = [
        {"name": name, "keys": [key_hash(f"key-{name}")]} | settings
        for name, settings in tenants.items()
    ]
    path.write_text(json.dumps({"tenants": entries}, indent=1))
    return "--config", path


def client_of(server, name, **options):
    return server.client.with_options(api_key=f"key-{name}", **options)


def bearer(name):
    return {"Authorization": f"Bearer key-{name}"}


def reload(server):
    """Sends SIGHUP, and gives the line with which the server answers."""

    def answers():
        return [line for line in server.log().splitlines() if "reloaded" in line]

    before = len(answers())
    server.process.send_signal(signal.SIGHUP)
    return wait_until(lambda: answers()[before:], "the reload")[0]
