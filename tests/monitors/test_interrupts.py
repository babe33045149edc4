"""Ctrl-C, signals' handlers, threads and forks, in the middle of any call."""

import contextlib
import copy
import gc
import itertools
import os
import pickle
import random
import signal
import sys
import threading

import numpy as np
import pytest

import stream_assess as sa
from stream_assess.client import Client
from tests.dashboard.support import free_port

HOUR = 3600
needs_signals = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no timer signals")


@contextlib.contextmanager
def handling(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
        assert signal.getsignal(number) is handler
    finally:
        signal.signal(number, before)


@contextlib.contextmanager
def signal_at_call(count, number=signal.SIGINT):
    """Send a real signal as the package makes its count-th call, or returns from one."""
    calls = itertools.count()

    def profile(frame, event, _):
        ours = frame.f_globals.get("__name__", "").startswith("stream_assess")
        if ours and event in ("call", "c_return") and next(calls) == count:
            signal.raise_signal(number)

    sys.setprofile(profile)
    try:
        yield calls
    finally:
        sys.setprofile(None)


def places(make, call, stride):
    """The counts at which to strike: some on the way, and every one near the end."""
    call(make())  # the first call also imports, and fills caches
    subject = make()
    with signal_at_call(None) as calls:
        call(subject)
    total = next(calls)
    assert total > 5
    return sorted({*range(0, total, stride), *range(total)[-25:]})


def struck_everywhere(make, call, stride=1):
    """What `make` gives, after `call` has met Ctrl-C at each place in turn."""
    with handling(signal.SIGINT, signal.default_int_handler):
        for count in places(make, call, stride):
            subject = make()
            try:
                with signal_at_call(count):
                    call(subject)
            except KeyboardInterrupt:
                yield subject


def said(subject):
    """Read in another thread, which would wait for ever for a lock that was left held."""
    found, monitor = [], getattr(subject, "monitor", subject)

    def read():
        monitor.close_period()
        parts = [monitor, *monitor.segments.values()]
        counts = repr(subject) if subject is not monitor else ""
        found.append(repr(([part.snapshot().to_dict() for part in parts], monitor.events, counts)))

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    thread.join(60)
    return found[0]


def misdated():
    """A monitor whose next samples show that an earlier one lay too far ahead."""
    monitor = sa.Monitor(["a", "b"], period="1h")
    for hour in (0, 1, 200, 2, 3):
        monitor.update([hour % 3, 1.0], t=hour * HOUR, segment="eu")
    return monitor


def of_metrics():
    monitor = sa.MetricMonitor(["a", "b"], "f1", also=["roc_auc"], period=40)
    monitor.update_many(Y[:50], SCORES[:50])
    return monitor


def pending():
    ledger = sa.Ledger(sa.Monitor(["a", "b"], period=3), max_pending=8)
    ledger.record_many(range(7), SCORES[:7], segment="eu")
    ledger.label(6, 1.0)
    return ledger


HOURS = np.array([4, 5, 6, *range(130, 205)])
SWAPPED = np.column_stack([5 + HOURS % 2, HOURS % 3 / 2])  # sets aside, puts back and promotes
Y, SCORES = np.arange(130) % 3 == 0, np.random.default_rng(0).random((130, 2))
SUMMARY = sa.Summary.of([[1.0, 2.0]], models=["a", "b"], t=4 * HOUR)
CHANGES = {
    "update_many": (misdated, lambda m: m.update_many(SWAPPED, t=HOURS * HOUR, segment="us"), 13),
    "update_summary": (misdated, lambda m: m.update_summary(SUMMARY, segment="us"), 5),
    "close_period": (misdated, lambda m: m.close_period(), 5),
    "remove": (misdated, lambda m: m.remove("a"), 13),
    "metrics": (of_metrics, lambda m: m.update_many(Y[50:], SCORES[50:]), 67),
    "record_many": (pending, lambda ledger: ledger.record_many(range(5, 12), SCORES[:7]), 7),
    "label_many": (pending, lambda ledger: ledger.label_many(range(9), range(9)), 7),
}


@needs_signals
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_whole_or_absent_after_ctrl_c(name):
    make, change, stride = CHANGES[name]
    change(whole := make())
    outcomes = set(map(said, struck_everywhere(make, change, stride)))
    assert outcomes == {said(make()), said(whole)}


@needs_signals
def test_events_are_announced_once_wherever_ctrl_c_lands():
    def listening():
        monitor = misdated()
        monitor.on_event = heard.append
        heard.clear()
        return monitor

    heard, queued = [], set()
    for monitor in struck_everywhere(listening, CHANGES["update_many"][1], 29):
        queued.add(len(monitor.events) - len(heard))
        monitor.close_period()  # any later call announces those that are still queued
        assert tuple(heard) == monitor.events
    assert min(queued) == 0 < max(queued)


@needs_signals
@pytest.mark.parametrize("period", [1, 2, 3, "1h"])
@pytest.mark.parametrize("marks", [{}, {"w": 5.0, "t": 9 * HOUR}, {"segment": "eu"}])
def test_a_single_sample_counts_once_or_not_at_all(period, marks):
    def make():
        monitor = sa.Monitor(["a"], period=period)
        monitor.update([1.0], t=0, segment="eu")
        return monitor

    def update(monitor):
        monitor.update([3.0], **{"t": HOUR if period == "1h" else None} | marks)

    def ending(monitor):
        for _ in range(4):
            monitor.update([0.0], t=20 * HOUR)
        return said(monitor)

    update(whole := make())
    assert set(map(ending, struck_everywhere(make, update))) <= {ending(make()), ending(whole)}


@needs_signals
def test_a_label_that_is_sent_again_after_ctrl_c_is_never_doubled():
    counts = set()
    for ledger in struck_everywhere(pending, lambda ledger: ledger.label(0, 1.0)):
        ledger.label(0, 1.0)
        ledger.monitor.close_period()
        counts.add((ledger.monitor.snapshot().samples, ledger.pending))
    assert (2, 5) in counts <= {(1, 5), (2, 5)}


@needs_signals
def test_an_interrupted_save_leaves_a_whole_file(tmp_path):
    monitor, path = misdated(), tmp_path / "state.npz"
    monitor.save(path)
    for _ in struck_everywhere(lambda: monitor, lambda monitor: monitor.save(path), 37):
        assert said(sa.Monitor.load(path)) == said(copy.deepcopy(monitor))


@needs_signals
@pytest.mark.parametrize("number", ["SIGTERM", "SIGWINCH"])  # the second is not held back
@pytest.mark.parametrize("name", ["update", "label", "update_many", "label_many"])
def test_a_save_from_a_handler_is_exact_or_refused(name, number):
    singles = {
        "update": (misdated, lambda m: m.update([1.0, 2.0], t=4 * HOUR, segment="eu"), 3),
        "label": (pending, lambda ledger: ledger.label(0, 1.0), 1),
    }
    make, change, stride = (CHANGES | singles)[name]
    change(whole := make())
    before, after, saves, refusals = said(make()), said(whole), [], []

    def save(*_):
        try:
            saves.append(pickle.dumps(subject))
        except RuntimeError as error:
            refusals.append(str(error))

    with handling(getattr(signal, number), save):
        for count in places(make, change, stride):
            subject = make()
            with signal_at_call(count, getattr(signal, number)):
                change(subject)
            assert said(subject) == after
    assert {said(pickle.loads(each)) for each in saves} == {before, after}
    assert all("in the middle of a change" in each for each in refusals)
    assert not refusals or number == "SIGWINCH" or name == "label"


@needs_signals
def test_a_storm_of_saves_disturbs_no_update():
    monitor, rng, saves, done = sa.Monitor(["a"], period=1), random.Random(0), [], 0
    monitor.update([1.0])

    def save(*_):
        saves.append(pickle.dumps(monitor))

    with handling(signal.SIGALRM, save), handling(signal.SIGINT, signal.default_int_handler):
        for count in range(1500):
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 1e-4))
            while len(saves) == count:
                monitor.update([1.0])
                done += 1
    assert monitor.snapshot().samples == 1 + done


@needs_signals
def test_a_handler_saves_while_another_thread_waits_to(tmp_path):
    def loss(y, prediction):  # it runs under the monitor's lock
        saver.start()
        saver.join(0.2)
        signal.raise_signal(signal.SIGTERM)
        return 1.0

    def give_up(*_):
        pytest.fail("the two saves wait for each other")

    ledger = sa.Ledger(monitor := sa.Monitor(["a"]), loss=loss)
    ledger.record(0, 1.0)
    saver = threading.Thread(target=monitor.save, args=[tmp_path / "thread"])
    with (
        handling(signal.SIGTERM, lambda *_: monitor.save(tmp_path / "handler")),
        handling(signal.SIGALRM, give_up),
    ):
        signal.alarm(30)
        ledger.label(0, 1.0)
        signal.alarm(0)
    saver.join()
    saved = [sa.Monitor.load(tmp_path / name) for name in ("handler", "thread")]
    assert [each.snapshot().samples for each in saved] == [0, 1]


def test_a_slow_save_does_not_undo_a_later_one(tmp_path):
    class Slow(sa.Monitor):
        def _contents(self):
            contents = super()._contents()
            if not self.snapshot().samples:
                self.update(1.0)
                self.save(tmp_path / "state")
            return contents

    Slow(["a"]).save(tmp_path / "state")
    assert sa.Monitor.load(tmp_path / "state").snapshot().samples == 1


@needs_signals
def test_a_blend_saved_from_a_handler_is_exact_or_refused():
    def make():
        blend = sa.Blend(["a", "b"], period=4)
        blend.update_many(Y[:10], SCORES[:10])
        return blend

    def change(blend):
        blend.update_many(Y[10:20], SCORES[10:20])

    def ending(blend):
        blend.close_period()
        return tuple(blend.weights.values())

    change(whole := make())
    before, after, saves, refusals = ending(make()), ending(whole), [], []

    def save(*_):
        try:
            saves.append(pickle.dumps(blend))
        except RuntimeError as error:
            refusals.append(str(error))

    with handling(signal.SIGWINCH, save):  # which is not held back
        for count in places(make, change, 3):
            blend = make()
            with signal_at_call(count, signal.SIGWINCH):
                change(blend)
            assert ending(blend) == after
    assert {ending(pickle.loads(each)) for each in saves} == {before, after}
    assert refusals
    assert all("in the middle of a change" in each for each in refusals)


@needs_signals
@pytest.mark.parametrize("period", [1, 7])
def test_a_storm_of_interrupts_damages_nothing(period):
    def strike(_, frame):
        if frame.f_globals.get("__name__", "").startswith("stream_assess"):
            raise KeyboardInterrupt

    monitor, rng, done, struck = sa.Monitor(["a", "b"], period=period), random.Random(0), 0, 0
    gc.disable()  # hypothesis has a callback on it, in which an interrupt is lost
    with handling(signal.SIGALRM, strike), handling(signal.SIGINT, signal.default_int_handler):
        while struck < 300:
            signal.setitimer(signal.ITIMER_REAL, 10 ** rng.uniform(-5.5, -4))
            try:
                for _ in range(20):
                    monitor.update([1.0, 2.0], segment="eu")
                    done += 1
            except KeyboardInterrupt:
                struck += 1
        signal.setitimer(signal.ITIMER_REAL, 0)
    gc.enable()
    monitor.close_period()
    whole, part = monitor.snapshot(), monitor.segments["eu"].snapshot()
    assert done <= whole.samples == part.samples <= done + struck
    assert [each.value for each in whole.models.values()] == pytest.approx([1, 2])


@needs_signals
@pytest.mark.parametrize("name", ["monitor", "ledger", "quantile", "client"])
def test_no_interrupt_leaves_a_lock_held(name):
    """Real timers, since Python looks for a signal at places that no profile hook sees."""

    def strike(_, frame):
        if frame.f_globals.get("__name__", "").startswith("stream_assess"):
            raise KeyboardInterrupt

    client = Client(f"http://127.0.0.1:{free_port()}")
    client.close()  # so it sends nothing, and only counts the rows that it drops
    monitor, ledger, quantile = sa.Monitor(["a"], period=1000), pending(), sa.Quantile(0.5)
    call = {
        "monitor": lambda: monitor.update([1.0]),
        "ledger": lambda: ledger.record(0, [1.0, 2.0]),
        "quantile": lambda: quantile.value,
        "client": lambda: client.update({"a": 1.0}),
    }[name]
    call()
    rng, struck = random.Random(0), 0
    gc.disable()  # as above
    with handling(signal.SIGALRM, strike):
        while struck < 2000:
            signal.setitimer(signal.ITIMER_REAL, 10 ** rng.uniform(-5.5, -4))
            try:
                for _ in range(20):
                    call()
            except KeyboardInterrupt:
                struck += 1
        signal.setitimer(signal.ITIMER_REAL, 0)
    gc.enable()
    other = threading.Thread(target=call, daemon=True)
    other.start()
    other.join(10)
    assert not other.is_alive()


@pytest.mark.parametrize("hook", [None, sys.setprofile, sys.settrace])
@pytest.mark.parametrize("period", [20, "1h"])
def test_threads_count_exactly_while_models_change(period, hook):
    ledger = sa.Ledger(monitor := sa.Monitor(["a", "b"], period=period), loss="absolute")
    stop, each = threading.Event(), 500

    def watch(*_):
        return watch

    def work(worker):
        if hook:
            hook(watch)
        for number in range(each):
            ledger.record(f"{worker} {number}", {"a": 1.0, "b": 2.0})
            ledger.label(f"{worker} {number}", 0.0)
            monitor.update({"b": 2.0, "a": 1.0})

    def meddle():
        for name in itertools.takewhile(lambda _: not stop.wait(0.002), itertools.count()):
            monitor.add(name)
            monitor.snapshot()
            monitor.remove(name)

    workers = [threading.Thread(target=work, args=[worker]) for worker in "xyz"]
    meddler, interval = threading.Thread(target=meddle), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in [meddler, *workers]:
            thread.start()
        for thread in workers:
            thread.join()
    finally:
        stop.set()
        meddler.join()
        sys.setswitchinterval(interval)
    monitor.close_period()
    snapshot = monitor.snapshot()
    assert (snapshot.samples, ledger.pending) == (6 * each, 0)
    assert [estimate.value for estimate in snapshot.models.values()] == pytest.approx([1.0, 2.0])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_goes_on_whatever_other_threads_were_doing(tmp_path):
    monitor, stop = sa.Monitor(["a"]), threading.Event()

    def work():
        while not stop.wait(0.001):
            monitor.update_many(np.ones(1000), segment="eu")
            monitor.save(tmp_path / "parent")

    thread = threading.Thread(target=work)
    thread.start()
    try:
        for _ in range(5):
            if not (child := os.fork()):
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(30)  # rather than hang
                    monitor.update([1.0], segment="eu")
                    monitor.save(tmp_path / "child")
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
            saved = sa.Monitor.load(tmp_path / "child")
            assert saved.snapshot().samples == saved.segments["eu"].snapshot().samples
            assert saved.snapshot().samples % 1000 == 1
            (tmp_path / "child").unlink()
    finally:
        stop.set()
        thread.join()
