import csv
import datetime as dt
import json
import os
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import stream_assess as sa
from stream_assess._cli import main, messages
from tests.logs.support import ROWS, as_csv, make_rows, seconds, squared_errors, write

WIDE = ["--time", "when", "--target", "actual"]


def report(*arguments, **options):
    return CliRunner().invoke(
        main, ["report", *map(str, arguments)], catch_exceptions=False, **options
    )


def answer(*arguments, **options):
    result = report(*arguments, "--json", **options)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_constant=pytest.fail)


def assert_holds(found, monitor, segment=None):
    expected = monitor.snapshot().to_dict()
    assert {key: found[key] for key in expected} == expected
    assert found["events"] == [e.to_dict() for e in monitor.events if e.segment == segment]


def monitor_of(rows, **options):
    """The same samples, one by one."""
    monitor = sa.Monitor(["a", "b"], incumbent="champion" in options, **options)
    for row, losses, time in zip(rows, squared_errors(rows), seconds(rows), strict=True):
        monitor.update(losses, t=time, segment=row[1])
    monitor.close_period()
    return monitor


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--period 7", {"period": 7}),
        ("--period 3 --horizon 9", {"period": 3, "horizon": 9}),
        ("--period 1w --rule paper", {"period": "1w", "rule": sa.PaperRule()}),
        ("--period 1mo --rule fixed:2", {"period": "1mo", "rule": sa.FixedWindow(2)}),
        (
            "--period 2d --champion B --margin 10 --tolerance 3000",
            {"period": "2d", "champion": "b", "margin": 10, "tolerance": 3000},
        ),
    ],
)
def test_json_is_the_monitors_snapshot(tmp_path, flags, options):
    rows = make_rows(900)
    found = answer(write(tmp_path, as_csv(rows[::-1])), *WIDE, "--by", "region", *flags.split())
    assert_holds(found, monitor := monitor_of(rows, **options))
    assert list(found["segments"]) == ["NA", "North", "Süd"]
    for name, segment in found["segments"].items():
        assert_holds(segment, monitor.segments[name], name)


def test_days_follow_the_zone_across_a_clock_change(tmp_path):
    start = dt.datetime(2024, 3, 29, 23, tzinfo=dt.UTC)  # midnight in Paris
    text = "t,a\n" + "".join(f"{start + dt.timedelta(hours=h)},1\n" for h in range(71))
    flags = "--time", "t", "--period", "1d", "--timezone", "Europe/Paris"
    answer(write(tmp_path, text), *flags, "--trace", tmp_path / "trace.csv")
    assert pd.read_csv(tmp_path / "trace.csv")["weight"].tolist() == [24, 23, 24]


def test_weights_and_scores_from_standard_input():
    flags = "--weight", "w", "--period", "2", "--higher-is-better"
    found = answer("-", *flags, input="a,b,w\n0,2,9\n10,2,1\n")
    assert (found["models"]["a"]["value"], found["best"]) == (1, "b")


def test_steps_are_periods_but_not_times():
    found = answer("--time", "step", "--rule", "fixed:1", input="step,a\n3,0\n1,7\n3,1\n")
    assert (found["periods"], found["last_time"], found["models"]["a"]["value"]) == (2, None, 0.5)


def test_the_table(tmp_path):
    rows = make_rows(900)
    path = write(tmp_path, as_csv(rows) + "2025-06-01,North,,1,1\n")
    flags = *WIDE, "--period", "1d", "--by", "region"
    text = report(path, *flags, "--trace", tmp_path / "trace.parquet").stdout
    monitor, found = monitor_of(rows, period="1d"), answer(path, *flags)
    assert repr(monitor) in text
    assert f"{monitor.events[-1].time:%Y-%m-%d}" in text.partition("Changes of champion")[2]

    trace = pd.read_parquet(tmp_path / "trace.parquet").query("segment.isna() and model == 'b'")
    since = trace[trace.period == trace[~trace.best].period.max() + 1].iloc[0]
    assert found["best_since"] == {"period": since.period, "time": since.time.isoformat()}
    assert text.startswith("Best now: b, ahead of a by ")
    assert f"best since {since.time:%Y-%m-%d %H:%M}." in text
    assert trace.value.iloc[-1] == monitor.estimate("b").value

    following = found["following"]
    assert following["best"]["loss"] < 0.5 * min(m["loss"] for m in following["models"].values())
    least = min(cost["loss"] for cost in following["windows"].values())
    assert re.findall(r"fixed window of \d+ +(\S+)", text) == [f"{least:.4g}"]
    assert f"1  no target; the first is {path}, row 902" in text
    assert all(f"\n  {name} " in text for name in found["segments"])


def test_names_stay_text(tmp_path):
    names = ["=1+1", "@x", "-2", '<b>"\x1b[31m', "a,b"]
    path = write(tmp_path, as_csv([["+s", 1, 2, 3, 4, 5]] * 3, names=["s", *names]))
    outputs = "--trace", tmp_path / "trace.csv", "--html", tmp_path / "page.html"
    result = report(path, "--by", "s", *outputs, color=True)
    assert "\x1b" not in result.output
    with (tmp_path / "trace.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["model"] for row in rows} == {"'=1+1", "'@x", "'-2", *names[3:]}
    assert {row["segment"] for row in rows} == {"", "'+s"}
    assert '<b>"' not in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert list(answer(path, "--models", '"a,b", @x', "--models", "-2")["models"]) == [
        "a,b",
        "@x",
        "-2",
    ]


def test_the_page_of_a_long_history_is_thinned(tmp_path):
    sizes = []
    for rows in (4000, 40_000):
        losses = np.random.default_rng(0).random((rows, 2))
        answer(write(tmp_path, as_csv(losses.tolist(), names="ab")), "--html", tmp_path / "page")
        sizes.append((tmp_path / "page").stat().st_size)
    assert sizes[1] < 1.05 * sizes[0]


def test_notes_and_progress_go_to_standard_error(tmp_path, monkeypatch):
    monkeypatch.setattr(messages, "_PATIENCE", 0)
    paths = [write(tmp_path, "Title\n" + as_csv(), name) for name in "12"]
    result = report(*paths, "--rule", "paper", "--json")
    assert json.loads(result.stdout)["samples"] == 2 * len(ROWS)
    assert all(text in result.stderr for text in ("Reading: 50%", "is row 2", "Note: PaperRule"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--period 1d", "needs --time"),
        ("--period 0", "at least 1"),
        ("--time when --period fortnight", "such as '30s'"),
        ("--time actual --period 1d", "--time-format"),
        ("--rule fixed:x", "fixed:K"),
        ("--loss cubed", "unknown loss"),
        ("--timezone Mars", "unknown timezone"),
        ("--where region", "COLUMN=VALUE"),
        ("--champion actuals", "did you mean 'actual'"),
        ("--margin nan", "--margin must be finite"),
        ("--target actual --higher-is-better", "is for scores"),
        ("--trace log.csv", "not overwriting"),
        ("--trace out.txt", ".csv or .parquet"),
        ("--html nowhere/page.html", "folder does not exist"),
        ("--target truth --trace kept.csv", "no column 'truth'"),
        ("other.csv", "no file matches other.csv"),
    ],
)
def test_mistakes(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    files = [write(tmp_path, as_csv(), name) for name in ("log.csv", "kept.csv")]
    result = report("log.csv", *flags.split())
    assert (result.exit_code != 0, result.stdout) == (True, "")
    assert message in result.stderr
    assert all(file.read_text(encoding="utf-8") == as_csv() for file in files)


def test_segments_that_do_not_fit_count_overall_and_are_told_of(tmp_path):
    flags = "--by", "when", "--memory-budget", 1, "--json", "--html", tmp_path / "page.html"
    result = report(write(tmp_path, as_csv()), "--target", "actual", *flags)
    found = json.loads(result.stdout)
    assert found["samples"] == len(ROWS) > len(found["segments"])
    assert f"memory for only {len(found['segments'])} segments" in result.stderr
    assert "New ones count only overall" in (tmp_path / "page.html").read_text("utf-8")


def test_parquet_through_a_real_pipe():
    content = pd.DataFrame({"a": [1.0, 2.0], "b": [0.5, 0.5]}).to_parquet()
    reader, writer = os.pipe()
    os.write(writer, content)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert answer("-", input=pipe)["best"] == "b"
