"""Times that pandas keeps in an index, and the ways in which people spell a period."""

import numpy as np
import pandas as pd
import pytest
from river import dummy, stats

import stream_assess as sa
from stream_assess.river import TournamentRegressor

DAYS = pd.date_range("2024-03-01", periods=3)
INDEXES = {
    "naive": DAYS,
    "zoned": DAYS.tz_localize("Asia/Tokyo").tz_convert("UTC"),
    "periods": DAYS.to_period(),
    "dates": pd.Index(DAYS.date),
    "levels": pd.MultiIndex.from_arrays([list("xyz"), DAYS]),
}


def by_ledger(monitor, frame):
    ledger = sa.Ledger(monitor, loss="absolute")
    for number, (_, row) in enumerate(frame.iterrows()):
        ledger.record(number, row)
        ledger.label(number, 0.0)


WAYS = {
    "frame": lambda monitor, frame: monitor.update_many(frame),
    "series": lambda monitor, frame: monitor.update_many(frame["a"]),
    "rows": lambda monitor, frame: [monitor.update(row) for _, row in frame.iterrows()],
    "columns": lambda monitor, frame: monitor.update_many({"a": frame["a"]}),
    "ledger": by_ledger,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("index", INDEXES)
def test_the_index_is_the_time(index, way):
    monitor = sa.Monitor(["a"], period="1d", timezone="Asia/Tokyo")
    WAYS[way](monitor, pd.DataFrame({"a": [1.0, 2.0, 3.0]}, INDEXES[index]))
    monitor.close_period()
    snapshot = monitor.snapshot()
    assert (snapshot.periods, snapshot.last_time.isoformat()) == (3, "2024-03-03T00:00:00+09:00")


def test_a_tournament_takes_the_index_of_a_mini_batch():
    tournament = TournamentRegressor([dummy.StatisticRegressor(stats.Mean())], period="1d")
    features = pd.DataFrame({"x": [1.0, 2.0, 3.0]}, DAYS)
    tournament.predict_many(features)
    tournament.learn_many(features, features["x"])
    assert tournament.monitor.snapshot().periods == 2


def test_a_given_time_wins_and_counted_periods_need_none():
    frame = pd.DataFrame({"a": [1.0, 2.0, 3.0]}, DAYS.insert(0, pd.NaT)[:3])
    timed, counted = sa.Monitor(["a"], period="1d"), sa.Monitor(["a"])
    with pytest.raises(ValueError, match=r"row 0.*missing"):
        timed.update_many(frame)
    timed.update_many(frame, t="2020-01-01")
    timed.close_period()
    counted.update_many(frame)
    assert (timed.snapshot().periods, counted.snapshot().last_time) == (1, None)


def test_two_times_in_an_index_are_left_to_the_user():
    index = pd.MultiIndex.from_arrays([DAYS, DAYS], names=["cutoff", "ds"])
    monitor, frame = sa.Monitor(["a"], period="1d"), pd.DataFrame({"a": [1, 2, 3]}, index)
    with pytest.raises(ValueError, match=r"'cutoff' and 'ds'.*t="):
        monitor.update_many(frame)
    monitor.update_many(frame, t=index.get_level_values("ds"))
    assert monitor.snapshot().periods == 2


SPELLINGS = {
    "15min": ["15mins", "15 Minutes", "15-minute", "0.25h"],
    "90min": ["1h30min", "1.5 hrs", "1 hour 30 mins"],
    "30s": ["30secs", "30 S"],
    "250ms": ["250 milliseconds", "0.25s"],
    "1d": ["daily", "day", "D"],
    "2w": ["2 wks", "2W"],
    "3mo": ["quarterly", "1Q", "3 mos", "3mon"],
    "2y": ["2yrs"],
}


@pytest.mark.parametrize(("period", "spellings"), SPELLINGS.items())
def test_ordinary_spellings_are_read(period, spellings):
    def ends_of_periods(spelling):
        monitor = sa.Monitor(["a"], period=spelling, rule=sa.FixedWindow(1))
        monitor.update_many(np.ones(len(times)), t=times)
        return monitor.history().time.tolist()

    times = np.geomspace(0.01, 3e8, 300)  # seconds, so that some fall in periods of any length
    assert all(ends_of_periods(spelling) == ends_of_periods(period) for spelling in spellings)


@pytest.mark.parametrize("text", ["15m", "1MS", "-1d", "-day", "1.5mo", "1mo2d", "1h30", ""])
def test_what_is_ambiguous_is_refused(text):
    with pytest.raises(ValueError, match="period must be"):
        sa.Monitor(["a"], period=text)
