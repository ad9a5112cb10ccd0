"""A model hub on loopback. Like the real one, it redirects downloads to a second server."""

import contextlib
import hashlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

PAGE_ENTRIES = 3
PIECE_BYTES = 1 << 16


@dataclass
class Seen:
    kind: str  # "list", "resolve", "header" (a range with an end) or "file"
    path: str
    authorization: str | None
    range: str | None
    at: float = field(default_factory=time.monotonic)


def listing_entry(path, content):
    blob = b"blob %d\0" % len(content) + content
    entry = {"type": "file", "path": path, "size": len(content)}
    if path.endswith((".gguf", ".safetensors")):
        return entry | {"oid": "0" * 40, "lfs": {"oid": hashlib.sha256(content).hexdigest()}}
    return entry | {"oid": hashlib.sha1(blob).hexdigest()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        path = unquote(url.path).lstrip("/")
        with contextlib.suppress(ConnectionError):
            if self.server is self.server.hub.storage:
                self.send_file(*path.split("/resolve/main/"))
            elif path.startswith("api/models/"):
                self.send_listing("/".join(path.split("/")[2:4]), parse_qs(url.query))
            else:
                self.record("resolve", path)
                self.reply(302, b"moved", Location=url_of(self.server.hub.storage) + self.path)

    def send_listing(self, repository, query):
        hub = self.record("list", repository)
        if hub.listing_faults:
            return self.refuse(hub.listing_faults.pop(0))
        if hub.listing_reply:
            return self.reply(*hub.listing_reply)
        if repository not in hub.repositories:
            return self.reply(404)
        entries = [{"type": "directory", "path": "folder", "size": 0}]
        entries += [listing_entry(*file) for file in hub.repositories[repository].items()]
        start = int(query.get("cursor", [0])[0])
        end = start + PAGE_ENTRIES
        link = f'<{hub.url}{urlsplit(self.path).path}?recursive=true&cursor={end}>; rel="next"'
        headers = {"Link": link} if end < len(entries) else {}
        return self.reply(200, json.dumps(entries[start:end]).encode(), **headers)

    def send_file(self, repository, path):
        start, _, last = self.headers.get("Range", "").removeprefix("bytes=").partition("-")
        hub = self.record("header" if last else "file", path)
        faults = hub.header_faults if last else hub.faults
        fault = faults.pop(0) if faults else None
        if isinstance(fault, int | tuple):
            return self.refuse(fault)
        body = hub.repositories[repository][path]
        body = {"corrupt": body[:-1] + b"\xff", "extend": body + b"more"}.get(fault, body)
        status, headers = 200, {}
        if start and fault != "ignore range":
            end = min(int(last) + 1, len(body)) if last else len(body)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(body)}"
            status, body = 206, body[int(start) : end]
        if fault not in ("drop", "stall"):
            return self.reply(status, body, **headers)
        half = len(body) // 2
        self.reply(status, body[:half], **headers, **{"Content-Length": len(body)})
        if fault == "stall":
            hub.resume.wait()
            self.wfile.write(body[half:])

    def refuse(self, fault):
        status, headers = fault if isinstance(fault, tuple) else (fault, {})
        self.reply(status, b"an error page", **headers)

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        for start in range(0, len(body), PIECE_BYTES):
            piece = body[start : start + PIECE_BYTES]
            self.server.hub.bytes_sent += len(piece)
            self.wfile.write(piece)

    def record(self, kind, path):
        hub = self.server.hub
        hub.seen.append(Seen(kind, path, self.headers["Authorization"], self.headers["Range"]))
        return hub

    def log_message(self, *_):
        pass


def url_of(server):
    return f"http://127.0.0.1:{server.server_port}"


class MockHub:
    def __init__(self, cache_dir):
        self.repositories = {}  # name -> path -> content
        self.listing_reply = None  # (status, body), in place of every listing
        # For the next downloads in turn: a status, a status and its headers, "drop", "stall",
        # "corrupt", "extend" or "ignore range".
        self.faults = []
        self.header_faults = []  # the same, for ranges with an end
        self.listing_faults = []  # statuses, with or without headers
        self.bytes_sent = 0
        self.resume = threading.Event()  # ends a stall
        self.seen = []
        self.front, self.storage = self._listen(), self._listen()
        self.url = url_of(self.front)
        self.cache_dir = cache_dir
        self.env = {
            "HF_ENDPOINT": self.url,
            "HF_TOKEN": "",
            "no_proxy": "127.0.0.1",
            "CACHE_DIRECTORY": str(cache_dir),
        }

    def downloads(self):
        return [request for request in self.seen if request.kind == "file"]

    def cached(self, pattern):
        return [path for path in self.cache_dir.rglob(pattern) if path.is_file()]

    def close(self):
        self.resume.set()
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()

    def _listen(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server
