"""Reading monitors at the dashboard's own pace, so that an update does nothing for it."""

import logging
import threading
import time
import weakref
from typing import NamedTuple

from .._kernels.layout import Integers
from .._monitors.base import BaseMonitor, core_of
from .._monitors.served import Monitors, exported, named
from .._values.results import Event, Snapshot, Trace
from .._views.pages.view import Focus
from ._past import Past

_SHORTEST_PAUSE = 0.25  # seconds
_log = logging.getLogger("stream_assess")


def pause_after(work: float, *, least: float) -> float:
    """How long to rest after so many seconds of work, which held the GIL, to keep it under 2%."""
    return max(least, 50 * work)


class Reading(NamedTuple):
    snapshot: Snapshot
    trace: Trace
    periods: Integers
    events: tuple[Event, ...]
    focus: Focus | None
    changed: float | None  # when new samples last showed, by the wall clock
    witnessed: bool  # false if they were there before the first look


class Observer:
    """One monitor, and what has been seen of it."""

    def __init__(self, monitor: BaseMonitor) -> None:
        self.monitor = monitor
        self._lock = threading.Lock()
        self._history = Past()
        self._seen: Snapshot | None = None
        self._changed: float | None = None
        self._witnessed = False

    def sample(self) -> None:
        with self._lock:
            self._note(self.monitor.snapshot())

    def read(self, *, explain: bool = False, model: str | None = None) -> Reading:
        """The present and the past. `explain` adds the curve of `model`, or else of the best."""
        with self._lock:
            with core_of(self.monitor).lock:
                snapshot, events, focus = self.monitor.snapshot(), self.monitor.events, None
                if explain:
                    name = next((n for n in snapshot.models if exported(n) == model), snapshot.best)
                    focus = Focus(name, core_of(self.monitor).curve(name))
            self._note(snapshot)
            trace, periods = self._history.read()
            return Reading(snapshot, trace, periods, events, focus, self._changed, self._witnessed)

    def _note(self, snapshot: Snapshot) -> None:
        if snapshot.samples != (self._seen.samples if self._seen else 0):
            self._changed, self._witnessed = time.time(), self._seen is not None
        if snapshot != self._seen:
            self._history.add(snapshot)
        self._seen = snapshot


class Sampler:
    """Samples every monitor on a thread that ends at `stop`, or once nothing refers to this.

    An app that is mounted in another is told of neither start-up nor shutdown.
    """

    def __init__(self, monitors: Monitors) -> None:
        self.monitors = monitors
        self.stopped = threading.Event()
        self._observers: dict[str, Observer] = {}
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        weakref.finalize(self, self.stopped.set)
        self.sample()

    def observers(self) -> dict[str, Observer]:
        """An observer for each monitor that there is now."""
        with self._lock:
            known, observers = self._observers, {}
            for name, monitor in named(self.monitors).items():
                same = name in known and known[name].monitor is monitor
                observers[name] = known[name] if same else Observer(monitor)
            self._observers = observers
            # Checked each time, since a server's forked workers inherit no threads.
            if not (self._thread and self._thread.is_alive()) and not self.stopped.is_set():
                self._thread = threading.Thread(
                    target=_keep_sampling,
                    args=(weakref.ref(self), self.stopped),
                    name="stream_assess sampler",
                    daemon=True,
                )
                self._thread.start()
            return observers

    def sample(self) -> None:
        for observer in self.observers().values():
            observer.sample()

    def stop(self) -> None:
        self.stopped.set()


def _keep_sampling(reference: "weakref.ref[Sampler]", stopped: threading.Event) -> None:
    pause, failing = _SHORTEST_PAUSE, False
    while not stopped.wait(pause) and (sampler := reference()):
        started = time.thread_time()
        try:
            sampler.sample()
            failing = False
        except Exception:  # such as a wrong entry in the mapping, which may be put right
            if not failing:
                _log.exception("the dashboard cannot read its monitors")
            failing = True
        del sampler
        pause = pause_after(time.thread_time() - started, least=_SHORTEST_PAUSE)
