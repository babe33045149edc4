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
def window():
    """One for all of a file's tests, since Chromium is slow to open one."""
    path = program("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        size = {"width": 1400, "height": 900}
        context = browser.new_context(viewport=size, timezone_id="Asia/Tokyo")
        context.set_default_timeout(PATIENCE * 1000)
        context.new_page()  # which keeps it open between tests
        yield context


@pytest.fixture
def page(window, start):  # after `start`, so that it closes before the servers do
    """A page that must log no error, and ask for nothing from elsewhere."""
    page = window.new_page()
    page.faults, addresses = [], []
    page.on("console", lambda m: m.type == "error" and page.faults.append(m.text))
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    page.on("request", lambda request: addresses.append(request.url))
    yield page
    if page.url.startswith("http"):
        page.evaluate("localStorage.clear()")  # the theme
    page.close()
    assert page.faults == []
    assert all(url.startswith(("http://127.0.0.1:", "file:")) for url in addresses)
