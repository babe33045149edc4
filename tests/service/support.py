"""A service in this process or in its own, and streams to feed it."""

import contextlib
import http.server
import subprocess
import sys
import threading
from typing import NamedTuple

import httpx
import numpy as np

from stream_assess._serve import checked_address
from stream_assess._service.routes import service_routes
from stream_assess._service.service import Service, opened_service
from stream_assess.dashboard._server import Server
from tests.dashboard.support import client_of

START = 1.7e9


class Running(NamedTuple):
    http: httpx.Client
    url: str
    service: Service | None = None
    process: subprocess.Popen | None = None

    def post(self, route, rows, status=200, **query):
        reply = self.http.post(f"/api/{route}", json=rows, params=query)
        assert reply.status_code == status, reply.text
        return reply.json()

    def delete(self, route, status=200, **query):
        reply = self.http.delete(f"/api/{route}", params=query)
        assert reply.status_code == status, reply.text
        return reply.json()

    def get(self, route, monitor="default", **query):
        reply = self.http.get(f"/api/{route}", params={"monitor": monitor, **query})
        return reply.raise_for_status().json()

    def do_chores(self):
        self.service.submit(self.service.do_chores).result()


def _http(url, token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return client_of(url, headers=headers)


@contextlib.contextmanager
def in_process(path, *, token=None, port=0, crash=False, posting=False, **config):
    """With `crash` it saves nothing more at its end, and so leaves a journal to replay."""
    with opened_service(path, config, posting=posting) as service:
        address = checked_address("127.0.0.1", port, token, False)
        server = Server(service.monitors, address, token, service_routes(service, token))
        with server, _http(server.url, token) as http:
            yield Running(http, server.url, service)
        if crash:
            service._keep_checkpoint = lambda kept: None


def command(path, *flags):
    return [sys.executable, "-m", "stream_assess", "serve", str(path), *map(str, flags)]


@contextlib.contextmanager
def as_process(path, *flags, port=0):
    """It is killed at the end, unless it has stopped."""
    arguments = command(path, "--port", port, *flags)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while "http://" not in said:
                said += (line := process.stderr.readline())
                assert line, said
            url = said.split()[-1].rstrip("/")
            with _http(url, None) as http:
                yield Running(http, url, process=process)
        finally:
            process.kill()


@contextlib.contextmanager
def mock_site(respond):
    """Gives its address. `respond` takes a request and its body, and gives a status and headers."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers = respond(self, body)
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                for name, value in (headers | {"Content-Length": "0"}).items():
                    self.send_header(name, value)
                self.end_headers()

        def do_GET(self):
            self.do_POST()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def stream(samples, seed=0):
    """Rows of predictions and of labels. `b` overtakes `a`, and `c` joins late and has gaps."""
    rng, predictions, labels = np.random.default_rng(seed), [], []
    for i in range(samples):
        y = int(rng.random() < 0.4)
        skills = {"a": 0.5 if i < samples / 5 else 0.0, "b": 0.45, "c": 0.1}
        names = "abc" if i > samples / 4 and i % 7 else "ab"
        values = {name: skills[name] * y + (1 - skills[name]) * rng.random() ** 2 for name in names}
        rest = {"t": START + 10 * i, "w": 1 + i % 3, "segment": ["eu", 7, ["us", 1], None][i % 4]}
        predictions.append({"id": f"o-{i}", "predictions": values, **rest})
        labels.append({"id": f"o-{i}", "y": y})
    return predictions, labels


def in_parts(rows, size):
    return [rows[start : start + size] for start in range(0, len(rows), size)]
