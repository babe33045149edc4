"""Under an exact rule, a segment says what a monitor of its rows alone would, if that closed
whenever the whole does. test_borrowing.py has what the default rule adds."""

import logging
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_assess as sa
from stream_assess._monitors.base import core_of

MODELS = ["a", "b", "c"]
NAMES = ["eu", "us", 7, ("eu", 1), None]
HOUR = 3600
RULES = [sa.DefaultRule(), sa.PaperRule(bound=1), sa.FixedWindow(5)]


def stream(samples, seed=0, late=0.0):
    """`b` is best in the first segment, and `a` elsewhere."""
    rng = np.random.default_rng(seed)
    places = rng.choice(len(NAMES), samples, p=[0.3, 0.4, 0.02, 0.18, 0.1])
    losses = rng.random((samples, 3)) + np.where(places[:, None] == 0, [1, 0, 2], [0, 1, 2])
    losses[rng.random((samples, 3)) < 0.05] = np.nan
    times = 1.7e9 + np.cumsum(rng.exponential(HOUR / 12, samples))
    times -= (rng.random(samples) < late) * rng.uniform(0, 9 * HOUR, samples)
    return losses, [NAMES[place] for place in places], times


def said(readable):
    snapshot = readable.snapshot()
    figures = [list(vars(each).values()) for each in snapshot.models.values()]
    events = [(event.kind, event.model, event.period) for event in readable.events]
    own = [each for each, e in zip(events, readable.events, strict=True) if e.segment is None]
    facts = snapshot.periods, snapshot.samples, snapshot.best, snapshot.champion
    shown = own if isinstance(readable, sa.Monitor | sa.MetricMonitor) else events
    return facts, dict(snapshot.unscored), shown, pytest.approx(np.array(figures), nan_ok=True)


def assert_same(found, expected):
    *facts, figures = said(found)
    *expected_facts, expected_figures = said(expected)
    assert facts == expected_facts
    assert figures.expected == expected_figures


def assert_same_segments(monitor, references):
    assert list(monitor.segments) == list(references)
    for name, reference in references.items():
        assert_same(monitor.segments[name], reference)


def separate_monitors(losses, segments, times, period, rule):
    whole, monitors = sa.Monitor(MODELS, period=period, rule=rule), {}
    own_period = period if isinstance(period, str) else None
    for row, name, t in zip(losses, segments, times, strict=True):
        before = whole.snapshot().samples
        whole.update(row, t=t)
        closed = whole.snapshot().samples > before
        for monitor in monitors.values() if closed and own_period else ():
            monitor.close_period()
        if name is not None:
            if name not in monitors:
                monitors[name] = sa.Monitor(MODELS, period=own_period, rule=rule)
            monitors[name].update(row, t=t)
        for monitor in monitors.values() if closed and not own_period else ():
            monitor.close_period()
    return whole, monitors


@pytest.mark.parametrize("rule", RULES, ids=repr)
@pytest.mark.parametrize(("period", "late"), [(1, 0), (7, 0), (300, 0), ("1h", 0), ("1h", 0.3)])
def test_segments_are_separate_monitors_however_rows_arrive(period, late, rule):
    losses, segments, times = stream(700, late=late)
    whole, references = separate_monitors(losses, segments, times, period, rule)
    singly, batched, resumed = (sa.Monitor(MODELS, period=period, rule=rule) for _ in range(3))
    for index, (row, name, t) in enumerate(zip(losses.tolist(), segments, times, strict=True)):
        singly.update(row, t=t if period == "1h" else None, segment=name)
        resumed.update(row, t=t, segment=name)
        if index % 97 == 0:
            resumed = pickle.loads(pickle.dumps(resumed))
    for part in np.split(np.arange(700), [1, 5, 200, 210, 650]):
        batched.update_many(losses[part], t=times[part], segment=[segments[i] for i in part])
    for monitor in (singly, batched, resumed):
        assert_same(monitor, whole)
    if rule == sa.DefaultRule():
        counts = {name: said(each)[0][:2] for name, each in references.items()}
        assert {name: said(each)[0][:2] for name, each in singly.segments.items()} == counts
        references = singly.segments
    for monitor in (singly, batched, resumed):
        assert_same_segments(monitor, references)
    for monitor in (singly, batched, resumed, *references.values()):
        if isinstance(monitor, sa.Monitor):
            monitor.close_period()
    for monitor in (singly, batched, resumed):
        assert_same_segments(monitor, references)


@pytest.mark.parametrize("period", [None, 40, "1d"])
def test_summaries_count_as_their_rows_would(period):
    losses, _, times = stream(800)
    by_rows, by_sums = (sa.Monitor(MODELS, period=period) for _ in range(2))
    for index, part in enumerate(np.split(np.arange(800), 80)):
        name, t = NAMES[index * index % 7 % 5], times[part[-1]]
        by_rows.update_many(losses[part], t=t, segment=name)
        if index % 3:
            by_sums.update_summary(sa.Summary.of(losses[part], models=MODELS, t=t), segment=name)
        else:
            by_sums.update_many(losses[part], t=t, segment=name)
        if period is None and index % 5 == 0:
            by_rows.close_period(), by_sums.close_period()
        assert_same_segments(by_sums, by_rows.segments)


def test_a_large_period_is_shown_only_when_it_closes():
    monitor, losses = sa.Monitor(MODELS, period=None), np.ones((100_000, 3))
    for _ in range(3):
        monitor.update_many(losses, segment=np.arange(100_000) % 2)
    assert monitor.segments[0].snapshot().samples == 0
    monitor.close_period()
    snapshot = monitor.segments[0].snapshot()
    assert (snapshot.periods, snapshot.samples) == (1, 150_000)


def test_a_segment_has_its_own_champion_and_its_events_name_it(tmp_path):
    losses, segments, _ = stream(3000)
    heard = []
    monitor = sa.Monitor(MODELS, period=20, on_event=heard.append)
    monitor.update_many(losses, segment=segments)
    monitor.save(tmp_path / "state")
    for each in (monitor, sa.Monitor.load(tmp_path / "state")):
        assert (each.champion, each.segments["eu"].champion) == ("a", "b")
        assert [(e.kind, e.model, e.segment) for e in heard] == [("promotion", "b", "eu")]
        assert each.events == each.segments["eu"].events == tuple(heard)
        assert each.segments["us"].events == ()
        assert each.segments["eu"].history().champion[-1] == 1


def test_segments_begin_with_the_champion_that_was_given():
    monitor = sa.Monitor(MODELS, champion="c")
    monitor.update_many(stream(500)[0])
    monitor = pickle.loads(pickle.dumps(monitor))
    monitor.update([1, 1, 1], segment="new")
    assert (monitor.champion, monitor.segments["new"].champion) == ("a", "c")


def test_models_join_and_leave_every_segment():
    monitor = sa.Monitor(["a", "b"], period=3, rule=sa.FixedWindow(1))
    monitor.update([2, 3], segment="eu")
    segment = monitor.segments["eu"]
    monitor.add("c")
    monitor.update([2, 3, 1], segment="eu")
    monitor.remove("a")
    monitor.update([5, 1], segment="eu")
    assert segment.models == ("b", "c")
    assert segment.estimate("b").value == pytest.approx(11 / 3)
    assert (segment.best, segment.estimate("c").samples) == ("c", 2)
    monitor.update([0, 0], segment="us")
    assert monitor.segments["us"].champion == monitor.champion


@pytest.mark.parametrize("batch", [1, 37, 900])
def test_a_mistyped_year_stalls_no_segment(batch):
    losses, segments, times = stream(900)
    wrong = segments.index("eu", 300)
    times[wrong] += 365 * 24 * HOUR
    monitor = sa.Monitor(MODELS, period="1h")
    for start in range(0, 900, batch):
        part = slice(start, start + batch)
        monitor.update_many(losses[part], t=times[part], segment=segments[part])
    monitor.close_period()
    snapshot = monitor.segments["eu"].snapshot()
    assert (snapshot.misdated, snapshot.samples) == (1, segments.count("eu") - 1)
    assert snapshot.last_time <= monitor.snapshot().last_time
    assert monitor.segments["us"].snapshot().samples == segments.count("us")


@pytest.mark.parametrize("batch", [1, 23, 200])
def test_a_clock_that_is_wrong_again_and_again_stalls_no_segment(batch):
    losses, _, times = stream(800)
    wrong = np.arange(95, 700, 100)
    times[wrong] += 365 * 24 * HOUR
    monitor = sa.Monitor(MODELS, period="1h")
    for start in range(0, 800, batch):
        part = slice(start, start + batch)
        monitor.update_many(losses[part], t=times[part], segment="eu")
    monitor.close_period()
    whole, snapshot = monitor.snapshot(), monitor.segments["eu"].snapshot()
    assert snapshot.misdated == whole.misdated == len(wrong)
    assert (snapshot.periods, snapshot.samples) == (whole.periods, whole.samples)
    assert snapshot.last_time == whole.last_time


def test_metrics_and_late_labels_have_segments(tmp_path):
    from sklearn.metrics import f1_score, roc_auc_score

    rng = np.random.default_rng(0)
    y, regions = rng.integers(2, size=900), rng.choice(["eu", "us"], 900)
    scores = np.clip(y[:, None] * 0.2 + rng.random((900, 2)) * 0.8, 0, 1)
    options = {"also": ["roc_auc"], "period": 30, "rule": sa.FixedWindow(10)}
    ledger = sa.Ledger(sa.MetricMonitor(["a", "b"], "f1", **options))
    for index in range(900):
        ledger.record(index, scores[index], segment=(regions[index], 1))
    for index in range(900):
        ledger.label(index, y[index])
        if index == 700:
            ledger.save(tmp_path / "state")
            ledger = sa.Ledger.load(tmp_path / "state")
    direct = sa.MetricMonitor(["a", "b"], "f1", **options)
    direct.update_many(y, scores, segment=pd.DataFrame({"region": regions, "tier": 1}))
    chosen = (regions == "eu") & (np.arange(900) >= 600)
    for monitor in (ledger.monitor, direct):
        snapshot = monitor.segments["eu", 1].snapshot()
        f1, area = snapshot.models["b"].value, snapshot.also["roc_auc"]["b"].value
        assert f1 == pytest.approx(f1_score(y[chosen], scores[chosen, 1] >= 0.5))
        assert area == pytest.approx(roc_auc_score(y[chosen], scores[chosen, 1]))


@pytest.mark.parametrize(
    "column",
    [
        [3, None, 4, 3],
        np.array([3, np.nan, 4, 3]),
        pd.Series([3, None, 4, 3], dtype="Int64"),
        pd.Categorical([3, None, 4, 3]),
        pl.Series([3, None, 4, 3]),
        pa.chunked_array([[3, None], [4, 3]]),
        iter([3, None, 4, 3]),
    ],
    ids=lambda column: type(column).__name__,
)
def test_any_column_names_segments_and_its_gaps_count_only_overall(column):
    monitor = sa.Monitor(["a"])
    monitor.update_many([1, 2, 3, 4], segment=column)
    assert {name: each.snapshot().samples for name, each in monitor.segments.items()} == {
        3: 2,
        4: 1,
    }
    assert monitor.snapshot().samples == 4


def test_a_column_is_never_taken_for_a_name_nor_a_name_for_a_column():
    monitor = sa.Monitor(["a"])
    with pytest.raises(TypeError, match="pass a list"):
        monitor.update_many(np.ones(10), segment=("eu", "us") * 5)
    monitor.update_many([1, 2], segment=("eu", 1))
    monitor.update_many([1, 2], segment=np.array("eu"))
    monitor.update_many([1, 2, 3], segment=pl.Series([None, ["us", "web"], None]))
    monitor.update_many([1, 2], segment=[["us", "web"], None])
    sizes = {name: each.snapshot().samples for name, each in monitor.segments.items()}
    assert sizes == {("eu", 1): 2, "eu": 2, ("us", "web"): 2}


def test_a_refused_sample_leaves_no_segment():
    monitor = sa.Monitor(MODELS)
    for segment in (0.5, ["eu"], b"eu", (), ("eu", ("us",))):
        with pytest.raises(TypeError, match="a segment must be text"):
            monitor.update([1, 2, 3], segment=segment)
    with pytest.raises(ValueError, match="expected 3"):
        monitor.update([1, 2], segment="eu")
    with pytest.raises(ValueError, match="expected 2 segments"):
        monitor.update_many(np.ones((2, 3)), segment=["eu"])
    assert (len(monitor.segments), monitor.snapshot().samples) == (0, 0)
    with pytest.raises(KeyError, match="no segment is named 'eu'"):
        monitor.segments["eu"]


def test_segments_past_the_limit_count_overall_with_a_warning(caplog):
    monitor = sa.Monitor(MODELS, memory_budget=10**6)
    with caplog.at_level(logging.WARNING, "stream_assess"):
        monitor.update_many(np.ones((50, 3)), segment=range(50))
        monitor.update([1, 1, 1], segment="late")
    assert 5 < len(monitor.segments) < 50
    assert monitor.snapshot().samples == 51
    assert "counts only overall" in caplog.text


@pytest.mark.parametrize(
    ("rule", "horizon", "names", "budget"),
    [(None, 1, 5, 10**6), (None, 3, 99, 10**6), (sa.FixedWindow(5), 1, 150, 5 * 10**6)],
)
def test_histories_make_way_so_that_admitted_segments_fit(rule, horizon, names, budget):
    options = {"rule": rule, "horizon": horizon, "memory_budget": budget}
    monitor, rng = sa.Monitor(MODELS, period="1min", **options), np.random.default_rng(0)
    for number, part in enumerate(np.split(np.arange(24_000), 12)):
        segments = part % (names if number > 1 else 2)  # the first two have long histories by then
        monitor.update_many(rng.random((2000, 3)), t=1.7e9 + 60 * part, segment=segments)
    core = core_of(monitor)
    assert sum(each.nbytes for each in (core.engine, *core.segments.engines.values())) <= budget
    assert monitor.history().period[[0, -1]].tolist() == [1, 23_999]


def test_segments_that_outgrow_the_budget_refuse_more():
    monitor = sa.Monitor(MODELS, rule=sa.PaperRule(bound=1), memory_budget=3 * 10**6)

    def feed():
        for index in range(9000):
            monitor.update([1, 2, 3], segment=index % 20)

    with pytest.raises(ValueError, match="memory budget"):
        feed()
    monitor.remove("c")
    monitor.update([1, 2], segment=0)
    assert monitor.segments[0].snapshot().samples > 1


@pytest.mark.parametrize("rule", [None, sa.FixedWindow(2)])
@pytest.mark.parametrize("period", [60, "1h"])
def test_a_segment_says_how_old_or_how_few_its_samples_are(period, rule):
    minutes = np.arange(10 * 24 * 60)
    losses = np.random.default_rng(0).random((len(minutes), 2)) + np.array([0, 1])
    segments = np.where(minutes // 60 % 24 < 8, "mornings", "always").astype(object)
    segments[minutes % 2 == 1] = "always"
    segments[: 2 * 24 * 60 : 4], segments[-100] = "ended", "new"
    monitor = sa.Monitor(["a", "b"], period=period, rule=rule)
    monitor.update_many(losses, t=minutes * 60, segment=segments)
    found = {name: segment.snapshot() for name, segment in monitor.segments.items()}
    assert {name: list(each.warnings) for name, each in found.items()} == {
        "ended": ["stale"],
        "always": [],
        "mornings": [],
        "new": ["few"],
    }
    assert "since 1970-01-02 23:56" in found["ended"].verdict
    assert "only 1 sample" in found["new"].verdict
    assert [name for name in found if "lead is real" in found[name].verdict] == [
        "always",
        "mornings",
    ]
    monitor.update_many(losses[:121], t=(len(minutes) + minutes[:121]) * 60, segment="ended")
    assert not monitor.segments["ended"].snapshot().warnings
