"""`sa.report`, against the command and against sums done by hand."""

import datetime as dt
import html
import inspect
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import stream_assess as sa
from stream_assess._cli import main
from stream_assess.logs._cells import names
from tests.cli.test_report import WIDE, answer, report
from tests.logs.support import NAMES, as_csv, make_rows, write
from tests.released.recorded import assert_says

ROWS = make_rows(600)
FRAME = pd.DataFrame(ROWS, columns=NAMES).assign(shop=np.arange(600) % 2)
ROLES = {"time": "when", "target": "actual", "models": ["a", "b"]}


def test_every_flag_is_a_keyword():
    flags = {option.name for option in main.get_command(None, "report").params}
    assert set(inspect.signature(sa.report).parameters) == flags - {"as_json", "html"}


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", {}),
        (
            "--period 7 --rule fixed:3 --horizon 2",
            {"period": 7, "rule": sa.FixedWindow(3), "horizon": 2},
        ),
        ("--period 2d --by region", {"period": dt.timedelta(2), "by": "region"}),
        ("--period 1w --by region --by shop", {"period": "1w", "by": ["region", "shop"]}),
        ("--where shop=1 --loss absolute", {"where": {"shop": 1}, "loss": "absolute"}),
        (
            "--metric rmse,r2 --period 1w --by shop",
            {"metric": ["rmse", "r2"], "period": "1w", "by": "shop"},
        ),
        (
            "--timezone Asia/Tokyo --champion b --margin 9 --tolerance 3000",
            {"timezone": "Asia/Tokyo", "champion": "b", "margin": 9, "tolerance": 3000},
        ),
    ],
)
def test_it_says_what_the_command_says(tmp_path, flags, keywords):
    FRAME.to_csv(path := tmp_path / "log.csv", index=False)
    arguments = path, *WIDE, "--models", "a,b", *flags.split()
    printed = answer(*arguments)
    for given in (FRAME, pl.from_pandas(FRAME), path):
        found = sa.report(given, **ROLES, **keywords)
        assert found.to_dict() == printed
    assert repr(found).startswith(report(*arguments).stdout.rstrip())


def test_segments_of_two_columns_against_their_means(tmp_path):
    trace = tmp_path / "trace.csv"
    options = {"period": "1mo", "rule": "fixed:99", "by": ("region", "shop"), "trace": trace}
    found = sa.report(FRAME, **ROLES, **options)
    means = ((FRAME.a - FRAME.actual) ** 2).groupby([FRAME.region, FRAME.shop]).mean()
    written = pd.read_csv(trace, keep_default_na=False, dtype=str).query("model == 'a'")
    last = written.groupby(["segment_region", "segment_shop"]).value.last().astype(float)
    entries = {tuple(entry["segment"]): entry for entry in found.to_dict()["segments"].values()}
    assert list(found.segments) == list(entries) == [(r, str(shop)) for r, shop in means.index]
    for (region, shop), mean in means.items():
        segment, name = found.segments[region, shop], (region, str(shop))
        values = [segment.snapshot.models["a"].value, segment.trace.value[-1, 0], last[name]]
        assert [*values, entries[name]["models"]["a"]["value"]] == pytest.approx([mean] * 4)
    assert last["", ""] == found.trace.value[-1, 0] == pytest.approx(means.mean())
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()


def test_events_name_their_segment_and_are_listed_by_time():
    rng, days = np.random.default_rng(0), np.arange(300).repeat(2)
    turned = days > np.tile([200, 100], 300)
    frame = {"day": np.datetime64("2024-01-01") + days, "region": ["late", "early"] * 300}
    frame = pd.DataFrame(frame).assign(a=rng.random(600) + 9 * turned, b=rng.random(600) + 1)
    found = sa.report(frame, time="day", by="region")
    assert [event.segment for event in found.events] == [None]
    assert [event.segment for event in found.segments["late"].events] == ["late"]
    assert re.findall("\n  2024-.* region=(.*?) +b replaced a", repr(found)) == ["early", "late"]
    with pytest.raises(KeyError, match="such as: early"):
        found.segments["erly"]


def test_segments_past_the_limit_still_tell_a_long_logs_samples_apart(monkeypatch):
    monkeypatch.setattr(names, "MOST_SEGMENTS", 2)
    frame = {"shop": [*"ppqqrrss"], "model": [*"ab" * 4], "loss": range(8), "step": [1] * 8}
    found = sa.report(frame, time="step", by="shop", model_column="model", value_column="loss")
    assert (list(found.segments), found.snapshot.samples, found.skipped) == (["p", "q"], 4, {})
    assert "count only overall" in found.notes[-1]


def test_a_segment_of_any_length_is_saved():
    found = sa.report({"page": ["x" * 2000], "a": [1]}, by="page")
    assert list(pickle.loads(pickle.dumps(found)).segments) == ["x" * 2000]


def test_a_notebook_shows_the_page_with_dates(tmp_path):
    found = sa.report(
        FRAME.set_index("when").rename(columns={"b": "<b>"}), target="actual", by="shop"
    )
    found.to_html(tmp_path / "page.html")
    page, shown = (tmp_path / "page.html").read_text("utf-8"), found._repr_html_()
    assert html.unescape(re.search('srcdoc="([^"]*)"', shown)[1]) == page
    assert "<b>" not in shown
    assert shown.partition("&lt;script")[0].count("for the time") == 1
    data = json.loads(re.search('<script id="view"[^>]*>(.*?)</script>', page)[1])
    figure = json.loads(data["whole"]["figures"]["history"])
    assert figure["layout"]["xaxis"]["type"] == "date"
    assert found.trace.time[-1] == np.datetime64(ROWS[-1][0])


def test_the_page_dates_the_lead_under_any_rule():
    found = sa.report({"a": [1, 1, 9], "b": [2, 2, 2]}, rule="fixed:1")
    assert "b has been best since period 3." in found._repr_html_()


def test_the_log_is_never_overwritten(tmp_path):
    path = write(tmp_path, as_csv())
    with pytest.raises(ValueError, match="not overwriting"):
        sa.report(path, trace=path)
    with pytest.raises(ValueError, match="not overwriting"):
        sa.report(path).to_html(path)
    assert path.read_text("utf-8") == as_csv()


def cross_validation(first, step):
    """As statsforecast 2.1 returns it. `Naive` is the better model, but not seven steps ahead."""
    series, window, lead = np.indices((50, 12, 7)).reshape(3, -1)
    y, near, far = np.random.default_rng(0).normal(size=(3, len(lead)))
    cutoff = first + step * window
    frame = pd.DataFrame({"unique_id": pd.Categorical(series), "ds": cutoff + step * (lead + 1)})
    frame["cutoff"], frame["y"] = cutoff, y
    for model, values in {"Naive": y + near * (lead + 1) / 5, "CES": y + 1.1 * far}.items():
        frame[model] = values
        for bound in ("lo-80", "lo-97.5", "hi-80", "hi-97.5"):
            frame[f"{model}-{bound}"] = values + (1 if "hi" in bound else -1)
    return frame


@pytest.mark.parametrize(
    "clock", [(np.datetime64("2024-01-01", "ns"), np.timedelta64(1, "D")), (170, 1)]
)
def test_a_cross_validation_needs_no_keywords(clock):
    frame = cross_validation(*clock)
    for given in (frame, frame.set_index("unique_id"), pl.from_pandas(frame)):
        found = sa.report(given).snapshot
        assert (list(found.models), found.periods, found.best) == (["Naive", "CES"], 12, "Naive")
    mae = sa.report(frame, metric="mae", rule="fixed:12", by="unique_id").segments[3].snapshot
    assert mae.models["CES"].value == pytest.approx(
        (frame.CES - frame.y).abs()[frame.unique_id == 3].mean()
    )
    assert 'time="cutoff" and target="y" suit' in repr(sa.report(frame, time="ds"))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"period": "1d"}, "needs time=$"),
        ({"loss": "log"}, 'loss="log" needs target=$'),
        ({"threshold": 1}, 'threshold= goes with metric=, such as metric="f1"'),
        ({"target": "actual", "higher_is_better": True}, "higher_is_better=True is for scores"),
        ({"rule": "newest"}, "^rule must be"),
        ({"rule": 3}, "rule"),
        ({"horizon": 0}, "^horizon must be"),
        ({"by": ["shop", "Shop"]}, "by= names one column twice"),
        ({"time": ["when"]}, "time takes one name"),
        ({"where": "shop=1"}, "where must map columns to values"),
        ({"target": "x --time"}, "no column 'x --time'"),
    ],
)
def test_mistakes_name_keywords(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sa.report(FRAME, **keywords)


def test_reports_that_a_release_pickled_open_whole():
    saved = Path(__file__).parents[1] / "data" / "format5_reports.pickle"
    for old, text, fields in pickle.loads(saved.read_bytes()):
        for opened in (old, pickle.loads(pickle.dumps(old))):
            assert_says(opened.to_dict(), fields)
            assert repr(opened).startswith(text.partition(",")[0])


YEAR = pd.date_range("2025-01-01", "2025-12-31 23:00", periods=9000)


@pytest.mark.parametrize(
    ("times", "options", "period", "periods"),
    [
        (YEAR, {}, "1d", 365),
        (YEAR[::-1].where(np.arange(9000) > 0, pd.Timestamp("1970-06-01")), {}, "1d", 366),
        (pd.date_range("2025-01-01", periods=9000, freq="s"), {}, "15s", 600),
        (pd.date_range("2001-01-01", periods=9000, freq="D"), {}, "1mo", 296),
        (YEAR[:1000].append(pd.date_range("2030", periods=8000, freq="s")), {}, "10 samples", 900),
        (np.arange(9000), {}, "10 samples", 900),
        (None, {}, "10 samples", 900),
        (YEAR.floor("6h"), {}, None, 1460),
        (YEAR, {"horizon": 3}, None, 9000),
        (None, {"rule": "fixed:9"}, None, 9000),
        (None, {"period": 1}, None, 9000),
    ],
)
def test_thousands_of_times_or_rows_get_a_round_period(times, options, period, periods):
    frame = pd.DataFrame(np.random.default_rng(0).random((9000, 2)), columns=["a", "b"])
    if times is not None:
        frame, options = frame.assign(when=times), options | {"time": "when"}
    found = sa.report(frame, **options)
    assert (found.snapshot.periods, found.snapshot.samples) == (periods, 9000)
    said = [note.partition(",")[0] for note in found.notes if note.startswith("a period is")]
    assert said == ([f"a period is {period}"] if period else [])
