"""The dashboard and the report in headless Chromium."""

import math
import time
import types

import numpy as np
import pytest
from playwright.sync_api import expect

import stream_assess as sa
from stream_assess._monitors.base import core_of
from stream_assess._views.page import framed, report_page
from tests.dashboard.support import (
    ODD_NAMES,
    await_drawn,
    drawn,
    eventually,
    feed,
    line_of,
    monitor_of,
    port_of,
)
from tests.service.support import in_process

pytestmark = pytest.mark.xdist_group("browser")

SHOWN_NAMES = [name.replace("\n", "\\n") for name in ODD_NAMES]


def test_it_waits_for_data_draws_and_follows_a_change_of_leader(page, start):
    monitor = sa.Monitor(["old", "new"], period=10)
    page.goto(start(monitor, token="a+b&c")[0].url + "/?token=a%2Bb%26c")
    expect(page.get_by_role("status")).to_have_text("Waiting")
    expect(page.locator(".tile.best")).to_contain_text("nothing scored yet")
    expect(page.locator("#events p")).to_have_css("text-align", "center")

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
    expect(page.locator("#events li")).to_contain_text(["better by"])
    expect(page.locator("#tiles")).to_contain_text("10 / 2")
    expect(page.locator("#standings tbody bdi")).to_have_text(["new", "old"])
    expect(page.locator("#history .js-fill")).to_have_count(2)
    await_drawn(page, f"{line_of('old')}.y.at(-1)", monitor.estimate("old").value)


def test_it_says_when_it_is_disconnected_and_comes_back(page, start):
    server, _ = start(monitor_of({"before": 1}))
    page.goto(server.url)
    expect(page.get_by_role("status")).to_have_text("Live")
    server.close()
    expect(page.get_by_role("status")).to_contain_text("Disconnected")
    start(monitor_of({"after": 1}), port=port_of(server))
    expect(page.locator(".tile.best bdi")).to_have_text("after")
    expect(page.get_by_role("status")).to_have_text("Live")
    page.faults[:] = [fault for fault in page.faults if "net::ERR_" not in fault]


def test_zoom_and_status_survive_updates_and_renewals(page, start, monkeypatch):
    monkeypatch.setattr("stream_assess.dashboard._messages._PAGE_STREAM_LIFE", 0.4)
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
    assert 10 < zoom[0][0] < zoom[0][1] < 30
    for periods in (60, 80):
        with page.expect_request("**/api/stream*"):
            feed(monitor, [2, 3])
        expect(page.locator("#tiles")).to_contain_text(f"in {periods} periods")
    await_drawn(page, f"{line_of('a')}.x.at(-1)", 80)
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
    page.locator(".bracket").scroll_into_view_if_needed()
    expect(page.locator(".tree > .branch > .match")).to_be_in_viewport(ratio=0.99)
    assert drawn(page, "history", "f._fullLayout.paper_bgcolor") == "#161c24"
    page.get_by_label("Switch between light and dark").click()
    await_drawn(page, "f._fullLayout.paper_bgcolor", "#fff")


@pytest.mark.parametrize("query", ["", "?theme=light"])
def test_a_chosen_theme_survives_a_reload(page, start, query):
    page.goto(f"{start(sa.Monitor(['a']))[0].url}/{query}")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_times_are_in_the_monitors_zone_and_waiting_samples_are_told_of(page, start):
    monitor = sa.Monitor(["a"], period="1h", timezone="America/New_York")
    monitor.update_many([1, 2], t="2024-03-01 10:00")
    page.goto(start(monitor)[0].url)
    expect(page.locator("#waiting")).to_contain_text("2 samples wait")
    expect(page.locator("#waiting")).to_contain_text("2024-03-01 11:00 EST")
    monitor.update_many([1, 2], t=["2024-03-01 12:00", "2024-03-01 13:30"])
    expect(page.locator("#waiting")).to_contain_text("1 sample waits")
    expect(page.locator("#history .xtitle")).to_have_text("time, America/New_York")
    first, last = drawn(page, "history", "f._fullLayout.xaxis.range")
    assert "2024-03-01 09" < first <= "2024-03-01 10:00"
    assert "2024-03-01 12" <= last < "2024-03-01 13"


def test_a_stall_is_timed_by_the_server_though_nobody_was_watching(page, start, monkeypatch):
    monitor, read = monitor_of({"a": 1}), []
    clock = types.SimpleNamespace(**vars(time))
    clock.time = lambda: read.append(time.time() - 310) or read[-1]
    monkeypatch.setattr("stream_assess.dashboard._messages.time", clock)
    server, _ = start(monitor)
    eventually(lambda: read)
    clock.time = time.time
    page.goto(server.url)
    expect(page.get_by_role("status")).to_have_text("Idle")
    expect(page.locator("#updated")).to_have_text("nothing new for over 5 min")
    monitor.update_many([1, 1, 1])
    expect(page.locator("#waiting")).to_contain_text("after 7 more")
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator("#updated")).to_be_hidden()


def test_colours_stay_when_models_come_and_go(page, start):
    monitor = monitor_of(dict.fromkeys("abcdefgh", 1))
    page.goto(start(monitor)[0].url)

    def colours():
        expect(page.locator("#history .legendtext")).to_have_text(list(monitor.models))
        return {m: drawn(page, "history", f"{line_of(m)}.line.color") for m in monitor.models}

    before = colours()
    for change, name in [(monitor.add, "i"), (monitor.remove, "c"), (monitor.remove, "a")]:
        change(name)
        feed(monitor, [1] * len(monitor.models))
        after = colours()
        assert all(after[name] == before[name] for name in before.keys() & after.keys())
        assert len(set(after.values())) == len(after)
        before = after


def test_another_monitor_shows_no_numbers_while_disconnected(page, start):
    monitors = {"one": monitor_of({"a": 1}), "two": monitor_of({"b": 1})}
    server, _ = start(monitors)
    page.goto(server.url)
    expect(page.locator(".tile.best bdi")).to_have_text("a")
    server.close()
    expect(page.get_by_role("status")).to_contain_text("Disconnected")
    expect(page.locator("#verdict")).to_be_visible()
    page.get_by_label("Monitor").select_option(label="two")
    expect(page.locator("#notice")).to_contain_text("the server cannot be reached")
    expect(page.locator("main")).to_be_hidden()
    start(monitors, port=port_of(server))
    expect(page.locator(".tile.best bdi")).to_have_text("b")
    expect(page.locator("#notice")).to_be_hidden()
    page.faults[:] = [fault for fault in page.faults if "net::ERR_" not in fault]


def test_a_token_is_asked_for_and_may_be_pasted_into_the_address(page, start):
    token = 'a&b#c"+%'
    server, _ = start(monitor_of({"a": 1}), token=token)
    page.goto(server.url)
    expect(page.get_by_role("heading")).to_have_text("This dashboard needs its token")
    for typed in ("wrong&", token):
        page.get_by_label("Token").fill(typed)
        with page.expect_navigation():
            page.get_by_role("button").click()
        if typed != token:
            expect(page.get_by_role("heading")).to_have_text("That is not this dashboard's token")
    expect(page.get_by_role("status")).to_have_text("Live")

    page.goto(f"{server.url}/?token={token}&theme=dark", wait_until="commit")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(page.get_by_role("status")).to_have_text("Live")
    server.close()
    start(monitor_of({"a": 1}), port=port_of(server), token="another")
    expect(page.get_by_label("Token")).to_be_visible()
    page.faults[:] = [f for f in page.faults if "net::ERR_" not in f and "401" not in f]


def test_metrics_ties_and_long_names_on_a_phone(page, start):
    names = [f"customer_churn_boosting_depth_{depth}_calibrated_on_holdout_v2" for depth in "48"]
    monitor = sa.MetricMonitor([*names, "never"], "f1", also=("precision",), period=50)
    rng = np.random.default_rng(0)
    y = rng.random(1500) < 0.4
    scores = 0.3 * y + 0.7 * rng.random(1500)
    monitor.update_many(y, np.column_stack([scores, scores, 0 * scores]))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(start(monitor)[0].url)
    expect(page.locator("main > :first-child #verdict")).to_have_text(monitor.snapshot().verdict)
    expect(page.locator(".tile.lead")).to_contain_text("may be chance")
    expect(page.locator("#standings tr", has_text="tied")).to_contain_text("h_8")
    expect(page.locator("#standings tfoot")).to_contain_text("precision is undefined for never")
    expect(page.locator("#better")).to_have_text("Higher is better.")
    for place in ("#history .legendtext", "#standings tbody bdi"):
        expect(page.locator(place)).to_contain_text(["h_4", "h_8", "never"])
    cut = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).length"
    assert page.locator("html, .tile, td.name, .match").evaluate_all(cut) == 0


def test_the_report_stands_alone(page, tmp_path):
    monitor = sa.Monitor(ODD_NAMES, rule=sa.FixedWindow(2))
    monitor.update_many(np.add.outer([1, 2, 1], range(len(ODD_NAMES))))
    skipped = [(1200, "<b>no label"), (1, "no time")]
    html = report_page(monitor, title="</title><b>$kind", skipped=skipped)
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page).to_have_title("</title><b>$kind")
    expect(page.locator("#history .legendtext")).to_have_text(SHOWN_NAMES)
    expect(page.locator("#standings tbody bdi")).to_have_text(SHOWN_NAMES)
    expect(page.get_by_role("status")).to_be_hidden()
    assert drawn(page, "history", "[...f._fullData.at(-1).x]") == [1, 2, 3]
    assert page.locator("#history").bounding_box()["width"] > 700
    expect(page.locator("#left-out li")).to_have_text(["1,200 rows: <b>no label", "1 row: no time"])

    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{framed(html)}", encoding="utf-8")
    page.goto((tmp_path / "notebook.html").as_uri())
    frame = page.frame_locator("iframe")
    expect(frame.locator("#history .legendtext")).to_have_text(SHOWN_NAMES)
    frame.get_by_label("Switch between light and dark").click()
    expect(frame.locator("html")).to_have_attribute("data-theme", "dark")


@pytest.mark.parametrize("others", [0, 20])
def test_the_report_stacks_a_blends_weights(page, tmp_path, others):
    rng, names = np.random.default_rng(0), ["<b>$x$", "plain", *map("m{}".format, range(others))]
    columns = {name: rng.normal(size=3000) * (1 + index) for index, name in enumerate(names)}
    columns["part"] = np.arange(3000) % 2
    report = sa.report(columns, loss="squared", by="part", period=2, blend=True)
    report.to_html(tmp_path / "report.html")
    found = report.to_dict()
    page.goto((tmp_path / "report.html").as_uri())
    legend = page.locator("#weights .legendtext")
    expect(legend).to_have_count(9 if others else 2)
    expect(legend).to_contain_text([*names[:2], *["14 others"] * bool(others)])
    tops = drawn(page, "weights", "f.calcdata.at(-1).map(point => point.y)")
    assert tops == pytest.approx([1] * len(found["blend"]["history"]))
    heaviest = [names[0], f"{found['blend']['weights'][names[0]]:.1%}"]
    expect(page.locator("#final-weights tr").first.locator("td")).to_contain_text(heaviest)
    cost = ["the blendwinner", f"{found['following']['blend']['loss']:.4g}"]
    expect(page.locator("#costs tr").first.locator("td")).to_have_text(cost)
    expect(page.locator("#costs")).to_contain_text(f"always {names[0]}")

    page.locator("#segment-rows tr").first.click()
    expect(page.locator("#blend")).to_be_hidden()  # it is of the whole log
    weight = found["segments"]["0"]["blend"]["weights"][names[0]]
    expect(page.locator("#scope")).to_contain_text(f"weights here: {names[0]} {weight:.1%}")
    page.get_by_role("button", name="Back to all").click()
    expect(legend.first).to_be_visible()


def test_awkward_losses_are_drawn_within_the_axes(page, start):
    streams = {
        "unscored": [[math.nan, math.nan]] * 3,
        "perfect": [[0, 0]] * 4,
        "spike": [[0.01, 0.02]] * 5 + [[1e12, math.inf]] + [[0.01, 0.02]] * 6,
        "shrinking": [[1e-9, 9]] + [[0.01, 9]] * 2 + [[0.001, 9]] * 4,
        "extreme": [[-1e100, 1e-300], [1e100, 5e-324]],
    }
    monitors = {name: sa.Monitor(["a", "b"], rule=sa.FixedWindow(2)) for name in streams}
    server, _ = start(monitors)
    page.goto(server.url)
    for name, losses in streams.items():
        for row in losses:
            monitors[name].update(row)
        page.get_by_label("Monitor").select_option(label=name)
        expect(page.locator("#tiles")).to_contain_text(f"in {len(losses)} periods")
        if name != "unscored":
            await_drawn(page, f"{line_of('a')}.y.at(-1)", monitors[name].estimate("a").value)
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


def test_the_service_shows_what_waits_even_before_a_prediction_and_after_a_deletion(page, tmp_path):
    with in_process(tmp_path / "db") as running:
        running.post("labels", [{"id": f"order-{i}", "y": 1} for i in range(1200)])
        page.goto(running.url)
        expect(page.locator("#notice")).to_contain_text("0 pending, 1,200 early, 0 corrected")
        running.post("predictions", [{"id": i, "predictions": {"a": 1}} for i in range(7)])
        expect(page.locator("#ledger strong")).to_have_text(["7", "1,200", "0", "0", "0"])
        expect(page.locator("#verdict")).to_be_visible()
        running.delete("monitor", monitor="default")
        expect(page.locator("#notice")).to_contain_text("There is no monitor")
        expect(page.locator("#ledger")).to_be_hidden()
        page.goto("about:blank")


@pytest.mark.parametrize("width", [1280, 360])
def test_the_report_of_a_split_with_two_metrics_fits_and_reads_as_a_split(page, tmp_path, width):
    monitor = sa.MetricMonitor(["production_model", "challenger"], "wape", also=["rmse"], period=50)
    rng = np.random.default_rng(0)
    y = rng.gamma(5, 20, 3000)
    predictions = y[:, None] + rng.normal(0, [20, 10], (3000, 2))
    predictions[np.arange(3000), np.arange(3000) % 4 // 3] = np.nan
    monitor.update_many(y, predictions)
    (tmp_path / "report.html").write_text(report_page(monitor, title=""), "utf-8")
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#tiles")).to_contain_text("Split traffic75% / 25%")
    expect(page.locator("#tiles")).not_to_contain_text("Missing")
    rmse = monitor.snapshot().also["rmse"]["challenger"]
    expect(page.locator("#standings")).to_contain_text(f"{rmse.value:.4g}{rmse.window} periods")
    assert page.locator("#standings").evaluate("e => e.scrollWidth <= e.clientWidth")


def test_the_report_says_what_was_measured_even_without_scripts(page, tmp_path):
    log = {"y": [1, 2, 3], "<b>a": [1, 2, 3], "b": [2, 4, 4], "site": ["<i>", "<i>", "us"]}
    report = sa.report(log, target="y", loss="absolute", where={"site": "<i>"}, period=1)
    report.to_html(path := tmp_path / "report.html")
    path.write_text(path.read_text("utf-8").partition("<script")[0], "utf-8")
    page.goto(path.as_uri())
    expect(page.locator("#verdict")).to_have_text(report.snapshot.verdict)
    expect(page.locator("#about")).to_have_text(
        "Measured: the absolute loss, with true values in 'y'. "
        "Only rows where 'site' is '<i>'. A period is 1 sample."
    )
    expect(page.locator("#standings bdi")).to_have_text(["<b>a", "b"])
    expect(page.locator("#standings")).to_be_visible()
    expect(page.locator("#history")).to_be_hidden()
