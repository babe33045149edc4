"""Columns that would give a confident wrong answer if they were taken at face value."""

import pickle

import numpy as np
import pandas as pd
import pytest

import stream_assess as sa


def test_scores_that_are_read_as_losses_get_a_warning_and_no_real_lead():
    scores = np.random.default_rng(0).normal([0.9, 0.6], 0.02, (200, 2))
    frame = pd.DataFrame(scores, columns=["accuracy_good", "accuracy_bad"]).assign(region="eu")
    report = pickle.loads(pickle.dumps(sa.report(frame, by="region")))
    for snapshot in (report.snapshot, report.segments["eu"].snapshot):
        assert "higher_is_better" in snapshot.warnings["direction"]
        assert "lead is real" not in snapshot.verdict
    right = sa.report(frame, higher_is_better=True).snapshot
    assert (right.best, dict(right.warnings)) == ("accuracy_good", {})
    assert not sa.report(frame.add_suffix("_error")).snapshot.warnings


def test_no_segment_is_said_to_have_a_clear_leader_under_such_a_warning(tmp_path):
    scores = np.random.default_rng(0).normal([[0.9, 0.6], [0.7, 0.8]] * 200, 0.02)
    frame = pd.DataFrame(scores, columns=["accuracy_a", "accuracy_b"])
    for higher_is_better, clear in ((None, False), (True, True)):
        options = {"by": "region", "higher_is_better": higher_is_better}
        sa.report(frame.assign(region=["eu", "us"] * 200), **options).to_html(tmp_path / "r.html")
        page = (tmp_path / "r.html").read_text("utf-8")
        assert ("clearly beats" in page) == (", 1 clearly" in page) == clear


@pytest.mark.parametrize("level", [20_000, 3])
def test_ids_and_features_are_left_out_and_poor_models_stay(level, tmp_path):
    random = np.random.default_rng(0)
    age = random.integers(18, 90, 1000)
    y = random.poisson(level * age / 50 * random.exponential(1, 1000))
    models = {
        "good": random.normal(y, level / 5),
        "zero": np.zeros(1000),
        "shuffled": random.permutation(y),
        "in_cents": 100 * y,
        "diverged": random.normal(0, 1e10, 1000),
    }
    frame = pd.DataFrame({"store": random.integers(1, 46, 1000), "AGEP": age, "y": y, **models})
    report = sa.report(frame, target="y")
    assert list(report.snapshot.models) == list(models)
    report.to_html(tmp_path / "page.html")
    assert "(does not follow the target)" in (tmp_path / "page.html").read_text()
    assert "store" in sa.report(frame, target="y", models=["store", "good"]).snapshot.models
