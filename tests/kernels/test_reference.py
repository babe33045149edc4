"""The kernels against the authors' figures and against the naive reference."""

import itertools
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_assess as sa
from tests import naive
from tests.curves import curve_of

pytestmark = pytest.mark.filterwarnings("ignore:PaperRule with bound=0")

RULES = [
    sa.DefaultRule(),
    sa.PaperRule(),
    sa.PaperRule(delta=0.3, bound=0.5, max_window=6),
    sa.FixedWindow(3),
]
each_rule = pytest.mark.parametrize("rule", RULES, ids=repr)
seeds = st.integers(0, 2**32)


def published(name):
    lines = (Path(__file__).parents[1] / "data" / f"paper_{name}.jsonl").read_text().splitlines()
    return pytest.mark.parametrize("case", [json.loads(line) for line in lines])


@published("assess")
def test_assessment_matches_the_authors_implementation(case):
    rule = sa.PaperRule(delta=case["delta"], bound=case["bound"])
    estimate = sa.assess(case["losses"], case["sizes"], rule=rule)
    assert estimate.window == case["window"]
    assert estimate.value == pytest.approx(case["value"], rel=1e-12)


@published("select")
def test_selection_matches_the_authors_implementation(case):
    rule, losses = sa.PaperRule(delta=case["delta"], bound=case["bound"]), np.array(case["losses"])
    assert sa.select(losses, case["sizes"], rule=rule).best == case["best"]
    gap = sa.compare(losses[:, 0], losses[:, 1], case["sizes"], rule=rule)
    assert gap.window == case["gap_0_1"]["window"]
    assert gap.value == pytest.approx(case["gap_0_1"]["value"], rel=1e-12)


class Stream(NamedTuple):
    losses: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray

    @property
    def times(self):
        return np.repeat(np.arange(len(self.sizes)), self.sizes) * 60.0


def stream(seed, periods=24, largest=6):
    """Drifting losses with jumps and, on some seeds, weights, holes and failures."""
    rng = np.random.default_rng(seed)
    sizes, models = rng.integers(1, largest, periods), rng.integers(1, 5)
    jumps = rng.normal(0, 3, (periods, models)) * (rng.random((periods, models)) < 0.15)
    losses = np.repeat(jumps.cumsum(axis=0), sizes, axis=0) + rng.normal(size=(sizes.sum(), models))
    if rng.random() < 0.5:
        holes = rng.random(losses.shape) < 0.2
        losses[holes] = rng.choice([np.nan, np.inf, -1e200], holes.sum())
    weights = rng.uniform(0.2, 3, len(losses)) if rng.random() < 0.5 else np.ones(len(losses))
    return Stream(losses, sizes, weights)


def reference(rule, series):
    histories = [series[:periods] for periods in range(1, len(series) + 1)]
    if isinstance(rule, sa.FixedWindow):
        return [naive.fixed_window(history, rule.k) for history in histories]
    return [naive.paper_rule(h, rule.delta, rule.bound, rule.max_window) for h in histories]


def assert_agrees(estimate, answer):
    found = [getattr(estimate, field) for field in answer._fields]
    assert found == pytest.approx(list(answer), rel=1e-7, abs=1e-9, nan_ok=True)
    assert estimate.samples == 0 or estimate.low <= estimate.value <= estimate.high


@pytest.mark.parametrize("rule", RULES[1:], ids=repr)
@given(seed=seeds)
def test_streaming_and_batch_agree_with_the_reference_after_every_period(rule, seed):
    losses, sizes, weights = data = stream(seed)
    models = range(losses.shape[1])
    own = [reference(rule, naive.series_of(*data, model)) for model in models]
    pairs = {
        p: reference(rule, naive.series_of(*data, *p)) for p in itertools.combinations(models, 2)
    }
    monitor = sa.Monitor(models, period=None, rule=rule)
    trace = sa.replay(losses, sizes, rule=rule, w=weights)

    for period, end in enumerate(np.cumsum(sizes)):
        for row in range(end - sizes[period], end):
            monitor.update(losses[row], w=weights[row])
        monitor.close_period()
        for model in models:
            assert_agrees(monitor.estimate(model), own[model][period])
            assert trace.window[period, model] == own[model][period].window
        gaps = {pair: answers[period].value for pair, answers in pairs.items()}
        gaps |= {(b, a): -gap for (a, b), gap in gaps.items()}
        for pair, answers in pairs.items():
            assert_agrees(monitor.gap(*pair), answers[period])
        values = [answers[period].value for answers in own]
        assert trace.value[period] == pytest.approx(values, nan_ok=True)
        winner = naive.tournament(values, lambda a, b, gaps=gaps: gaps[a, b])
        assert winner is None or monitor.best == trace.best[period] == winner
    assert sa.select(losses, sizes, rule=rule, w=weights) == monitor.snapshot()


@given(seed=seeds)
def test_pooled_values_agree_with_the_reference_after_every_period(seed):
    losses, sizes, weights = stream(seed)
    sizes[0] += 1  # so that there is a variance from the start
    losses = np.nan_to_num(np.vstack([losses[0] + 1.5, losses]), posinf=2).clip(-50, 50)
    losses += np.random.default_rng(seed).normal(size=losses.shape)
    weights, models = np.append(1, weights), range(losses.shape[1])
    keys = [(model,) for model in models] + list(itertools.combinations(models, 2))
    steps = {
        k: list(naive.default_steps(naive.series_of(losses, sizes, weights, *k))) for k in keys
    }
    trace = sa.replay(losses, sizes, w=weights)
    for period, end in enumerate(np.cumsum(sizes)):
        claims = {k: (steps[k][period][0].value, steps[k][period][1], end) for k in keys}
        expected = naive.pooled([claims.pop((model,)) for model in models], claims)
        expected = expected.clip(losses[:end].min(axis=0), losses[:end].max(axis=0))
        assert trace.value[period] == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_one_model_agrees_with_the_reference(seed):
    losses, sizes, weights = stream(seed, periods=24 if seed % 2 else 170)
    if seed >= 4:  # a series that wanders
        losses += np.random.default_rng(seed).normal(size=(len(losses), 1)).cumsum(axis=0)
    series, monitor = naive.series_of(losses, sizes, weights, 0), sa.Monitor([0], period=None)
    for end, size, answer in zip(np.cumsum(sizes), sizes, naive.default_rule(series), strict=True):
        monitor.update_many(losses[end - size : end, :1], w=weights[end - size : end])
        monitor.close_period()
        assert_agrees(monitor.estimate(0), answer)
    assert monitor.snapshot().coverage[0] == pytest.approx(naive.coverage(series, sizes))


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_a_split_is_compared_by_its_stretches(share):
    rng = np.random.default_rng(0)
    losses, to_second = rng.normal(size=5000), rng.random(5000) < share
    arms = np.where(to_second, np.nan, losses), np.where(to_second, losses, np.nan)
    differences, weights = np.array(naive.stretches(*arms)).T
    gap = sa.compare(*arms, 5000)
    assert gap.samples == pytest.approx(len(weights), abs=1)
    assert gap.value == pytest.approx(np.average(differences, weights=weights), abs=0.003)


def test_the_guard_against_a_huge_weight_agrees_with_the_reference():
    losses, weights = np.random.default_rng(0).normal(size=(600, 1)), np.ones(600)
    losses[50], weights[50] = 2, 1e6
    answers = naive.default_rule(naive.series_of(losses, [10] * 60, weights, 0))
    assert abs(answers[-1].value) < 0.5
    values = sa.replay(losses, 10, w=weights).value[:, 0]
    assert values == pytest.approx([a.value for a in answers])


def test_the_spike_guard_agrees_with_the_reference():
    losses = np.random.default_rng(0).normal(size=(400, 1))
    losses[50] = 1e9
    answers = naive.default_rule(naive.series_of(losses, [10] * 40, np.ones(400), 0))
    assert abs(answers[-1].value) < 1
    assert sa.replay(losses, 10).value[:, 0] == pytest.approx([a.value for a in answers])


@each_rule
@given(seed=seeds)
def test_chunking_and_reading_change_nothing_even_with_late_samples(rule, seed):
    data, rng = stream(seed, largest=400 if seed % 3 == 0 else 6), np.random.default_rng(seed)
    losses, _, weights = data
    times = data.times - rng.exponential(300, len(losses)) * (rng.random(len(losses)) < 0.2)
    models = range(losses.shape[1])
    whole, pieces = (sa.Monitor(models, period="1min", rule=rule) for _ in range(2))
    whole.update_many(losses, t=times, w=weights)
    for rows in np.array_split(np.arange(len(losses)), np.sort(rng.integers(0, len(losses), 12))):
        if rng.random() < 0.5:
            pieces.update_many(losses[rows], t=times[rows], w=weights[rows])
        else:
            for row in rows:
                pieces.update(losses[row].tolist(), t=times[row], w=weights[row])
        pieces.snapshot()
        curve_of(pieces, 0)
    assert pieces.snapshot() == whole.snapshot()
    whole.close_period()
    pieces.close_period()
    assert pieces.snapshot() == whole.snapshot()
    assert whole.snapshot().samples == len(losses)


@each_rule
@given(seed=seeds)
def test_the_order_of_models_changes_nothing(rule, seed):
    losses, sizes, weights = stream(seed)
    losses[0] = np.random.default_rng(seed).normal(size=losses.shape[1])  # no ties for lack of data
    order = np.random.default_rng(seed).permutation(losses.shape[1])
    plain = sa.replay(losses, sizes, rule=rule, w=weights)
    shuffled = sa.replay(losses[:, order], sizes, rule=rule, w=weights)
    rounding = 1e-9 * isinstance(rule, sa.DefaultRule)  # pooling works through the models in order
    np.testing.assert_allclose(shuffled.value, plain.value[:, order], rounding, rounding)
    np.testing.assert_array_equal(order[shuffled.best], plain.best)


@each_rule
@given(seed=seeds)
def test_scores_mirror_losses(rule, seed):
    losses, sizes, _ = stream(seed)
    as_losses = sa.replay(losses, sizes, rule=rule)
    as_scores = sa.replay(-losses, sizes, rule=rule, higher_is_better=True)
    np.testing.assert_allclose(as_scores.value, -as_losses.value)
    np.testing.assert_array_equal(as_scores.best, as_losses.best)


@each_rule
@given(seed=seeds)
def test_best_agrees_with_the_gaps_of_its_matches(rule, seed):
    losses = np.random.default_rng(seed).integers(0, 2, (30, 7))  # full of ties
    snapshot = sa.select(losses, 3, rule=rule)
    assert len(snapshot.matches) == 6
    assert snapshot.matches[-1].winner == snapshot.best
    for match in snapshot.matches:
        assert match.winner == (match.second if match.gap.value > 0 else match.first)


@each_rule
@given(seed=seeds)
def test_summaries_give_the_answer_of_their_rows(rule, seed):
    losses, sizes, weights = data = stream(seed)
    names = [f"m{model}" for model in range(losses.shape[1])]
    by_rows, by_summaries = (sa.Monitor(names, period="1min", rule=rule) for _ in range(2))
    by_rows.update_many(losses, t=data.times, w=weights)
    for rows in np.split(np.arange(len(losses)), np.cumsum(sizes)[:-1]):
        time, even, odd = data.times[rows[0]], rows[::2], rows[1::2]
        first = sa.Summary.of(losses[even, ::-1], models=names[::-1], t=time, w=weights[even])
        by_summaries.update_summary(
            first.merge(sa.Summary.of(losses[odd], models=names, w=weights[odd]))
        )
    found, expected = by_summaries.snapshot(), by_rows.snapshot()
    for field in ("periods", "samples", "last_time", "best", "unscored", "failed"):
        assert getattr(found, field) == getattr(expected, field)
    for name in names:
        for a, b in [(found.models, expected.models), (found.gaps, expected.gaps)]:
            assert a[name].to_dict() == pytest.approx(b[name].to_dict())
