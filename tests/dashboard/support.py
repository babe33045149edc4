"""What the tests of the dashboard, its pages and its metrics share."""

import json
import os
import shutil
import socket
import time

import httpx
import numpy as np
import pytest

import stream_assess as sa

PATIENCE = 60  # seconds; only a failing test waits this long
ODD_NAMES = ['say "hi"', "back\\slash", "two\nlines", "<b>bold</b>", "</script><img src=x>"]


def program(name):
    path = shutil.which(name)
    if path is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"{name} is not on PATH")
    return path


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def feed(monitor, means, periods=20, **options):
    """Add periods of ten samples around each model's mean."""
    noise = np.random.default_rng(monitor.snapshot().periods).random((periods * 10, len(means)))
    monitor.update_many(np.add(means, noise - 0.5), **options)
    return monitor


def monitor_of(means, **options):
    """A monitor with some history, from a mapping of names to mean losses."""
    return feed(sa.Monitor(means, period=10, **options), list(means.values()))


def client_of(url, **options):
    # These servers have no TLS, and loading the certificates would take longer than most tests.
    return httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False, verify=False, **options)


def port_of(server):
    return httpx.URL(server.url).port


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def events_of(response):
    """The kind and data of each server-sent event."""
    for line in response.iter_lines():
        if line.startswith("event: "):
            kind = line.removeprefix("event: ")
        elif line.startswith("data: "):
            yield kind, line.removeprefix("data: ")


def drawn(page, figure, expression):
    """Something about a figure as plotly has drawn it; `f` is its element."""
    return page.locator(f"#{figure}.js-plotly-plot").evaluate(f"f => {expression}")


def line_of(name):
    """For `drawn`: a model's line."""
    return f"f._fullData.find(line => line.name == {json.dumps(name)} && line.showlegend)"


def await_drawn(page, expression, value):
    """Figures follow the panels by a frame or two."""
    eventually(lambda: drawn(page, "history", expression) == value)
