"""Stands for a replica where only the balancer's choice matters."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(self.server.status)

    def do_POST(self):
        if "Content-Length" in self.headers:
            self.rfile.read(int(self.headers["Content-Length"]))
        else:
            while self.rfile.read(int(self.rfile.readline(), 16) + 2) != b"\r\n":
                pass
        self.server.posts += 1
        if self.server.status is not None:
            self.answer(int(self.headers.get("x-status", self.server.status)))

    def answer(self, status):
        is_held = "x-hold" in self.headers
        self.send_response(status)
        self.send_header("Content-Length", str(int(is_held)))
        self.send_header("Connection", "close")
        self.end_headers()
        if is_held:
            with contextlib.suppress(ConnectionError):
                self.rfile.read(1)
            self.server.left.append(self.path)

    def log_message(self, *_):
        pass


class StubReplica(ThreadingHTTPServer):
    """Answers with `status` or the header x-status, or hangs up on a POST if `status` is None.

    With the header x-hold, a reply stays unfinished until its client leaves.
    """

    request_queue_size = 64

    def __init__(self, address=("127.0.0.1", 0)):
        super().__init__(address, Handler)
        self.port, self.status, self.posts = self.server_port, 200, 0
        self.left = []  # the paths of held replies whose clients have gone
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """A health check hangs up once it has the status."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
