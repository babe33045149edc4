"""The rows that wait to be sent, and the thread that sends them."""

import base64
import codecs
import json
import os
import random
import threading
import time
import uuid
from itertools import count
from typing import Any, Self

import httpx

from .._engine.guard import RLock
from .._values.checks import Notices

_BATCH, _BATCH_VALUES = 2000, 100_000  # rows, and their predictions or losses
_PAUSE, _LONGEST_PAUSE, _POLL = 0.1, 5.0, 1.0  # seconds between rounds, retries and reads
_TIMEOUTS = httpx.Timeout(30.0, connect=2.0).as_dict()
TIME_TO_FINISH = 10.0  # seconds that the last rows get at a close, or when the program ends

Row = dict[str, Any]


class _NotNowError(Exception):
    """An answer that does not blame the rows."""

    def __init__(self, reply: httpx.Response) -> None:
        cause = f"{reply.text:.200}"
        if reply.has_redirect_location:  # not followed, or the token could go anywhere
            place = reply.headers["location"].partition("?")[0].rpartition("/api/")[0]
            cause = f"the url is redirected; give the client the final one, such as {place!r:.200}"
        elif reply.status_code in (200, 404, 405):
            cause = "there is no `stream-assess serve` at the url; check its port and path"
        super().__init__(f"it answered {reply.status_code}: {cause}")


class BatchSender:
    """A row stays in its queue until the service has taken or refused it."""

    def __init__(self, url: str, token: str | None, monitor: str, most: int) -> None:
        self._url, self._monitor, self._most = url.rstrip("/"), monitor, most
        self._headers, self._query = {"Content-Type": "application/json"}, {"monitor": monitor}
        if (address := httpx.URL(url)).userinfo:  # for a proxy, which leaves the token no header
            pair = f"{address.username}:{address.password}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
            self._query |= {"token": token} if token else {}
        elif token:
            self._headers["Authorization"] = f"Bearer {token}"
        self.standing: dict[str, Any] = {}  # as the service last gave it
        self._deadline: float | None = None  # once it is closing
        # Whatever the thread would import is imported now, since a fork could cut that short.
        self._tls = httpx.create_ssl_context()
        httpx.HTTPTransport(verify=self._tls).close()
        codecs.lookup("idna")
        self._fork_locks: dict[int, Any] = {}  # by process, since a fork may copy one that is held
        self._begin_afresh()

    def in_this_process(self) -> Self:
        """A child leaves its parent's rows to the parent. uWSGI's forks call no hook to say so."""
        if self._pid != (pid := os.getpid()):
            with self._fork_locks.setdefault(pid, RLock()):
                if self._pid != pid:
                    self._begin_afresh()
        return self

    def _begin_afresh(self) -> None:
        self.predictions: list[Row] = []
        self.labels: list[Row] = []
        self.losses: list[Row] = []
        self.ids = map(f"{uuid.uuid4().hex}-{{}}".format, count())  # for rows of losses
        self.notices = Notices()
        self._waiters: list[threading.Event] = []
        self._wake, self._lock = threading.Event(), RLock()
        self._thread: threading.Thread | None = None
        self._pid: int = os.getpid()

    @property
    def queued(self) -> int:
        return len(self.predictions) + len(self.labels) + len(self.losses)

    def put(self, queue: list[Row], row: Row) -> None:
        if self._deadline is not None:
            self._drop(1, "the client is closed")
        elif self.queued >= self._most:
            self._drop(1, f"{self._most:,} wait already, which is max_queued")
        else:
            queue.append(row)
            if not self._thread:
                self.start()

    def _drop(self, rows: int, cause: str) -> None:
        with self._lock:
            self.notices["dropped"] += rows
            self._note("rows were dropped, as %s", cause, rows)

    def _note(self, message: str, cause: str, times: int = 1) -> None:
        """The first of each kind is logged, whatever came before."""
        kind = cause.partition(":")[0]
        self.notices.note_many(kind, times, f"monitor %r: {message}", self._monitor, cause)

    def start(self) -> None:
        with self._lock:
            if not self._thread and self._deadline is None:
                # No daemon, so that the last rows go even from a process that skips `atexit`.
                thread = threading.Thread(target=self._run, name=__name__, daemon=False)
                self._thread = thread
                thread.start()

    def flush(self, timeout: float) -> bool:
        if self._deadline is not None:
            return False
        self._waiters.append(done := threading.Event())
        self.start()
        self._wake.set()
        sent = done.wait(timeout)
        self._waiters.remove(done)
        return sent

    def stop(self, timeout: float) -> None:
        """Send what is left within this time, without waiting for that."""
        self.in_this_process()
        if self._deadline is None:
            self._deadline = time.monotonic() + timeout
        self._wake.set()

    def close(self, timeout: float) -> None:
        self.stop(timeout)
        if self._thread:
            self._thread.join(timeout + 2 * _PAUSE)
        self._give_up()  # its thread may still be waiting for an answer

    def _give_up(self) -> None:
        with self._lock:
            if left := self.queued:
                self.predictions, self.labels, self.losses = [], [], []
                self._drop(left, "the service had not taken them when the client closed")

    def _run(self) -> None:
        pause, read_at, failed = 0.0, 0.0, False
        # httpx's own client would log every request in the application's log.
        with httpx.HTTPTransport(verify=self._tls) as self._transport:
            while self._deadline is None or (self.queued and time.monotonic() < self._deadline):
                self._wake.clear()
                waiters = self._waiters.copy()
                try:
                    if failed:
                        self._catch_up()
                    self._send_all()
                    if self._deadline is None and (waiters or time.monotonic() >= read_at):
                        self._read()
                        read_at = time.monotonic() + _POLL
                    for done in waiters:
                        done.set()
                    pause, failed = _PAUSE, False
                except Exception as error:  # whatever it was, the rows are still there to retry
                    cause = str(error) if isinstance(error, _NotNowError) else repr(error)
                    self._note("the service will be tried again, as %s", cause)
                    pause = min(2 * max(pause, _PAUSE), _LONGEST_PAUSE) * random.uniform(0.7, 1)
                    failed = True
                self._rest(pause)
        self._give_up()

    def _rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self._deadline is None and time.monotonic() < until and not self._wake.wait(_PAUSE):
            if _program_has_ended():
                self.stop(TIME_TO_FINISH)
        if self._deadline is not None and seconds > _PAUSE:
            time.sleep(_PAUSE)

    def _send_all(self) -> None:
        """Only the rows that there are now, so that no queue starves the others."""
        queues = {"predictions": self.predictions, "labels": self.labels, "losses": self.losses}
        for route, queue, rows in [(route, queue, len(queue)) for route, queue in queues.items()]:
            self._send(route, queue, rows)

    def _catch_up(self) -> None:
        """Labels go before each batch of a backlog, whose newest rows could expire its oldest."""
        for _ in range(0, len(self.predictions), _BATCH):
            later = {str(row["id"]) for row in self.predictions[_BATCH:]}
            labels = sorted(self.labels.copy(), key=lambda row: str(row["id"]) in later)
            self.labels[: len(labels)] = labels
            self._send("labels", self.labels, sum(str(row["id"]) not in later for row in labels))
            self._send("predictions", self.predictions, min(len(self.predictions), _BATCH))

    def _send(self, route: str, queue: list[Row], left: int) -> None:
        size = _BATCH
        while left:
            models = len(queue[0].get("predictions") or queue[0].get("losses") or [None])
            rows = queue[: min(size, left, 1 + _BATCH_VALUES // models)]
            reply = self._ask("POST", route, json.dumps(rows, separators=(",", ":")))
            if reply.status_code == 413 and len(rows) > 1:
                size = len(rows) // 2
                continue
            kept = self._after(reply, rows)
            queue[: len(rows)] = kept
            left -= len(rows) - len(kept)

    def _after(self, reply: httpx.Response, rows: list[Row]) -> list[Row]:
        """Those to send again, since a bad row has its whole request refused."""
        if reply.status_code == 413:
            self._drop(1, "a row is too large for the service")
        elif _is_answer(reply, 422, "error"):
            refusal = reply.json()
            bad = set(refusal.get("bad_rows") or range(len(rows)))
            cause = refusal["error"].removeprefix(f"row {min(bad)}, ")
            self._drop(len(bad), f"the service refuses them: id {rows[min(bad)]['id']!r}, {cause}")
            return [row for place, row in enumerate(rows) if place not in bad]
        elif not _is_answer(reply, 200, "taken"):
            raise _NotNowError(reply)
        return []

    def _read(self) -> None:
        reply = self._ask("GET", "ledger", None)
        if _is_answer(reply, 200, "champion"):
            self.standing = reply.json()
        elif reply.status_code == 404 and "no monitor is named" in reply.text:  # or not yet
            self.standing = {}
        else:
            raise _NotNowError(reply)

    def _ask(self, method: str, route: str, body: str | None) -> httpx.Response:
        timeouts = _TIMEOUTS
        if self._deadline is not None:
            timeouts = httpx.Timeout(max(self._deadline - time.monotonic(), _PAUSE)).as_dict()
        request = httpx.Request(
            method,
            f"{self._url}/api/{route}",
            params=self._query,
            headers=self._headers,
            content=body,
            extensions={"timeout": timeouts},
        )
        reply = self._transport.handle_request(request)
        try:
            reply.read()
        finally:
            reply.close()
        return reply


def _is_answer(reply: httpx.Response, status: int, field: str) -> bool:
    """Whether it is the service's own, and not that of a proxy or of some other site."""
    is_json = reply.headers.get("content-type", "").startswith("application/json")
    return reply.status_code == status and is_json and field in reply.json()


def _program_has_ended() -> bool:
    """Whether only senders keep it alive."""
    threads = threading.enumerate()
    return not any(t.is_alive() and not t.daemon and t.name != __name__ for t in threads)
