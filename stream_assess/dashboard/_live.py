"""What the live page is sent. Monitors are read only when asked, so updates do nothing for it."""

import time
import weakref
from collections.abc import Mapping
from typing import Any

from .._monitors import served
from .._monitors.base import BaseMonitor, core_of
from .._monitors.readable import engine_of
from .._monitors.served import Monitors, ServedLog, exported
from .._values.names import counted, printable
from .._values.results import Snapshot
from .._views.accounts import dated_verdict
from .._views.figures.styles import Palette, shortened
from .._views.pages.headlines import left_out, waiting_note
from .._views.pages.markup import joined
from .._views.pages.overview import overview
from .._views.pages.view import compact_json, looks_of, subject_of, view

_MOST_EVENTS = 30
_MOST_ROWS = 150  # each costs the browser time at every refresh
_RENEWAL = 0.1  # seconds that one message may spend on bringing segments up to date


class _Memory:
    """What is kept of a monitor from one message to the next."""

    def __init__(self) -> None:
        self.palette = Palette()
        self.serials: tuple[int, ...] = ()
        self.segments: dict[Any, Snapshot] = {}  # those read longest ago first

    def renew(self, monitor: BaseMonitor, texts: Mapping[Any, str]) -> int:
        """Read the segments that have changed, as time allows. Returns how many are left."""
        kept, segments = self.segments, monitor.segments
        if (serials := core_of(monitor).serials) != self.serials:
            self.serials = serials
            kept.clear()
        for name in [name for name in texts if name not in kept]:
            kept[name] = segments[name].snapshot()
        deadline, left = time.thread_time() + _RENEWAL, 0
        for name, snapshot in list(kept.items()):
            if engine_of(segments[name]).state.header[0]["samples"] == snapshot.samples:
                continue
            if time.thread_time() < deadline:
                del kept[name]
                kept[name] = segments[name].snapshot()
            else:
                left += 1
        return left


class LivePage:
    """Builds the messages that live.js shows, one at a time."""

    def __init__(self, monitors: Monitors) -> None:
        self._monitors = monitors
        self._memories = weakref.WeakKeyDictionary[BaseMonitor, _Memory]()

    def message(self, name: str | None, segment: str | None, model: str | None) -> str:
        """A monitor or segment that is not there may yet come, so that is no error."""
        monitors = served.named(self._monitors)
        name = next(iter(monitors), None) if name is None else name
        if name not in monitors and (alias := served.targets(self._monitors).get(name or "")):
            name, segment = alias.name, alias.segment
        choices = [] if served.is_lone(self._monitors) else list(shortened(monitors).items())
        if name is not None and name in monitors:
            content = self._content(monitors[name], segment, model)
        elif isinstance(log := self._monitors, ServedLog) and not monitors:
            reasons = "".join(f" Skipped {counted(n, 'row')}: {why}." for n, why in log.skipped)
            content = {"notice": f"Waiting for the log's first usable row.{reasons}"}
        else:
            which = "" if name is None else f" named “{printable(name)}”"
            content = {"notice": f"There is no monitor{which} yet. It will show here if it comes."}
        return compact_json(content | {"monitor": name, "monitors": choices})

    def _content(self, monitor: BaseMonitor, text: str | None, model: str | None) -> dict[str, Any]:
        part = monitor if text is None else served.segment_called(monitor, text)
        if part is None:
            return {"notice": f"There is no segment named “{printable(str(text))}” yet."}
        core, memory = core_of(monitor), self._memories.setdefault(monitor, _Memory())
        log = self._monitors if isinstance(self._monitors, ServedLog) else ServedLog(())
        texts, by = served.segment_texts(monitor), log.by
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
            "verdict": joined([verdict]),
            "waiting": joined([waiting_note(core.clock, *waiting)]),
            "left-out": left_out(whole, log.skipped),
            "behind": f"Still catching up with {counted(behind, 'segment')}." if behind else "",
        }
        segments = {texts[name]: memory.segments[name] for name in texts}
        if text is not None:
            segments[text] = snapshot
        models = {exported(name): looks.labels[name] for name in snapshot.models}
        return content | {
            "overview": overview(whole, segments, looks, by, full=core.segments.full),
            "model": model if model in models else None,
            "models": list(models.items()),
            "periods": whole.periods,
            "arrived": whole.samples + waiting[0],
            "sampled": snapshot.last_time.timestamp() if snapshot.last_time else None,
        }
