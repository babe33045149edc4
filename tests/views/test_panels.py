"""What pages and tables say, as far as that needs no browser."""

import json
import re

import numpy as np
import pytest

import stream_assess as sa
from stream_assess.dashboard._messages import LivePage


def message(monitor, segment=None, model=None):
    return json.loads(LivePage(monitor).message(None, segment, model))


def test_close_values_get_enough_digits():
    monitor = sa.Monitor(["a", "b", "c", "far"])
    monitor.update_many([[1000.1, 1000.2, 1000.3, 123456.78]] * 5)
    for text in (repr(monitor).partition("\n")[2], message(monitor)["panels"]["standings"]):
        assert all(value in text for value in ("1000.1", "1000.2", "1000.3", "123,457"))


def test_a_pooled_value_is_shown_beside_the_models_own():
    rng = np.random.default_rng(0)
    losses = rng.normal(0, 3, (400, 1)) + rng.normal([10, 11], 0.1, (400, 2))
    losses[:360, 1] = np.nan  # so its own few samples hold luck, which its rival's show
    monitor, alone = sa.Monitor(["a", "b"], period=10), sa.Monitor(["b"], period=10)
    monitor.update_many(losses)
    alone.update_many(losses[:, 1:])
    pooled, own = monitor.estimate("b").value, alone.estimate("b").value
    view = message(monitor, model="b")
    assert f"has {pooled:.4g}, on" in view["panels"]["focus"]
    assert f"Alone it has {own:.4g}" in view["panels"]["focus"]
    assert "adjusted by comparing" in view["panels"]["standings"]
    assert json.loads(view["figures"]["curves"])["layout"]["shapes"][1]["y0"] == pooled
    assert "adjusted" not in message(alone)["panels"]["standings"]


def test_among_many_models_each_is_shown_its_own_value():
    monitor = sa.Monitor([f"m{number}" for number in range(30)], period=10)
    monitor.update_many(np.random.default_rng(0).normal(100 * np.arange(1, 31), 1, (300, 30)))
    for number in range(0, 30, 7):
        shown = re.findall(r"has ([\d.]+)", message(monitor, model=f"m{number}")["panels"]["focus"])
        assert {round(float(value), -2) for value in shown} == {100 * (number + 1)}


def test_a_segment_says_how_much_it_borrows():
    monitor = sa.Monitor(["a", "b"], period=20)
    losses = np.random.default_rng(0).exponential([1, 1.2], (2000, 2))
    monitor.update_many(losses, segment=["eu", "us"] * 1000)
    share, view = f"{monitor.segments['eu'].snapshot().borrowed:.0%}", message(monitor, "eu")
    assert f"borrowing {share}" in view["panels"]["standings"]
    assert f"borrows {share}" in view["overview"]["rows"][0]


def test_a_further_measure_has_its_own_window_and_a_barred_line_is_marked():
    monitor, rng = sa.Monitor(["a", "b"], period=10, limits={"cost": 3}), np.random.default_rng(0)
    for step in range(1000):
        cost = {"a": rng.random() + 5 * (step >= 800), "b": 1}
        monitor.update(rng.random(2) + np.arange(2), measures={"cost": cost})
    snapshot = monitor.snapshot()
    cost = snapshot.also["cost"]["a"]
    assert cost.window < snapshot.models["a"].window
    assert re.search(f"{cost.value:.4g} +{cost.window} +barred", repr(snapshot))
    assert "a (barred)" in message(monitor)["figures"]["history"]


@pytest.mark.parametrize("higher_is_better", [False, True])
def test_the_costs_mark_the_winner_among_those_that_cover_all(higher_is_better):
    sign = -1 if higher_is_better else 1
    values = np.random.default_rng(0).normal([0.2, 0, 0.1], 1, (3000, 3))
    values[:, 2] = np.where(values[:, 2] < -2, values[:, 2], np.nan)
    log = dict(zip(["poor", "good", "picky"], sign * values.T, strict=True))
    report = sa.report(log, period=10, higher_is_better=higher_is_better)
    rows = repr(report).partition("following each choice")[2].splitlines()
    assert [row.split()[:2] for row in rows if "winner" in row] == [["always", "good"]]
    assert sum("fixed window" in row for row in rows) == 1


def test_nothing_shown_grows_with_the_number_of_models():
    sizes = []
    for count in (150, 300):
        monitor = sa.Monitor([f"m{i:03}" for i in range(count)], period=5, champion="m149")
        monitor.update_many(np.random.default_rng(0).random((15, count)) + np.arange(count))
        view = message(monitor, model="m120")
        assert [name for name, _ in view["models"][-3:]] == ["m099", "m120", "m149"]
        assert f"first 100 of {count} models" in view["panels"]["standings"]
        sizes.append([len(json.dumps(view)), len(repr(monitor)), len(monitor._repr_html_())])
    assert sizes[1] == pytest.approx(sizes[0], rel=0.05)
