import itertools
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stream_assess as sa

GOLDEN = Path(__file__).parents[1] / "data" / "paper_quantile.jsonl"
DAY = 86_400


def forecasts(values, q, size=1, **options):
    """The value after each period."""
    tracker, found = sa.Quantile(q, period=size, **options), []
    for period in np.reshape(values, (-1, size)):
        tracker.update_many(period)
        found.append(tracker.value)
    return np.array(found)


def misses(values, q, size=1, horizon=1):
    said = forecasts(values, q, size, horizon=horizon)
    return np.reshape(values, (-1, size))[horizon:] > said[:-horizon, None]


def test_the_papers_rule_gives_the_authors_figures():
    cases = [json.loads(line) for line in GOLDEN.read_text().splitlines()]
    assert len(cases) == 60
    for case in cases:
        tracker = sa.Quantile(case["q"], rule=sa.PaperRule(delta=case["delta"]), period=None)
        for period in np.split(case["values"], np.cumsum(case["sizes"])[:-1]):
            tracker.update_many(period)
            tracker.close_period()
        assert (tracker.value, tracker.window) == (case["value"], case["window"])


@pytest.mark.parametrize("q", [0.1, 0.5, 0.97])
def test_a_fixed_window_is_numpys_quantile_of_it(q):
    values = np.random.default_rng(0).normal(size=(400, 7)).round(1)
    windows = (values[max(end - 5, 0) : end] for end in range(1, 401))
    expected = [np.quantile(window, q, method="inverted_cdf") for window in windows]
    assert forecasts(values, q, 7, rule=sa.FixedWindow(5)).tolist() == expected


def test_max_window_forgets_older_periods_and_their_memory():
    values, rule = np.random.default_rng(1).normal(size=(3000, 10)), sa.PaperRule(max_window=12)
    bounded, fresh = (sa.Quantile(0.8, rule=each, period=10) for each in (rule, sa.PaperRule()))
    for period in values:
        bounded.update_many(period)
    fresh.update_many(values[-12:].ravel())
    assert (bounded.value, bounded.window) == (fresh.value, fresh.window)
    assert len(bounded.__getstate__()[2]["values"]) < 2000


def test_under_an_exact_rule_a_late_value_joins_its_own_period():
    tracker = sa.Quantile(0.99, rule=sa.FixedWindow(2), period="1d")
    tracker.update_many([1, 2, 3, 4], t=np.arange(4) * DAY)
    tracker.update(100, t=0)
    tracker.update(50, t=2 * DAY)
    assert tracker.value == 3
    tracker.close_period()
    assert tracker.value == 50


@pytest.mark.parametrize("size", [1, 100, 5000])
@pytest.mark.parametrize("q", [0.02, 0.5, 0.8, 0.99, 0.9995])
def test_a_steady_stream_gives_its_quantile(q, size):
    values, tracker = np.random.default_rng(2).lognormal(size=100_000), sa.Quantile(q, period=size)
    tracker.update_many(values)
    assert np.mean(values <= tracker.value) == pytest.approx(q, abs=0.03 * math.sqrt(q * (1 - q)))
    assert tracker.window > 10_000 / size


@pytest.mark.parametrize("seed", range(6))
def test_levels_never_cross(seed):
    rng, size = np.random.default_rng(seed), [1, 3, 40][seed % 3]
    levels = [0.0002, 0.001, 0.03, 0.1, 0.3, 0.4999, 0.5, 0.89, 0.9, 0.9001, 0.995, 0.999, 0.9999]
    pieces = rng.standard_cauchy(80 * size), rng.poisson(2, 80 * size), np.zeros(40 * size)
    values = np.concatenate([*pieces, np.arange(40 * size) ** 2, 1e-6 * rng.random(80 * size)])
    said = np.array([forecasts(values, q, size, horizon=1 + seed // 3 * 5) for q in levels])
    assert np.isfinite(said).all()
    assert (np.diff(said, axis=0) >= 0).all()


@pytest.mark.parametrize("size", [1, 50])
@pytest.mark.parametrize(
    ("rate", "q", "expected"),
    [(0.3, 0.5, 0), (0.3, 0.9, 1), (0.3, 0.999, 1), (0.04, 0.9, 0), (0.04, 0.99, 1), (0, 0.9, 0)],
)
def test_zeros_and_ones_give_one_or_the_other(rate, q, expected, size):
    said = forecasts(np.random.default_rng(3).random(6000) < rate, q, size)
    assert set(said[len(said) // 10 :]) <= {0, 1}
    assert np.mean(said[len(said) // 2 :] == expected) > 0.97


def test_counts_give_a_count():
    said = forecasts(np.random.default_rng(4).poisson(4, 20_000), 0.92, 20)
    assert np.mean(said[100:] == 7) > 0.95  # P(≤ 6) = 0.889 and P(≤ 7) = 0.949


@pytest.mark.parametrize("constant", [0.0, 0.1, -3e99])
def test_a_constant_is_exact_and_a_later_change_is_followed(constant):
    said = forecasts([constant] * 3000 + [7.0] * 200, 0.6)
    assert set(said[:3000]) == {constant}
    assert said[-1] == 7


@pytest.mark.parametrize(("size", "periods"), [(1, 2000), (50, 200)])
@pytest.mark.parametrize("trend", [lambda t: t, lambda t: -t, lambda t: t**2, lambda t: t // 3])
def test_a_steep_trend_is_covered(trend, size, periods):
    time = np.arange(periods).repeat(size)
    values = trend(time) + np.random.default_rng(5).normal(0, 0.3, len(time))
    assert 0.05 < misses(values, 0.9, size)[periods // 10 :].mean() < 0.15
    assert misses(trend(time), 0.9, size)[periods // 10 :].mean() < 0.2  # with no noise, and ties


@pytest.mark.parametrize(("size", "settling"), [(1, 300), (100, 25)])
@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_a_millionfold_change_of_scale_is_followed(factor, size, settling):
    values = np.random.default_rng(6).exponential(size=(6 * settling, size))
    values[3 * settling :] *= factor
    said = forecasts(values, 0.9, size)[4 * settling :] / (factor * math.log(10))
    assert 0.85 < np.median(said) < 1.15
    assert 0.4 < said.min() < said.max() < 2.5


def test_one_vast_value_is_soon_forgotten():
    values = np.random.default_rng(7).normal(size=3000)
    values[2000] = 1e90
    assert np.abs(forecasts(values, 0.9)[2050:] - 1.28).max() < 0.4


def test_a_tail_that_grows_while_the_bulk_stays_is_seen():
    rng = np.random.default_rng(8)
    values = rng.normal(100, 5, (400, 200))
    values[300:] += 400 * (rng.random((100, 200)) < 0.03)
    said = forecasts(values, 0.99, 200)
    assert said[299] < 115
    assert said[310:].min() > 400


def test_the_horizon_keeps_coverage_where_values_persist():
    noise = np.random.default_rng(9).normal(size=12_000)
    values = np.array(list(itertools.accumulate(noise, lambda old, new: 0.9 * old + new)))
    told = misses(values, 0.9, horizon=8).mean()
    untold = np.mean(values[8:] > forecasts(values, 0.9)[:-8])
    assert 0.08 < told < 0.12 < 0.2 < untold


@pytest.mark.parametrize("period", [1, 7, 1000, "1h"])
@pytest.mark.parametrize("rule", [None, sa.PaperRule(max_window=50)])
def test_it_does_not_matter_how_values_come_or_when_they_are_read(period, rule):
    values, times = np.random.default_rng(10).normal(size=5000), np.arange(5000) * 100.0
    bulk, single, watched = (sa.Quantile(0.7, period=period, rule=rule) for _ in range(3))
    bulk.update_many(iter(values), t=times)
    for index, (value, t) in enumerate(zip(values, times, strict=True)):
        single.update(float(value), t=t if period == "1h" else None)
        watched.update(value, t=t if period == "1h" or index % 50 == 0 else None)
        _ = index % 3 or watched.value
    assert len({(each.value, each.window) for each in (bulk, single, watched)}) == 1


def test_memory_does_not_grow():
    tracker, sizes = sa.Quantile(0.9, period=None), set()
    for size in (10, 300_000):
        tracker.update_many(np.random.default_rng(11).normal(size=size))
        sizes.add(tracker._core.engine.nbytes)
    assert len(sizes) == 1
    assert sizes.pop() < 100_000


def test_what_is_no_number_is_skipped_or_refused():
    tracker = sa.Quantile(0.5)
    for nothing in (None, math.nan, pd.NA):
        tracker.update(nothing)
    assert math.isnan(tracker.value)
    assert tracker.window == 0
    tracker.update(3)
    with pytest.raises(TypeError, match="must be a number, not '4'"):
        tracker.update("4")
    with pytest.raises(TypeError, match="in row 1"):
        tracker.update_many([5, "x"])
    with pytest.raises(ValueError, match="one column"):
        tracker.update_many([[1, 2]])
    assert repr(tracker) == "Quantile(q=0.5, value=3, window=1)"


@pytest.mark.parametrize("q", [0, 1, 90, math.nan, "0.9", True])
def test_a_level_outside_0_and_1_is_refused(q):
    with pytest.raises((TypeError, ValueError), match=r"^q must"):
        sa.Quantile(q)


@pytest.mark.parametrize("rule", [None, sa.FixedWindow(3)])
def test_a_time_a_year_ahead_does_not_stall_it(rule):
    tracker = sa.Quantile(0.5, period="1h", rule=rule)
    for hour in range(100):
        tracker.update(1.0 if hour < 50 else 9.0, t=hour * 3600 + 365 * DAY * (hour == 20))
    assert tracker.value == 9


def test_a_series_gives_its_own_times():
    values = pd.Series([1.0, 1.0, 5.0], pd.to_datetime(["2024-01-01", "2024-01-01", "2024-01-02"]))
    tracker = sa.Quantile(0.9, period="1d")
    tracker.update_many(values)
    assert tracker.value == 1


def test_a_long_horizon_does_not_feed_on_its_own_forecasts():
    walk = np.random.default_rng(0).normal(size=3000).cumsum()
    said = forecasts(walk, 0.9, horizon=100)
    assert np.abs(said - walk)[300:].max() < 60  # six deviations of a hundred steps
    assert 0.02 < np.mean(walk[400:] > said[300:-100]) < 0.2  # of only 26 independent stretches


@pytest.mark.parametrize(("size", "horizon"), [(1, 1), (10, 24), (100, 1), (100, 24)])
@pytest.mark.parametrize("q", [0.5, 0.99])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_vast_step_is_not_overshot(size, horizon, q, sign):
    draws = np.random.default_rng(0).exponential(size=(3, 150 * size)) * [[1], [1e6], [1]]
    said = sign * forecasts(sign * draws.ravel(), q if sign > 0 else 1 - q, size, horizon=horizon)
    truth = -math.log(1 - q)
    assert said.max() < 6e6 * truth
    assert said[150:].min() > truth / 50


@pytest.mark.parametrize("q", [0.9995, 0.9999, 0.99999])
def test_the_far_tail_is_resolved(q):
    tracker = sa.Quantile(q, period=100)
    tracker.update_many(np.random.default_rng(0).exponential(size=10**6))
    assert tracker.value == pytest.approx(-math.log(1 - q), rel=0.12)


def test_a_fixed_windows_rank_is_not_moved_by_rounding():
    assert forecasts(np.arange(1, 101), 0.07, 100, rule=sa.FixedWindow(1)) == [7]


@pytest.mark.parametrize("horizon", [10, 50])
def test_a_clean_trend_is_carried_to_the_horizon(horizon):
    values = 50_000 - np.arange(40_000.0)
    said, truth = forecasts(values, 0.5, 10, horizon=horizon), values[4::10]
    assert np.abs(said[:-horizon] - truth[horizon:])[500:].max() < 10 * horizon / 5


def test_the_far_low_tail_of_positive_values_has_no_floor_above_them():
    values = np.random.default_rng(0).exponential(size=10**6)
    assert misses(values, 1e-5, 1000)[200:].mean() > 1 - 1e-4


@pytest.mark.parametrize("rule", [None, sa.PaperRule(), sa.FixedWindow(200)])
@pytest.mark.parametrize("sign", [1, -1])
def test_infinite_values_count(rule, sign):
    random = np.random.default_rng(0)
    values = sign * np.where(random.random(20_000) < 0.05, np.inf, random.exponential(20, 20_000))
    for level in (0.5, 0.9, 0.99):
        q = level if sign > 0 else 1 - level
        tracker = sa.Quantile(q, period=100, rule=rule)
        tracker.update_many(values)
        assert tracker.value == pytest.approx(np.quantile(values, q, method="lower"), rel=0.08)


@pytest.mark.parametrize("period", [1, 100])
def test_an_outage_shows_and_passes_across_a_save(period, tmp_path):
    random, tracker = np.random.default_rng(0), sa.Quantile(0.99, period=period)
    tracker.update_many(random.exponential(20, 20_000))
    for _ in range(100):
        tracker.update(math.inf)
    tracker.save(tmp_path / "state.npz")
    tracker = sa.Quantile.load(tmp_path / "state.npz")
    assert tracker.value == math.inf
    tracker.update_many(random.exponential(20, 2000))
    assert tracker.value == pytest.approx(92, rel=0.2)


def test_nothing_but_timeouts_has_an_infinite_median():
    tracker = sa.Quantile(0.5)
    tracker.update(math.inf)
    assert tracker.value == math.inf
