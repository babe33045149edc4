"""Periods by count, by time and by hand."""

import datetime as dt
import itertools
import warnings
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_assess as sa
from stream_assess._monitors.base import core_of
from tests.curves import curve_of

NEW_YORK = ZoneInfo("America/New_York")


def period_sizes(times, **options):
    monitor, traces = sa.Monitor(["a"], **options), []
    core_of(monitor).record(lambda _, trace: traces.append(trace))
    monitor.update_many(np.ones(len(times)), t=times)
    monitor.close_period()
    return np.concatenate([trace.weight[:, 0] for trace in traces]).tolist()


@pytest.mark.parametrize("period", ["1s", "7min", "20min", "1h", "90min", "1d", "1w", "1mo"])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("America/New_York", "2024-11-03T06:00Z"),
        ("Australia/Lord_Howe", "2024-04-06T15:00Z"),  # by half an hour
        ("America/St_Johns", "2006-10-29T02:31Z"),  # a minute past midnight, back to the day before
        ("Africa/Monrovia", "1972-01-07T00:44:30Z"),
        ("+05:45", "2024-01-31T18:15Z"),
    ],
)
def test_every_time_in_a_stretch_has_its_key(period, zone, change):
    clock = core_of(sa.Monitor(["a"], period=period, timezone=zone)).clock
    middle = round(dt.datetime.fromisoformat(change).timestamp() * 1e6)
    for time in range(middle - 7200 * 10**6, middle + 7200 * 10**6, 450 * 10**6 - 1):
        key, start, end = clock.stretch(time)
        assert start <= time < end
        assert (clock.keys(np.array([start, time, (time + end) // 2, end - 1])) == key).all()


@pytest.mark.parametrize("rule", [None, sa.PaperRule(bound=1)])
def test_late_periods_find_room_among_rows_of_the_open_one(rule):
    hours = [hour for late in range(300, 0, -1) for hour in (301, 301, late)]
    singly, at_once = (sa.Monitor(["a"], period="1h", rule=rule) for _ in range(2))
    for hour in hours:
        singly.update([hour % 2], t=hour * 3600)
    at_once.update_many([hour % 2 for hour in hours], t=np.array(hours) * 3600)
    for monitor in (singly, at_once):
        monitor.close_period()
    assert singly.snapshot().periods == 301
    assert singly.estimate("a").value == pytest.approx(at_once.estimate("a").value)


def test_a_counted_period_closes_with_its_last_sample():
    monitor, seen = sa.Monitor(["a"], period=300), []
    for _ in range(601):
        monitor.update(1.0)
        seen.append(monitor.snapshot().samples)
    assert seen == [0] * 299 + [300] * 300 + [600] * 2


@pytest.mark.parametrize("rule", [None, sa.PaperRule()])
def test_a_last_period_of_one_sample_gives_no_false_certainty(rule):
    estimate = sa.assess(np.random.default_rng(0).random(101), 100, rule=rule)
    assert 0 <= estimate.low < 0.5 < estimate.high <= 1.15


def test_samples_at_one_instant_share_a_period():
    monitor = sa.Monitor(["a"], period="1s")
    monitor.update_many([0, 1], t=1000)
    assert monitor.snapshot().periods == 0
    monitor.update(9, t=1001)
    assert (monitor.estimate("a").value, monitor.snapshot().periods) == (0.5, 1)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata", "Australia/Lord_Howe", "UTC"])
@pytest.mark.parametrize(
    ("period", "label"),
    [
        ("15min", lambda t: (t.date(), t.hour, t.minute // 15, t.utcoffset())),
        ("1h", lambda t: (t.date(), t.hour, t.utcoffset())),
        ("6h", lambda t: (t.date(), t.hour // 6)),
        (dt.timedelta(days=1), lambda t: t.date()),
        ("1w", lambda t: t.isocalendar()[:2]),
        ("1mo", lambda t: t.month),
        ("3 months", lambda t: (t.month - 1) // 3),
    ],
)
def test_periods_follow_the_local_clock_through_its_changes(zone, period, label):
    seconds = np.arange(1_709_251_200, 1_732_000_000, 1200)  # March to November 2024
    local = (dt.datetime.fromtimestamp(second, ZoneInfo(zone)) for second in seconds.tolist())
    expected = [len(list(run)) for _, run in itertools.groupby(local, label)]
    assert period_sizes(seconds, period=period, timezone=zone) == expected


HOURS = pd.date_range("2024-03-09", periods=71, freq="h", tz=NEW_YORK)
WALL = HOURS.tz_localize(None)


@pytest.mark.parametrize(
    "times",
    [
        HOURS,
        pd.Series(HOURS.tz_convert("Asia/Tokyo"), index=range(40_000, 40_071)),
        pd.Series(HOURS).astype(pd.ArrowDtype(pa.timestamp("us", tz="UTC"))),
        pl.Series(HOURS.to_pydatetime().tolist()),
        pa.array(HOURS),
        HOURS.to_pydatetime().tolist(),
        [t.timestamp() for t in HOURS],
        [t.isoformat() for t in HOURS],
        WALL,
        WALL.to_pydatetime().tolist(),
        WALL.to_numpy().astype("M8[h]"),
        WALL.to_numpy().astype("M8[ns]"),
        pl.Series(WALL.to_pydatetime().tolist()),
    ],
    ids=lambda times: type(times).__name__,
)
def test_every_kind_of_time_lands_in_the_same_period(times):
    assert period_sizes(times, period="1d", timezone=NEW_YORK) == [24, 23, 24]
    monitor = sa.Monitor(["a"], period="1d", timezone="America/New_York", rule=sa.FixedWindow(1))
    for time in times.to_pylist() if isinstance(times, pa.Array) else times:
        monitor.update(1.0, t=time)
    assert monitor.estimate("a").samples == 23
    assert monitor.snapshot().last_time == dt.datetime(2024, 3, 10, 23, tzinfo=NEW_YORK)


def test_no_time_means_now():
    monitor, before = sa.Monitor(["a"], period="1h"), dt.datetime.now(dt.UTC)
    monitor.update(1.0)
    monitor.close_period()
    assert before <= monitor.snapshot().last_time <= dt.datetime.now(dt.UTC)


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    "time", [1.7e12, np.nan, pd.NaT, "soon", 10**400], ids=lambda t: str(t)[:9]
)
def test_an_absurd_time_is_refused_and_the_monitor_goes_on(time, first):
    monitor = sa.Monitor(["a"], period="1d")
    if not first:
        monitor.update(1.0, t=dt.date(2024, 1, 1))
    with pytest.raises(ValueError, match="time"):
        monitor.update(5.0, t=time)
    with pytest.raises(ValueError, match="time"):
        monitor.update_many([5.0, 5.0], t=[dt.date(2024, 1, 3), time])
    monitor.update_many([1.0, 1.0], t=[dt.date(2024, 1, 2), dt.date(2024, 1, 3)])
    assert (monitor.estimate("a").value, monitor.snapshot().periods) == (1, 1 if first else 2)


def test_a_quiet_stretch_counts_toward_nothing():
    monitor = sa.Monitor(["a"], period="1ms")
    monitor.update(1.0, t=0)
    monitor.update(3.0, t=9 * 365 * 86400)
    monitor.close_period()
    standing = monitor.snapshot()
    monitor.close_period()
    assert monitor.snapshot() == standing
    assert (standing.periods, standing.last_time.year) == (2, 1978)


def test_empty_periods_keep_a_trace_in_line_with_its_sizes():
    trace = sa.replay([1, 2, 3], [0, 2, 0, 1], rule=sa.FixedWindow(2))
    np.testing.assert_array_equal(trace.value[:, 0], [np.nan, 1.5, 1.5, 2])


@pytest.mark.parametrize(
    "rule", [sa.PaperRule(bound=1), sa.PaperRule(max_window=9), sa.FixedWindow(4)]
)
@pytest.mark.filterwarnings("ignore:PaperRule with bound=0")
def test_late_samples_join_their_own_periods(rule):
    rng = np.random.default_rng(0)
    times, losses = rng.uniform(0, 40, 150), rng.normal(size=(150, 2))
    order, answers = np.argsort(times), []
    for rows in (order, np.arange(150), order[::-1]):
        monitor = sa.Monitor(["a", "b"], period="1s", rule=rule)
        for row in rows:
            monitor.update(losses[row], t=times[row])
        monitor.close_period()
        answers.append(monitor.gap("a", "b").to_dict())
    assert answers[1] == pytest.approx(answers[0])
    assert answers[2] == pytest.approx(answers[0])


@pytest.mark.parametrize("rule", [None, sa.PaperRule(bound=99)])
def test_late_samples_show_at_the_next_close(rule):
    monitor = sa.Monitor(["a", "b", "c"], period="1s", rule=rule)
    monitor.update_many(np.tile([1, 2, 3], (50, 1)), t=np.arange(50))
    monitor.update_many(np.tile([9, 2, 0], (20, 1)), t=np.arange(20) % 3 + 46)
    assert (monitor.gap("b", "c").value, monitor.best, monitor.snapshot().samples) == (-1, "a", 49)
    monitor.close_period()
    assert (monitor.snapshot().samples, monitor.snapshot().periods) == (70, 50)
    assert monitor.gap("b", "c").value > -1


def test_the_default_rule_holds_a_log_fed_backwards_in_few_blocks():
    monitor = sa.Monitor(["a"], period="1s")
    monitor.update_many(np.ones(5000), t=np.arange(5000)[::-1])
    monitor.close_period()
    assert monitor.snapshot().periods == curve_of(monitor, "a")["window"][-1] == 5000
    assert len(core_of(monitor).engine.state.blocks) < 32


@pytest.mark.parametrize("order", [1, -1])
def test_shards_of_a_period_merge_either_way(order):
    shards = [sa.Summary.of({"a": [1, 2]}, t=5), sa.Summary.of({"a": [3]}, t=9)][::order]
    for parts in (shards, [shards[0].merge(shards[1])]):
        for period in ("1min", 3, None):
            monitor = sa.Monitor(["a", "absent"], period=period)
            for part in parts:
                monitor.update_summary(part)
            monitor.close_period()
            snapshot = monitor.snapshot()
            assert (snapshot.periods, snapshot.samples, snapshot.models["a"].value) == (1, 3, 2)
            assert (snapshot.unscored["absent"], snapshot.last_time.timestamp()) == (3, 9)


def test_a_summary_cannot_straddle_counted_periods():
    with pytest.raises(ValueError, match="3 samples cannot be split"):
        sa.Monitor([0], period=2).update_summary(sa.Summary.of([1, 2, 3]))


@pytest.mark.parametrize(("period", "warned"), [(1, 1), ("1s", 1), (2, 0), ("2s", 0)])
def test_the_papers_rule_warns_once_about_single_samples(period, warned):
    monitor = sa.Monitor(["a"], period=period, rule=sa.PaperRule())
    with warnings.catch_warnings(record=True, action="always") as caught:
        for second in range(50):
            monitor.update(0.5, t=second)
    assert [warning.filename for warning in caught] == [__file__] * warned
