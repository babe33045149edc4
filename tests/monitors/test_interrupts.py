"""A call that is interrupted happens whole or not at all, as a twin that never is will show.

For a long run: INTERRUPTED_SEQUENCES=1000 pytest tests/monitors/test_interrupts.py
"""

import contextlib
import copy
import gc
import itertools
import os
import random
import signal
import sys
import threading

import numpy as np
import pytest

import stream_assess as sa
from stream_assess._kernels.layout import BOUNDED
from stream_assess._monitors.base import core_of
from stream_assess._monitors.saving import storage
from stream_assess._monitors.saving.cores import capture
from stream_assess._monitors.summary import sums_of
from stream_assess.spark._sink import _count_once

SEQUENCES = int(os.environ.get("INTERRUPTED_SEQUENCES", 60))
CALLS = 80
HOUR = 3600


@contextlib.contextmanager
def at_line(number):
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_globals.get("__name__", "").startswith("stream_assess"):
            return None
        if event == "line" and next(lines) == number:
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


def by_hook(rng):
    return at_line(rng.randrange(rng.choice([12, 60, 200, 600])))


@contextlib.contextmanager
def by_signal(rng):
    """One Ctrl-C, or a burst that also strikes the recovery from the first."""

    def strike(_, frame):
        if frame.f_code is strike.__code__:
            return  # on a busy machine a burst would nest without end
        while frame and not frame.f_globals.get("__name__", "").startswith("stream_assess"):
            if frame.f_globals.get("__name__") == "logging":
                return  # it could be left with its own lock held, and hang later tests' threads
            frame = frame.f_back
        if frame:
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, strike)
    gc.disable()  # hypothesis has a callback on it, in which an interrupt is lost
    signal.setitimer(signal.ITIMER_REAL, 10 ** rng.uniform(-5.5, -3.7), rng.choice([0, 5e-5]))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
        gc.enable()


class Subject:
    """A ledger, its monitor, and the events that they have announced."""

    def __init__(self, limits, options):
        self.told = []
        self.monitor = sa.Monitor(["a", "b"], on_event=self.told.append, **options)
        self.ledger = sa.Ledger(self.monitor, loss="absolute", **limits)

    def take(self, name, arguments, keywords):
        owner = self.ledger if name.startswith(("record", "label")) else self.monitor
        with contextlib.suppress(ValueError):  # as for a summary that would overfill its period
            getattr(owner, name)(*arguments, **keywords)

    def account(self):
        """All that would be saved."""
        fields, arrays, _ = capture(core_of(self.monitor))
        for series in [array for name, array in arrays.items() if name.startswith("series")]:
            for end in ("low", "high"):  # leftovers, until a read asks for the interval
                series["estimate"][end][series["freshness"] != BOUNDED] = 0
        saved = {name: array.tobytes() for name, array in arrays.items()}
        return repr((fields, self.ledger._ledger.capture(), self.monitor.best)), saved

    def glance(self):
        """Enough to tell whether a call happened. Unlike a save, it leaves the buffer alone."""
        core = core_of(self.monitor)
        models, ledger = self.monitor.models, repr(self.ledger)
        *counts, periods = core.engine.state.header[
            ["samples", "open_rows", "late_rows", "misdated", "periods"]
        ].item()
        rows = sum(counts) + len(core.intake.waiting)
        return models, ledger, rows, periods, counts[0], self.ledger._ledger.pace.recorded


def new_subjects(rng):
    limits = {"max_pending": rng.choice([3, 100]), "max_age": rng.choice([None, "4h"])}
    options = {
        "period": rng.choice([1, 1, 3, 7, 20, None, "1h", "1h", "1h"]),
        "rule": rng.choice([None, None, sa.FixedWindow(5), sa.PaperRule(bound=10)]),
        "tolerance": 2.0,
    }
    return [Subject(limits, options) for _ in range(2)], options["period"] == "1h" or limits[
        "max_age"
    ]


def calls(rng, monitor, dated):
    """Losses that swap now and then, at times that are mostly in order."""
    now, ids, names = 1.7e9, [], itertools.count()
    segmented = rng.random() < 0.5
    for turn in itertools.count():
        models = monitor.models

        def row(turn=turn, models=models):
            return [rng.random() + 4 * ((i + turn // 25) % 2 == 0) for i in range(len(models))]

        now += rng.choice([0, HOUR / 2, HOUR])
        t = now + HOUR * rng.choices([0, -3, 30, 2000], [30, 3, 1, 0.3])[0]
        when = {"t": t} if dated else {}
        weight = {"w": rng.choice([0, 0.5, 3])} if rng.random() < 0.2 else {}
        where = {"segment": rng.choice(["eu", "us", turn])} if segmented and turn % 5 else {}
        kind = rng.choices(range(10), [8, 3, 6, 5, 1, 1, 0.4, 0.4, 1, 1])[0]
        if kind == 0:
            yield "update", [rng.choice([row(), row(), {models[0]: 1.0}])], when | weight | where
        elif kind == 1:
            rows = [row() for _ in range(rng.choice([2, 30, 300]))]
            times = now + np.linspace(0, HOUR * min(len(rows) / 2, 20), len(rows))
            now = times[-1]
            yield "update_many", [rows], ({"t": times} if dated else {}) | weight | where
        elif kind == 2:
            ids.append(turn)
            yield "record", [rng.choice([turn] * 9 + ids[:1]), row()], when | weight | where
        elif kind == 3:
            yield "label", [rng.choice(ids[-4:] or [-1]), 0.0], weight
        elif kind == 4:
            yield "update_summary", [sa.Summary.of([row()], models=models, **when)], where
        elif kind == 5:
            yield "close_period", [], {}
        elif kind == 6:
            yield "add", [next(names)], {}
        elif kind == 7:
            yield "remove", [rng.choice(models)], {}
        elif kind == 8:
            ids += [turn, turn + 0.25, turn + 0.5]
            some = [*ids[-3:], ids[0]]
            yield "record_many", [some, [row() for _ in some]], when | weight | where
        else:
            yield "label_many", [[-1, *ids[-5:]], [0.0] * (1 + len(ids[-5:]))], {}


def is_free(lock):
    return not lock._is_owned()


def run_sequence(seed, interruption):
    """Returns how many calls were interrupted and did not happen, and how many did."""
    rng = random.Random(seed)
    (struck, twin), dated = new_subjects(rng)
    outcomes = [0, 0]
    for call in itertools.islice(calls(rng, twin.monitor, dated), CALLS):
        try:
            with interruption(rng):
                struck.take(*call)
        except KeyboardInterrupt:
            assert is_free(core_of(struck.monitor).lock)
            happened = struck.glance() != twin.glance()
            outcomes[happened] += 1
            if not happened:
                continue
        twin.take(*call)
        assert struck.glance() == twin.glance(), (seed, call)
    assert struck.account() == twin.account(), seed
    for subject in (struck, twin):
        subject.monitor.close_period()
    assert repr(struck.told) == repr(twin.told) == repr(list(twin.monitor.events)), seed
    return *outcomes, len(twin.told)


needs_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no timer signals")


@pytest.mark.parametrize("interruption", [by_hook, pytest.param(by_signal, marks=needs_timers)])
def test_an_interrupted_stream_goes_on_as_its_twin(interruption):
    totals = np.sum([run_sequence(seed, interruption) for seed in range(SEQUENCES)], axis=0)
    print("undone, done and events:", totals)
    assert totals.all()


def misdated():
    """A monitor whose next sample shows that an earlier one lay too far ahead."""
    monitor = sa.Monitor(["a", "b"], period="1h")
    for hour in (0, 1, 200, 2, 3):
        monitor.update([hour % 3, 1.0], t=hour * HOUR)
    return monitor


def test_setting_aside_putting_back_and_promoting_are_whole_at_every_line():
    hours = np.array([4, 5, 6, *range(130, 205)])
    rows = np.column_stack([5 + hours % 2, hours % 3 / 2])

    def state(monitor):
        return repr((monitor.snapshot().to_dict(), monitor.events))

    base, whole = misdated(), misdated()
    whole.update_many(rows[:3], t=hours[:3] * HOUR)
    assert whole.snapshot().misdated == 1
    whole.update_many(rows[3:], t=hours[3:] * HOUR)
    assert (whole.snapshot().misdated, whole.champion) == (0, "b")
    for line in itertools.count():
        monitor, told = copy.deepcopy(base), []
        monitor.on_event = told.append
        with contextlib.suppress(KeyboardInterrupt), at_line(line):
            monitor.update_many(rows, t=hours * HOUR)
            break
        assert state(monitor) in (state(base), state(whole)), line
        assert tuple(told) == monitor.events
    assert line > 100


@pytest.mark.parametrize("row", [[1.0, 2.0], [1.0, None], [1.0], {"c": 1.0}])
@pytest.mark.parametrize("period", [2, 3])
def test_no_line_of_an_update_leaves_the_lock_held_even_if_it_is_refused(row, period):
    for line in range(120):
        monitor = sa.Monitor(["a", "b"], period=period)
        monitor.update([1.0, 2.0])
        with contextlib.suppress(KeyboardInterrupt, LookupError, ValueError), at_line(line):
            monitor.update(row)
        assert is_free(core_of(monitor).lock), line


@pytest.mark.parametrize("marks", [{"w": 5.0}, {"t": 1e9}])
@pytest.mark.parametrize("following", [[0.0], (0.0,)])
def test_a_row_that_is_abandoned_lends_the_next_neither_weight_nor_time(marks, following):
    def outcome(*rows, line=-1):
        monitor = sa.Monitor(["a"], period=None)
        monitor.update([1.0])
        for row in rows:
            with contextlib.suppress(KeyboardInterrupt), at_line(line):
                monitor.update(row, **marks)
        monitor.update(following)
        monitor.close_period()
        return repr(monitor.snapshot().to_dict())

    assert {outcome([3.0], line=line) for line in range(60)} == {outcome(), outcome([3.0])}


def test_an_interrupted_save_leaves_a_whole_file_and_no_lock(tmp_path):
    monitor, path = misdated(), tmp_path / "state.npz"
    monitor.save(path)
    for line in itertools.count(0, 17):
        with contextlib.suppress(KeyboardInterrupt), at_line(line):
            monitor.save(path)
            break
        assert is_free(storage._saving)
        assert is_free(core_of(monitor).lock)
        assert sa.Monitor.load(path).snapshot() == monitor.snapshot()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    ("call", "within", "samples"),
    [("save", "pack_state", 2), ("save", "_copy_of", 2), ("update", "advance", 3)],
)
def test_a_child_goes_on_from_a_fork_within_another_threads_call(tmp_path, call, within, samples):
    monitor, reached, forked = sa.Monitor(["a"]), threading.Event(), threading.Event()
    monitor.update([1.0])

    def pause(frame, *_):
        if frame.f_code.co_name == within:
            reached.set()
            forked.wait()

    def work():
        sys.settrace(pause)
        monitor.save(tmp_path / "parent") if call == "save" else monitor.update([2.0])

    thread = threading.Thread(target=work)
    thread.start()
    assert reached.wait(60)
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)  # rather than hang
            monitor.update([3.0])
            monitor.save(tmp_path / "child")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    forked.set()
    thread.join()
    assert sa.Monitor.load(tmp_path / "child").snapshot().samples == samples
    assert call != "save" or sa.Monitor.load(tmp_path / "parent").snapshot().samples == 1


def test_metrics_take_a_batch_whole_at_any_line():
    rng = np.random.default_rng(0)
    y, p = rng.integers(0, 2, 130), rng.random((130, 2))
    base = sa.MetricMonitor(["a", "b"], "f1", also=["roc_auc"], period=40)
    base.update_many(y[:50], p[:50])

    def ending(monitor):
        monitor.update_many(y, p)
        return monitor.snapshot()

    whole = copy.deepcopy(base)
    whole.update_many(y[50:], p[50:])
    endings = ending(copy.deepcopy(base)), ending(whole)
    for line in itertools.count(0, 17):
        monitor = copy.deepcopy(base)
        with contextlib.suppress(KeyboardInterrupt), at_line(line):
            monitor.update_many(y[50:], p[50:])
            break
        assert ending(monitor) in endings, line
    assert line > 500


@pytest.mark.parametrize("period", [None, "1h"])
def test_a_spark_batch_and_its_bookmark_go_together_at_every_line(period):
    parts = [("eu", sums_of(sa.Summary.of([[1.0], [2.0]], models=["a"], t=0)))]
    for line in itertools.count(0, 3):
        core, whole = core_of(monitor := sa.Monitor(["a"], period=period)), False
        with contextlib.suppress(KeyboardInterrupt), at_line(line):
            core.transact(_count_once, core, parts, "query", 0)
            whole = True
        core.transact(_count_once, core, parts, "query", 0)  # as Spark replays it
        monitor.close_period()
        assert monitor.snapshot().samples == monitor.segments["eu"].snapshot().samples == 2, line
        if whole:
            break
    assert line > 100
