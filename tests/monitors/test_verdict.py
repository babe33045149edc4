"""What a snapshot says in words."""

import numpy as np
import pytest

import stream_assess as sa

NOISE = np.random.default_rng(0).normal(size=(2000, 3))
TWINS = np.column_stack([NOISE[:, 0], NOISE[:, 0].reshape(-1, 2)[:, ::-1].ravel()])


def snapshot_of(losses, **options):
    monitor = sa.Monitor(["old", "new", "odd"][: np.shape(losses)[1]], **options)
    monitor.update_many(losses)
    return monitor.snapshot()


@pytest.mark.parametrize(
    ("losses", "options", "phrases"),
    [
        (np.zeros((0, 2)), {}, ["too little data"]),
        ([[2, 1]], {}, ["Best now: new, ahead of old by 1", "too little data", "5 more periods"]),
        (NOISE + np.array([3, 1, 9]), {}, ["Best now: new, ahead of old", "is real; deploy new"]),
        (NOISE + np.array([3, 1, 9]), {"higher_is_better": True}, ["odd, ahead of old by 6"]),
        (NOISE + np.array([3, 1, 9]), {"margin": 5}, ["is real; keep old", "within the margin"]),
        (NOISE + np.array([3, 1, 9]), {"tolerance": 0}, ["beyond the tolerance"]),
        (TWINS, {"period": 10}, ["level with new", "told from new; deploy old"]),
        ([[2, 1]] * 50 + [[2, np.nan]] * 150, {}, ["no rival", "new has gone unscored"]),
        ([[1.5]] * 3, {}, ["Best now: old, with a loss of 1.5"]),
        ([[np.nan, 1]] * 3, {}, ["No other model can be compared with it; keep old"]),
    ],
)
def test_the_verdict(losses, options, phrases):
    snapshot = snapshot_of(losses, **options)
    assert [phrase for phrase in phrases if phrase not in snapshot.verdict] == []
    assert repr(snapshot).startswith(snapshot.verdict)
    assert snapshot.to_dict()["verdict"] == snapshot.verdict


def test_the_lead_is_dated_as_the_trace_has_it():
    losses = NOISE[:, :2] + np.where(np.arange(2000)[:, None] < 1200, [0, 1], [2, 1])
    since = np.flatnonzero(sa.replay(losses, 10).best == 0).max() + 2
    assert 120 < since < 126
    assert f"best since period {since}." in snapshot_of(losses, period=10).verdict


def test_only_rivals_within_chance_are_tied():
    losses = np.column_stack([TWINS, NOISE[:, 2] + 1])
    assert snapshot_of(losses, period=10).tied == ("new",)


def test_coverage_shows_only_when_it_is_partial():
    assert "coverage" not in repr(snapshot_of(NOISE))
    losses = np.where(np.arange(2000)[:, None] % 4 < [4, 1, 4], NOISE, np.nan)
    snapshot = snapshot_of(losses, period=20)
    assert snapshot.coverage == pytest.approx({"old": 1, "new": 0.25, "odd": 1})
    assert " 25%" in repr(snapshot)


def test_names_stay_text_in_the_verdict():
    snapshot = sa.select({"<b>\x1b": [1.0], "b": [2.0]})
    assert "\x1b" not in snapshot.verdict
    assert "<b>" not in snapshot._repr_html_()


@pytest.mark.parametrize("failures", [500, 3000])
def test_a_model_that_always_fails_gets_one_warning_and_spoils_no_lead(failures):
    losses = np.random.default_rng(0).normal([1, 2, 3], 0.1, (4000, 3))
    losses[-failures:, 2] = np.inf
    monitor = sa.Monitor(["a", "b", "c"], period=100)
    monitor.update_many(losses)
    assert list(monitor.snapshot().warnings) == ["failing"]
    assert "The lead is real" in monitor.snapshot().verdict


def test_a_lead_too_small_to_show_as_a_percentage_gets_none():
    monitor = sa.Monitor(["a", "b"])
    monitor.update([10_000, 10_001])
    assert "ahead of b by 1, " in monitor.snapshot().verdict
