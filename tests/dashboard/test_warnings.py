"""Every way of reading an answer carries its warnings, once."""

import html

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from prometheus_client import CollectorRegistry

import stream_assess as sa
from stream_assess.prometheus import MonitorCollector

FLAKY = "<b>flaky</b>"


@pytest.fixture
def frame():
    """The flaky model is nearly the best where it answers, but in the EU it often fails."""
    losses = np.random.default_rng(0).normal([1, 1.2, 2], 0.1, (2000, 3))
    losses[::4, 1] = np.inf
    return pd.DataFrame(losses, columns=["good", FLAKY, "poor"]).assign(region=["eu", "us"] * 1000)


@pytest.fixture
def monitor(frame):
    monitor = sa.Monitor(["good", FLAKY, "poor"], period=50)
    monitor.update_many(frame.drop(columns="region"), segment=frame["region"])
    return monitor


def test_text_json_and_prometheus(monitor, frame, start):
    snapshot, registry = monitor.snapshot(), CollectorRegistry()
    sentence = snapshot.warnings["failing"]
    assert snapshot.failing == (FLAKY,)
    assert "ahead of poor" in snapshot.verdict
    assert snapshot._repr_html_().count(html.escape(sentence)) == 1
    *_, poor, flaky = repr(snapshot).splitlines()
    assert f"{snapshot.gaps['poor'].low:.4g} to {snapshot.gaps['poor'].high:.4g}" in poor
    assert flaky.startswith(FLAKY)
    assert "failing" in flaky
    assert start(monitor)[1].get("/api/snapshot").json()["warnings"] == {"failing": sentence}

    registry.register(MonitorCollector(monitor))
    labels = {"monitor": "default", "kind": "failing"}
    for segment, value in (({}, 1), ({"segment": "eu"}, 1), ({"segment": "us"}, None)):
        assert registry.get_sample_value("stream_assess_warning", labels | segment) == value

    report = sa.report(frame, period=50, by="region", rule="fixed:9")
    assert repr(report).count(sentence) == 1
    assert repr(report).splitlines()[0].endswith(sentence)
    assert list(report.to_dict()["segments"]["eu"]["warnings"]) == ["failing"]


@pytest.mark.xdist_group("browser")
@pytest.mark.parametrize("live", [True, False])
def test_pages(monitor, frame, page, start, tmp_path, live):
    sa.report(frame, period=50, by="region").to_html(tmp_path / "report.html")
    page.goto(start(monitor)[0].url if live else (tmp_path / "report.html").as_uri())
    expect(page.locator(".warning")).to_have_text([monitor.snapshot().warnings["failing"]])
    expect(page.locator(".tile.lead bdi")).to_have_text("poor")
    expect(page.locator("#segment-rows .badge.alarm")).to_have_text(["failing"])
    page.locator("#segment-rows button").first.click()
    expect(page.locator("#scope .warning")).to_contain_text(f"{FLAKY} fails on 50%")
