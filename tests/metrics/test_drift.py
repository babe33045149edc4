"""Under the default rule, a metric follows the stream and stays what its name says."""

import itertools
import math
import pickle

import numpy as np
import pytest
from river import datasets
from scipy.stats import norm

import stream_assess as sa
from bench.metrics import classifiers
from stream_assess._scoring.metrics.cell_sums import NO_SUMS, with_samples
from stream_assess._scoring.metrics.formulas import Cases, named_metric, stack_terms
from stream_assess._scoring.metrics.influence import evaluated, influence_at, sample_values
from tests.metrics.support import (
    MODELS,
    OF_CLASSES,
    OF_NUMBERS,
    OF_SCORES,
    classes,
    numbers,
    scores,
    values_of,
)

LATER = np.arange(7000) >= 5000


def fed(metric, y, p, **options):
    monitor = sa.MetricMonitor(MODELS[: p.shape[1]], metric, **{"period": 100} | options)
    monitor.update_many(y, p)
    return monitor


@pytest.mark.parametrize("name", [*OF_SCORES, *OF_NUMBERS, "rmae:b"])
def test_a_samples_value_is_the_metric_plus_what_more_of_that_sample_would_do(name):
    metric = named_metric(name)
    y, p = numbers(200) if metric.of == "numbers" else scores(200)
    guess = p.T[:1] if metric.of == "numbers" else (p.T[:1] >= 0.5) * 1.0
    terms = metric.terms(Cases(y * 1.0, guess, p.T[:1], abs(p[:, 1] - y), 3.0, False))
    terms = stack_terms(terms, guess.shape)

    def totals(weights):
        return with_samples([NO_SUMS], terms, np.zeros(200, int), weights[None])[0].between(0, 0)

    even = np.ones(200)
    values = sample_values(metric, [influence_at(metric, totals(even), 0)], terms)[0]
    whole = evaluated(metric, totals(even))[0]
    for sample in range(0, 200, 9):
        moved = evaluated(metric, totals(even + 1e-5 * (np.arange(200) == sample)))[0]
        assert values[sample] == pytest.approx(whole + (moved - whole) / 1e-5 * 200, abs=1e-4)


@pytest.mark.parametrize(
    ("stream", "references"), [(scores, OF_SCORES), (classes, OF_CLASSES), (numbers, OF_NUMBERS)]
)
def test_every_metric_follows_a_model_that_turns_bad(stream, references):
    y, p = stream(9000)
    p[6000:, 0] = p[6000:, 2]
    first, *others = references
    monitor = fed(first, y, p, also=others)
    snapshot = monitor.snapshot()
    assert (snapshot.best, snapshot.champion) == ("b", "b")
    for name, reference in references.items():
        before, now = (reference(y[s], p[s, 0], np.ones(2000)) for s in np.s_[:2000, 7000:])
        assert abs(values_of(monitor, name)[0] - now) < 0.3 * abs(before - now), name


@pytest.mark.parametrize("period", [1, 100])
def test_errors_that_shrink_and_labels_that_jump(period):
    y, p = numbers(7000)
    errors, jump = p - y[:, None], 1000 * LATER
    shrunk = y[:, None] + errors * np.where(LATER, 2, 9)[:, None]
    assert values_of(fed("rmse", y, shrunk, period=period), "rmse") == pytest.approx(
        [2, 3, 6], rel=0.1
    )
    jumped = fed("r2", y + jump, p + jump[:, None], period=period)
    assert values_of(jumped, "r2")[:2] == pytest.approx([1 - 1 / 25, 1 - 2.25 / 25], abs=0.015)


def test_wape_follows_errors_after_the_labels_have_shrunk():
    y, p = numbers(7000)
    scale = np.where(LATER, 0.2, 1)
    monitor = fed("wape", y * scale, (y * scale)[:, None] + p - y[:, None])
    assert monitor.estimate("a").value == pytest.approx(math.sqrt(2 / math.pi) / 4, rel=0.1)


def test_auc_does_not_fall_when_a_models_scores_change_scale():
    y, p = scores(20_000)
    p[5000:, 0] /= 1000
    monitor = fed("roc_auc", y, p)
    assert monitor.estimate("a").value == pytest.approx(norm.cdf(2.5 / math.sqrt(2)), abs=0.01)
    assert not monitor.events


def test_r2_of_a_wandering_series_ranks_a_forecaster_above_the_running_mean():
    y = np.array([label for _, label in datasets.TrumpApproval()])
    p = np.column_stack([y.cumsum() / np.arange(1, len(y) + 1), y])[:-1]
    monitor, leaders = sa.MetricMonitor(["mean", "last"], "r2"), []
    for label, row in zip(y[1:], p, strict=True):
        monitor.update(label, row)
        leaders.append(monitor.best)
        assert not monitor.estimate("mean").value > 0.9
    assert leaders.count("last") > 0.9 * len(leaders)


@pytest.mark.parametrize("seed", range(3))
def test_values_and_intervals_stay_in_range_on_wild_streams(seed):
    rng = np.random.default_rng(seed)
    first, *others = rng.permutation(list(OF_SCORES)).tolist()
    monitor = sa.MetricMonitor(MODELS, first, also=others, period=None)
    for _ in range(25):
        size = rng.choice([1, 5, 300])
        y, p = scores(size, rng, rng.choice([0, 0.01, 0.5, 1]), rng.choice([-9, 0, 9], 3))
        p[rng.random(p.shape) < 0.2] = np.nan
        monitor.update_many(y, p ** rng.choice([0, 1, 50]), w=rng.choice([0, 1e-3, 1, 1e3], size))
        monitor.close_period()
        snapshot = monitor.snapshot()
        for name, estimates in {first: snapshot.models, **snapshot.also}.items():
            for found in filter(lambda each: each.samples, estimates.values()):
                assert -(name == "mcc") <= found.low <= found.value <= found.high <= 1, name
        known = [each.value for each in snapshot.models.values() if each.samples]
        if known and not snapshot.silent:
            pick = min if first == "calibration" else max
            assert snapshot.models[snapshot.best].value == pick(known)


def test_equal_classifiers_with_few_positives_keep_their_champion():
    streams = [scores(6000, seed, 0.03, (2.0, 2.0, 2.0)) for seed in range(8)]
    for metric, stream in itertools.product(("f1", "roc_auc"), streams):
        assert not fed(metric, *stream, period=50).events


@pytest.mark.parametrize(
    ("rates", "shared", "seed"),
    [((0.03, 0.03), 0.9, 2), ((0.3, 0.02), 0.5, 1), ((0.3, 0.02), 0, 6)],
)
def test_equal_precisions_keep_their_champion_if_they_seldom_differ_or_all_fall(
    rates, shared, seed
):
    monitor = sa.MetricMonitor(list("abcde"), "precision")
    monitor.update_many(*classifiers(10_000, rates, seed, shared))
    assert not monitor.events


def test_margin_and_tolerance_are_in_the_metrics_units():
    y, p = numbers(9000, errors=(12.0, 10.0))  # their squared errors are 44 apart
    assert [fed("rmse", y, p, margin=margin).champion for margin in (0.5, 3)] == ["b", "a"]
    assert fed("rmse", y, p, tolerance=11).snapshot().exceeding == ("a",)
    y, p = scores(4000, skills=(1.0, 2.5))
    monitor = fed("f1", y, p, tolerance=0.7)
    assert monitor.snapshot().exceeding == ("a",)
    [promotion] = [event for event in monitor.events if event.kind == "promotion"]
    assert promotion.estimate.low < 0.84 - 0.5 < promotion.estimate.high


def test_split_traffic_gives_a_gap_and_a_champion():
    y, p = scores(12_000, skills=(1.5, 2.5))
    canary = np.arange(len(y)) % 5 == 0
    p[canary, 0] = p[~canary, 1] = np.nan
    for rule in (None, sa.FixedWindow(30), sa.PaperRule()):
        monitor = fed("roc_auc", y, p, rule=rule)
        gap, truth = monitor.gap("b", "a"), np.diff(norm.cdf(np.array([1.5, 2.5]) / math.sqrt(2)))
        assert gap.low < truth < gap.high
        assert monitor.champion == "b"


@pytest.mark.parametrize(("metric", "power"), [("mae", 1), ("rmse", 2)])
def test_a_mean_has_the_weights_that_a_monitor_of_losses_gives(metric, power):
    y, p = numbers(3000, errors=np.linspace(1, 2, 3000)[:, None] + LATER[3500:6500, None])
    losses = sa.Monitor(["a"], period=100)
    losses.update_many(abs(p - y[:, None]) ** power)
    assert fed(metric, y, p).estimate("a").value ** power == pytest.approx(
        losses.estimate("a").value
    )


def test_the_state_stops_growing():
    monitor = sa.MetricMonitor(MODELS, "roc_auc", period=2000)
    for seed in range(5):  # whose scores alone take 2.4 MB
        monitor.update_many(*scores(20_000, seed))
        assert len(pickle.dumps(monitor)) < 1_200_000


@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1"])
def test_stray_classes_stop_counting(metric):
    y, p = classes(12_000)
    y, p = y[:9000], p[:9000]
    y[4000:4003] = ["cta", "dgo", "eum"]
    expected = OF_CLASSES[metric](y[5000:], p[5000:, 0], None)
    assert fed(metric, y, p).estimate("a").value == pytest.approx(expected, abs=0.02)


def test_a_class_that_has_gone_is_not_held_against_a_model_that_never_knew_it():
    y, p = classes(20_000)
    y, p = y[:13_500:-1], p[:13_500:-1]  # the last 1,500 have no yak
    p[y == "yak", 0], p[y == "yak", 1] = "cat", "yak"
    monitor = fed("balanced_accuracy", y, p)
    assert monitor.best == "a"
    assert monitor.estimate("a").value == pytest.approx(0.8 + 0.2 / 3, abs=0.04)


def test_scores_that_were_too_high_do_not_excuse_scores_that_are_too_low():
    y, p = scores(12_000, rate=0.2, skills=(2.5,))
    p[6000:] /= 30
    expected = OF_SCORES["calibration"](y[6000:], p[6000:, 0], np.ones(6000))
    assert fed("calibration", y, p).estimate("a").value == pytest.approx(expected, abs=0.02)


def test_calibration_outlives_one_score_that_is_no_probability():
    y, p = scores(8000)
    p[300, 0] = 1.2
    expected = OF_SCORES["calibration"](y[400:], p[400:, 0], np.ones(7600))
    assert fed("calibration", y, p).estimate("a").value == pytest.approx(expected, abs=0.03)


def test_a_recall_from_before_the_positives_stopped_has_a_wide_interval_until_they_return():
    y, p = scores(9000)
    y[4000:7000] = 0
    monitor = fed("recall", y[:7000], p[:7000])
    assert (monitor.estimate("a").low, monitor.estimate("a").high) == (0, 1)
    monitor.update_many(y[7000:], p[7000:])
    assert monitor.estimate("a").low > 0.8


@pytest.mark.parametrize("flags", [1, 30])
def test_a_few_lucky_flags_long_ago_do_not_win_on_precision(flags):
    y, p = scores(9000)
    p[:, 0] = 0
    p[np.flatnonzero(y)[:flags], 0] = 1
    monitor = fed("precision", y, p)
    assert monitor.best == monitor.champion == "b"
    assert math.isnan(monitor.estimate("a").value)


def test_r2_outlives_a_wild_first_label():
    y, p = numbers(6000)
    y[0] = 999_999_999
    assert fed("r2", y, p).estimate("a").value == pytest.approx(1 - 1 / 25, abs=0.01)


@pytest.mark.parametrize("scale", [lambda p: p**20, lambda p: p.round(2)], ids=["near 0", "tied"])
@pytest.mark.parametrize(("name", "within"), [("roc_auc", 0.0005), ("average_precision", 0.004)])
def test_scores_that_were_thinned_many_times_still_give_their_metric(name, within, scale):
    y, p = scores(60_000, rate=0.1, skills=(2.5, 4.0))
    state = fed(name, y, p := scale(p))._core.engine.metric_state
    folded = len(y) - state.waiting
    for model, sums in enumerate(state.sums):
        found = evaluated(state.metric, sums.between(-(2**63), 2**62))[0]
        assert len(sums.keys) < folded / 4
        expected = OF_SCORES[name](y[:folded], p[:folded, model], None)
        assert found == pytest.approx(expected, abs=within)
