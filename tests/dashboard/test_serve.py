import asyncio
import errno
import socket
import subprocess
import sys
import threading

import httpx
import pytest

import stream_assess as sa
from stream_assess._monitors.base import core_of
from stream_assess.dashboard import _messages
from tests.dashboard.support import (
    PATIENCE,
    events_of,
    eventually,
    feed,
    monitor_of,
    port_of,
)


@pytest.fixture
def requested(monkeypatch):
    """The addresses that servers ask for. Whatever they ask for, they get a loopback port."""
    addresses, create_server = [], socket.create_server

    def on_loopback(address, **options):
        addresses.append(address)
        return create_server(("127.0.0.1", 0))

    monkeypatch.setattr(socket, "create_server", on_loopback)
    return addresses


def test_it_listens_on_loopback_by_default(requested):
    with sa.serve(sa.Monitor(["a"])) as server:
        assert requested == [("127.0.0.1", 8765)]
        assert server.url == f"http://127.0.0.1:{port_of(server)}"


def test_only_local_host_headers_are_answered(start):
    server, client = start(sa.Monitor(["a"]))
    for host in ("localhost", "LOCALHOST:80", f"127.0.0.1:{port_of(server)}", "[::1]:9"):
        assert client.get("/api/snapshot", headers={"Host": host}).status_code == 200
    for host in ("other.test", "localhost.other.test", "127.0.0.1.test:80", "[::2]"):
        for route in ("/", "/api/snapshot", "/metrics", "/healthz"):
            assert client.get(route, headers={"Host": host}).status_code == 400


def test_listening_elsewhere_needs_a_token_or_consent(start, requested):
    with pytest.raises(ValueError, match=r"other machines can reach 0\.0\.0\.0: set token="):
        start(sa.Monitor(["a"]), host="0.0.0.0")
    assert not requested
    for options, status in [({"token": "t"}, 401), ({"allow_unauthenticated": True}, 200)]:
        _, client = start(sa.Monitor(["a"]), host="0.0.0.0", **options)
        assert requested.pop() == ("0.0.0.0", 0)
        assert client.get("/metrics", headers={"Host": "wall.test"}).status_code == status


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"monitors": ["a"]}, TypeError, "a Monitor or a mapping"),
        ({"monitors": {"a": 1}}, TypeError, "'a' must be a Monitor, not int"),
        ({"token": ""}, ValueError, "one or more printable"),
        ({"token": "two\nlines"}, ValueError, "one or more printable"),
        ({"token": 1234}, TypeError, "token must be text"),
        ({"port": 70000}, ValueError, "at most 65535"),
        ({"port": "80"}, TypeError, "port must be a whole number"),
        ({"host": None}, TypeError, "host must be text"),
        ({"allow_unauthenticated": "false"}, TypeError, "must be True or False"),
    ],
)
def test_bad_options_are_named_before_anything_listens(requested, options, error, message):
    with pytest.raises(error, match=message):
        sa.serve(**{"monitors": sa.Monitor(["a"])} | options)
    assert not requested


def test_a_taken_port_is_named(start):
    server, _ = start(sa.Monitor(["a"]))
    with pytest.raises(OSError, match=f"cannot listen on 127.0.0.1 port {port_of(server)}") as e:
        start(sa.Monitor(["a"]), port=port_of(server))
    assert e.value.errno == errno.EADDRINUSE


def test_closing_ends_streams_and_threads_and_frees_the_port(start):
    before = set(threading.enumerate())
    server, client = start(monitor_of({"a": 1}))
    with client.stream("GET", "/api/stream") as response:
        server.close()
        assert len(list(events_of(response))) == 1
    server.close()
    eventually(lambda: set(threading.enumerate()) <= before)
    start(sa.Monitor(["a"]), port=port_of(server))[0].close()  # at once, while it is starting
    assert start(sa.Monitor(["a"]), port=port_of(server))[1].get("/healthz").text == "ok"


def test_a_stalled_client_holds_up_nothing_and_a_vanished_one_leaves_nothing(
    start, monkeypatch, caplog
):
    monkeypatch.setattr(_messages, "_POLL", 0.01)
    monkeypatch.setattr(_messages, "pause_after", lambda work, least: 0.01)
    name = "x" * 500_000  # so that a few messages fill the system's buffers
    monitor = monitor_of({name: 1})
    server, client = start(monitor)
    state = server._server.server_state
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect(("127.0.0.1", port_of(server)))
        stalled.sendall(b"GET /api/stream HTTP/1.1\r\nHost: localhost\r\n\r\n")
        (connection,) = eventually(lambda: list(state.connections))
        with client.stream("GET", "/api/stream") as response:
            events = events_of(response)
            for _ in range(12):
                size = len(next(events)[1])
                feed(monitor, [1], periods=1)
        assert 0 < connection.transport.get_write_buffer_size() < 2 * size
        eventually(lambda: len(state.tasks) == len(state.connections) == 1)
        server.close()
        assert repr(server).endswith("closed>")
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_message_is_built_once_for_all_clients(monkeypatch):
    monkeypatch.setattr(_messages, "pause_after", lambda work, least: PATIENCE)
    streams = _messages.Streams(monitor_of({"a": 1, "b": 2}))

    async def twenty_clients():
        topic = _messages.Topic(True, None, None, None)
        return await asyncio.gather(*(streams.newest(topic) for _ in range(20)))

    assert len({id(message) for message in asyncio.run(twenty_clients())}) == 1


def test_a_busy_monitor_does_not_stall_the_server(start):
    monitor = monitor_of({"a": 1})
    _, client = start(monitor)
    with core_of(monitor).lock:
        for route in ("/api/stream", "/api/snapshot", "/metrics"):
            with pytest.raises(httpx.ReadTimeout):
                client.get(route, timeout=httpx.Timeout(PATIENCE, read=0.2))
        assert client.get("/healthz").text == "ok"


def test_without_the_extra_everything_says_what_to_install():
    code = """
import sys
sys.modules.update(dict.fromkeys(["starlette", "uvicorn", "plotly", "prometheus_client"]))
import stream_assess as sa, stream_assess._cli.demo
for attempt in (
    lambda: sa.serve(sa.Monitor(["a"]), port=0),
    sa.replay([1.0]).plot,
    lambda: __import__("stream_assess.dashboard"),
    lambda: __import__("stream_assess.prometheus"),
):
    try:
        attempt()
    except ModuleNotFoundError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.count("install stream-assess with its 'dashboard' extra") == 4


def test_a_program_that_never_closes_it_still_exits():
    code = """
import httpx, stream_assess as sa
server = sa.serve(sa.Monitor(["a"]), port=0)
client = httpx.Client(base_url=server.url, trust_env=False, timeout=None)
stream = client.send(client.build_request("GET", "/api/stream"), stream=True)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=5 * PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
