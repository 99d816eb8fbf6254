"""An HTTP server on loopback that serves a folder, with ranges, and misbehaves on request."""

import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CUT_AFTER = 100_000


class Server(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults = defaultdict(list)  # by file name: what goes wrong with each coming request
        self.requests = []  # (file name, first byte sent or None)
        self.logins = []
        self.on_request = lambda name: None
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.rsplit("/", 1)[1]
        file, coming = self.server.folder / name, self.server.faults[name]
        faults = coming.pop(0).split() if coming else []
        self.server.logins.append(self.headers["Authorization"])
        self.server.on_request(name)
        status = next((int(fault) for fault in faults if fault.isdigit()), None if file.is_file() else 404)
        if status:
            self.server.requests.append((name, None))
            return self.send_error(status)

        content = b"\n<!DOCTYPE html><p>Please sign in" if "page" in faults else file.read_bytes()
        version = f'"{hash(content)}"'
        ranged = "Range" in self.headers and "no-range" not in faults and self.headers["If-Range"] in (None, version)
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if ranged else 0
        self.server.requests.append((name, start))
        body = content[start:]
        self.send_response(200 if not ranged else 206 if body else 416)
        self.send_header("ETag", version)
        if ranged:
            extent = f"{start}-{len(content) - 1}" if body else "*"
            self.send_header("Content-Range", f"bytes {extent}/{len(content)}")
        if "no-length" not in faults:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body[:CUT_AFTER] if {"cut", "stall"} & set(faults) else body)
        if "stall" in faults:
            self.server.closing.wait()

    def log_message(self, *_):
        pass


@contextmanager
def serve(folder):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
