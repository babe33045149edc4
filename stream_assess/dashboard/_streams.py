"""Server-sent events.

No client has a queue. Each is sent the newest message once it has taken the one before, so a
slow one skips some, and a message is built once for all who follow the same topic.
"""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from .._monitors.served import Monitors
from ._live import LivePage
from ._replies import snapshot_json

_SHORTEST_LIFE = 0.9  # of a message, in seconds; just under two polls
_LONGEST_LIFE = 10.0  # or a first message, which reads every segment, would stand for minutes
_POLL = 0.5
_KEEP_ALIVE = 15.0
# A page's stream is then renewed, so an open tab cannot hold up the exit of a server not ours.
_PAGE_STREAM_LIFE = 10.0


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
            if topic.for_page:
                data = _event("view", self._page.message(topic.monitor, topic.segment, topic.model))
            else:
                data = _event(
                    "snapshot", snapshot_json(self.monitors, topic.monitor, topic.segment)
                )
            now = time.monotonic()
            others = {key: old for key, old in self._messages.items() if now < old.expires}
            work = (time.thread_time() - started) * (len(others) + 1)  # topics share one budget
            life = pause_after(work, least=_SHORTEST_LIFE)
            self._messages = others | {topic: _Message(data, now + life)}
            return data


def _event(kind: str, line: str) -> bytes:
    return f"event: {kind}\ndata: {line}\n\n".encode()
