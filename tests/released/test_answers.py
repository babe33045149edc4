"""What the public API answers on fixed streams, so that a change of structure moves no result.

After a change that is meant to move one, record them again:
python -m tests.released.test_answers
"""

import json
import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import stream_assess as sa

RECORDED = Path(__file__).with_name("answers.json")
MODELS, ROWS = ["a", "b", "c"], 1500
RULES = {"default": None, "paper": sa.PaperRule(bound=1.0), "fixed": sa.FixedWindow(7)}
STEP = np.arange(ROWS)


def noise(salt):
    """Uniform on [0, 1), with no generator whose stream a release of numpy could change."""
    return (STEP * STEP * 7919 + STEP * 104729 * salt + salt * salt) * (2 * salt + 1) % 9973 / 9973


def losses():
    """`b` takes the lead from `a` part-way, and `c` is sometimes unscored or fails."""
    c = np.where(STEP % 11 == 0, np.nan, 1.1 + noise(3) + np.sin(STEP / 60) / 2)
    return np.c_[noise(1) + 1.5 * (STEP > 600), noise(2) + 0.7, np.where(STEP % 97, c, np.inf)]


def times():
    """Every fifth is late, and one is a year ahead."""
    return 1.7e9 + 40.0 * STEP - 1500 * (STEP % 5 == 2) + 3.2e7 * (STEP == 700)


def regression():
    y = 20 + 5 * np.sin(STEP / 40) + noise(4)
    return y, y[:, None] + (np.nan_to_num(losses(), posinf=3) * np.c_[noise(5) - 0.3])


def classification():
    y = (noise(6) < 0.3).astype(int)
    skill = np.c_[0.45 - 0.4 * (STEP > 600), np.full(ROWS, 0.3), np.full(ROWS, 0.1)]
    return y, skill * y[:, None] + (1 - skill) * np.c_[noise(7), noise(8), noise(9)]


def said(monitor):
    trace = monitor.history()
    return {
        "snapshot": monitor.snapshot().to_dict(),
        "events": [event.to_dict() for event in monitor.events],
        "history": [np.nansum(trace.value), np.nansum(trace.low), int(trace.window.sum())],
        "segments": {name: part.snapshot().to_dict() for name, part in monitor.segments.items()},
    }


def one_by_one(rule, period):
    monitor = sa.Monitor(MODELS, rule=RULES[rule], period=period, tolerance=1.6, margin=0.01)
    for i, (row, time) in enumerate(zip(losses().tolist(), times().tolist(), strict=True)):
        monitor.update(row, t=time, w=1 + i % 2)
    return said(monitor)


def by_segment(period):
    monitor = sa.Monitor(MODELS, period=period)
    names = np.array(["x", "y", "x"])[STEP % 3]
    monitor.update_many(losses()[:900], t=times()[:900], segment=names[:900])
    for row, time, name in zip(losses()[900:], times()[900:], names[900:].tolist(), strict=True):
        monitor.update(dict(zip(MODELS, row.tolist(), strict=True)), t=time, segment=name)
    return said(monitor)


def split_traffic():
    monitor, rows = sa.Monitor(MODELS, period=25), losses()
    rows[noise(10) < 0.8, 1] = rows[noise(10) >= 0.8, 0] = rows[1000:, 2] = np.nan
    monitor.update_many(rows)
    return said(monitor)


def changing_models():
    monitor, rows = sa.Monitor(MODELS[:2], period=None, higher_is_better=True), losses()
    for start in range(0, ROWS, 30):
        if start == 450:
            monitor.add("c")
        if start == 1200:
            monitor.remove("a")
        part = {name: rows[start : start + 30, MODELS.index(name)] for name in monitor.models}
        monitor.update_summary(sa.Summary.of(part))
        monitor.close_period()
    return said(monitor)


def late_labels(loss, period):
    y, predictions = classification() if loss in ("log", "brier") else regression()
    ledger = sa.Ledger(sa.Monitor(MODELS, period=period), loss=loss, max_pending=120)
    for i, row in enumerate(predictions.tolist()):
        ledger.record(i, row, t=1.7e9 + 40 * i if isinstance(period, str) else None)
        if i >= 45 and i % 13:
            ledger.label(i - 45, y[i - 45].item())
    counts = [ledger.pending, ledger.expired, ledger.repeated, ledger.unknown]
    return said(ledger.monitor) | {"counts": counts}


def metric(name, also, rule):
    y, predictions = regression() if name in ("rmse", "wape") else classification()
    monitor = sa.MetricMonitor(MODELS, name, also=also, period=30, rule=RULES[rule])
    monitor.update_many(y[:1000], predictions[:1000])
    for label, row in zip(y[1000:].tolist(), predictions[1000:].tolist(), strict=True):
        monitor.update(label, row)
    return said(monitor)


def blend():
    blended = sa.Blend(MODELS, period=5, horizon=2)
    blended.update_many(*regression())
    return [dict(blended.weights), blended.predict([1, 2, 3]), blended.interval([1, 2, None])]


def quantile(rule):
    tracker = sa.Quantile(0.9, period=10, rule=sa.PaperRule() if rule == "paper" else RULES[rule])
    for value in losses()[:, 0].tolist():
        tracker.update(value)
    return [tracker.value, tracker.window]


def batch(rule):
    rows, options = losses()[:, :2], {"rule": RULES[rule], "horizon": 3}
    trace = sa.replay(rows, 15, **options)
    return {
        "assess": sa.assess(rows[:, 0], 15, **options).to_dict(),
        "compare": sa.compare(rows[:, 0], rows[:, 1], 15, **options).to_dict(),
        "select": sa.select(rows, 15, **options).to_dict(),
        "replay": [trace.value.sum(), trace.high[5:].sum(), trace.champion.sum(), trace.best.sum()],
    }


CASES = {
    **{f"{r}, period {p}": partial(one_by_one, r, p) for r in RULES for p in (20, "10min")},
    "default, period 1": partial(one_by_one, "default", 1),
    **{f"segments, period {p}": partial(by_segment, p) for p in (1, 20, "10min")},
    "split traffic": split_traffic,
    "changing models": changing_models,
    "ledger, squared": partial(late_labels, "squared", 10),
    "ledger, pinball": partial(late_labels, "pinball:0.8", "10min"),
    "ledger, log": partial(late_labels, "log", 1),
    "f1": partial(metric, "f1", ["recall", "roc_auc"], "default"),
    "roc_auc": partial(metric, "roc_auc", ["mcc"], "fixed"),
    "rmse": partial(metric, "rmse", ["r2"], "default"),
    "wape": partial(metric, "wape", [], "paper"),
    "blend": blend,
    **{f"quantile, {rule}": partial(quantile, rule) for rule in RULES},
    **{f"batch, {rule}": partial(batch, rule) for rule in RULES},
}


def leaves(tree, path=""):
    """Each number or text by its path."""
    if isinstance(tree, dict | list | tuple):
        branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
        for key, branch in branches:
            yield from leaves(branch, f"{path}/{key}")
    else:
        yield path, tree.item() if isinstance(tree, np.generic) else tree


def rounded(value):
    return float(f"{value:.9g}") if isinstance(value, float) and math.isfinite(value) else value


@pytest.mark.parametrize("case", CASES)
def test_the_answer_is_as_recorded(case):
    recorded, found = json.loads(RECORDED.read_text())[case], dict(leaves(CASES[case]()))
    for path, value in recorded.items():
        close = pytest.approx(value, rel=1e-6, abs=1e-9) if isinstance(value, float) else value
        assert found[path] == close, path
    assert [path for path in found.keys() - recorded if path.startswith("/events")] == []


if __name__ == "__main__":
    answers = {
        case: {path: rounded(value) for path, value in leaves(answer())}
        for case, answer in CASES.items()
    }
    lines = (f"{json.dumps(case)}: {json.dumps(answer)}" for case, answer in answers.items())
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
