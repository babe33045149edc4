import numpy as np

import stream_assess as sa
from stream_assess.dashboard._past import MOST_ROWS, NEWEST_ROWS, Past


def test_it_is_bounded_spans_the_run_and_agrees_with_a_replay():
    losses = np.random.default_rng(0).random((5000, 3))
    monitor, history = sa.Monitor(range(3)), Past()
    for row in losses:
        monitor.update(row)
        history.add(monitor.snapshot())
    trace, periods = history.read()

    assert MOST_ROWS / 2 <= len(trace) <= MOST_ROWS
    assert periods[0] == 1
    assert periods[-NEWEST_ROWS:].tolist() == list(range(5001 - NEWEST_ROWS, 5001))
    assert np.diff(periods).max() <= len(losses) / 100
    whole = sa.replay(losses)
    for field in ("value", "window", "low", "high", "best", "champion"):
        np.testing.assert_allclose(getattr(trace, field), getattr(whole, field)[periods - 1])


def test_a_late_sample_corrects_the_row_of_its_close():
    monitor, history = sa.Monitor(["a"], period="1h", rule=sa.FixedWindow(5)), Past()
    for loss, time in [(1, "2024-01-01 05:00"), (3, "2024-01-01 05:30")]:
        monitor.update(loss, t=time)
        monitor.close_period()
        history.add(monitor.snapshot())
    trace, periods = history.read()
    assert (periods.tolist(), trace.value.tolist()) == ([1], [[2]])


def test_a_model_that_returns_has_no_past():
    monitor, history = sa.Monitor(["a", "b"]), Past()
    monitor.update([1, 2])
    for change in (lambda name: None, monitor.remove, monitor.add):
        change("a")
        history.add(monitor.snapshot())
    trace, _ = history.read()
    assert trace.models == ("b", "a")
    np.testing.assert_array_equal(trace.value, [[2, np.nan]])
