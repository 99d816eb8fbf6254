"""An HTTP server on loopback that serves a folder, with ranges, and misbehaves on request."""

import os
import ssl
import subprocess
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
        self.retry_after = None
        self.tls, self.cut_handshakes, self.connections = None, 0, 0

    def use_tls(self, folder):
        """Gives the certificate to trust."""
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        self.url = self.url.replace("http:", "https:")
        return certificate

    def get_request(self):
        connection, client = super().get_request()
        self.connections += 1
        if self.connections <= self.cut_handshakes:
            with connection:
                connection.recv(1 << 16)
            raise ConnectionAbortedError
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, client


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
            self.send_response(status)
            if self.server.retry_after:
                self.send_header("Retry-After", self.server.retry_after)
            return self.end_headers()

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
            self.wfile.write(body[:CUT_AFTER] if {"cut", "stall", "garble"} & set(faults) else body)
            if "garble" in faults:  # a TLS record that cannot be deciphered
                os.write(self.connection.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
        if "stall" in faults:
            self.server.closing.wait()

    def date_time_string(self, timestamp=None):
        return "Sat, 01 Jan 2000 00:00:00 GMT"  # a clock that is far from ours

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
