"""Quantiles and blends under saving, threads and Ctrl-C."""

import copy
import pickle
import threading

import numpy as np
import pytest

import stream_assess as sa
from stream_assess._monitors.saving import storage
from tests.monitors.test_interrupts import struck_everywhere

ROWS = np.random.default_rng(0).normal(size=(900, 3)).tolist()
KINDS = {
    "quantile": lambda: sa.Quantile(0.8),
    "late": lambda: sa.Quantile(0.8, period="1min", horizon=6),
    "paper": lambda: sa.Quantile(0.8, period=7, rule=sa.PaperRule(max_window=9)),
    "blend": lambda: sa.Blend(["a", "b", "c"], period=7),
    "timed blend": lambda: sa.Blend(["a", "b", "c"], period="1min", horizon=3),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=list(KINDS))


def fed(tracker, start, stop):
    for index, row in enumerate(ROWS[start:stop], start):
        t = 9 * index - 100 * (index % 7 == 0) if tracker._core.timed else None
        if isinstance(tracker, sa.Blend):
            tracker.update(0.1, row[:2] + [row[2] if index % 3 else None], t=t)  # noqa: RUF005
        else:
            tracker.update(row[0], t=t)
    return tracker


def said(tracker):
    if isinstance(tracker, sa.Blend):
        return dict(tracker.weights), tracker.interval([1, 2, 3], level=0.7)
    return tracker.q, tracker.value, tracker.window


@each_kind
@pytest.mark.parametrize("stop", [0, 1, 403])
def test_a_saved_one_goes_on_to_the_last_bit(make, stop, tmp_path):
    tracker = fed(make(), 0, stop)
    tracker.save(tmp_path / "state")
    twins = type(tracker).load(tmp_path / "state"), pickle.loads(pickle.dumps(tracker))
    expected = said(fed(make(), 0, 900))
    for twin in (*twins, copy.deepcopy(tracker), tracker):
        assert said(fed(twin, stop, 900)) == expected


def test_a_file_of_another_kind_is_named(tmp_path):
    sa.Quantile(0.5).save(tmp_path / "state")
    with pytest.raises(ValueError, match="it holds a quantile, not a blend"):
        sa.Blend.load(tmp_path / "state")


@pytest.mark.parametrize(
    ("array", "field", "value"),
    [
        ("digests", "length", 288),
        ("digests", "settled", -1),
        ("track", "paces", 13),
        ("header", "shown_values", 5),
        ("header", "open_rows", 7),
        ("header", "horizon", 0),
    ],
)
def test_counters_that_a_kernel_would_trust_are_checked(array, field, value, tmp_path):
    contents = fed(KINDS["blend"](), 0, 50)._contents()
    contents.arrays[array][field] = value
    storage.write(tmp_path / "state", "blend", lambda: contents, overwrite=False)
    with pytest.raises(ValueError, match="damaged"):
        sa.Blend.load(tmp_path / "state")


@each_kind
def test_an_interrupted_update_or_read_happens_whole_or_not_at_all(make):
    before = fed(make(), 0, 48)
    outcomes = [said(fed(fed(copy.deepcopy(before), 48, stop), 49, 70)) for stop in (48, 49)]
    struck = struck_everywhere(lambda: fed(make(), 0, 48), lambda each: said(fed(each, 48, 49)), 2)
    seen = {outcomes.index(said(fed(tracker, 49, 70))) for tracker in struck}
    assert seen == {0, 1}


def test_threads_lose_no_value():
    tracker = sa.Quantile(0.5, rule=sa.FixedWindow(10**6), period=100)

    def work(first):
        for value in range(first, 40_000, 4):
            tracker.update(float(value))
            _ = value % 997 or tracker.value

    threads = [threading.Thread(target=work, args=(first,)) for first in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (tracker.value, tracker.window) == (19_999, 400)
