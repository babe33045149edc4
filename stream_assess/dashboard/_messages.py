"""What the dashboard sends: JSON, the live page's views, and streams of either.

Monitors are read only when asked, so updates do nothing for it. No client has a queue. Each is sent
the newest message once it has taken the one before, so a slow one skips some, and a message is
built once for all who follow the same topic.
"""

import asyncio
import math
import threading
import time
import weakref
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from .._kernels.layout import Integers
from .._monitors.base import BaseMonitor, Readable, core_of, engine_of
from .._monitors.served import (
    Monitors,
    ServedLog,
    exported,
    failing_writes,
    is_lone,
    named,
    segment_called,
    segment_texts,
    tallies_of,
    targets,
)
from .._values.names import counted, printable
from .._values.results import Snapshot, listed
from .._values.styles import Palette, joined, shortened
from .._values.verdict import Moment
from .._views.accounts import best_since, dated_verdict, own_events
from .._views.overview import overview
from .._views.panels import ledger_tiles, left_out, only_labels, verdict_lines, waiting_note
from .._views.view import compact_json, looks_of, subject_of, view

_MOST_EVENTS = 30
_MOST_ROWS = 150  # each costs the browser time at every refresh
_RENEWAL = 0.1  # seconds that one message may spend on bringing segments up to date
_SHORTEST_LIFE = 0.9  # of a message, in seconds; just under two polls
_LONGEST_LIFE = 10.0  # or a first message, which reads every segment, would stand for minutes
_POLL = 0.5
_KEEP_ALIVE = 15.0
_GLANCE = 5.0  # seconds between counts of the samples, while nobody is watching
# A page's stream is then renewed, so an open tab cannot hold up the exit of a server not ours.
_PAGE_STREAM_LIFE = 10.0


def answer_json(
    answer: Callable[[Readable], object],
    monitors: Monitors,
    monitor: str | None,
    segment: str | None,
) -> str:
    """The answer for one monitor or segment or, if a mapping is served and none is named, each."""
    known = targets(monitors)
    if monitor is None and is_lone(monitors):
        monitor = next(iter(known), "")
    if monitor is None:
        if segment is not None:
            raise HTTPException(400, "say whose segment it is, with monitor=NAME")
        return compact_json({n: answer(t.part) for n, t in known.items()})
    if monitor not in known:
        raise HTTPException(404, f"no monitor is named {monitor!r}")
    target = known[monitor]
    part = target.part if segment is None else segment_called(target.monitor, segment)
    if part is None:
        raise HTTPException(404, f"no segment is named {segment!r}")
    return compact_json(answer(part))


def snapshot_of(part: Readable) -> dict[str, Any]:
    return part.snapshot().to_dict()


def history_of(part: Readable) -> dict[str, Any]:
    trace, events = part.history(), own_events(part)

    def names(indices: Integers) -> list[object]:
        return [trace.models[index] if index >= 0 else None for index in indices]

    return {
        "period": trace.period,
        "time": [time and f"{time.isoformat()}+00:00" for time in trace.time.tolist()],
        "best": names(trace.best),
        "champion": names(trace.champion),
        "models": {
            str(name): {
                field: getattr(trace, field)[:, position]
                for field in ("value", "window", "low", "high")
            }
            for position, name in enumerate(trace.models)
        },
        "events": [event.to_dict() for event in events],
    }


class _Memory:
    """What is kept of a monitor from one message to the next."""

    def __init__(self) -> None:
        self.palette = Palette()
        self.serials: tuple[int, ...] = ()
        self.segments: dict[Any, Snapshot] = {}  # those read longest ago first
        self.decisions: dict[Any, int] = {}  # that their answers had taken, by then
        self.since: dict[Any, Moment | None] = {}  # when their leads began
        self.arrivals = -1, 0.0  # the count of samples, and when it was first seen

    def quiet_since(self, monitor: BaseMonitor) -> float:
        """A time after which no sample has come."""
        with (core := core_of(monitor)).lock:
            taken = core.engine.state.header[["samples", "open_rows", "late_rows"]].item()
            count = sum(taken) + len(core.intake.waiting)
            if count != self.arrivals[0]:
                self.arrivals = count, time.time()
            return self.arrivals[1]

    def _read(self, monitor: BaseMonitor, name: Any) -> None:
        segment = monitor.segments[name]
        self.decisions[name] = int(engine_of(segment).state.header[0]["decisions"])
        self.segments.pop(name, None)
        self.segments[name] = segment.snapshot()
        self.since[name] = best_since(core_of(monitor), segment)

    def renew(self, monitor: BaseMonitor, texts: Mapping[Any, str]) -> int:
        """Read the segments that have changed, as time allows. Returns how many are left."""
        kept, segments = self.segments, monitor.segments
        if (serials := core_of(monitor).serials) != self.serials:
            self.serials = serials
            kept.clear()
        for name in [name for name in texts if name not in kept]:
            self._read(monitor, name)
        deadline, left = time.thread_time() + _RENEWAL, 0
        for name, snapshot in list(kept.items()):
            engine = engine_of(segments[name])
            samples, decisions = engine.state.header[["samples", "decisions"]].item()
            if (samples, decisions) == (snapshot.samples, self.decisions.get(name)):
                continue
            if time.thread_time() < deadline:
                self._read(monitor, name)
            else:
                left += 1
        return left


class LivePage:
    """Builds the messages that live.js shows, one at a time."""

    def __init__(self, monitors: Monitors) -> None:
        self._monitors = monitors
        self._memories = weakref.WeakKeyDictionary[BaseMonitor, _Memory]()

    def note_arrivals(self) -> None:
        for monitor in named(self._monitors).values():
            self._memories.setdefault(monitor, _Memory()).quiet_since(monitor)

    def message(self, name: str | None, segment: str | None, model: str | None) -> str:
        """A monitor or segment that is not there may yet come, so that is no error."""
        monitors, tallies = named(self._monitors), tallies_of(self._monitors)
        names = dict.fromkeys([*monitors, *tallies])
        name = next(iter(names), None) if name is None else name
        if name not in monitors and (alias := targets(self._monitors).get(name or "")):
            name, segment = alias.name, alias.segment
        choices = [] if is_lone(self._monitors) else list(shortened(names).items())
        if name is not None and name in monitors:
            content = self._content(monitors[name], segment, model)
            if "panels" in content and name in tallies:
                failing = name in failing_writes(self._monitors)
                content["panels"]["ledger"] = ledger_tiles(tallies[name], failing)
        elif name is not None and name in tallies:
            content = {"notice": only_labels(tallies[name])}
        elif isinstance(log := self._monitors, ServedLog) and not monitors:
            reasons = "".join(f" Skipped {counted(n, 'row')}: {why}." for n, why in log.skipped)
            content = {"notice": f"Waiting for the log's first usable row.{reasons}"}
        else:
            which = "" if name is None else f" named “{printable(name)}”"
            content = {"notice": f"There is no monitor{which} yet. It will show here if it comes."}
        return compact_json(content | {"monitor": name, "monitors": choices})

    def _content(self, monitor: BaseMonitor, text: str | None, model: str | None) -> dict[str, Any]:
        part = monitor if text is None else segment_called(monitor, text)
        if part is None:
            return {"notice": f"There is no segment named “{printable(str(text))}” yet."}
        core, memory = core_of(monitor), self._memories.setdefault(monitor, _Memory())
        log = self._monitors if isinstance(self._monitors, ServedLog) else ServedLog(())
        texts, by = segment_texts(monitor), log.by
        # Outside the lock, so that updates go on between one segment and the next.
        behind = memory.renew(monitor, texts)
        with core.lock:
            if core.serials != memory.serials:  # the models changed meanwhile
                memory.renew(monitor, texts)
            explained = next((name for name in part.models if exported(name) == model), part.best)
            subject = subject_of(core, part, text, explained)
            whole, verdict = monitor.snapshot(), dated_verdict(core, monitor)
            waiting = core.waiting()
        snapshot, looks = subject.snapshot, looks_of(subject, memory.palette)
        content = view(
            subject, looks, segments=texts, by=by, rows=_MOST_ROWS, most_events=_MOST_EVENTS
        )
        content["panels"] |= {
            "verdict": verdict_lines(verdict),
            "waiting": joined([waiting_note(core.clock, *waiting)]),
            "left-out": left_out(log.skipped),
            "behind": f"Still catching up with {counted(behind, 'segment')}." if behind else "",
        }
        segments = {texts[name]: memory.segments[name] for name in texts}
        if text is not None:
            segments[text] = snapshot
        since = {texts[name]: memory.since[name] for name in texts}
        models = {exported(name): looks.labels[name] for name in listed(snapshot, explained)}
        return content | {
            "overview": overview(whole, segments, since, looks, by, full=core.segments.full),
            "model": model if model in models else None,
            "models": list(models.items()),
            "periods": whole.periods,
            "arrived": memory.quiet_since(monitor),
            "sampled": snapshot.last_time.timestamp() if snapshot.last_time else None,
        }


def pause_after(work: float, *, least: float) -> float:
    """How long to rest after so many seconds of work, which held the GIL, to keep it near 2%."""
    return min(max(least, 50 * work), _LONGEST_LIFE)


class Topic(NamedTuple):
    for_page: bool
    monitor: str | None
    segment: str | None
    model: str | None


class _Message(NamedTuple):
    data: bytes
    expires: float


class Streams:
    def __init__(self, monitors: Monitors) -> None:
        self.monitors, self.stopped = monitors, threading.Event()
        self._page = LivePage(monitors)
        self._messages: dict[Topic, _Message] = {}
        self._building = threading.Lock()

    def keep_time(self) -> None:
        """Until it is stopped, so that even the first visitor learns how long a stall has been."""
        self._page.note_arrivals()
        while not self.stopped.wait(_GLANCE):
            self._page.note_arrivals()

    async def newest(self, topic: Topic) -> bytes:
        # Building waits for the monitor's lock, which the event loop must never do.
        return self._fresh(topic) or await run_in_threadpool(self._build, topic)

    async def follow(self, topic: Topic, message: bytes) -> AsyncIterator[bytes]:
        """The given message, then each that differs from the one before."""
        if topic.for_page:
            yield _event("clock", str(time.time()))
        yield message
        spoke = time.monotonic()
        ends = spoke + (_PAGE_STREAM_LIFE if topic.for_page else math.inf)
        while time.monotonic() < ends:
            await asyncio.sleep(_POLL)
            if self.stopped.is_set():
                return
            if self._building.locked() and not self._fresh(topic):
                await asyncio.sleep(_POLL / 10)  # it is likely this topic's; spare a thread
            try:
                previous, message = message, await self.newest(topic)
            except HTTPException:  # the monitor is gone
                return
            if message != previous or time.monotonic() - spoke > _KEEP_ALIVE:
                yield message if message != previous else b": still here\n\n"
                spoke = time.monotonic()
        yield _event("renew", "now")

    def _fresh(self, topic: Topic) -> bytes | None:
        message = self._messages.get(topic)
        return message.data if message and time.monotonic() < message.expires else None

    def _build(self, topic: Topic) -> bytes:
        with self._building:
            if data := self._fresh(topic):
                return data
            started = time.thread_time()
            for_page, monitor, segment, model = topic
            if for_page:
                data = _event("view", self._page.message(monitor, segment, model))
            else:
                data = _event("snapshot", answer_json(snapshot_of, self.monitors, monitor, segment))
            now = time.monotonic()
            others = {key: old for key, old in self._messages.items() if now < old.expires}
            work = (time.thread_time() - started) * (len(others) + 1)  # topics share one budget
            life = pause_after(work, least=_SHORTEST_LIFE)
            self._messages = others | {topic: _Message(data, now + life)}
            return data


def _event(kind: str, line: str) -> bytes:
    return f"event: {kind}\ndata: {line}\n\n".encode()
