import contextlib

import pytest
from playwright.sync_api import expect, sync_playwright

import stream_assess as sa
from tests.dashboard.support import PATIENCE, client_of, free_port, program


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    """A dashboard rests for seconds, to spare the program beside it. Here none needs sparing."""
    monkeypatch.setattr("stream_assess.dashboard._messages._POLL", 0.05)
    monkeypatch.setattr("stream_assess.dashboard._messages._LONGEST_LIFE", 0.2)


@pytest.fixture(scope="module")
def usual_port():
    """At one address, a browser fetches and compiles plotly only once."""
    return free_port()


@pytest.fixture
def start(request, usual_port):
    """Starts a dashboard, and gives it with a client."""
    with contextlib.ExitStack() as stack:

        def started(monitors, *, port=usual_port if "page" in request.fixturenames else 0, **more):
            server = stack.enter_context(sa.serve(monitors, port=port, **more))
            return server, stack.enter_context(client_of(server.url))

        yield started


@pytest.fixture(scope="module")
def tab():
    """One for all of a file's tests, since a new one takes seconds to warm up."""
    path = program("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        tab = browser.new_page(timezone_id="Asia/Tokyo")
        tab.set_default_timeout(PATIENCE * 1000)
        tab.on("console", lambda m: m.type == "error" and tab.faults.append(m.text))
        tab.on("pageerror", lambda error: tab.faults.append(str(error)))
        tab.on("request", lambda request: tab.addresses.append(request.url))
        yield tab


@pytest.fixture
def page(tab, start):  # after `start`, so that it leaves before the servers close
    """A blank page that must log no error, and ask for nothing from elsewhere."""
    tab.faults, tab.addresses = [], []
    tab.set_viewport_size({"width": 1400, "height": 900})
    tab.emulate_media(color_scheme="light")
    yield tab
    if tab.url != "about:blank":
        with tab.expect_navigation():  # `goto` would give the tab a new process
            tab.evaluate("localStorage.clear(); location.href = 'about:blank'")
    assert tab.faults == []
    assert all(url.startswith(("http://127.0.0.1:", "file:")) for url in tab.addresses)
