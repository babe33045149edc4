import datetime as dt
import gc
import json
import math
import re
import socket
import threading
import weakref

import pytest
import uvicorn
from fastapi import FastAPI

import stream_assess as sa
from stream_assess._monitors.base import core_of
from stream_assess.dashboard import create_app
from tests.dashboard.support import (
    ODD_NAMES,
    PATIENCE,
    client_of,
    events_of,
    feed,
    monitor_of,
    strict_json,
)

DATA_ROUTES = ["/", "/api/snapshot", "/api/history", "/api/stream", "/metrics"]


def test_snapshot_is_the_monitors_own_and_up_to_date(start):
    monitor = sa.Monitor([*ODD_NAMES, 7, "\udc80"])
    _, client = start(monitor)
    assert strict_json(client.get("/api/snapshot").text)["models"]["7"]["value"] is None
    monitor.update([1, 2, 3, math.inf, None, 0.1, 4])
    assert strict_json(client.get("/api/snapshot").text) == monitor.snapshot().to_dict()


def test_history_has_a_column_for_each_model(start):
    monitor = sa.Monitor(["a", "b"], rule=sa.FixedWindow(1), timezone="Asia/Tokyo")
    _, client = start(monitor)
    assert client.get("/api/history").json()["period"] == []
    monitor.update([1, 2], t=dt.datetime(2024, 3, 1, 9))
    with core_of(monitor).lock:
        monitor.add("c")
        monitor.remove("a")
        monitor.update([4, 3], t=dt.datetime(2024, 3, 1, 10))
    history = strict_json(client.get("/api/history").text)
    assert history["period"] == [1, 2]
    assert history["time"] == ["2024-03-01T00:00:00+00:00", "2024-03-01T01:00:00+00:00"]
    assert (history["best"], history["champion"]) == ([None, "c"], [None, "b"])
    assert {name: model["value"] for name, model in history["models"].items()} == {
        "b": [2, 4],
        "c": [None, 3],
    }
    assert history["models"]["c"]["window"] == [0, 1]
    assert [event["kind"] for event in history["events"]] == ["replacement"]


def test_stream_follows_the_monitor(start):
    monitor = monitor_of({"a": 1, "b": 2})
    _, client = start(monitor)
    with client.stream("GET", "/api/stream") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        events = events_of(response)
        for _ in range(2):
            kind, data = next(events)
            assert (kind, json.loads(data)) == ("snapshot", monitor.snapshot().to_dict())
            feed(monitor, [9, 2])


def test_a_mapping_is_read_live(start):
    monitors = {}
    _, client = start(monitors)
    assert client.get("/api/snapshot").json() == {}
    monitors |= {"a&b=c": monitor_of({"x": 1}), 2: monitor_of({"y": 1})}
    for route in ("/api/snapshot", "/api/history"):
        assert list(client.get(route).json()) == ["a&b=c", "2"]
        assert list(client.get(route, params={"monitor": "a&b=c"}).json()["models"]) == ["x"]

    monitors[2] = sa.Monitor(["z"])
    assert client.get("/api/history?monitor=2").json()["period"] == []
    with client.stream("GET", "/api/stream?monitor=2") as response:
        del monitors[2]
        assert len(list(events_of(response))) == 1


@pytest.mark.parametrize("route", ["/api/snapshot", "/api/history", "/api/stream"])
def test_an_unknown_monitor_is_named_as_plain_text(start, route):
    _, client = start({"a": sa.Monitor(["x"])})
    response = client.get(route, params={"monitor": "<b>"})
    assert (response.status_code, response.text) == (404, "no monitor is named '<b>'")
    assert response.headers["content-type"].startswith("text/plain")


def test_routes_only_read(start):
    _, client = start(monitor_of({"a": 1}))
    for route in [*DATA_ROUTES, "/healthz"]:
        assert client.head(route).status_code == 200
        for method in ("POST", "PUT", "PATCH", "DELETE"):
            assert client.request(method, route).status_code == 405
    assert client.get("/static/view.py").status_code == 404


def test_a_token_guards_all_data_and_is_never_logged(start, caplog):
    caplog.set_level("INFO", "uvicorn")
    _, client = start(monitor_of({"a": 1}), token="s3cr+t")
    for route in DATA_ROUTES:
        for query in ("", "?token=", "?token=s3cr", "?token=%C3%A9"):
            assert client.head(route + query).status_code == 401
        assert client.head(route, headers={"Authorization": "Bearer no"}).status_code == 401
        assert client.head(route, headers={"Authorization": "Bearer s3cr+t"}).status_code == 200
        assert client.head(route, params={"token": "s3cr+t"}).status_code == 200
        assert client.head(f"{route}?token=s3cr+t").status_code == 200
    assert client.get("/healthz").text == "ok"
    assert not [r for r in caplog.records if "uvicorn" in r.name and "s3cr" in r.getMessage()]


def test_mounted_in_fastapi_it_lets_the_host_exit(monkeypatch):
    monkeypatch.setattr("stream_assess.dashboard._messages._PAGE_STREAM_LIFE", 0.5)
    monitor, service = sa.Monitor(["a", "b"]), FastAPI()
    service.mount("/models", create_app(monitor))
    for _ in range(3):
        monitor.update([1, 2])

    host = uvicorn.Server(uvicorn.Config(service, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=host.run, args=([listener],), daemon=True)
        thread.start()
        with client_of(f"http://127.0.0.1:{listener.getsockname()[1]}/models") as client:
            assert client.get("/api/history").json()["period"] == [1, 2, 3]
            script = re.search(r'src="(static/plotly[^"]*)', client.get("/").text)[1]
            assert "plotly.js" in client.get(script).text[:100]
            with client.stream("GET", "/api/stream?view=page"):
                host.should_exit = True
                thread.join(PATIENCE)
                assert not thread.is_alive()


def test_a_segment_answers_in_every_route(start):
    monitor = sa.Monitor(["a", "b"])
    for segment, losses in [(("eu", 1), [1, 2]), (7, [4, 3]), (("eu", 1), [1, 3])]:
        monitor.update(losses, segment=segment)
    _, client = start({"m": monitor})
    asked, own = {"monitor": "m", "segment": "eu, 1"}, monitor.segments["eu", 1]
    assert client.get("/api/snapshot", params=asked).json() == own.snapshot().to_dict()
    assert client.get("/api/history", params=asked).json()["best"] == ["a", "a"]
    with client.stream("GET", "/api/stream", params=asked) as response:
        assert json.loads(next(events_of(response))[1]) == own.snapshot().to_dict()
    assert client.get("/api/snapshot?monitor=m&segment=us").text == "no segment is named 'us'"
    assert client.get("/api/snapshot?segment=7").status_code == 400


def test_a_monitor_that_is_no_longer_served_is_let_go(start):
    monitors = {"a": monitor_of({"x": 1})}
    _, client = start(monitors)
    assert client.head("/api/stream?view=page").status_code == 200
    gone = weakref.ref(monitors.pop("a"))
    gc.collect()
    assert gone() is None
