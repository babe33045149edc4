"""Weeks, periods and counters as the time column."""

import datetime as dt
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from stream_assess import logs
from tests.logs.support import whole, write


def read_times(folder, cells, name="x", **options):
    text = f"{name};a\n" + "".join(f"{cell};1\n" for cell in cells)
    return whole(logs.read(write(folder, text), time=name, **options), "time").tolist()


def seconds(times):
    return [pd.Timestamp(time, tz="UTC").timestamp() for time in times]


@pytest.mark.parametrize("pattern", ["%Y-W%W", "%G-W%V", "%Y%W", "%G%V", "week %U of %Y", "%y/%W"])
def test_a_week_begins_on_its_first_day(tmp_path, pattern):
    days = pd.date_range("2019-12-01", "2027-02-01", freq="W-SUN" if "U" in pattern else "W-MON")
    assert read_times(tmp_path, days.strftime(pattern), time_format=pattern) == seconds(days)


@pytest.mark.parametrize(
    ("cell", "pattern"),
    [
        ("2025-W02", "%Y-W%V"),
        ("2025-W01", "%G-W%W"),
        ("2025-W02-1", "%Y-W%V-%u"),
        ("2025-01-06 00:00:00", "%F %T"),
        ("2025-W2", None),
        ("Week 2 2025", None),
        ("2025-01-06/2025-01-12", None),
        ("2025-01-06T00:00Z/2025-01-13T00:00Z", None),
        ("[2025-01-06 00:00:00, 2025-01-13 00:00:00)", None),
        ("6 Jan 2025 – 12 Jan 2025", None),
        ("2025-01-06 to 2025-01-12", None),
        ("6 Jan 2025 - 00:00", None),
    ],
)
def test_ways_to_write_one_week(tmp_path, cell, pattern):
    assert read_times(tmp_path, [cell], time_format=pattern) == seconds(["2025-01-06"])


def test_weeks_that_look_like_months_point_to_the_option(tmp_path):
    with pytest.raises(logs.LogError, match=r"'2025-13' is not a date.*time_format="):
        read_times(tmp_path, ["2025-12", "2025-13"])


FREQUENCIES = ["Q", "M", "2M", "W", "W-WED", "W-SAT", "D", "3D", "h", "15min", "s", "ms", "us"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("frequency", [*FREQUENCIES, "Y", "Y-JUN", "Q-MAR", "B"])
def test_periods_of_pandas(tmp_path, frequency):
    periods = pd.PeriodIndex(["1969-03-05", "2025-01-15 10:20", "2025-09-02", None], freq=frequency)
    frame, starts = pd.DataFrame({"a": 1.0}, periods.rename("t")), periods[:3].start_time
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_csv(tmp_path / "log.csv")
    for name in ["log.parquet", "log.csv"] if frequency in FREQUENCIES else ["log.parquet"]:
        log = logs.read(tmp_path / name, time="t")
        assert (whole(log, "time").tolist(), log.skipped) == (seconds(starts), {"no time": 1})


def test_periods_in_a_process_where_pandas_has_not_registered_them(tmp_path):
    pd.DataFrame({"t": [pd.Period("2025-01-08", "W")], "a": 1}).to_parquet(tmp_path / "log")
    code = "from stream_assess import logs; print(*next(iter(logs.read('%s', time='t'))).time)"
    printed = subprocess.check_output([sys.executable, "-c", code % (tmp_path / "log").as_posix()])
    assert [float(printed)] == seconds(["2025-01-06"])


@pytest.mark.parametrize(
    "counts",
    [
        [5e7, 5e8, 5e9, 5e10],
        [5e7, 5e8, 1.5e9],
        [1e9, 1e10, 1e11, 1e12, 15e12, 15e12 + 1],
        [3e18, 1e21, 4e25],
        np.arange(0, 2e9, 1e7).tolist(),
    ],
)
@pytest.mark.parametrize("time_format", [None, "step"])
def test_large_counts_are_steps_in_their_order(tmp_path, counts, time_format):
    cells = [f"{count:.0f}" for count in reversed(counts)]
    assert read_times(tmp_path, cells, time_format=time_format) == pytest.approx(counts, rel=1e-15)


def test_a_counter_is_known_by_its_name(tmp_path):
    cells = [1_700_000_000_000, 1_700_000_001_000]
    assert read_times(tmp_path, cells, "train/tokens_seen") == cells
    assert read_times(tmp_path, cells, "sample_time") == [1_700_000_000, 1_700_000_001]


def test_times_in_a_column_named_like_steps(tmp_path):
    cells = [1_700_000_000_000, 1_700_000_001_000]
    assert read_times(tmp_path, cells, "step") == [1_700_000_000, 1_700_000_001]
    assert read_times(tmp_path, [19700102, 19700103], "timestep") == [86400, 172800]
    counts = [2 * 10**11, 4 * 10**11, 8 * 10**11]
    assert read_times(tmp_path, counts, "samples") == counts


def test_a_stray_number_among_epoch_times_is_still_bad(tmp_path):
    now = int(dt.datetime(2025, 1, 1, tzinfo=dt.UTC).timestamp())
    with pytest.raises(logs.LogError, match=r"'0' is not a date.*time_format= takes.*step"):
        read_times(tmp_path, [0, now, now + 60])
