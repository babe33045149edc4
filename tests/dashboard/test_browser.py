"""The dashboard and the report in headless Chromium."""

import math
import time

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import stream_assess as sa
from stream_assess._monitors.base import core_of
from stream_assess._views.pages.shell import report_page
from tests.dashboard.support import ODD_NAMES, PATIENCE, feed, monitor_of, port_of, program

SHOWN_NAMES = [name.replace("\n", "\\n") for name in ODD_NAMES]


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


def drawn(page, figure, expression):
    """Something about a figure as plotly has drawn it; `f` is its element."""
    return page.locator(f"#{figure}.js-plotly-plot").evaluate(f"f => {expression}")


def test_it_waits_for_data_draws_and_follows_a_change_of_leader(page, start):
    monitor = sa.Monitor(["old", "new"], period=10)
    page.goto(start(monitor, token="a+b&c")[0].url + "/?token=a%2Bb%26c")
    expect(page.get_by_role("status")).to_have_text("No data yet")
    expect(page.locator(".tile.best")).to_contain_text("nothing scored yet")

    feed(monitor, [1, 2], periods=60, t=time.time() - 5.5 * 3600)
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator(".tile.best bdi")).to_have_text("old")
    expect(page.locator("#age")).to_have_text("5 h")
    expect(page.locator("#history .legendtext")).to_have_text(["old", "new"])
    expect(page.locator("#curves .legendtext")).to_have_text(["bias + noise", "bias", "noise"])

    with core_of(monitor).lock:
        feed(monitor, [3, 2], periods=60, t=time.time())
        monitor.update_many([[math.inf, None]] * 2 + [[None, 2]] * 8)
    expect(page.locator(".tile.best bdi")).to_have_text("new")
    expect(page.locator(".tile.champion bdi")).to_have_text("new")
    expect(page.locator("#last-rounds .winner bdi")).to_have_text("new")
    expect(page.locator("#events li")).to_contain_text(["promoted over"])
    expect(page.locator("#tiles")).to_contain_text("10 / 2")
    expect(page.locator("#standings tbody bdi")).to_have_text(["new", "old"])
    expect(page.locator("#history .js-fill")).to_have_count(2)
    line = "f._fullData.find(line => line.name == 'old' && line.showlegend)"
    assert drawn(page, "history", f"{line}.y.at(-1)") == monitor.estimate("old").value


def test_it_says_when_it_is_disconnected_and_comes_back(page, start):
    server, _ = start(monitor_of({"before": 1}))
    page.goto(server.url)
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator("#age")).to_contain_text("over")  # the data came before the server
    server.close()
    expect(page.get_by_role("status")).to_contain_text("Disconnected")
    start(monitor_of({"after": 1}), port=port_of(server))
    expect(page.locator(".tile.best bdi")).to_have_text("after")
    expect(page.get_by_role("status")).to_have_text("Live")
    page.faults[:] = [fault for fault in page.faults if "net::ERR_" not in fault]


def test_zoom_and_status_survive_updates_and_renewals(page, start, monkeypatch):
    monkeypatch.setattr("stream_assess.dashboard._streams._PAGE_STREAM_LIFE", 0.4)
    monitor = monitor_of({"a": 1, "b": 2})
    server, _ = start(monitor)
    feed(monitor, [1, 2])
    page.goto(server.url)
    expect(page.get_by_role("status")).to_have_text("Live")
    page.evaluate("""() => {
        window.changes = 0;
        new MutationObserver(() => changes++).observe(byId("status"), {attributes: true});
    }""")
    box = page.locator("#history .nsewdrag[data-subplot=xy]").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + 150, steps=3)
    page.mouse.up()
    ranges = "[f._fullLayout.xaxis.range, f._fullLayout.yaxis.range]"
    zoom = drawn(page, "history", ranges)
    assert 20 < zoom[0][0] < zoom[0][1] < 40
    for periods in (60, 80):
        with page.expect_request("**/api/stream*"):
            feed(monitor, [2, 3])
        expect(page.locator("#tiles")).to_contain_text(f"in {periods} periods")
    assert drawn(page, "history", ranges) == zoom
    assert page.evaluate("changes") == 0


def test_names_stay_text(page, start):
    means = {name: 9 - index for index, name in enumerate(ODD_NAMES)}
    monitor = monitor_of(means, champion=ODD_NAMES[-1])
    monitors = {"plain": sa.Monitor(["a"])}
    page.goto(start(monitors)[0].url)
    monitors["<i>&model=\n"] = monitor
    page.get_by_label("Monitor").select_option(label="<i>&model=\\n")
    expect(page.locator("#history .legendtext")).to_have_text(SHOWN_NAMES)
    expect(page.locator("#standings tbody bdi")).to_have_text(SHOWN_NAMES[::-1])
    page.get_by_label("Model to explain").select_option(label="two\\nlines")
    expect(page.locator("#focus bdi")).to_have_text("two\\nlines")
    monitor.remove(ODD_NAMES[-1])
    expect(page.locator("#events")).to_contain_text(ODD_NAMES[-1])
    assert page.locator("img, bdi *, .legendtext *").count() == 0


def test_seventy_models_on_a_dark_phone(page, start):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    page.goto(start(monitor_of({f"model {i}": 1 + i for i in range(70)}))[0].url)
    expect(page.locator("#standings tbody tr")).to_have_count(70)
    expect(page.locator(".match")).to_have_count(69)
    page.locator("#standings").get_by_text("model 50").click()
    expect(page.locator("#focus bdi")).to_have_text("model 50")
    expect(page.locator("#history .legendtext", has_text="model 50")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert drawn(page, "history", "f._fullLayout.paper_bgcolor") == "#161c24"
    page.get_by_label("Switch between light and dark").click()
    assert drawn(page, "history", "f._fullLayout.paper_bgcolor") == "#fff"


def test_times_are_drawn_in_utc(page, start):
    monitor = sa.Monitor(["a"])
    server, client = start(monitor)
    for hour in (10, 12):
        monitor.update(1, t=f"2024-03-01 {hour}:00")
        client.get("/api/history")
    page.goto(server.url)
    first, last = drawn(page, "history", "f._fullLayout.xaxis.range")
    assert "2024-03-01 09" < first <= "2024-03-01 10:00"
    assert "2024-03-01 12" <= last < "2024-03-01 13"


def test_the_report_stands_alone(page, tmp_path):
    losses = {name: [index + 1, index + 2, index + 1] for index, name in enumerate(ODD_NAMES)}
    html = report_page(
        sa.select(losses),
        sa.replay(losses),
        [],
        title="</title><b>$kind",
        periods=np.array([1, 500, 1000]),
    )
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page).to_have_title("</title><b>$kind")
    expect(page.locator("#history .legendtext")).to_have_text(SHOWN_NAMES)
    expect(page.locator("#standings tbody bdi")).to_have_text(SHOWN_NAMES)
    expect(page.get_by_role("status")).to_be_hidden()
    assert drawn(page, "history", "[...f._fullData.at(-1).x]") == [1, 500, 1000]
    assert page.locator("#history").bounding_box()["width"] > 700


def test_awkward_losses_are_drawn_within_the_axes(page, start):
    streams = {
        "unscored": [[math.nan, math.nan]] * 3,
        "perfect": [[0, 0]] * 4,
        "spike": [[0.01, 0.02]] * 5 + [[1e12, math.inf]] + [[0.01, 0.02]] * 6,
        "shrinking": [[1e-9, 9]] + [[0.01, 9]] * 2 + [[0.001, 9]] * 4,
        "extreme": [[-1e100, 1e-300], [1e100, 5e-324]],
    }
    monitors = {name: sa.Monitor(["a", "b"], rule=sa.FixedWindow(2)) for name in streams}
    server, client = start(monitors)
    page.goto(server.url)
    for name, losses in streams.items():
        for row in losses:
            monitors[name].update(row)
            client.get("/api/history")
        page.get_by_label("Monitor").select_option(label=name)
        expect(page.locator("#tiles")).to_contain_text(f"in {len(losses)} periods")
        if name != "unscored":
            low, high = drawn(page, "history", "(y => y.range.map(y.r2d))(f._fullLayout.yaxis)")
            values = sa.replay(losses, rule=sa.FixedWindow(2)).value
            assert name != "shrinking" or low > 1e-9  # one early value must not stretch the axis
            # Losses of 0 so far have a band on the scale of a 0/1 loss.
            assert low <= values[-1].min() <= values.max() <= high <= 100 * abs(values).max() + 2


def test_a_plot_has_no_button_that_uploads_it(page, tmp_path):
    sa.replay({"a": [1, 2], "b": [2, 3]}).plot().write_html(tmp_path / "plot.html")
    page.goto((tmp_path / "plot.html").as_uri())
    expect(page.locator(".legendtext")).to_have_text(["a", "b"])
    titles = page.locator(".modebar-btn").evaluate_all("all => all.map(b => b.dataset.title)")
    assert "Zoom" in titles
    assert not [title for title in titles if "share" in title.lower() or "cloud" in title.lower()]
