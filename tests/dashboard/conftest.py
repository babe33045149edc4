import contextlib

import pytest
from playwright.sync_api import expect, sync_playwright

import stream_assess as sa
from tests.dashboard.support import PATIENCE, client_of, program


@pytest.fixture
def start():
    """Starts a dashboard on a free port, and gives it with a client."""
    with contextlib.ExitStack() as stack:

        def started(monitors, *, port=0, **options):
            server = stack.enter_context(sa.serve(monitors, port=port, **options))
            return server, stack.enter_context(client_of(server.url))

        yield started


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def page(browser, start):  # after `start`, so that it closes before the servers do
    """A page that must log no error, and ask for nothing from elsewhere."""
    page = browser.new_page(viewport={"width": 1400, "height": 900}, timezone_id="Asia/Tokyo")
    page.set_default_timeout(PATIENCE * 1000)
    page.faults, addresses = [], []
    page.on("console", lambda m: m.type == "error" and page.faults.append(m.text))
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    page.on("request", lambda request: addresses.append(request.url))
    yield page
    page.close()
    assert page.faults == []
    assert all(url.startswith(("http://127.0.0.1:", "file:")) for url in addresses)
