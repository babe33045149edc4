"""Segments, restarts and proxies, in headless Chromium."""

import contextlib
import dataclasses
import json
import re
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

import stream_assess as sa
from stream_assess._monitors.base import core_of
from stream_assess._views.page import report_page
from stream_assess.dashboard._messages import LivePage, pause_after
from tests.dashboard.support import (
    ODD_NAMES,
    PATIENCE,
    await_drawn,
    client_of,
    drawn,
    events_of,
    eventually,
    feed,
    free_port,
    line_of,
    monitor_of,
    program,
)

pytestmark = pytest.mark.xdist_group("segment pages")

ODD = ODD_NAMES[-1] + "&#"


def regions():
    """The model "a" wins overall, but clearly loses in ODD and is about level in 7."""
    monitor, rng = sa.Monitor(["b", "a"], period=12), np.random.default_rng(0)
    gaps = np.tile([1] * 8 + [-1] * 2 + [0.7, -1.05], 30)
    shared = rng.random(len(gaps))
    losses = np.column_stack([shared + gaps * rng.uniform(0.5, 1.5, len(gaps)), shared])
    monitor.update_many(losses, segment=(["big"] * 8 + [ODD] * 2 + [7] * 2) * 30)
    return monitor


@pytest.mark.parametrize("kind", ["live", "report"])
def test_the_overview_begins_with_those_that_disagree_and_leads_to_each(
    page, start, tmp_path, kind
):
    monitor = regions()
    if kind == "live":
        page.goto(start(monitor)[0].url)
    else:
        (tmp_path / "r.html").write_text(report_page(monitor, title=""), "utf-8")
        page.goto((tmp_path / "r.html").as_uri())
    rows, odd = page.locator("#segment-rows tr"), monitor.segments[ODD]
    expect(rows.get_by_role("button")).to_have_text([ODD, "7", "big"])
    lead = f"{odd.gap('a', 'b').value:.4g}"
    since = re.search(r"since period \d+", odd.snapshot().verdict)[0]
    cells = [f"{ODD}disagrees", f"●b{since}", lead, lead, "●b", "60", ""]
    expect(rows.first.locator("td")).to_have_text(cells)
    expect(rows.nth(1).locator(".badge")).to_have_text(["may differ", "tied"])
    expect(page.locator(".dissent")).to_contain_text("In 1 of 3 segments")
    expect(page.locator(".wins li")).to_have_text(["●bleads 2, 1 clearly", "■aleads 1, 1 clearly"])
    expect(page.locator("#events")).to_contain_text("In big: ■a replaced ●b")

    rows.first.get_by_role("button").press("Enter")
    expect(page.locator("#scope p")).to_have_text(odd.snapshot().verdict)
    expect(page.locator("#verdict")).to_have_text(monitor.snapshot().verdict)
    expect(page.locator(".tile.best bdi")).to_have_text("b")
    await_drawn(page, f"{line_of('b')}.y.at(-1)", odd.estimate("b").value)
    assert page.locator("img, bdi *").count() == 0
    page.reload()
    expect(page.locator("#scope h2 bdi")).to_have_text(ODD)
    page.evaluate("history.back()")
    expect(page.locator("#scope h2")).to_have_text("All segments together")
    page.evaluate("history.forward()")
    page.get_by_role("button", name="Back to all").click()
    expect(page.locator(".tile.best bdi")).to_have_text("a")


def test_a_thousand_segments_on_a_phone(page, start):
    monitor, names = sa.Monitor(["a", "b"], period=1000), [f"store {i}" for i in range(1000)]
    monitor.update_many([[1, 2]] * 2000, segment=names * 2)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(start(monitor)[0].url)
    rows = page.locator("#segment-rows tr")
    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(100)
    monitor.update_many([[1, 2]] * 999 + [[90, 2]], segment=names)
    monitor.remove("a")
    monitor.add("c")
    monitor.update_many([[2, 3]] * 999 + [[2, 1]], segment=names)
    expect(rows.first).to_contain_text("store 999")
    page.get_by_label("Find a segment").fill("E 77")
    expect(rows).to_have_count(11)
    expect(rows.last.locator("td").nth(4)).to_be_visible()  # the champion
    rows.last.click()
    expect(page.locator("#scope h2")).to_have_text("Segment: store 779")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_costly_message_does_not_freeze_the_page(monkeypatch):
    monkeypatch.undo()  # the real pace
    assert [pause_after(work, least=1) for work in (0.001, 0.1, 30)] == [1, 5, 10]


def test_segments_crowd_out_no_event_and_a_leader_that_has_stopped_is_marked(start):
    monitor = sa.Monitor(["a", "b", "c"], period=10)
    feed(monitor, [3, 2, 1], periods=1, segment="small")
    feed(monitor, [3, 2, np.nan], periods=200)
    assert (monitor.champion, monitor.segments["small"].best) == ("b", "c")
    theirs = dataclasses.replace(monitor.events[0], segment="small")
    core_of(monitor).engine.told.extend([theirs] * 1000)
    with start(monitor)[1].stream("GET", "/api/stream?view=page") as response:
        message = next(json.loads(data) for kind, data in events_of(response) if kind == "view")
    assert "since period" in message["panels"]["tiles"]
    assert ["silent" in name for name in message["overview"]["names"]] == [True, False]


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait(PATIENCE)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_watch_shows_its_whole_history_after_a_restart_and_keeps_its_names(
    page, tmp_path, usual_port
):
    hours = np.datetime64("2024-01-01T00:00") + np.arange(2184).astype("m8[h]")
    rows = [f"{hour},{row}" for hour in hours for row in ("eu,1,3", "us,2,1")]
    log, port = tmp_path / "log.csv", usual_port
    log.write_text("\n".join(["when,region,a,b", "never,eu,1,2", *rows, ""]))
    command = [sys.executable, "-m", "stream_assess", "watch", log, "--time=when", "--period=1h"]
    command += ["--by=region", f"--state={tmp_path / 'state'}", "--serve", f"--port={port}"]
    for _ in range(2):
        with running(*command), client_of(f"http://127.0.0.1:{port}") as client:
            eventually(lambda: listening(port))
            page.goto(f"http://127.0.0.1:{port}/?monitor=region=us")
            expect(page.locator("#scope h2")).to_have_text("region: us")
            expect(page.locator("#left-out li")).to_contain_text(["1 row: "])
            page.get_by_role("button", name="Back to all").click()
            expect(page.locator("#tiles")).to_contain_text("4,366")
            await_drawn(page, f"{line_of('a')}.x.at(-1)", "2024-03-31T22:00")
            assert drawn(page, "history", f"{line_of('a')}.x[0]") == "2024-01-01"
            assert drawn(page, "history", f"{line_of('a')}.x.length") > 100
            page.goto("about:blank")

            assert list(client.get("/api/snapshot").json()) == ["overall", "region=eu", "region=us"]
            us = {"monitor": "region=us"}
            assert client.get("/api/history", params=us).json()["best"][-1] == "b"
            with client.stream("GET", "/api/stream", params=us) as response:
                assert '"best":"b"' in next(events_of(response))[1]
            metrics = client.get("/metrics").text
            assert 'stream_assess_best{model="b",monitor="region=us"} 1.0' in metrics
            assert "segment=" not in metrics


NGINX = """
daemon off; master_process off; pid {folder}/pid;
events {{}}
http {{
    access_log off;
    {temporary}
    server {{ listen 127.0.0.1:{port}; location /team/models/ {{ proxy_pass {url}/; }} }}
}}
"""


def test_behind_nginx_under_a_prefix(page, start, tmp_path):
    monitor, port = monitor_of({"a": 1, "b": 2}), free_port()
    server, _ = start(monitor, token="x#y")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {tmp_path / kind};" for kind in kinds)
    settings = NGINX.format(folder=tmp_path, temporary=temporary, port=port, url=server.url)
    (tmp_path / "nginx.conf").write_text(settings)
    with running(program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"):
        eventually(lambda: listening(port))
        page.goto(f"http://127.0.0.1:{port}/team/models?token=x#y", wait_until="commit")
        expect(page.locator(".tile.best bdi")).to_have_text("a")
        feed(monitor, [3, 2], periods=40, segment="eu")
        page.locator("#segment-rows tr").click()
        expect(page.locator("#scope")).to_contain_text("Best now: b")
        assert page.url.endswith("/team/models/?token=x%23y&segment=eu")
        page.goto("about:blank")
    page.faults[:] = [fault for fault in page.faults if "401" not in fault]


def test_the_overview_shows_a_correction_that_brings_no_sample():
    ledger = sa.Ledger(sa.Monitor(["a", "b"]), loss="absolute")
    ledger.record(0, [0, 1], segment="eu")
    ledger.label(0, 0)
    (page := LivePage(ledger.monitor)).message(None, None, None)
    ledger.label(0, 1)
    kept, fresh = (each.message(None, None, None) for each in (page, LivePage(ledger.monitor)))
    assert json.loads(kept)["overview"] == json.loads(fresh)["overview"]
